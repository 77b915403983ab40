//! Deletes what has expired, and the blobs that nothing lists.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base::Result;
use uuid::Uuid;

use crate::{
    Bucket, Object, Precondition, S3,
    definitions::{BLOB_ROOT, DATA, event::Change},
};

const INTERVAL: Duration = Duration::from_secs(60 * 60);
const NAMES_PER_PAGE: usize = 1000;

/// Iterates over the names of the blobs under a prefix, without holding all of them.
struct BlobNames {
    prefix: String,
    after: String,
    /// This is the rest of the current page, in reverse.
    page: Vec<(String, u64)>,
}

impl BlobNames {
    fn under(prefix: String) -> Self {
        Self { prefix, after: String::new(), page: Vec::new() }
    }

    async fn next(&mut self, s3: &S3) -> Result<Option<String>> {
        if self.page.is_empty() {
            self.page = s3.blobs().page(&self.prefix, &self.after, NAMES_PER_PAGE).await?;
            self.page.reverse();
        }
        Ok(self.page.pop().map(|(name, _)| name).inspect(|name| self.after.clone_from(name)))
    }
}

impl S3 {
    pub(crate) async fn keep_cleaning_up(self: Arc<Self>) {
        loop {
            if let Err(error) = self.clean_up().await {
                tracing::warn!("cannot clean up the buckets: {error}");
            }
            let _ = tokio::time::timeout(INTERVAL, self.clean_up_now.notified()).await;
        }
    }

    pub async fn clean_up(&self) -> Result<()> {
        for bucket in self.buckets.list("") {
            self.expire_objects(&bucket).await?;
            for upload in self.uploads_under(&bucket.all_uploads_prefix()).await? {
                if bucket.has_expired_upload(&upload, &self.node.clock) {
                    self.abort(&bucket, &upload.key, &upload.id.to_string()).await?;
                }
            }
        }
        // An event is settled by its manifest, which goes below if its bucket is gone.
        self.settle_all().await?;
        let mut names = BlobNames::under(BLOB_ROOT.into());
        let mut buckets = HashMap::<Uuid, Option<Arc<Bucket>>>::new();
        while let Some(name) = names.next(self).await? {
            let [_, kind, bucket_id, rest] = Vec::from_iter(name.splitn(4, '/'))[..] else { continue };
            let Ok(id) = bucket_id.parse() else { continue };
            let find_bucket = || self.buckets.list("").into_iter().find(|bucket| bucket.id == id);
            match buckets.entry(id).or_insert_with(find_bucket) {
                None => self.blobs().delete(&name).await?,
                Some(bucket) if kind == DATA => self.delete_if_unreferenced(bucket, &name, rest).await?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    pub(crate) async fn expire_objects(&self, bucket: &Bucket) -> Result<()> {
        if bucket.rules.is_empty() {
            return Ok(());
        }
        let mut names = BlobNames::under(bucket.manifest_name(""));
        while let Some(name) = names.next(self).await? {
            let key = &name[names.prefix.len()..];
            let _lock = self.lock(key).await;
            // The rules may have changed since the loop began.
            let Some(bucket) = self.buckets.get(&bucket.name).filter(|current| current.id == bucket.id) else { break };
            let object = self.read_json::<Object>(&name).await?;
            if object.is_some_and(|object| bucket.has_expired(&object, &self.node.clock)) {
                self.replace(&bucket, key, None, Precondition::None, Change::EXPIRY).await?;
            }
        }
        Ok(())
    }

    /// Deletes a data blob, unless an object or an upload lists it, or a request is using it.
    async fn delete_if_unreferenced(&self, bucket: &Bucket, name: &str, id_and_key: &str) -> Result<()> {
        let Some((Ok(id), key)) = id_and_key.split_once('/').map(|(id, key)| (id.parse::<Uuid>(), key)) else {
            return Ok(());
        };
        let _lock = self.lock(key).await;
        let object = self.read_json::<Object>(&bucket.manifest_name(key)).await?;
        if object.is_some_and(|object| object.has_blob(id)) || self.in_use.has(id) {
            return Ok(());
        }
        let uploads = self.uploads_under(&bucket.uploads_prefix(key)).await?;
        if !uploads.iter().flat_map(|upload| upload.parts.values()).any(|part| part.blob.id == id) {
            self.blobs().delete(name).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use base::Timestamp;
    use futures_util::TryStreamExt;

    use super::*;
    use crate::{
        Rule,
        definitions::Metadata,
        testing::{DAY_MS, NOON},
    };

    impl S3 {
        async fn start_with_part(&self, key: &str) {
            let id = self.start_upload(&self.caller(), "b", key, Metadata::default()).await.unwrap();
            self.put_part(self.data(key, "part").await.unwrap(), &id.to_string(), 1).await.unwrap();
        }

        async fn data_blobs_after_cleanup(&self) -> usize {
            self.clean_up().await.unwrap();
            self.blobs().list("payloads/contents/").await.unwrap().len()
        }
    }

    #[tokio::test]
    async fn data_stays_while_something_lists_reads_or_writes_it() {
        let s3 = S3::with_bucket().await;
        s3.put("k", "old").await.unwrap();
        let (.., reader) = s3.open_object(&s3.caller(), "b", "k").await.unwrap();
        s3.put("k", "new").await.unwrap();
        s3.start_with_part("k").await;
        let staged = s3.data("k", "cut short").await.unwrap();
        assert_eq!(s3.data_blobs_after_cleanup().await, 4);
        assert_eq!(reader.stream(0..3).try_collect::<Vec<_>>().await.unwrap(), ["old"]);
        drop(staged);
        assert_eq!(s3.data_blobs_after_cleanup().await, 2);

        s3.delete("k").await.unwrap();
        s3.delete_bucket(&s3.caller(), "b").await.unwrap();
        s3.clean_up().await.unwrap();
        assert_eq!(s3.blobs().list("payloads/").await.unwrap(), []);
    }

    #[tokio::test]
    async fn a_rule_expires_objects_and_uploads_at_the_midnight_after_their_days() {
        let s3 = S3::with_bucket().await;
        let rule =
            Rule { is_enabled: true, prefix: "tmp/".into(), days: Some(1), upload_days: Some(2), ..Rule::default() };
        s3.set_lifecycle(&s3.caller(), "b", vec![rule]).await.unwrap();
        s3.put("tmp/a", "goes").await.unwrap();
        s3.put("kept", "stays").await.unwrap();
        s3.start_with_part("tmp/b").await;
        for (hours, blobs) in [(35, 3), (36, 2), (59, 2), (60, 1)] {
            s3.node.clock.observe(Timestamp(NOON + hours * DAY_MS / 24));
            assert_eq!(s3.open_object(&s3.caller(), "b", "tmp/a").await.is_ok(), hours < 36);
            assert_eq!(s3.data_blobs_after_cleanup().await, blobs, "after {hours} hours");
        }
    }
}
