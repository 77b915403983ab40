//! Buckets as the destinations of a stream's failures.

use auth::Caller;
use base::Error;
use bytes::Bytes;
use delivery::{Address, Destination, KEY_ATTRIBUTE, Recipient};
use queue::{Draft, QueueName};
use uuid::Uuid;

use crate::{
    Precondition, S3,
    definitions::{
        Metadata,
        event::{EventKind, Requester},
    },
};

/// A mapping's objects have keys that start like this.
const SAMPLE_KEY: &str = "aws/lambda/";

fn bucket_in(to: &Address) -> &str {
    match to {
        Address::Local(Destination::Bucket(bucket)) => &bucket.name,
        other => unreachable!("S3 is given only buckets, and not {other:?}"),
    }
}

#[async_trait::async_trait]
impl Recipient for S3 {
    fn has(&self, to: &Address) -> bool {
        self.buckets.get(bucket_in(to)).is_some()
    }

    fn admits(&self, caller: &Caller, to: &Address) -> bool {
        self.buckets.get(bucket_in(to)).is_some_and(|bucket| bucket.allows(caller, "s3:PutObject", SAMPLE_KEY))
    }

    fn queues(&self, _: &Address) -> Vec<QueueName> {
        Vec::new()
    }

    async fn accept(
        &self,
        caller: &Caller,
        to: &Address,
        drafts: Vec<Draft>,
    ) -> broker::Result<Vec<broker::Result<Uuid>>> {
        let mut stored = Vec::new();
        for draft in drafts {
            stored.push(self.put_draft(caller, bucket_in(to), draft).await.map_err(Into::into));
        }
        Ok(stored)
    }
}

impl S3 {
    async fn put_draft(&self, caller: &Caller, bucket: &str, draft: Draft) -> base::Result<Uuid> {
        let key = draft.attributes.checked().flatten().find(|it| it.name == KEY_ATTRIBUTE);
        let key = key.ok_or_else(|| Error::invalid("It has no key."))?.value.to_text().into_owned();
        let bucket = self.writable(caller, bucket, &key, &Metadata::default())?;
        let data = self.stage(bucket, &key, futures_util::stream::iter([Ok(Bytes::from(draft.body))])).await?;
        let by = Requester { caller, request_id: cluster::new_id(), first_event: None, trace_header: None };
        self.put_object(data, Metadata::default(), None, Precondition::None, by.change(EventKind::Put)).await?;
        Ok(by.request_id)
    }
}
