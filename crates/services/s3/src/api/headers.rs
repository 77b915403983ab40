//! The headers that are stored with an object, and those that it is served with.

use base::{Result, Timestamp};
use hyper::{
    HeaderMap,
    header::{
        CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, HeaderName, HeaderValue, USER_AGENT,
        X_CONTENT_TYPE_OPTIONS,
    },
    http::request::Parts,
};
use service::header;

use super::{
    errors::{duplicate, invalid_header, not_implemented},
    model::errors,
};
use crate::{
    Object,
    definitions::{Checksum, Metadata, StoredHeaders, bucket_policy::CONDITION_HEADERS, tags},
};

pub const CONTENT_HEADERS: [&str; 6] =
    ["content-type", "content-encoding", "content-language", "content-disposition", "cache-control", "expires"];
const METADATA_PREFIX: &str = "x-amz-meta-";
const TAGGING: &str = "x-amz-tagging";
const MAX_STORED_BYTES: usize = 8192;
/// Accepting these would promise what doesn't happen. Other headers, such as a storage class, have no effect.
const REFUSED_PREFIXES: [&str; 5] = [
    "x-amz-server-side-encryption-customer-",
    "x-amz-object-lock-",
    "x-amz-grant-",
    "x-amz-copy-source-server-side-encryption-customer-",
    "x-amz-write-offset-bytes",
];

/// Reads what a write's headers say of its object.
pub fn metadata(request: &Parts) -> Result<Metadata> {
    if request.headers.get_all(TAGGING).iter().nth(1).is_some() {
        return Err(duplicate("header", TAGGING));
    }
    let tagging = request.headers.get(TAGGING).map_or(&[][..], HeaderValue::as_bytes);
    let conditions =
        CONDITION_HEADERS.iter().filter_map(|(name, _)| Some(((*name).into(), header(request, *name)?.into())));
    Ok(Metadata {
        headers: to_store(&request.headers)?,
        tags: tags::parse(form_urlencoded::parse(tagging).into_owned())?,
        conditions: conditions.collect(),
    })
}

/// Returns those of a write's headers that are stored with its object.
fn to_store(headers: &HeaderMap) -> Result<StoredHeaders> {
    let mut stored = StoredHeaders::new();
    for (name, value) in headers {
        let name = name.as_str();
        let text = String::from_utf8_lossy(value.as_bytes());
        let lets_others_read = name == "x-amz-acl" && text.contains("read");
        if lets_others_read || REFUSED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            return Err(not_implemented(format!("yukue does not support the header {name}.")));
        } else if !CONTENT_HEADERS.contains(&name) && !name.starts_with(METADATA_PREFIX) {
            continue;
        } else if headers.get_all(name).iter().nth(1).is_some() {
            return Err(duplicate("header", name));
        } else if text.as_bytes() != value.as_bytes() {
            return Err(invalid_header(name, &text));
        } else if name == "content-encoding" {
            let codings = Vec::from_iter(text.split(',').map(str::trim).filter(|coding| *coding != "aws-chunked"));
            stored.extend(codings.first().map(|_| (name.into(), codings.join(","))));
        } else {
            stored.insert(name.into(), text.into());
        }
    }
    if stored.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_STORED_BYTES {
        let why = format!("An object's metadata and content headers can have {MAX_STORED_BYTES} bytes.");
        return Err(base::Error::coded("MetadataTooLarge", why));
    }
    Ok(stored)
}

fn to_map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> HeaderMap {
    pairs
        .into_iter()
        .filter_map(|(name, value)| Some((name.parse::<HeaderName>().ok()?, value.try_into().ok()?)))
        .collect()
}

pub fn of_checksum(checksum: Option<&Checksum>) -> HeaderMap {
    let Some((name, value)) = checksum else { return HeaderMap::new() };
    to_map([(name.as_str(), value.as_str()), ("x-amz-checksum-type", "FULL_OBJECT")])
}

/// Returns the stored headers of an object. A read's query can override them, as with `response-content-type`.
pub fn of_object(object: &Object, query: &str) -> Result<HeaderMap> {
    let mut headers = to_map(object.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("binary/octet-stream"));
    for (parameter, value) in form_urlencoded::parse(query.as_bytes()) {
        if let Some(name) = CONTENT_HEADERS.into_iter().find(|name| parameter.strip_prefix("response-") == Some(name)) {
            let invalid = |_| errors::INVALID_REQUEST.error(format!("invalid overridden header: {name}: {value:?}"));
            headers.insert(name, HeaderValue::from_str(&value).map_err(invalid)?);
        }
    }
    Ok(headers)
}

/// Returns the value of `x-amz-expiration`.
pub fn expiration(at: Timestamp, rule_id: &str) -> String {
    let date = at.calendar().strftime("%a, %d %b %Y %H:%M:%S GMT");
    let rule_id = String::from_iter(form_urlencoded::byte_serialize(rule_id.as_bytes()));
    format!("expiry-date=\"{date}\", rule-id=\"{rule_id}\"")
}

/// Objects share the console's origin, so a browser must never run one as a page or a script.
pub fn keep_browsers_from_running(request: &Parts, reply: &mut HeaderMap) {
    reply.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'"));
    reply.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // Node's fetch sends Sec-Fetch-Mode, but no Sec-Fetch-Dest.
    let is_browser = request.headers.contains_key("sec-fetch-dest")
        || header(request, USER_AGENT).is_some_and(|agent| agent.starts_with("Mozilla/"));
    if is_browser && reply.contains_key(ETAG) {
        reply.insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
        reply.insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    }
}
