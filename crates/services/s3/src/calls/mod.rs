//! The calls that the API, the console and templates use. Each public one authorizes its caller.

mod authorization;
mod buckets;
mod configuration;
mod data;
mod deliver;
mod listing;
mod notifications;
mod objects;
mod outbox;
mod uploads;

use base::Result;
use serde::{Serialize, de::DeserializeOwned};
use storage::{Blobs, StoreError};
use tokio::sync::MutexGuard;

use crate::{Bucket, KEY_LOCKS, S3};

pub use data::Reader;
pub(crate) use data::{InUse, StagedData};
pub use listing::{ListOptions, Page};
pub(crate) use outbox::Outbox;

impl S3 {
    pub(crate) fn blobs(&self) -> &dyn Blobs {
        self.node.store.blobs()
    }

    /// This lock is held while a key's manifest or uploads are changed, or are read in order to use their data.
    pub(crate) async fn lock(&self, key: &str) -> MutexGuard<'_, ()> {
        self.key_locks[crc32fast::hash(key.as_bytes()) as usize % KEY_LOCKS].lock().await
    }

    /// Reads a manifest or a multipart upload.
    pub(crate) async fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.blobs().get_whole(name).await?.map(|json| serde_json::from_slice(&json));
        Ok(parsed.transpose().map_err(|error| StoreError::Damaged(format!("{name:?}: {error}")))?)
    }

    /// Writes a manifest or a multipart upload, unless the bucket has been deleted since it was looked up.
    async fn write_json(&self, bucket: &Bucket, name: &str, value: &impl Serialize) -> Result<()> {
        let _no_deletion = self.bucket_deletion.read().await;
        self.buckets.get(&bucket.name).filter(|current| current.id == bucket.id).ok_or_else(Bucket::not_found)?;
        Ok(self.blobs().put_whole(name, serde_json::to_vec(value).expect("the value is plain data").into()).await?)
    }
}
