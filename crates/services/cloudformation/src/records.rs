//! Reads and writes stacks' records, and keeps their files as blobs under their digests.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use base::{Error, Name, Result};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use service::{
    Definition,
    resource::{PhysicalId, code_digest, code_prefix},
};
use storage::{Blobs, StoreError};
use tokio::sync::OwnedMutexGuard;

use crate::{
    CloudFormation,
    definitions::{ChangeSet, Event, Stack, StackInfo, Stage, StoredStack, derived_id},
};

/// The events of so many of a stack's operations are kept.
const KEPT_OPERATIONS: usize = 100;
const KEPT_DELETED_STACKS: usize = 200;

pub type StackLock = OwnedMutexGuard<()>;

/// This says which stack holds each resource, and which stacks need it.
#[derive(Default)]
pub struct Holdings {
    holders: HashMap<PhysicalId, Name>,
    /// Each stack that needs a resource is listed with the resource that it needs it for.
    dependents: HashMap<PhysicalId, HashMap<Name, PhysicalId>>,
}

impl Holdings {
    /// A record that can't be loaded holds nothing here. Its own deploys report the damage.
    pub fn update(
        &mut self,
        definitions: &[&'static Definition],
        old: Option<&StoredStack>,
        new: Option<&StoredStack>,
    ) {
        for stack in old.iter().flat_map(|stack| stack.load(definitions)) {
            for entry in stack.held() {
                self.holders.remove(&entry.resource.physical_id());
                for needed in entry.resource.depends_on() {
                    let mut dependents = self.dependents.remove(&needed).unwrap_or_default();
                    dependents.remove(&stack.name);
                    self.dependents.extend((!dependents.is_empty()).then_some((needed, dependents)));
                }
            }
        }
        for stack in new.iter().flat_map(|stack| stack.load(definitions)) {
            for resource in stack.held().map(|entry| &entry.resource) {
                self.holders.insert(resource.physical_id(), stack.name.clone());
                for needed in resource.depends_on() {
                    self.dependents.entry(needed).or_default().insert(stack.name.clone(), resource.physical_id());
                }
            }
        }
    }

    /// Refuses a resource that another stack holds.
    pub fn check_free(&self, id: &PhysicalId, stack: &Name) -> Result<()> {
        match self.holders.get(id).filter(|holder| *holder != stack) {
            Some(holder) => Err(Error::Invalid(format!("The {id} belongs to the stack {}.", holder.name))),
            None => Ok(()),
        }
    }

    /// Refuses to remove a resource that another stack needs.
    pub fn check_unneeded(&self, id: &PhysicalId, stack: &Name) -> Result<()> {
        match self.dependents.get(id).into_iter().flatten().find(|(other, _)| *other != stack) {
            Some((other, user)) => Err(Error::Invalid(format!(
                "The {id} can't be removed: the stack {} needs it for the {user}.",
                other.name
            ))),
            None => Ok(()),
        }
    }
}

fn events_prefix(stack: &StackInfo) -> String {
    format!("stack-events/{}/{}/", stack.name.key(), stack.id)
}

fn events_blob(stack: &StackInfo, operation: u64) -> String {
    format!("{}{operation:010}", events_prefix(stack))
}

fn to_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("the value is plain data").into()
}

impl CloudFormation {
    pub(crate) fn blobs(&self) -> &dyn Blobs {
        self.services.node.store.blobs()
    }

