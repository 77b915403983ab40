//! Runs a receive in its shard. A long poll reserves no message while it waits: it is woken, and then receives for
//! itself. So a poll whose client has gone, and whose future was dropped, takes nothing.

use std::time::Duration;

use base::Timestamp;
use queue::{Context, OutboxSeq, Queue, QueueName, Receipt, Receive, Refusal, Taken};
use serde::{Deserialize, Serialize};
use shard_state::{ShardState, SharedPack, message_at};
use storage::StoreError;
use tokio::sync::futures::OwnedNotified;
use tokio_util::sync::CancellationToken;

use super::Shard;
use crate::{Allowance, Received, Result};

/// A receive that makes dead letters replies once they have arrived, unless that takes longer than this.
const MOVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Poller<'a> {
    pub request: &'a Receive,
    /// The steady time at which the client began to wait.
    pub started: Timestamp,
    /// Without a value, the poll waits as long as the queue's setting says.
    pub wait: Option<Duration>,
    pub allowance: &'a mut dyn Allowance,
    /// The allowance must have room for this many messages of the first one's size.
    pub room_for: usize,
    /// This is called after each wait, since a key can be revoked meanwhile.
    pub authorize: &'a (dyn Fn() -> Result<()> + Sync),
    pub cancellation: &'a CancellationToken,
}

#[derive(Serialize, Deserialize)]
pub enum Polled {
    Messages(Vec<Received>),
    /// Nothing was taken, because the allowance has no room for the next message, which has this size.
    NeedsRoom(usize),
}

/// The result of one try to take messages from a queue.
struct TakeResult {
    taken: Vec<(Taken, SharedPack)>,
    /// The size of the next message, if it was left because there was no room for it.
    too_large: Option<usize>,
    /// The outbox sequence number of the last dead letter that this try made.
    moves: Option<OutboxSeq>,
    default_wait: Duration,
    /// This is made under the shard's lock, so that it misses nothing that happens after the try.
    woken: OwnedNotified,
}

/// Messages that were taken. They are released on drop, unless the reply gets as far as the caller.
struct Unseen<'a> {
    shard: &'a Shard,
    receipts: Vec<Receipt>,
}

impl Drop for Unseen<'_> {
    #[inline]
    fn drop(&mut self) {
        let _ = self.shard.release(&self.receipts);
    }
}

impl Shard {
    pub async fn poll(&self, name: &QueueName, mut poller: Poller<'_>) -> Result<Polled> {
        let Poller { request, started, wait, cancellation, authorize, .. } = poller;
        loop {
            let (result, pending) =
                self.decide_on(name, |state, now| self.try_take(state, now, name, &mut poller)).await?;
            // A client that retries with its attempt id has seen the messages before, or will.
            let taken = result.iter().flat_map(|result| &result.taken).filter(|_| request.attempt_id.is_none());
            let mut unseen = Unseen { shard: self, receipts: taken.map(|(taken, _)| taken.receipt).collect() };
            pending.durable().await?;
            let TakeResult { taken, too_large, moves, default_wait, woken } = result?;
            if let Some(bytes) = too_large {
                return Ok(Polled::NeedsRoom(bytes));
            }

            let found_some = !taken.is_empty() || moves.is_some();
            let mut cached = Vec::new();
            if taken.iter().any(|(_, shared_pack)| !shared_pack.first.initialized()) {
                cached = self.read_cached(&taken);
                if cached.len() < taken.len() {
                    let packs = taken[cached.len()..].iter().map(|(taken, pack)| (taken.location.pack, pack)).collect();
                    Box::pin(self.prefetch(packs)).await;
                }
            }
            let mut cached = cached.into_iter();
            let mut received = Vec::with_capacity(taken.len());
            for (taken, shared_pack) in taken {
                let message = match cached.next().or_else(|| message_at(shared_pack.first.get()?, taken.location)) {
                    None => Box::pin(self.read(taken.location, &shared_pack)).await?,
                    cached => cached,
                };
                match message {
                    Some(message) => {
                        received.push(Received { message, handle: self.node.keys.handle(taken.receipt), taken })
                    }
                    None => self.set_aside(taken.receipt.position, taken.location, Some(taken.receipt))?,
                }
            }
            if let Some(outbox_seq) = moves {
                let _ = tokio::time::timeout(MOVE_TIMEOUT, self.moved(outbox_seq)).await;
            }
            unseen.receipts.clear();
            if !received.is_empty() {
                return Ok(Polled::Messages(received));
            }

            let wait = wait.unwrap_or(default_wait);
            let now = self.node.clock.steady();
            // The messages behind dead or unreadable ones get another try, even in a short poll.
            if found_some && now < started + wait.max(MOVE_TIMEOUT) {
                continue;
            }
            if wait.is_zero() || now >= started + wait || !self.woken_before(woken, started + wait, cancellation).await
            {
                let count_empty =
                    |queue: &mut Queue, _: &mut Context| (!request.is_by_mapping).then(|| queue.count_empty_receive());
                return match self.decide(|state, now| state.on_queue(name, now, count_empty)) {
                    // Another node may have had messages for it meanwhile.
                    Err(StoreError::Elsewhere) => Err(StoreError::Elsewhere.into()),
                    _ => Ok(Polled::Messages(received)),
                };
            }
            // This poll may have been woken for a message that it now won't take. Any operation on the queue wakes the
            // next poll.
            authorize().inspect_err(|_| _ = self.decide(|state, now| state.on_queue(name, now, |_, _| ())))?;
        }
    }

