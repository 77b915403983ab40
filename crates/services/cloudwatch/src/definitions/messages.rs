//! The JSON documents that describe a change of state. No model has them, as AWS's API carries them as plain text.

use base::{Account, Timestamp};
use delivery::{BusEvent, Destination};
use serde_json::{Value, json};

use super::{
    Action, Alarm, AlarmDefinition, Condition, MetricQuery, MetricStat, Rule, Source, State, Statistic, Status, Target,
    regions, rule::Evaluation,
};

/// `StateReasonData` has room for 4,000 characters, so it lists only the newest points.
const MAX_REASON_POINTS: usize = 20;
const MAX_HISTORY_DEPTH: usize = 32;

pub fn action(target: &Target, alarm: &Alarm, before: &Status, account: &Account) -> Action {
    let message = match target {
        Target::Local(Destination::Function(_)) => for_function(alarm, before, account).to_string(),
        Target::Local(Destination::Bus(_)) => for_bus(alarm, before, account),
        _ => for_topic(alarm, before, account).to_string(),
    };
    Action { to: target.clone(), subject: subject(alarm), message }
}

/// A long name is cut short, so that the region still fits.
fn subject(alarm: &Alarm) -> String {
    let region = regions::long_name(&alarm.name.region);
    let with_name = |name: &str| format!("{}: \"{name}\" in {region}", alarm.status.state.name());
    let room = sns::MAX_SUBJECT_CHARS.saturating_sub(with_name("").len());
    let mut name = alarm.name.name.clone();
    if name.chars().count() > room {
        name = name.chars().take(room.saturating_sub(3)).chain("...".chars()).collect();
    }
    with_name(&name).chars().take(sns::MAX_SUBJECT_CHARS).collect()
}

fn time(at: Timestamp) -> String {
    at.calendar().strftime("%Y-%m-%dT%H:%M:%S%.3f+0000").to_string()
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// Returns an alarm's `StateReasonData`.
pub fn reason_data(definition: &AlarmDefinition, rule: &Rule, evaluation: &Evaluation, now: Timestamp) -> String {
    let date = |secs: u64| time(Timestamp(secs * 1000));
    let recent = &evaluation.recent[evaluation.recent.len().saturating_sub(MAX_REASON_POINTS)..];
    let evaluated = evaluation.deciding.iter().take(MAX_REASON_POINTS).map(|&(at, point)| {
        without_nulls(json!({
            "timestamp": date(at),
            "sampleCount": point.map(|point| point.sample_count).filter(|_| matches!(definition.condition, Condition::Metric { .. })),
            "value": point.map(|point| point.value),
        }))
    });
    let metric = if let Condition::Metric { metric, .. } = &definition.condition { Some(metric) } else { None };
    let data = json!({
        "version": "1.0",
        "queryDate": time(now),
        "startDate": recent.first().map(|oldest| date(oldest.at)),
        "unit": metric.map(|metric| &metric.unit),
        "statistic": metric.map(|metric| metric.statistic.to_string()),
        "period": rule.period,
        "recentDatapoints": Value::from_iter(recent.iter().map(|point| point.value)),
        "threshold": rule.threshold,
        "evaluatedDatapoints": Value::from_iter(evaluated),
    });
    without_nulls(data).to_string()
}

/// Returns a composite alarm's status. `trigger` is the child that has changed last, if any has since the alarm did.
pub fn composite_status(
    alarm: &Alarm,
    state: State,
    trigger: Option<&Alarm>,
    now: Timestamp,
    account: &Account,
) -> Status {
    let arn = |alarm: &Alarm| Alarm::arn_of(&alarm.name, account);
    let reason = match trigger {
        Some(child @ Alarm { status, .. }) => {
            let at = status.since.calendar().strftime("%A %d %B, %Y %H:%M:%S UTC");
            format!("{} transitioned to {} at {at}", arn(child), status.state.name())
        }
        None => format!("{} was created or updated and its alarm rule evaluates to {}", arn(alarm), state.name()),
    };
    let triggers = trigger
        .map(|it| json!({ "arn": arn(it), "state": { "value": it.status.state, "timestamp": time(it.status.since) } }));
    let reason_data = Some(json!({ "triggeringAlarms": Value::from_iter(triggers) }).to_string());
    Status { state, reason, reason_data, since: now, is_set_by_hand: false }
}

/// Returns the `HistoryData` of a change of state.
pub fn state_update(before: &Status, after: &Status) -> Value {
    let state = |status: &Status| {
        let data = status.reason_data.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok());
        // The history is stored as JSON, whose reader has a limit on nesting. Deeper data stay text.
        let data = data.map(|data| if depth(&data) > MAX_HISTORY_DEPTH { data.to_string().into() } else { data });
        without_nulls(json!({ "stateValue": status.state, "stateReason": status.reason, "stateReasonData": data }))
    };
    json!({ "version": "1.0", "oldState": state(before), "newState": state(after) })
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => None,
    };
    1 + deepest.unwrap_or(0)
}

