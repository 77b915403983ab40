//! The part of JSONPath that EventBridge has: `$`, then any of `.key`, `[0]`, `.*` and `[*]`.

use std::borrow::Cow;

use serde_json::Value;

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
        let (mut rest, mut steps) = (text.strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let step;
            if let Some(inner) = rest.strip_prefix('[') {
                (step, rest) = inner.split_once(']')?;
                steps.push(if step == "*" { Step::All } else { Step::Item(step.parse().ok()?) });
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

    /// Returns the value at the path. A path with a `*` gives the list of all that it finds.
    pub fn find<'a>(&self, root: &'a Value) -> Option<Cow<'a, Value>> {
        let mut found = vec![root];
        for step in &self.0 {
            found = found.into_iter().flat_map(|value| step.take(value)).collect();
        }
        match self.0.contains(&Step::All) {
            true => Some(Cow::Owned(found.into_iter().cloned().collect())),
            false => found.pop().map(Cow::Borrowed),
        }
    }
}

impl Step {
    fn take<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        match (self, value) {
            (Self::Key(key), _) => Vec::from_iter(value.get(key)),
            (Self::Item(index), _) => Vec::from_iter(value.get(index)),
            (Self::All, Value::Array(items)) => items.iter().collect(),
            (Self::All, Value::Object(members)) => members.values().collect(),
            (Self::All, _) => Vec::new(),
        }
    }
}
