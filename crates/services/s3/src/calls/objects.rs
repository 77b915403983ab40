//! Writing, opening, tagging and deleting objects.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Result, Tags, Timestamp};
use bytes::Bytes;
use futures_util::TryStreamExt;

use super::StagedData;
use crate::{
    Bucket, Object, Precondition, Reader, S3,
    definitions::{
        Checksum, MAX_KEY_BYTES, Metadata,
        bucket_policy::{ConditionHeaders, context_of},
        event::{Change, EventKind, Requester},
        tags,
    },
};

impl S3 {
    /// Authorizes a write under a key, checks the key and the tags, and returns the bucket.
    pub(crate) fn writable(&self, caller: &Caller, name: &str, key: &str, metadata: &Metadata) -> Result<Arc<Bucket>> {
        let bucket =
            self.bucket_in_context(caller, "s3:PutObject", name, Some(key), &context_of(&metadata.conditions))?;
        if !metadata.tags.is_empty() {
            self.bucket(caller, "s3:PutObjectTagging", name, Some(key))?;
            tags::check_for_object(&metadata.tags)?;
        }
        // Listings are XML, so a key must be text that XML can hold.
        if key.len() > MAX_KEY_BYTES || key.contains(base::is_forbidden) {
            return Err(Error::coded(
                "InvalidArgument",
                format!("A key is at most {MAX_KEY_BYTES} bytes of text that XML can hold."),
            ));
        }
        Ok(bucket)
    }

    /// Makes an object of staged data, and returns once the object is durable.
    pub(crate) async fn put_object(
        &self,
        data: StagedData,
        Metadata { headers, tags, .. }: Metadata,
        checksum: Option<Checksum>,
        precondition: Precondition,
        change: Change<'_>,
    ) -> Result<Object> {
        let object = Object {
            key: data.key.clone(),
            etag: hex::encode(data.md5),
            checksum,
            headers,
            tags,
            modified_at: self.node.clock.now(),
            blobs: vec![data.blob],
            upload: None,
            sequencer: None,
            upload_conditions: ConditionHeaders::new(),
        };
        let _lock = self.lock(&object.key).await;
        let replaced = self.replace(&data.bucket, &object.key, Some(&object), precondition, change).await;
        if let Err(Error::Coded { .. }) = replaced {
            self.discard(data).await;
        }
        replaced.map(|()| object)
    }

    /// Replaces or deletes a key's object, and frees its data. The caller holds the key's lock.
    pub(crate) async fn replace(
        &self,
        bucket: &Bucket,
        key: &str,
        new: Option<&Object>,
        precondition: Precondition,
        change: Change<'_>,
    ) -> Result<()> {
        let old: Option<Object> = self.read_json(&bucket.manifest_name(key)).await?;
        let current = old.as_ref().filter(|old| !bucket.has_expired(old, &self.node.clock));
        precondition.check(current)?;
        // An object that has expired was gone before anyone deleted it.
        let change = if new.or(current).is_none() { Change::EXPIRY } else { change };
        // An upload that a crash left behind must not outlive its object, whose blobs it lists.
        if let Some(id) = old.as_ref().and_then(|old| old.upload) {
            self.remove_completed_upload(bucket, key, id).await?;
        }
        self.change_manifest(bucket, old.as_ref(), new, change).await?;
        self.free(bucket, key, &old.map(|old| old.blobs).unwrap_or_default()).await;
        Ok(())
    }

    pub async fn open_object(&self, caller: &Caller, bucket: &str, key: &str) -> Result<(Arc<Bucket>, Object, Reader)> {
        let bucket = self.bucket(caller, "s3:GetObject", bucket, Some(key))?;
        let _lock = self.lock(key).await;
        let object = self.object(&bucket, key).await?;
        let reader = self.reader(&bucket, key, &object.blobs);
        Ok((bucket, object, reader))
    }

    /// Reads the manifest of an object that has not expired. The read has been authorized.
    pub(crate) async fn object(&self, bucket: &Bucket, key: &str) -> Result<Object> {
        let object = self.read_json::<Object>(&bucket.manifest_name(key)).await?;
        object.filter(|object| !bucket.has_expired(object, &self.node.clock)).ok_or_else(Object::not_found)
    }

    /// `None` deletes the tags.
    pub(crate) async fn set_object_tags(
        &self,
        by: Requester<'_>,
        bucket: &str,
        key: &str,
        new: Option<Tags>,
    ) -> Result<()> {
        let (action, kind) = match new {
            Some(_) => ("s3:PutObjectTagging", EventKind::PutTags),
            None => ("s3:DeleteObjectTagging", EventKind::DeleteTags),
        };
        let bucket = self.bucket(by.caller, action, bucket, Some(key))?;
        new.iter().try_for_each(tags::check_for_object)?;
        let _lock = self.lock(key).await;
        let old = self.object(&bucket, key).await?;
        let tagged = Object { tags: new.unwrap_or_default(), ..old.clone() };
        self.change_manifest(&bucket, Some(&old), Some(&tagged), by.change(kind)).await
    }

    /// Returns all of an object, unless it has more than `max_bytes`.
    pub async fn read_object(&self, caller: &Caller, bucket: &str, key: &str, max_bytes: u64) -> Result<Bytes> {
        let (_, object, reader) = self.open_object(caller, bucket, key).await?;
        if object.size() > max_bytes {
            return Err(Error::TooLarge(format!("It has over {max_bytes} bytes.")));
        }
        let append = |mut whole: Vec<u8>, part: Bytes| {
            whole.extend_from_slice(&part);
            std::future::ready(Ok(whole))
        };
        Ok(reader.stream(0..object.size()).try_fold(Vec::with_capacity(object.size() as usize), append).await?.into())
    }

    /// Returns when the object expires, and the id of the rule that says so.
    pub fn expiry(&self, bucket: &Bucket, object: &Object) -> Option<(Timestamp, String)> {
        bucket.expiry(object, &self.node.clock)
    }

    pub(crate) async fn delete_object(
        &self,
        by: Requester<'_>,
        bucket: &str,
        key: &str,
        precondition: Precondition,
    ) -> Result<()> {
        let bucket = self.bucket(by.caller, "s3:DeleteObject", bucket, Some(key))?;
        let _lock = self.lock(key).await;
        self.replace(&bucket, key, None, precondition, by.change(EventKind::Delete)).await
    }
}
