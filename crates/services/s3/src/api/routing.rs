//! Finds a request's operation.
//!
//! The bucket is in the host or in the path. The query holds arguments, and may name a subresource, as in `?lifecycle`.
//! A presigned query holds a signature and headers as well.

use aws_protocol::{Operation, schema::Location};
use base::{Error, Result};
use hyper::{
    HeaderMap, Method, Request, Uri,
    header::{CONTENT_TYPE, HOST, HeaderName, HeaderValue},
    http::{request::Parts, uri::Authority},
};
use percent_encoding::percent_decode_str;
use service::{PublicUrl, Services, header};

use super::{
    errors::{duplicate, invalid_header, not_implemented},
    headers::CONTENT_HEADERS,
    model::{API, errors},
};
use crate::{Bucket, S3, definitions::MAX_KEY_BYTES};

/// Any other parameter without a value is taken for a subresource.
const MAY_BE_EMPTY: [&str; 9] = [
    "continuation-token",
    "delimiter",
    "key-marker",
    "marker",
    "prefix",
    "start-after",
    "upload-id-marker",
    "uploadId",
    "version-id-marker",
];
/// The parameters of a signature, of version 4 or 2, start with these.
const SIGNATURE: [&str; 4] = ["X-Amz-", "Signature=", "AWSAccessKeyId=", "Expires="];

/// Tells whether an unsigned request, which doesn't name its service, is for S3.
pub fn names_bucket(services: &Services, request: &Parts) -> bool {
    let path = request.uri.path();
    let is_query_protocol = request.uri.query().is_some_and(|query| query.contains("Action="))
        || header(request, CONTENT_TYPE).is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded"));
    let has_bucket = || {
        bucket_in_host(services, request).is_some()
            || path.split('/').nth(1).is_some_and(|name| services.get::<S3>().has_bucket(name))
    };
    request.method == Method::PUT || !is_query_protocol && !["/health", "/metrics"].contains(&path) && has_bucket()
}

/// Returns the bucket of a host such as `bucket.localhost`, which the JavaScript SDK makes of `localhost`.
fn bucket_in_host(services: &Services, request: &Parts) -> Option<String> {
    let authority: Authority = header(request, HOST)?.parse().ok()?;
    let host = authority.host();
    let public = services.address.public_url.as_ref().map(PublicUrl::host);
    let bucket = public.into_iter().chain(["localhost"]).find_map(|base| host.strip_suffix(base)?.strip_suffix('.'))?;
    let is_creation = request.method == Method::PUT && request.uri.path() == "/";
    (Some(host) != public && (is_creation || services.get::<S3>().has_bucket(bucket))).then(|| bucket.into())
}

/// Returns a request's operation, and the request in the form that the model describes.
pub fn route(services: &Services, original: &Parts) -> Result<(&'static Operation, Parts)> {
    let is_form = header(original, CONTENT_TYPE).is_some_and(|kind| kind.to_lowercase().contains("form-data"));
    if original.method == Method::POST && is_form {
        return Err(not_implemented("yukue takes no uploads from HTML forms."));
    }
    let mut request = Request::new(()).into_parts().0;
    request.method = original.method.clone();
    request.headers = original.headers.clone();
    let query = extract_headers(original.uri.query().unwrap_or_default(), &mut request.headers)?;
    let path = match bucket_in_host(services, original) {
        Some(bucket) => checked_path(&format!("/{bucket}{}", original.uri.path()))?,
        None => checked_path(original.uri.path())?,
    };
    request.uri = Uri::try_from(format!("{path}?{query}")).map_err(|_| invalid_uri())?;

    let operation = operation_of(&request)?;
    check_arguments(operation, &mut request)?;
    Ok((operation, request))
}

fn invalid_uri() -> Error {
    Error::coded("InvalidURI", "Couldn't parse the specified URI.")
}

