//! A shard on disk. A commit goes to a short log, and every few megabytes a checkpoint moves what is still alive of
//! the log into the shard's redb file. A redb commit writes a dozen scattered pages, which is too dear for each sync.

mod log;
mod recent;

use std::{
    collections::BTreeMap,
    ops::Range,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, ReadableTable, Table, TableDefinition, WriteTransaction};

use super::file::{DatabaseFile, Layout, Outcome, blocking};
use crate::{Batch, Key, Lease, PackId, Result, StoreError};
use log::{Log, Salt};
use recent::Recent;

const RECORDS: TableDefinition<Key, &[u8]> = TableDefinition::new("records");
const PACKS: TableDefinition<PackId, &[u8]> = TableDefinition::new("packs");
/// Marks the frames of the log that came after the last checkpoint.
const SALT: TableDefinition<(), Salt> = TableDefinition::new("salt");

/// Compacting reads the whole file, so it waits until one part in this many has been freed.
const COMPACT_SHARE: u64 = 8;

pub const LAYOUT: Layout = Layout {
    cache_bytes: 8 << 20,
    create_tables: |transaction| {
        transaction.open_table(RECORDS)?;
        transaction.open_table(PACKS)?;
        renew_salt(transaction).map(drop)
    },
};

pub struct ShardFile {
    file: Arc<DatabaseFile>,
    log_path: PathBuf,
    /// Held for the whole of a commit. After one that failed it is absent, until the shard is acquired again.
    log: Mutex<Option<Log>>,
    recent: Mutex<Recent>,
    /// Since the file was last compacted. At the start it is unknown, and so taken to be much.
    freed_bytes: AtomicU64,
    /// Not stored: the directory's lock already keeps other processes out.
    epoch: AtomicU64,
}

impl ShardFile {
    pub fn new(file: Arc<DatabaseFile>, log_path: PathBuf) -> Arc<Self> {
        let (log, recent, epoch) = Default::default();
        Arc::new(Self { file, log_path, log, recent, freed_bytes: AtomicU64::new(u64::MAX / 2), epoch })
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<Arc<dyn Lease>> {
        let (shard, epoch) = (self.clone(), self.epoch.fetch_add(1, SeqCst) + 1);
        blocking(move || shard.recover()).await?;
        Ok(Arc::new(ShardLease { shard: self.clone(), epoch }))
    }

    fn recover(&self) -> Result<()> {
        let (mut log, mut recent) = (self.log.lock(), Recent::default());
        *log = None;
        let salt = self.file.using(|it| Ok(it.begin_read()?.open_table(SALT)?.get(())?.map(|salt| salt.value())))?;
        let salt = salt.ok_or_else(|| StoreError::Damaged("a shard names no log".into()))?;
        *log = Some(Log::open(&self.log_path, salt, |batch| recent.add(batch))?);
        *self.recent.lock() = recent;
        Ok(())
    }

    fn commit(&self, epoch: u64, batch: Batch) -> Result<()> {
        let mut held = self.log.lock();
        let mut log = held.take_if(|_| self.epoch.load(SeqCst) == epoch).ok_or(StoreError::Fenced)?;
        if batch.packs.iter().any(|(_, content)| content.is_some()) && !log.has_room()? {
            // Giving back what has been deleted may be all that it takes.
            self.checkpoint(&mut log)?;
            if !log.has_room()? {
                return Err(StoreError::Full);
            }
        }
        if log.is_full() || self.recent.lock().is_full() {
            self.checkpoint(&mut log)?;
        }
        log.append(&batch)?;
        self.recent.lock().add(batch);
        *held = Some(log);
        Ok(())
    }

    fn checkpoint(&self, log: &mut Log) -> Result<()> {
        let recent = self.recent.lock().clone();
        let (salt, freed) = self.file.using(|database| checkpoint(database, recent))?;
        log.restart(salt);
        *self.recent.lock() = Recent::default();
        // Freed space is kept for reuse, unless the disk needs it back.
        if self.freed_bytes.fetch_add(freed, SeqCst) + freed >= self.file.bytes()? / COMPACT_SHARE && !log.has_room()? {
            self.freed_bytes.store(0, SeqCst);
            self.file.compact()?;
        }
        Ok(())
    }

    fn scan(&self, database: &Database, keys: Range<Key>, limit: usize) -> Outcome<Vec<(Key, Bytes)>> {
        // Under one lock, so that both are of the same commit.
        let (recent, transaction) = {
            let recent = self.recent.lock();
            (recent.within(keys.clone()), database.begin_read()?)
        };
        let table = transaction.open_table(RECORDS)?;
        let stored = table.range(keys)?.map(|row| row.map(|(k, v)| (k.value(), Bytes::copy_from_slice(v.value()))));
        Ok(recent.over(stored, limit)?)
    }
}

struct ShardLease {
    shard: Arc<ShardFile>,
    epoch: u64,
}

#[async_trait]
impl Lease for ShardLease {
    async fn scan(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Bytes)>> {
        let shard = self.shard.clone();
        blocking(move || shard.file.using(|database| shard.scan(database, keys, limit))).await
    }

    async fn commit(&self, batch: Batch) -> Result<()> {
        let (shard, epoch) = (self.shard.clone(), self.epoch);
        blocking(move || shard.commit(epoch, batch)).await
    }

    async fn read(&self, pack: PackId) -> Result<Option<Bytes>> {
        if let Some(content) = self.shard.recent.lock().packs.get(&pack) {
            return Ok(content.clone());
        }
        let read = self.shard.file.read(move |transaction| {
            Ok(transaction.open_table(PACKS)?.get(pack)?.map(|bytes| Bytes::copy_from_slice(bytes.value())))
        });
        read.await
    }
}

/// Returns the salt for the log's next round, and how many bytes of packs were deleted.
fn checkpoint(database: &Database, recent: Recent) -> Outcome<(Salt, u64)> {
    let mut transaction = database.begin_write()?;
    // Or else a start after a crash would read the whole file.
    transaction.set_quick_repair(true);
    for keys in recent.cleared {
        transaction.open_table(RECORDS)?.retain_in(keys, |_, _| false)?;
    }
    apply(transaction.open_table(RECORDS)?, recent.records)?;
    let freed = apply(transaction.open_table(PACKS)?, recent.packs)?;
    let salt = renew_salt(&transaction)?;
    transaction.commit()?;
    Ok((salt, freed))
}

fn renew_salt(transaction: &WriteTransaction) -> Outcome<Salt> {
    let salt = getrandom::u64().map_err(std::io::Error::from)?.to_le_bytes();
    transaction.open_table(SALT)?.insert((), salt)?;
    Ok(salt)
}

fn apply<K>(mut table: Table<K, &[u8]>, changes: BTreeMap<K, Option<Bytes>>) -> Outcome<u64>
where
    K: for<'a> redb::Key<SelfType<'a> = K> + 'static,
{
    let mut freed = 0;
    for (key, value) in changes {
        let old = match value {
            Some(value) => table.insert(key, &*value)?,
            None => table.remove(key)?,
        };
        freed += old.map_or(0, |old| old.value().len() as u64);
    }
    Ok(freed)
}
