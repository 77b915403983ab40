//! Traces one message. Its id says where it was first, and each queue that it has left says where it went.

use std::collections::BTreeSet;

use auth::Caller;
use base::Timestamp;
use queue::{
    Position, QueueName, Refusal, Seq, Status, history,
    history::{CauseId, Event, EventKind, RemovalReason},
};
use serde::{Deserialize, Serialize};
use shard_state::Lookup;
use uuid::Uuid;

use super::{Describe, Filter, Peeked, peek::ACTION};
use crate::{Broker, Call, Error, Result, router::Command, shard::Shard};

/// This bounds a trace, since a message can be dead-lettered and redriven without end, and can move while it is being
/// looked for.
const MAX_HOPS: usize = 10_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Trace {
    /// The message's newest id.
    pub id: Uuid,
    /// The oldest event is first.
    pub events: Vec<Event>,
    pub only_failed_with_its_batch: bool,
    pub now: CurrentState,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum CurrentState {
    /// The message is in this queue. With `bound_for`, it is out of attempts, and the next receive on its queue will
    /// move it there.
    Here { queue: QueueName, message: Box<Peeked>, bound_for: Option<QueueName> },
    /// The message is in its queue with all its state, but its content can't be read.
    SetAside { queue: QueueName },
    Gone {
        queue: QueueName,
        at: Option<Timestamp>,
        #[serde(rename = "ending")]
        reason: RemovalReason,
    },
    /// The message is gone, and any tombstone has been dropped since. `queue` is `None` if the queue has been deleted.
    Forgotten { queue: Option<QueueName> },
    /// A publish, a run or an invocation is in no queue. This says in a sentence how it ended.
    Over { summary: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Hop {
    Found(Trace),
    Next(Position),
}

impl Trace {
    /// Returns how many attempts are missing just before the event at `index`, since a history keeps only some of them.
    pub fn attempts_left_out_before(&self, index: usize) -> u32 {
        let previous = match self.events[..index].iter().rfind(|event| !event.is_placed_by_time()) {
            Some(Event { kind: EventKind::NotKept { .. } | EventKind::Dropped, .. }) => return 0,
            previous => previous.and_then(Event::attempt).unwrap_or(0),
        };
        self.events[index].attempt().map_or(0, |number| number.saturating_sub(previous + 1))
    }
}

impl CurrentState {
    pub fn queue(&self) -> Option<&QueueName> {
        match self {
            Self::Here { queue, .. } | Self::SetAside { queue } | Self::Gone { queue, .. } => Some(queue),
            Self::Forgotten { queue } => queue.as_ref(),
            Self::Over { .. } => None,
        }
    }

    /// Describes the state in one or two sentences.
    pub fn describe(&self, now: Timestamp) -> String {
        match self {
            Self::Over { summary } => summary.clone(),
            Self::Here { queue, message, .. } if queue.is_inbox() => match message.hidden_until {
                Some(until) if message.cause != CauseId::NONE => {
                    format!("Waiting for its next attempt, in at most {}", base::brief(until.since(now)))
                }
                _ => "Waiting for its turn, or being delivered".into(),
            },
            Self::Gone { queue, reason, .. } if queue.is_inbox() => match reason {
                RemovalReason::Deleted { .. } => "Delivered".into(),
                RemovalReason::QueueDeleted { .. } => {
                    "Dropped, because its function, topic or subscription was deleted".into()
                }
                other => other.to_string(),
            },
            Self::Forgotten { queue: Some(queue) } if queue.is_inbox() => "Over, too long ago to say how".into(),
            Self::Here { queue, bound_for: Some(target), .. } => {
                format!(
                    "In {}, out of attempts. As on AWS, it moves to {} at the next receive on this queue",
                    queue.name(),
                    target.name()
                )
            }
            Self::Here { queue, message, .. } => {
                match (message.status, message.hidden_until.map(|until| base::brief(until.since(now)))) {
                    (queue::Status::Visible | queue::Status::SetAside, _) => format!("Waiting in {}", queue.name()),
                    (_, None) => format!("On its way out of {}", queue.name()),
                    (queue::Status::Delayed, Some(wait)) => format!("Delayed in {} for another {wait}", queue.name()),
                    (_, Some(wait)) => {
                        format!("In flight in {}, and visible again in {wait} unless it is deleted", queue.name())
                    }
                }
            }
            Self::SetAside { queue } => format!(
                "Set aside in {}, because its stored copy is missing or damaged. It is delivered once it can be read",
                queue.name()
            ),
            Self::Gone { queue, reason, .. } => format!("Gone from {}. {reason}", queue.name()),
            Self::Forgotten { queue: Some(queue) } => format!("Gone from {}, too long ago to say how", queue.name()),
            Self::Forgotten { queue: None } => "Gone. It had left its queue before that was deleted".into(),
        }
    }
}

impl Broker {
    /// Traces a message by any id that it has had.
    pub fn trace<'a>(&'a self, caller: &'a Caller, id: Uuid) -> Call<'a, Trace> {
        Box::pin(async move {
            let trace = self.follow(caller, self.first_position(id).ok_or(Refusal::NoSuchMessage)?).await?;
            let CurrentState::Forgotten { queue: Some(queue) } = &trace.now else { return Ok(trace) };

            // A dead letter can outlast the tombstone of its move.
            let Some(target) = self.directory.dead_letter_target(queue).filter(|target| self.directory.exists(target))
            else {
                return Ok(trace);
            };
            let filter = Filter { ids: [id].into(), ..Filter::default() };
            let mut next = Some(0);
            while let Some(from) = next {
                let page = self.peek(caller, &target, &filter, from, 1).await?;
                if let Some(found) = page.messages.first() {
                    return self.trace_at(caller, &target, found.seq).await;
                }
                next = page.next;
            }
            Ok(trace)
        })
    }

    /// Traces the message that has, or had, this sequence number in this queue.
    pub fn trace_at<'a>(&'a self, caller: &'a Caller, name: &'a QueueName, seq: Seq) -> Call<'a, Trace> {
        Box::pin(async move {
            let queue = self.on_queue(caller, ACTION, name, Describe).await?.0.id;
            self.follow(caller, Position { queue, seq }).await
        })
    }

    /// Returns sequence numbers among which are those of the messages with these ids, in whichever queues they are now.
    /// It returns `None` if only a search can tell.
    pub(super) async fn possible_seqs(&self, ids: &BTreeSet<Uuid>) -> Option<BTreeSet<Seq>> {
        // No message has this number. It keeps the set from being empty, which would select every message.
        let mut seqs = BTreeSet::from([Seq::MAX]);
        for first in ids.iter().filter_map(|&id| self.first_position(id)) {
            match self.locate(first).await.map(|trace| trace.now) {
                // A message that is on its way out may have arrived already.
                Ok(CurrentState::Here { message, .. })
                    if message.status == Status::InFlight && message.hidden_until.is_none() =>
                {
                    return None;
                }
                Ok(CurrentState::Here { message, .. }) => seqs.extend([message.seq]),
                Ok(CurrentState::Gone { reason, .. }) if !matches!(reason, RemovalReason::Moved { .. }) => {}
                Err(Error::Refused(Refusal::NoSuchMessage)) => {}
                _ => return None,
            }
        }
        Some(seqs)
    }

    fn first_position(&self, id: Uuid) -> Option<Position> {
        self.node.keys.first_position(id).filter(|it| it.queue.shard() < self.node.store.shard_count())
    }

    async fn follow(&self, caller: &Caller, first: Position) -> Result<Trace> {
        let mut trace = self.locate(first).await?;
        trace.now.queue().map_or(Ok(()), |queue| self.authorize_trace(caller, queue))?;
        for failure in trace.events.iter_mut().filter_map(Event::failure_mut) {
            self.add_details(failure).await?;
        }
        Ok(trace)
    }

    async fn locate(&self, first: Position) -> Result<Trace> {
        let mut position = first;
        for _ in 0..MAX_HOPS {
            match self.router.execute(&position, Locate { first }).await? {
                Hop::Next(next) => position = next,
                Hop::Found(trace) => return Ok(trace),
            }
        }
        Err(Refusal::invalid("The message has moved too often to be followed. Trace its newest id.").into())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Locate {
    first: Position,
}

impl Command for Locate {
    type Subject = Position;
    type Output = Hop;

    async fn run(&mut self, shard: &Shard, &position: &Position) -> Result<Self::Output> {
        let (events, now) =
            match shard.run(|state, now| state.look_up(position, now).ok_or(Refusal::NoSuchMessage)).await? {
                Lookup::Here { queue, peeked, unrecorded_history, shared_pack } => {
                    let history = if peeked.has_history { shard.history(position).await? } else { Vec::new() };
                    let message = shard.read_or_set_aside(position, peeked.location, &shared_pack).await?;
                    // The message may have just left, taking its history and its content along.
                    if message.is_none() || peeked.has_history && history.is_empty() {
                        let again = shard.run(|state, now| Ok(state.look_up(position, now))).await?;
                        if !matches!(again, Some(Lookup::Here { peeked: it, .. }) if it.location == peeked.location) {
                            return Ok(Hop::Next(position));
                        }
                    }
                    let timeout = unrecorded_history.timeout.filter(|timeout| !history.contains(timeout));
                    let bound_for = unrecorded_history.bound_for.filter(|target| shard.directory.exists(target));
                    let now = match message.map(|message| Peeked::new(&peeked, message).into()) {
                        Some(message) => CurrentState::Here { queue, message, bound_for },
                        None => CurrentState::SetAside { queue },
                    };
                    let events = unrecorded_history.sent.into_iter().chain(history).chain(timeout).collect();
                    (history::with_start(events, shard.node.clock.now()), now)
                }
                Lookup::Left { tombstones, queue, may_be_forgotten } => {
                    match (shard.removal(position.seq, &tombstones).await?, queue) {
                        (Some((_, _, RemovalReason::Moved { forwarding: Some((queue, offset)), .. })), _) => {
                            return Ok(Hop::Next(Position { queue, seq: position.seq.wrapping_add_signed(offset) }));
                        }
                        (Some((queue, at, reason)), _) => {
                            let history = shard.history(position).await?;
                            let history = if history.is_empty() { history } else { history::with_start(history, at) };
                            (history, CurrentState::Gone { queue, at: Some(at), reason })
                        }
                        (None, Some(queue)) if !may_be_forgotten => (
                            Vec::new(),
                            CurrentState::Gone { queue, at: None, reason: RemovalReason::Deleted { by: None } },
                        ),
                        (None, queue) => (Vec::new(), CurrentState::Forgotten { queue }),
                    }
                }
            };
        let renamed = events
            .iter()
            .rev()
            .find_map(|it: &Event| if let EventKind::Redriven { new_id, .. } = it.kind { Some(new_id) } else { None });
        let id = match &now {
            CurrentState::Here { message, .. } => message.id,
            _ => renamed.unwrap_or_else(|| shard.node.keys.message_id(self.first)),
        };
        Ok(Hop::Found(Trace {
            id,
            only_failed_with_its_batch: history::only_failed_with_its_batch(&events),
            events,
            now,
        }))
    }
}
