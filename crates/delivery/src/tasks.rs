//! The background work of a service that delivers, and how it stops.

use std::time::Duration;

use cluster::Node;
use futures_util::future::BoxFuture;
use tokio::{runtime::Handle, task::JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Clone)]
pub struct Tasks {
    /// This is cancelled when no more work may be started, which is also when the node's lease ends.
    pub stopping: CancellationToken,
    abandoned: CancellationToken,
    tracker: TaskTracker,
    /// This has what callers have begun during a stop.
    late: TaskTracker,
}

struct Unfinished<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Drop for Unfinished<T> {
    fn drop(&mut self) {
        if let (Some(task), Ok(runtime), false) = (self.0.take(), Handle::try_current(), std::thread::panicking()) {
            runtime.spawn(task);
        }
    }
}

impl Tasks {
    pub fn new(node: &Node) -> Self {
        Self {
            stopping: node.lease().ended.child_token(),
            abandoned: CancellationToken::new(),
            tracker: TaskTracker::new(),
            late: TaskTracker::new(),
        }
    }

    /// Runs a loop that starts work, until a stop begins.
    pub fn spawn_loop(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Runs work that a stop waits for. The result is `None` if it was abandoned.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        self.tracker.spawn(self.abandoned.clone().run_until_cancelled_owned(task))
    }

    /// Runs such work in the caller's own task, which spares two switches of thread. It gets a task of its own only if
    /// the caller leaves.
    pub async fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let tracker = if self.stopping.is_cancelled() { &self.late } else { &self.tracker };
        let task = tracker.track_future(self.abandoned.clone().run_until_cancelled_owned(task));
        let mut unfinished = Unfinished(Some(Box::pin(task)));
        let result = unfinished.0.as_mut()?.await;
        unfinished.0 = None;
        result
    }

    /// Starts no more work, and waits for what is under way. Callers who keep coming add only a little to that.
    pub async fn drain(&self, grace: Duration) {
        self.stopping.cancel();
        self.tracker.close();
        let _ = tokio::time::timeout(grace, self.tracker.wait()).await;
        self.late.close();
        let _ = tokio::time::timeout(grace.min(crate::GRACE), self.late.wait()).await;
    }

    pub fn abandon(&self) {
        self.abandoned.cancel();
    }
}
