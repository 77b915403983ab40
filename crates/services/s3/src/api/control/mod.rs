//! S3 Control's operations on a bucket's tags, which Terraform's provider uses in place of S3's own. They are signed as
//! S3's are.

mod model;
mod operations;

use auth::Caller;
use aws_protocol::{ApiError, Decoded, Reply};
use bytes::Bytes;
use hyper::http::request::Parts;
use uuid::Uuid;

use super::{
    api_error,
    errors::{ERRORS, not_implemented},
};
use crate::S3;

/// The header tells these requests from those on a bucket that is named like the API's version.
pub fn is_for(request: &Parts) -> bool {
    request.uri.path().starts_with("/v20180820/") && request.headers.contains_key("x-amz-account-id")
}

pub async fn serve(s3: &S3, caller: &Caller, request: &Parts, body: &Bytes, id: Uuid) -> Result<Reply, ApiError> {
    if model::API.route(request).is_none() {
        return Err(api_error(not_implemented("Of S3 Control, yukue has only the operations on a bucket's tags.")));
    }
    let Decoded { protocol, operation, input } = model::API.decode(&ERRORS, request, body)?;
    let output = model::run(s3, caller, operation, input).await.map_err(api_error)?;
    Ok(model::API.encode(protocol, operation, &output, id))
}
