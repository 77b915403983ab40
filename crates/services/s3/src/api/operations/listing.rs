//! The operations that list buckets, objects, multipart uploads and their parts.

use base::Result;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    ListOptions, Page, S3,
    api::{Call, conditions::quoted, model::*},
};

const MAX_PAGE: i64 = 1000;
const MAX_BUCKETS_PAGE: i64 = 10_000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

fn page_size(requested: Option<i64>) -> usize {
    requested.unwrap_or(MAX_PAGE).clamp(0, MAX_PAGE) as usize
}

/// A continuation token is the last name of the page before.
fn name_in(token: &str) -> Result<String> {
    let name = URL_SAFE_NO_PAD.decode(token).ok().and_then(|name| String::from_utf8(name).ok());
    name.ok_or_else(|| errors::INVALID_ARGUMENT.error("The continuation token provided is incorrect"))
}

/// Writes the names in a listing. They are percent-encoded under `encoding-type=url`, which boto3 always asks for.
struct NameEncoding {
    is_url: bool,
}

impl NameEncoding {
    fn of(encoding_type: &Option<String>) -> Self {
        Self { is_url: encoding_type.is_some() }
    }

    fn encode(&self, name: &str) -> String {
        if self.is_url { utf8_percent_encode(name, ESCAPED).to_string() } else { name.into() }
    }

    fn common_prefixes(&self, prefixes: &[String]) -> Vec<CommonPrefix> {
        prefixes.iter().map(|prefix| CommonPrefix { prefix: Some(self.encode(prefix)) }).collect()
    }

    fn contents(&self, page: &Page) -> Vec<Object> {
        let describe = |object: &crate::Object| Object {
            key: Some(self.encode(&object.key)),
            size: Some(object.size() as i64),
            e_tag: quoted(&object.etag),
            last_modified: Some(object.modified_at),
            storage_class: Some("STANDARD".into()),
        };
        page.objects.iter().map(describe).collect()
    }
}

pub async fn list_buckets(s3: &S3, call: &Call<'_>, input: ListBucketsRequest) -> Result<ListBucketsOutput> {
    let mut buckets = s3.list_buckets(&call.caller)?;
    let limit = input.max_buckets.unwrap_or(MAX_BUCKETS_PAGE);
    if !(1..=MAX_BUCKETS_PAGE).contains(&limit) {
        return Err(errors::INVALID_ARGUMENT.error(format!("max-buckets must be from 1 to {MAX_BUCKETS_PAGE}.")));
    }
    let after = name_in(input.continuation_token.as_deref().unwrap_or_default())?;
    buckets.retain(|bucket| {
        bucket.name > after
            && bucket.name.starts_with(input.prefix.as_deref().unwrap_or_default())
            && input.bucket_region.as_ref().is_none_or(|region| *region == bucket.region)
    });
    let has_more = buckets.len() > limit as usize;
    buckets.truncate(limit as usize);
    let described = buckets.iter().map(|bucket| Bucket {
        name: Some(bucket.name.clone()),
        bucket_region: Some(bucket.region.clone()),
        creation_date: Some(bucket.created_at),
    });
    Ok(ListBucketsOutput {
        buckets: Some(described.collect()),
        prefix: input.prefix,
        continuation_token: buckets.last().filter(|_| has_more).map(|last| URL_SAFE_NO_PAD.encode(&last.name)),
    })
}

pub async fn list_objects(s3: &S3, call: &Call<'_>, input: ListObjectsRequest) -> Result<ListObjectsOutput> {
    let options = ListOptions {
        prefix: input.prefix.as_deref().unwrap_or_default(),
        delimiter: input.delimiter.as_deref(),
        after: input.marker.as_deref().unwrap_or_default(),
        limit: page_size(input.max_keys),
    };
    let page = s3.list_objects(&call.caller, &input.bucket, &options).await?;
    let names = NameEncoding::of(&input.encoding_type);
    Ok(ListObjectsOutput {
        contents: Some(names.contents(&page)),
        common_prefixes: Some(names.common_prefixes(&page.common_prefixes)),
        max_keys: Some(options.limit as i64),
        is_truncated: Some(page.next.is_some()),
        marker: Some(names.encode(options.after)),
        next_marker: page.next.map(|last| names.encode(&last)),
        prefix: Some(names.encode(options.prefix)),
        delimiter: options.delimiter.map(|delimiter| names.encode(delimiter)),
        name: Some(input.bucket),
        encoding_type: input.encoding_type,
    })
}

pub async fn list_objects_v2(s3: &S3, call: &Call<'_>, input: ListObjectsV2Request) -> Result<ListObjectsV2Output> {
    let after = match &input.continuation_token {
        Some(token) => name_in(token)?,
        None => input.start_after.clone().unwrap_or_default(),
    };
    let options = ListOptions {
        prefix: input.prefix.as_deref().unwrap_or_default(),
        delimiter: input.delimiter.as_deref(),
        after: &after,
        limit: page_size(input.max_keys),
    };
    let page = s3.list_objects(&call.caller, &input.bucket, &options).await?;
    let names = NameEncoding::of(&input.encoding_type);
    Ok(ListObjectsV2Output {
        contents: Some(names.contents(&page)),
        common_prefixes: Some(names.common_prefixes(&page.common_prefixes)),
        key_count: Some((page.objects.len() + page.common_prefixes.len()) as i64),
        max_keys: Some(options.limit as i64),
        is_truncated: Some(page.next.is_some()),
        next_continuation_token: page.next.map(|last| URL_SAFE_NO_PAD.encode(last)),
        prefix: Some(names.encode(options.prefix)),
        delimiter: options.delimiter.map(|delimiter| names.encode(delimiter)),
        start_after: input.start_after.map(|key| names.encode(&key)),
        continuation_token: input.continuation_token,
        name: Some(input.bucket),
        encoding_type: input.encoding_type,
    })
}

