//! Multipart uploads. Completing one writes a manifest that lists its parts, and copies nothing.

use std::{collections::BTreeMap, sync::Arc};

use auth::Caller;
use base::{Error, Result};
use uuid::Uuid;

use super::StagedData;
use crate::{
    Bucket, ListOptions, Object, Precondition, S3,
    definitions::{
        Metadata, Part, Upload,
        event::{EventKind, Requester},
    },
};

#[derive(Default)]
pub(crate) struct UploadPage {
    /// The uploads come without their parts.
    pub uploads: Vec<Upload>,
    pub common_prefixes: Vec<String>,
    /// If another page follows, this is the last common prefix, or the last key with its upload's id.
    pub next: Option<(String, Option<Uuid>)>,
}

impl S3 {
    pub(crate) async fn start_upload(
        &self,
        caller: &Caller,
        bucket: &str,
        key: &str,
        metadata: Metadata,
    ) -> Result<Uuid> {
        let bucket = self.writable(caller, bucket, key, &metadata)?;
        let started_at = self.node.clock.now();
        // Ids rise with time, since a listing gives a key's uploads by age and resumes after an id.
        let random = cluster::new_id().into_bytes();
        let random = random.last_chunk().expect("an id has 16 bytes");
        let id = uuid::Builder::from_unix_timestamp_millis(started_at.0, random).into_uuid();
        let Metadata { headers, tags, conditions } = metadata;
        let upload = Upload { id, key: key.into(), started_at, headers, tags, conditions, parts: BTreeMap::new() };
        self.write_json(&bucket, &format!("{}{id}", bucket.uploads_prefix(key)), &upload).await.map(|()| id)
    }

    /// Returns the name of an upload's blob, and the upload.
    async fn find_upload(&self, bucket: &Bucket, key: &str, id: &str) -> Result<(String, Upload)> {
        let name = bucket.uploads_prefix(key) + id;
        let upload = self.read_json::<Upload>(&name).await?.filter(|upload| upload.key == key);
        Ok((name, upload.ok_or_else(Upload::not_found)?))
    }

    pub(crate) async fn upload(&self, caller: &Caller, bucket: &str, key: &str, id: &str) -> Result<Upload> {
        Ok(self.find_upload(&*self.bucket(caller, "s3:ListMultipartUploadParts", bucket, Some(key))?, key, id).await?.1)
    }

    /// Authorizes a write to an upload, with the headers that it was started with. Returns its bucket, and whether the
    /// upload is still open.
    async fn authorize_upload(&self, caller: &Caller, name: &str, key: &str, id: &str) -> Result<(Arc<Bucket>, bool)> {
        let (mut metadata, mut is_open) = (Metadata::default(), false);
        if let Some(bucket) = self.buckets.get(name) {
            match self.find_upload(&bucket, key, id).await {
                Ok((_, upload)) => (metadata.conditions, is_open) = (upload.conditions, true),
                Err(Error::Coded { .. }) => {
                    let object = self.read_json::<Object>(&bucket.manifest_name(key)).await?;
                    let completed = object.filter(|object| object.upload.is_some_and(|it| it.to_string() == id));
                    metadata.conditions = completed.map(|object| object.upload_conditions).unwrap_or_default();
                }
                Err(error) => return Err(error),
            }
        }
        Ok((self.writable(caller, name, key, &metadata)?, is_open))
    }

    /// Authorizes a part, and returns its bucket. A part of an unknown upload is refused before its data is stored.
    pub(crate) async fn writable_upload(
        &self,
        caller: &Caller,
        name: &str,
        key: &str,
        id: &str,
    ) -> Result<Arc<Bucket>> {
        let (bucket, is_open) = self.authorize_upload(caller, name, key, id).await?;
        if is_open { Ok(bucket) } else { Err(Upload::not_found()) }
    }

    /// Lists by key, and then by age. With `after_id`, the later uploads of the key `options.after` come first.
    pub(crate) async fn list_uploads(
        &self,
        caller: &Caller,
        bucket: &str,
        options: &ListOptions<'_>,
        after_id: Option<&str>,
    ) -> Result<UploadPage> {
        let bucket = self.bucket(caller, "s3:ListBucketMultipartUploads", bucket, None)?;
        // The blobs are not in the order of their keys, so all are read, and the first page and one more are kept.
        let mut first = BTreeMap::new();
        for (name, _) in self.blobs().list(&bucket.all_uploads_prefix()).await? {
            let upload = self.read_json::<Upload>(&name).await?;
            let Some(upload) = upload.filter(|upload| upload.key.starts_with(options.prefix)) else { continue };
            let ((name, id), upload) = match options.common_prefix_of(&upload.key) {
                Some(common_prefix) => ((common_prefix.to_owned(), None), None),
                None => ((upload.key.clone(), Some(upload.id)), Some(Upload { parts: BTreeMap::new(), ..upload })),
            };
            let has_later_id = id.zip(after_id).is_some_and(|(id, after)| *id.to_string() > *after);
            if *name > *options.after || name == options.after && has_later_id {
                first.insert((name, id), upload);
            }
            if first.len() > options.limit + 1 {
                first.pop_last();
            }
        }
        let mut page = UploadPage::default();
        if first.len() > options.limit {
            first.pop_last();
            page.next = first.keys().next_back().cloned();
        }
        for ((name, _), upload) in first {
            match upload {
                Some(upload) => page.uploads.push(upload),
                None => page.common_prefixes.push(name),
            }
        }
        Ok(page)
    }