    #[inline]
    fn try_take(
        &self,
        state: &mut ShardState,
        now: Timestamp,
        name: &QueueName,
        poller: &mut Poller,
    ) -> Result<TakeResult, Refusal> {
        let last_outbox_seq = state.last_outbox_seq();
        let take = |queue: &mut Queue, cx: &mut Context| {
            let room = poller.allowance.bytes();
            let exists = |target: &_| self.directory.exists(target);
            let too_large = queue.next_size().filter(|&bytes| bytes * poller.room_for > room);
            let default_wait = queue.definition().settings.wait_time.duration();
            // Lambda polls long. A mapping has done its waiting before it receives.
            let is_short = poller.wait.unwrap_or(default_wait).is_zero() && !poller.request.is_by_mapping;
            let receive = || queue.receive(cx, poller.request, is_short, room, exists);
            (too_large.map_or_else(receive, |_| Ok(Vec::new())), too_large, default_wait)
        };
        let (taken, too_large, default_wait) =
            state.on_queue(name, now, take).inspect_err(|_| self.record_miss(name))?;
        let taken = taken?;
        poller.allowance.spend(taken.iter().map(|taken| taken.location.length as usize).sum());
        let with_pack = |taken: Taken| {
            let shared_pack = state.shared_pack(taken.location.pack);
            (taken, shared_pack)
        };
        Ok(TakeResult {
            taken: taken.into_iter().map(with_pack).collect(),
            too_large,
            moves: Some(state.last_outbox_seq()).filter(|&outbox_seq| outbox_seq > last_outbox_seq),
            default_wait,
            woken: state.signals(name)?.pollers.clone().notified_owned(),
        })
    }

    async fn woken_before(&self, woken: OwnedNotified, deadline: Timestamp, cancellation: &CancellationToken) -> bool {
        tokio::select! {
            biased;
            () = cancellation.cancelled() => false,
            () = woken => true,
            () = self.node.clock.sleep_until(Some(deadline)) => false,
        }
    }

    #[inline]
    pub fn release(&self, receipts: &[Receipt]) -> Result<(), StoreError> {
        if receipts.is_empty() {
            return Ok(());
        }
        let release = self.decide_in_background(|state, now| {
            for &receipt in receipts {
                state.on_id(receipt.position.queue, now, |queue, cx| queue.release(cx, receipt));
            }
        });
        release.map(drop)
    }
}
