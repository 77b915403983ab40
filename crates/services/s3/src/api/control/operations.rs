//! One function for each operation.

use auth::Caller;
use base::{Arn, Error, Result, TagChange};

use super::model::*;
use crate::{S3, definitions::tags};

fn bucket_in(arn: &str) -> Result<&str> {
    let parsed = Arn::parse(arn).filter(|arn| arn.service == "s3" && !arn.resource.contains('/'));
    parsed.map(|arn| arn.resource).ok_or_else(|| Error::coded("InvalidArgument", "The ARN is not that of a bucket."))
}

pub async fn list_tags_for_resource(
    s3: &S3,
    caller: &Caller,
    input: ListTagsForResourceRequest,
) -> Result<ListTagsForResourceResult> {
    let bucket = s3.bucket(caller, "s3:ListTagsForResource", bucket_in(&input.resource_arn)?, None)?;
    let tags = bucket.tags.clone().into_iter().map(|(key, value)| Tag { key, value });
    Ok(ListTagsForResourceResult { tags: Some(tags.collect()) })
}

pub async fn tag_resource(s3: &S3, caller: &Caller, input: TagResourceRequest) -> Result<()> {
    let tags = tags::parse(input.tags.into_iter().map(|tag| (tag.key, tag.value)))?;
    let change = TagChange::Add(tags.into_iter().map(Into::into).collect());
    s3.change_bucket_tags(caller, bucket_in(&input.resource_arn)?, change).await
}

pub async fn untag_resource(s3: &S3, caller: &Caller, input: UntagResourceRequest) -> Result<()> {
    s3.change_bucket_tags(caller, bucket_in(&input.resource_arn)?, TagChange::Remove(input.tag_keys)).await
}
