//! One queue. This file has its data structures, and the one function through which a message changes state:
//!
//! ```text
//! Delayed ──▶ Visible ◀──▶ InFlight        any state ──▶ Absent (deleted, expired, moved)
//!               ▲ ▼
//!        Leaving, SetAside
//! ```
//!
//! Before any other operation, call [`Queue::advance`] until the queue [is not behind](Queue::is_behind). Call it again
//! at [`Queue::next_deadline`].

mod built_in;
mod dedup;
mod definition;
mod failures;
mod index;
mod journal;
mod metrics;
mod moves;
mod numbering;
mod peek;
mod receipts;
mod receive;
mod restore;
mod scheduler;
mod send;
mod seq_map;
mod seq_set;
mod set_aside;
mod simulation;
mod tasks;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Position, Seq,
    history::{CauseId, RemovalReason},
};
use base::{Timeline, Timestamp};
pub use built_in::{Capacity, Evictions};
pub use dedup::DeduplicationEntry;
pub use definition::Definition;
pub use failures::{CauseCount, HistoryPart};
use index::{Entry, Index};
pub use journal::{Attempt, Context, Delivery, Discarded, Journal, Location, ReadOrder, Report, Stored};
pub use metrics::{QueueMetrics, Traffic};
use moves::Route;
pub use moves::{MoveMetadata, MoveOutcome, MovedMessage, OutboxSeq, PendingMove};
use peek::Meter;
pub use peek::{Among, PeekedState, QueueStats, Status, Totals, UnrecordedHistory};
pub use receive::{Receive, Taken};
use scheduler::{GroupId, GroupScheduler};
pub use send::Accepted;
use seq_map::SeqMap;
pub use seq_set::SeqSet;
pub use simulation::Action;
use simulation::Simulator;
pub use tasks::{Edit, MoveRequest, MoveTask, TaskStatus};

const CHANGES_PER_ADVANCE: usize = 512;

pub struct Queue {
    definition: Definition,
    /// An inbox's consumer has its own rules for size, age and attempts.
    is_inbox: bool,
    next_seq: Seq,
    /// This holds a random number while the next message has to skip ahead.
    next_skip: Option<u64>,
    timeline: Arc<Timeline>,
    messages: Messages,
    meter: Meter,
    simulator: Option<Box<Simulator>>,
}

/// Everything that a purge clears.
struct Messages {
    index: Index,
    deliveries: SeqMap<Delivery>,
    pending_moves: SeqMap<PendingMove>,
    scheduler: GroupScheduler,
    /// The delayed and in-flight messages, by the time at which they become visible.
    hidden: BTreeSet<(Timestamp, Seq)>,
    /// The messages that are older than one ahead of them, as dead letters can be. The rest expire in index order.
    backdated: BTreeSet<(Timestamp, Seq)>,
    newest: Timestamp,
    /// The number of messages in each [`State`].
    counts: [usize; 5],
    /// The sum of the messages' stored sizes.
    bytes: u64,
    set_aside: SeqSet,
    window: dedup::Window,
    /// The replies that a `ReceiveRequestAttemptId` can still repeat.
    attempts: HashMap<String, Vec<Seq>>,
    /// The deadlines of deleted FIFO deliveries that were later than their handles say.
    extended: HashMap<(Seq, u32), Timestamp>,
    /// The number and the set of failed messages, by their cause and by whether they only failed along with a batch.
    causes: BTreeMap<(CauseId, bool), (usize, SeqSet)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Visible,
    InFlight,
    Delayed,
    Leaving,
    SetAside,
    Absent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub visible: usize,
    /// This includes the messages on their way to another queue, so that every message is counted somewhere.
    pub in_flight: usize,
    pub delayed: usize,
    /// This counts the messages whose content can't be read just now.
    pub set_aside: usize,
}

impl Counts {
    pub fn total(self) -> usize {
        self.visible + self.in_flight + self.delayed + self.set_aside
    }
}

impl Messages {
    fn new(fifo: bool) -> Self {
        Self {
            index: Index::default(),
            deliveries: SeqMap::default(),
            pending_moves: SeqMap::default(),
            scheduler: GroupScheduler::new(fifo),
            hidden: BTreeSet::new(),
            backdated: BTreeSet::new(),
            newest: Timestamp::default(),
            counts: [0; 5],
            bytes: 0,
            set_aside: SeqSet::default(),
            window: dedup::Window::default(),
            attempts: HashMap::default(),
            extended: HashMap::default(),
            causes: BTreeMap::new(),
        }
    }
}

impl Entry {
    fn delayed_until(&self) -> Timestamp {
        self.enqueued_at + Duration::from_secs(self.delay_secs.into())
    }
}

