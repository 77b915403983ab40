use base::{Account, Error, Name, Page, Result, TagChange};
use service::Call;

use super::model::*;
use crate::{
    EventBridge,
    api::page,
    definitions::{self, Kind, Schedule, ScheduleGroup, ScheduleId},
};

pub async fn create_schedule(
    events: &EventBridge,
    call: &Call<'_>,
    input: CreateScheduleInput,
) -> Result<CreateScheduleOutput> {
    let id = events.create_schedule(&call.caller, call.region, input).await?;
    Ok(CreateScheduleOutput { schedule_arn: id.arn(events.account()) })
}

pub async fn update_schedule(
    events: &EventBridge,
    call: &Call<'_>,
    input: UpdateScheduleInput,
) -> Result<UpdateScheduleOutput> {
    let settings = CreateScheduleInput {
        name: input.name,
        group_name: input.group_name,
        schedule_expression: input.schedule_expression,
        schedule_expression_timezone: input.schedule_expression_timezone,
        start_date: input.start_date,
        end_date: input.end_date,
        description: input.description,
        state: input.state,
        target: input.target,
        flexible_time_window: input.flexible_time_window,
        action_after_completion: input.action_after_completion,
        client_token: None,
    };
    let id = events.update_schedule(&call.caller, call.region, settings).await?;
    Ok(UpdateScheduleOutput { schedule_arn: id.arn(events.account()) })
}

pub async fn get_schedule(events: &EventBridge, call: &Call<'_>, input: GetScheduleInput) -> Result<GetScheduleOutput> {
    let id = ScheduleId::in_group(Name::new(call.region, &input.name), input.group_name.as_deref());
    let schedule = events.schedule(&call.caller, "scheduler:GetSchedule", &id)?;
    let ScheduleSummary { arn, name, group_name, state, creation_date, last_modification_date, .. } =
        summary(&schedule, events.account());
    let mode = schedule.window_minutes.map_or(FlexibleTimeWindowMode::Off, |_| FlexibleTimeWindowMode::Flexible);
    let maximum_window_in_minutes = schedule.window_minutes.map(Into::into);
    let action = if schedule.deletes_itself { ActionAfterCompletion::Delete } else { ActionAfterCompletion::None };
    Ok(GetScheduleOutput {
        arn,
        name,
        group_name,
        state,
        creation_date,
        last_modification_date,
        description: schedule.description.clone(),
        schedule_expression: Some(schedule.timing.expression.clone()),
        schedule_expression_timezone: Some(schedule.timing.zone.clone()),
        start_date: schedule.timing.start,
        end_date: schedule.timing.end,
        target: schedule.targets.first().map(|target| described(target, events.account())),
        flexible_time_window: Some(FlexibleTimeWindow { mode, maximum_window_in_minutes }),
        action_after_completion: Some(action),
    })
}

fn described(target: &definitions::Target, account: &Account) -> Target {
    let [attempts, age] = target.retry_policy.unwrap_or_default();
    Target {
        arn: target.to.arn(account),
        role_arn: target.role_arn.clone().unwrap_or_default(),
        input: target.input.clone(),
        event_bridge_parameters: target
            .event_names
            .clone()
            .map(|[source, detail_type]| EventBridgeParameters { source, detail_type }),
        sqs_parameters: target.message_group.clone().map(|group| SqsParameters { message_group_id: Some(group) }),
        dead_letter_config: target
            .dead_letter_queue
            .as_ref()
            .map(|queue| DeadLetterConfig { arn: Some(queue.arn(account)) }),
        retry_policy: Some(RetryPolicy {
            maximum_retry_attempts: Some(attempts.unwrap_or(definitions::Target::DEFAULT_RETRIES).into()),
            maximum_event_age_in_seconds: Some(age.unwrap_or(definitions::Target::DEFAULT_AGE_SECS).into()),
        }),
    }
}

pub async fn list_schedules(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListSchedulesInput,
) -> Result<ListSchedulesOutput> {
    let mut schedules = events.list_schedules(&call.caller, Kind::Scheduler, Some(call.region))?;
    if let Some(group) = &input.group_name {
        events.existing_group(&Name::new(call.region, group))?;
        schedules.retain(|schedule| schedule.group_name() == group);
    }
    let prefix = input.name_prefix.unwrap_or_default();
    let wanted = schedules.iter().filter(|schedule| {
        schedule.name.name.starts_with(&prefix) && input.state.is_none_or(|state| state == state_of(schedule))
    });
    let keyed = wanted.map(|schedule| (schedule.id().key(), schedule));
    let Page { items, next_token } = page(keyed, input.next_token, input.max_results)?;
    let schedules = items.into_iter().map(|schedule| summary(schedule, events.account())).collect();
    Ok(ListSchedulesOutput { schedules, next_token })
}

