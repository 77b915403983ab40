//! The operations that write, read and delete objects.

use std::{ops::Range, sync::Arc};

use aws_protocol::ApiError;
use base::{Error, Result};
use cluster::link;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::StreamBody;
use hyper::{StatusCode, body::Frame};
use service::body::Direction;

use crate::{
    Bucket, Precondition, Reader, S3,
    api::{
        Call, api_error,
        conditions::{ReadConditions, precondition, quoted, unquoted},
        errors::not_implemented,
        headers,
        model::{self, *},
        range::ByteRange,
    },
    calls::StagedData,
    definitions::{Checksum, event::EventKind},
};

const MAX_DELETES: usize = 1000;
/// This many deletions of one request share their commits.
const DELETES_AT_ONCE: usize = 64;

/// An object's only version is called `null`.
pub(super) fn refuse_version(id: Option<&str>) -> Result<()> {
    if id.is_some_and(|id| id != "null") { Err(no_versions()) } else { Ok(()) }
}

fn no_versions() -> Error {
    not_implemented("yukue keeps no versions of an object, and reads it by range, not by part.")
}

/// Stores the request's body, and adds its checksum to the reply.
pub(super) async fn stage_body(
    s3: &S3,
    call: &Call<'_>,
    bucket: Arc<Bucket>,
    key: &str,
) -> Result<(StagedData, Option<Checksum>)> {
    let mut body = call.body.lock().await;
    let parts = body.stream(call.budget).and_then(async |bytes| {
        call.budget.pace.wait(Direction::Up, bytes.len()).await;
        Ok(bytes)
    });
    let data = s3.stage(bucket, key, parts).await?;
    match body.check_md5(&data.md5) {
        Ok(checksum) => {
            call.extras.lock().await.headers.extend(headers::of_checksum(checksum.as_ref()));
            Ok((data, checksum))
        }
        Err(error) => {
            s3.discard(data).await;
            Err(error)
        }
    }
}

pub async fn put_object(s3: &S3, call: &Call<'_>, input: PutObjectRequest) -> Result<PutObjectOutput> {
    let metadata = headers::metadata(call.request)?;
    let precondition = precondition(input.if_match.as_deref(), input.if_none_match.as_deref())?;
    let bucket = s3.writable(&call.caller, &input.bucket, &input.key, &metadata)?;
    let (data, checksum) = stage_body(s3, call, bucket, &input.key).await?;
    let object = s3.put_object(data, metadata, checksum, precondition, call.requester().change(EventKind::Put)).await?;
    Ok(PutObjectOutput { e_tag: quoted(&object.etag) })
}

/// Does what `GetObject` and `HeadObject` share. Returns the output, the object's reader, and the bytes to read.
async fn open(s3: &S3, call: &Call<'_>, input: GetObjectRequest) -> Result<(GetObjectOutput, Reader, Range<u64>)> {
    let conditions = ReadConditions::new(
        input.if_match.as_deref(),
        input.if_none_match.as_deref(),
        input.if_unmodified_since,
        input.if_modified_since,
    )?;
    let requested = input.range.as_deref().map(ByteRange::parse).transpose()?;
    let (bucket, object, reader) = s3.open_object(&call.caller, &input.bucket, &input.key).await?;
    refuse_version(input.version_id.as_deref())?;
    if input.part_number.is_some() {
        return Err(no_versions());
    }
    conditions.check(&object)?;
    let size = object.size();
    let partial = requested.map(|range| range.within(size)).transpose()?.flatten();

    let checksum = object.checksum.as_ref().filter(|_| input.checksum_mode.is_some() && partial.is_none());
    let mut extras = call.extras.lock().await;
    extras.headers = headers::of_object(&object, call.request.uri.query().unwrap_or_default())?;
    extras.headers.extend(headers::of_checksum(checksum));
    if !object.tags.is_empty() && bucket.allows(&call.caller, "s3:GetObjectTagging", &object.key) {
        extras.headers.insert("x-amz-tagging-count", object.tags.len().into());
    }
    let range = partial.clone().unwrap_or(0..size);
    let output = GetObjectOutput {
        accept_ranges: Some("bytes".into()),
        content_length: Some((range.end - range.start) as i64),
        content_range: partial.map(|range| format!("bytes {}-{}/{size}", range.start, range.end - 1)),
        e_tag: quoted(&object.etag),
        expiration: s3.expiry(&bucket, &object).map(|(at, rule_id)| headers::expiration(at, &rule_id)),
        last_modified: Some(object.modified_at),
    };
    Ok((output, reader, range))
}

