//! The resource types of all services, and the form in which a stack stores a resource.

use std::{any::Any, collections::BTreeMap, ops::Deref, sync::Arc};

use base::{Error, Result, counted};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use storage::StoreError;
use template::Properties;

use super::{Built, Deploy, Resource, StackBuilder};
use crate::Definition;

pub(super) type Build = fn(&StackBuilder, &Properties) -> Built;

/// One service's part in templates.
pub struct Resources {
    /// Each type that a template can name has a function that turns such an entry into resources.
    pub types: &'static [(&'static str, Build)],
    /// These are the resources that those functions add.
    pub kinds: &'static [Kind],
}

impl Resources {
    pub const NONE: Self = Self { types: &[], kinds: &[] };
}

/// A deploy puts resources in this order: permissions before what needs them, and last what sets messages moving. Within
/// a phase they go by the order of the services and their kinds, and within a kind by their references.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Storage,
    Identities,
    ResourcePolicies,
    Functions,
    Subscriptions,
    Consumers,
    Timers,
    /// A custom resource's handler may use any of the others.
    Custom,
}

pub struct Kind {
    /// Stacks store a resource under this name, so it never changes.
    stored_name: &'static str,
    phase: Phase,
    is_kind_of: fn(&dyn Any) -> bool,
    decode: fn(&Value) -> serde_json::Result<Arc<dyn Resource>>,
}

impl Kind {
    pub const fn of<T: Resource + DeserializeOwned>(stored_name: &'static str, phase: Phase) -> Self {
        Self { stored_name, phase, is_kind_of: <dyn Any>::is::<T>, decode: |json| Ok(Arc::new(T::deserialize(json)?)) }
    }
}

/// Every type that derives `Serialize` and `PartialEq` has this.
pub trait Storable {
    fn equals(&self, other: &dyn Any) -> bool;
    fn to_json(&self) -> Value;
}

impl<T: Serialize + PartialEq + 'static> Storable for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("a resource is plain data")
    }
}

/// A stack stores a resource as a map with one entry, from its kind's name to its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredResource(BTreeMap<String, Value>);

/// A resource of any service.
#[derive(Clone)]
pub struct AnyResource {
    kind: &'static Kind,
    /// This is its kind's place among those of all services.
    position: usize,
    resource: Arc<dyn Resource>,
}

fn find_kind(definitions: &[&'static Definition], is_wanted: &dyn Fn(&Kind) -> bool) -> Option<(usize, &'static Kind)> {
    definitions.iter().flat_map(|service| service.resources.kinds).enumerate().find(|(_, kind)| is_wanted(kind))
}

impl AnyResource {
    pub fn new(definitions: &[&'static Definition], resource: impl Resource) -> Self {
        Self::of_any(definitions, Arc::new(resource))
    }

    fn of_any(definitions: &[&'static Definition], resource: Arc<dyn Resource>) -> Self {
        let found = find_kind(definitions, &|kind| (kind.is_kind_of)(&*resource));
        let (position, kind) = found.expect("a service lists the kinds of resource that it adds");
        Self { kind, position, resource }
    }

    pub fn load(definitions: &[&'static Definition], stored: &StoredResource) -> Result<Self, StoreError> {
        let damaged = |why: String| StoreError::Damaged(format!("a stack's resource: {why}"));
        let (name, json) = stored.0.first_key_value().ok_or_else(|| damaged("it is empty".into()))?;
        let found = find_kind(definitions, &|kind| kind.stored_name == name);
        let (position, kind) = found.ok_or_else(|| damaged(format!("there is no kind {name}")))?;
        Ok(Self { kind, position, resource: (kind.decode)(json).map_err(|error| damaged(error.to_string()))? })
    }

    pub fn stored(&self) -> StoredResource {
        StoredResource([(self.kind.stored_name.into(), self.resource.to_json())].into())
    }

    /// Returns the type that a template most likely has for it.
    pub fn usual_type(&self, definitions: &[&'static Definition]) -> &'static str {
        let service = definitions.iter().find(|it| it.resources.kinds.iter().any(|kind| std::ptr::eq(kind, self.kind)));
        let mut types = service.iter().flat_map(|service| service.resources.types).map(|(name, _)| *name);
        let is_named = |separator| move |name: &&str| name.ends_with(&format!("{separator}{}", self.kind.stored_name));
        types.clone().find(is_named("::")).or_else(|| types.find(is_named(""))).unwrap_or(self.kind.stored_name)
    }

    /// Returns the text that its stack stores for it.
    pub fn stored_text(&self) -> String {
        self.stored().to_json().to_string()
    }

    pub fn downcast<T: Resource>(&self) -> Option<&T> {
        (&*self.resource as &dyn Any).downcast_ref()
    }

    /// A deploy puts resources in the order of this key, and removes them in the reverse.
    pub fn order(&self) -> (Phase, usize) {
        (self.kind.phase, self.position)
    }

    /// Refuses if messages have arrived since the plan was made.
    pub async fn remove_if_there(&self, deploy: &Deploy<'_>) -> Result<()> {
        if !self.exists(deploy).await? {
            return Ok(());
        }
        match self.messages(deploy).await? {
            held @ 1.. if !deploy.drops_messages => {
                Err(Error::invalid(format!("The {} now holds {}.", self.physical_id(), counted(held, self.unit()))))
            }
            _ => self.remove(deploy).await,
        }
    }
}

impl Deref for AnyResource {
    type Target = dyn Resource;

    fn deref(&self) -> &dyn Resource {
        &*self.resource
    }
}

impl PartialEq for AnyResource {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position && self.resource.equals(&*other.resource)
    }
}
