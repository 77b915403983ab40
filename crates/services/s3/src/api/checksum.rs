//! The checksums that a client can send with an object or a part.

use base::{Error, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use crc_fast::CrcAlgorithm;
use hyper::HeaderMap;
use sha1::Sha1;
use sha2::{Digest, Sha256};

const HEADER_PREFIX: &str = "x-amz-checksum-";

/// Returns the name of the first header that holds a checksum's value.
pub fn header_in(headers: &HeaderMap) -> Option<&str> {
    let is_algorithm = |suffix: &str| !["mode", "type", "algorithm"].contains(&suffix);
    headers.keys().map(|name| name.as_str()).find(|name| name.strip_prefix(HEADER_PREFIX).is_some_and(is_algorithm))
}

/// Returns the name of the header for an algorithm such as `CRC32`.
pub fn header_for(algorithm: &str) -> String {
    HEADER_PREFIX.to_owned() + &algorithm.to_ascii_lowercase()
}

pub enum Hasher {
    Crc { digest: Box<crc_fast::Digest>, bytes: usize },
    Sha1(Sha1),
    Sha256(Sha256),
}

impl Hasher {
    pub fn for_header(name: &str) -> Result<Self> {
        let crc = |algorithm, bytes| Self::Crc { digest: Box::new(crc_fast::Digest::new(algorithm)), bytes };
        Ok(match name.trim_start_matches(HEADER_PREFIX) {
            "crc32" => crc(CrcAlgorithm::Crc32IsoHdlc, 4),
            "crc32c" => crc(CrcAlgorithm::Crc32Iscsi, 4),
            "crc64nvme" => crc(CrcAlgorithm::Crc64Nvme, 8),
            "sha1" => Self::Sha1(Sha1::new()),
            "sha256" => Self::Sha256(Sha256::new()),
            other => return Err(Error::coded("NotImplemented", format!("yukue has no checksum {other}."))),
        })
    }

    pub fn update(&mut self, data: &[u8]) {
        match self {
            Self::Crc { digest, .. } => digest.update(data),
            Self::Sha1(hash) => hash.update(data),
            Self::Sha256(hash) => hash.update(data),
        }
    }

    /// Returns the checksum as its header has it, in base64.
    pub fn finish(self) -> String {
        match self {
            Self::Crc { digest, bytes } => STANDARD.encode(&(*digest).finalize().to_be_bytes()[8 - bytes..]),
            Self::Sha1(hash) => STANDARD.encode(hash.finalize()),
            Self::Sha256(hash) => STANDARD.encode(hash.finalize()),
        }
    }
}
