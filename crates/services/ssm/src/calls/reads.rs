//! The calls that read parameters, all from memory.

use std::sync::Arc;

use auth::Caller;
use base::{Arn, Error, Name, Result, Sensitive};
use serde_json::json;

use crate::{
    ParameterStore,
    api::model::{self, ParameterType, errors},
    definitions::{Parameter, ParameterName, Path, TEXT, Version, split_selector},
};

/// A name that starts with this stands for the secret whose name follows.
const SECRETS: &str = "/aws/reference/secretsmanager/";

/// A parameter's value for a template. It has no `Debug`, since it may be a SecureString's.
pub struct Resolved {
    pub value: String,
    pub is_secure: bool,
}

impl ParameterStore {
    /// Returns the decrypted value of `name`, `name:version` or `name:label`. The name can be an ARN.
    pub fn resolve(&self, caller: &Caller, region: &str, selector: &str) -> Result<Resolved> {
        match self.read(caller, "ssm:GetParameters", region, selector, true) {
            Ok(model::Parameter { value, r#type, .. }) => Ok(Resolved {
                value: value.unwrap_or_default().0,
                is_secure: r#type == Some(ParameterType::SecureString),
            }),
            Err(Error::Coded { code, message }) if code == errors::PARAMETER_VERSION_NOT_FOUND.shape => {
                Err(Error::NotFound(message))
            }
            Err(other) => Err(other),
        }
    }

    /// Takes a name, or an ARN of this account and region. An unsigned request names no region, and reaches all.
    pub(crate) fn name_in(&self, caller: &Caller, region: &str, text: &str) -> Result<ParameterName> {
        let name = ParameterName::parse_name_or_arn(region, text)?;
        let is_of_other_account = Arn::parse(text).is_some_and(|arn| arn.account != self.account().id());
        if is_of_other_account || name.region() != region && caller.region().is_some() {
            return Err(Error::invalid(format!("{text} is not the ARN of a parameter in this account and region.")));
        }
        Ok(name)
    }

    pub(crate) fn parameter(&self, caller: &Caller, action: &str, name: &ParameterName) -> Result<Arc<Parameter>> {
        caller.authorize(action, &name.arn(self.account()))?;
        self.parameters.get(&name.key()).ok_or_else(|| name.not_found())
    }

    /// Reads the version that a name or an ARN selects.
    pub(crate) fn read(
        &self,
        caller: &Caller,
        action: &str,
        region: &str,
        text: &str,
        decrypts: bool,
    ) -> Result<model::Parameter> {
        let (written, selector) = split_selector(text);
        let read = if let Some(secret) = written.strip_prefix(SECRETS) {
            caller.authorize(action, &self.account().arn("ssm", region, format_args!("parameter{written}")))?;
            if !decrypts {
                return Err(Error::invalid("WithDecryption flag must be True for retrieving a Secret Manager secret."));
            }
            self.read_secret(caller, region, secret, selector)?
        } else {
            let name = self.name_in(caller, region, written)?;
            let parameter = self.parameter(caller, action, &name)?;
            // Clients look for the name as they wrote it, with or without a slash.
            let name = if Arn::parse(written).is_some() { &parameter.name } else { &name };
            self.shown(name, parameter.version(selector)?, decrypts)
        };
        Ok(model::Parameter { selector: selector.map(|selector| format!(":{selector}")), ..read })
    }

    /// `selector` is a stage, or else a version's id.
    fn read_secret(
        &self,
        caller: &Caller,
        region: &str,
        name: &str,
        selector: Option<&str>,
    ) -> Result<model::Parameter> {
        let secret = match self.secrets.read(caller, region, name, selector, None) {
            Err(Error::NotFound(_)) if selector.is_some() => self.secrets.read(caller, region, name, None, selector),
            other => other,
        }?;
        let source = json!({
            "ARN": secret.arn,
            "name": secret.name,
            "versionId": secret.version_id,
            "secretString": secret.text()?,
            "versionStages": secret.stages,
            "createdDate": secret.created.calendar().strftime("%b %-d, %Y %-I:%M:%S %p").to_string(),
        });
        Ok(model::Parameter {
            name: Some([SECRETS, name].concat()),
            r#type: Some(ParameterType::SecureString),
            value: Some(Sensitive(secret.text()?.into())),
            version: Some(0),
            source_result: Some(Sensitive(source.to_string())),
            last_modified_date: Some(secret.created),
            arn: Some(secret.arn),
            ..model::Parameter::default()
        })
    }

    pub(crate) fn shown(&self, name: &ParameterName, version: &Version, decrypts: bool) -> model::Parameter {
        model::Parameter {
            name: Some(name.to_string()),
            r#type: Some(version.kind),
            value: Some(version.shown_value(name, decrypts)),
            version: Some(version.number),
            last_modified_date: Some(version.author.time),
            arn: Some(name.arn(self.account())),
            data_type: Some(TEXT.into()),
            ..model::Parameter::default()
        }
    }

    /// As on AWS, the permission for a path opens all below it, even what the caller is denied by name.
    pub(crate) fn parameters_under(&self, caller: &Caller, region: &str, path: &Path) -> Result<Vec<Arc<Parameter>>> {
        let arn = self.account().arn("ssm", region, format_args!("parameter{}", path.written));
        caller.authorize("ssm:GetParametersByPath", &arn)?;
        let mut parameters = self.parameters.list(&Name::new(region, &path.prefix).key());
        parameters.retain(|parameter| path.holds(&parameter.name));
        Ok(parameters)
    }

    pub(crate) fn list_parameters(&self, caller: &Caller, region: &str) -> Result<Vec<Arc<Parameter>>> {
        caller.authorize("ssm:DescribeParameters", &self.account().arn("ssm", region, "*"))?;
        Ok(self.parameters.list(&Name::keys_in(Some(region))))
    }
}
