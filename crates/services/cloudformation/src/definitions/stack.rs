//! A stack as it is stored.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::{Deref, DerefMut},
};

use base::{Account, Name, Tags, Timestamp};
use serde::{Deserialize, Serialize};
use service::{
    Definition,
    resource::{AnyResource, Entry, PhysicalId, State, StoredResource, is_within},
};
use sha2::{Digest, Sha256};
use storage::StoreError;
use template::{Output, ParameterValue, ResourceSummary};
use uuid::Uuid;

use super::{Operation, Secrets, Stage, Status};

/// `R` is the form of its resources, which is another while they are stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stack<R = AnyResource> {
    #[serde(flatten)]
    pub info: StackInfo,
    /// They are in the order in which they are put, and include those of its nested stacks.
    pub entries: Vec<Entry<R>>,
}

pub type StoredStack = Stack<StoredResource>;

/// A stack of format 1 has only the first four of these.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StackInfo {
    pub name: Name,
    pub named_after: Option<String>,
    /// The parameters that have been given to `yukue deploy` hold until they are given anew.
    pub parameters: BTreeMap<String, String>,
    pub outputs: Vec<Output>,
    #[serde(default)]
    pub id: Uuid,
    pub status: Option<Status>,
    pub reason: Option<String>,
    #[serde(default)]
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
    pub deleted_at: Option<Timestamp>,
    #[serde(default)]
    pub last_event_at: Timestamp,
    #[serde(default)]
    pub is_protected: bool,
    #[serde(default)]
    pub settings: Settings,
    /// This is the digest of its [`Source`](super::Source), which is a blob.
    pub source: Option<String>,
    /// The first is of the stack itself, and the others are of its nested stacks.
    #[serde(default)]
    pub listings: Vec<Listing>,
    /// These are the names of the exports that it uses.
    #[serde(default)]
    pub imported: BTreeSet<String>,
    /// This has the time at which each logical id was last changed, if it has been since it was created.
    #[serde(default)]
    pub resources_updated_at: BTreeMap<String, Timestamp>,
    #[serde(default)]
    pub secrets: Secrets,
    /// This is the operation that is under way, or else the last one.
    pub operation: Option<Operation>,
}

/// What a stack keeps from the request that has deployed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub tags: Tags,
    /// These stand in for exports, and hold until they are given anew.
    pub imports: BTreeMap<String, String>,
    /// Every change is made in this role.
    pub role_arn: Option<String>,
    pub capabilities: Vec<String>,
    pub notification_arns: Vec<String>,
}

/// What one template has come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// This is the logical id of a nested stack, and is empty for the outermost one.
    pub logical_id: String,
    pub name: String,
    pub arn: String,
    /// These keys lead from the outermost source to its own.
    pub source_keys: Vec<String>,
    /// A nested stack's resources stay on the server when it leaves the stack around it.
    #[serde(default)]
    pub is_retained: bool,
    pub description: Option<String>,
    pub parameters: Vec<ParameterValue>,
    /// Those of the outermost stack are in [`StackInfo::outputs`] instead.
    pub outputs: Vec<Output>,
    pub resources: Vec<ResourceSummary>,
}

impl Listing {
    /// Returns the logical id that one of its resources has in the outermost stack.
    pub fn path_of(&self, logical_id: &str) -> String {
        if self.logical_id.is_empty() { logical_id.into() } else { format!("{}/{logical_id}", self.logical_id) }
    }

    /// Returns the logical id that a resource has in this stack, if it is one of its own.
    pub fn own_id<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (outer, own) = path.rsplit_once('/').unwrap_or(("", path));
        (outer == self.logical_id && !own.is_empty()).then_some(own)
    }
}

/// Returns an id that is the same whenever a template is planned, so that the names made from it are too.
pub fn derived_id(from: &str) -> Uuid {
    uuid::Builder::from_random_bytes(*Sha256::digest(from).first_chunk().expect("a digest has 32 bytes")).into_uuid()
}

pub fn stack_arn(account: &Account, name: &Name, id: Uuid) -> String {
    account.arn("cloudformation", &name.region, format_args!("stack/{}/{id}", name.name))
}

impl<R> Deref for Stack<R> {
    type Target = StackInfo;

    fn deref(&self) -> &StackInfo {
        &self.info
    }
}

impl<R> DerefMut for Stack<R> {
    fn deref_mut(&mut self) -> &mut StackInfo {
        &mut self.info
    }
}

impl StackInfo {
    pub fn arn(&self, account: &Account) -> String {
        stack_arn(account, &self.name, self.id)
    }

