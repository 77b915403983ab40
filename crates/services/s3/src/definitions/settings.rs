//! The settings of a bucket that have no effect here. They are stored as the API has them, so that tools read back what
//! they wrote.

use std::collections::BTreeMap;

use base::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// AWS allows this much for a CORS configuration, which is the largest of them.
const MAX_SETTING_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Setting {
    Acceleration,
    Cors,
    Encryption,
    Logging,
    Ownership,
    PublicAccessBlock,
    RequestPayment,
    Versioning,
    Website,
}

/// This has the settings that differ from those of a new bucket. One that was deleted is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(BTreeMap<Setting, Value>);

impl Setting {
    /// Returns the action that reads it, and the one that writes or deletes it.
    pub fn actions(self) -> (&'static str, &'static str) {
        match self {
            Self::Acceleration => ("s3:GetAccelerateConfiguration", "s3:PutAccelerateConfiguration"),
            Self::Cors => ("s3:GetBucketCORS", "s3:PutBucketCORS"),
            Self::Encryption => ("s3:GetEncryptionConfiguration", "s3:PutEncryptionConfiguration"),
            Self::Logging => ("s3:GetBucketLogging", "s3:PutBucketLogging"),
            Self::Ownership => ("s3:GetBucketOwnershipControls", "s3:PutBucketOwnershipControls"),
            Self::PublicAccessBlock => ("s3:GetBucketPublicAccessBlock", "s3:PutBucketPublicAccessBlock"),
            Self::RequestPayment => ("s3:GetBucketRequestPayment", "s3:PutBucketRequestPayment"),
            Self::Versioning => ("s3:GetBucketVersioning", "s3:PutBucketVersioning"),
            Self::Website => ("s3:GetBucketWebsite", "s3:PutBucketWebsite"),
        }
    }

    /// Returns the value that a new bucket has on AWS.
    fn initial(self) -> Value {
        match self {
            Self::Acceleration | Self::Logging | Self::Versioning => json!({}),
            Self::Cors | Self::Website => Value::Null,
            Self::Encryption => json!({ "Rules": [
                { "ApplyServerSideEncryptionByDefault": { "SSEAlgorithm": "AES256" }, "BucketKeyEnabled": false },
            ] }),
            Self::Ownership => json!({ "Rules": [{ "ObjectOwnership": "BucketOwnerEnforced" }] }),
            Self::PublicAccessBlock => json!({
                "BlockPublicAcls": true, "IgnorePublicAcls": true, "BlockPublicPolicy": true, "RestrictPublicBuckets": true,
            }),
            Self::RequestPayment => json!({ "Payer": "BucketOwner" }),
        }
    }

    /// Returns the error for reading it when it is absent. One without such an error is never absent.
    fn absence(self) -> Option<Error> {
        let (code, message) = match self {
            Self::Cors => ("NoSuchCORSConfiguration", "The CORS configuration does not exist"),
            Self::Ownership => ("OwnershipControlsNotFoundError", "The bucket ownership controls were not found"),
            Self::PublicAccessBlock => {
                ("NoSuchPublicAccessBlockConfiguration", "The public access block configuration was not found")
            }
            Self::Website => {
                ("NoSuchWebsiteConfiguration", "The specified bucket does not have a website configuration")
            }
            _ => return None,
        };
        Some(Error::coded(code, message))
    }

    /// A client that is told that this value is in force counts on being able to get an overwritten object back.
    pub fn promises_versions(self, value: &Value) -> bool {
        self == Self::Versioning && (value["Status"] == "Enabled" || value["MFADelete"] == "Enabled")
    }
}

impl Settings {
    fn value(&self, setting: Setting) -> Value {
        self.0.get(&setting).cloned().unwrap_or_else(|| setting.initial())
    }

    pub fn get(&self, setting: Setting) -> Result<Value> {
        let value = self.value(setting);
        setting.absence().filter(|_| value.is_null()).map_or(Ok(value), Err)
    }

    /// Null deletes the setting.
    pub fn set(&mut self, setting: Setting, value: Value) -> Result<()> {
        if value.to_string().len() > MAX_SETTING_BYTES {
            return Err(Error::coded("InvalidRequest", format!("A setting can have {MAX_SETTING_BYTES} bytes.")));
        } else if value == setting.initial() || value.is_null() && setting.absence().is_none() {
            self.0.remove(&setting);
        } else {
            self.0.insert(setting, value);
        }
        Ok(())
    }

    /// Returns what must be set to turn these settings into `new`.
    pub fn changes_to(&self, new: &Self) -> BTreeMap<Setting, Value> {
        let differing = self.0.keys().chain(new.0.keys()).filter(|setting| self.0.get(setting) != new.0.get(setting));
        differing.map(|&setting| (setting, new.value(setting))).collect()
    }
}
