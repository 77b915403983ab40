//! A nested stack is a part of the outermost stack's record. A view shows either as a stack of its own.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use auth::Caller;
use base::{Error, Name, Result, Timestamp};
use service::{
    Services,
    resource::{AnyResource, State, is_within},
};
use template::Output;

use crate::{
    CloudFormation, Source,
    definitions::{Event, Listing, OperationKind, Status, StoredStack},
};

/// A page has the events of whole operations, until there are this many.
const EVENTS_PER_PAGE: usize = 1000;

#[derive(Clone)]
pub struct View {
    pub stack: Arc<StoredStack>,
    /// It is empty but for the name and the ARN if the stack has not been deployed, or not since format 1.
    pub listing: Listing,
}

pub struct ResourceStatus {
    pub logical_id: String,
    pub kind: String,
    pub physical_id: Option<String>,
    pub status: String,
    pub is_left_out: bool,
    pub changed_at: Timestamp,
}

/// AWS's logical ids have only letters and digits. Ours for SAM's versions has a dot, so that it clashes with none.
pub fn shown_id(logical_id: &str) -> String {
    logical_id.replace('.', "")
}

impl View {
    /// Yields the view of a stack, and then those of its nested stacks.
    pub fn all_of(stack: &Arc<StoredStack>, services: &Services) -> impl Iterator<Item = Self> {
        let bare =
            || Listing { name: stack.name.name.clone(), arn: stack.arn(&services.node.account), ..Listing::default() };
        let listings = stack.listings.iter().cloned().chain(stack.listings.is_empty().then(bare));
        listings.map(|listing| Self { stack: stack.clone(), listing })
    }

    pub fn is_nested(&self) -> bool {
        !self.listing.logical_id.is_empty()
    }

    pub fn parent(&self) -> Option<&Listing> {
        self.stack.listings.iter().find(|outer| outer.own_id(&self.listing.logical_id).is_some())
    }

    pub fn outputs(&self) -> &[Output] {
        if self.is_nested() { &self.listing.outputs } else { &self.stack.outputs }
    }

    pub fn status(&self) -> Status {
        match self.stack.status() {
            status if self.is_nested() && status.is_empty() => Status::DeleteComplete,
            status if self.is_nested() && status.is_stable() => {
                let is_updated = self.stack.resources_updated_at.contains_key(&self.listing.logical_id);
                if is_updated { Status::UpdateComplete } else { Status::CreateComplete }
            }
            status => status,
        }
    }

    /// Returns its resources, sorted by logical id.
    pub fn resources(&self, services: &Services) -> Vec<ResourceStatus> {
        let Self { stack, listing } = self;
        let mut resources = BTreeMap::new();
        let mut unsettled = HashMap::new();
        for entry in stack
            .held()
            .filter(|entry| listing.logical_id.is_empty() || is_within(&entry.logical_id, &listing.logical_id))
        {
            let inside = entry.logical_id[listing.logical_id.len()..].trim_start_matches('/');
            unsettled.extend(
                (entry.state != State::Settled).then(|| (inside.split('/').next().unwrap_or(inside), entry.state)),
            );
        }
        resources.extend(
            listing
                .resources
                .iter()
                .filter(|it| !it.is_deferred)
                .map(|it| (&*it.logical_id, (it.kind.clone(), Some(it.reference.clone()), it.is_left_out))),
        );
        // No template lists a resource that could not be removed, or one of a stack of format 1.
        for entry in stack.held() {
            if let Some(logical_id) = listing.own_id(&entry.logical_id).filter(|id| !resources.contains_key(id))
                && let Ok(resource) = AnyResource::load(services.definitions, &entry.resource)
            {
                let name = stack.secrets.mask(resource.physical_id()).rsplit(' ').next().map(Into::into);
                resources.insert(logical_id, (resource.usual_type(services.definitions).into(), name, false));
            }
        }
        let with_status = |(logical_id, (kind, physical_id, is_left_out)): (&str, _)| {
            let updated_at = stack.resources_updated_at.get(&listing.path_of(logical_id));
            let is_deleting = stack.operation.as_ref().is_some_and(|it| it.kind == OperationKind::Delete);
            let action = match unsettled.get(logical_id) {
                Some(State::Leaving) => "DELETE",
                _ if is_deleting || stack.status().is_empty() => "DELETE",
                _ if updated_at.is_some() => "UPDATE",
                _ => "CREATE",
            };
            let end = match (unsettled.contains_key(logical_id), stack.running()) {
                (false, _) => "COMPLETE",
                (true, Some(_)) => "IN_PROGRESS",
                (true, None) => "FAILED",
            };
            let (status, changed_at) = (format!("{action}_{end}"), *updated_at.unwrap_or(&stack.created_at));
            ResourceStatus { logical_id: shown_id(logical_id), kind, physical_id, status, is_left_out, changed_at }
        };
        resources.into_iter().map(with_status).collect()
    }