fn summary(schedule: &Schedule, account: &Account) -> ScheduleSummary {
    ScheduleSummary {
        arn: Some(schedule.id().arn(account)),
        name: Some(schedule.name.name.clone()),
        group_name: Some(schedule.group_name().into()),
        state: Some(state_of(schedule)),
        creation_date: Some(schedule.created_at),
        last_modification_date: Some(schedule.modified_at),
        target: schedule.targets.first().map(|target| TargetSummary { arn: target.to.arn(account) }),
    }
}

fn state_of(schedule: &Schedule) -> ScheduleState {
    if schedule.is_enabled { ScheduleState::Enabled } else { ScheduleState::Disabled }
}

pub async fn delete_schedule(events: &EventBridge, call: &Call<'_>, input: DeleteScheduleInput) -> Result<()> {
    let id = ScheduleId::in_group(Name::new(call.region, &input.name), input.group_name.as_deref());
    events.delete_schedule(&call.caller, &id).await
}

pub async fn create_schedule_group(
    events: &EventBridge,
    call: &Call<'_>,
    input: CreateScheduleGroupInput,
) -> Result<CreateScheduleGroupOutput> {
    let arn = ScheduleGroup::arn_of(&Name::new(call.region, &input.name), events.account());
    events.create_group(&call.caller, call.region, input).await?;
    Ok(CreateScheduleGroupOutput { schedule_group_arn: arn })
}

pub async fn get_schedule_group(
    events: &EventBridge,
    call: &Call<'_>,
    input: GetScheduleGroupInput,
) -> Result<GetScheduleGroupOutput> {
    let group = events.group(&call.caller, "scheduler:GetScheduleGroup", &Name::new(call.region, &input.name))?;
    let ScheduleGroupSummary { arn, name, state, creation_date, last_modification_date } =
        group_summary(&group, events.account());
    Ok(GetScheduleGroupOutput { arn, name, state, creation_date, last_modification_date })
}

pub async fn list_schedule_groups(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListScheduleGroupsInput,
) -> Result<ListScheduleGroupsOutput> {
    let groups = events.list_groups(&call.caller, call.region)?;
    let prefix = input.name_prefix.unwrap_or_default();
    let wanted = groups.iter().filter(|group| group.name.name.starts_with(&prefix));
    let keyed = wanted.map(|group| (group.name.key(), group));
    let Page { items, next_token } = page(keyed, input.next_token, input.max_results)?;
    let schedule_groups = items.into_iter().map(|group| group_summary(group, events.account())).collect();
    Ok(ListScheduleGroupsOutput { schedule_groups, next_token })
}

/// A group is never seen as `DELETING`, since it goes at once.
fn group_summary(group: &ScheduleGroup, account: &Account) -> ScheduleGroupSummary {
    ScheduleGroupSummary {
        arn: Some(ScheduleGroup::arn_of(&group.name, account)),
        name: Some(group.name.name.clone()),
        state: Some(ScheduleGroupState::Active),
        creation_date: group.created_at,
        last_modification_date: group.created_at,
    }
}

pub async fn delete_schedule_group(
    events: &EventBridge,
    call: &Call<'_>,
    input: DeleteScheduleGroupInput,
) -> Result<()> {
    events.delete_group(&call.caller, &Name::new(call.region, &input.name)).await
}

pub async fn tag_resource(events: &EventBridge, call: &Call<'_>, input: TagResourceInput) -> Result<()> {
    let tags = input.tags.into_iter().map(|tag| (tag.key, tag.value).into()).collect();
    events.tag_group(&call.caller, &group_in(call, &input.resource_arn)?, TagChange::Add(tags)).await
}

pub async fn untag_resource(events: &EventBridge, call: &Call<'_>, input: UntagResourceInput) -> Result<()> {
    events.tag_group(&call.caller, &group_in(call, &input.resource_arn)?, TagChange::Remove(input.tag_keys)).await
}

pub async fn list_tags_for_resource(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListTagsForResourceInput,
) -> Result<ListTagsForResourceOutput> {
    let group = events.group(&call.caller, "scheduler:ListTagsForResource", &group_in(call, &input.resource_arn)?)?;
    let tags = group.tags.clone().into_iter().map(|(key, value)| Tag { key, value });
    Ok(ListTagsForResourceOutput { tags: Some(tags.collect()) })
}

/// A group of another region or account is out of reach.
fn group_in(call: &Call, arn: &str) -> Result<Name> {
    let name = ScheduleGroup::name_in(arn, &call.services.node.account);
    name.filter(|name| !call.is_other_region(&name.region))
        .ok_or_else(|| Error::NotFound(format!("{arn} does not exist.")))
}
