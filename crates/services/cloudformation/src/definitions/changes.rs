//! What a deploy changes: by logical id as a change set tells it, and step by step as `yukue deploy` does.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use template::{Diagnostic, Output, ResourceSummary};

use super::{Listing, Stack};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Create,
    Update,
    Remove,
    /// The resource leaves the stack, and stays on the server.
    Retain,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub verb: Verb,
    pub resource: String,
    pub what: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// They are in the order in which they are made.
    pub changes: Vec<Change>,
    /// What becomes of these logical ids shows only during the deploy, since they need a value that it will make.
    pub deferred: Vec<String>,
    pub unchanged: usize,
    /// These say what is left out.
    pub notes: Vec<Diagnostic>,
    pub outputs: Vec<Output>,
    /// These are the digests of the zips that the server still needs.
    pub missing_code: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Add,
    Modify,
    Remove,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceChange {
    pub action: Action,
    pub logical_id: String,
    pub kind: String,
    /// This is its `Ref` before the deploy.
    pub physical_id: Option<String>,
    pub is_replaced: bool,
    pub is_retained: bool,
    pub is_deferred: bool,
    pub properties: Vec<String>,
    pub attributes: Vec<String>,
}

fn differing(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Vec<String> {
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
    names.into_iter().filter(|name| old.get(*name) != new.get(*name)).cloned().collect()
}

/// Returns the changes of a stack's logical ids, those in nested stacks included, given the steps of its plan.
pub fn changes_between(old: &Stack, new: &[Listing], steps: &[Change]) -> Vec<ResourceChange> {
    let mut before =
        HashMap::<_, _>::from_iter(old.resources().filter(|(_, it)| !old.status().is_empty() && !it.is_deferred));
    let held = HashSet::<_>::from_iter(old.held().map(|entry| &*entry.logical_id));
    let mut verbs = HashMap::<&str, Vec<Verb>>::new();
    steps.iter().for_each(|step| verbs.entry(&step.resource).or_default().push(step.verb));
    let verbs_of = |logical_id: &str| verbs.get(logical_id).map_or(&[][..], Vec::as_slice);
    let change = |action, logical_id: String, it: &ResourceSummary| ResourceChange {
        action,
        kind: it.kind.clone(),
        physical_id: Some(it.reference.clone()).filter(|_| action != Action::Add),
        is_replaced: false,
        is_retained: verbs_of(&logical_id).contains(&Verb::Retain),
        is_deferred: false,
        properties: Vec::new(),
        attributes: Vec::new(),
        logical_id,
    };

    let mut changes = Vec::<ResourceChange>::new();
    // A nested stack comes before the one around it, which changes with it.
    for (listing, it) in new.iter().rev().flat_map(|listing| listing.resources.iter().map(move |it| (listing, it))) {
        let logical_id = listing.path_of(&it.logical_id);
        let was = before.remove(&logical_id);
        if was.is_none() && !held.contains(&*logical_id) {
            changes.push(change(Action::Add, logical_id, it));
            continue;
        }
        let (was, inside) = (was.unwrap_or(it), format!("{logical_id}/"));
        let is_nested_stack = new.iter().any(|nested| nested.logical_id == logical_id);
        let has_changed_inside = is_nested_stack
            && (changes.iter().map(|it| &it.logical_id).chain(before.keys())).any(|other| other.starts_with(&inside));
        if it.is_deferred {
            before.retain(|other, _| !other.starts_with(&inside));
        }
        let (properties, attributes) = match it.is_deferred {
            true => {
                (it.properties.keys().filter(|it| !was.properties.contains_key(*it)).cloned().collect(), Vec::new())
            }
            false => (differing(&was.properties, &it.properties), differing(&was.attributes, &it.attributes)),
        };
        let has_steps = !verbs_of(&logical_id).is_empty();
        if it.is_deferred || has_steps || has_changed_inside || !properties.is_empty() || !attributes.is_empty() {
            let loses_one = verbs_of(&logical_id).iter().any(|verb| matches!(verb, Verb::Remove | Verb::Retain));
            let has_new_name = !it.is_deferred && !it.reference.is_empty() && it.reference != was.reference;
            let is_replaced = has_new_name && (loses_one || !held.contains(&*logical_id));
            let (is_deferred, modify) = (it.is_deferred, change(Action::Modify, logical_id, was));
            changes.push(ResourceChange { is_replaced, is_deferred, properties, attributes, ..modify });
        }
    }
    changes.extend(before.into_iter().map(|(logical_id, was)| change(Action::Remove, logical_id, was)));
    changes.sort_by(|a, b| a.logical_id.cmp(&b.logical_id));
    changes
}
