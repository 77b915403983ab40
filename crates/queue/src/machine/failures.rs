//! Records the failures of messages in their histories, and groups the messages by cause.

use super::{Context, Queue, Report, State};
use crate::{
    Seq,
    history::{Cause, CauseId, Event, EventKind, Failure, FailureKind, SimulatedEvent},
};

/// A history is stored in parts, so that adding to it needs no read. Part 0 says how the message came here. The first
/// few attempts and the last few have a part each. So has each kind of simulated event, for each of the last few
/// deliveries. The last attempt that was cut off has the highest.
pub type HistoryPart = u8;
const FIRST_ATTEMPTS: u32 = 2;
const LAST_ATTEMPTS: u32 = 8;

/// The messages that are grouped under one cause.
#[derive(Clone, Copy, Debug)]
pub struct CauseCount {
    pub id: CauseId,
    pub messages: usize,
    /// This many of them may be fine, since they failed along with a whole batch.
    pub with_their_batch: usize,
    /// The oldest message that failed by itself, or else the oldest of all.
    pub sample: Seq,
}

impl Queue {
    /// Records why the attempt with this receive count failed. A later report on the same attempt replaces an earlier
    /// one.
    pub(super) fn record_failure(
        &mut self,
        cx: &mut Context,
        seq: Seq,
        receipt_count: u32,
        event: impl FnOnce(u32) -> Event,
    ) {
        let entry = self.entry(seq);
        let position = self.position(seq);
        let delivery = self.delivery(seq);
        // That attempt was not cut off after all. Its report was only late.
        if delivery.report == Report::AwaitedAgain && receipt_count == delivery.count - 1 {
            (delivery.inherited, delivery.report) = (delivery.inherited - 1, Report::Awaited);
        }
        let number = receipt_count.saturating_sub(delivery.inherited);
        if number == 0 {
            return;
        }
        self.begin_history(cx, seq);
        let event = event(number);
        let delivery = self.delivery(seq);
        if receipt_count == delivery.count {
            delivery.report = Report::Recorded;
        }
        let before = delivery.cause;
        let after = event.failure().map(|failure| failure.cause(delivery.cause));
        delivery.cause = after;
        self.regroup(seq, before, after);
        let part = if number <= FIRST_ATTEMPTS { number } else { FIRST_ATTEMPTS + 1 + number % LAST_ATTEMPTS };
        cx.journal.history_changed(position, part as HistoryPart, &[event]);
        cx.journal.changed(entry.location);
    }

    pub(super) fn record_simulated(&mut self, cx: &mut Context, seq: Seq, anomaly: SimulatedEvent) {
        self.record_timeout(cx, seq);
        self.begin_history(cx, seq);
        let receives = self.messages.deliveries.get(&seq).map_or(0, |delivery| delivery.count);
        let part = FIRST_ATTEMPTS + 1 + LAST_ATTEMPTS * (1 + anomaly as u32) + receives % LAST_ATTEMPTS;
        let event = Event { at: self.timeline.wall(cx.now), kind: EventKind::Simulated { anomaly } };
        cx.journal.history_changed(self.position(seq), part as HistoryPart, &[event]);
        cx.journal.changed(self.entry(seq).location);
    }

    fn begin_history(&mut self, cx: &mut Context, seq: Seq) {
        if !self.entry(seq).has_history {
            cx.journal.history_changed(self.position(seq), 0, &[self.sent_event(seq)]);
            self.messages.index.update(seq, |entry| entry.has_history = true);
        }
    }

    pub(super) fn sent_event(&self, seq: Seq) -> Event {
        Event {
            at: self.timeline.wall(self.entry(seq).enqueued_at),
            kind: EventKind::Sent { queue: self.definition.name.clone() },
        }
    }

    /// The end of a visibility timeout writes nothing, so the last attempt may have failed without a record yet.
    pub(super) fn unrecorded_timeout(&self, seq: Seq) -> Option<Event> {
        let delivery =
            self.messages.deliveries.get(&seq).filter(|it| it.report != Report::Recorded && it.tries() > 0)?;
        let failure = Failure::plain(FailureKind::VisibilityRanOut).into();
        let (number, received_at) = (delivery.tries(), self.timeline.wall(delivery.last_at));
        let kind = match delivery.report.is_awaited() {
            true => EventKind::CutOff { received_at },
            false => EventKind::Failed { number, received_at, failure },
        };
        (self.entry(seq).state == State::Visible && !self.is_inbox)
            .then_some(Event { at: self.timeline.wall(delivery.hidden_until), kind })
    }

    /// Records that the last visibility timeout ran out. This must run before anything else happens to the message. It
    /// tells whether the attempt was cut off, which is then not counted.
    pub(super) fn record_timeout(&mut self, cx: &mut Context, seq: Seq) -> bool {
        let Some(event) = self.unrecorded_timeout(seq) else { return false };
        let delivery = self.delivery(seq);
        let (count, was_cut_off) = (delivery.count, delivery.report.is_awaited());
        if was_cut_off {
            (delivery.inherited, delivery.report) = (delivery.inherited + 1, Report::Recorded);
            self.begin_history(cx, seq);
            cx.journal.history_changed(self.position(seq), HistoryPart::MAX, &[event]);
            cx.journal.changed(self.entry(seq).location);
        } else {
            self.record_failure(cx, seq, count, |_| event);
        }
        was_cut_off
    }

    pub(super) fn regroup(&mut self, seq: Seq, from: Option<Cause>, to: Option<Cause>) {
        let causes = &mut self.messages.causes;
        let key = |cause: Cause| (cause.id(), cause.with_its_batch);
        if let Some((old, group)) = from.map(key).and_then(|old| Some((old, causes.get_mut(&old)?))) {
            group.1.remove(seq);
            group.0 -= 1;
            if group.0 == 0 {
                causes.remove(&old);
            }
        }
        if let Some(new) = to {
            let group = causes.entry(key(new)).or_default();
            group.1.insert(seq);
            group.0 += 1;
        }
    }

    /// Returns the causes in no particular order. Messages without a recorded failure are under none of them.
    pub fn causes(&self) -> Vec<CauseCount> {
        let mut counts: Vec<CauseCount> = Vec::new();
        for (&(id, with_its_batch), (messages, seqs)) in &self.messages.causes {
            if counts.last().is_none_or(|last| last.id != id) {
                counts.push(CauseCount {
                    id,
                    messages: 0,
                    with_their_batch: 0,
                    sample: seqs.first().unwrap_or_default(),
                });
            }
            let count = counts.last_mut().expect("one was just pushed");
            count.messages += messages;
            count.with_their_batch += if with_its_batch { *messages } else { 0 };
        }
        counts
    }

    pub(super) fn cause_of(&self, seq: Seq) -> CauseId {
        self.messages.deliveries.get(&seq).and_then(|delivery| delivery.cause).map_or(CauseId::NONE, Cause::id)
    }
}
