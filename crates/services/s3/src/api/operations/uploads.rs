//! The operations that start, fill and end a multipart upload.

use base::Result;

use super::objects::stage_body;
use crate::{
    S3,
    api::{
        Call, checksum,
        conditions::{precondition, quoted, unquoted},
        errors::not_implemented,
        headers,
        model::*,
    },
};

pub async fn create_multipart_upload(
    s3: &S3,
    call: &Call<'_>,
    input: CreateMultipartUploadRequest,
) -> Result<CreateMultipartUploadOutput> {
    let metadata = headers::metadata(call.request)?;
    let id = s3.start_upload(&call.caller, &input.bucket, &input.key, metadata).await?;
    Ok(CreateMultipartUploadOutput {
        bucket: Some(input.bucket),
        key: Some(input.key),
        upload_id: Some(id.to_string()),
        checksum_algorithm: input.checksum_algorithm,
    })
}

pub async fn upload_part(s3: &S3, call: &Call<'_>, input: UploadPartRequest) -> Result<UploadPartOutput> {
    let bucket = s3.writable_upload(&call.caller, &input.bucket, &input.key, &input.upload_id).await?;
    let (data, _) = stage_body(s3, call, bucket, &input.key).await?;
    let e_tag = quoted(&hex::encode(data.md5));
    s3.put_part(data, &input.upload_id, input.part_number).await?;
    Ok(UploadPartOutput { e_tag })
}

pub async fn complete_multipart_upload(
    s3: &S3,
    call: &Call<'_>,
    input: CompleteMultipartUploadRequest,
) -> Result<CompleteMultipartUploadOutput> {
    let CompleteMultipartUploadRequest { bucket, key, upload_id, multipart_upload, if_match, if_none_match } = input;
    let body = multipart_upload.ok_or_else(|| errors::MALFORMED_XML.error("The request must list the parts."))?;
    if checksum::header_in(&call.request.headers).is_some() {
        return Err(not_implemented("yukue checks the checksum of each part, and takes none for the whole upload."));
    }
    let mut listed = Vec::new();
    for CompletedPart { part_number, e_tag } in body.parts.unwrap_or_default() {
        listed.push((part_number.unwrap_or(0), unquoted(&e_tag.unwrap_or_default()).to_owned()));
    }
    let precondition = precondition(if_match.as_deref(), if_none_match.as_deref())?;
    let object = s3.complete_upload(call.requester(), &bucket, &key, &upload_id, &listed, precondition).await?;
    Ok(CompleteMultipartUploadOutput {
        location: Some(format!("/{bucket}/{key}")),
        bucket: Some(bucket),
        key: Some(key),
        e_tag: quoted(&object.etag),
    })
}

pub async fn abort_multipart_upload(s3: &S3, call: &Call<'_>, input: AbortMultipartUploadRequest) -> Result<()> {
    s3.abort_upload(&call.caller, &input.bucket, &input.key, &input.upload_id).await
}
