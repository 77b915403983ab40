//! A message's history. Nothing is recorded until an attempt fails or the message is removed in an unusual way.
//!
//! These types are stored as JSON, and are also what `yukue trace --json` prints.

mod failure;
mod origin;
mod record;

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{QueueId, QueueName};
use base::{Timestamp, counted};
pub use failure::{BatchRole, Cause, CauseId, Details, DetailsId, Failure, FailureKind, Invocation, LogLine};
pub use origin::{Origin, SendingInvocation};
pub use record::TraceRecord;

/// When a message moves, a long history keeps only its first events and its last.
const MAX_MOVED_EVENTS: usize = 40;
const FIRST_MOVED_EVENTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum EventKind {
    Sent {
        queue: QueueName,
    },
    /// `number` counts within one stay in one queue.
    Failed {
        number: u32,
        received_at: Timestamp,
        failure: Box<Failure>,
    },
    DeadLettered {
        from: QueueName,
        to: QueueName,
        attempts: u32,
    },
    Redriven {
        from: QueueName,
        to: QueueName,
        by: String,
        old_id: Uuid,
        new_id: Uuid,
        edited: bool,
    },
    /// A stop, a crash or an outage of the server has ended an attempt, which does not count.
    CutOff {
        received_at: Timestamp,
    },
    Simulated {
        anomaly: SimulatedEvent,
    },
    /// This and the next seven are about deliveries. Each `to` is an ARN, or a webhook's URL.
    Published {
        topic: String,
    },
    /// A schedule or an alarm began it.
    Triggered {
        by: String,
    },
    NotMatched {
        to: String,
        why: String,
    },
    /// The target has taken it, and knows it by `id`.
    Queued {
        to: String,
        id: Uuid,
    },
    Succeeded {
        function: String,
        request_id: Uuid,
    },
    GivenUp {
        to: String,
        attempts: u32,
        failure: Box<Failure>,
    },
    DeadLetterSent {
        to: String,
        id: Uuid,
    },
    /// `also` says why its dead-letter queue did not take it, if it has one.
    KeptUndelivered {
        id: Uuid,
        also: Option<String>,
    },
    /// An API has answered an HTTP request, which is given as its method and its route.
    Answered {
        request: String,
        status: u16,
        why: Option<String>,
    },
    /// This event replaces the middle of a history that grew too long.
    NotKept {
        events: usize,
    },
    /// This event replaces the start of a history that was dropped on a full disk, or can't be read.
    Dropped,
}

/// Something that a simulation has done to a message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SimulatedEvent {
    MissedByShortPoll,
    Overtaken,
    DeleteMissedACopy,
    OldHandleIgnored,
    EveryCopyDelivered,
}

/// The reason why a message was removed from a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "snake_case")]
pub enum RemovalReason {
    /// This is recorded only for a message that has a history. For any other it is inferred, and `by` is unknown.
    Deleted {
        by: Option<String>,
    },
    DeletedThoughReported {
        function: String,
    },
    Filtered {
        function: String,
    },
    /// A call or a notification failed for good, and was passed on as its trace says.
    GivenUp,
    Expired,
    /// A queue of the server's own had no room for it.
    Evicted,
    Purged {
        by: String,
    },
    QueueDeleted {
        by: String,
    },
    /// Only format 1 dropped such messages.
    Damaged,
    /// `forwarding` has the target's id, and what to add to the message's sequence number to get its number there. It
    /// is an offset so that consecutive moves can share one entry.
    Moved {
        to: QueueName,
        #[serde(rename = "trail")]
        forwarding: Option<(QueueId, i64)>,
    },
    FilteredByPipe {
        pipe: String,
    },
}

impl Event {
    /// Returns the number of the attempt, if the event is a failure.
    pub fn attempt(&self) -> Option<u32> {
        if let EventKind::Failed { number, .. } = self.kind { Some(number) } else { None }
    }

    pub fn failure_mut(&mut self) -> Option<&mut Failure> {
        match &mut self.kind {
            EventKind::Failed { failure, .. } | EventKind::GivenUp { failure, .. } => Some(failure),
            _ => None,
        }
    }

    /// Tells whether it has its place in a history by its time, and not by the number of an attempt.
    pub fn is_placed_by_time(&self) -> bool {
        matches!(self.kind, EventKind::Simulated { .. } | EventKind::CutOff { .. })
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.kind {
            EventKind::Failed { failure, .. } | EventKind::GivenUp { failure, .. } => Some(failure),
            _ => None,
        }
    }
}

/// Returns the failure that a message is grouped under. That is its last one that says why, or else its first.
pub fn main_failure(history: &[Event]) -> Option<&Failure> {
    let failures = || history.iter().filter_map(Event::failure);
    failures().rfind(|failure| failure.says_why()).or_else(|| failures().next())
}

/// Tells whether every attempt that says why it failed did so with a whole batch, and none points to this message.
pub fn only_failed_with_its_batch(history: &[Event]) -> bool {
    let mut informative = history.iter().filter_map(Event::failure).filter(|failure| failure.says_why()).peekable();
    informative.peek().is_some() && informative.all(|failure| failure.role() != BatchRole::Own)
}

/// Builds a history from its stored parts. Attempts are ordered by their numbers, and other events by their time.
pub fn assembled(parts: Vec<Vec<Event>>) -> Vec<Event> {
    let (timed, mut parts): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| part.first().is_some_and(Event::is_placed_by_time));
    parts.sort_by_key(|part| part.first().and_then(Event::attempt));
    let mut history = parts.concat();
    for new in timed.concat() {
        history.insert(history.iter().rposition(|event| event.at <= new.at).map_or(0, |before| before + 1), new);
    }
    history
}

