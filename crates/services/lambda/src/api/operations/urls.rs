//! The operations on function URLs.

use base::{Page, Result, Timestamp};
use service::{Call, SiteKind};

use super::page_size;
use crate::{
    Lambda,
    api::{model::*, names},
    definitions::{FunctionName, FunctionUrl},
};

/// AWS has a type of its own for each operation's reply, with the same members.
macro_rules! reply {
    ($type:ident, $config:expr $(, $more:ident)*) => {{
        let FunctionUrlConfig { function_url, function_arn, auth_type, cors, creation_time, invoke_mode, $($more,)* .. } =
            $config;
        Ok($type { function_url, function_arn, auth_type, cors, creation_time, invoke_mode, $($more,)* })
    }};
}

pub async fn create_function_url_config(
    lambda: &Lambda,
    call: &Call<'_>,
    input: CreateFunctionUrlConfigRequest,
) -> Result<CreateFunctionUrlConfigResponse> {
    let name = names::function(call, &input.function_name, input.qualifier.as_deref())?;
    let url = lambda.create_url(&call.caller, &name, FunctionUrl::new_id(), input).await?;
    reply!(CreateFunctionUrlConfigResponse, configuration(call, &name, &url))
}

pub async fn update_function_url_config(
    lambda: &Lambda,
    call: &Call<'_>,
    input: UpdateFunctionUrlConfigRequest,
) -> Result<UpdateFunctionUrlConfigResponse> {
    let name = names::function(call, &input.function_name, input.qualifier.as_deref())?;
    let url = lambda.update_url(&call.caller, &name, input).await?;
    reply!(UpdateFunctionUrlConfigResponse, configuration(call, &name, &url), last_modified_time)
}

pub async fn get_function_url_config(
    lambda: &Lambda,
    call: &Call<'_>,
    input: GetFunctionUrlConfigRequest,
) -> Result<GetFunctionUrlConfigResponse> {
    let name = names::function(call, &input.function_name, input.qualifier.as_deref())?;
    let url = lambda.url(&call.caller, &name)?;
    reply!(GetFunctionUrlConfigResponse, configuration(call, &name, &url), last_modified_time)
}

pub async fn list_function_url_configs(
    lambda: &Lambda,
    call: &Call<'_>,
    input: ListFunctionUrlConfigsRequest,
) -> Result<ListFunctionUrlConfigsResponse> {
    let all = lambda.urls(&call.caller, &names::function(call, &input.function_name, None)?)?;
    let keyed = all.iter().map(|(name, url)| (name.to_string(), configuration(call, name, url)));
    let Page { items, next_token } = base::page(keyed, input.marker.as_deref(), page_size(input.max_items))?;
    Ok(ListFunctionUrlConfigsResponse { function_url_configs: items, next_marker: next_token })
}

pub async fn delete_function_url_config(
    lambda: &Lambda,
    call: &Call<'_>,
    input: DeleteFunctionUrlConfigRequest,
) -> Result<()> {
    lambda.delete_url(&call.caller, &names::function(call, &input.function_name, input.qualifier.as_deref())?).await
}

fn configuration(call: &Call, name: &FunctionName, url: &FunctionUrl) -> FunctionUrlConfig {
    let date = |time: Timestamp| format!("{:.6}", time.calendar());
    let listed = |list: &Vec<String>| Some(list.clone()).filter(|it| !it.is_empty());
    FunctionUrlConfig {
        function_url: SiteKind::FunctionUrl.url(&call.base_url(), &url.id) + "/",
        function_arn: name.arn(&call.services.node.account),
        creation_time: date(url.created_at),
        last_modified_time: date(url.modified_at),
        auth_type: url.auth_type(),
        invoke_mode: Some(InvokeMode::Buffered),
        cors: url.cors.as_ref().map(|cors| Cors {
            allow_credentials: cors.allow_credentials,
            allow_headers: listed(&cors.allow_headers),
            allow_methods: listed(&cors.allow_methods),
            allow_origins: listed(&cors.allow_origins),
            expose_headers: listed(&cors.expose_headers),
            max_age: cors.max_age_secs,
        }),
    }
}
