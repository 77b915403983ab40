//! How far a consumer has come in one shard. Each is a blob of its own, so the writes of many shards share a commit.

use serde::{Deserialize, Serialize};
use storage::StoreError;
use uuid::Uuid;

use super::{Kind, Record, Sequence, batch::Window};
use crate::Engine;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The checkpoint means nothing for any other incarnation of its stream.
    pub incarnation: String,
    /// All records up to this one are done.
    pub after: Option<Sequence>,
    /// Each list has the last record that each lane has done. There are several after the number of lanes has changed.
    pub lanes: Vec<Vec<Option<Sequence>>>,
    pub window: Option<Window>,
    /// The shard is closed, and all of it is done.
    pub is_finished: bool,
}

pub fn lane_of(record: &Record, lanes: usize) -> usize {
    (record.key % lanes as u64) as usize
}

impl Checkpoint {
    /// Tells whether a record's lane had passed it, while another lane held `after` back.
    pub fn has_done(&self, record: &Record) -> bool {
        self.lanes.iter().any(|last| last[lane_of(record, last.len())].as_ref() >= Some(&record.sequence))
    }
}

fn folder_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Mapping => "checkpoints/mappings/",
        Kind::Pipe => "checkpoints/pipes/",
    }
}

pub fn name_of(kind: Kind, consumer: Uuid, shard: &str) -> String {
    format!("{}{consumer}/{shard}", folder_of(kind))
}

impl Engine {
    pub(super) async fn load_checkpoint(&self, name: &str) -> Result<Option<Checkpoint>, StoreError> {
        let stored = self.node.store.blobs().get_whole(name).await?;
        let damaged = |error| StoreError::Damaged(format!("{name:?} can't be read: {error}"));
        stored.map(|json| serde_json::from_slice(&json).map_err(damaged)).transpose()
    }

    pub(super) async fn store_checkpoint(&self, name: &str, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let json = serde_json::to_vec(checkpoint).expect("a checkpoint is plain data");
        self.node.store.blobs().put_whole(name, json.into()).await
    }

    /// Deletes the checkpoints that `is_needed` does not claim, by the id of their consumer's start and by their shard.
    /// What it fails to delete goes at a later call.
    pub async fn remove_checkpoints(&self, kind: Kind, is_needed: impl Fn(Uuid, &str) -> bool) {
        let (blobs, folder) = (self.node.store.blobs(), folder_of(kind));
        for (name, _) in blobs.list(folder).await.unwrap_or_default() {
            let owner = name[folder.len()..].split_once('/').and_then(|(id, shard)| Some((id.parse().ok()?, shard)));
            if owner.is_some_and(|(id, shard)| !is_needed(id, shard)) {
                let _ = blobs.delete(&name).await;
            }
        }
    }
}