fn dimensions(metric: &MetricStat) -> Value {
    metric.subject.dimensions.iter().map(|it| json!({ "value": it.value, "name": it.name })).collect()
}

fn query_for_topic(query: &MetricQuery) -> Value {
    let (expression, metric_stat) = match &query.source {
        Source::Expression(text) => (Some(text), None),
        Source::Metric(it) => {
            let metric =
                json!({ "Dimensions": dimensions(it), "MetricName": it.metric, "Namespace": it.subject.namespace });
            let stat =
                json!({ "Metric": metric, "Period": query.period, "Stat": it.statistic.to_string(), "Unit": it.unit });
            (None, Some(without_nulls(stat)))
        }
    };
    let MetricQuery { id, label, is_returned, .. } = query;
    without_nulls(
        json!({ "Expression": expression, "Id": id, "Label": label, "MetricStat": metric_stat, "ReturnData": is_returned }),
    )
}

fn trigger(condition: &Condition, rule: &Rule) -> Value {
    let mut trigger = match condition {
        Condition::Metric { metric: it @ MetricStat { subject, metric, unit, statistic }, .. } => {
            let (kind, statistic) = match statistic {
                Statistic::Percentile(_) => ("ExtendedStatistic", statistic.to_string()),
                Statistic::SampleCount => ("Statistic", "SAMPLE_COUNT".into()),
                other => ("Statistic", other.to_string().to_uppercase()),
            };
            json!({
                "MetricName": metric,
                "Namespace": subject.namespace,
                "StatisticType": kind,
                kind: statistic,
                "Unit": unit,
                "Dimensions": dimensions(it),
            })
        }
        Condition::Math { queries, .. } => {
            json!({ "Metrics": Value::from_iter(queries.0.iter().map(query_for_topic)) })
        }
        Condition::Composite { .. } => json!({}),
    };
    trigger["Period"] = json!(rule.period);
    trigger["EvaluationPeriods"] = json!(rule.periods);
    trigger["ComparisonOperator"] = json!(rule.comparison);
    trigger["Threshold"] = json!(rule.threshold);
    trigger["TreatMissingData"] = rule.missing.map_or(json!(""), |missing| json!(missing));
    trigger["EvaluateLowSampleCountPercentile"] =
        json!(rule.ignores_few_samples.map_or("", |it| if it { "ignore" } else { "evaluate" }));
    rule.to_alarm.into_iter().for_each(|count| trigger["DatapointsToAlarm"] = count.into());
    trigger
}

fn triggering_children(status: &Status) -> Value {
    let data: Value =
        status.reason_data.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let child = |it: &Value| json!({ "Arn": it["arn"], "State": { "Value": it["state"]["value"], "Timestamp": it["state"]["timestamp"] } });
    data["triggeringAlarms"].as_array().into_iter().flatten().map(child).collect()
}