    pub(crate) async fn uploads_under(&self, prefix: &str) -> Result<Vec<Upload>> {
        let mut uploads = Vec::new();
        for (name, _) in self.blobs().list(prefix).await? {
            uploads.extend(self.read_json(&name).await?);
        }
        Ok(uploads)
    }

    pub(crate) async fn put_part(&self, data: StagedData, id: &str, number: i64) -> Result<()> {
        let StagedData { bucket, key, blob, md5, .. } = &data;
        let modified_at = self.node.clock.now();
        let add = async {
            Part::check_number(number)?;
            let _lock = self.lock(key).await;
            let (name, mut upload) = self.find_upload(bucket, key, id).await?;
            let replaced = upload.parts.insert(number, Part { blob: *blob, md5: *md5, modified_at });
            self.write_json(bucket, &name, &upload).await?;
            self.free_unused_parts(bucket, key, replaced).await
        };
        let added = add.await;
        if let Err(Error::Coded { .. }) = added {
            self.discard(data).await;
        }
        added
    }

    /// `listed` has each part's number and entity tag. A repeated call gets the same answer while the object exists.
    pub(crate) async fn complete_upload(
        &self,
        by: Requester<'_>,
        bucket: &str,
        key: &str,
        id: &str,
        listed: &[(i64, String)],
        precondition: Precondition,
    ) -> Result<Object> {
        let (bucket, _) = self.authorize_upload(by.caller, bucket, key, id).await?;
        let _lock = self.lock(key).await;
        let current = self.read_json::<Object>(&bucket.manifest_name(key)).await?;
        if let Some(object) = current
            && let Some(completed) = object.upload.filter(|completed| completed.to_string() == id)
        {
            self.remove_completed_upload(&bucket, key, completed).await?;
            let is_repeat = Upload::etag_of(listed).as_ref() == Some(&object.etag);
            let is_there = !bucket.has_expired(&object, &self.node.clock);
            return if is_repeat && is_there { Ok(object) } else { Err(Upload::not_found()) };
        }
        let (_, upload) = self.find_upload(&bucket, key, id).await?;
        let object = upload.to_object(listed, self.node.clock.now())?;
        // The manifest is written first, so that a failure in between loses nothing, and a retry finishes the work.
        self.replace(&bucket, key, Some(&object), precondition, by.change(EventKind::CompleteUpload)).await?;
        self.remove_completed_upload(&bucket, key, upload.id).await.map(|()| object)
    }

    /// Removes the upload that made the key's object, if it is still there. The caller holds the key's lock.
    pub(crate) async fn remove_completed_upload(&self, bucket: &Bucket, key: &str, id: Uuid) -> Result<()> {
        match self.remove_upload(bucket, key, &id.to_string()).await {
            Err(Error::Coded { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    pub(crate) async fn abort_upload(&self, caller: &Caller, bucket: &str, key: &str, id: &str) -> Result<()> {
        self.abort(&*self.bucket(caller, "s3:AbortMultipartUpload", bucket, Some(key))?, key, id).await
    }

    pub(crate) async fn abort(&self, bucket: &Bucket, key: &str, id: &str) -> Result<()> {
        let _lock = self.lock(key).await;
        self.remove_upload(bucket, key, id).await
    }

    /// Deletes an upload and its unused parts. The caller holds the key's lock.
    async fn remove_upload(&self, bucket: &Bucket, key: &str, id: &str) -> Result<()> {
        let (name, upload) = self.find_upload(bucket, key, id).await?;
        self.blobs().delete(&name).await?;
        self.free_unused_parts(bucket, key, upload.parts.into_values()).await
    }

    /// Frees those of the parts that the key's object doesn't consist of.
    async fn free_unused_parts(&self, bucket: &Bucket, key: &str, parts: impl IntoIterator<Item = Part>) -> Result<()> {
        let object = self.read_json::<Object>(&bucket.manifest_name(key)).await?;
        let mut unused = Vec::from_iter(parts.into_iter().map(|part| part.blob));
        unused.retain(|blob| !object.as_ref().is_some_and(|object| object.has_blob(blob.id)));
        self.free(bucket, key, &unused).await;
        Ok(())
    }
}
