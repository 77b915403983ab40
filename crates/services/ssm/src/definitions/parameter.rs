//! A parameter, and the rules for adding and labelling its versions.

use base::{Error, Result, Tags};
use serde::{Deserialize, Serialize};

use super::{ParameterName, Version};
use crate::api::model::errors;

/// These are AWS's quotas.
const MAX_VERSIONS: usize = 100;
const MAX_LABELS: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: ParameterName,
    pub tags: Tags,
    /// There is at least one, and the oldest is first.
    pub versions: Vec<Version>,
}

impl Parameter {
    pub fn latest(&self) -> &Version {
        self.versions.last().expect("a parameter has a version")
    }

    /// `selector` is a version's number or one of its labels. Without one, this returns the latest.
    pub fn version(&self, selector: Option<&str>) -> Result<&Version> {
        selector.map_or(Ok(self.latest()), |selector| Ok(&self.versions[self.position(selector)?]))
    }

    fn position(&self, selector: &str) -> Result<usize> {
        let number = selector.parse().ok();
        let is_meant = |it: &Version| Some(it.number) == number || it.labels.iter().any(|label| label == selector);
        self.versions.iter().position(is_meant).ok_or_else(|| {
            let why = format!("Systems Manager could not find version {selector} of {}.", self.name);
            errors::PARAMETER_VERSION_NOT_FOUND.error(why)
        })
    }

    fn position_of_number(&self, number: i64) -> Result<usize> {
        // A label can look like a negative number, but not like zero.
        self.position(&number.max(0).to_string())
    }

    pub fn add_version(&mut self, version: Version) -> Result<()> {
        if self.latest().is_advanced && !version.is_advanced {
            return Err(Error::invalid(
                "This parameter uses the advanced-parameter tier. You can't downgrade it to the standard-parameter tier.",
            ));
        }
        self.push(version)
    }

    /// Makes the parameter as a template says, which takes a new version only for another value or type. It can go back
    /// to the standard tier, as a rollback must.
    pub fn deploy_version(&mut self, version: Version) -> Result<()> {
        match self.versions.last_mut().filter(|latest| latest.value == version.value && latest.kind == version.kind) {
            Some(latest) => {
                latest.description = version.description;
                latest.allowed_pattern = version.allowed_pattern;
                latest.is_advanced = version.is_advanced;
                Ok(())
            }
            None => self.push(version),
        }
    }

    fn push(&mut self, version: Version) -> Result<()> {
        if self.versions.len() >= MAX_VERSIONS {
            let oldest = self.versions.remove(0);
            if !oldest.labels.is_empty() {
                return Err(errors::PARAMETER_MAX_VERSION_LIMIT_EXCEEDED.error(format!(
                    "A parameter keeps {MAX_VERSIONS} versions, and the oldest of {}, version {}, can't be deleted \
                     because it has a label. Move the label to another version, and try again.",
                    self.name, oldest.number
                )));
            }
        }
        self.versions.push(version);
        Ok(())
    }

    /// Moves the labels to a version, which by default is the latest, and returns its number.
    pub fn label(&mut self, number: Option<i64>, labels: Vec<String>) -> Result<i64> {
        let number = number.unwrap_or(self.latest().number);
        let at = self.position_of_number(number)?;
        for label in labels {
            self.versions.iter_mut().for_each(|version| version.labels.retain(|it| *it != label));
            self.versions[at].labels.push(label);
        }
        if self.versions[at].labels.len() > MAX_LABELS {
            let why = format!("A parameter version can have a maximum of {MAX_LABELS} labels.");
            return Err(errors::PARAMETER_VERSION_LABEL_LIMIT_EXCEEDED.error(why));
        }
        Ok(number)
    }

    /// Returns those of the labels that the version had.
    pub fn unlabel(&mut self, number: i64, labels: &[String]) -> Result<Vec<String>> {
        let at = self.position_of_number(number)?;
        Ok(self.versions[at].labels.extract_if(.., |label| labels.contains(label)).collect())
    }
}
