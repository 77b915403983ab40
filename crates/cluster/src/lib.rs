//! What one node knows of the whole: the time, the store's secret, which shard has a queue, and the catalogue.
//! One node that owns every shard is the smallest cluster.

mod clock;
mod table;

use std::sync::Arc;

use queue::{Account, Keys, QueueName};
use serde::{Deserialize, Serialize};
use store::{ShardId, Store, StoreError};
use uuid::Uuid;

pub use clock::Clock;
pub use table::Table;

pub struct Node {
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    pub account: Account,
    pub keys: Keys,
    /// Signs temporary credentials.
    pub session_secret: [u8; 32],
}

/// Made once for a store, and the same on every node.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Secrets {
    queues: [[u8; 16]; 3],
    sessions: [u8; 32],
}

impl Node {
    pub async fn join(store: Arc<dyn Store>, clock: Clock, account: Account) -> Result<Arc<Self>, StoreError> {
        let table = Table::<Secrets>::open(&store, "secrets").await?;
        let mut fresh = Secrets { queues: Default::default(), sessions: Default::default() };
        for bytes in [fresh.queues.as_flattened_mut(), &mut fresh.sessions] {
            getrandom::fill(bytes).map_err(|error| StoreError::Failed(error.to_string()))?;
        }
        let secrets = table.update("store", |stored| Ok::<_, StoreError>(stored.get_or_insert(fresh).clone())).await?;
        Ok(Arc::new(Self { store, clock, account, keys: Keys::new(secrets.queues), session_secret: secrets.sessions }))
    }

    /// Part of the stored format: a queue is looked for only where this puts it.
    pub fn shard_of(&self, queue: &QueueName) -> ShardId {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(queue.region().as_bytes());
        hasher.update(queue.name().as_bytes());
        // The multiplication mixes the bits: a CRC alone sends names that differ in one digit to few shards.
        let mixed = hasher.finalize().wrapping_mul(0x9e37_79b9);
        ((u64::from(mixed) * u64::from(self.store.shard_count())) >> 32) as ShardId
    }
}

/// An id that must be unique, but need not be hard to guess.
pub fn new_id() -> Uuid {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid()
}
