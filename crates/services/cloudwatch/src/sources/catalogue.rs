//! Lists the `AWS/…` series that there can be, so that an alarm on any other is refused and not left without data.

use base::{Error, Reading, Result};

use super::{Meter, of_function, of_queue};
use crate::definitions::{LAMBDA, MetricStat, SQS, Subject};

/// Each has a namespace, its sets of dimensions with their names sorted, and the metrics that are reported for them. The
/// metrics about the throttling of rules and schedules never have a point, and nor has a pipe's `ExecutionTimeout`.
const REPORTED: [(&str, &[&str], &str); 12] = [
    (
        LAMBDA,
        &["", "FunctionName", "FunctionName Resource"],
        "UrlRequestCount Url4xxCount Url5xxCount UrlRequestLatency",
    ),
    (LAMBDA, &["", "FunctionName"], "RecursiveInvocationsDropped"),
    (
        LAMBDA,
        &["EventSourceMappingUUID"],
        "PolledEventCount FilteredOutEventCount InvokedEventCount FailedInvokeEventCount DeletedEventCount",
    ),
    (
        "AWS/SNS",
        &["TopicName"],
        "NumberOfMessagesPublished PublishSize NumberOfNotificationsDelivered NumberOfNotificationsFailed \
         NumberOfNotificationsRedrivenToDlq NumberOfNotificationsFailedToRedriveToDlq NumberOfNotificationsFilteredOut \
         NumberOfNotificationsFilteredOut-MessageAttributes NumberOfNotificationsFilteredOut-NoMessageAttributes \
         NumberOfNotificationsFilteredOut-InvalidAttributes NumberOfNotificationsFilteredOut-MessageBody \
         NumberOfNotificationsFilteredOut-InvalidMessageBody",
    ),
    (
        "AWS/Events",
        &["", "RuleName", "EventBusName", "EventBusName RuleName"],
        "TriggeredRules MatchedEvents Invocations InvocationAttempts SuccessfulInvocationAttempts FailedInvocations \
         InvocationsSentToDlq InvocationsFailedToBeSentToDlq ThrottledRules RetryInvocationAttempts",
    ),
    ("AWS/Events", &[""], "PutEventsApproximateCallCount PutEventsEntriesCount PutEventsFailedEntriesCount"),
    (
        "AWS/EventBridge/Pipes",
        &["PipeName"],
        "EventCount ExecutionFailed ExecutionPartiallyFailed EnrichmentStageFailed TargetStageFailed \
         TargetStagePartiallyFailed TargetStageSkipped Duration EnrichmentStageDuration TargetStageDuration EventSize \
         ExecutionTimeout",
    ),
    ("AWS/EventBridge/Pipes", &["AwsAccountId", "PipeName"], "Concurrency ExecutionThrottled Invocations"),
    (
        "AWS/ApiGateway",
        &["ApiName", "ApiName Stage", "ApiName Method Resource Stage"],
        "Count 4XXError 5XXError Latency IntegrationLatency",
    ),
    (
        "AWS/ApiGateway",
        &["ApiId", "ApiId Stage", "ApiId Method Resource Stage"],
        "Count 4xx 5xx Latency IntegrationLatency",
    ),
    (
        "AWS/ApplicationELB",
        &["LoadBalancer", "LoadBalancer TargetGroup"],
        "RequestCount TargetResponseTime HTTPCode_ELB_4XX_Count HTTPCode_ELB_5XX_Count HTTPCode_Target_4XX_Count \
         HTTPCode_Target_5XX_Count",
    ),
    (
        "AWS/Scheduler",
        &["", "ScheduleGroup"],
        "InvocationAttemptCount TargetErrorCount InvocationDroppedCount InvocationsSentToDeadLetterCount \
         InvocationsFailedToBeSentToDeadLetterCount TargetErrorThrottledCount InvocationThrottleCount",
    ),
];
const OF_FUNCTIONS: &[&str] = &["", "FunctionName", "FunctionName Resource", "ExecutedVersion FunctionName Resource"];

