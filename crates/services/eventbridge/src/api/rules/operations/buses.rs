use base::{Error, Name, Page, Result};
use serde_json::Value;
use service::{Call, TRACE};

use super::{bus_in, has_prefix};
use crate::{
    EventBridge,
    api::{page, rules::model::*},
    definitions::{Bus, parse_pattern},
};

/// An event that is tested must have these.
const REQUIRED_FIELDS: [&str; 6] = ["id", "account", "source", "time", "region", "detail-type"];

pub async fn put_events(events: &EventBridge, call: &Call<'_>, input: PutEventsRequest) -> Result<PutEventsResponse> {
    let entries = events.put_events(&call.caller, call.region, input.entries, call.header(TRACE), call.parent).await?;
    let failed = entries.iter().filter(|entry| entry.event_id.is_none()).count();
    Ok(PutEventsResponse { failed_entry_count: Some(failed as i64), entries: Some(entries) })
}

pub async fn test_event_pattern(
    _: &EventBridge,
    call: &Call<'_>,
    input: TestEventPatternRequest,
) -> Result<TestEventPatternResponse> {
    call.caller.authorize("events:TestEventPattern", &"*")?;
    let filter = parse_pattern(&input.event_pattern)?;
    let event: Value = serde_json::from_str(&input.event).unwrap_or_default();
    if REQUIRED_FIELDS.iter().any(|field| event.get(field).is_none()) {
        let hint = format!("It must be a JSON object with {}.", REQUIRED_FIELDS.join(", "));
        return Err(Error::invalid("Parameter Event is not valid.").with_hint(hint));
    }
    Ok(TestEventPatternResponse { result: Some(filter.matches(&event)) })
}

fn summary(bus: &Bus, call: &Call) -> EventBus {
    EventBus {
        name: Some(bus.name.name.clone()),
        arn: Some(Bus::arn_of(&bus.name, &call.services.node.account)),
        description: bus.description.clone(),
        policy: bus.policy.as_ref().map(|policy| call.caller.view_of(policy).to_string()),
        creation_time: bus.created_at,
        last_modified_time: bus.modified_at,
    }
}

fn dead_letter_config(bus: &Bus) -> Option<DeadLetterConfig> {
    bus.dead_letter_arn.clone().map(|arn| DeadLetterConfig { arn: Some(arn) })
}

pub async fn create_event_bus(
    events: &EventBridge,
    call: &Call<'_>,
    input: CreateEventBusRequest,
) -> Result<CreateEventBusResponse> {
    let bus = events.create_bus(&call.caller, call.region, input).await?;
    let EventBus { arn, description, .. } = summary(&bus, call);
    Ok(CreateEventBusResponse { event_bus_arn: arn, description, dead_letter_config: dead_letter_config(&bus) })
}

pub async fn describe_event_bus(
    events: &EventBridge,
    call: &Call<'_>,
    input: DescribeEventBusRequest,
) -> Result<DescribeEventBusResponse> {
    let bus = events.bus(&call.caller, "events:DescribeEventBus", &bus_in(call, &input.name)?)?;
    let EventBus { name, arn, description, policy, creation_time, last_modified_time } = summary(&bus, call);
    let dead_letter_config = dead_letter_config(&bus);
    Ok(DescribeEventBusResponse {
        name,
        arn,
        description,
        policy,
        dead_letter_config,
        creation_time,
        last_modified_time,
    })
}

pub async fn list_event_buses(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListEventBusesRequest,
) -> Result<ListEventBusesResponse> {
    let buses = events.list_buses(&call.caller, call.region)?;
    let wanted = buses.iter().filter(|bus| has_prefix(&bus.name, &input.name_prefix));
    let Page { items, next_token } = page(wanted.map(|bus| (bus.name.key(), bus)), input.next_token, input.limit)?;
    Ok(ListEventBusesResponse { event_buses: Some(items.iter().map(|bus| summary(bus, call)).collect()), next_token })
}

pub async fn update_event_bus(
    events: &EventBridge,
    call: &Call<'_>,
    input: UpdateEventBusRequest,
) -> Result<UpdateEventBusResponse> {
    let bus = events.update_bus(&call.caller, &bus_in(call, &input.name)?, input).await?;
    let EventBus { name, arn, description, .. } = summary(&bus, call);
    Ok(UpdateEventBusResponse { name, arn, description, dead_letter_config: dead_letter_config(&bus) })
}

pub async fn delete_event_bus(events: &EventBridge, call: &Call<'_>, input: DeleteEventBusRequest) -> Result<()> {
    events.delete_bus(&call.caller, &Name::new(call.region, &input.name)).await
}

pub async fn put_permission(events: &EventBridge, call: &Call<'_>, input: PutPermissionRequest) -> Result<()> {
    events.put_permission(&call.caller, &bus_in(call, &input.event_bus_name)?, input).await
}

pub async fn remove_permission(events: &EventBridge, call: &Call<'_>, input: RemovePermissionRequest) -> Result<()> {
    let id = (input.remove_all_permissions != Some(true)).then(|| input.statement_id.unwrap_or_default());
    events.remove_permission(&call.caller, &bus_in(call, &input.event_bus_name)?, id.as_deref()).await
}
