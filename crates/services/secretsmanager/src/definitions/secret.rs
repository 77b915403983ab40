//! A secret, apart from the rules for its versions.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use base::{Account, Error, Name, Result, Tags, Timestamp, checks::is_word};
use policy::Policy;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Version, template_value::Deployed};
use crate::api::model::errors;

const MAX_NAME_CHARS: usize = 512;
const MAX_POLICY_CHARS: usize = 20_480;
const RECOVERY_DAYS: RangeInclusive<i64> = 7..=30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub name: Name,
    /// Its ARN ends with these six characters.
    pub suffix: String,
    pub description: Option<String>,
    pub kms_key_id: Option<String>,
    pub tags: Tags,
    pub policy: Option<Policy>,
    pub created: Timestamp,
    pub changed: Timestamp,
    pub deletion: Option<Deletion>,
    /// The oldest is first.
    pub versions: Vec<Version>,
    /// This has the id of the version that each stage is attached to.
    pub stages: BTreeMap<String, String>,
    /// These are the latest values that its stack asked for, the oldest first.
    pub(super) deployed: Vec<Deployed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub asked: Timestamp,
    recovery_days: u64,
}

impl Deletion {
    pub fn window(self) -> Duration {
        Duration::from_hours(24 * self.recovery_days)
    }
}

impl Secret {
    pub fn new(name: Name, suffix: String, now: Timestamp) -> Result<Self> {
        if !is_word(&name.name, "/_+=.@-", MAX_NAME_CHARS) {
            let rule = "Invalid name. Must be a valid name containing alphanumeric characters, or any of the following: -/_+=.@";
            return Err(Error::coded("ValidationException", rule));
        }
        Ok(Self {
            name,
            suffix,
            description: None,
            kms_key_id: None,
            tags: Tags::new(),
            policy: None,
            created: now,
            changed: now,
            deletion: None,
            versions: Vec::new(),
            stages: BTreeMap::new(),
            deployed: Vec::new(),
        })
    }

    pub fn arn_of(name: &Name, suffix: &str, account: &Account) -> String {
        format!("{}-{suffix}", name.arn(account, "secretsmanager", "secret:"))
    }

    pub fn arn(&self, account: &Account) -> String {
        Self::arn_of(&self.name, &self.suffix, account)
    }

    pub fn not_found() -> Error {
        Error::NotFound("Secrets Manager can't find the specified secret.".into())
    }

    /// Changes the settings that are given. An empty one is removed.
    pub fn describe(&mut self, description: Option<String>, kms_key_id: Option<String>) {
        for (setting, new) in [(&mut self.description, description), (&mut self.kms_key_id, kms_key_id)] {
            *setting = new.or(setting.take()).filter(|text| !text.is_empty());
        }
    }

    /// A creation can be repeated with the same token and value.
    pub fn check_repeated_creation(&self, new: &Self) -> Result<()> {
        if self.deletion.is_some() {
            let why = "You can't create this secret because a secret with this name is already scheduled for deletion.";
            return Err(errors::INVALID_REQUEST_EXCEPTION.error(why));
        }
        match new.versions.first() {
            Some(new) if self.versions.iter().any(|old| old.id == new.id && old.value == new.value) => Ok(()),
            _ => Err(Error::Conflict(format!(
                "The operation failed because the secret {} already exists.",
                self.name.name
            ))),
        }
    }

    pub fn schedule_deletion(&mut self, recovery_days: i64, now: Timestamp) -> Result<()> {
        if !RECOVERY_DAYS.contains(&recovery_days) {
            return Err(Error::invalid("The RecoveryWindowInDays value must be between 7 and 30 days (inclusive)."));
        }
        self.deletion = Some(Deletion { asked: now, recovery_days: recovery_days as u64 });
        Ok(())
    }

    pub fn check_not_deleted(&self) -> Result<()> {
        let why = "You can't perform this operation on the secret because it was marked for deletion.";
        self.deletion.map_or(Ok(()), |_| Err(errors::INVALID_REQUEST_EXCEPTION.error(why)))
    }
}

/// A policy is public if it allows anything to everyone, under no condition.
pub fn check_policy(policy: &Policy, blocks_public: bool) -> Result<()> {
    let is_public = |statement: &Value| {
        let principal = &statement["Principal"];
        let names_everyone = principal == "*" || policy::items(&principal["AWS"]).iter().any(|name| name == "*");
        statement["Effect"] == "Allow" && names_everyone && statement.get("Condition").is_none()
    };
    if policy.to_string().chars().count() > MAX_POLICY_CHARS {
        Err(Error::invalid(format!("A ResourcePolicy can have at most {MAX_POLICY_CHARS} characters.")))
    } else if blocks_public && policy.statements().iter().any(is_public) {
        Err(errors::PUBLIC_POLICY_EXCEPTION.error("The policy allows everyone, and BlockPublicPolicy forbids that."))
    } else {
        Ok(())
    }
}