/// Each object has one version, so the version's marker says nothing that the key's doesn't.
pub async fn list_object_versions(
    s3: &S3,
    call: &Call<'_>,
    input: ListObjectVersionsRequest,
) -> Result<ListObjectVersionsOutput> {
    let options = ListOptions {
        prefix: input.prefix.as_deref().unwrap_or_default(),
        delimiter: input.delimiter.as_deref(),
        after: input.key_marker.as_deref().unwrap_or_default(),
        limit: page_size(input.max_keys),
    };
    let page = s3.list_by_action(&call.caller, "s3:ListBucketVersions", &input.bucket, &options).await?;
    let names = NameEncoding::of(&input.encoding_type);
    let only_version = || Some("null".to_owned());
    let versions =
        names.contents(&page).into_iter().map(|Object { key, size, e_tag, last_modified, storage_class }| {
            ObjectVersion {
                key,
                size,
                e_tag,
                last_modified,
                storage_class,
                version_id: only_version(),
                is_latest: Some(true),
            }
        });
    Ok(ListObjectVersionsOutput {
        versions: Some(versions.collect()),
        common_prefixes: Some(names.common_prefixes(&page.common_prefixes)),
        max_keys: Some(options.limit as i64),
        is_truncated: Some(page.next.is_some()),
        key_marker: Some(names.encode(options.after)),
        version_id_marker: Some(input.version_id_marker.unwrap_or_default()),
        next_version_id_marker: page.next.as_ref().and(only_version()),
        next_key_marker: page.next.map(|last| names.encode(&last)),
        prefix: Some(names.encode(options.prefix)),
        delimiter: options.delimiter.map(|delimiter| names.encode(delimiter)),
        name: Some(input.bucket),
        encoding_type: input.encoding_type,
    })
}

pub async fn list_multipart_uploads(
    s3: &S3,
    call: &Call<'_>,
    input: ListMultipartUploadsRequest,
) -> Result<ListMultipartUploadsOutput> {
    let options = ListOptions {
        prefix: input.prefix.as_deref().unwrap_or_default(),
        delimiter: input.delimiter.as_deref(),
        after: input.key_marker.as_deref().unwrap_or_default(),
        limit: page_size(input.max_uploads),
    };
    let after_id = input.upload_id_marker.as_deref().filter(|id| !id.is_empty());
    let page = s3.list_uploads(&call.caller, &input.bucket, &options, after_id).await?;
    let names = NameEncoding::of(&input.encoding_type);
    let uploads = page.uploads.iter().map(|upload| MultipartUpload {
        upload_id: Some(upload.id.to_string()),
        initiated: Some(upload.started_at),
        key: Some(names.encode(&upload.key)),
    });
    Ok(ListMultipartUploadsOutput {
        uploads: Some(uploads.collect()),
        common_prefixes: Some(names.common_prefixes(&page.common_prefixes)),
        is_truncated: Some(page.next.is_some()),
        next_key_marker: page.next.as_ref().map(|(key, _)| names.encode(key)),
        next_upload_id_marker: page.next.map(|(_, id)| id.map(|id| id.to_string()).unwrap_or_default()),
        max_uploads: Some(options.limit as i64),
        prefix: input.prefix.as_deref().map(|prefix| names.encode(prefix)),
        delimiter: options.delimiter.map(|delimiter| names.encode(delimiter)),
        key_marker: Some(names.encode(options.after)),
        upload_id_marker: Some(input.upload_id_marker.unwrap_or_default()),
        bucket: Some(input.bucket),
        encoding_type: input.encoding_type,
    })
}

pub async fn list_parts(s3: &S3, call: &Call<'_>, input: ListPartsRequest) -> Result<ListPartsOutput> {
    let ListPartsRequest { bucket, key, upload_id, max_parts, part_number_marker } = input;
    let upload = s3.upload(&call.caller, &bucket, &key, &upload_id).await?;
    let mut rest = upload.parts.iter().filter(|(number, _)| Some(**number) > part_number_marker);
    let parts = Vec::from_iter(rest.by_ref().take(page_size(max_parts)).map(|(number, part)| Part {
        part_number: Some(*number),
        e_tag: quoted(&part.etag()),
        size: Some(part.blob.size as i64),
        last_modified: Some(part.modified_at),
    }));
    Ok(ListPartsOutput {
        is_truncated: Some(rest.next().is_some()),
        next_part_number_marker: parts.last().and_then(|part| part.part_number),
        parts: Some(parts),
        bucket: Some(bucket),
        key: Some(key),
        upload_id: Some(upload_id),
    })
}
