//! Checks an event source mapping against its queue and its function.

use lambda::definitions::{Mapping, Source};

use crate::{Finding, MappingStatus, Severity::*, Snapshot};

/// AWS advises a visibility timeout of this many times the function's timeout.
const VISIBILITY_PER_TIMEOUT: u32 = 6;

pub fn check(
    snapshot: &Snapshot,
    MappingStatus { queue, mapping, timeout_secs, missing_permission, .. }: &MappingStatus,
) -> Vec<Finding> {
    let name = queue.name();
    let function = &mapping.function;
    let mut findings = Vec::new();
    let visibility = snapshot.queue(queue).map(|queue| queue.settings.visibility_timeout.get());
    if let Some((visibility @ 1.., timeout)) = visibility.zip(*timeout_secs) {
        let advised = VISIBILITY_PER_TIMEOUT * timeout + mapping.window_secs;
        let fix = format!("Raise the queue's VisibilityTimeout to {advised} s, or shorten the function's Timeout.");
        if visibility < timeout {
            findings.push(Finding::new(Serious, "visibility_under_timeout", queue, [
                &format!("The visibility timeout of {name}, {visibility} s, is shorter than the {timeout} s timeout of function {function}."),
                "A slow batch returns while it is still running, and is processed twice.",
                &fix,
            ]));
        } else if visibility < advised {
            let window = if mapping.window_secs > 0 { ", plus its batching window" } else { "" };
            findings.push(Finding::new(Warning, "short_visibility_timeout", queue, [
                &format!("The visibility timeout of {name}, {visibility} s, is under six times the {timeout} s timeout of function {function}{window}."),
                "On AWS a throttled or slow batch can return before it is done, and is processed twice.",
                &fix,
            ]));
        }
    }
    if let Some(missing_permission) = missing_permission.as_ref().filter(|_| mapping.enabled) {
        findings.push(Finding::new(Serious, "role_cannot_consume", queue, [
            &format!("The mapping from {name} to function {function} has stopped. {missing_permission}."),
            "Messages wait until they expire.",
            "Allow the role sqs:ReceiveMessage, sqs:DeleteMessage and sqs:GetQueueAttributes on the queue, or grant it the queue on the function's page.",
        ]));
    }
    findings.extend(check_ignored_report(mapping));
    findings
}

pub fn check_ignored_report(Mapping { id, source, function, ignored_report_at, .. }: &Mapping) -> Option<Finding> {
    let consequence = match source {
        Source::Queue(_) => "The messages that it reports as failed are deleted with the rest of their batch.",
        Source::Stream(_) => "The records that it reports as failed are not retried. AWS would not keep them.",
    };
    ignored_report_at.map(|_| Finding::new(Serious, "ignored_batch_item_failures", source.queue(), [
        &format!("Function {function} returns batchItemFailures, but its mapping from {source} ignores them."),
        consequence,
        &format!("Set FunctionResponseTypes to ReportBatchItemFailures on mapping {id}, or press “Honour batchItemFailures” on the function's page."),
    ]))
}
