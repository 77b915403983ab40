//! A lease says which node should write a shard. What keeps a stale node from writing is the epoch, which every commit
//! must match.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use uuid::Uuid;

use super::{
    database::{Binaries, Binary, Database, Pool},
    losses::{TAKEOVERS_KEPT, Takeover},
    new_id,
};
use crate::{Batch, Key, PackId, Result, ShardHandle, ShardId};

/// A part of this size fills a page. PostgreSQL would cut anything larger into four times as many rows.
const PART_BYTES: usize = 8100;

/// This statement raises the shard's epoch, records the takeover, and forgets the oldest one.
const TAKE_OVER: &str = "with taken as (insert into yukue.shards as old values ($1, 1, 0) \
        on conflict (shard) do update set epoch = old.epoch + 1 returning epoch, sequence), \
    forgotten as (delete from yukue.takeovers where shard = $1 and epoch <= (select epoch from taken) - $3) \
    insert into yukue.takeovers select $1, epoch, $2, sequence from taken returning epoch, sequence";

struct PostgresShardHandle {
    database: Arc<Database>,
    takeover: Takeover,
    /// This counts the commits, so a primary that was promoted without the last of them refuses the next.
    sequence: AtomicI64,
}

/// Takes a shard over. Being a write, this returns only once the standbys have all that came before it, also a commit
/// that was in doubt.
pub async fn acquire(database: &Arc<Database>, shard: ShardId) -> Result<Arc<dyn ShardHandle>> {
    let (id, shard) = (new_id()?, i32::from(shard));
    let row = database.write(Pool::Shards, TAKE_OVER, parameters![shard, id, TAKEOVERS_KEPT]).await?.remove(0);
    let takeover = Takeover { id, shard, epoch: row.get(0), sequence: row.get(1) };
    database.acknowledged.check_soon();
    Ok(Arc::new(PostgresShardHandle { database: database.clone(), takeover, sequence: takeover.sequence.into() }))
}

pub async fn read_record(database: &Arc<Database>, shard: ShardId, key: Key) -> Result<Option<Bytes>> {
    let sql = "select value from yukue.records where shard = $1 and key = $2";
    let rows = database.read(Pool::Shards, sql, parameters![i32::from(shard), Uuid::from_u128(key)]).await?;
    Ok(rows.first().map(|row| Bytes::copy_from_slice(row.get(0))))
}

#[async_trait]
impl ShardHandle for PostgresShardHandle {
    async fn scan(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Bytes)>> {
        let sql =
            "select key, value from yukue.records where shard = $1 and key >= $2 and key < $3 order by key limit $4";
        let parameters = parameters![
            self.takeover.shard,
            Uuid::from_u128(keys.start),
            Uuid::from_u128(keys.end),
            super::limit(limit)
        ];
        let rows = self.database.read(Pool::Shards, sql, parameters).await?;
        Ok(rows.iter().map(|row| (row.get::<_, Uuid>(0).as_u128(), Bytes::copy_from_slice(row.get(1)))).collect())
    }

    async fn scan_all(&self, ranges: Vec<Range<Key>>) -> Result<Vec<Vec<(Key, Bytes)>>> {
        // The inner `order by` also keeps the planner from joining by a scan of the whole shard.
        let sql = "select number, key, value from unnest($2::uuid[], $3::uuid[]) with ordinality as range(low, high, number), \
                   lateral (select key, value from yukue.records where shard = $1 and key >= low and key < high order by key) found \
                   order by number, key";
        let (from, to): (Vec<_>, Vec<_>) =
            ranges.iter().map(|it| (Uuid::from_u128(it.start), Uuid::from_u128(it.end))).unzip();
        let mut found = vec![Vec::new(); ranges.len()];
        for row in self.database.read(Pool::Shards, sql, parameters![self.takeover.shard, from, to]).await? {
            let record = (row.get::<_, Uuid>(1).as_u128(), Bytes::copy_from_slice(row.get(2)));
            found[row.get::<_, i64>(0) as usize - 1].push(record);
        }
        Ok(found)
    }

    async fn commit(&self, batch: Batch) -> Result<()> {
        let (mut keys, mut values, mut gone_keys) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in last_of_each(batch.records) {
            if value.is_some() { &mut keys } else { &mut gone_keys }.push(Uuid::from_u128(key));
            values.extend(value.map(Binary));
        }
        let (from, to): (Vec<_>, Vec<_>) =
            batch.cleared.iter().map(|range| (Uuid::from_u128(range.start), Uuid::from_u128(range.end))).unzip();
        let (mut packs, mut parts, mut contents, mut gone_packs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (pack, bytes) in last_of_each(batch.packs) {
            let Some(mut bytes) = bytes else {
                gone_packs.push(pack as i64);
                continue;
            };
            for part in 0..bytes.len().div_ceil(PART_BYTES).max(1) {
                packs.push(pack as i64);
                parts.push(part as i32);
                contents.push(Binary(bytes.split_to(PART_BYTES.min(bytes.len()))));
            }
        }
        let (sql, sequence) = (
            "select yukue.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
            self.sequence.fetch_add(1, Relaxed),
        );
        let (values, contents) = (Binaries(values), Binaries(contents));
        let Takeover { shard, epoch, .. } = self.takeover;
        let parameters =
            parameters![shard, epoch, sequence, keys, values, gone_keys, from, to, packs, parts, contents, gone_packs];
        self.database.write(Pool::Shards, sql, parameters).await?;
        self.database.acknowledged.record(self.takeover, sequence + 1);
        Ok(())
    }

    async fn read(&self, pack: PackId) -> Result<Option<Bytes>> {
        let sql = "select bytes from yukue.packs where shard = $1 and pack = $2 order by part";
        let rows = self.database.read(Pool::Shards, sql, parameters![self.takeover.shard, pack as i64]).await?;
        let parts = Vec::from_iter(rows.iter().map(|row| row.get::<_, &[u8]>(0)));
        Ok((!parts.is_empty()).then(|| parts.concat().into()))
    }

    async fn read_all(&self, packs: Vec<PackId>) -> Result<Vec<Option<Bytes>>> {
        let sql = "select pack, bytes from yukue.packs where shard = $1 and pack = any($2) order by pack, part";
        let ids = Vec::from_iter(packs.iter().map(|&pack| pack as i64));
        let rows = self.database.read(Pool::Shards, sql, parameters![self.takeover.shard, ids]).await?;
        let mut found = BTreeMap::<_, Vec<u8>>::new();
        rows.iter()
            .for_each(|row| found.entry(row.get::<_, i64>(0) as PackId).or_default().extend_from_slice(row.get(1)));
        Ok(packs.iter().map(|pack| found.remove(pack).map(Bytes::from)).collect())
    }
}

fn last_of_each<K: Ord>(changes: Vec<(K, Option<Bytes>)>) -> BTreeMap<K, Option<Bytes>> {
    let mut last = BTreeMap::new();
    last.extend(changes);
    last
}
