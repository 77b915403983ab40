//! A queue as a source. Each message is deleted or left to return, with the reason in its history.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use auth::Caller;
use broker::{Error, Next, Received, Result, Settlement, TraceLog};
use queue::{
    Backoff, QueueName, Receive,
    history::{Event, EventKind, Origin, RemovalReason, TraceRecord},
    limits::VisibilityTimeout,
};

use tokio::{sync::watch, time::Instant};

use super::{HEARTBEAT, Outcome, Source};
use crate::{Engine, RETRY_AFTER};

/// A visibility timeout may equal the function's. With this much more, the outcome is in before the messages return.
const GRACE: Duration = Duration::from_millis(500);
/// AWS adds this to the time that a batch needs when that exceeds the queue's visibility timeout.
const VISIBILITY_MARGIN: Duration = Duration::from_secs(30);
/// This margin keeps a long back-off clear of the 12 hours that a message can stay hidden.
const BACKOFF_MARGIN: Duration = Duration::from_secs(30);
/// A settlement is tried for this long, since giving up would deliver its messages again.
const SETTLE_TIME: Duration = Duration::from_secs(15 * 60);

pub struct QueueSource {
    pub engine: Arc<Engine>,
    pub queue: QueueName,
    pub caller: Caller,
    /// A batch may take this long, even if the queue's visibility timeout is shorter.
    pub time_needed: Option<Duration>,
    /// A batch that the server does not cut off ends within this time, unless it is kept hidden meanwhile.
    pub ends_within: Option<Duration>,
    /// Each settlement that waits for the store holds a receiver of this.
    late_settlements: watch::Sender<()>,
}

impl QueueSource {
    pub fn new(engine: Arc<Engine>, queue: QueueName, caller: Caller) -> Self {
        Self { engine, queue, caller, time_needed: None, ends_within: None, late_settlements: watch::Sender::default() }
    }

    pub(super) async fn receive(
        &self,
        max_messages: usize,
        mut bytes: usize,
        wait: Duration,
        visibility_timeout: Option<VisibilityTimeout>,
    ) -> Result<Vec<Received>> {
        let (grace, reports_within) = (GRACE, self.ends_within);
        let request =
            Receive { visibility_timeout, grace, is_by_mapping: true, reports_within, ..Receive::up_to(max_messages) };
        self.engine.broker.receive_within(&self.caller, &self.queue, &request, Some(wait), &mut bytes).await
    }

    /// Returns the queue's `yukue:backoff` tag, if any of these outcomes leaves the wait to the queue.
    async fn backoff(&self, outcomes: &[(Received, Outcome)]) -> Option<Backoff> {
        outcomes.iter().find(|(_, outcome)| matches!(outcome, Outcome::Failed(_, None)))?;
        self.engine.broker.describe(&self.caller, &self.queue).await.ok()?.0.tags.backoff()
    }

    /// Returns the trace records for failures, and those for successes.
    fn records(&self, outcomes: &mut [(Received, Outcome)]) -> [Vec<TraceRecord>; 2] {
        let (mut failures, mut successes) = (Vec::new(), Vec::new());
        for (Received { message, taken, .. }, outcome) in outcomes {
            match outcome {
                Outcome::Done(event) => successes.extend(event.take().map(|kind| {
                    let sent = Event { at: message.sent_at, kind: EventKind::Sent { queue: self.queue.clone() } };
                    TraceRecord::of_events(message.id, vec![sent, self.engine.event(kind)])
                })),
                // A message that fails without end renews its links ever more rarely.
                Outcome::Failed(..) | Outcome::Removed(_, Some(_)) if taken.tries.is_power_of_two() => {
                    let links = |origin| TraceRecord::links(message.id, origin, &self.engine.node.keys);
                    failures.extend(Origin::of(message).into_iter().flat_map(links));
                }
                _ => {}
            }
        }
        [failures, successes]
    }