    /// Returns an event as this stack has it, if it does.
    fn own_event(&self, event: Event) -> Option<Event> {
        if event.logical_id == self.listing.logical_id {
            return Some(Event {
                logical_id: self.listing.name.clone(),
                physical_id: self.listing.arn.clone(),
                ..event
            });
        }
        Some(Event { logical_id: shown_id(self.listing.own_id(&event.logical_id)?), ..event })
    }
}

impl CloudFormation {
    /// Returns the name in a `StackName`, which may be an ARN.
    pub(crate) fn name_in(region: &str, name_or_arn: &str) -> Name {
        let in_arn = name_or_arn.strip_prefix("arn:").and_then(|arn| arn.split('/').nth(1));
        Name::new(region, in_arn.unwrap_or(name_or_arn))
    }

    /// Finds a stack by its name or its ARN. One that has been deleted is found only by its ARN.
    pub(crate) fn find(&self, region: &str, name_or_arn: &str) -> Option<View> {
        let is_arn = name_or_arn.starts_with("arn:");
        let is_wanted = |it: &Listing| name_or_arn == if is_arn { &it.arn } else { &it.name };
        let view_in =
            |stack: Arc<StoredStack>| View::all_of(&stack, &self.services).find(|view| is_wanted(&view.listing));
        let own = self.stacks.get(&Self::name_in(region, name_or_arn).key()).filter(|stack| stack.exists());
        let deleted = || if is_arn { self.deleted.list("") } else { Vec::new() };
        let outermost = own.into_iter().chain(self.deleted.get(name_or_arn)).find_map(view_in);
        let mut others = std::iter::once_with(|| self.stacks_in(Some(region)).chain(deleted())).flatten();
        let found = outermost.or_else(|| others.find(|stack| stack.listings.iter().any(is_wanted)).and_then(view_in));
        found.filter(|view| view.stack.name.region == region)
    }

    /// Authorizes an operation on a stack, and returns the stack.
    pub(crate) fn view(&self, caller: &Caller, operation: &str, region: &str, name_or_arn: &str) -> Result<View> {
        self.authorize(caller, operation, &Self::name_in(region, name_or_arn))?;
        self.find(region, name_or_arn).ok_or_else(|| {
            Error::NotFound(match operation {
                "DescribeStackEvents" | "UpdateStack" | "CreateChangeSet" => {
                    format!("Stack [{name_or_arn}] does not exist")
                }
                "DescribeStackResource" => format!("Stack '{name_or_arn}' does not exist"),
                _ => format!("Stack with id {name_or_arn} does not exist"),
            })
        })
    }

    /// Returns the template of a stack that has one.
    pub(crate) async fn source_of(&self, view: &View) -> Result<Option<Source>> {
        let Some(digest) = view.stack.source.as_ref().filter(|_| view.stack.exists()) else { return Ok(None) };
        let outermost: Source = self.load_file(&view.stack.name, digest).await?;
        Ok(view.listing.source_keys.iter().try_fold(outermost, |mut outer, key| outer.nested.remove(key)?.ok()))
    }

    /// Returns the events of the operations up to `last`, the newest first, and the operation at which they go on.
    pub(crate) async fn events(&self, view: &View, last: Option<u64>) -> Result<(Vec<Event>, Option<u64>)> {
        let stack = &view.stack;
        let current = stack.operation.as_ref().map_or(0, |operation| operation.number);
        let running = self.running.lock().get(&stack.name).filter(|_| stack.running().is_some()).map(|it| it.events());
        let mut events = Vec::new();
        for number in (0..=last.map_or(current, |last| last.min(current))).rev() {
            if events.len() >= EVENTS_PER_PAGE {
                return Ok((events, Some(number)));
            }
            let found = match running.clone().filter(|_| number == current) {
                Some(running) => Some(running),
                None => self.load_events(stack, number).await?,
            };
            match found {
                Some(found) => events.extend(found.into_iter().rev().filter_map(|event| view.own_event(event))),
                None if number < current => break,
                None => {}
            }
        }
        Ok((events, None))
    }
}
