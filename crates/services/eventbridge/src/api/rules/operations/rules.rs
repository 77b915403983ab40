use base::{Account, Page, Result};
use service::Call;

use super::{bus_in, has_prefix};
use crate::{
    EventBridge,
    api::{page, rules::model::*},
    definitions::{self, Schedule, ScheduleId},
};

pub async fn put_rule(events: &EventBridge, call: &Call<'_>, input: PutRuleRequest) -> Result<PutRuleResponse> {
    let id = rule_id(call, &input.name, &input.event_bus_name)?;
    events.put_rule(&call.caller, call.region, input).await?;
    Ok(PutRuleResponse { rule_arn: Some(id.arn(events.account())) })
}

pub async fn describe_rule(
    events: &EventBridge,
    call: &Call<'_>,
    input: DescribeRuleRequest,
) -> Result<DescribeRuleResponse> {
    let id = rule_id(call, &input.name, &input.event_bus_name)?;
    let rule = events.schedule(&call.caller, "events:DescribeRule", &id)?;
    let Rule { name, arn, state, description, schedule_expression, event_pattern, role_arn, event_bus_name } =
        summary(&rule, events.account());
    let created_by = Some(events.account().to_string());
    Ok(DescribeRuleResponse {
        name,
        arn,
        state,
        description,
        schedule_expression,
        event_pattern,
        role_arn,
        event_bus_name,
        created_by,
    })
}

pub async fn list_rules(events: &EventBridge, call: &Call<'_>, input: ListRulesRequest) -> Result<ListRulesResponse> {
    let rules = events.list_rules(&call.caller, &bus_in(call, &input.event_bus_name)?)?;
    let wanted = rules.iter().filter(|rule| has_prefix(&rule.name, &input.name_prefix));
    let Page { items, next_token } = page(wanted.map(|rule| (rule.name.key(), rule)), input.next_token, input.limit)?;
    let rules = items.into_iter().map(|rule| summary(rule, events.account())).collect();
    Ok(ListRulesResponse { rules: Some(rules), next_token })
}

fn summary(rule: &Schedule, account: &Account) -> Rule {
    Rule {
        name: Some(rule.name.name.clone()),
        arn: Some(rule.id().arn(account)),
        state: Some(if rule.is_enabled { RuleState::Enabled } else { RuleState::Disabled }),
        description: rule.description.clone(),
        schedule_expression: rule.timing.is_set().then(|| rule.timing.expression.clone()),
        event_pattern: rule.pattern.clone(),
        role_arn: rule.role_arn.clone(),
        event_bus_name: Some(rule.id().bus().name),
    }
}

pub async fn enable_rule(events: &EventBridge, call: &Call<'_>, input: EnableRuleRequest) -> Result<()> {
    events.enable_schedule(&call.caller, &rule_id(call, &input.name, &input.event_bus_name)?, true).await
}

pub async fn disable_rule(events: &EventBridge, call: &Call<'_>, input: DisableRuleRequest) -> Result<()> {
    events.enable_schedule(&call.caller, &rule_id(call, &input.name, &input.event_bus_name)?, false).await
}

pub async fn delete_rule(events: &EventBridge, call: &Call<'_>, input: DeleteRuleRequest) -> Result<()> {
    events.delete_schedule(&call.caller, &rule_id(call, &input.name, &input.event_bus_name)?).await
}

pub async fn put_targets(
    events: &EventBridge,
    call: &Call<'_>,
    input: PutTargetsRequest,
) -> Result<PutTargetsResponse> {
    events.put_targets(&call.caller, &rule_id(call, &input.rule, &input.event_bus_name)?, input.targets).await?;
    Ok(PutTargetsResponse { failed_entry_count: Some(0), failed_entries: Some(Vec::new()) })
}

pub async fn remove_targets(
    events: &EventBridge,
    call: &Call<'_>,
    input: RemoveTargetsRequest,
) -> Result<RemoveTargetsResponse> {
    events.remove_targets(&call.caller, &rule_id(call, &input.rule, &input.event_bus_name)?, &input.ids).await?;
    Ok(RemoveTargetsResponse { failed_entry_count: Some(0), failed_entries: Some(Vec::new()) })
}

pub async fn list_targets_by_rule(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListTargetsByRuleRequest,
) -> Result<ListTargetsByRuleResponse> {
    let id = rule_id(call, &input.rule, &input.event_bus_name)?;
    let rule = events.schedule(&call.caller, "events:ListTargetsByRule", &id)?;
    let targets = rule.targets.iter().map(|target| (target.id.clone(), described(target, events.account())));
    let Page { items, next_token } = page(targets, input.next_token, input.limit)?;
    Ok(ListTargetsByRuleResponse { targets: Some(items), next_token })
}

fn described(target: &definitions::Target, account: &Account) -> Target {
    Target {
        id: target.id.clone(),
        arn: target.to.arn(account),
        role_arn: target.role_arn.clone(),
        input: target.input.clone(),
        input_path: target.input_path.clone(),
        input_transformer: target.transformer.clone().map(|it| InputTransformer {
            input_paths_map: Some(it.paths).filter(|paths| !paths.is_empty()),
            input_template: it.template,
        }),
        http_parameters: target.http.clone().map(|it| HttpParameters {
            path_parameter_values: Some(it.path),
            header_parameters: Some(it.headers),
            query_string_parameters: Some(it.query),
        }),
        sqs_parameters: target.message_group.clone().map(|group| SqsParameters { message_group_id: Some(group) }),
        dead_letter_config: target
            .dead_letter_queue
            .as_ref()
            .map(|queue| DeadLetterConfig { arn: Some(queue.arn(account)) }),
        retry_policy: target.retry_policy.map(|[attempts, age]| RetryPolicy {
            maximum_retry_attempts: attempts.map(Into::into),
            maximum_event_age_in_seconds: age.map(Into::into),
        }),
    }
}

pub async fn list_rule_names_by_target(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListRuleNamesByTargetRequest,
) -> Result<ListRuleNamesByTargetResponse> {
    let rules = events.rules_with_target(&call.caller, &bus_in(call, &input.event_bus_name)?, &input.target_arn)?;
    let names = rules.iter().map(|rule| (rule.name.key(), rule.name.name.clone()));
    let Page { items, next_token } = page(names, input.next_token, input.limit)?;
    Ok(ListRuleNamesByTargetResponse { rule_names: Some(items), next_token })
}

fn rule_id(call: &Call, name: &str, bus: &Option<String>) -> Result<ScheduleId> {
    Ok(ScheduleId::on_bus(&bus_in(call, bus)?, name))
}
