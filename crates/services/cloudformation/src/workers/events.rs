//! What a running operation tells of itself. Its events stay in memory until it fails or ends.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use service::{Services, resource::Entry};
use tokio_util::sync::CancellationToken;

use crate::{
    Change, Verb,
    definitions::{Event, Stack},
    resources::Custom,
};

const STACK_TYPE: &str = "AWS::CloudFormation::Stack";

#[derive(Default)]
pub struct Progress {
    /// The oldest is first.
    pub(super) events: Mutex<Vec<Event>>,
    /// These are the steps that it has made.
    pub changes: Mutex<Vec<Change>>,
    pub cancellation: CancellationToken,
}

impl Progress {
    pub fn events(&self) -> Vec<Event> {
        self.events.lock().clone()
    }
}

/// Returns the event that tells a stack's status.
pub fn stack_event(services: &Services, stack: &Stack) -> Event {
    Event {
        id: cluster::new_id(),
        at: stack.next_event_at(services.node.clock.now()),
        logical_id: String::new(),
        kind: STACK_TYPE.into(),
        physical_id: stack.arn(&services.node.account),
        status: stack.status().to_string(),
        reason: stack.reason.clone(),
        operation_id: stack.operation.as_ref().map(|operation| operation.id),
        client_token: stack.operation.as_ref().and_then(|operation| operation.options.client_token.clone()),
    }
}

/// A logical id has one event when its first step begins, and one when its last is done. So has a nested stack.
pub(super) struct EventLog {
    services: Services,
    pub progress: Arc<Progress>,
    /// This has the type and the `Ref` of each logical id.
    known: HashMap<String, (String, String)>,
    work: HashMap<String, Work>,
}

struct Work {
    /// It is `CREATE`, `UPDATE` or `DELETE`.
    action: &'static str,
    steps_left: usize,
    has_begun: bool,
}

/// Yields the logical ids of the nested stacks around a resource from the outside in, and then its own.
fn with_outer_stacks(logical_id: &str) -> impl DoubleEndedIterator<Item = &str> {
    logical_id.match_indices('/').map(|(at, _)| &logical_id[..at]).chain([logical_id])
}

impl EventLog {
    pub fn new(services: &Services) -> Self {
        Self { services: services.clone(), progress: Arc::default(), known: HashMap::new(), work: HashMap::new() }
    }

    pub fn learn_from(&mut self, stack: &Stack) {
        for Entry { logical_id, resource, .. } in &stack.entries {
            let unlisted = || (resource.usual_type(self.services.definitions).into(), String::new());
            self.known.entry(logical_id.clone()).or_insert_with(unlisted);
        }
        self.known
            .extend(stack.resources().map(|(logical_id, it)| (logical_id, (it.kind.clone(), it.reference.clone()))));
    }

    /// Returns an event with a time that is after that of the last one.
    pub fn in_order(&self, event: Event) -> Event {
        let after_last = self.progress.events.lock().last().map(|last| last.at.shifted(1));
        Event { at: event.at.max(after_last.unwrap_or_default()), ..event }
    }

    fn push(&self, event: Event) {
        let event = self.in_order(event);
        self.progress.events.lock().push(event);
    }

    pub fn of_stack(&self, stack: &Stack) {
        self.push(stack_event(&self.services, stack));
    }

    /// Tells of something that is about no resource, such as an output that is left out.
    pub fn note(&self, stack: &Stack, text: String) {
        self.push(Event { reason: Some(text), ..stack_event(&self.services, stack) });
    }

    pub fn of_resource(&self, stack: &Stack, logical_id: &str, status: String, reason: Option<String>) {
        let (kind, reference) = self.known.get(logical_id).cloned().unwrap_or((STACK_TYPE.into(), String::new()));
        let event = Event {
            logical_id: logical_id.into(),
            kind,
            physical_id: stack.secrets.mask_value(&reference),
            status,
            reason,
            ..stack_event(&self.services, stack)
        };
        self.push(event);
    }

    pub fn knows(&self, logical_id: &str) -> bool {
        self.known.contains_key(logical_id)
    }

    /// Counts the steps that are to come. `action_of` gives the action of a logical id, or of a nested stack.
    pub fn expect<'a>(&mut self, steps: impl Iterator<Item = &'a str>, action_of: &dyn Fn(&str) -> &'static str) {
        self.work.clear();
        for logical_id in steps.flat_map(with_outer_stacks) {
            let new = || Work { action: action_of(logical_id), steps_left: 0, has_begun: false };
            self.work.entry(logical_id.into()).or_insert_with(new).steps_left += 1;
        }
    }

    pub fn begin(&mut self, stack: &Stack, logical_id: &str) {
        for logical_id in with_outer_stacks(logical_id) {
            if let Some(work) = self.work.get_mut(logical_id).filter(|work| !work.has_begun) {
                work.has_begun = true;
                let status = format!("{}_IN_PROGRESS", work.action);
                self.of_resource(stack, logical_id, status, None);
            }
        }
    }

    /// `reason_of` gives what is to be said of a logical id that is complete.
    pub fn complete(&mut self, stack: &Stack, logical_id: &str, reason_of: &dyn Fn(&str) -> Option<String>) {
        for logical_id in with_outer_stacks(logical_id).rev() {
            let Some(work) = self.work.get_mut(logical_id) else { continue };
            work.steps_left -= 1;
            if work.steps_left == 0 {
                let status = format!("{}_COMPLETE", work.action);
                self.of_resource(stack, logical_id, status, reason_of(logical_id));
            }
        }
    }

    pub fn complete_custom(&mut self, stack: &Stack, logical_id: &str, custom: &Custom) {
        if let Some(((_, reference), id)) = self.known.get_mut(logical_id).zip(custom.own_id()) {
            *reference = id.into();
        }
        let note = custom.why_left_out().map(|why| stack.secrets.mask(format!("It is left out, as {why}.")));
        self.complete(stack, logical_id, &|id| note.clone().filter(|_| id == logical_id));
    }

    pub fn fail(&self, stack: &Stack, logical_id: &str, action: &str, why: &str) {
        for logical_id in with_outer_stacks(logical_id).rev() {
            let action = self.work.get(logical_id).map_or(action, |work| work.action);
            self.of_resource(stack, logical_id, format!("{action}_FAILED"), Some(why.into()));
        }
    }

    /// Adds a step to those that `yukue deploy` prints.
    pub fn report(&self, stack: &Stack, verb: Verb, entry: &Entry) {
        let what = stack.secrets.mask(entry.resource.physical_id());
        self.progress.changes.lock().push(Change { verb, resource: entry.logical_id.clone(), what });
    }
}
