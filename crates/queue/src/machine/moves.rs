//! A move between queues, which share no commit, in three durable steps:
//!
//! 1. The source marks the message as leaving, under a ticket from its shard.
//! 2. The target admits it, and records the ticket in the same commit. It ignores a ticket that it has passed.
//! 3. The source settles: it drops the message, or takes it back if there was no target.
//!
//! Steps 2 and 3 are repeated, in ticket order, until 3 is durable.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Context, Delivery, Queue, State};
use crate::{Message, QueueName, Seq, limits::Delay};

pub type Ticket = u64;

/// Stored field by field: a change here is a change of format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Departure {
    pub ticket: Ticket,
    pub route: Route,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Route {
    DeadLetter(QueueName),
    /// With no destination, back to where the message came from.
    Redrive {
        task: Uuid,
        destination: Option<QueueName>,
    },
}

pub struct Arrival {
    pub departure: Departure,
    pub source: QueueName,
    pub message: Message,
    pub delivery: Option<Delivery>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Arrived,
    NoSuchTarget,
    /// A redrive with no destination met a message that was never a dead letter.
    UnknownOrigin,
}

impl Arrival {
    pub fn target(&self) -> Option<&QueueName> {
        match &self.departure.route {
            Route::DeadLetter(target) => Some(target),
            Route::Redrive { destination, .. } => destination.as_ref().or(self.message.dead_letter_source.as_ref()),
        }
    }
}

impl Queue {
    pub(super) fn depart(&mut self, cx: &mut Context, seq: Seq, route: Route) {
        let ticket = cx.journal.departing(self.position(seq));
        self.shift(seq, State::Leaving);
        self.messages.departures.insert(seq, Departure { ticket, route });
        cx.journal.changed(self.entry(seq).place);
    }

    /// Never refuses: neither size nor deduplication may cost a message that is already accepted.
    pub fn admit(&mut self, cx: &mut Context, from_shard: u16, arrival: Arrival) {
        let Arrival { departure, source, mut message, delivery } = arrival;
        if self.definition.arrivals.get(&from_shard).is_some_and(|&highest| departure.ticket <= highest) {
            return;
        }
        self.edit(cx).arrivals.insert(from_shard, departure.ticket);
        match departure.route {
            Route::DeadLetter(_) => {
                message.dead_letter_source = Some(source);
                // A standard queue's dead letter keeps its age, and so can expire as it arrives.
                if self.is_fifo() {
                    (message.sent_at, message.deduplication_id) = (cx.now, Some(message.id.to_string()));
                }
                let inherit = |old: Delivery| Delivery {
                    count: old.count,
                    inherited: old.count,
                    first_at: old.first_at,
                    ..Delivery::default()
                };
                self.add(cx, &message, Delay::MIN, delivery.map(inherit));
            }
            Route::Redrive { .. } => {
                message.id = cx.keys.message_id(self.position(self.next_seq));
                (message.sent_at, message.dead_letter_source) = (cx.now, None);
                self.add(cx, &message, self.definition.settings.delay, None);
            }
        }
    }

    pub fn settle(&mut self, cx: &mut Context, seq: Seq, outcome: Outcome) {
        let Some(departure) = self.messages.departures.get(&seq) else { return };
        if let Route::Redrive { task, .. } = departure.route {
            self.credit_task(cx, task, outcome);
        }
        if outcome == Outcome::Arrived {
            self.remove(cx, seq);
        } else {
            self.shift(seq, State::Visible);
            cx.journal.changed(self.entry(seq).place);
        }
    }
}
