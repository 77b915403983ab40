//! A function and its versions.

use std::{collections::BTreeMap, sync::Arc};

use base::{Error, Result, Tags, Timestamp};
use queue::QueueName;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Alias, Config, FunctionName, FunctionUrl, InvokeConfig, LATEST, Policy, ProvisionedConcurrency};

/// Versions have a limit because all of a function is one record in the catalogue.
const MAX_VERSIONS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The name has no qualifier.
    pub name: FunctionName,
    /// A function that is deleted and created again gets a new id.
    pub id: Uuid,
    pub latest: Arc<Version>,
    pub versions: BTreeMap<u32, Arc<Version>>,
    pub aliases: BTreeMap<String, Alias>,
    pub tags: Tags,
    pub reserved_concurrency: Option<u32>,
    pub loops_allowed: bool,
    /// The key is an alias or the number of a version.
    #[serde(default)]
    pub provisioned_concurrency: BTreeMap<String, ProvisionedConcurrency>,
    /// The key is the qualifier, and is empty for the function itself.
    pub policies: BTreeMap<String, Policy>,
    /// The key is the qualifier, and is `$LATEST` for the function itself.
    pub invoke_configs: BTreeMap<String, InvokeConfig>,
    /// The key is an alias, and is empty for the function itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub urls: BTreeMap<String, Arc<FunctionUrl>>,
    last_version: u32,
    /// This is the revision of `latest` from which `last_version` was made.
    pub(crate) published_revision: Option<Uuid>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub revision: Uuid,
    pub modified_at: Timestamp,
    pub code: Code,
    pub config: Config,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub upload: Uuid,
    /// The digest is in base64.
    pub sha256: String,
    pub size: u64,
    #[serde(default)]
    pub unzipped_bytes: u64,
}

/// The version that a name stands for at one moment.
#[derive(Clone, Debug)]
pub struct Target {
    /// This is the name that was asked for, with its qualifier.
    pub name: FunctionName,
    pub function: Arc<Function>,
    /// This is `$LATEST` or the version's number.
    pub label: String,
    pub version: Arc<Version>,
}

impl Function {
    pub fn new(name: FunctionName, id: Uuid, latest: Version, tags: Tags) -> Self {
        Self {
            name,
            id,
            latest: latest.into(),
            versions: BTreeMap::new(),
            aliases: BTreeMap::new(),
            tags,
            reserved_concurrency: None,
            loops_allowed: false,
            provisioned_concurrency: BTreeMap::new(),
            policies: BTreeMap::new(),
            invoke_configs: BTreeMap::new(),
            urls: BTreeMap::new(),
            last_version: 0,
            published_revision: None,
        }
    }

    /// Returns the version that a qualifier names. For an alias with weights, that is its main version.
    pub fn resolve(self: &Arc<Self>, qualifier: Option<&str>) -> Option<Target> {
        let (label, version) = self.version(qualifier.unwrap_or(LATEST))?;
        Some(Target {
            name: self.name.with(qualifier),
            function: self.clone(),
            label: label.into(),
            version: version.clone(),
        })
    }

    /// Returns the label and the version that a qualifier names.
    pub fn version<'a>(&'a self, qualifier: &'a str) -> Option<(&'a str, &'a Arc<Version>)> {
        match self.aliases.get(qualifier).map_or(qualifier, |alias| &alias.version) {
            LATEST => Some((LATEST, &self.latest)),
            label => Some((label, self.versions.get(&label.parse().ok().filter(|n: &u32| n.to_string() == label)?)?)),
        }
    }

    pub fn all_versions(&self) -> impl Iterator<Item = &Arc<Version>> {
        [&self.latest].into_iter().chain(self.versions.values())
    }

    pub fn uploads(&self) -> Vec<Uuid> {
        self.all_versions().map(|version| version.code.upload).collect()
    }

    /// Returns the inbox that holds its asynchronous calls.
    pub fn call_queue(&self) -> QueueName {
        QueueName::inbox(&self.name.region, &self.id.to_string())
    }

    pub fn revise(&mut self, expected: Option<&str>, code: Code, config: Config, now: Timestamp) -> Result<()> {
        check_revision(expected, self.latest.revision)?;
        self.latest = Version { revision: cluster::new_id(), modified_at: now, code, config }.into();
        Ok(())
    }

    pub fn next_version(&self) -> u32 {
        self.last_version + 1
    }

    /// Returns the version's number. If nothing has changed since the last version, no new one is made.
    pub fn publish(&mut self, description: Option<String>, now: Timestamp) -> Result<u32> {
        if self.published_revision == Some(self.latest.revision) && self.versions.contains_key(&self.last_version) {
            return Ok(self.last_version);
        }
        if self.versions.len() == MAX_VERSIONS {
            return Err(Error::invalid(format!("A function can have {MAX_VERSIONS} versions. Delete some first.")));
        }
        let mut version = Version { revision: cluster::new_id(), modified_at: now, ..(*self.latest).clone() };
        version.config.description = description.unwrap_or(version.config.description);
        self.last_version = self.next_version();
        self.published_revision = Some(self.latest.revision);
        self.versions.insert(self.last_version, version.into());
        Ok(self.last_version)
    }

    pub fn delete_version(&mut self, label: &str) -> Result<()> {
        let number = label.parse().map_err(|_| Error::invalid("Deletion of aliases is not currently supported."))?;
        // A number with leading zeros names no version.
        if self.version(label).is_none() {
            return Ok(());
        }
        let users = Vec::from_iter(
            self.aliases.iter().filter(|(_, alias)| alias.invokes(label)).map(|(name, _)| name.as_str()),
        );
        if !users.is_empty() {
            let users = users.join(", ");
            return Err(Error::Conflict(format!(
                "Unable to delete version because the following aliases reference it: [{users}]"
            )));
        }
        self.versions.remove(&number);
        self.forget_qualifier(label);
        Ok(())
    }

    /// Removes the settings of a version or an alias that has been deleted.
    pub(super) fn forget_qualifier(&mut self, qualifier: &str) {
        self.policies.remove(qualifier);
        self.invoke_configs.remove(qualifier);
        self.urls.remove(qualifier);
        self.provisioned_concurrency.remove(qualifier);
    }
}

impl Version {
    pub fn check_revision(&self, expected: Option<&str>) -> Result<()> {
        check_revision(expected, self.revision)
    }
}

pub(crate) fn check_revision(expected: Option<&str>, actual: Uuid) -> Result<()> {
    if expected.is_none_or(|expected| expected == actual.to_string()) { Ok(()) } else { Err(Error::StaleRevision) }
}
