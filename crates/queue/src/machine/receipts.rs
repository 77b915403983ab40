//! The operations that take a receipt handle.

use std::time::Duration;

use super::{Context, Queue, Report, State};
use crate::{
    Receipt, Refusal, Seq,
    history::{Event, EventKind, Failure, FailureKind, RemovalReason},
    limits::VisibilityTimeout,
};
use base::Timestamp;

/// The status of the delivery that a handle stands for.
#[derive(Clone, Copy, PartialEq)]
enum HandleStatus {
    InFlight,
    TimedOut,
    /// The message has been received again.
    Superseded,
    Gone,
}

impl Queue {
    /// On a standard queue any handle of the message deletes it. On a FIFO queue only a live one does.
    pub fn delete(&mut self, cx: &mut Context, handle: &str, reason: &RemovalReason) -> Result<(), Refusal> {
        let (receipt, status) = self.check_handle(cx, handle)?;
        self.meter.traffic.deleted.add(1.0);
        if status != HandleStatus::Gone && !self.outlasts_delete(cx, receipt, status != HandleStatus::Superseded) {
            self.remember_extension(cx, receipt);
            self.remove(cx, receipt.position.seq, reason);
            self.meter.totals.deleted += 1;
        }
        Ok(())
    }

    /// Sets the deadline of the message's latest delivery. On a standard queue, an older handle can do that too.
    pub fn change_visibility(&mut self, cx: &mut Context, handle: &str, timeout: Duration) -> Result<(), Refusal> {
        let (seq, before) = self.hide_for(cx, handle, timeout)?;
        // A handler that has its message return early has spent the attempt itself.
        let delivery = self.delivery(seq);
        if delivery.report.is_awaited() && delivery.hidden_until < before {
            delivery.report = Report::Missing;
        }
        Ok(())
    }

    /// Changes the visibility for the server's own consumer. That has no effect if the message is gone or has been received
    /// again, so a late worker can't cut another one's time short.
    pub fn return_after(&mut self, cx: &mut Context, handle: &str, wait: Duration) {
        if self.check_handle(cx, handle).is_ok_and(|(_, status)| status != HandleStatus::Superseded) {
            let _ = self.hide_for(cx, handle, wait);
        }
    }

    /// Returns the message, and the deadline that it had.
    fn hide_for(&mut self, cx: &mut Context, handle: &str, timeout: Duration) -> Result<(Seq, Timestamp), Refusal> {
        let (receipt, status) = self.check_handle(cx, handle)?;
        let seq = receipt.position.seq;
        // A message has no delivery if its only receive was undone.
        if status == HandleStatus::Gone || !self.messages.deliveries.contains_key(&seq) {
            return Err(not_available(handle));
        }
        if cx.now + timeout > receipt.received_at + VisibilityTimeout::MAX.duration() {
            let reason = "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]";
            return Err(Refusal::value("VisibilityTimeout", timeout.as_secs(), reason));
        }
        let before = self.delivery(seq).hidden_until;
        self.put_in_flight(cx, seq, cx.now + timeout);
        if timeout.is_zero() && self.delivery(seq).report != Report::Recorded {
            self.record_failed_delivery(cx, self.taken(seq).receipt, Failure::plain(FailureKind::Released));
        }
        Ok((seq, before))
    }

    /// Records why a delivery failed, even a superseded one, if its message is still here.
    pub fn report_failure(&mut self, cx: &mut Context, handle: &str, failure: Failure) {
        if let Some(receipt) = self.receipt(cx, handle) {
            self.record_failed_delivery(cx, receipt, failure);
        }
    }

    fn record_failed_delivery(&mut self, cx: &mut Context, receipt: Receipt, failure: Failure) {
        let seq = receipt.position.seq;
        let at = self.timeline.wall(cx.now);
        let received_at = self.timeline.wall(receipt.received_at);
        if self.status(seq, receipt) != HandleStatus::Gone && self.messages.deliveries.contains_key(&seq) {
            let event = |number| Event { at, kind: EventKind::Failed { number, received_at, failure: failure.into() } };
            self.record_failure(cx, seq, receipt.receive_count, event);
        }
    }

