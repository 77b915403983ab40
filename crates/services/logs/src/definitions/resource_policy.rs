//! The policies of a region that let other services write to its log groups.

use base::{Error, Name, Result, Timestamp, checks::is_word};
use policy::{Kind, Policy};
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 255;
const MAX_DOCUMENT_BYTES: usize = 5120;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourcePolicy {
    pub name: Name,
    pub policy: Policy,
    pub modified_at: Timestamp,
}

impl ResourcePolicy {
    pub fn new(name: &Name, document: &str, now: Timestamp) -> Result<Self> {
        if !is_word(&name.name, "-_./#+=,@", MAX_NAME_BYTES) {
            return Err(Error::invalid("A policyName is 1 to 255 letters, digits and characters of -_./#+=,@"));
        } else if document.len() > MAX_DOCUMENT_BYTES {
            return Err(Error::invalid(format!("A policyDocument can have {MAX_DOCUMENT_BYTES} bytes.")));
        }
        let policy = Policy::parse(document, Kind::Resource)
            .map_err(|why| Error::invalid(format!("The policyDocument is not valid. {why}.")))?;
        Ok(Self { name: name.clone(), policy, modified_at: now })
    }
}
