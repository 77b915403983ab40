//! The operations that read a stack's events.

use base::{Error, Result};
use service::Call;

use super::{Service, change_sets};
use crate::{api::model::*, calls::View, definitions::Event};

async fn page_of(service: &Service, view: &View, token: Option<String>) -> Result<(Vec<Event>, Option<String>)> {
    let last = token.map(|token| token.parse().map_err(|_| Error::invalid("The NextToken is not valid.")));
    let (events, next) = service.events(view, last.transpose()?).await?;
    Ok((events, next.map(|next| next.to_string())))
}

pub async fn describe_stack_events(
    service: &Service,
    call: &Call<'_>,
    input: DescribeStackEventsInput,
) -> Result<DescribeStackEventsOutput> {
    let view = service.view(&call.caller, "DescribeStackEvents", call.region, &input.stack_name)?;
    let (events, next_token) = page_of(service, &view, input.next_token).await?;
    let events = events.into_iter().map(|event| StackEvent {
        stack_id: view.listing.arn.clone(),
        stack_name: view.listing.name.clone(),
        event_id: event.id.to_string(),
        operation_id: event.operation_id.map(|id| id.to_string()),
        logical_resource_id: Some(event.logical_id),
        physical_resource_id: Some(event.physical_id),
        resource_type: Some(event.kind),
        timestamp: event.at,
        resource_status: Some(event.status),
        resource_status_reason: event.reason,
        client_request_token: event.client_token,
    });
    Ok(DescribeStackEventsOutput { stack_events: Some(events.collect()), next_token })
}

/// A change set has no events, since its status has the reason for which it has failed.
pub async fn describe_events(
    service: &Service,
    call: &Call<'_>,
    input: DescribeEventsInput,
) -> Result<DescribeEventsOutput> {
    const OPERATION: &str = "DescribeEvents";
    if let Some(name) = &input.change_set_name {
        change_sets::find(service, call, OPERATION, name, input.stack_name.as_deref())?;
        return Ok(DescribeEventsOutput { operation_events: Some(Vec::new()), next_token: None });
    }
    let is_wanted =
        |id: Option<uuid::Uuid>| input.operation_id.is_none() || input.operation_id == id.map(|it| it.to_string());
    let by_operation = || {
        let mut stacks = service.stacks_in(Some(call.region)).filter(|_| input.operation_id.is_some());
        stacks.find(|it| is_wanted(it.operation.as_ref().map(|last| last.id))).map(|it| it.name.name.clone())
    };
    let name = input.stack_name.or_else(by_operation).unwrap_or("*".into());
    let view = service.view(&call.caller, OPERATION, call.region, &name)?;
    let (mut events, next_token) = page_of(service, &view, input.next_token).await?;
    let only_failures = input.filters.and_then(|filter| filter.failed_events) == Some(true);
    events.retain(|event| is_wanted(event.operation_id) && (!only_failures || event.status.ends_with("_FAILED")));
    let events = events.into_iter().map(|event| {
        let kind = match event.physical_id == view.listing.arn {
            true => "STACK_EVENT",
            false if event.status.ends_with("_FAILED") => "PROVISIONING_ERROR",
            false => "PROGRESS_EVENT",
        };
        OperationEvent {
            event_id: Some(event.id.to_string()),
            stack_id: Some(view.listing.arn.clone()),
            operation_id: event.operation_id.map(|id| id.to_string()),
            event_type: Some(kind.into()),
            logical_resource_id: Some(event.logical_id),
            physical_resource_id: Some(event.physical_id),
            resource_type: Some(event.kind),
            timestamp: Some(event.at),
            resource_status: Some(event.status),
            resource_status_reason: event.reason,
            client_request_token: event.client_token,
        }
    });
    Ok(DescribeEventsOutput { operation_events: Some(events.collect()), next_token })
}

/// No hook has a result, since none can be set up.
pub async fn list_hook_results(
    _: &Service,
    call: &Call<'_>,
    input: ListHookResultsInput,
) -> Result<ListHookResultsOutput> {
    call.caller.authorize("cloudformation:ListHookResults", &"*")?;
    let ListHookResultsInput { target_type, target_id } = input;
    Ok(ListHookResultsOutput { target_type, target_id, hook_results: Some(Vec::new()), next_token: None })
}
