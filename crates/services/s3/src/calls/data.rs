//! Writing, reading and freeing the blobs that hold objects' data.

use std::{collections::HashMap, ops::Range, sync::Arc};

use base::Result;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use md5::{Digest, Md5};
use parking_lot::Mutex;
use storage::{Store, StoreError};
use uuid::Uuid;

use crate::{Bucket, Object, S3, definitions::DataBlob};

const READ_BYTES: u64 = 1 << 20;

/// Data that is stored, and belongs to no object or upload yet.
pub(crate) struct StagedData {
    pub bucket: Arc<Bucket>,
    pub key: String,
    pub blob: DataBlob,
    pub md5: [u8; 16],
    guard: UseGuard,
}

/// Counts each blob's readers and writers. A blob that has any is not deleted.
#[derive(Clone, Default)]
pub(crate) struct InUse(Arc<Mutex<HashMap<Uuid, usize>>>);

/// Its blobs count as in use until this is dropped.
struct UseGuard(InUse, Vec<Uuid>);

impl InUse {
    fn guard(&self, blobs: &[DataBlob]) -> UseGuard {
        blobs.iter().for_each(|blob| *self.0.lock().entry(blob.id).or_default() += 1);
        UseGuard(self.clone(), blobs.iter().map(|blob| blob.id).collect())
    }

    pub fn has(&self, id: Uuid) -> bool {
        self.0.lock().contains_key(&id)
    }
}

impl Drop for UseGuard {
    fn drop(&mut self) {
        let mut users = self.0.0.lock();
        for id in &self.1 {
            match users.remove(id) {
                Some(count @ 2..) => users.insert(*id, count - 1),
                _ => None,
            };
        }
    }
}

/// An object as it was when it was opened, even if it is replaced or deleted meanwhile.
pub struct Reader {
    store: Arc<dyn Store>,
    /// These are the names and sizes of the object's blobs, in order.
    blobs: Vec<(String, u64)>,
    _guard: UseGuard,
}

impl Reader {
    pub fn stream(self, range: Range<u64>) -> impl Stream<Item = Result<Bytes, StoreError>> + Send {
        stream::try_unfold((self, range), async |(reader, Range { start, end })| {
            let bytes =
                if start < end { reader.read(start, (end - start).min(READ_BYTES)).await? } else { return Ok(None) };
            Ok(Some((bytes.clone(), (reader, start + bytes.len() as u64..end))))
        })
        // The reply's headers have gone out, so the client sees only that its connection ends.
        .inspect_err(|error| tracing::error!("cannot read an object: {error}"))
    }

    /// Returns at least one byte, and never reads across the end of a blob.
    async fn read(&self, mut offset: u64, max_bytes: u64) -> Result<Bytes, StoreError> {
        for (name, size) in &self.blobs {
            if offset < *size {
                let bytes =
                    self.store.blobs().get(name, offset..offset + max_bytes).await?.filter(|bytes| !bytes.is_empty());
                return bytes.ok_or_else(|| StoreError::Damaged(format!("{name:?} is missing")));
            }
            offset -= size;
        }
        Err(StoreError::Damaged("an object is shorter than its manifest says".into()))
    }
}

impl S3 {
    /// Stores the bytes of an object or a part. If `source` ends with an error, nothing is kept.
    ///
    /// The write has been authorized. Each call takes a megabyte or two of memory, so the caller bounds how many run at once.
    pub(crate) async fn stage(
        &self,
        bucket: Arc<Bucket>,
        key: &str,
        source: impl Stream<Item = Result<Bytes>> + Send,
    ) -> Result<StagedData> {
        let mut blob = DataBlob { id: cluster::new_id(), size: 0 };
        let name = bucket.data_name(key, blob.id);
        let guard = self.in_use.guard(&[blob]);
        let mut md5 = Md5::new();
        let mut source_error = None;
        let measured = source.map(|bytes| {
            let bytes = bytes.and_then(|bytes| {
                md5.update(&bytes);
                blob.size += bytes.len() as u64;
                Object::check_size(blob.size).map(|()| bytes)
            });
            bytes.map_err(|error| StoreError::Failed(source_error.insert(error).to_string()))
        });
        match self.blobs().put(&name, measured.boxed()).await {
            Ok(()) => Ok(StagedData { bucket, key: key.into(), blob, md5: md5.finalize().into(), guard }),
            Err(error) => Err(source_error.unwrap_or(error.into())),
        }
    }

    /// Deletes staged data whose request has been refused after all.
    pub(crate) async fn discard(&self, StagedData { bucket, key, blob, guard, .. }: StagedData) {
        drop(guard);
        self.free(&bucket, &key, &[blob]).await;
    }

    /// The caller holds the key's lock.
    pub(crate) fn reader(&self, bucket: &Bucket, key: &str, blobs: &[DataBlob]) -> Reader {
        let names = blobs.iter().map(|blob| (bucket.data_name(key, blob.id), blob.size)).collect();
        Reader { store: self.node.store.clone(), blobs: names, _guard: self.in_use.guard(blobs) }
    }

    /// Deletes blobs that nothing lists any more. One that is in use, or can't be deleted, is left to the cleanup.
    pub(crate) async fn free(&self, bucket: &Bucket, key: &str, blobs: &[DataBlob]) {
        for blob in blobs.iter().filter(|blob| !self.in_use.has(blob.id)) {
            let _ = self.blobs().delete(&bucket.data_name(key, blob.id)).await;
        }
    }
}