    fn settlements(&self, outcomes: Vec<(Received, Outcome)>, backoff: Option<Backoff>) -> Vec<Settlement> {
        let (by, now) = (self.caller.name(), self.engine.node.clock.steady());
        // A FIFO group's messages must return together.
        let shared_jitter = self.queue.is_fifo().then(fastrand::f64);
        let settlement = |(Received { handle, taken, .. }, outcome): (Received, Outcome)| {
            let backed_off = || {
                let room = (taken.receipt.received_at + VisibilityTimeout::MAX.duration()).since(now + BACKOFF_MARGIN);
                Some(backoff.as_ref()?.after(taken.tries, shared_jitter.unwrap_or_else(fastrand::f64)).min(room))
            };
            let (failure, next) = match outcome {
                Outcome::Done(_) => (None, Next::Delete(RemovalReason::Deleted { by: Some(by.clone()) })),
                Outcome::Removed(reason, failure) => (failure, Next::Delete(reason)),
                Outcome::Failed(failure, wait) => {
                    (Some(failure), wait.or_else(backed_off).map_or(Next::Return, Next::ReturnAfter))
                }
                Outcome::Postponed(wait) => (None, Next::ReturnAfter(wait)),
            };
            Settlement { handle, failure, next }
        };
        outcomes.into_iter().map(settlement).collect()
    }

    async fn settle_with_retries(&self, settlements: Vec<Settlement>) -> Result<()> {
        let (began, mut late) = (Instant::now(), None);
        loop {
            match self.engine.broker.settle(&self.caller, &self.queue, settlements.clone()).await {
                Err(Error::Unavailable(_)) if began.elapsed() < SETTLE_TIME => {
                    late.get_or_insert_with(|| self.late_settlements.subscribe());
                    tokio::time::sleep(RETRY_AFTER).await;
                }
                entries => return Ok(entries?.into_iter().collect::<Result<(), _>>()?),
            }
        }
    }
}

#[async_trait]
impl Source for QueueSource {
    async fn wait(&self, batches: usize, size: usize) -> Result<()> {
        self.engine.broker.wait_for_batches(&self.engine.access.server(), &self.queue, batches, size).await
    }

    async fn take(&self, most: usize, bytes: usize, wait: Duration) -> Result<Vec<Received>> {
        // After an outage, a receive would otherwise bring back the messages of batches that are done.
        self.late_settlements.closed().await;
        let mut visibility_timeout = None;
        if let Some(needed) = self.time_needed {
            let (queue, _) = self.engine.broker.describe(&self.caller, &self.queue).await?;
            let is_too_short = needed > queue.settings.visibility_timeout.duration();
            visibility_timeout =
                is_too_short.then(|| VisibilityTimeout::clamped((needed + VISIBILITY_MARGIN).as_secs()));
        }
        self.receive(most, bytes, wait, visibility_timeout).await
    }

    fn release(&self, messages: Vec<Received>) {
        self.engine.broker.release(&self.queue, &messages);
    }

    async fn keep_hidden(&self, messages: &[Received]) {
        let broker = &self.engine.broker;
        let Ok((queue, _)) = broker.describe(&self.caller, &self.queue).await else { return };
        let next = Next::ReturnAfter(queue.settings.visibility_timeout.duration().max(3 * HEARTBEAT));
        let later = |it: &Received| Settlement { handle: it.handle.clone(), failure: None, next: next.clone() };
        // The next heartbeat tries again.
        let _ = broker.settle(&self.caller, &self.queue, messages.iter().map(later).collect()).await;
    }

    async fn settle(&self, mut outcomes: Vec<(Received, Outcome)>) -> Result<()> {
        let broker = &self.engine.broker;
        let [failures, successes] = self.records(&mut outcomes);
        self.engine.record_successes(successes);
        let backoff = self.backoff(&outcomes).await;
        // A trace that lacks these records still says what became of each message.
        let (_, settled) = tokio::join!(
            broker.record(TraceLog::Failures, failures),
            self.settle_with_retries(self.settlements(outcomes, backoff)),
        );
        settled
    }
}
