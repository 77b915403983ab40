//! What a service declares so that templates can have its resources. CloudFormation knows them only by these types.
//!
//! A template's entry becomes one or more [`Resource`]s: a role, each of its policies, and so on.
//!
//! - `kinds`: the resource types of all services, and the form in which a stack stores a resource.
//! - `builder`, `properties`, `policy_document`: what a service uses to turn an entry into resources.
//! - `deploy`: what a resource gets when it is checked, put or removed.

mod builder;
mod deploy;
mod kinds;
mod policy_document;
mod properties;
mod without_effect;

use std::{any::Any, fmt};

use async_trait::async_trait;
use base::{Account, Result};
use queue::{QueueName, Settings};

pub use builder::{Built, Entry, PackedCode, StackBuilder, State, is_kept_elsewhere, is_within, left_out, retains};
pub use deploy::{Deploy, PlannedState, code_digest, code_prefix, found};
pub use kinds::{AnyResource, Kind, Phase, Resources, Storable, StoredResource};
pub use policy_document::policy_document;
pub use properties::{as_attribute, as_text, return_values, tags};
pub use without_effect::{ignore_if_on, ignore_keys, is_on};

/// This tells a resource from every other on the server, and names it in messages. Only one stack can have it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PhysicalId {
    /// It is empty for a resource that is in no region.
    pub region: String,
    name: String,
}

impl PhysicalId {
    pub fn new(region: &str, name: String) -> Self {
        Self { region: region.into(), name }
    }

    pub fn of_queue(queue: &QueueName) -> Self {
        Self::new(queue.region(), format!("queue {}", queue.name()))
    }
}

impl fmt::Display for PhysicalId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

/// This says what happens when a template has two resources with one physical id.
#[derive(Clone, Copy, PartialEq)]
pub enum OnDuplicate {
    Refuse,
    /// The template is refused unless the two are equal.
    Merge,
    /// The later counts, as with two policies for one queue on AWS.
    Replace,
}

/// One thing that a deploy puts or removes. It is plain data, which its stack stores.
#[async_trait]
pub trait Resource: Storable + Any + Send + Sync {
    fn physical_id(&self) -> PhysicalId;

    /// Returns what it is attached to, or can't work without.
    fn depends_on(&self) -> Vec<PhysicalId> {
        Vec::new()
    }

    /// Checks it by the rules of its service, with no server.
    fn check(&self, _: &Account) -> Result<()> {
        Ok(())
    }

    /// Checks it against what it depends on.
    async fn check_in_plan(&self, _: &PlannedState<'_>) -> Result<()> {
        Ok(())
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool>;

    /// Makes all of it as it says, whatever it was before, so a put can be repeated.
    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()>;

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()>;

    /// Counts the messages that its removal would drop.
    async fn messages(&self, _: &Deploy<'_>) -> Result<usize> {
        Ok(0)
    }

    /// Returns the noun for what [`Self::messages`] counts.
    fn unit(&self) -> &'static str {
        "message"
    }

    /// Names the resource that holds its messages, if that is another. The calls to an alias are among its function's.
    fn messages_wait_in(&self) -> Option<PhysicalId> {
        None
    }

    /// Says which messages an update would drop, if any.
    async fn loss_if_put(&self, _: &Deploy<'_>) -> Result<Option<String>> {
        Ok(None)
    }

    fn on_duplicate(&self) -> OnDuplicate {
        OnDuplicate::Refuse
    }

    /// Tells whether it can be in another region than its stack.
    fn may_cross_regions(&self) -> bool {
        false
    }

    /// Tells whether an ordinary change of code replaces it, as it does a function's version.
    fn follows_code(&self) -> bool {
        false
    }

    /// Returns the ARNs of the users, roles and sessions that its policy grants anything to.
    fn grantees(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Tells whether it is the identity that a policy names by this ARN.
    fn is_principal(&self, _arn: &str) -> bool {
        false
    }

    /// Returns the [`code_digest`] of the uploaded zip that it needs.
    fn packed_code(&self) -> Option<&String> {
        None
    }

    /// Returns its settings if it is a queue, for the checks of the resources that use one.
    fn queue_settings(&self, _: &Account) -> Option<Result<Settings>> {
        None
    }
}
