//! A multipart upload, and the object that it becomes.

use std::collections::BTreeMap;

use base::{Error, Result, Tags, Timestamp};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{DataBlob, Object, StoredHeaders, bucket_policy::ConditionHeaders};

const MAX_PART_NUMBER: i64 = 10_000;
const MIN_PART_BYTES: u64 = 5 << 20;

#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub id: Uuid,
    pub key: String,
    pub started_at: Timestamp,
    #[serde(rename = "labels")]
    pub headers: StoredHeaders,
    #[serde(default)]
    pub tags: Tags,
    /// Its parts and its completion are authorized with the headers that it was started with.
    #[serde(default)]
    pub conditions: ConditionHeaders,
    pub parts: BTreeMap<i64, Part>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    #[serde(rename = "piece")]
    pub blob: DataBlob,
    pub md5: [u8; 16],
    pub modified_at: Timestamp,
}

impl Part {
    pub fn check_number(number: i64) -> Result<()> {
        if !(1..=MAX_PART_NUMBER).contains(&number) {
            let why = format!("Part number must be an integer between 1 and {MAX_PART_NUMBER}");
            return Err(Error::coded("InvalidArgument", why));
        }
        Ok(())
    }

    pub fn etag(&self) -> String {
        hex::encode(self.md5)
    }
}

impl Upload {
    pub fn not_found() -> Error {
        Error::coded("NoSuchUpload", "The specified upload does not exist. It may have been aborted or completed.")
    }

    /// Returns the entity tag of an object whose parts have the `listed` numbers and entity tags.
    pub fn etag_of(listed: &[(i64, String)]) -> Option<String> {
        let digests = listed.iter().map(|(_, etag)| hex::decode(etag).ok()).collect::<Option<Vec<_>>>()?;
        Some(format!("{}-{}", hex::encode(Md5::digest(digests.concat())), listed.len()))
    }

    /// Returns the object that consists of the `listed` parts.
    pub fn to_object(&self, listed: &[(i64, String)], now: Timestamp) -> Result<Object> {
        if !listed.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::coded("InvalidPartOrder", "The list of parts was not in ascending order."));
        }
        let parts = listed.iter().map(|(number, etag)| self.parts.get(number).filter(|part| part.etag() == *etag));
        let Some(parts) = parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty()) else {
            return Err(Error::coded("InvalidPart", "A listed part has not been uploaded, or has another entity tag."));
        };
        if parts.iter().rev().skip(1).any(|part| part.blob.size < MIN_PART_BYTES) {
            return Err(Error::coded("EntityTooSmall", "Each part but the last must have at least 5 MiB."));
        }
        let object = Object {
            key: self.key.clone(),
            etag: Self::etag_of(listed).expect("the tags are those of stored parts"),
            checksum: None,
            headers: self.headers.clone(),
            tags: self.tags.clone(),
            modified_at: now,
            blobs: parts.iter().map(|part| part.blob).collect(),
            upload: Some(self.id),
            sequencer: None,
            upload_conditions: self.conditions.clone(),
        };
        Object::check_size(object.size())?;
        Ok(object)
    }
}
