//! One version of a parameter, and the rules for its value.

use base::{Error, Result, Sensitive, Timestamp};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha384};

use super::ParameterName;
use crate::api::model::{ParameterTier, ParameterType, PutParameterRequest, errors};

/// This is the only data type that there is here.
pub const TEXT: &str = "text";
const DEFAULT_KEY: &str = "alias/aws/ssm";
/// These are AWS's limits for a value in each tier.
const MAX_STANDARD_BYTES: usize = 4 << 10;
const MAX_ADVANCED_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: i64,
    #[serde(with = "StoredType")]
    pub kind: ParameterType,
    pub(super) value: Sensitive,
    pub description: Option<String>,
    pub allowed_pattern: Option<String>,
    pub key_id: Option<String>,
    pub(super) is_advanced: bool,
    pub labels: Vec<String>,
    pub author: Author,
}

/// This says who put a version, and when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub arn: String,
    pub time: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ParameterType")]
enum StoredType {
    String,
    StringList,
    SecureString,
}

impl Version {
    /// Returns the version that follows `last`, whose type, description, pattern and tier hold unless others are given.
    pub fn new(last: Option<&Self>, put: PutParameterRequest, author: Author) -> Result<Self> {
        if let Some(other) = put.data_type.filter(|it| !it.is_empty() && it != TEXT) {
            return Err(Error::Unsupported(format!("yukue does not support the DataType {other}.")));
        }
        let kind = put.r#type.or(last.map(|last| last.kind));
        let kind = kind.ok_or_else(|| Error::invalid("A parameter type is required when you create a parameter."))?;
        let is_secure = kind == ParameterType::SecureString;
        if put.key_id.is_some() && !is_secure {
            return Err(Error::invalid("KeyId is required for SecureString type parameter only."));
        }
        let was_advanced = last.is_some_and(|last| last.is_advanced);
        let is_advanced = match put.tier {
            None => was_advanced,
            Some(ParameterTier::Standard) => false,
            Some(ParameterTier::Advanced) => true,
            Some(ParameterTier::IntelligentTiering) => was_advanced || put.value.0.len() > MAX_STANDARD_BYTES,
        };
        let version = Self {
            number: last.map_or(1, |last| last.number + 1),
            kind,
            value: put.value,
            description: put.description.or_else(|| last?.description.clone()).filter(|it| !it.is_empty()),
            allowed_pattern: put.allowed_pattern.or_else(|| last?.allowed_pattern.clone()).filter(|it| !it.is_empty()),
            key_id: is_secure.then(|| put.key_id.unwrap_or(DEFAULT_KEY.into())),
            is_advanced,
            labels: Vec::new(),
            author,
        };
        version.check_value().map(|()| version)
    }

    fn check_value(&self) -> Result<()> {
        let value = &self.value.0;
        let most = if self.is_advanced { MAX_ADVANCED_BYTES } else { MAX_STANDARD_BYTES };
        if value.len() > most {
            let tier = self.tier();
            return Err(Error::invalid(format!("{tier} tier parameters support a maximum Value of {most} bytes.")));
        }
        if value.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}")) {
            return Err(Error::invalid(
                "Parameter value can't nest another parameter. Do not use \"{{}}\" in the value.",
            ));
        }
        let Some(pattern) = &self.allowed_pattern else { return Ok(()) };
        match aws_protocol::matches_users_pattern(pattern, value) {
            Some(true) => Ok(()),
            Some(false) => Err(errors::PARAMETER_PATTERN_MISMATCH_EXCEPTION
                .error(format!("Parameter value, cannot be validated against allowedPattern: {pattern}"))),
            None => Err(errors::INVALID_ALLOWED_PATTERN_EXCEPTION
                .error(format!("The AllowedPattern {pattern} is not valid, or takes too long to match."))),
        }
    }

    pub fn tier(&self) -> ParameterTier {
        if self.is_advanced { ParameterTier::Advanced } else { ParameterTier::Standard }
    }

    /// The text that stands in for a SecureString owes nothing to its value, so no guess can be tested against it.
    pub fn shown_value(&self, name: &ParameterName, decrypts: bool) -> Sensitive {
        if decrypts || self.kind != ParameterType::SecureString {
            return self.value.clone();
        }
        Sensitive(STANDARD.encode(Sha384::digest(format!("{}:{}:{}", name.key(), self.number, self.author.time.0))))
    }
}
