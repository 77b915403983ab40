//! The calls that read a secret's value.

use std::collections::HashMap;

use auth::Caller;
use base::{Error, Result, Timestamp};
use serde_json::value::RawValue;

use crate::{
    SecretsManager,
    definitions::{Reference, SecretId, Value},
};

/// One version of a secret, with its value.
#[derive(Debug)]
pub struct Reading {
    pub arn: String,
    pub name: String,
    pub version_id: String,
    pub stages: Vec<String>,
    pub created: Timestamp,
    pub(crate) value: Value,
}

impl Reading {
    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(&text.0),
            Value::Binary(_) => Err(Error::invalid(format!("The secret {} is binary, and has no text.", self.name))),
        }
    }

    /// Returns a string's content, and any other value as it is written.
    fn member(&self, key: &str) -> Result<String> {
        // The parser's own error would quote the value.
        let members: HashMap<String, &RawValue> = serde_json::from_str(self.text()?).map_err(|_| {
            Error::invalid(format!("The secret {} is not a JSON object, so it has no key {key}.", self.name))
        })?;
        let member = members.get(key);
        let json = member.ok_or_else(|| Error::invalid(format!("The secret {} has no key {key}.", self.name)))?.get();
        Ok(serde_json::from_str(json).unwrap_or_else(|_| json.into()))
    }
}

impl SecretsManager {
    /// Reads the current version, unless a stage or a version's id is given. `secret_id` is a name or an ARN.
    pub fn read(
        &self,
        caller: &Caller,
        region: &str,
        secret_id: &str,
        stage: Option<&str>,
        version_id: Option<&str>,
    ) -> Result<Reading> {
        let secret = self.secret(caller, "secretsmanager:GetSecretValue", SecretId { region, text: secret_id })?;
        secret.check_not_deleted()?;
        let version = secret.version(stage, version_id)?;
        Ok(Reading {
            arn: secret.arn(self.account()),
            name: secret.name.name.clone(),
            version_id: version.id.clone(),
            stages: secret.stages_of(&version.id),
            created: version.created,
            value: version.value.clone(),
        })
    }

    /// Returns the value of a template's dynamic reference. `reference` is what follows `{{resolve:secretsmanager:`.
    pub fn resolve(&self, caller: &Caller, region: &str, reference: &str) -> Result<String> {
        let Reference { secret_id, json_key, stage, version_id } = Reference::parse(reference)?;
        let reading = self.read(caller, region, secret_id, stage, version_id)?;
        json_key.map_or_else(|| reading.text().map(Into::into), |key| reading.member(key))
    }
}
