//! Applies the model in `servers` to receives and deletes.

use super::servers::{COPIES, Server};
use crate::{Anomaly, Context, Queue, Receipt, Seq, Taken, history::SimulatedEvent, machine::GroupId};

/// A poll looks at this many messages of a group, and at this many groups.
const DEPTH: usize = 64;

impl Queue {
    /// Returns the servers that a receive asks, or `None` if that makes no difference.
    pub(in crate::machine) fn servers_to_ask(&mut self, is_short: bool) -> Option<Vec<Server>> {
        let skipped = self.rate(Anomaly::ShortPolls).filter(|_| is_short);
        skipped.or(self.rate(Anomaly::Reordering)).filter(|_| self.counts().visible > 0)?;
        Some(self.simulator.as_mut()?.servers.ask(skipped.unwrap_or(0.0)))
    }

    fn answer(&self, asked: &[Server], seq: Seq) -> Option<u64> {
        self.simulator.as_ref()?.servers.answer(asked, seq, &self.definition.skipped, self.rate(Anomaly::Reordering))
    }

    /// Returns the message that these servers deliver next.
    pub(in crate::machine) fn next_on(&self, asked: &[Server]) -> Option<(GroupId, Seq)> {
        self.messages.scheduler.waiting(DEPTH).find_map(|(group, waiting)| {
            let found = waiting.into_iter().filter_map(|(rank, seq)| Some((rank + self.answer(asked, seq)?, seq)));
            Some((group, found.min()?.1))
        })
    }

    /// Adds an event to the history of each message that an exact receive of up to `most` would have delivered sooner.
    pub(in crate::machine) fn mark_passed(&mut self, cx: &mut Context, asked: &[Server], taken: &[Seq], most: usize) {
        let left = self.messages.scheduler.waiting(DEPTH).flat_map(|(_, waiting)| waiting).map(|(_, seq)| seq);
        for (n, seq) in Vec::from_iter(taken.iter().copied().chain(left.take(DEPTH)).enumerate()) {
            let is_passed = taken.iter().take(n).any(|&sooner| sooner > seq);
            match self.answer(asked, seq) {
                None if is_passed || n < most => self.record_simulated(cx, seq, SimulatedEvent::MissedByShortPoll),
                Some(1..) if is_passed => self.record_simulated(cx, seq, SimulatedEvent::Overtaken),
                _ => {}
            }
        }
    }

    /// Returns how many times a receive with a timeout of 0 gets each message, since no server tells the others.
    pub(in crate::machine) fn unhidden_copies(&self) -> usize {
        self.rate(Anomaly::Duplicates).map_or(1, |_| COPIES)
    }

    /// Follows each message with its other copies, up to `most` in all.
    pub(in crate::machine) fn with_copies(&mut self, cx: &mut Context, taken: &[Seq], most: usize) -> Vec<Taken> {
        let mut all = Vec::new();
        for &seq in taken {
            all.push(self.taken(seq));
            let copies = self
                .simulator
                .as_ref()
                .map_or(1, |simulator| simulator.servers.holding(seq, &self.definition.skipped).len());
            let others = (copies - 1).min(most - all.len());
            if others > 0 {
                self.record_simulated(cx, seq, SimulatedEvent::EveryCopyDelivered);
            }
            for _ in 0..others {
                let delivery = self.delivery(seq);
                (delivery.count, delivery.inherited) = (delivery.count + 1, delivery.inherited + 1);
                all.push(self.taken(seq));
            }
        }
        all
    }

    /// Tells whether the message outlasts a delete that succeeds.
    pub(in crate::machine) fn outlasts_delete(&mut self, cx: &mut Context, receipt: Receipt, is_newest: bool) -> bool {
        let (seq, Some(rate)) = (receipt.position.seq, self.rate(Anomaly::Duplicates)) else { return false };
        if !is_newest {
            self.record_simulated(cx, seq, SimulatedEvent::OldHandleIgnored);
            return true;
        }
        let delivery = self.delivery(seq);
        let rate = Some(rate).filter(|_| delivery.tries() > 0);
        let index = &self.messages.index;
        let servers = self.simulator.as_mut().map(|it| &mut it.servers);
        let Some(servers) = servers else { return false };
        servers.forget(|seq| index.get(seq).is_some());
        if !servers.delete(seq, &self.definition.skipped, receipt.receive_count, rate) {
            return false;
        }
        // The delivery has not failed, so it must not bring the message closer to its dead-letter queue.
        let delivery = self.delivery(seq);
        (delivery.report, delivery.inherited) = (crate::machine::Report::Recorded, delivery.inherited + 1);
        self.record_simulated(cx, seq, SimulatedEvent::DeleteMissedACopy);
        true
    }
}
