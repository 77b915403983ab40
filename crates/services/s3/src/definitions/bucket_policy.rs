//! S3's rules for a bucket's policy, and the condition keys that a write has.

use std::collections::BTreeMap;

use base::{Arn, Error, Result};
use policy::{Key, Kind, Policy, items};
use serde_json::Value;

const MAX_POLICY_BYTES: usize = 20 << 10;

/// A policy can ask for these headers of a write.
pub const CONDITION_HEADERS: [(&str, Key); 3] = [
    ("x-amz-acl", Key::CannedAcl),
    ("x-amz-server-side-encryption", Key::Encryption),
    ("x-amz-server-side-encryption-aws-kms-key-id", Key::EncryptionKeyId),
];

/// A statement for everyone is not public if it ties one of these keys to fixed values.
const NARROWING_KEYS: [&str; 8] = [
    "aws:PrincipalAccount",
    "aws:PrincipalArn",
    "aws:PrincipalOrgID",
    "aws:SourceAccount",
    "aws:SourceArn",
    "aws:SourceIp",
    "aws:SourceOwner",
    "aws:userid",
];

/// This has those of the [`CONDITION_HEADERS`] that a write came with, by name.
pub type ConditionHeaders = BTreeMap<String, String>;

pub fn context_of(headers: &ConditionHeaders) -> Vec<(Key, &str)> {
    CONDITION_HEADERS.iter().filter_map(|(name, key)| Some((*key, headers.get(*name)?.as_str()))).collect()
}

fn malformed(why: impl Into<String>) -> Error {
    Error::coded("MalformedPolicy", why)
}

pub fn not_found() -> Error {
    Error::coded("NoSuchBucketPolicy", "The bucket policy does not exist")
}

pub fn parse(body: &[u8]) -> Result<Policy> {
    let text = str::from_utf8(body).map_err(|_| malformed("Policies must be valid JSON"))?;
    Policy::parse(text, Kind::Bucket).map_err(malformed)
}

/// As on AWS, a policy can only be about S3's actions on its own bucket.
pub fn check(policy: &Policy, bucket: &str) -> Result<()> {
    let listed = |names: [&'static str; 2]| {
        let lists = policy.statements().iter().flat_map(move |statement| names.map(|name| statement.get(name)));
        lists.flatten().flat_map(items).filter_map(Value::as_str)
    };
    let is_of_bucket = |text: &str| {
        let named = Arn::parse(text).filter(|arn| arn.service == "s3").and_then(|arn| arn.resource.split('/').next());
        named.is_some_and(|named| named == bucket || named.contains('*'))
    };
    let is_of_s3 = |action: &str| action == "*" || action.to_ascii_lowercase().starts_with("s3:");
    if policy.to_string().len() > MAX_POLICY_BYTES {
        Err(malformed(format!(
            "Normalized policy document exceeds the maximum allowed size of {MAX_POLICY_BYTES} bytes"
        )))
    } else if let Some(action) = listed(["Action", "NotAction"]).find(|action| !is_of_s3(action)) {
        Err(malformed(format!("Policy has invalid action: {action}")))
    } else if let Some(resource) = listed(["Resource", "NotResource"]).find(|resource| !is_of_bucket(resource)) {
        Err(malformed(format!("Policy has invalid resource: {resource}")))
    } else {
        Ok(())
    }
}

/// Tells whether a policy grants anything to everyone. Here that is everyone who has a key.
pub fn is_public(policy: &Policy) -> bool {
    let narrows = |(key, values): (&String, &Value)| {
        let is_fixed = |value: &Value| value.as_str().is_some_and(|it| !it.contains(['*', '$']) && !it.ends_with("/0"));
        NARROWING_KEYS.iter().any(|known| known.eq_ignore_ascii_case(key)) && items(values).iter().all(is_fixed)
    };
    policy.statements().iter().any(|statement| {
        let principal = &statement["Principal"];
        let is_for_everyone = principal == "*" || items(&principal["AWS"]).iter().any(|name| name == "*");
        let operators = statement["Condition"].as_object().into_iter().flatten();
        let demands =
            operators.filter(|(name, _)| !["Not", "IfExists", "ForAllValues"].iter().any(|it| name.contains(it)));
        let is_narrowed = demands.filter_map(|(_, keys)| keys.as_object()).flatten().any(narrows);
        statement["Effect"] == "Allow" && is_for_everyone && !is_narrowed
    })
}