fn for_topic(alarm: &Alarm, before: &Status, account: &Account) -> Value {
    let AlarmDefinition { description, condition, .. } = &alarm.definition;
    let actions = |state| alarm.definition.action_arns(state, account);
    let mut message = json!({
        "AlarmName": alarm.name.name,
        "AlarmDescription": description,
        "AWSAccountId": account.to_string(),
        "AlarmConfigurationUpdatedTimestamp": time(alarm.modified_at),
        "NewStateValue": alarm.status.state,
        "NewStateReason": alarm.status.reason,
        "StateChangeTime": time(alarm.status.since),
        "Region": regions::long_name(&alarm.name.region),
        "AlarmArn": Alarm::arn_of(&alarm.name, account),
        "OldStateValue": before.state,
        "OKActions": actions(State::Ok),
        "AlarmActions": actions(State::Alarm),
        "InsufficientDataActions": actions(State::InsufficientData),
        "ActionExecutedAfterMuteWindow": false,
    });
    match condition {
        Condition::Metric { rule, .. } | Condition::Math { rule, .. } => message["Trigger"] = trigger(condition, rule),
        Condition::Composite { alarm_rule, .. } => {
            message["AlarmRule"] = json!(alarm_rule);
            message["TriggeringChildren"] = triggering_children(&alarm.status);
        }
    }
    message
}

fn metric_for_function(MetricStat { subject, metric, statistic, .. }: &MetricStat, period: Option<u64>) -> Value {
    let dimensions = Value::from_iter(subject.dimensions.iter().map(|it| (it.name.clone(), it.value.clone())));
    json!({
        "metric": { "namespace": subject.namespace, "name": metric, "dimensions": dimensions },
        "period": period,
        "stat": statistic.to_string(),
    })
}

fn for_bus(alarm: &Alarm, before: &Status, account: &Account) -> String {
    let event = BusEvent {
        source: "aws.cloudwatch",
        detail_type: "CloudWatch Alarm State Change",
        resources: &[Alarm::arn_of(&alarm.name, account)],
        time: alarm.status.since,
        detail: &for_function(alarm, before, account)["alarmData"].to_string(),
    };
    event.text()
}

fn for_function(alarm: &Alarm, before: &Status, account: &Account) -> Value {
    let AlarmDefinition { description, condition, .. } = &alarm.definition;
    let state = |status: &Status| {
        json!({
            "value": status.state,
            "reason": status.reason,
            "reasonData": status.reason_data.as_deref().unwrap_or("{}"),
            "timestamp": time(status.since),
        })
    };
    let query = |query @ MetricQuery { id, label, is_returned, period, source, .. }: &MetricQuery| {
        let expression = if let Source::Expression(text) = source { Some(text) } else { None };
        let metric_stat = query.metric().map(|metric| metric_for_function(metric, *period));
        without_nulls(
            json!({ "id": id, "expression": expression, "metricStat": metric_stat, "label": label, "returnData": is_returned }),
        )
    };
    let (member, value) = match condition {
        Condition::Metric { metric, rule } => (
            "metrics",
            json!([{ "id": "m1", "metricStat": metric_for_function(metric, Some(rule.period)), "returnData": true }]),
        ),
        Condition::Math { queries, .. } => ("metrics", queries.0.iter().map(query).collect()),
        Condition::Composite { alarm_rule, .. } => ("alarmRule", json!(alarm_rule)),
    };
    json!({
        "source": "aws.cloudwatch",
        "alarmArn": Alarm::arn_of(&alarm.name, account),
        "accountId": account.to_string(),
        "time": time(alarm.status.since),
        "region": alarm.name.region,
        "alarmData": {
            "alarmName": alarm.name.name,
            "state": state(&alarm.status),
            "previousState": state(before),
            "configuration": { "description": description, member: value },
        },
    })
}