pub async fn get_object(s3: &S3, call: &Call<'_>, input: GetObjectRequest) -> Result<GetObjectOutput> {
    let (output, reader, range) = open(s3, call, input).await?;
    let mut extras = call.extras.lock().await;
    extras.status = output.content_range.is_some().then_some(StatusCode::PARTIAL_CONTENT);
    let pace = call.budget.pace.clone();
    let frames = reader.stream(range).and_then(move |bytes| {
        let pace = pace.clone();
        async move {
            pace.wait(Direction::Down, bytes.len()).await;
            Ok(Frame::data(bytes))
        }
    });
    extras.body = Some(link::boxed_body(StreamBody::new(frames)));
    Ok(output)
}

pub async fn head_object(s3: &S3, call: &Call<'_>, input: HeadObjectRequest) -> Result<HeadObjectOutput> {
    let input = GetObjectRequest {
        bucket: input.bucket,
        key: input.key,
        if_match: input.if_match,
        if_none_match: input.if_none_match,
        if_modified_since: input.if_modified_since,
        if_unmodified_since: input.if_unmodified_since,
        range: input.range,
        version_id: input.version_id,
        part_number: input.part_number,
        checksum_mode: input.checksum_mode,
        response_expires: input.response_expires,
    };
    let (output, ..) = open(s3, call, input).await?;
    let GetObjectOutput { accept_ranges, content_length, content_range, e_tag, expiration, last_modified } = output;
    Ok(HeadObjectOutput { accept_ranges, content_length, content_range, e_tag, expiration, last_modified })
}

pub async fn delete_object(s3: &S3, call: &Call<'_>, input: DeleteObjectRequest) -> Result<()> {
    refuse_version(input.version_id.as_deref())?;
    s3.delete_object(call.requester(), &input.bucket, &input.key, precondition(input.if_match.as_deref(), None)?).await
}

pub async fn delete_objects(s3: &S3, call: &Call<'_>, input: DeleteObjectsRequest) -> Result<DeleteObjectsOutput> {
    if !(1..=MAX_DELETES).contains(&input.delete.objects.len()) {
        return Err(errors::MALFORMED_XML.error(format!("A request can delete 1 to {MAX_DELETES} objects.")));
    }
    let mut deletions = Vec::new();
    for ObjectIdentifier { key, version_id, e_tag } in &input.delete.objects {
        let precondition =
            e_tag.as_ref().map_or(Precondition::None, |it| Precondition::Present(Some(unquoted(it).into())));
        let bucket = &input.bucket;
        deletions.push(async move {
            refuse_version(version_id.as_deref())?;
            s3.delete_object(call.requester(), bucket, key, precondition).await
        });
    }
    let outcomes: Vec<Result<()>> = stream::iter(deletions).buffered(DELETES_AT_ONCE).collect().await;
    let mut deleted = Vec::new();
    let mut failed = Vec::new();
    for (ObjectIdentifier { key, version_id, .. }, outcome) in input.delete.objects.into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => deleted.push(DeletedObject { key: Some(key), version_id }),
            Err(error @ Error::Coded { code: "NoSuchBucket", .. }) => return Err(error),
            Err(error) => {
                let ApiError { code, message, .. } = api_error(error);
                failed.push(model::Error {
                    code: Some(code.into()),
                    message: Some(message),
                    key: Some(key),
                    version_id,
                });
            }
        }
    }
    Ok(DeleteObjectsOutput { deleted: (input.delete.quiet != Some(true)).then_some(deleted), errors: Some(failed) })
}
