//! An object's manifest, and the preconditions of a write.

use std::collections::BTreeMap;

use base::{Error, Result, Tags, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::bucket_policy::ConditionHeaders;

pub const MAX_KEY_BYTES: usize = 1024;
pub const MAX_OBJECT_BYTES: u64 = 5 << 30;

/// The headers that an object is served with, by name: its content type, its metadata and the like.
pub type StoredHeaders = BTreeMap<String, String>;
/// The name of a checksum's header, such as `x-amz-checksum-crc32`, and its value.
pub type Checksum = (String, String);

/// What a write says of its object, beside the data.
#[derive(Default)]
pub struct Metadata {
    pub headers: StoredHeaders,
    pub tags: Tags,
    pub conditions: ConditionHeaders,
}

/// An object's manifest, which is everything about it but its data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    pub key: String,
    /// The entity tag is stored without its quotes.
    pub etag: String,
    pub checksum: Option<Checksum>,
    #[serde(rename = "labels")]
    pub headers: StoredHeaders,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub(crate) tags: Tags,
    pub modified_at: Timestamp,
    #[serde(rename = "pieces")]
    pub(crate) blobs: Vec<DataBlob>,
    /// This multipart upload made the object. A repeated completion is recognized by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) upload: Option<Uuid>,
    /// A repeated completion is authorized with these, as its upload was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) upload_conditions: ConditionHeaders,
    /// This is that of the event which told of the manifest's write, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sequencer: Option<u64>,
}

/// A blob with the data of a whole object, or of one part.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DataBlob {
    pub id: Uuid,
    pub size: u64,
}

impl Object {
    pub fn size(&self) -> u64 {
        self.blobs.iter().map(|blob| blob.size).sum()
    }

    pub(crate) fn has_blob(&self, id: Uuid) -> bool {
        self.blobs.iter().any(|blob| blob.id == id)
    }

    pub(crate) fn not_found() -> Error {
        Error::coded("NoSuchKey", "The specified key does not exist.")
    }

    pub(crate) fn check_size(bytes: u64) -> Result<()> {
        if bytes > MAX_OBJECT_BYTES {
            return Err(Error::coded(
                "EntityTooLarge",
                format!("An object can have at most {MAX_OBJECT_BYTES} bytes."),
            ));
        }
        Ok(())
    }
}

/// What must be under a key for a write or a deletion to go through.
pub enum Precondition {
    None,
    Absent,
    /// There must be an object, and it must have this entity tag if one is given.
    Present(Option<String>),
}

impl Precondition {
    pub(crate) fn check(&self, found: Option<&Object>) -> Result<()> {
        match (self, found) {
            (Self::None, _) | (Self::Absent, None) => Ok(()),
            (Self::Present(_), None) => Err(Object::not_found()),
            (Self::Present(etag), Some(object)) if etag.as_ref().is_none_or(|etag| *etag == object.etag) => Ok(()),
            _ => Err(Self::failed()),
        }
    }

    pub(crate) fn failed() -> Error {
        Error::coded("PreconditionFailed", "At least one of the pre-conditions you specified did not hold")
    }
}
