use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use redb::{ReadableTable, Table, TableDefinition};

use super::file::{DatabaseFile, Layout, Outcome};
use crate::{Batch, Key, Lease, PackId, Result, StoreError};

const RECORDS: TableDefinition<Key, &[u8]> = TableDefinition::new("records");
const PACKS: TableDefinition<PackId, &[u8]> = TableDefinition::new("packs");

pub const LAYOUT: Layout = Layout {
    cache_bytes: 8 << 20,
    create_tables: |transaction| {
        transaction.open_table(RECORDS)?;
        transaction.open_table(PACKS)?;
        Ok(())
    },
};

pub struct ShardFile {
    file: Arc<DatabaseFile>,
    /// Not stored: the directory's lock already keeps other processes out.
    epoch: AtomicU64,
}

impl ShardFile {
    pub fn new(file: Arc<DatabaseFile>) -> Arc<Self> {
        Arc::new(Self { file, epoch: AtomicU64::new(0) })
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<Arc<dyn Lease>> {
        let epoch = self.epoch.fetch_add(1, SeqCst) + 1;
        // Waits out a commit of the last owner that is already under way.
        self.file.run(|database| Ok(database.begin_write()?.abort()?)).await?;
        Ok(Arc::new(ShardLease { shard: self.clone(), epoch }))
    }
}

struct ShardLease {
    shard: Arc<ShardFile>,
    epoch: u64,
}

#[async_trait]
impl Lease for ShardLease {
    async fn scan(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Bytes)>> {
        let scan = self.shard.file.read(move |transaction| {
            let table = transaction.open_table(RECORDS)?;
            let rows = table.range(keys)?.take(limit);
            Ok(rows
                .map(|row| row.map(|(k, v)| (k.value(), Bytes::copy_from_slice(v.value()))))
                .collect::<Result<_, _>>()?)
        });
        scan.await
    }

    async fn commit(&self, batch: Batch) -> Result<()> {
        let (shard, epoch) = (self.shard.clone(), self.epoch);
        let commit = self.shard.file.write(move |transaction| {
            if shard.epoch.load(SeqCst) != epoch {
                return Ok(Err(StoreError::Fenced));
            }
            apply(transaction.open_table(RECORDS)?, batch.records)?;
            for keys in batch.cleared {
                transaction.open_table(RECORDS)?.retain_in(keys, |_, _| false)?;
            }
            if !batch.packs.is_empty() {
                apply(transaction.open_table(PACKS)?, batch.packs)?;
            }
            Ok(Ok(()))
        });
        commit.await?
    }

    async fn read(&self, pack: PackId) -> Result<Option<Bytes>> {
        let read = self.shard.file.read(move |transaction| {
            Ok(transaction.open_table(PACKS)?.get(pack)?.map(|bytes| Bytes::copy_from_slice(bytes.value())))
        });
        read.await
    }
}

fn apply<K>(mut table: Table<K, &[u8]>, changes: Vec<(K, Option<Bytes>)>) -> Outcome<()>
where
    K: for<'a> redb::Key<SelfType<'a> = K> + 'static,
{
    for (key, value) in changes {
        match value {
            Some(value) => table.insert(key, &*value)?,
            None => table.remove(key)?,
        };
    }
    Ok(())
}
