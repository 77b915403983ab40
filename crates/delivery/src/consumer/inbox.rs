//! An inbox as a source. It has one consumer, and only a reported failure spends a message's attempt. So it can receive
//! ahead and settle together, and a target that takes one message at a time does not wait for one sync each.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use base::Timestamp;
use broker::{Received, Result};
use cluster::Hold;
use parking_lot::Mutex;
use queue::{QueueName, limits::VisibilityTimeout};
use uuid::Uuid;

use super::{Outcome, QueueSource, Source};
use crate::{Engine, Owner};

const AHEAD_MESSAGES: usize = 256;
const AHEAD_BYTES: usize = 2 << 20;
/// This is only how soon messages are back after a crash. One that is received again while it is held is passed over.
const VISIBILITY_TIMEOUT_SECS: u64 = 4;
/// What was received longer ago is received anew before it is used, since a receipt handle expires.
const AHEAD_TIME: Duration = Duration::from_secs(60 * 60);

pub struct Inbox {
    queue: QueueSource,
    state: Mutex<State>,
    /// A receive and a settlement never overlap, or the receive could bring a message that has just been settled.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    ahead: VecDeque<Received>,
    /// A test's clock waits while anything is ahead.
    hold: Option<Hold>,
    /// The latest handle of each message that has been received and not settled.
    held: HashMap<Uuid, String>,
    unsettled: Vec<(Received, Outcome)>,
}

impl Engine {
    /// Opens an inbox for its one consumer. It counts as the owner's until it is dropped.
    pub fn open_inbox(self: &Arc<Self>, queue: QueueName, owner: Option<Owner>) -> Arc<Inbox> {
        self.owners.0.lock().extend(owner.map(|owner| (queue.clone(), owner)));
        let queue = QueueSource::new(self.clone(), queue, self.access.server());
        Arc::new(Inbox { queue, state: Mutex::default(), turn: Default::default() })
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.queue.engine.owners.0.lock().remove(&self.queue.queue);
        self.queue.release(std::mem::take(&mut self.state.get_mut().ahead).into());
    }
}

impl State {
    fn take(&mut self, most: usize, now: Timestamp) -> Vec<Received> {
        while let Some(old) = self.ahead.pop_front_if(|it| now.since(it.taken.receipt.received_at) > AHEAD_TIME) {
            self.held.remove(&old.message.id);
        }
        let taken = self.ahead.drain(..most.min(self.ahead.len())).collect();
        self.hold.take_if(|_| self.ahead.is_empty());
        taken
    }
}

#[async_trait]
impl Source for Inbox {
    async fn wait(&self, batches: usize, size: usize) -> Result<()> {
        if self.state.lock().ahead.is_empty() { self.queue.wait(batches, size).await } else { Ok(()) }
    }

    async fn take(&self, most: usize, _: usize, _: Duration) -> Result<Vec<Received>> {
        let clock = &self.queue.engine.node.clock;
        if self.state.lock().ahead.is_empty() {
            let _turn = self.turn.lock().await;
            let timeout = Some(VisibilityTimeout::clamped(VISIBILITY_TIMEOUT_SECS));
            let mut received = self.queue.receive(AHEAD_MESSAGES, AHEAD_BYTES, Duration::ZERO, timeout).await?;
            let mut state = self.state.lock();
            received.retain(|it| state.held.insert(it.message.id, it.handle.clone()).is_none());
            state.ahead.extend(received);
            state.hold = Some(clock.hold());
        }
        Ok(self.state.lock().take(most, clock.steady()))
    }

    fn release(&self, messages: Vec<Received>) {
        let mut state = self.state.lock();
        messages.into_iter().rev().for_each(|message| state.ahead.push_front(message));
    }

    /// Whoever gets the turn settles all that has ended by then.
    async fn settle(&self, outcomes: Vec<(Received, Outcome)>) -> Result<()> {
        self.state.lock().unsettled.extend(outcomes);
        let _turn = self.turn.lock().await;
        let outcomes = {
            let State { held, unsettled, .. } = &mut *self.state.lock();
            for (received, _) in &mut *unsettled {
                held.remove(&received.message.id).into_iter().for_each(|latest| received.handle = latest);
            }
            std::mem::take(unsettled)
        };
        if outcomes.is_empty() { Ok(()) } else { self.queue.settle(outcomes).await }
    }
}
