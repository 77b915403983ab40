//! The operations on event source mappings.

use base::{Error, Page, Result};
use delivery::stream::{StartingPosition, Status};
use service::Call;

use crate::{
    Lambda,
    api::{model::*, names},
    definitions::{Mapping, StreamSource},
};

const MAX_PAGE: i64 = 100;

pub async fn create_event_source_mapping(
    lambda: &Lambda,
    call: &Call<'_>,
    input: CreateEventSourceMappingRequest,
) -> Result<EventSourceMappingConfiguration> {
    names::check_region(call, &input.function_name)?;
    let mapping = lambda.create_mapping(&call.caller, call.region, cluster::new_id(), input).await?;
    Ok(configuration(lambda, &mapping, mapping.enabled.then_some("Creating")))
}

pub async fn get_event_source_mapping(
    lambda: &Lambda,
    call: &Call<'_>,
    input: GetEventSourceMappingRequest,
) -> Result<EventSourceMappingConfiguration> {
    check_mapping_region(lambda, call, &input.uuid)?;
    Ok(configuration(lambda, &*lambda.mapping(&call.caller, &input.uuid)?, None))
}

pub async fn list_event_source_mappings(
    lambda: &Lambda,
    call: &Call<'_>,
    input: ListEventSourceMappingsRequest,
) -> Result<ListEventSourceMappingsResponse> {
    let function = input.function_name.map(|name| names::function(call, &name, None)).transpose()?;
    let mut mappings = lambda.list_mappings(&call.caller, Some(call.region))?;
    if let Some(arn) = input.event_source_arn {
        mappings.retain(|mapping| mapping.source.arn(&lambda.node.account) == arn);
    }
    if let Some(name) = function {
        // A name without a qualifier stands for all versions.
        mappings.retain(|mapping| name == mapping.function || name == mapping.function.with(None));
    }
    let keyed = mappings.into_iter().map(|mapping| (mapping.id.to_string(), mapping));
    let size = input.max_items.unwrap_or(MAX_PAGE).min(MAX_PAGE) as usize;
    let Page { items, next_token } = base::page(keyed, input.marker.as_deref(), size)?;
    Ok(ListEventSourceMappingsResponse {
        event_source_mappings: Some(items.iter().map(|mapping| configuration(lambda, mapping, None)).collect()),
        next_marker: next_token,
    })
}

pub async fn update_event_source_mapping(
    lambda: &Lambda,
    call: &Call<'_>,
    input: UpdateEventSourceMappingRequest,
) -> Result<EventSourceMappingConfiguration> {
    names::check_region(call, input.function_name.as_deref().unwrap_or_default())?;
    check_mapping_region(lambda, call, &input.uuid)?;
    let state = input.enabled.map_or("Updating", |enabled| if enabled { "Enabling" } else { "Disabling" });
    Ok(configuration(lambda, &lambda.update_mapping(&call.caller, input).await?, Some(state)))
}

pub async fn delete_event_source_mapping(
    lambda: &Lambda,
    call: &Call<'_>,
    input: DeleteEventSourceMappingRequest,
) -> Result<EventSourceMappingConfiguration> {
    check_mapping_region(lambda, call, &input.uuid)?;
    Ok(configuration(lambda, &lambda.delete_mapping(&call.caller, &input.uuid).await?, Some("Deleting")))
}

/// Fails unless the request's region has a mapping with this id.
pub(super) fn check_mapping_region(lambda: &Lambda, call: &Call, id: &str) -> Result<()> {
    let mapping = lambda.mapping(&call.services.access.server(), id)?;
    if call.is_other_region(&mapping.function.region) { Err(Error::no_resource()) } else { Ok(()) }
}

fn configuration(lambda: &Lambda, mapping: &Mapping, passing_state: Option<&str>) -> EventSourceMappingConfiguration {
    let account = &lambda.node.account;
    let filters = Vec::from_iter(mapping.filters.iter().map(|pattern| Filter { pattern: Some(pattern.clone()) }));
    let response_type = mapping.reports_item_failures.then_some(FunctionResponseType::ReportBatchItemFailures);
    let problem =
        lambda.missing_permission(&mapping.function, &mapping.source).map(|problem| format!("PROBLEM: {problem}"));
    let shared = EventSourceMappingConfiguration {
        uuid: Some(mapping.id.to_string()),
        event_source_mapping_arn: Some(mapping.arn(account)),
        event_source_arn: Some(mapping.source.arn(account)),
        function_arn: Some(mapping.function.arn(account)),
        batch_size: Some(mapping.batch_size.into()),
        maximum_batching_window_in_seconds: Some(mapping.window_secs.into()),
        function_response_types: Some(Vec::from_iter(response_type)),
        scaling_config: mapping.max_concurrency.map(|most| ScalingConfig { maximum_concurrency: Some(most.into()) }),
        filter_criteria: (!filters.is_empty()).then_some(FilterCriteria { filters: Some(filters) }),
        provisioned_poller_config: mapping.pollers.map(|(fewest, most)| ProvisionedPollerConfig {
            minimum_pollers: Some(fewest.into()),
            maximum_pollers: Some(most.into()),
        }),
        metrics_config: mapping.metrics.clone().map(|list| EventSourceMappingMetricsConfig { metrics: Some(list) }),
        kms_key_arn: mapping.kms_key.clone(),
        last_modified: Some(mapping.modified_at),
        state: Some(passing_state.unwrap_or(if mapping.enabled { "Enabled" } else { "Disabled" }).into()),
        state_transition_reason: Some("USER_INITIATED".into()),
        last_processing_result: problem,
        ..Default::default()
    };
    let Some(StreamSource { start, settings, on_failure, .. }) = mapping.source.stream() else { return shared };
    let (position, time) = match start.position {
        StartingPosition::TrimHorizon => (EventSourcePosition::TrimHorizon, None),
        StartingPosition::Latest => (EventSourcePosition::Latest, None),
        StartingPosition::At(time) => (EventSourcePosition::AtTimestamp, Some(time)),
    };
    let on_failure = Some(OnFailure { destination: on_failure.as_ref().map(|to| to.arn(account)) });
    let result =
        shared.last_processing_result.clone().or_else(|| lambda.engine.stream_status(start.id).and_then(result_of));
    EventSourceMappingConfiguration {
        starting_position: Some(position),
        starting_position_timestamp: time,
        parallelization_factor: Some(settings.parallelism.into()),
        bisect_batch_on_function_error: Some(settings.bisects),
        maximum_retry_attempts: Some(settings.max_retries.map_or(-1, Into::into)),
        maximum_record_age_in_seconds: Some(settings.max_age_secs.map_or(-1, Into::into)),
        tumbling_window_in_seconds: Some(settings.tumbling_secs.into()),
        destination_config: Some(DestinationConfig { on_success: None, on_failure }),
        state_transition_reason: Some("User action".into()),
        last_processing_result: Some(result.unwrap_or_else(|| "No records processed".into())),
        ..shared
    }
}

fn result_of(status: Status) -> Option<String> {
    let problem = status.fault().or(status.blocked().next().map(|_| "Function call failed"));
    problem.map(|problem| format!("PROBLEM: {problem}")).or_else(|| status.has_delivered.then(|| "OK".into()))
}
