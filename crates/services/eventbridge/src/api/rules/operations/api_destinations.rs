use base::{Name, Page, Result};
use service::Call;

use super::has_prefix;
use crate::{
    EventBridge,
    api::{page, rules::model::*},
    definitions,
};

fn summary(it: &definitions::ApiDestination, events: &EventBridge) -> ApiDestination {
    let state = events.connection_of(it).map_or(ApiDestinationState::Inactive, |_| ApiDestinationState::Active);
    ApiDestination {
        api_destination_arn: Some(definitions::ApiDestination::arn_of(&it.name, events.account())),
        name: Some(it.name.name.clone()),
        api_destination_state: Some(state),
        connection_arn: Some(definitions::Connection::arn_of(&it.connection, events.account())),
        invocation_endpoint: Some(it.endpoint.clone()),
        http_method: Some(it.method.clone()),
        invocation_rate_limit_per_second: Some(it.requests_per_second.into()),
        creation_time: Some(it.created_at),
        last_modified_time: Some(it.modified_at),
    }
}

pub async fn create_api_destination(
    events: &EventBridge,
    call: &Call<'_>,
    input: CreateApiDestinationRequest,
) -> Result<CreateApiDestinationResponse> {
    let it = events.create_api(&call.caller, call.region, input).await?;
    let ApiDestination { api_destination_arn, api_destination_state, creation_time, last_modified_time, .. } =
        summary(&it, events);
    Ok(CreateApiDestinationResponse { api_destination_arn, api_destination_state, creation_time, last_modified_time })
}

pub async fn update_api_destination(
    events: &EventBridge,
    call: &Call<'_>,
    input: UpdateApiDestinationRequest,
) -> Result<UpdateApiDestinationResponse> {
    let it = events.update_api(&call.caller, call.region, input).await?;
    let ApiDestination { api_destination_arn, api_destination_state, creation_time, last_modified_time, .. } =
        summary(&it, events);
    Ok(UpdateApiDestinationResponse { api_destination_arn, api_destination_state, creation_time, last_modified_time })
}

pub async fn describe_api_destination(
    events: &EventBridge,
    call: &Call<'_>,
    input: DescribeApiDestinationRequest,
) -> Result<DescribeApiDestinationResponse> {
    let it = events.api(&call.caller, "events:DescribeApiDestination", &Name::new(call.region, &input.name))?;
    let ApiDestination {
        api_destination_arn,
        api_destination_state,
        creation_time,
        last_modified_time,
        name,
        connection_arn,
        invocation_endpoint,
        http_method,
        invocation_rate_limit_per_second,
    } = summary(&it, events);
    Ok(DescribeApiDestinationResponse {
        api_destination_arn,
        api_destination_state,
        creation_time,
        last_modified_time,
        name,
        connection_arn,
        invocation_endpoint,
        http_method,
        invocation_rate_limit_per_second,
        description: it.description.clone(),
    })
}

pub async fn list_api_destinations(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListApiDestinationsRequest,
) -> Result<ListApiDestinationsResponse> {
    let all = events.list_apis(&call.caller, call.region)?;
    let named = all.iter().filter(|it| has_prefix(&it.name, &input.name_prefix));
    let keyed = named.map(|it| (it.name.key(), summary(it, events)));
    let wanted = keyed.filter(|(_, it)| input.connection_arn.is_none() || it.connection_arn == input.connection_arn);
    let Page { items, next_token } = page(wanted, input.next_token, input.limit)?;
    Ok(ListApiDestinationsResponse { api_destinations: Some(items), next_token })
}

pub async fn delete_api_destination(
    events: &EventBridge,
    call: &Call<'_>,
    input: DeleteApiDestinationRequest,
) -> Result<()> {
    events.delete_api(&call.caller, &Name::new(call.region, &input.name)).await
}
