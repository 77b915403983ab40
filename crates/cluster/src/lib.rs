//! This crate has what one node knows of the whole: the time, the store's secrets, the catalogue, and who does what.
//! One node that owns every assignment for ever is the smallest cluster.
//!
//! An `async fn` is compiled again in each crate that awaits it. So the larger ones here return boxed futures, apart from
//! those that a single node runs for each request.
//!
//! - `clock` tells the time, and which parts of it the server saw pass.
//! - `definitions` keeps the catalogue in memory, and `table` reads and writes one kind of definition in it.
//! - `lease` is a node's ownership of an assignment, which is a shard or being the leader.
//! - `membership` keeps this node in the cluster. `plan` says which shards it should own.
//! - `link` connects the nodes to each other.

mod clock;
mod definitions;
mod lease;
pub mod link;
mod membership;
mod plan;
mod table;

use std::sync::Arc;

use base::Account;
use futures_util::future::BoxFuture;
use queue::{Keys, QueueName, Simulation};
use serde::{Deserialize, Serialize};
use storage::{Assignment, ShardId, Store, StoreError};
use uuid::Uuid;

pub use clock::{Clock, Hold, MAX_UNSEEN};
use definitions::Definitions;
pub use definitions::{decode, encode, get_or_create};
pub use lease::{LEADER, Lease};
pub use membership::{Cluster, Member, NodeConfig, NodeStatus, Overview, Owner, RetryTimeout};
pub use table::Table;

/// A cluster keeps a root key that it has generated under this name in the catalogue.
pub const ROOT_KEY: &str = "secrets/root";
/// The certificate that lets a node in has this name in the catalogue.
pub const LINK_KEY: &str = "secrets/link";

#[derive(Clone)]
pub struct Node {
    pub store: Arc<dyn Store>,
    pub clock: Arc<Clock>,
    pub account: Account,
    pub keys: Keys,
    /// This secret signs temporary credentials.
    pub session_secret: [u8; 32],
    /// This is `None` if the node is alone.
    pub cluster: Option<Arc<Cluster>>,
    /// This is set only under `--dev`.
    pub simulation: Option<Simulation>,
    definitions: Arc<Definitions>,
    lease: Arc<Lease>,
}

/// These secrets are made once for a store, and are the same on every node.
#[derive(Serialize, Deserialize)]
struct Secrets {
    queues: [[u8; 16]; 3],
    sessions: [u8; 32],
}

impl Node {
    /// Starts as the only node of its store.
    pub fn join(
        store: Arc<dyn Store>,
        clock: Clock,
        account: Account,
    ) -> BoxFuture<'static, Result<Arc<Self>, StoreError>> {
        Box::pin(async move {
            let node = Self::new(store, clock, account).await?;
            node.refresh("").await.map(|()| node.into())
        })
    }

    /// Starts as one node of a cluster. It takes no assignment before [`Cluster::start_serving`].
    pub fn join_cluster(
        store: Arc<dyn Store>,
        account: Account,
        config: NodeConfig,
    ) -> BoxFuture<'static, Result<Arc<Self>, StoreError>> {
        Box::pin(async move {
            let node = Self::new(store, Clock::system(), account).await?;
            let cluster = Cluster::join(node.store.clone(), node.definitions.clone(), config).await?;
            Ok(Self { cluster: Some(cluster), ..node }.into())
        })
    }

    async fn new(store: Arc<dyn Store>, clock: Clock, account: Account) -> Result<Self, StoreError> {
        let mut fresh = Secrets { queues: Default::default(), sessions: Default::default() };
        for bytes in [fresh.queues.as_flattened_mut(), &mut fresh.sessions] {
            getrandom::fill(bytes).map_err(|error| StoreError::Failed(error.to_string()))?;
        }
        let Secrets { queues, sessions: session_secret } = get_or_create(&*store, "secrets/store", fresh).await?;
        let lease = Lease::endless(store.clone());
        Ok(Self {
            store,
            clock: clock.into(),
            account,
            keys: Keys::new(queues),
            session_secret,
            cluster: None,
            simulation: None,
            definitions: Arc::default(),
            lease,
        })
    }

    pub fn simulating(&self, simulation: Option<Simulation>) -> Arc<Self> {
        Self { simulation, ..self.clone() }.into()
    }

    /// Waits until the assignment is this node's. The caller must [`release`](Self::release) the lease.
    pub fn next_lease(&self, assignment: Assignment) -> BoxFuture<'_, Arc<Lease>> {
        Box::pin(async move {
            match &self.cluster {
                Some(cluster) => cluster.next_lease(assignment).await,
                None => self.lease.clone(),
            }
        })
    }

    /// Lets another node have the assignment.
    pub fn release(&self, lease: &Arc<Lease>) {
        self.cluster.iter().for_each(|cluster| cluster.release(lease));
    }

    /// Returns the same node, for work that must stop when the lease ends.
    pub fn with_lease(&self, lease: &Arc<Lease>) -> Arc<Self> {
        Self { store: lease.store.clone(), lease: lease.clone(), ..self.clone() }.into()
    }

    pub fn lease(&self) -> &Arc<Lease> {
        &self.lease
    }

    /// Waits a little until the definitions in memory can be trusted. A node that has lost touch with the store may not
    /// know that a key was revoked.
    pub async fn until_current(&self) -> Result<(), StoreError> {
        let Some(cluster) = self.cluster.as_ref().filter(|cluster| !cluster.is_current()) else { return Ok(()) };
        cluster.until_current().await
    }

    /// Runs a task until this node's lease ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.lease.ended.clone().run_until_cancelled_owned(task));
    }

    /// Makes sure that every node has the stored definitions whose names start with `prefix`.
    fn refresh<'a>(&'a self, prefix: &'a str) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            if let Some(cluster) = &self.cluster {
                return cluster.refresh_all_nodes().await;
            }
            let stored = self.store.catalogue().list(prefix).await?.into_iter();
            self.definitions.replace(prefix, stored.map(|it| (it.name, Some((it.version, it.value)))).collect())
        })
    }

    /// Returns a queue's shard. This is part of the stored format: a queue is looked for only where this puts it.
    #[inline]
    pub fn shard_of(&self, queue: &QueueName) -> ShardId {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(queue.region().as_bytes());
        hasher.update(queue.name().as_bytes());
        // The multiplication mixes the bits: a CRC alone sends names that differ in one digit to few shards.
        let mixed = hasher.finalize().wrapping_mul(0x9e37_79b9);
        ((u64::from(mixed) * u64::from(self.store.shard_count())) >> 32) as ShardId
    }
}

/// Returns so many random bytes in hexadecimal, for a name or a token that must not be guessed.
pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// Returns an id that is unique, but not hard to guess.
#[inline]
pub fn new_id() -> Uuid {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid()
}
