//! The operations on the tags of buckets and objects.

use base::{Result, Tags};

use super::objects::refuse_version;
use crate::{
    S3,
    api::{Call, model::*},
    definitions::tags,
};

pub(super) fn tags_from_wire(tags: Vec<Tag>) -> Result<Tags> {
    tags::parse(tags.into_iter().map(|tag| (tag.key, tag.value)))
}

fn to_wire(tags: Tags) -> Vec<Tag> {
    tags.into_iter().map(|(key, value)| Tag { key, value }).collect()
}

pub async fn put_bucket_tagging(s3: &S3, call: &Call<'_>, input: PutBucketTaggingRequest) -> Result<()> {
    call.extras.lock().await.status = Some(hyper::StatusCode::NO_CONTENT);
    s3.set_bucket_tags(&call.caller, &input.bucket, tags_from_wire(input.tagging.tag_set)?).await
}

pub async fn get_bucket_tagging(
    s3: &S3,
    call: &Call<'_>,
    input: GetBucketTaggingRequest,
) -> Result<GetBucketTaggingOutput> {
    let bucket = s3.bucket(&call.caller, "s3:GetBucketTagging", &input.bucket, None)?;
    if bucket.tags.is_empty() {
        return Err(errors::NO_SUCH_TAG_SET.error("The TagSet does not exist"));
    }
    Ok(GetBucketTaggingOutput { tag_set: to_wire(bucket.tags.clone()) })
}

pub async fn delete_bucket_tagging(s3: &S3, call: &Call<'_>, input: DeleteBucketTaggingRequest) -> Result<()> {
    s3.set_bucket_tags(&call.caller, &input.bucket, Tags::new()).await
}

pub async fn put_object_tagging(s3: &S3, call: &Call<'_>, input: PutObjectTaggingRequest) -> Result<()> {
    refuse_version(input.version_id.as_deref())?;
    s3.set_object_tags(call.requester(), &input.bucket, &input.key, Some(tags_from_wire(input.tagging.tag_set)?)).await
}

pub async fn get_object_tagging(
    s3: &S3,
    call: &Call<'_>,
    input: GetObjectTaggingRequest,
) -> Result<GetObjectTaggingOutput> {
    refuse_version(input.version_id.as_deref())?;
    let bucket = s3.bucket(&call.caller, "s3:GetObjectTagging", &input.bucket, Some(&input.key))?;
    Ok(GetObjectTaggingOutput { tag_set: to_wire(s3.object(&bucket, &input.key).await?.tags) })
}

pub async fn delete_object_tagging(s3: &S3, call: &Call<'_>, input: DeleteObjectTaggingRequest) -> Result<()> {
    refuse_version(input.version_id.as_deref())?;
    s3.set_object_tags(call.requester(), &input.bucket, &input.key, None).await
}
