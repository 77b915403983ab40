//! Checks the mappings and pipes that read streams.

use std::sync::Arc;

use auth::Caller;
use base::{Timestamp, brief, counted, described};
use delivery::{
    Engine,
    stream::{Blocked, Kind, Status, StreamArn},
};
use lambda::{Lambda, definitions::Mapping};
use pipes::Pipes;
use service::Services;

use crate::{Finding, Severity::*, mappings::check_ignored_report};

/// A batch that has failed less often than this may just have been unlucky.
const BLOCKING_ATTEMPTS: u32 = 3;

pub fn check(services: &Services, caller: &Caller, mappings: &[Arc<Mapping>]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for mapping in mappings {
        let Some(stream) = mapping.source.stream() else { continue };
        findings.extend(check_ignored_report(mapping));
        if mapping.enabled && services.get::<Lambda>().mapped(mapping).is_none() {
            findings.push(not_read(&mapping.function.arn(&services.node.account), &stream.arn, "It has been deleted."));
        }
        if mapping.enabled && stream.settings.is_unlimited() && stream.on_failure.is_none() {
            findings.push(endless_retries(
                &format!("function {}", mapping.function),
                &stream.arn,
                "an OnFailure destination",
            ));
        }
    }
    for pipe in services.get::<Pipes>().wirings(caller) {
        let consumer = format!("pipe {}", pipe.name);
        findings
            .extend(pipe.retries_without_end.map(|stream| endless_retries(&consumer, &stream, "a DeadLetterConfig")));
    }
    let (now, sees_pipes) = (services.node.clock.now(), caller.may("pipes:ListPipes", &"*"));
    for status in services.get::<Engine>().stream_statuses().iter().filter(|it| it.kind == Kind::Mapping || sees_pipes)
    {
        findings.extend(status.fault().map(|fault| not_read(&status.arn, &status.stream, fault)));
        let blocking = status.blocked().filter(|blocked| blocked.attempts >= BLOCKING_ATTEMPTS);
        // An error can quote a record.
        let sees_errors = status.stream.check_reader(caller).is_ok();
        findings.extend(blocking.map(|blocked| blocked_shard(status, blocked, sees_errors, now)));
    }
    findings
}

fn endless_retries(consumer: &str, stream: &StreamArn, destination: &str) -> Finding {
    Finding::new(
        Warning,
        "endless_stream_retries",
        None,
        [
            &format!(
                "The {consumer} retries a record of {stream} without a limit, and has no destination for failures."
            ),
            "One bad record blocks its shard for as long as the stream keeps it. AWS then drops it without a trace.",
            &format!("Set MaximumRetryAttempts or MaximumRecordAgeInSeconds, and {destination}."),
        ],
    )
}

fn not_read(arn: &str, stream: &StreamArn, fault: &str) -> Finding {
    Finding::new(
        Serious,
        "stream_not_read",
        None,
        [
            &format!("The {} gets no records of {stream}. {fault}", described(arn)),
            "The stream drops them at the end of its retention, whether they have been read or not.",
            "Remove that cause. Reading then goes on from the checkpoints by itself.",
        ],
    )
}

fn blocked_shard(Status { arn, stream, .. }: &Status, blocked: &Blocked, sees_errors: bool, now: Timestamp) -> Finding {
    let Blocked { shard, sequence, suspects, attempts, since, error } = blocked;
    let what = match (sequence, suspects) {
        (None, _) => "the end of a window".into(),
        (Some(sequence), 1) => format!("record {sequence}"),
        (Some(sequence), _) => format!("one of the {suspects} records from {sequence} on"),
    };
    let (consumer, failures, time) = (described(arn), counted(*attempts as usize, "time"), brief(now.since(*since)));
    let error = if sees_errors { format!(": {error:?}") } else { String::new() };
    Finding::new(
        Serious,
        "blocked_shard",
        None,
        [
            &format!(
                "Shard {shard} of {stream} is blocked by {what}. The {consumer} has failed on it {failures} in {time}{error}."
            ),
            "The records behind it wait.",
            "Fix the cause, or lower MaximumRetryAttempts and bisect batches. The record is then kept in yukue.undelivered, and the shard goes on.",
        ],
    )
}
