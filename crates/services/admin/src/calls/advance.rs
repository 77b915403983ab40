//! The clock moves from one event to the next, and waits at each until all that it sets off has happened. So a message
//! fails as often as it would have, and a schedule runs each time that it is due.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use base::{Error, Result, Timestamp, counted};
use tokio::time::{Instant, sleep};

use super::Dev;

/// This bounds a call when a message fails without end or a schedule runs each minute for a year.
const MAX_EVENTS: u64 = 2000;
/// This includes the stops that alarms need.
const MAX_STOPS: u64 = 10_000;
/// A backlog expires over as long as it took to send.
const BETWEEN_EXPIRIES: Duration = Duration::from_secs(60);
/// Events that are closer together share a stop.
const LEAST_STEP: Duration = Duration::from_millis(100);
/// One stop waits this long in real time. A handler may be waiting for the very test that moves the clock.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_millis(1);

pub struct Advance<'a> {
    dev: &'a Dev,
    waits_for_handlers: bool,
}

/// The state of all that the clock drives, at one look.
struct Snapshot {
    is_idle: bool,
    next_event: Option<Timestamp>,
    next_expiry: Option<Timestamp>,
}

impl<'a> Advance<'a> {
    pub fn new(dev: &'a Dev) -> Self {
        Self { dev, waits_for_handlers: true }
    }

    /// Returns a warning if it had to cut anything short.
    pub async fn move_by(mut self, mut left: Duration) -> Result<Option<String>> {
        let (dev, mut snapshot) = (self.dev, self.until_idle().await?);
        let (clock, mut sampling) = (&dev.node.clock, dev.cloudwatch.fast_forward().await);
        let (mut events, mut stops, mut last_event, mut last_expiry) = (0, 0, clock.now(), Timestamp(0));
        while !left.is_zero() && !dev.is_resetting.load(Relaxed) {
            let expiry = snapshot.next_expiry.map(|at| at.max(last_expiry + BETWEEN_EXPIRIES));
            let next = [snapshot.next_event, expiry, sampling.next_crossing().await].into_iter().flatten().min();
            let (now, is_cut_short) = (clock.now(), events >= MAX_EVENTS || stops >= MAX_STOPS);
            let event =
                next.filter(|_| !is_cut_short).map_or(now + left, |at| at.max(now + LEAST_STEP)).min(now + left);
            let stop = sampling.next_stop(last_event, event).unwrap_or(event);
            stops += 1;
            if stop == event {
                (events, last_event) = (events + 1, event);
            }
            last_expiry = expiry.filter(|&at| at <= stop).unwrap_or(last_expiry);
            clock.advance(stop.since(now));
            left -= stop.since(now);
            snapshot = self.until_idle().await?;
            if sampling.has_alarms() || left.is_zero() {
                sampling.sample().await;
                snapshot = self.until_idle().await?;
            }
        }
        Ok(if !self.waits_for_handlers {
            Some(format!(
                "Handlers or deliveries were still at work after {IDLE_TIMEOUT:?}, so the clock went on without them."
            ))
        } else {
            (events > MAX_EVENTS || stops > MAX_STOPS).then(|| {
                format!(
                    "After {} the rest passed at once, as for a server that is off. Look for a frequent schedule, or a \
                     message that fails without end for want of a dead-letter queue.",
                    counted(events - 1, "event")
                )
            })
        })
    }

    /// It takes two quiet looks, since work can pass from what one has yet to see to what it has seen.
    async fn until_idle(&mut self) -> Result<Snapshot> {
        let (mut began, mut quiet_since) = (Instant::now(), None);
        loop {
            let (holds_so_far, snapshot) = (self.dev.node.clock.holds().0, self.look().await?);
            if !snapshot.is_idle {
                quiet_since = None;
                sleep(POLL_EVERY).await;
            } else if quiet_since.replace(holds_so_far).is_some_and(|then| self.is_undisturbed_since(then)) {
                return Ok(snapshot);
            }
            if began.elapsed() > IDLE_TIMEOUT {
                if !std::mem::take(&mut self.waits_for_handlers) {
                    return Err(Error::Unavailable("The queues or schedules can't keep up with the clock.".into()));
                }
                began = Instant::now();
            }
        }
    }

    fn is_undisturbed_since(&self, holds_then: u64) -> bool {
        !self.waits_for_handlers || self.dev.node.clock.holds().0 == holds_then
    }

    async fn look(&self) -> Result<Snapshot> {
        let Dev { node, broker, lambda, pipes, eventbridge, .. } = self.dev;
        let (runs, pending) = (eventbridge.next_runs(), broker.pending_work().await?);
        let consumed = [lambda.consumed_queues(), pipes.consumed_queues()].concat();
        let ((_, holds), now) = (node.clock.holds(), node.clock.now());
        let is_due = |times: &[Timestamp]| times.iter().any(|&time| time <= now);
        let has_work = is_due(&holds) || pending.ready.iter().any(|queue| queue.is_inbox() || consumed.contains(queue));
        Ok(Snapshot {
            is_idle: !(pending.is_busy || is_due(&runs) || has_work && self.waits_for_handlers),
            next_event: runs.into_iter().chain(pending.wake_ups).chain(holds.into_iter().filter(|&at| at > now)).min(),
            next_expiry: pending.expiries.into_iter().min(),
        })
    }
}
