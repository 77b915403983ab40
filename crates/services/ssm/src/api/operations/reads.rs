//! The operations that read parameters.

use std::collections::BTreeSet;

use base::{Error, Page, Result};
use service::Call;

use crate::{
    ParameterStore,
    api::model::*,
    definitions::{Filter, Path, TEXT},
};

const DEFAULT_PATH_PAGE: i64 = 10;
const DEFAULT_PAGE: i64 = 50;

fn page<T>(items: impl IntoIterator<Item = (String, T)>, token: Option<String>, size: i64) -> Result<Page<T>> {
    base::page(items, token.as_deref(), size as usize)
        .map_err(|error| errors::INVALID_NEXT_TOKEN.error(error.to_string()))
}

pub async fn get_parameter(
    store: &ParameterStore,
    call: &Call<'_>,
    input: GetParameterRequest,
) -> Result<GetParameterResult> {
    let decrypts = input.with_decryption.unwrap_or_default();
    let parameter = store.read(&call.caller, "ssm:GetParameter", call.region, &input.name, decrypts)?;
    Ok(GetParameterResult { parameter: Some(parameter) })
}

pub async fn get_parameters(
    store: &ParameterStore,
    call: &Call<'_>,
    input: GetParametersRequest,
) -> Result<GetParametersResult> {
    let decrypts = input.with_decryption.unwrap_or_default();
    let (mut parameters, mut invalid) = (Vec::new(), Vec::new());
    for name in BTreeSet::from_iter(input.names) {
        match store.read(&call.caller, "ssm:GetParameters", call.region, &name, decrypts) {
            Ok(parameter) => parameters.push(parameter),
            Err(denied @ Error::Denied(_)) => return Err(denied),
            Err(_) => invalid.push(name),
        }
    }
    Ok(GetParametersResult { parameters: Some(parameters), invalid_parameters: Some(invalid) })
}

pub async fn get_parameters_by_path(
    store: &ParameterStore,
    call: &Call<'_>,
    input: GetParametersByPathRequest,
) -> Result<GetParametersByPathResult> {
    let path = Path::parse(&input.path, input.recursive.unwrap_or_default())?;
    let parameters = store.parameters_under(&call.caller, call.region, &path)?;
    let filters = Filter::for_path(input.parameter_filters.unwrap_or_default())?;
    let found = parameters.iter().filter_map(|it| Some((it.name.key(), (it, Filter::select(&filters, it)?))));
    let page = page(found, input.next_token, input.max_results.unwrap_or(DEFAULT_PATH_PAGE))?;
    let decrypts = input.with_decryption.unwrap_or_default();
    let shown = page.items.into_iter().map(|(parameter, version)| store.shown(&parameter.name, version, decrypts));
    Ok(GetParametersByPathResult { parameters: Some(shown.collect()), next_token: page.next_token })
}

pub async fn describe_parameters(
    store: &ParameterStore,
    call: &Call<'_>,
    input: DescribeParametersRequest,
) -> Result<DescribeParametersResult> {
    let parameters = store.list_parameters(&call.caller, call.region)?;
    let filters =
        Filter::for_describing(input.filters.unwrap_or_default(), input.parameter_filters.unwrap_or_default())?;
    let found = parameters.iter().filter_map(|it| Some((it.name.key(), (it, Filter::select(&filters, it)?))));
    let page = page(found, input.next_token, input.max_results.unwrap_or(DEFAULT_PAGE))?;
    let described = page.items.into_iter().map(|(parameter, version)| ParameterMetadata {
        name: Some(parameter.name.to_string()),
        arn: Some(parameter.name.arn(store.account())),
        r#type: Some(version.kind),
        key_id: version.key_id.clone(),
        last_modified_date: Some(version.author.time),
        last_modified_user: Some(version.author.arn.clone()),
        description: version.description.clone(),
        allowed_pattern: version.allowed_pattern.clone(),
        version: Some(version.number),
        tier: Some(version.tier()),
        data_type: Some(TEXT.into()),
    });
    Ok(DescribeParametersResult { parameters: Some(described.collect()), next_token: page.next_token })
}

pub async fn get_parameter_history(
    store: &ParameterStore,
    call: &Call<'_>,
    input: GetParameterHistoryRequest,
) -> Result<GetParameterHistoryResult> {
    let name = store.name_in(&call.caller, call.region, &input.name)?;
    let parameter = store.parameter(&call.caller, "ssm:GetParameterHistory", &name)?;
    let versions = parameter.versions.iter().map(|version| (format!("{:020}", version.number), version));
    let page = page(versions, input.next_token, input.max_results.unwrap_or(DEFAULT_PAGE))?;
    let history = page.items.into_iter().map(|version| ParameterHistory {
        name: Some(parameter.name.to_string()),
        r#type: Some(version.kind),
        key_id: version.key_id.clone(),
        last_modified_date: Some(version.author.time),
        last_modified_user: Some(version.author.arn.clone()),
        description: version.description.clone(),
        value: Some(version.shown_value(&name, input.with_decryption.unwrap_or_default())),
        allowed_pattern: version.allowed_pattern.clone(),
        version: Some(version.number),
        labels: Some(version.labels.clone()),
        tier: Some(version.tier()),
        data_type: Some(TEXT.into()),
    });
    Ok(GetParameterHistoryResult { parameters: Some(history.collect()), next_token: page.next_token })
}
