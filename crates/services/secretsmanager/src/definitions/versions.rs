//! The versions of a secret, and the stages that are attached to them.

use base::{Error, Result, Sensitive, Timestamp};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use super::Secret;
use crate::api::model::errors;

pub(super) const CURRENT: &str = "AWSCURRENT";
pub(super) const PREVIOUS: &str = "AWSPREVIOUS";

/// These three are AWS's quotas.
const MAX_VALUE_BYTES: usize = 64 << 10;
const MAX_STAGES: usize = 20;
const MAX_VERSIONS: usize = 100;
/// Every change rewrites all versions, so the oldest without a stage go once the values are larger than this together.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Text(Sensitive),
    /// The bytes are in base64.
    Binary(Sensitive),
}

impl Value {
    pub fn text(text: Sensitive) -> Result<Self> {
        match text.0.len() {
            1..=MAX_VALUE_BYTES => Ok(Self::Text(text)),
            _ => Err(Error::invalid(format!("A SecretString must have 1 to {MAX_VALUE_BYTES} bytes."))),
        }
    }

    pub fn binary(bytes: &[u8]) -> Self {
        Self::Binary(Sensitive(STANDARD.encode(bytes)))
    }

    /// Returns `None` for text.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        if let Self::Binary(encoded) = self { STANDARD.decode(&encoded.0).ok() } else { None }
    }

    fn stored_bytes(&self) -> usize {
        let (Self::Text(text) | Self::Binary(text)) = self;
        text.0.len()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub id: String,
    pub value: Value,
    pub created: Timestamp,
}

impl Secret {
    /// Returns the current version, unless a stage or an id is given. If both are, they must agree.
    pub fn version(&self, stage: Option<&str>, id: Option<&str>) -> Result<&Version> {
        let missing = |what: &str, name: &str| {
            Error::NotFound(format!("Secrets Manager can't find the specified secret value for {what}: {name}"))
        };
        let staged = |stage: &str| self.stages.get(stage).ok_or_else(|| missing("staging label", stage));
        let id = match (stage, id) {
            (Some(stage), Some(id)) if staged(stage)? != id => {
                let why = "You provided a VersionStage that is not associated to the provided VersionId.";
                return Err(errors::INVALID_REQUEST_EXCEPTION.error(why));
            }
            (_, Some(id)) => id,
            (stage, None) => staged(stage.unwrap_or(CURRENT))?,
        };
        self.versions.iter().find(|version| version.id == id).ok_or_else(|| missing("VersionId", id))
    }

    pub fn stages_of(&self, id: &str) -> Vec<String> {
        self.stages.iter().filter(|(_, holder)| *holder == id).map(|(stage, _)| stage.clone()).collect()
    }

    /// Without `stages`, the version becomes the current one, as a secret's first always does. A repeat changes nothing.
    pub fn add_version(&mut self, version: Version, stages: Option<Vec<String>>) -> Result<()> {
        match self.versions.iter().find(|old| old.id == version.id) {
            Some(old) if old.value == version.value => return Ok(()),
            Some(old) => {
                let why = format!("The version {} exists already with another value, and can't be modified.", old.id);
                return Err(Error::Conflict(why));
            }
            None => {}
        }
        if self.versions.is_empty() || stages.as_ref().is_none_or(|stages| stages.iter().any(|it| it == CURRENT)) {
            self.attach(CURRENT, &version.id)?;
        }
        for stage in stages.unwrap_or_default() {
            self.attach(&stage, &version.id)?;
        }
        self.versions.push(version);
        self.drop_old_versions();
        Ok(())
    }

    /// `from` must name the version that has the stage, if another than `to` has it.
    pub fn move_stage(&mut self, stage: &str, from: Option<&str>, to: Option<&str>) -> Result<()> {
        to.map(|id| self.version(None, Some(id))).transpose()?;
        let holder = self.stages.get(stage).map(String::as_str);
        let why = match (holder, from, to) {
            (_, None, None) => "You must provide RemoveFromVersionId, MoveToVersionId or both.".into(),
            (_, Some(from), _) if holder != Some(from) => {
                format!("The staging label {stage} is not attached to the version {from}.")
            }
            (Some(holder), None, Some(to)) if holder != to => format!(
                "The staging label {stage} is attached to the version {holder}, so you must name that version in \
                 RemoveFromVersionId."
            ),
            (_, _, Some(to)) => return self.attach(stage, to),
            _ if stage == CURRENT => format!("You can only move the staging label {CURRENT}, and not remove it."),
            _ => {
                self.stages.remove(stage);
                return Ok(());
            }
        };
        Err(Error::Invalid(why))
    }

    fn attach(&mut self, stage: &str, id: &str) -> Result<()> {
        if let Some(old) = self.stages.insert(stage.into(), id.into()).filter(|old| stage == CURRENT && old != id) {
            self.stages.insert(PREVIOUS.into(), old);
        }
        if self.stages.len() > MAX_STAGES {
            let why = format!("A secret can have at most {MAX_STAGES} staging labels.");
            return Err(errors::LIMIT_EXCEEDED_EXCEPTION.error(why));
        }
        Ok(())
    }

    fn drop_old_versions(&mut self) {
        let mut count = self.versions.len();
        let mut bytes: usize = self.versions.iter().map(|version| version.value.stored_bytes()).sum();
        self.versions.retain(|version| {
            let stays =
                count <= MAX_VERSIONS && bytes <= KEPT_BYTES || self.stages.values().any(|id| *id == version.id);
            if !stays {
                count -= 1;
                bytes -= version.value.stored_bytes();
            }
            stays
        });
    }
}
