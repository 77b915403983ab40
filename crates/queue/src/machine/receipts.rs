//! What the holder of a receipt handle can do.

use std::time::Duration;

use super::{Context, Queue, State};
use crate::{Receipt, Refusal, Seq, limits::VisibilityTimeout};

/// What has become of the delivery that a handle stands for.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    InFlight,
    TimedOut,
    /// The message has been received again.
    Superseded,
    Gone,
}

impl Queue {
    /// On a standard queue any handle of the message deletes it. On a FIFO queue only a live one does.
    pub fn delete(&mut self, cx: &mut Context, handle: &str) -> Result<(), Refusal> {
        let (receipt, standing) = self.examine(cx, handle)?;
        if standing != Standing::Gone {
            self.remove(cx, receipt.position.seq);
        }
        Ok(())
    }

    pub fn change_visibility(&mut self, cx: &mut Context, handle: &str, timeout: Duration) -> Result<(), Refusal> {
        let (receipt, standing) = self.examine(cx, handle)?;
        if matches!(standing, Standing::Superseded | Standing::Gone) {
            let reason = "Message does not exist or is not available for visibility timeout change.";
            return Err(Refusal::value("ReceiptHandle", handle, reason));
        }
        if cx.now + timeout > receipt.received_at + VisibilityTimeout::MAX.duration() {
            let reason = "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]";
            return Err(Refusal::value("VisibilityTimeout", timeout.as_secs(), reason));
        }
        self.hide(cx, receipt.position.seq, cx.now + timeout);
        Ok(())
    }

    /// Undoes a receive whose result no consumer has seen, so that it costs the message no attempt.
    pub fn give_back(&mut self, cx: &mut Context, receipt: Receipt) {
        let seq = receipt.position.seq;
        if receipt.position.queue != self.definition.id || self.standing(seq, receipt) != Standing::InFlight {
            return;
        }
        self.delivery(seq).count -= 1;
        self.shift(seq, State::Visible);
        self.delivery(seq).hidden_until = cx.now;
        if self.delivery(seq).count == 0 {
            self.messages.deliveries.remove(&seq);
        }
        cx.journal.changed(self.entry(seq).place);
    }

    fn examine(&self, cx: &Context, handle: &str) -> Result<(Receipt, Standing), Refusal> {
        let ours = cx.keys.receipt(handle).filter(|receipt| receipt.position.queue == self.definition.id);
        let receipt = ours.ok_or_else(|| Refusal::BadHandle(handle.into()))?;
        let standing = self.standing(receipt.position.seq, receipt);
        let too_old =
            standing != Standing::InFlight && cx.now.since(receipt.received_at) > VisibilityTimeout::MAX.duration();
        if too_old || self.is_fifo() && matches!(standing, Standing::TimedOut | Standing::Superseded) {
            return Err(Refusal::ExpiredHandle(handle.into()));
        }
        Ok((receipt, standing))
    }

    fn standing(&self, seq: Seq, receipt: Receipt) -> Standing {
        let latest = self.messages.deliveries.get(&seq).is_some_and(|delivery| delivery.count == receipt.receive_count);
        match self.messages.index.get(seq).map(|entry| entry.state) {
            None | Some(State::Leaving) => Standing::Gone,
            Some(_) if !latest => Standing::Superseded,
            Some(State::InFlight) => Standing::InFlight,
            Some(_) => Standing::TimedOut,
        }
    }
}
