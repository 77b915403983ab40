//! Says in a word what became of traced work, and whether a redrive has succeeded.

use base::Timestamp;
use broker::CurrentState;
use queue::{
    QueueName,
    history::{Event, EventKind, Failure, RemovalReason},
};
use serde::{Deserialize, Serialize};

use super::{Kind, Tree};

/// The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Delivered,
    Waiting,
    /// Its records have been dropped, or are beyond the size of a trace.
    Unknown,
    /// It was filtered out, has expired, or went with a purge or a deletion.
    Removed,
    /// An HTTP request was answered with an error.
    Refused,
    DeadLettered,
    Undelivered,
}

/// What has become of a message since its last redrive.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Verdict {
    Pending,
    Succeeded,
    Failed { what: String, failure: Option<Box<Failure>> },
}

impl Tree {
    /// Sets the status from that of the children, and sums up what is in no queue.
    pub(super) fn conclude(&mut self, is_complete: bool, records_successes: bool) {
        // An API destination's inbox is deleted only once its work has been passed on.
        let is_passed_on =
            self.has(|it| matches!(it, EventKind::DeadLetterSent { .. } | EventKind::KeptUndelivered { .. }));
        if let CurrentState::Gone { queue, reason: reason @ RemovalReason::QueueDeleted { .. }, .. } =
            &mut self.trace.now
            && queue.is_inbox()
            && is_passed_on
        {
            *reason = RemovalReason::GivenUp;
        }
        let of_children = self.passed_on().map(|child| match child.status {
            // For whoever sent it there, a message in its queue has arrived.
            Status::Waiting if child.waits_in().is_some_and(|queue| !queue.is_inbox()) => Status::Delivered,
            status => status,
        });
        let is_unrecorded = self.kind == Kind::Request
            && !self.has(|it| matches!(it, EventKind::Answered { .. }))
            && self.led_to.is_empty();
        let own = if is_complete && !is_unrecorded { self.own_status() } else { Status::Unknown };
        self.status = of_children.fold(own, Status::max);

        // A publish leaves its FIFO topic's inbox whatever has become of its copies.
        let has_left = matches!(self.trace.now, CurrentState::Gone { reason: RemovalReason::Deleted { .. }, .. });
        if self.kind == Kind::Publish && has_left && self.status != Status::Delivered {
            self.trace.now = CurrentState::Over { summary: String::new() };
        }
        let is_unwanted = self.kind == Kind::Publish && self.led_to.is_empty() && self.left_out == 0;
        let is_unmatched = self.kind == Kind::BusEvent && !self.has(|it| matches!(it, EventKind::Triggered { .. }));
        let CurrentState::Over { summary } = &mut self.trace.now else { return };
        *summary = String::from(match (self.kind, self.status) {
            (Kind::Invocation, status) if status != Status::Refused => "Ended, or still running",
            (Kind::Request, Status::Unknown) if is_complete && is_unrecorded && !records_successes => {
                "Nothing of it waits or has failed. Other answers are recorded only under --dev"
            }
            // Without a record of each delivery, what was filtered out or went with its subscription leaves no sign.
            (_, Status::Delivered) if !records_successes => {
                "No failure stands. Successes are recorded only under --dev"
            }
            (_, Status::Delivered) if is_unwanted => "No subscription wanted it",
            (_, Status::Delivered) if is_unmatched => "No rule sent it anywhere",
            (Kind::Publish, Status::Delivered) => "Delivered to every subscription that wanted it",
            (_, Status::Delivered) => "Delivered",
            (_, Status::Waiting) => "Still on its way",
            (_, Status::Unknown) => "Its records are gone, or too many to follow",
            (_, Status::Removed) => "Delivered, and then removed before it was handled",
            (_, Status::Refused) => "Answered with an error, so it is up to its client",
            (_, Status::DeadLettered) => "Dead-lettered",
            (_, Status::Undelivered) => "Undelivered. `yukue redrive yukue.undelivered` sends it on",
        });
    }

    /// Returns what the server sent on for it, without what a handler chose to send.
    fn passed_on(&self) -> impl Iterator<Item = &Self> {
        let by_handler = |child: &Self| {
            let is_named = |kind: &EventKind| match kind {
                EventKind::Queued { id, .. }
                | EventKind::DeadLetterSent { id, .. }
                | EventKind::KeptUndelivered { id, .. } => child.has_had(*id),
                _ => false,
            };
            child.kind == Kind::Invocation || matches!(self.kind, Kind::Call | Kind::Invocation) && !self.has(is_named)
        };
        self.led_to.iter().filter(move |child| !by_handler(child))
    }

