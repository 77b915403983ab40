//! The part of JSONPath that EventBridge has: `$`, then any of `.key`, `[0]`, `.*` and `[*]`. API Gateway also has
//! `['key']`.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::RawValue;

#[derive(Clone, Debug, PartialEq)]
pub struct JsonPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Item(usize),
    All,
}

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_with_quoted_keys(text).filter(|_| !text.contains("['") && !text.contains("[\""))
    }

    pub fn parse_with_quoted_keys(text: &str) -> Option<Self> {
        let (mut rest, mut steps) = (text.strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let step;
            if let Some(inner) = rest.strip_prefix('[') {
                (step, rest) = inner.split_once(']')?;
                let key = ['\'', '"'].into_iter().find_map(|quote| step.strip_prefix(quote)?.strip_suffix(quote));
                steps.push(match (step, key) {
                    ("*", _) => Step::All,
                    (_, Some(key)) => Step::Key(key.into()),
                    _ => Step::Item(step.parse().ok()?),
                });
            } else {
                let inner = rest.strip_prefix('.')?;
                (step, rest) = inner.split_at(inner.find(['.', '[']).unwrap_or(inner.len()));
                steps.push(match step {
                    "" => return None,
                    "*" => Step::All,
                    key => Step::Key(key.into()),
                });
            }
        }
        Some(Self(steps))
    }

    /// Works like [`Self::find`] on a text that may be no JSON.
    pub fn find_in<'a>(&self, json: &'a str) -> Option<Cow<'a, str>> {
        self.find(serde_json::from_str(json).ok()?)
    }

    /// Returns the text of the value at the path, in which numbers have all their digits. A path with a `*` gives the list
    /// of all that it finds.
    pub fn find<'a>(&self, root: &'a RawValue) -> Option<Cow<'a, str>> {
        let mut found = vec![root];
        for step in &self.0 {
            found = found.into_iter().flat_map(|value| step.take(value)).collect();
        }
        match self.0.contains(&Step::All) {
            true => serde_json::to_string(&found).ok().map(Cow::Owned),
            false => found.pop().map(|value| value.get().into()),
        }
    }
}

impl Step {
    fn take<'a>(&self, value: &'a RawValue) -> Vec<&'a RawValue> {
        let items = || serde_json::from_str::<Vec<&RawValue>>(value.get()).unwrap_or_default();
        let members = || serde_json::from_str::<IndexMap<String, &RawValue>>(value.get()).unwrap_or_default();
        match self {
            Self::Key(key) => Vec::from_iter(members().get(key).copied()),
            Self::Item(index) => Vec::from_iter(items().get(*index).copied()),
            Self::All => items().into_iter().chain(members().into_values()).collect(),
        }
    }
}