/// A series that there can be, with its unit and its sets of dimensions.
type Known = (&'static str, &'static str, &'static [&'static str]);

fn known_in(subject: &Subject) -> Vec<Known> {
    let sampled =
        |meters: Vec<Meter>, dimensions| meters.into_iter().map(move |it| (it.name, it.unit, dimensions)).collect();
    let mut known: Vec<Known> = match &*subject.namespace {
        SQS => {
            let queue = subject.as_queue().or_else(|| queue::QueueName::new(&subject.region, "any"));
            sampled(queue.map(|queue| of_queue(&queue, Default::default())).unwrap_or_default(), &["QueueName"][..])
        }
        LAMBDA => sampled(of_function(&Default::default(), Reading::Look), OF_FUNCTIONS),
        _ => Vec::new(),
    };
    for (_, dimensions, names) in REPORTED.into_iter().filter(|(namespace, ..)| *namespace == subject.namespace) {
        known.extend(names.split(' ').map(|name| (name, unit_of(name), dimensions)));
    }
    known
}

fn unit_of(metric: &str) -> &'static str {
    match metric {
        "PublishSize" | "EventSize" => "Bytes",
        "TargetResponseTime" => "Seconds",
        _ if metric.ends_with("Latency") || metric.ends_with("Duration") => "Milliseconds",
        _ => "Count",
    }
}

/// Says which of a series' dimensions has a value that none can have, such as an ARN in place of a name.
fn wrong_value(Subject { dimensions, .. }: &Subject) -> Option<String> {
    let value = |name: &str| {
        Some(&*dimensions.iter().find(|it| it.name == name)?.value).filter(|it| !template::is_unresolved(it))
    };
    let is_no_name = |name: &&str| value(name).is_some_and(|value| value.contains([':', '/']));
    if let Some(name) = ["FunctionName", "TopicName", "RuleName", "ScheduleGroup", "EventSourceMappingUUID"]
        .into_iter()
        .find(is_no_name)
    {
        return Some(format!("{name} is a plain name, and not an ARN or a name with a qualifier"));
    }
    let (function, resource) = (value("FunctionName")?, value("Resource")?);
    (resource.split(':').next() != Some(function)).then(|| format!("Resource is {function}, or {function}:ALIAS"))
}

pub fn check_can_exist(MetricStat { subject, metric, unit, .. }: &MetricStat) -> Result<()> {
    if subject.is_custom() {
        return Ok(());
    }
    let (known, namespace) = (known_in(subject), &subject.namespace);
    let dimensions = Vec::from_iter(subject.dimensions.iter().map(|dimension| dimension.name.as_str())).join(" ");
    // Two kinds of API have metrics of one name, under different dimensions.
    let named = known.iter().filter(|(name, ..)| name == metric);
    let why = match named.min_by_key(|(.., sets)| !sets.contains(&&*dimensions)) {
        None if known.is_empty() => format!("yukue has no metrics in {namespace}"),
        None => {
            format!(
                "{namespace} has no {metric} here. It has {}",
                Vec::from_iter(known.iter().map(|it| it.0)).join(", ")
            )
        }
        Some((.., sets)) if !sets.contains(&&*dimensions) => {
            let shown = sets.iter().map(|set| if set.is_empty() { "none".into() } else { set.replace(' ', " with ") });
            format!("the dimensions of {metric} are {}", Vec::from_iter(shown).join(", or "))
        }
        Some(_)
            if namespace == SQS
                && subject.as_queue().is_none()
                && !template::is_unresolved(&subject.dimensions[0].value) =>
        {
            format!("no queue can be named {}", subject.dimensions[0].value)
        }
        Some(_) if let Some(why) = wrong_value(subject) => why,
        Some((_, own, _)) if unit.as_ref().is_some_and(|unit| unit != own) => format!("the unit of {metric} is {own}"),
        Some(_) => return Ok(()),
    };
    Err(Error::invalid(format!("The alarm would never get data: {why}.")))
}