    /// Undoes a receive whose result no consumer has seen, so that it costs the message no attempt.
    pub fn release(&mut self, cx: &mut Context, receipt: Receipt) {
        let seq = receipt.position.seq;
        if receipt.position.queue != self.definition.id || self.status(seq, receipt) != HandleStatus::InFlight {
            return;
        }
        self.delivery(seq).count -= 1;
        self.set_state(seq, State::Visible);
        let delivery = self.delivery(seq);
        (delivery.hidden_until, delivery.report) = (cx.now, Report::Recorded);
        if self.delivery(seq).count == 0 {
            self.messages.deliveries.remove(&seq);
        }
        cx.journal.changed(self.entry(seq).location);
    }

    fn receipt(&self, cx: &Context, handle: &str) -> Option<Receipt> {
        cx.keys.receipt(handle).filter(|receipt| receipt.position.queue == self.definition.id)
    }

    fn check_handle(&self, cx: &Context, handle: &str) -> Result<(Receipt, HandleStatus), Refusal> {
        let receipt = self.receipt(cx, handle).ok_or_else(|| Refusal::BadHandle(handle.into()))?;
        let status = self.status(receipt.position.seq, receipt);
        let too_old =
            status != HandleStatus::InFlight && cx.now.since(receipt.received_at) > VisibilityTimeout::MAX.duration();
        // The server's own consumer can be late through an outage, and nobody else has had the message since.
        let is_live = status == HandleStatus::InFlight
            || status == HandleStatus::TimedOut && self.messages.deliveries[&receipt.position.seq].report.is_awaited();
        if too_old || self.is_fifo() && !is_live && !self.may_repeat(cx, receipt, status) {
            return Err(Refusal::ExpiredHandle(handle.into()));
        }
        Ok((receipt, status))
    }

    /// A FIFO delete can be repeated for as long as its delivery would have lasted.
    fn may_repeat(&self, cx: &Context, receipt: Receipt, status: HandleStatus) -> bool {
        let extended = self.messages.extended.get(&(receipt.position.seq, receipt.receive_count));
        status == HandleStatus::Gone && cx.now < extended.copied().unwrap_or(first_deadline(receipt))
    }

    fn remember_extension(&mut self, cx: &Context, receipt: Receipt) {
        let Some(delivery) = self.messages.deliveries.get(&receipt.position.seq).filter(|_| self.is_fifo()) else {
            return;
        };
        let until = delivery.hidden_until;
        let extended = &mut self.messages.extended;
        if until.since(first_deadline(receipt)).as_secs() > 0 {
            if extended.len() == extended.capacity() {
                extended.retain(|_, until| *until > cx.now);
                extended.shrink_to(2 * extended.len());
                extended.reserve(extended.len());
            }
            extended.insert((receipt.position.seq, receipt.receive_count), until);
        }
    }

    fn status(&self, seq: Seq, receipt: Receipt) -> HandleStatus {
        let latest = self.messages.deliveries.get(&seq).is_some_and(|delivery| delivery.count == receipt.receive_count);
        match self.messages.index.get(seq).map(|entry| entry.state) {
            None | Some(State::Leaving) => HandleStatus::Gone,
            Some(_) if !latest => HandleStatus::Superseded,
            Some(State::InFlight) => HandleStatus::InFlight,
            Some(_) => HandleStatus::TimedOut,
        }
    }
}

fn not_available(handle: &str) -> Refusal {
    let reason = "Message does not exist or is not available for visibility timeout change.";
    Refusal::value("ReceiptHandle", handle, reason)
}

fn first_deadline(receipt: Receipt) -> Timestamp {
    receipt.received_at + Duration::from_secs(receipt.timeout_secs.into())
}
