//! This crate stores bytes durably. This file is the contract; `tests/contract.rs` holds every implementation to it.
//!
//! A store has three parts that share no transaction: numbered shards for queues, a catalogue of definitions, and
//! blobs. A write that returns `Ok` survives a power cut. One that returns an error may or may not have happened.

pub mod backup;
mod embedded;
mod error;
#[cfg(feature = "faulty")]
pub mod faulty;
mod membership;
mod postgres;
pub mod private_file;

use std::{io, ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;

pub use embedded::{Embedded, OpenError, lock_directory};
pub use error::StoreError;
pub use membership::{Assignment, Change, Heartbeat, Membership, MembershipSnapshot, Replication, SessionId};
pub use postgres::{Address, Postgres};

/// This is the version of everything that is stored, by this crate and by those above it.
pub const FORMAT: u32 = 2;

/// Refuses a format that is newer than ours, with a sentence about `what`.
fn check_format(format: u32, what: impl std::fmt::Display) -> Result<(), String> {
    let newer = || format!("{what} has format {format}, but this yukue reads formats up to {FORMAT}. Upgrade yukue");
    if format <= FORMAT { Ok(()) } else { Err(newer()) }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
pub type ShardId = u16;
pub type Key = u128;
pub type PackId = u64;
pub type Version = u64;

#[async_trait]
pub trait Store: Send + Sync {
    /// Returns the number of shards, which is fixed when the store is created.
    fn shard_count(&self) -> ShardId;
    /// Takes the shard over: from now on a commit through any earlier handle fails with [`StoreError::Fenced`].
    async fn acquire(&self, shard: ShardId) -> Result<Arc<dyn ShardHandle>>;
    /// Reads one record of a shard without fencing another node that holds the shard. A store that only one process
    /// can open takes the shard over to read it.
    async fn read_record(&self, shard: ShardId, key: Key) -> Result<Option<Bytes>> {
        Ok(self.acquire(shard).await?.scan(key..key + 1, 1).await?.pop().map(|(_, record)| record))
    }
    fn catalogue(&self) -> &dyn Catalogue;
    fn blobs(&self) -> &dyn Blobs;
    /// Sends all that the store held at one moment, as a crash at that moment would have left it. Writes go on
    /// meanwhile.
    async fn copy(&self, to: backup::Sink) -> Result<()>;
    /// Measures the store's disk, or returns `None` if it has no disk of its own.
    fn disk(&self) -> Option<Disk> {
        None
    }
    /// Returns the result of the last measurement of free space. This call does no I/O.
    fn space(&self) -> Space {
        Space::Plenty
    }
    /// Frees reserved space if the disk has less than `bytes` free, and returns whether it has them now. The store
    /// refuses if too little of its reserve would be left.
    fn free_for_other_files(&self, _bytes: u64) -> bool {
        true
    }
    /// Runs a write of the small files that a start needs. On a full disk, it frees reserved space and runs it again.
    fn write_small_files(&self, write: &mut dyn FnMut() -> io::Result<()>) -> io::Result<()> {
        write()
    }
    /// Takes back the reserved space that was given up, and measures again how much is free.
    fn measure_space(&self) -> Space {
        Space::Plenty
    }
    /// Frees the room of what has been deleted, if space is short, and then measures again.
    async fn make_room(&self) -> Result<()> {
        Ok(())
    }
    /// Returns `None` if only one process can open the store.
    fn membership(&self) -> Option<&dyn Membership> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub used_bytes: u64,
    pub free_bytes: u64,
    /// With less than this free, the disk counts as full.
    pub headroom_bytes: u64,
    pub space: Space,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Space {
    #[default]
    Plenty,
    /// Histories, logs and metrics must shrink, to leave the rest to messages.
    Low,
    /// Only the headroom is left. That is for draining queues, so new messages and blobs are refused.
    Full,
}

/// A handle reads and writes one shard, which holds small records that change and large packs that never do.
#[async_trait]
pub trait ShardHandle: Send + Sync {
    /// Returns the first `limit` records in `keys`, in order.
    async fn scan(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Bytes)>>;
    /// Returns all records of each range, which a store can do in one step.
    async fn scan_all(&self, ranges: Vec<Range<Key>>) -> Result<Vec<Vec<(Key, Bytes)>>> {
        let mut found = Vec::new();
        for keys in ranges {
            found.push(self.scan(keys, usize::MAX).await?);
        }
        Ok(found)
    }
    /// Applies all of the batch or none of it. After an error, acquire the shard again to learn which.
    async fn commit(&self, batch: Batch) -> Result<()>;
    async fn read(&self, pack: PackId) -> Result<Option<Bytes>>;
    /// Reads several different packs, which a store can do in one step.
    async fn read_all(&self, packs: Vec<PackId>) -> Result<Vec<Option<Bytes>>> {
        let mut found = Vec::new();
        for pack in packs {
            found.push(self.read(pack).await?);
        }
        Ok(found)
    }
    /// Returns a part of a pack if the store can read that at once, without waiting for a disk or a network.
    fn read_cached(&self, _pack: PackId, _part: Range<u32>) -> Option<Bytes> {
        None
    }
    /// Makes the next reads come from the disk, since a cache may hold bytes that were garbled on their way.
    async fn drop_caches(&self) {}
}

/// A batch lists changes to a shard, which are applied in order. A value of `None` deletes.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Batch {
    pub records: Vec<(Key, Option<Bytes>)>,
    /// These ranges of records are deleted after `records` has been applied.
    pub cleared: Vec<Range<Key>>,
    /// A pack's id is never used for another.
    pub packs: Vec<(PackId, Option<Bytes>)>,
}

#[async_trait]
pub trait Catalogue: Send + Sync {
    /// Returns every definition whose name starts with `prefix`, sorted by name.
    async fn list(&self, prefix: &str) -> Result<Vec<Definition>>;
    /// Makes all of the swaps, which have different names, or none. If a version is not as expected, it fails with
    /// [`StoreError::Conflict`]. Returns each swap's new version. No version is ever used twice.
    async fn swap_all(&self, swaps: Vec<Swap>) -> Result<Vec<Version>>;

    async fn swap(&self, name: &str, expected: Option<Version>, value: Option<Bytes>) -> Result<Version> {
        Ok(self.swap_all(vec![Swap { name: name.into(), expected, value }]).await?[0])
    }
}

#[derive(Clone)]
pub struct Swap {
    pub name: String,
    /// `None` means that the definition does not exist.
    pub expected: Option<Version>,
    /// `None` deletes the definition.
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub name: String,
    pub version: Version,
    pub value: Bytes,
}

#[async_trait]
pub trait Blobs: Send + Sync {
    /// Stores or replaces a blob, which shows only once all of it is durable.
    async fn put(&self, name: &str, content: BoxStream<'_, Result<Bytes>>) -> Result<()>;
    /// Returns the part of the blob that lies in `range`.
    async fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>>;
    /// Returns the names and sizes of the first `limit` blobs whose names start with `prefix` and come after `after`,
    /// by name.
    async fn page(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<(String, u64)>>;
    async fn delete(&self, name: &str) -> Result<()>;

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        self.page(prefix, "", usize::MAX).await
    }

    async fn put_whole(&self, name: &str, content: Bytes) -> Result<()> {
        self.put(name, Box::pin(futures_util::stream::iter([Ok(content)]))).await
    }

    async fn get_whole(&self, name: &str) -> Result<Option<Bytes>> {
        self.get(name, 0..u64::MAX).await
    }
}
