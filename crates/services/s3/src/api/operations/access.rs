//! The operations on a bucket's policy, and on ACLs, of which there is only the private one.

use base::Result;
use cluster::link;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use sha2::{Digest, Sha256};

use super::objects::refuse_version;
use crate::{
    S3,
    api::{Call, errors::not_implemented, model::*},
    definitions::bucket_policy,
};

pub async fn put_bucket_policy(s3: &S3, call: &Call<'_>, input: PutBucketPolicyRequest) -> Result<()> {
    call.extras.lock().await.status = Some(hyper::StatusCode::NO_CONTENT);
    s3.set_policy(&call.caller, &input.bucket, bucket_policy::parse(&input.policy)).await
}

pub async fn get_bucket_policy(
    s3: &S3,
    call: &Call<'_>,
    input: GetBucketPolicyRequest,
) -> Result<GetBucketPolicyOutput> {
    let policy = s3.policy(&call.caller, "s3:GetBucketPolicy", &input.bucket)?;
    call.extras.lock().await.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(GetBucketPolicyOutput { policy: Some(policy.to_string().into()) })
}

pub async fn delete_bucket_policy(s3: &S3, call: &Call<'_>, input: DeleteBucketPolicyRequest) -> Result<()> {
    s3.delete_policy(&call.caller, &input.bucket).await
}

pub async fn get_bucket_policy_status(
    s3: &S3,
    call: &Call<'_>,
    input: GetBucketPolicyStatusRequest,
) -> Result<GetBucketPolicyStatusOutput> {
    let is_public = bucket_policy::is_public(&s3.policy(&call.caller, "s3:GetBucketPolicyStatus", &input.bucket)?);
    Ok(GetBucketPolicyStatusOutput { policy_status: Some(PolicyStatus { is_public: Some(is_public) }) })
}

pub async fn get_bucket_acl(s3: &S3, call: &Call<'_>, input: GetBucketAclRequest) -> Result<()> {
    s3.bucket(&call.caller, "s3:GetBucketAcl", &input.bucket, None)?;
    reply_with_private_acl(s3, call).await;
    Ok(())
}

pub async fn get_object_acl(s3: &S3, call: &Call<'_>, input: GetObjectAclRequest) -> Result<()> {
    let bucket = s3.bucket(&call.caller, "s3:GetObjectAcl", &input.bucket, Some(&input.key))?;
    refuse_version(input.version_id.as_deref())?;
    s3.object(&bucket, &input.key).await?;
    reply_with_private_acl(s3, call).await;
    Ok(())
}

pub async fn put_bucket_acl(s3: &S3, call: &Call<'_>, input: PutBucketAclRequest) -> Result<()> {
    s3.bucket(&call.caller, "s3:PutBucketAcl", &input.bucket, None)?;
    check_private(s3, call, input.acl, input.access_control_policy)
}

pub async fn put_object_acl(s3: &S3, call: &Call<'_>, input: PutObjectAclRequest) -> Result<()> {
    let bucket = s3.bucket(&call.caller, "s3:PutObjectAcl", &input.bucket, Some(&input.key))?;
    refuse_version(input.version_id.as_deref())?;
    s3.object(&bucket, &input.key).await?;
    check_private(s3, call, input.acl, input.access_control_policy)
}

/// Returns the account's canonical user id, which has 64 hexadecimal digits on AWS.
fn owner_id(s3: &S3) -> String {
    hex::encode(Sha256::digest(s3.node.account.id()))
}

/// The XML is written here, since a grantee's type is an attribute, and the generated types have none.
async fn reply_with_private_acl(s3: &S3, call: &Call<'_>) {
    let id = owner_id(s3);
    let xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?><AccessControlPolicy xmlns=\"{}\"><Owner><ID>{id}</ID></Owner>\
         <AccessControlList><Grant><Grantee xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" \
         xsi:type=\"CanonicalUser\"><ID>{id}</ID></Grantee><Permission>FULL_CONTROL</Permission></Grant>\
         </AccessControlList></AccessControlPolicy>",
        API.xml_namespace
    );
    let mut extras = call.extras.lock().await;
    extras.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
    extras.body = Some(link::boxed_body(Full::new(xml.into())));
}

/// Refuses an ACL that grants anything to another than the owner.
fn check_private(s3: &S3, call: &Call<'_>, canned: Option<String>, written: Option<AccessControlPolicy>) -> Result<()> {
    let is_owner = |grant: &Grant| grant.grantee.as_ref().is_some_and(|grantee| grantee.id == Some(owner_id(s3)));
    let has_grant_header = call.request.headers.keys().any(|name| name.as_str().starts_with("x-amz-grant-"));
    if canned.is_none() && written.is_none() && !has_grant_header {
        return Err(base::Error::coded("MissingSecurityHeader", "Your request was missing a required header"));
    }
    let is_private = canned.is_none_or(|acl| acl == "private" || acl.starts_with("bucket-owner-"))
        && written.and_then(|acl| acl.grants).unwrap_or_default().iter().all(is_owner)
        && !has_grant_header;
    if is_private { Ok(()) } else { Err(not_implemented("yukue's only ACL is private. Use a bucket policy.")) }
}
