//! The operations on a bucket itself.

use base::Result;
use serde_json::json;

use super::tagging::tags_from_wire;
use crate::{
    S3,
    api::{Call, errors::not_implemented, model::*},
    definitions::{Setting, Settings},
};

pub async fn create_bucket(s3: &S3, call: &Call<'_>, input: CreateBucketRequest) -> Result<CreateBucketOutput> {
    if input.object_lock_enabled_for_bucket == Some(true) || input.acl.is_some_and(|acl| acl != "private") {
        return Err(not_implemented("yukue's buckets are private, and have no object lock."));
    }
    let CreateBucketConfiguration { location_constraint, tags } = input.create_bucket_configuration.unwrap_or_default();
    let region = location_constraint.as_deref().unwrap_or(call.region);
    let mut settings = Settings::default();
    if let Some(ownership) = input.object_ownership {
        settings.set(Setting::Ownership, json!({ "Rules": [{ "ObjectOwnership": ownership.as_str() }] }))?;
    }
    s3.create_bucket(&call.caller, &input.bucket, region, tags_from_wire(tags.unwrap_or_default())?, settings).await?;
    Ok(CreateBucketOutput { location: Some(format!("/{}", input.bucket)) })
}

pub async fn head_bucket(s3: &S3, call: &Call<'_>, input: HeadBucketRequest) -> Result<HeadBucketOutput> {
    let bucket = s3.bucket(&call.caller, "s3:ListBucket", &input.bucket, None)?;
    Ok(HeadBucketOutput { bucket_region: Some(bucket.region.clone()) })
}

pub async fn get_bucket_location(
    s3: &S3,
    call: &Call<'_>,
    input: GetBucketLocationRequest,
) -> Result<GetBucketLocationOutput> {
    let bucket = s3.bucket(&call.caller, "s3:GetBucketLocation", &input.bucket, None)?;
    // AWS gives an empty element for us-east-1.
    let location = if bucket.region == "us-east-1" { "" } else { &bucket.region };
    Ok(GetBucketLocationOutput { location_constraint: Some(location.into()) })
}

pub async fn delete_bucket(s3: &S3, call: &Call<'_>, input: DeleteBucketRequest) -> Result<()> {
    s3.delete_bucket(&call.caller, &input.bucket).await
}
