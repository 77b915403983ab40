mod doubt;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use queue::Timestamp;
use tokio::{sync::Notify, time::Instant};

use doubt::Doubt;

/// The one clock. It follows the wall clock forward, a large jump only in time, and when that is set back it keeps ticking from where it was.
pub struct Clock {
    started: Instant,
    /// The time at `started`. Only ever raised.
    base_ms: AtomicU64,
    /// Only if it follows the wall clock.
    doubt: Option<Mutex<Doubt>>,
    /// How far it has been moved ahead of the wall clock.
    offset_ms: AtomicU64,
    /// Only if it can be moved.
    movable: Option<Arc<Movable>>,
}

#[derive(Default)]
struct Movable {
    moved: Notify,
    /// How many holds there have been, and those that are left, each with the time from which it counts.
    holds: Mutex<(u64, HashMap<u64, Timestamp>)>,
}

/// Work that should be over before the clock is moved on.
pub struct Hold(Option<(Arc<Movable>, u64)>);

impl Clock {
    pub fn system() -> Self {
        Self { doubt: Some(Doubt::new().into()), ..Self::starting_at(wall()) }
    }

    pub fn movable(offset: Duration) -> Self {
        Self { offset_ms: (offset.as_millis() as u64).into(), movable: Some(Arc::default()), ..Self::system() }
    }

    /// A clock that moves with tokio's time alone, which a test can pause.
    pub fn starting_at(start: Timestamp) -> Self {
        Self { started: Instant::now(), base_ms: start.0.into(), doubt: None, offset_ms: 0.into(), movable: None }
    }

    pub fn now(&self) -> Timestamp {
        let own = self.observe(Timestamp(0));
        let Some(doubt) = &self.doubt else { return own };
        let wall = Timestamp(wall().0 + self.offset_ms.load(Relaxed));
        // A test server's clock is meant to jump.
        let is_believed =
            || wall.since(own) < doubt::LARGE || self.movable.is_some() || doubt.lock().is_over(own, wall);
        if wall > own && is_believed() { self.observe(wall) } else { own }
    }

    /// Whether the wall clock has made a jump that it has not followed yet.
    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some() && wall().since(self.now()) >= doubt::LARGE
    }

    /// Makes sure that the time is at least `seen`, and returns it.
    pub fn observe(&self, seen: Timestamp) -> Timestamp {
        let elapsed_ms = self.started.elapsed().as_millis() as u64;
        let needed = seen.0.saturating_sub(elapsed_ms);
        if needed > self.base_ms.load(Relaxed) {
            self.base_ms.fetch_max(needed, Relaxed);
        }
        Timestamp(self.base_ms.load(Relaxed) + elapsed_ms)
    }

    /// With no deadline, sleeps for ever.
    pub async fn sleep_until(&self, deadline: Option<Timestamp>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        loop {
            let (moved, left) = (self.movable.as_ref().map(|it| it.moved.notified()), deadline.since(self.now()));
            match moved {
                _ if left.is_zero() => return,
                Some(moved) => drop(tokio::time::timeout(left, moved).await),
                None => tokio::time::sleep(left).await,
            }
        }
    }

    /// `None` if it can't be moved.
    pub fn offset(&self) -> Option<Duration> {
        self.movable.as_ref().map(|_| Duration::from_millis(self.offset_ms.load(Relaxed)))
    }

    pub fn advance(&self, by: Duration) {
        let then = self.now() + by;
        self.offset_ms.fetch_add(by.as_millis() as u64, Relaxed);
        self.observe(then);
        self.movable.iter().for_each(|movable| movable.moved.notify_waiters());
    }

    pub fn hold(&self) -> Hold {
        Hold(self.movable.clone().map(|movable| {
            let number = {
                let (count, holds) = &mut *movable.holds.lock();
                *count += 1;
                holds.insert(*count, Timestamp(0));
                *count
            };
            (movable, number)
        }))
    }

    /// How many holds there have ever been, and the times from which the present ones count.
    pub fn holds(&self) -> (u64, Vec<Timestamp>) {
        let holds = self.movable.as_ref().map(|movable| movable.holds.lock());
        holds.map(|holds| (holds.0, holds.1.values().copied().collect())).unwrap_or_default()
    }
}

fn wall() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Hold {
    /// Lets the clock be moved as far as `deadline` while `waiting` runs.
    pub async fn rest_until<T>(&self, deadline: Timestamp, waiting: impl Future<Output = T>) -> T {
        let count_from = |time| self.0.iter().for_each(|(movable, n)| _ = movable.holds.lock().1.insert(*n, time));
        count_from(deadline);
        let outcome = waiting.await;
        count_from(Timestamp(0));
        outcome
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.iter().for_each(|(movable, number)| _ = movable.holds.lock().1.remove(number));
    }
}
