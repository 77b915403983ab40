use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::SystemTime,
};

use queue::Timestamp;
use tokio::time::Instant;

/// The one clock. It follows the wall clock forward, and when that is set back it keeps ticking from where it was.
pub struct Clock {
    started: Instant,
    /// The time at `started`. Only ever raised.
    base_ms: AtomicU64,
    follows_wall: bool,
}

impl Clock {
    pub fn system() -> Self {
        Self { follows_wall: true, ..Self::starting_at(Timestamp(0)) }
    }

    /// A clock that moves with tokio's time alone, which a test can pause.
    pub fn starting_at(start: Timestamp) -> Self {
        Self { started: Instant::now(), base_ms: start.0.into(), follows_wall: false }
    }

    pub fn now(&self) -> Timestamp {
        let wall = self.follows_wall.then(|| SystemTime::UNIX_EPOCH.elapsed().ok()).flatten();
        self.observe(Timestamp(wall.unwrap_or_default().as_millis() as u64))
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
        while self.now() < deadline {
            tokio::time::sleep(deadline.since(self.now())).await;
        }
    }
}
