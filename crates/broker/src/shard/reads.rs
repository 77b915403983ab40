//! Reads what a shard keeps only in the store. A reader first waits for the commit that covers what it wants.

use std::{collections::BTreeMap, sync::Arc};

use base::Timestamp;
use bytes::Bytes;
use queue::{
    Location, Message, Position, QueueName, Seq, Taken, history,
    history::{Details, Event, RemovalReason},
};
use shard_state::{Kind, SharedPack, Tombstone};
use storage::{Key, PackId, ShardHandle, StoreError};

use super::Shard;

impl Shard {
    /// Reads a message whose commit is durable. `None` means that two reads have failed its checksum, and the caller
    /// should [set it aside](Self::set_aside).
    pub async fn read(&self, location: Location, shared_pack: &SharedPack) -> Result<Option<Message>, StoreError> {
        let decode = |pack: &Bytes| shard_state::message_at(pack, location);
        if let Some(message) = decode(self.fetch(location.pack, shared_pack).await?) {
            return Ok(Some(message));
        }
        let again = shared_pack.second.get_or_try_init(async || {
            self.handle()?.drop_caches().await;
            self.read_pack(location.pack).await
        });
        Ok(decode(Box::pin(again).await?))
    }

    pub async fn read_or_set_aside(
        &self,
        position: Position,
        location: Location,
        shared_pack: &SharedPack,
    ) -> Result<Option<Message>, StoreError> {
        let message = self.read(location, shared_pack).await?;
        if message.is_none() {
            self.set_aside(position, location, None)?;
        }
        Ok(message)
    }

    pub(super) async fn fetch<'a>(&self, pack: PackId, shared_pack: &'a SharedPack) -> Result<&'a Bytes, StoreError> {
        match shared_pack.first.get() {
            Some(bytes) => Ok(bytes),
            None => Box::pin(shared_pack.first.get_or_try_init(|| self.read_pack(pack))).await,
        }
    }

    /// Reads the messages of a batch for as long as that needs no waiting. It reads only their own bytes, and not the
    /// rest of their packs.
    pub(super) fn read_cached(&self, taken: &[(Taken, SharedPack)]) -> Vec<Message> {
        let end = |it: Location| u32::from(it.offset) + it.length;
        let follows = |a: Location, b: Location| a.pack == b.pack && end(a) == u32::from(b.offset);
        let mut messages = Vec::with_capacity(taken.len());
        let Ok(handle) = self.handle() else { return messages };
        for run in taken.chunk_by(|(a, _), (b, _)| follows(a.location, b.location)) {
            let (Taken { location: first, .. }, shared_pack) = &run[0];
            let part = first.offset.into()..end(run[run.len() - 1].0.location);
            let whole = shared_pack.first.get().map(|pack| (pack.clone(), 0));
            let Some((bytes, start)) = whole.or_else(|| Some((handle.read_cached(first.pack, part)?, first.offset)))
            else {
                break;
            };
            for (taken, _) in run {
                match shard_state::message_in_part(&bytes, start, taken.location, taken.receipt.position) {
                    Some(message) => messages.push(message),
                    None => return messages,
                }
            }
        }
        messages
    }

    /// Fetches the packs of a batch in one read of the store, if it has many that nobody has fetched. A pack that fails
    /// here is left to [`Self::read`].
    pub(super) async fn prefetch(&self, packs: Vec<(PackId, &SharedPack)>) {
        // Messages that were sent together lie in one pack or two, which other receives may be fetching too.
        const MANY: usize = 3;
        let missing =
            BTreeMap::from_iter(packs.into_iter().filter(|(_, shared_pack)| !shared_pack.first.initialized()));
        let Some(handle) = (missing.len() >= MANY).then(|| self.handle().ok()).flatten() else { return };
        let found = handle.read_all(missing.keys().copied().collect()).await.unwrap_or_default();
        for ((pack, shared_pack), bytes) in missing.into_iter().zip(found) {
            if let Some(bytes) = bytes.filter(|bytes| bytes.starts_with(&shard_state::pack_heading(pack))) {
                let _ = shared_pack.first.set(bytes);
            }
        }
    }

    /// Reads a pack. One that is missing or damaged is returned as empty, so each of its messages fails its checksum.
    pub(super) async fn read_pack(&self, pack: PackId) -> Result<Bytes, StoreError> {
        match self.handle()?.read(pack).await {
            Ok(Some(bytes)) if bytes.starts_with(&shard_state::pack_heading(pack)) => Ok(bytes),
            Ok(_) | Err(StoreError::Damaged(_)) => Ok(Bytes::new()),
            Err(error) => {
                if self.health.lock().read_failed() {
                    tracing::error!("shard {} cannot read its messages, because {error}", self.id);
                }
                Err(error)
            }
        }
    }

    /// Reads a message's history, oldest event first.
    pub async fn history(&self, position: Position) -> Result<Vec<Event>, StoreError> {
        Ok(self.histories(&[position]).await?.remove(0))
    }

    /// A part that two reads find damaged is left out, since it must not keep its message from moving.
    pub async fn histories(&self, positions: &[Position]) -> Result<Vec<Vec<Event>>, StoreError> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        let (handle, ranges) =
            (self.handle()?, Vec::from_iter(positions.iter().copied().map(shard_state::history_keys)));
        let mut found = handle.scan_all(ranges.clone()).await?;
        if !found.iter().flatten().all(|(_, record)| shard_state::has_valid_checksum(record)) {
            handle.drop_caches().await;
            found = handle.scan_all(ranges).await?;
        }
        let parts =
            |records: Vec<(Key, Bytes)>| records.iter().filter_map(|it| shard_state::decode_json(&it.1).ok()).collect();
        Ok(found.into_iter().map(parts).map(history::assembled).collect())
    }

    /// Reads the details of a batch's failures. There are none once they have been dropped.
    pub async fn details(&self, record: u64) -> Result<Vec<Details>, StoreError> {
        let found = self.handle()?.scan(Kind::Details.only(record), 1).await?;
        Ok(found.first().and_then(|(_, record)| shard_state::decode_details(record)).unwrap_or_default())
    }

    /// Returns from which queue a message was removed, when and why, if one of these tombstones says so.
    pub async fn removal(
        &self,
        seq: Seq,
        tombstones: &[Key],
    ) -> Result<Option<(QueueName, Timestamp, RemovalReason)>, StoreError> {
        for &key in tombstones {
            for (_, record) in self.handle()?.scan(key..key + 1, 1).await? {
                let tombstone: Tombstone = shard_state::decode_json(&record)?;
                if let Some(reason) = tombstone.reason_of(seq).cloned() {
                    return Ok(Some((tombstone.queue, self.node.clock.timeline().wall(tombstone.at), reason)));
                }
            }
        }
        Ok(None)
    }

    pub fn handle(&self) -> Result<Arc<dyn ShardHandle>, StoreError> {
        self.handle.lock().clone().ok_or(StoreError::Elsewhere)
    }
}