    /// Tools sort events by their times alone, so each must be at least a millisecond after the one before.
    pub fn next_event_at(&self, now: Timestamp) -> Timestamp {
        now.max(self.last_event_at.shifted(1))
    }

    pub fn set_status(&mut self, status: Status, reason: Option<String>) {
        (self.status, self.reason) = (Some(status), reason);
    }

    /// Returns the operation that is under way.
    pub fn running(&self) -> Option<&Operation> {
        self.operation.as_ref().filter(|operation| !matches!(operation.stage, Stage::Stopped | Stage::Over))
    }

    /// Takes a design's listings. A resource that is deferred stays listed as it is, with the stacks that are nested in it.
    pub fn list(&mut self, mut listings: Vec<Listing>) {
        let mut kept = Vec::new();
        for listing in &mut listings {
            for at in 0..listing.resources.len() {
                let logical_id = listing.path_of(&listing.resources[at].logical_id);
                if listing.resources[at].is_deferred
                    && let Some((_, old)) = self.resources().find(|(other, _)| *other == logical_id)
                {
                    listing.resources[at] = old.clone();
                    kept.extend(self.listings.iter().filter(|it| is_within(&it.logical_id, &logical_id)).cloned());
                }
            }
        }
        self.listings = [listings, kept].concat();
    }

    /// Takes back all that a failed deploy has changed in the record, but for its entries.
    pub fn return_to(&mut self, previous: Self) {
        let Self { status, updated_at, is_protected, .. } = *self;
        let (reason, operation, secrets) =
            (self.reason.take(), self.operation.take(), std::mem::take(&mut self.secrets));
        *self = Self { status, reason, updated_at, is_protected, operation, secrets, ..previous };
    }

    /// Yields the outputs of the stack and its nested stacks, each with its stack's name.
    pub fn all_outputs(&self) -> impl Iterator<Item = (&str, &Output)> {
        let nested = self.listings.iter().flat_map(|it| it.outputs.iter().map(|output| (&*it.name, output)));
        self.outputs.iter().map(|output| (&*self.name.name, output)).chain(nested)
    }

    /// Yields the resources of the stack and its nested stacks, each with its logical id in the outermost.
    pub fn resources(&self) -> impl Iterator<Item = (String, &ResourceSummary)> {
        self.listings.iter().flat_map(|it| it.resources.iter().map(|own| (it.path_of(&own.logical_id), own)))
    }
}

impl<R> Stack<R> {
    pub fn held(&self) -> impl Iterator<Item = &Entry<R>> {
        self.entries.iter().filter(|entry| entry.state != State::Released)
    }

    pub fn status(&self) -> Status {
        let is_there = || self.held().next().is_some() || !self.outputs.is_empty();
        self.status.unwrap_or_else(|| if is_there() { Status::CreateComplete } else { Status::DeleteComplete })
    }

    /// A stack that is gone may still remember what it has released.
    pub fn exists(&self) -> bool {
        self.status() != Status::DeleteComplete
    }
}

impl StoredStack {
    pub fn load(&self, definitions: &[&'static Definition]) -> Result<Stack, StoreError> {
        let entries = self.entries.iter().map(|entry| Ok(entry.with(AnyResource::load(definitions, &entry.resource)?)));
        Ok(Stack { info: self.info.clone(), entries: entries.collect::<Result<_, StoreError>>()? })
    }
}

impl Stack {
    /// Returns a stack that doesn't exist yet.
    pub fn new(name: &Name, id: Uuid, now: Timestamp) -> Self {
        let info = StackInfo {
            name: name.clone(),
            named_after: None,
            parameters: BTreeMap::new(),
            outputs: Vec::new(),
            id,
            status: Some(Status::DeleteComplete),
            reason: None,
            created_at: now,
            updated_at: None,
            deleted_at: None,
            last_event_at: Timestamp(0),
            is_protected: false,
            settings: Settings::default(),
            source: None,
            listings: Vec::new(),
            imported: BTreeSet::new(),
            resources_updated_at: BTreeMap::new(),
            secrets: Secrets::default(),
            operation: None,
        };
        Self { info, entries: Vec::new() }
    }

    pub fn stored(&self) -> StoredStack {
        let entries = self.entries.iter().map(|entry| entry.with(entry.resource.stored())).collect();
        Stack { info: self.info.clone(), entries }
    }

    /// Replaces the entry that has each id, or removes it.
    pub fn replace(&mut self, changes: impl IntoIterator<Item = (PhysicalId, Option<Entry>)>) {
        let (ids, entries): (HashSet<_>, Vec<_>) = changes.into_iter().unzip();
        self.entries.retain(|entry| !ids.contains(&entry.resource.physical_id()));
        self.entries.extend(entries.into_iter().flatten());
    }
}
