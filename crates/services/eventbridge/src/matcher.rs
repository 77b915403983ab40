//! The enabled pattern rules of each bus, parsed and indexed.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use base::Name;
use event_pattern::{Filter, Index};
use parking_lot::RwLock;
use serde_json::Value;

use crate::Schedule;

#[derive(Default)]
pub struct Matchers(RwLock<HashMap<Name, OfBus>>);

#[derive(Default)]
struct OfBus {
    by_name: BTreeMap<String, Arc<ParsedRule>>,
    /// The first event after a change makes this anew, so a deploy of many rules indexes them once.
    matcher: OnceLock<Arc<Matcher>>,
}

pub struct ParsedRule {
    pub rule: Schedule,
    filter: Filter,
}

pub struct Matcher {
    pub rules: Vec<Arc<ParsedRule>>,
    index: Index,
}

impl Matchers {
    /// Takes a row of the table of schedules, as it was and as it is.
    pub fn update(&self, old: Option<&Schedule>, new: Option<&Schedule>) {
        let Some(changed) = old.into_iter().chain(new).find(|it| it.pattern.is_some()) else { return };
        let parsed = new.filter(|rule| rule.is_enabled).and_then(|rule| {
            Some(Arc::new(ParsedRule { filter: Filter::stored(&[rule.pattern.as_ref()?])?, rule: rule.clone() }))
        });
        let (bus, name) = (changed.id().bus(), &changed.name.name);
        let mut all = self.0.write();
        let mut by_name = all.remove(&bus).unwrap_or_default().by_name;
        match parsed {
            Some(parsed) => by_name.insert(name.clone(), parsed),
            None => by_name.remove(name),
        };
        if !by_name.is_empty() {
            all.insert(bus, OfBus { by_name, matcher: OnceLock::new() });
        }
    }

    /// Returns `None` if the bus has no such rule.
    pub fn of(&self, bus: &Name) -> Option<Arc<Matcher>> {
        let all = self.0.read();
        let OfBus { by_name, matcher } = all.get(bus)?;
        let make = || {
            let index = Index::new(by_name.values().map(|it| &it.filter));
            Arc::new(Matcher { rules: by_name.values().cloned().collect(), index })
        };
        Some(matcher.get_or_init(make).clone())
    }

    pub fn buses(&self) -> Vec<Name> {
        self.0.read().keys().cloned().collect()
    }
}

impl Matcher {
    /// Yields the positions of the rules that match.
    pub fn matching(&self, event: &Value) -> impl Iterator<Item = usize> {
        self.index.candidates(event).into_iter().filter(|&position| self.rules[position].filter.matches(event))
    }
}
