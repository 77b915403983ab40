//! The operations that put, label and delete parameters.

use base::Result;
use service::Call;

use crate::{
    ParameterStore,
    api::model::*,
    definitions::{self, ParameterName},
};

pub async fn put_parameter(
    store: &ParameterStore,
    call: &Call<'_>,
    input: PutParameterRequest,
) -> Result<PutParameterResult> {
    let name = ParameterName::parse(call.region, &input.name)?;
    let version = store.put_parameter(&call.caller, &name, input, definitions::Parameter::add_version).await?;
    Ok(PutParameterResult { version: Some(version.number), tier: Some(version.tier()) })
}

pub async fn label_parameter_version(
    store: &ParameterStore,
    call: &Call<'_>,
    input: LabelParameterVersionRequest,
) -> Result<LabelParameterVersionResult> {
    let name = ParameterName::parse(call.region, &input.name)?;
    let (valid, invalid) = input.labels.into_iter().partition(|label| definitions::is_label(label));
    let label = |parameter: &mut definitions::Parameter| parameter.label(input.parameter_version, valid);
    let number = store.edit(&call.caller, "ssm:LabelParameterVersion", &name, label).await?;
    Ok(LabelParameterVersionResult { invalid_labels: Some(invalid), parameter_version: Some(number) })
}

pub async fn unlabel_parameter_version(
    store: &ParameterStore,
    call: &Call<'_>,
    input: UnlabelParameterVersionRequest,
) -> Result<UnlabelParameterVersionResult> {
    let name = ParameterName::parse(call.region, &input.name)?;
    let unlabel = |parameter: &mut definitions::Parameter| parameter.unlabel(input.parameter_version, &input.labels);
    let removed = store.edit(&call.caller, "ssm:UnlabelParameterVersion", &name, unlabel).await?;
    let invalid = input.labels.into_iter().filter(|label| !removed.contains(label)).collect();
    Ok(UnlabelParameterVersionResult { removed_labels: Some(removed), invalid_labels: Some(invalid) })
}

pub async fn delete_parameter(store: &ParameterStore, call: &Call<'_>, input: DeleteParameterRequest) -> Result<()> {
    let name = ParameterName::parse(call.region, &input.name)?;
    let deleted = store.delete_parameters(&call.caller, "ssm:DeleteParameter", &[&name]).await?;
    if deleted.is_empty() { Err(name.not_found()) } else { Ok(()) }
}

pub async fn delete_parameters(
    store: &ParameterStore,
    call: &Call<'_>,
    input: DeleteParametersRequest,
) -> Result<DeleteParametersResult> {
    let names = input.names.iter().map(|name| ParameterName::parse(call.region, name)).collect::<Result<Vec<_>>>()?;
    let keys = store.delete_parameters(&call.caller, "ssm:DeleteParameters", &Vec::from_iter(&names)).await?;
    let those = |were_deleted| {
        Some(names.iter().filter(|it| keys.contains(&it.key()) == were_deleted).map(ToString::to_string).collect())
    };
    Ok(DeleteParametersResult { deleted_parameters: those(true), invalid_parameters: those(false) })
}
