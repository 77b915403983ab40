//! The value that a template gives a secret. It is set once, and again only when the template asks for another. So a
//! generated value stays, and so does one that was put by hand.

use base::{Error, Result, Sensitive, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Map;
use sha2::{Digest, Sha256};

use super::{
    PasswordRules, Secret, Value, Version,
    versions::{CURRENT, PREVIOUS},
};

/// A rollback goes back one step, and one more for each deploy before it that was cut off.
const MAX_DEPLOYED: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TemplateValue {
    None,
    Text(Sensitive),
    Generated(Recipe),
}

/// The settings of `GenerateSecretString`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub rules: PasswordRules,
    /// The password is added to this JSON object, under this key.
    pub object_and_key: Option<(Sensitive, String)>,
}

/// One value that a stack asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployed {
    /// A text is replaced by its digest here.
    asked: TemplateValue,
    /// These versions were the current and the previous one until then.
    replaced: [Option<String>; 2],
}

impl TemplateValue {
    /// Returns another value each time, if it is a generated one.
    pub fn make(&self) -> Result<Option<Value>> {
        let text = match self {
            Self::None => return Ok(None),
            Self::Text(text) => text.clone(),
            Self::Generated(Recipe { rules, object_and_key: None }) => rules.generate()?,
            Self::Generated(Recipe { rules, object_and_key: Some((object, key)) }) => {
                let mut object: Map<_, _> = serde_json::from_str(&object.0)
                    .map_err(|_| Error::invalid("The SecretStringTemplate must be a JSON object."))?;
                object.insert(key.clone(), rules.generate()?.0.into());
                Sensitive(serde_json::Value::from(object).to_string())
            }
        };
        Value::text(text).map(Some)
    }

    fn digested(&self) -> Self {
        match self {
            Self::Text(text) => Self::Text(Sensitive(hex::encode(Sha256::digest(&text.0)))),
            other => other.clone(),
        }
    }
}

impl Secret {
    /// Gives the secret a new version, unless this is what its stack asked for last.
    pub fn deploy_value(&mut self, value: &TemplateValue, version_id: String, now: Timestamp) -> Result<()> {
        let asked = value.digested();
        if self.deployed.last().is_some_and(|last| last.asked == asked) {
            return Ok(());
        }
        let replaced = [CURRENT, PREVIOUS].map(|stage| self.stages.get(stage).cloned());
        // A secret that was deleted and then made again by hand keeps the password that it was given.
        let keeps_own =
            self.deployed.is_empty() && !self.versions.is_empty() && matches!(value, TemplateValue::Generated(_));
        if !keeps_own && let Some(value) = value.make()? {
            self.add_version(Version { id: version_id, value, created: now }, None)?;
        }
        self.deployed.push(Deployed { asked, replaced });
        self.deployed.drain(..self.deployed.len().saturating_sub(MAX_DEPLOYED));
        Ok(())
    }

    /// Moves the stages back to where they were before the stack asked for anything after `value`.
    pub fn roll_back_to(&mut self, value: &TemplateValue) {
        let asked = value.digested();
        let Some(at) = self.deployed.iter().rposition(|it| it.asked == asked) else { return };
        let Some(undone) = self.deployed.drain(at + 1..).next() else { return };
        let [current, previous] = undone.replaced.map(|id| id.filter(|id| self.version(None, Some(id)).is_ok()));
        // A secret that had no value keeps the new one, since the current stage can't be removed.
        if let Some(current) = current {
            self.stages.insert(CURRENT.into(), current);
            self.stages.remove(PREVIOUS);
            self.stages.extend(previous.map(|id| (PREVIOUS.into(), id)));
        }
    }
}