    fn has_had(&self, id: uuid::Uuid) -> bool {
        self.trace.id == id || self.has(|kind| matches!(kind, EventKind::Redriven { old_id, .. } if *old_id == id))
    }

    fn has(&self, is_wanted: impl Fn(&EventKind) -> bool) -> bool {
        self.trace.events.iter().any(|event| is_wanted(&event.kind))
    }

    fn waits_in(&self) -> Option<&QueueName> {
        self.trace
            .now
            .queue()
            .filter(|_| matches!(self.trace.now, CurrentState::Here { .. } | CurrentState::SetAside { .. }))
    }

    /// Returns the events after its last redrive.
    fn latest_events(&self) -> &[Event] {
        let events = &self.trace.events;
        &events[events.iter().rposition(|it| matches!(it.kind, EventKind::Redriven { .. })).map_or(0, |at| at + 1)..]
    }

    fn own_status(&self) -> Status {
        let lately =
            |is_wanted: fn(&EventKind) -> bool| self.latest_events().iter().any(|event| is_wanted(&event.kind));
        let is_kept = lately(|kind| matches!(kind, EventKind::KeptUndelivered { .. }));
        match &self.trace.now {
            now if now.queue().is_some_and(QueueName::is_undelivered) => Status::Undelivered,
            _ if lately(|kind| matches!(kind, EventKind::DeadLettered { .. } | EventKind::DeadLetterSent { .. })) => {
                Status::DeadLettered
            }
            // The refusal of a batch's entry is in a response whose status is a success.
            _ if self.has(|it| {
                matches!(it, EventKind::Answered { status: 400.., .. } | EventKind::Answered { why: Some(_), .. })
            }) =>
            {
                Status::Refused
            }
            // The message that was kept says whether it has been redriven since.
            _ if is_kept && self.led_to.is_empty() => Status::Undelivered,
            _ if is_kept => Status::Delivered,
            CurrentState::Here { .. } | CurrentState::SetAside { .. } => Status::Waiting,
            CurrentState::Over { .. } | CurrentState::Gone { reason: RemovalReason::Deleted { .. }, .. } => {
                Status::Delivered
            }
            // Its function's destination for failures has its record.
            CurrentState::Gone { reason: RemovalReason::GivenUp, .. } if !self.led_to.is_empty() => {
                Status::DeadLettered
            }
            CurrentState::Gone { reason: RemovalReason::GivenUp | RemovalReason::Moved { .. }, .. }
            | CurrentState::Forgotten { .. } => Status::Unknown,
            CurrentState::Gone { .. } => Status::Removed,
        }
    }

    /// Judges a message that has been redriven. What is passed on from there has succeeded when it is in its queue,
    /// unless that is one of the `consumed` ones, which a function has yet to handle.
    pub fn verdict(&self, consumed: &[QueueName], now: Timestamp) -> Verdict {
        match self.waits_in() {
            Some(_) if self.first_failure().is_none() => Verdict::Pending,
            _ => self.verdict_on_the_way(consumed, now),
        }
    }

    fn first_failure(&self) -> Option<&Event> {
        self.latest_events().iter().find(|event| event.failure().is_some())
    }

    fn verdict_on_the_way(&self, consumed: &[QueueName], now: Timestamp) -> Verdict {
        if let Some(event) = self.first_failure() {
            return Verdict::Failed { what: event.kind.to_string(), failure: event.failure().cloned().map(Box::new) };
        }
        match self.own_status() {
            Status::Waiting if self.waits_in().is_some_and(|it| it.is_inbox() || consumed.contains(it)) => {
                Verdict::Pending
            }
            Status::Waiting | Status::Delivered => {
                let verdicts = self.passed_on().map(|child| child.verdict_on_the_way(consumed, now));
                let rank = |it: &Verdict| (matches!(it, Verdict::Failed { .. }), matches!(it, Verdict::Pending));
                verdicts.max_by_key(rank).unwrap_or(Verdict::Succeeded)
            }
            _ => Verdict::Failed { what: self.trace.now.describe(now), failure: None },
        }
    }
}
