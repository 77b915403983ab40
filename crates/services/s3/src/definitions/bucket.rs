//! A bucket, and the names of its blobs.

use std::net::Ipv4Addr;

use base::{Error, Result, Tags, Timestamp};
use md5::{Digest, Md5};
use policy::Policy;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Rule, Settings, notifications::Notifications};

/// Every blob of this service is named `payloads/KIND/BUCKET-ID/...`.
pub const BLOB_ROOT: &str = "payloads/";
/// The three kinds of blobs are stored under these names.
pub const DATA: &str = "contents";
const MANIFESTS: &str = "heads";
const UPLOADS: &str = "uploads";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    /// The name is unique across all regions, as on AWS.
    pub name: String,
    /// The bucket's blobs are named by this, so a later bucket of the same name inherits none of them.
    pub(crate) id: Uuid,
    pub region: String,
    pub created_at: Timestamp,
    pub rules: Vec<Rule>,
    #[serde(default)]
    pub(crate) tags: Tags,
    #[serde(default)]
    pub(crate) policy: Option<Policy>,
    #[serde(default)]
    pub(crate) settings: Settings,
    #[serde(default)]
    pub(crate) notifications: Notifications,
}

/// Returns the ARN of a bucket, or of its object with this key.
pub fn arn(bucket: &str, key: Option<&str>) -> String {
    key.map_or(format!("arn:aws:s3:::{bucket}"), |key| format!("arn:aws:s3:::{bucket}/{key}"))
}

impl Bucket {
    pub fn check_name(name: &str) -> Result<()> {
        let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_well_formed = (3..=63).contains(&name.len())
            && name.chars().all(|c| is_alphanumeric(c) || c == '-' || c == '.')
            && name.starts_with(is_alphanumeric)
            && name.ends_with(is_alphanumeric)
            && !name.contains("..");
        let why = if !is_well_formed {
            "A BucketName is 3 to 63 small letters, digits, hyphens and dots."
        } else if name.parse::<Ipv4Addr>().is_ok() || name.starts_with("xn--") {
            "A BucketName cannot be an IP address, or start with xn--."
        } else {
            return Ok(());
        };
        Err(Error::coded("InvalidBucketName", why))
    }

    pub(crate) fn arn(&self) -> String {
        arn(&self.name, None)
    }

    pub(crate) fn not_found() -> Error {
        Error::coded("NoSuchBucket", "The specified bucket does not exist")
    }

    pub(crate) fn manifest_name(&self, key: &str) -> String {
        self.prefix(MANIFESTS) + key
    }

    /// The name includes the key, so that the cleanup can find the manifest that would list the blob.
    pub(crate) fn data_name(&self, key: &str, id: Uuid) -> String {
        format!("{}{id}/{key}", self.prefix(DATA))
    }

    /// Returns what the names of all its multipart uploads start with.
    pub(crate) fn all_uploads_prefix(&self) -> String {
        self.prefix(UPLOADS)
    }

    /// Returns what the names of one key's multipart uploads start with. An upload's id follows it.
    pub(crate) fn uploads_prefix(&self, key: &str) -> String {
        format!("{}{}/", self.prefix(UPLOADS), hex::encode(Md5::digest(key)))
    }

    fn prefix(&self, kind: &str) -> String {
        format!("{BLOB_ROOT}{kind}/{}/", self.id)
    }
}
