//! Receiving, which also sends the messages that are out of attempts to the dead-letter queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Attempt, Context, Delivery, Location, Queue, Report, Route, State, simulation::Server};
use crate::{
    QueueName, Receipt, Refusal, Seq,
    limits::{DEDUPLICATION_WINDOW, VisibilityTimeout, check_token},
};
use base::Timestamp;

/// This bounds the work of one receive that finds a long run of messages that are out of attempts.
const MAX_DEAD_LETTERS: usize = 500;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receive {
    pub max_messages: usize,
    pub visibility_timeout: Option<VisibilityTimeout>,
    /// This is added to the visibility timeout.
    pub grace: Duration,
    pub attempt_id: Option<String>,
    /// A mapping's receives are no sign that a client consumes the queue.
    pub is_by_mapping: bool,
    /// The server's own consumer reports a failure within this time. If the messages stay hidden as long, an attempt that it
    /// does not report costs them nothing.
    pub reports_within: Option<Duration>,
}

impl Receive {
    pub fn up_to(max_messages: usize) -> Self {
        Self {
            max_messages,
            visibility_timeout: None,
            grace: Duration::ZERO,
            attempt_id: None,
            is_by_mapping: false,
            reports_within: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Taken {
    pub location: Location,
    pub receipt: Receipt,
    /// This counts the receives in this queue alone.
    pub tries: u32,
    pub first_received_at: Timestamp,
    pub sequence_number: Option<u64>,
}

impl Queue {
    /// Takes messages. After the first, it takes only those that keep the sum of the stored sizes within `max_bytes`.
    ///
    /// `exists` is asked about the dead-letter queue. While that is missing, messages keep being delivered from here.
    pub fn receive(
        &mut self,
        cx: &mut Context,
        request: &Receive,
        is_short: bool,
        max_bytes: usize,
        exists: impl Fn(&QueueName) -> bool,
    ) -> Result<Vec<Taken>, Refusal> {
        let attempt_id = request.attempt_id.as_deref().filter(|_| self.is_fifo());
        attempt_id.map_or(Ok(()), |id| check_token("ReceiveRequestAttemptId", id))?;
        let until = cx.now
            + request.visibility_timeout.unwrap_or(self.definition.settings.visibility_timeout).duration()
            + request.grace;
        if !request.is_by_mapping {
            self.meter.last_receive_at = Some(self.timeline.wall(cx.now));
        }

        let most = request.max_messages.min(self.room_in_flight());
        if most == 0 && is_short && !self.is_fifo() {
            return Err(Refusal::OverLimit("The queue has reached its limit of messages in flight.".into()));
        }
        let copies = if until == cx.now { self.unhidden_copies() } else { 1 };

        let taken = match attempt_id.and_then(|id| self.repeatable(id, cx.now)) {
            Some(again) => {
                again.iter().for_each(|&seq| self.put_in_flight(cx, seq, until));
                again
            }
            None => {
                let most = most.div_ceil(copies);
                let is_awaited = request.reports_within.is_some_and(|time| cx.now + time <= until);
                let asked = self.servers_to_ask(is_short);
                let taken = self.take(cx, (most, max_bytes / copies), asked.as_deref(), (until, is_awaited), exists);
                asked.iter().for_each(|asked| self.mark_passed(cx, asked, &taken, most));
                taken
            }
        };
        if copies > 1 {
            return Ok(self.with_copies(cx, &taken, request.max_messages));
        }
        if let Some(id) = attempt_id.filter(|_| !taken.is_empty()) {
            for (index, seq) in (0..).zip(&taken) {
                let attempt = Attempt { id: id.into(), index, size: taken.len() as u8 };
                self.delivery(*seq).attempt = Some(attempt.into());
            }
            self.messages.attempts.insert(id.into(), taken.clone());
        }
        Ok(taken.into_iter().map(|seq| self.taken(seq)).collect())
    }

    /// Returns the stored size of the message that a receive would take first.
    pub fn next_size(&self) -> Option<usize> {
        let scheduler = &self.messages.scheduler;
        let group = self.messages.scheduler.front()?;
        Some(self.entry(scheduler.next_of(group, scheduler.barrier(group))?).location.length as usize)
    }

    fn repeatable(&self, attempt_id: &str, now: Timestamp) -> Option<Vec<Seq>> {
        let recent = |reply: &&Vec<Seq>| now.since(self.messages.deliveries[&reply[0]].last_at) < DEDUPLICATION_WINDOW;
        self.messages.attempts.get(attempt_id).filter(recent).cloned()
    }

    fn take(
        &mut self,
        cx: &mut Context,
        (max_messages, max_bytes): (usize, usize),
        asked: Option<&[Server]>,
        (until, is_awaited): (Timestamp, bool),
        exists: impl Fn(&QueueName) -> bool,
    ) -> Vec<Seq> {
        let mut taken = Vec::with_capacity(max_messages.min(crate::batch::MAX_ENTRIES));
        let mut bytes = 0;
        let mut dead_letters = 0;
        // A FIFO group's turn lasts for all that it could deliver when the turn began. A tenant's turn is one message.
        let mut turn = None;
        while taken.len() < max_messages && dead_letters < MAX_DEAD_LETTERS {
            let scheduler = &self.messages.scheduler;
            turn = turn.filter(|&(group, barrier)| self.is_fifo() && scheduler.next_of(group, barrier).is_some());
            turn = turn.or_else(|| scheduler.front().map(|group| (group, scheduler.barrier(group))));
            let next = match asked {
                None => turn.and_then(|(group, barrier)| Some((group, scheduler.next_of(group, barrier)?))),
                Some(asked) => self.next_on(asked),
            };
            let Some((group, seq)) = next else { break };
            if let Some(target) = self.dead_letter_target(seq).filter(|target| exists(target)) {
                self.begin_move(cx, seq, Route::DeadLetter(target.clone()));
                dead_letters += 1;
                continue;
            }
            bytes += self.entry(seq).location.length as usize;
            if bytes > max_bytes && !taken.is_empty() {
                break;
            }
            let was_cut_off = self.record_timeout(cx, seq);
            let first_at = self.timeline.wall(cx.now);
            let delivery = self.messages.deliveries.entry(seq).or_insert(Delivery { first_at, ..Delivery::default() });
            // An inbox's consumer receives ahead, and again after a restart. So only a reported failure spends an attempt.
            delivery.inherited +=
                u32::from(self.is_inbox && delivery.report != Report::Recorded && delivery.tries() > 0);
            (delivery.count, delivery.last_at) = (delivery.count.saturating_add(1), cx.now);
            delivery.report = match (is_awaited, was_cut_off) {
                (false, _) => Report::Missing,
                (true, false) => Report::Awaited,
                (true, true) => Report::AwaitedAgain,
            };
            delivery.timeout_secs = until.since(cx.now).as_secs() as u16;
            self.meter.totals.received += 1;
            self.meter.traffic.received.add(1.0);
            self.put_in_flight(cx, seq, until);
            self.messages.scheduler.end_turn(group);
            taken.push(seq);
        }
        taken
    }

    pub(super) fn dead_letter_target(&self, seq: Seq) -> Option<&QueueName> {
        let policy = self.definition.settings.redrive.as_ref()?;
        let delivery = self.messages.deliveries.get(&seq)?;
        if delivery.spent() < policy.max_receive_count.get() {
            return None;
        }
        self.definition.settings.effective_redrive(&self.definition.name).map(|policy| &policy.target)
    }

    /// Puts a message that has been received in flight, or gives it a new deadline.
    pub(super) fn put_in_flight(&mut self, cx: &mut Context, seq: Seq, until: Timestamp) {
        let entry = self.entry(seq);
        let before = std::mem::replace(&mut self.delivery(seq).hidden_until, until);
        if entry.state == State::InFlight {
            self.messages.hidden.remove(&(before, seq));
        }
        self.set_state(seq, State::InFlight);
        cx.journal.changed(entry.location);
    }

    pub(super) fn delivery(&mut self, seq: Seq) -> &mut Delivery {
        self.messages.deliveries.get_mut(&seq).expect("the message has been received")
    }

    /// Describes a message's last receive, or the first if it has had none. Nothing changes.
    pub fn as_if_taken(&self, seq: Seq, now: Timestamp) -> Option<Taken> {
        let first = Delivery { count: 1, first_at: self.timeline.wall(now), last_at: now, ..Delivery::default() };
        self.messages.index.get(seq).map(|_| self.taken_in(seq, self.messages.deliveries.get(&seq).unwrap_or(&first)))
    }

    pub(super) fn taken(&self, seq: Seq) -> Taken {
        self.taken_in(seq, &self.messages.deliveries[&seq])
    }

    #[inline]
    fn taken_in(&self, seq: Seq, delivery: &Delivery) -> Taken {
        Taken {
            location: self.entry(seq).location,
            receipt: Receipt {
                position: self.position(seq),
                receive_count: delivery.count,
                received_at: delivery.last_at,
                timeout_secs: delivery.timeout_secs,
            },
            tries: delivery.tries(),
            first_received_at: delivery.first_at,
            sequence_number: self.sequence_number(seq),
        }
    }
}
