//! An item as it is stored, and the ids in its path.

use std::sync::Arc;

use base::Account;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Kind, json::text};

/// The id of anything but an API has twice as many characters.
const ID_BYTES: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub region: String,
    /// An example is `/restapis/ID/stages/prod`.
    pub path: String,
    pub members: Value,
    /// A stack has put the item as a part of the one with this path, as it does with all that is in an API's body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<String>,
    /// A deployment has the API's items as they were when it was made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub snapshot: Vec<Arc<Item>>,
    /// A deployment was made for the stage with this path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_for: Option<String>,
}

impl Item {
    pub fn kind(&self) -> Kind {
        Kind::of(&self.path).expect("an item is stored only under the path of a kind")
    }

    /// Returns the last part of its path.
    pub fn id(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Returns a member, or an empty text if it is not set.
    pub fn text(&self, member: &str) -> &str {
        text(&self.members[member])
    }

    pub fn is_on(&self, member: &str) -> bool {
        self.members[member] == true
    }

    /// Returns the ARN under which requests reach an API or a load balancer.
    pub fn site_arn(&self, account: &Account) -> String {
        let root = root_of(&self.path);
        match Kind::of(root) {
            Some(Kind::Balancer) => self.text("Arn").into(),
            _ => account.arn("execute-api", &self.region, root.rsplit('/').next().unwrap_or_default()),
        }
    }
}

/// Returns the first two parts of a path, which are those of its API.
pub fn root_of(path: &str) -> &str {
    path.match_indices('/').nth(2).map_or(path, |(at, _)| &path[..at])
}

pub fn new_id(kind: Kind) -> String {
    if kind.is_api() {
        cluster::random_hex::<{ service::API_ID_CHARS / 2 }>()
    } else {
        cluster::random_hex::<ID_BYTES>()
    }
}

/// Returns an id that is the same at every deploy and every import.
pub fn derived_id(names: &[&str]) -> String {
    hex::encode(&Sha256::digest(names.join("\n"))[..ID_BYTES])
}
