//! The operations that copy an object, or a range of one, on the server. The data is streamed, as an upload's is.

use std::{ops::Range, sync::Arc};

use base::{Error, Result};
use futures_util::TryStreamExt;
use percent_encoding::percent_decode_str;
use service::body::{BodyKind, Direction};

use super::objects::refuse_version;
use crate::{
    Bucket, Object, Precondition, Reader, S3,
    api::{
        Call,
        checksum::{self, Hasher},
        conditions::{ReadConditions, precondition, quoted},
        headers,
        model::*,
        range::ByteRange,
        request_body::slow_down,
    },
    calls::StagedData,
    definitions::{Part, event::EventKind},
};

/// With one of these headers, AWS takes a copy of an object onto itself for a change.
const CHANGES: [&str; 4] = [
    "x-amz-storage-class",
    "x-amz-server-side-encryption",
    "x-amz-website-redirect-location",
    "x-amz-checksum-algorithm",
];

/// Opens the object that `x-amz-copy-source` names, as `BUCKET/KEY`.
async fn open_source(
    s3: &S3,
    call: &Call<'_>,
    source: &str,
    conditions: ReadConditions,
) -> Result<(Arc<Bucket>, Object, Reader)> {
    let (path, version) = source.split_once("?versionId=").map_or((source, None), |(path, id)| (path, Some(id)));
    refuse_version(version)?;
    let path = percent_decode_str(path).decode_utf8().unwrap_or_default();
    let named = path.strip_prefix('/').unwrap_or(&path).split_once('/').filter(|(_, key)| !key.is_empty());
    let why = "Copy Source must mention the source bucket and key: sourcebucket/sourcekey";
    let (bucket, key) = named.ok_or_else(|| errors::INVALID_ARGUMENT.error(why))?;
    let (bucket, object, reader) = s3.open_object(&call.caller, bucket, key).await?;
    // A copy has no answer "Not Modified".
    conditions.check(&object).map_err(|_| Precondition::failed())?;
    Ok((bucket, object, reader))
}

async fn stage_copy(
    s3: &S3,
    call: &Call<'_>,
    (bucket, key): (Arc<Bucket>, &str),
    (reader, range): (Reader, Range<u64>),
    mut hasher: Option<&mut Hasher>,
) -> Result<StagedData> {
    let _share = call.budget.admit(BodyKind::Object, (range.end - range.start) as usize).await.map_err(slow_down)?;
    let hashed = reader.stream(range).inspect_ok(|bytes| hasher.iter_mut().for_each(|hasher| hasher.update(bytes)));
    let paced = hashed.map_err(Error::from).and_then(async |bytes| {
        call.budget.pace.wait(Direction::Up, bytes.len()).await;
        Ok(bytes)
    });
    s3.stage(bucket, key, paced).await
}

pub async fn copy_object(s3: &S3, call: &Call<'_>, input: CopyObjectRequest) -> Result<CopyObjectOutput> {
    let precondition = precondition(input.if_match.as_deref(), input.if_none_match.as_deref())?;
    let conditions = ReadConditions::new(
        input.copy_source_if_match.as_deref(),
        input.copy_source_if_none_match.as_deref(),
        input.copy_source_if_unmodified_since,
        input.copy_source_if_modified_since,
    )?;
    let checksum_name = input.checksum_algorithm.as_deref().map(checksum::header_for);
    let mut hasher = checksum_name.as_deref().map(Hasher::for_header).transpose()?;
    let mut metadata = headers::metadata(call.request)?;
    let (source_bucket, source, reader) = open_source(s3, call, &input.copy_source, conditions).await?;
    let size = source.size();

    let keeps_headers = input.metadata_directive != Some(MetadataDirective::Replace);
    if keeps_headers {
        metadata.headers = source.headers;
    }
    if input.tagging_directive != Some(TaggingDirective::Replace) {
        if !source.tags.is_empty() {
            s3.bucket(&call.caller, "s3:GetObjectTagging", &source_bucket.name, Some(&source.key))?;
        }
        metadata.tags = source.tags;
    }
    let bucket = s3.writable(&call.caller, &input.bucket, &input.key, &metadata)?;
    let changes_nothing = keeps_headers && !CHANGES.iter().any(|name| call.request.headers.contains_key(*name));
    if bucket.name == source_bucket.name && input.key == source.key && changes_nothing {
        return Err(errors::INVALID_REQUEST.error(
            "This copy request is illegal because it is trying to copy an object to itself without changing the \
             object's metadata, storage class, website redirect location or encryption attributes.",
        ));
    }

    let data = stage_copy(s3, call, (bucket, &input.key), (reader, 0..size), hasher.as_mut()).await?;
    let checksum = checksum_name.zip(hasher.map(Hasher::finish)).or(source.checksum);
    let object =
        s3.put_object(data, metadata, checksum, precondition, call.requester().change(EventKind::Copy)).await?;
    let checksum = |algorithm| {
        object.checksum.clone().filter(|(name, _)| *name == checksum::header_for(algorithm)).map(|(_, value)| value)
    };
    let result = CopyObjectResult {
        e_tag: quoted(&object.etag),
        last_modified: Some(object.modified_at),
        checksum_crc32: checksum("CRC32"),
        checksum_crc32_c: checksum("CRC32C"),
        checksum_crc64_nvme: checksum("CRC64NVME"),
        checksum_sha1: checksum("SHA1"),
        checksum_sha256: checksum("SHA256"),
    };
    Ok(CopyObjectOutput { copy_object_result: Some(result) })
}

pub async fn upload_part_copy(s3: &S3, call: &Call<'_>, input: UploadPartCopyRequest) -> Result<UploadPartCopyOutput> {
    let conditions = ReadConditions::new(
        input.copy_source_if_match.as_deref(),
        input.copy_source_if_none_match.as_deref(),
        input.copy_source_if_unmodified_since,
        input.copy_source_if_modified_since,
    )?;
    let (_, source, reader) = open_source(s3, call, &input.copy_source, conditions).await?;
    let bucket = s3.writable_upload(&call.caller, &input.bucket, &input.key, &input.upload_id).await?;
    Part::check_number(input.part_number)?;
    let size = source.size();
    let range = match input.copy_source_range.as_deref().map(ByteRange::parse).transpose()? {
        None => 0..size,
        Some(ByteRange::Between { first, last }) if last < size => first..last + 1,
        Some(_) => {
            let why = format!("Range specified is not valid for source object of size: {size}");
            return Err(errors::INVALID_ARGUMENT.error(why));
        }
    };
    let data = stage_copy(s3, call, (bucket, &input.key), (reader, range), None).await?;
    let result = CopyPartResult { e_tag: quoted(&hex::encode(data.md5)), last_modified: Some(s3.node.clock.now()) };
    s3.put_part(data, &input.upload_id, input.part_number).await?;
    Ok(UploadPartCopyOutput { copy_part_result: Some(result) })
}