/// Puts a `Dropped` event first if the history has lost its start. `now` dates that event if nothing else is left.
pub fn with_start(mut history: Vec<Event>, now: Timestamp) -> Vec<Event> {
    if !history.iter().any(|event| matches!(event.kind, EventKind::Sent { .. } | EventKind::Dropped)) {
        history.insert(0, Event { at: history.first().map_or(now, |first| first.at), kind: EventKind::Dropped });
    }
    history
}

pub(crate) fn after_move(mut history: Vec<Event>, moved: Event) -> Vec<Event> {
    history.push(moved);
    if history.len() > MAX_MOVED_EVENTS {
        let middle = FIRST_MOVED_EVENTS..=FIRST_MOVED_EVENTS + history.len() - MAX_MOVED_EVENTS;
        let stands_for = |event: &Event| if let EventKind::NotKept { events } = event.kind { events } else { 1 };
        let at = history[FIRST_MOVED_EVENTS].at;
        let events = history[middle.clone()].iter().map(stands_for).sum();
        history.splice(middle, [Event { at, kind: EventKind::NotKept { events } }]);
    }
    history
}

impl fmt::Display for EventKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sent { queue } if queue.is_inbox() => write!(formatter, "Accepted"),
            Self::Sent { queue } if queue.is_undelivered() => write!(formatter, "Kept in {}", queue.name()),
            Self::Published { topic } => write!(formatter, "Published to {}", base::described(topic)),
            Self::Triggered { by } => write!(formatter, "Triggered by {}", base::described(by)),
            Self::NotMatched { to, why } => write!(formatter, "Not for {}: {why}", base::described(to)),
            Self::Queued { to, id } => write!(formatter, "Queued for {} as {id}", base::described(to)),
            Self::Succeeded { function, request_id } => {
                write!(formatter, "Function {function} handled it, in invocation {request_id}")
            }
            Self::GivenUp { to, attempts: ..=1, failure } => {
                write!(formatter, "Not delivered to {}: {}", base::described(to), failure.what_happened())
            }
            Self::GivenUp { to, attempts, failure } => {
                let (to, last) = (base::described(to), failure.what_happened());
                write!(formatter, "Not delivered to {to} in {attempts} attempts. In the last, {last}")
            }
            Self::DeadLetterSent { to, id } => write!(formatter, "Dead-lettered to {} as {id}", base::described(to)),
            Self::KeptUndelivered { id, also: None } => write!(formatter, "Kept in yukue.undelivered as {id}"),
            Self::KeptUndelivered { id, also: Some(why) } => {
                write!(formatter, "Kept in yukue.undelivered as {id}, since its dead letter was refused too: {why}")
            }
            Self::Answered { request, status, why: None } => write!(formatter, "{request} was answered with {status}"),
            Self::Answered { request, status, why: Some(why) } => {
                write!(formatter, "{request} was answered with {status}: {why}")
            }
            Self::Sent { queue } => write!(formatter, "Sent to {}", queue.name()),
            Self::Failed { number, failure, .. } => write!(formatter, "Attempt {number}: {}", failure.what_happened()),
            Self::CutOff { .. } => write!(formatter, "The server cut an attempt off, so that does not count"),
            Self::Simulated { anomaly } => write!(formatter, "Simulated: {anomaly}"),
            Self::NotKept { events } => write!(formatter, "({} not kept)", counted(*events, "event")),
            Self::Dropped => write!(formatter, "(Its history until here was not kept, as the disk was nearly full)"),
            Self::DeadLettered { to, attempts, .. } => {
                write!(
                    formatter,
                    "Moved to the dead-letter queue {} after {}",
                    to.name(),
                    counted(*attempts, "attempt")
                )
            }
            Self::Redriven { to, by, new_id, edited, .. } => {
                let edit = if *edited { ", with its body edited," } else { "" };
                let to = if to.is_inbox() { "where it was going" } else { to.name() };
                write!(formatter, "Redriven to {to} by {by}{edit} under the new id {new_id}")
            }
        }
    }
}

impl fmt::Display for SimulatedEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::MissedByShortPoll => "a short poll asked no server that has it",
            Self::Overtaken => "its copy was late, so a later message went first",
            Self::DeleteMissedACopy => "its delete succeeded but missed a copy, which is delivered again",
            Self::OldHandleIgnored => "a delete with an older receipt handle succeeded and did nothing",
            Self::EveryCopyDelivered => "with a visibility timeout of 0, one receive got it from several servers",
        })
    }
}

impl fmt::Display for RemovalReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted { by: Some(by) } => write!(formatter, "Deleted by {by}"),
            Self::Deleted { by: None } => write!(formatter, "Deleted by its consumer, with no failed attempt"),
            Self::DeletedThoughReported { function } => write!(
                formatter,
                "Deleted although function {function} reported it as failed, because the mapping lacks ReportBatchItemFailures"
            ),
            Self::Filtered { function } => {
                write!(
                    formatter,
                    "Filtered out: it matched no filter of the mapping to function {function}, which deleted it"
                )
            }
            Self::FilteredByPipe { pipe } => {
                write!(formatter, "Filtered out: it matched no filter of pipe {pipe}, which deleted it")
            }
            Self::GivenUp => write!(formatter, "Given up"),
            Self::Evicted => write!(formatter, "Dropped, to make room for newer ones or for other queues"),
            Self::Expired => write!(formatter, "Expired: it was older than the queue's retention period"),
            Self::Purged { by } => write!(formatter, "Purged by {by}"),
            Self::QueueDeleted { by } => write!(formatter, "Lost with its queue, which was deleted by {by}"),
            Self::Damaged => write!(formatter, "Dropped, because its stored copy failed its checksum"),
            Self::Moved { to, .. } => write!(formatter, "Moved to {}, where its trail has been lost", to.name()),
        }
    }
}