    pub(crate) fn lock_of(&self, name: &Name) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.locks.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(name).and_then(std::sync::Weak::upgrade).unwrap_or_default();
        locks.insert(name.clone(), Arc::downgrade(&lock));
        lock
    }

    /// Waits for the stack's lock, and returns its record. One that doesn't exist has only what an earlier one released.
    pub(crate) async fn lock(&self, name: &Name) -> Result<(StackLock, Stack)> {
        let lock = self.lock_of(name).lock_owned().await;
        let mut stack = self.load(name)?;
        if !stack.exists() {
            let namesakes = self.deleted.list("").into_iter().filter(|other| other.name == *name);
            let last = namesakes.max_by_key(|other| other.deleted_at).map(|other| other.id).unwrap_or_default();
            let id = derived_id(&format!("{} {last}", name.key()));
            stack = Stack { entries: stack.entries, ..Stack::new(name, id, self.services.node.clock.now()) };
        }
        Ok((lock, stack))
    }

    pub(crate) fn load(&self, name: &Name) -> Result<Stack> {
        let stored = self.stacks.get(&name.key()).map(|stack| stack.load(self.services.definitions)).transpose()?;
        Ok(stored.unwrap_or_else(|| Stack::new(name, Default::default(), self.services.node.clock.now())))
    }

    /// Yields the stacks that exist in a region, by name.
    pub(crate) fn stacks_in(&self, region: Option<&str>) -> impl Iterator<Item = Arc<StoredStack>> + use<> {
        self.stacks.list(&Name::keys_in(region)).into_iter().filter(|stack| stack.exists())
    }

    /// Returns what a stack can import from the others.
    pub(crate) fn exports_for(&self, stack: &Name) -> BTreeMap<String, String> {
        let others = Vec::from_iter(self.stacks_in(Some(&stack.region)).filter(|other| other.name != *stack));
        let outputs = others.iter().flat_map(|other| other.all_outputs());
        outputs.flat_map(|(stack, output)| output.importable_values(stack)).collect()
    }

    /// Refuses if another stack has taken one of its resources or exports since it was planned.
    pub(crate) async fn save(&self, stack: &Stack) -> Result<()> {
        let change = |row: &mut Option<StoredStack>| {
            if stack.running().is_some_and(|operation| operation.stage != Stage::RollBack) {
                let holdings = self.holdings.lock();
                stack.held().try_for_each(|entry| holdings.check_free(&entry.resource.physical_id(), &stack.name))?;
                drop(holdings);
                if row.as_ref().is_none_or(|old| !old.all_outputs().eq(stack.all_outputs())) {
                    self.check_exports_are_free(stack)?;
                }
            }
            *row = (stack.exists() || !stack.entries.is_empty()).then(|| stack.stored());
            Ok(())
        };
        self.stacks.update(&stack.name.key(), change).await
    }

    pub(crate) fn check_exports_are_free(&self, stack: &StackInfo) -> Result<()> {
        let own = Vec::from_iter(stack.all_outputs().filter_map(|(_, it)| Some((&it.name, it.export.as_ref()?))));
        let mut taken = if own.is_empty() { BTreeMap::new() } else { self.exports_for(&stack.name) };
        match own.into_iter().find(|(_, export)| taken.insert((*export).clone(), String::new()).is_some()) {
            Some((output, export)) => {
                Err(Error::Invalid(format!("{output}: Another stack has an export of that name, {export}.")))
            }
            None => Ok(()),
        }
    }

    /// Keeps the record of a stack that has been deleted, and forgets the oldest such record if there are too many.
    pub(crate) async fn keep_as_deleted(&self, stack: &Stack) -> Result<()> {
        let mut record = Stack { info: stack.info.clone(), entries: Vec::new() };
        record.info.secrets = Default::default();
        record.info.parameters.clear();
        for parameter in record.info.listings.iter_mut().flat_map(|listing| &mut listing.parameters) {
            parameter.value = parameter.shown().into();
        }
        self.deleted.replace(&stack.arn(&self.services.node.account), Some(record)).await?;
        let mut all = self.deleted.list("");
        all.sort_by_key(|stack| std::cmp::Reverse(stack.deleted_at));
        for old in all.iter().skip(KEPT_DELETED_STACKS) {
            self.delete_events(old, 0).await?;
            self.deleted.remove(&old.arn(&self.services.node.account)).await?;
        }
        Ok(())
    }

    /// Returns the file's digest.
    pub(crate) async fn save_file(&self, stack: &Name, value: &(impl Serialize + Sync)) -> Result<String> {
        self.save_bytes(stack, to_json(value)).await
    }

    pub(crate) async fn save_bytes(&self, stack: &Name, bytes: Bytes) -> Result<String> {
        let digest = code_digest(&bytes);
        self.blobs().put_whole(&(code_prefix(stack) + &digest), bytes).await?;
        Ok(digest)
    }

    pub(crate) async fn load_file<T: DeserializeOwned>(&self, stack: &Name, digest: &str) -> Result<T> {
        let name = code_prefix(stack) + digest;
        self.read_json(&name).await?.ok_or_else(|| StoreError::Damaged(format!("{name:?} is missing")).into())
    }

    async fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.blobs().get_whole(name).await?.map(|json| serde_json::from_slice(&json));
        Ok(parsed.transpose().map_err(|error| StoreError::Damaged(format!("{name:?}: {error}")))?)
    }

    /// Deletes the zips and the templates that neither the stack nor one of its change sets has a use for.
    pub(crate) async fn delete_unused_files(&self, stack: &Stack) -> Result<()> {
        if stack.operation.as_ref().is_some_and(|operation| operation.stage != Stage::Over) {
            return Ok(());
        }
        let change_sets = self.change_sets.list(&ChangeSet::key_of(&stack.name, ""));
        let zips = stack.entries.iter().filter_map(|entry| entry.resource.packed_code());
        let sources = change_sets.iter().map(|it| &it.source).chain(stack.source.iter().filter(|_| stack.exists()));
        let (needed, prefix) =
            (HashSet::<_>::from_iter(zips.chain(sources).map(String::as_str)), code_prefix(&stack.name));
        for (name, _) in self.blobs().list(&prefix).await? {
            if !needed.contains(&name[prefix.len()..]) {
                self.blobs().delete(&name).await?;
            }
        }
        Ok(())
    }

    /// The events of a stack that has only change sets are those of operation 0.
    pub(crate) async fn save_events(&self, stack: &StackInfo, operation: u64, events: &[Event]) -> Result<()> {
        self.blobs().put_whole(&events_blob(stack, operation), to_json(&events)).await?;
        if operation as usize >= KEPT_OPERATIONS { self.delete_events(stack, KEPT_OPERATIONS).await } else { Ok(()) }
    }

    /// Returns the events of one operation, the oldest first. Those of an old operation are gone.
    pub(crate) async fn load_events(&self, stack: &StackInfo, operation: u64) -> Result<Option<Vec<Event>>> {
        self.read_json(&events_blob(stack, operation)).await
    }

    async fn delete_events(&self, stack: &StackInfo, kept_operations: usize) -> Result<()> {
        for (name, _) in self.blobs().list(&events_prefix(stack)).await?.iter().rev().skip(kept_operations) {
            self.blobs().delete(name).await?;
        }
        Ok(())
    }
}