impl Queue {
    /// `random` must be drawn anew at each load. Sequence numbers skip by it.
    pub fn new(definition: Definition, timeline: Arc<Timeline>, random: u64) -> Self {
        Self {
            next_seq: definition.least_next_seq.max(definition.purged_below),
            next_skip: Some(random),
            is_inbox: definition.name.is_inbox(),
            timeline,
            messages: Messages::new(definition.name.is_fifo()),
            definition,
            meter: Meter::default(),
            simulator: None,
        }
    }

    /// Takes a new timeline. A gap or a jump in time may mean that the whole machine was put back to a snapshot, so the
    /// sequence numbers skip again.
    pub fn follow(&mut self, timeline: Arc<Timeline>, random: u64) {
        (self.timeline, self.next_skip) = (timeline, Some(random));
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn counts(&self) -> Counts {
        let [visible, in_flight, delayed, leaving, set_aside] = self.messages.counts;
        Counts { visible, in_flight: in_flight + leaving, delayed, set_aside }
    }

    /// Returns how many receives of up to `size` messages are sure to find some.
    pub fn ready_batches(&self, size: usize) -> usize {
        let batches = self.counts().visible.min(self.room_in_flight()).div_ceil(size);
        if self.is_fifo() { batches.min(self.messages.scheduler.ready_groups()) } else { batches }
    }

    /// Does what has become due, or so much of it that the shard's other queues don't wait long.
    pub fn advance(&mut self, cx: &mut Context) {
        for _ in 0..CHANGES_PER_ADVANCE {
            match (self.next_reappearance(), self.next_expiry()) {
                (_, Some((at, seq))) if at <= cx.now => {
                    self.remove(cx, seq, &RemovalReason::Expired);
                    self.meter.totals.expired += 1;
                }
                (Some((at, seq)), _) if at <= cx.now => self.set_state(seq, State::Visible),
                _ => break,
            }
        }
        self.messages.window.forget_some(cx.now, CHANGES_PER_ADVANCE);
        self.meter.sample(cx.now);
        self.advance_task(cx);
        self.record_counts(cx.now);
    }

    /// Until this is false, the counts are off and no other operation may run.
    pub fn is_behind(&self, now: Timestamp) -> bool {
        [self.next_reappearance(), self.next_expiry()].into_iter().flatten().any(|(at, _)| at <= now)
    }

    fn next_reappearance(&self) -> Option<(Timestamp, Seq)> {
        self.messages.hidden.first().copied()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let reappearance = self.next_reappearance();
        let expiry = self.next_expiry();
        let deadlines =
            [reappearance.map(|due| due.0), expiry.map(|due| due.0), self.messages.window.end(), self.task_due()];
        deadlines.into_iter().flatten().min()
    }

    /// Returns the next time at which a message may become receivable, or a move task goes on.
    pub fn next_wake_up(&self) -> Option<Timestamp> {
        let unblocking = self.next_expiry().filter(|_| self.is_fifo() && !self.messages.hidden.is_empty());
        [self.next_reappearance(), unblocking].into_iter().flatten().map(|(at, _)| at).chain(self.task_due()).min()
    }

    pub fn purge(&mut self, cx: &mut Context, reason: &RemovalReason) {
        let timed_out = self.messages.deliveries.keys().copied().filter(|&seq| self.unrecorded_timeout(seq).is_some());
        for seq in Vec::from_iter(timed_out.take(CHANGES_PER_ADVANCE)) {
            self.record_timeout(cx, seq);
        }
        self.definition.purged_below = self.next_seq;
        cx.journal.definition_changed(self.definition.id);
        let purged = std::mem::replace(&mut self.messages, Messages::new(self.definition.name.is_fifo()));
        cx.journal.removed(
            &self.definition,
            reason,
            purged.index.keys_where(|_| true),
            purged.index.keys_where(|it| it.has_history),
        );
        cx.journal.discarded(Box::new(purged.index.into_entries().map(|entry| entry.location)));
    }

    /// Drops a message, whatever its state, if it is still here.
    pub fn remove(&mut self, cx: &mut Context, seq: Seq, reason: &RemovalReason) {
        // With a visibility timeout of 0, no delete can come in time, so none counts as late.
        let had_time = |delivery: &Delivery| delivery.hidden_until > delivery.last_at;
        let Some(mut entry) = self.messages.index.get(seq) else { return };
        if entry.state == State::Visible
            && (!matches!(reason, RemovalReason::Deleted { .. })
                || self.messages.deliveries.get(&seq).is_some_and(had_time))
        {
            self.record_timeout(cx, seq);
            entry = self.entry(seq);
        }
        let Entry { location, enqueued_at, group, has_history, .. } = entry;
        self.set_state(seq, State::Absent);
        let messages = &mut self.messages;
        messages.index.remove(seq);
        messages.bytes -= u64::from(location.length);
        messages.backdated.remove(&(enqueued_at, seq));
        messages.scheduler.leave(group);
        let cause = messages.deliveries.remove(&seq).and_then(|delivery| delivery.cause);
        self.regroup(seq, cause, None);
        cx.journal.changed(location);
        if seq + 1 == self.next_seq {
            cx.journal.newest_removed(self.definition.id, self.next_seq);
        }

        let moved = matches!(reason, RemovalReason::Moved { .. });
        if moved && has_history {
            cx.journal.history_moved(self.position(seq));
        }
        // An ordinary delete writes nothing, since a message that is gone without a tombstone is known to have been
        // deleted.
        if has_history || !matches!(reason, RemovalReason::Deleted { .. }) {
            cx.journal.removed(
                &self.definition,
                reason,
                SeqSet::of(Some(seq)),
                SeqSet::of((has_history && !moved).then_some(seq)),
            );
        }
    }

    fn is_fifo(&self) -> bool {
        self.definition.settings.fifo.is_some()
    }

    fn position(&self, seq: Seq) -> Position {
        Position { queue: self.definition.id, seq }
    }

    fn entry(&self, seq: Seq) -> Entry {
        self.messages.index.get(seq).expect("the message is in the index")
    }

    fn oldest(&self) -> Option<(Timestamp, Seq)> {
        let first = self.messages.index.first().map(|(seq, entry)| (entry.enqueued_at, seq))?;
        Some(self.messages.backdated.first().map_or(first, |&backdated| backdated.min(first)))
    }

    pub fn next_expiry(&self) -> Option<(Timestamp, Seq)> {
        self.oldest().filter(|_| !self.is_inbox).map(|(enqueued_at, seq)| (self.expiry(enqueued_at), seq))
    }

    fn expiry(&self, enqueued_at: Timestamp) -> Timestamp {
        self.timeline.after(enqueued_at, self.definition.settings.retention.duration())
    }

    /// Gives a message that is in the index, and newer than all that have a state, its first state.
    fn enter(&mut self, seq: Seq, now: Timestamp) {
        let entry = self.entry(seq);
        let messages = &mut self.messages;
        if entry.enqueued_at < messages.newest {
            messages.backdated.insert((entry.enqueued_at, seq));
        }
        messages.newest = messages.newest.max(entry.enqueued_at);
        messages.bytes += u64::from(entry.location.length);
        let state = match messages.deliveries.get(&seq) {
            _ if messages.pending_moves.contains_key(&seq) => State::Leaving,
            Some(delivery) if delivery.hidden_until > now => State::InFlight,
            None if entry.delayed_until() > now => State::Delayed,
            _ => State::Visible,
        };
        let cause = messages.deliveries.get(&seq).and_then(|delivery| delivery.cause);
        self.regroup(seq, None, cause);
        self.set_state(seq, state);
    }

    /// Changes a message's state. Its deadline must be set before it is hidden, and stay as it is while it is.
    fn set_state(&mut self, seq: Seq, to: State) {
        let fifo = self.is_fifo();
        let messages = &mut self.messages;
        let entry = messages.index.replace_state(seq, to);
        let from = entry.state;
        let delivery = messages.deliveries.get_mut(&seq);
        let deadline = |state| match state {
            State::Delayed => Some((entry.delayed_until(), seq)),
            State::InFlight => delivery.as_ref().map(|delivery| (delivery.hidden_until, seq)),
            _ => None,
        };
        deadline(from).map(|old| messages.hidden.remove(&old));
        deadline(to).map(|new| messages.hidden.insert(new));
        messages.counts.get_mut(from as usize).into_iter().for_each(|count| *count -= 1);
        messages.counts.get_mut(to as usize).into_iter().for_each(|count| *count += 1);

        let goes_to_back = !fifo && delivery.as_ref().is_some_and(|it| it.is_poison());
        messages.scheduler.set_state(entry.group, seq, from, to, goes_to_back.then_some(self.next_seq));
        match from {
            State::InFlight => {
                // The id may have been used again since, for a reply that this message is not part of.
                let attempt = delivery.and_then(|delivery| delivery.attempt.take());
                let spoiled =
                    attempt.filter(|it| messages.attempts.get(&it.id).is_some_and(|reply| reply.contains(&seq)));
                spoiled.map(|attempt| messages.attempts.remove(&attempt.id));
            }
            State::Leaving => drop(messages.pending_moves.remove(&seq)),
            State::SetAside => messages.set_aside.remove(seq),
            _ => {}
        }
        if to == State::SetAside {
            messages.set_aside.insert(seq);
        }
    }
}