/// Moves a presigned query's headers to `headers`, drops its signature, and returns the rest.
///
/// As on AWS, a checksum from here is not checked. The JavaScript SDK presigns that of an empty body.
fn extract_headers(query: &str, headers: &mut HeaderMap) -> Result<String> {
    let mut rest = Vec::new();
    for pair in query.split('&').filter(|pair| !SIGNATURE.iter().any(|start| pair.starts_with(start))) {
        let Some((name, value)) = form_urlencoded::parse(pair.as_bytes()).next() else { continue };
        if name.starts_with("x-amz-") || CONTENT_HEADERS.contains(&&*name) {
            let header = name.parse::<HeaderName>().ok().zip(HeaderValue::from_str(&value).ok());
            let (name, value) =
                header.ok_or_else(|| errors::INVALID_ARGUMENT.error(format!("{name} is not valid.")))?;
            headers.insert(name, value);
        } else {
            rest.push(pair);
        }
    }
    Ok(rest.join("&"))
}

/// Checks the bucket's name and the key's length, and returns the path with a plain slash between the two.
fn checked_path(path: &str) -> Result<String> {
    let decoded = percent_decode_str(path).decode_utf8().map_err(|_| invalid_uri())?;
    let resource = decoded.strip_prefix('/').ok_or_else(invalid_uri)?;
    if resource.is_empty() {
        return Ok(path.into());
    }
    let (bucket, key) = resource.split_once('/').unwrap_or((resource, ""));
    Bucket::check_name(bucket)?;
    if key.len() > MAX_KEY_BYTES {
        return Err(Error::coded("KeyTooLongError", "Your key is too long"));
    }
    Ok(format!("/{bucket}/{}", percent_encoding::utf8_percent_encode(key, percent_encoding::NON_ALPHANUMERIC)))
}

fn parameters(request: &Parts) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
}

/// Tells whether a route's URI template, such as `/{Bucket}?lifecycle`, has this subresource.
fn has_subresource(uri: &str, name: &str) -> bool {
    uri.split(['?', '&']).skip(1).any(|subresource| subresource == name)
}

/// A subresource that is not served must never be overlooked, or the object or the bucket itself would be overwritten
/// or deleted.
fn operation_of(request: &Parts) -> Result<&'static Operation> {
    let is_given = |wanted: &&str| {
        request.headers.contains_key(*wanted) && wanted.starts_with("x-amz-")
            || parameters(request).any(|(name, _)| name == *wanted)
    };
    let operation = API.route(request).filter(|operation| operation.route.required.iter().all(is_given));
    let all_routes = || API.operations.iter().map(|operation| &operation.route).chain(API.unserved);
    for (name, value) in parameters(request) {
        let is_subresource = value.is_empty() && !MAY_BE_EMPTY.contains(&&*name)
            || all_routes().any(|route| has_subresource(route.uri, &name))
            // MinIO's clients listen for notifications with this.
            || name == "events";
        if is_subresource && !operation.is_some_and(|operation| has_subresource(operation.route.uri, &name)) {
            return Err(not_implemented(format!("yukue does not implement S3's '{name}' operations.")));
        }
        // Only this parameter, which some SDKs add, tells the operation from ListBuckets.
        if name == "x-id" && value == "ListDirectoryBuckets" {
            return Err(not_implemented("ListDirectoryBuckets is not implemented yet"));
        }
    }
    operation.ok_or_else(|| not_implemented("Unknown operation"))
}

/// Refuses an argument that is given twice, and removes an empty header, which counts as none.
fn check_arguments(operation: &Operation, request: &mut Parts) -> Result<()> {
    for member in operation.input.members() {
        let name = member.wire_name;
        match member.location {
            Location::Query if parameters(request).filter(|(given, _)| given == name).count() > 1 => {
                return Err(duplicate("query", name));
            }
            Location::Header if request.headers.get_all(name).iter().count() > 1 => {
                return Err(duplicate("header", name));
            }
            Location::Header if request.headers.get(name).is_some_and(HeaderValue::is_empty) => {
                // Without its source, a copy would be taken for a write of an empty object.
                if member.is_required {
                    return Err(invalid_header(name, ""));
                }
                request.headers.remove(name);
            }
            _ => {}
        }
    }
    Ok(())
}
