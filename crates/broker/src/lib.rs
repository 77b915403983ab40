//! Running queues.
//!
//! - `calls`: the typed operations that the front door and the other services use. Each authorizes, and takes steps.
//! - `router`: takes a step to its shard, on this node or another.
//! - `shard`: a set of queues with one lock and one stream of commits, and the tasks that serve it.
//! - `ledger`: a shard's memory, and how that becomes records. Only its loading does I/O.
//! - `directory`: which queues exist, across shards.

mod calls;
mod directory;
mod ledger;
mod router;
mod shard;

use std::sync::Arc;

use access::{Caller, Denied};
use cluster::{Node, Term};
use futures_util::future::join_all;
use queue::{QueueName, Refusal};
use serde::{Deserialize, Serialize};
use store::StoreError;
use tokio::task::JoinSet;

pub use calls::*;
use directory::Directory;
pub use ledger::check_record;
pub use router::STEPS;
use router::{Router, Step};

#[derive(Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Decided where the call came in, so it never travels.
    #[error(transparent)]
    #[serde(skip)]
    Denied(#[from] Denied),
    /// The call may or may not have taken effect, and is safe to repeat.
    #[error("The queue is not available just now, because {0}. Try again.")]
    Unavailable(#[from] StoreError),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Dropping it stops all work at once, as a crash would.
pub struct Broker {
    node: Arc<Node>,
    directory: Arc<Directory>,
    router: Router,
    tasks: Arc<JoinSet<()>>,
}

impl Broker {
    /// On a node that is alone, it returns once every shard is loaded.
    pub async fn start(node: Arc<Node>) -> Result<Self, StoreError> {
        let directory = Arc::new(Directory::open(&node)?);
        let router = Router::new(&node, &directory);
        let own = router.shards().filter(|_| node.cluster.is_none()).map(|shard| (shard.clone(), node.term().clone()));
        let mut loads: JoinSet<_> = own.map(|(shard, term)| async move { shard.load(&term).await }).collect();
        while let Some(loaded) = loads.join_next().await {
            loaded.map_err(|error| StoreError::Failed(error.to_string()))??;
        }
        let mut tasks = JoinSet::new();
        router.shards().for_each(|shard| shard.spawn_tasks(&router, &mut tasks));
        Ok(Self { node, directory, router, tasks: tasks.into() })
    }

    /// The same queues, for callers that must stop when the term does.
    pub fn during(&self, term: &Arc<Term>) -> Arc<Self> {
        let (node, directory, tasks) = (self.node.clone(), self.directory.clone(), self.tasks.clone());
        Arc::new(Self { node, directory, router: self.router.during(term), tasks })
    }

    /// Makes every long poll that came in at this node, now and from now on, return what it has.
    pub fn end_polls(&self) {
        self.router.closing.cancel();
    }

    /// Waits for the commits of everything decided so far, such as messages given back by a receive that was dropped.
    pub async fn flush(&self) {
        self.router.errands.close();
        self.router.errands.wait().await;
        join_all(self.router.shards().map(|shard| shard.run(|_, _| Ok(())))).await;
    }

    /// The way of every call on one queue: authorize, decide in its shard, and reply once that is durable.
    async fn on_queue<S: Step<Subject = QueueName>>(
        &self,
        caller: &Caller,
        action: &'static str,
        name: &QueueName,
        step: S,
    ) -> Result<S::Output> {
        self.authorize(caller, action, name)?;
        self.router.take(name, step).await
    }
}
