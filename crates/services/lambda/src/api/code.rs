//! Code in requests and replies: a zip or the object that has it, and the links from which it is downloaded.

use std::time::Duration;

use auth::{Caller, sigv4::Signer};
use aws_protocol::{ApiError, Reply, respond};
use base::{Error, Result};
use bytes::Bytes;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use runtime::zips::MAX_UNZIPPED_BYTES;
use service::{Call, Services};

use super::names;
use crate::{
    Lambda, MAX_ZIP_BYTES,
    definitions::{LayerVersionName, layer},
};

/// A link's path has the ARN of a function's or a layer's version between these two.
const LINK: (&str, &str) = ("/2015-03-31/functions/", "/code");
const LINK_LASTS: Duration = Duration::from_secs(10 * 60);

/// Returns the zip that a request has or names. `object` is the bucket, the key and the version.
pub async fn zip_in(call: &Call<'_>, zip: Option<Bytes>, object: [Option<String>; 3]) -> Result<Option<Bytes>> {
    match (zip, object) {
        (Some(zip), _) if zip.len() >= MAX_ZIP_BYTES => {
            Err(Error::TooLarge(format!("Zipped size must be smaller than {MAX_ZIP_BYTES} bytes")))
        }
        (zip, [None, None, None]) => Ok(zip),
        (Some(_), _) => {
            Err(Error::invalid("Please do not provide other FunctionCode parameters when providing a ZipFile."))
        }
        // Buckets keep no versions, and S3 calls the only one of an object `null`.
        (None, [.., Some(version)]) if version != "null" => {
            Err(Error::invalid(format!("The object has no version {version}, since buckets keep no versions here.")))
        }
        (None, [Some(bucket), Some(key), _]) => read_object(call.services, &call.caller, &bucket, &key).await.map(Some),
        (None, _) => Err(Error::invalid("S3 Bucket and Key are required for uploading with S3 parameters.")),
    }
}

/// Reads a zip from a bucket, with the caller's permissions.
pub async fn read_object(services: &Services, caller: &Caller, bucket: &str, key: &str) -> Result<Bytes> {
    services.get::<s3::S3>().read_object(caller, bucket, key, MAX_UNZIPPED_BYTES).await.map_err(|error| match error {
        Error::Denied(_) | Error::Hinted { .. } | Error::Unavailable(_) => error,
        Error::TooLarge(_) => Error::invalid(format!("Unzipped size must be smaller than {MAX_UNZIPPED_BYTES} bytes")),
        _ => Error::invalid(format!("Its code, s3://{bucket}/{key}, can't be read here. {error}")),
    })
}

/// Returns a link that is good for `action` on the version with this ARN, and for nothing else.
pub fn link(call: &Call, action: &'static str, arn: String) -> Option<String> {
    let url = format!("{}{}{arn}{}", call.base_url(), LINK.0, LINK.1).replace('$', "%24");
    let key = call.services.access.issue_for_link(action, arn, LINK_LASTS);
    Signer::new(&key, call.region, "lambda").presign(&url, LINK_LASTS).ok()
}

/// Returns the ARN in a request that follows a link. On AWS a link leads to S3, so it is no operation of the model.
pub fn linked(call: &Call) -> Option<String> {
    let arn = call.request.uri.path().strip_prefix(LINK.0)?.strip_suffix(LINK.1)?;
    (call.request.method == Method::GET).then(|| percent_decode_str(arn).decode_utf8_lossy().into())
}

pub async fn download(lambda: &Lambda, call: &Call<'_>, arn: &str) -> Result<Reply, ApiError> {
    let _share = call.services.budget.admit_download().await?;
    let zip = match layer::name_in(arn).and(LayerVersionName::from_arn(arn, &lambda.node.account)) {
        Some(version) => lambda.layer_code(&call.caller, &version).await?,
        None => lambda.function_code(&call.caller, &names::function(call, arn, None)?).await?,
    };
    Ok(respond(StatusCode::OK, "application/zip", zip))
}
