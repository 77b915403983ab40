//! What is stored, and the rules about it. Nothing here does I/O.

mod bucket;
pub mod bucket_policy;
pub mod event;
mod lifecycle;
pub mod notifications;
mod object;
mod settings;
pub mod tags;
mod upload;

pub use bucket::{BLOB_ROOT, Bucket, DATA, arn};
pub use lifecycle::Rule;
pub use object::{Checksum, DataBlob, MAX_KEY_BYTES, MAX_OBJECT_BYTES, Metadata, Object, Precondition, StoredHeaders};
pub use settings::{Setting, Settings};
pub use upload::{Part, Upload};
