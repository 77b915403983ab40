//! A parsed pattern, and how an event is matched against it.

use std::{cmp::Ordering, net::IpAddr};

use ipnet::IpNet;
use serde_json::Value;

#[derive(Debug)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    /// What is under this key must pass. A dotted key is the same as nesting, in a pattern and in an event.
    Under(String, Box<Filter>),
    Rules(Vec<Rule>),
}

#[derive(Debug)]
pub enum Rule {
    Equals(Value),
    Exists(bool),
    /// This has the text's parts between wildcards, and whether case is ignored.
    Like(Vec<String>, bool),
    /// This has each bound, with the orderings against it that pass.
    Numeric(Vec<(f64, &'static [Ordering])>),
    Network(IpNet),
    AnythingBut(Vec<Rule>),
}

impl Filter {
    pub fn matches(&self, event: &Value) -> bool {
        self.passes(&[(event, "")])
    }

    /// Returns the values that it names for a key at the top of an event. `None` stands for any that is no exact text.
    pub fn values_of(&self, key: &str) -> Vec<Option<&str>> {
        match self {
            Self::All(parts) => parts.iter().flat_map(|part| part.values_of(key)).collect(),
            Self::Any(branches) => {
                let each = Vec::from_iter(branches.iter().map(|branch| branch.values_of(key)));
                let is_partly_open = each.iter().any(Vec::is_empty) && !each.iter().all(Vec::is_empty);
                each.into_iter().flatten().chain(is_partly_open.then_some(None)).collect()
            }
            Self::Under(name, inner) if name == key => match &**inner {
                Self::Rules(rules) => {
                    rules.iter().map(|it| if let Rule::Equals(value) = it { value.as_str() } else { None }).collect()
                }
                _ => vec![None],
            },
            _ => Vec::new(),
        }
    }

    /// Says why an event does not match, by the first key that fails.
    pub fn mismatch(&self, event: &Value) -> String {
        self.mismatch_under("", &[(event, "")])
    }

    fn mismatch_under(&self, path: &str, found: &[(&Value, &str)]) -> String {
        const SHOWN_CHARS: usize = 80;
        let is_list = matches!(found, [(Value::Array(_), "")]);
        match (self, found.iter().find(|(_, rest)| rest.is_empty())) {
            (Self::All(filters), _) if !is_list => {
                filters.iter().find(|it| !it.passes(found)).map(|it| it.mismatch_under(path, found)).unwrap_or_default()
            }
            (Self::Any(filters), _) => {
                Vec::from_iter(filters.iter().map(|it| it.mismatch_under(path, found))).join(", and ")
            }
            (Self::Under(key, filter), _) => {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                filter.mismatch_under(&path, &key.split('.').fold(found.to_vec(), |found, part| descend(&found, part)))
            }
            (_, None) => format!("{path} is missing"),
            (_, Some((value, _))) => {
                let mut shown = String::from_iter(value.to_string().chars().take(SHOWN_CHARS + 1));
                if shown.chars().count() > SHOWN_CHARS {
                    shown.pop();
                    shown.push('…');
                }
                format!("{path} is {shown}")
            }
        }
    }

    /// `found` is what the keys so far lead to: values, each with the rest of a dotted key that is still to be matched.
    fn passes(&self, found: &[(&Value, &str)]) -> bool {
        match self {
            Self::All(filters) => {
                // All parts of an object's pattern must hold for the same item of a list.
                let holds_for = |found: &[_]| filters.iter().all(|filter| filter.passes(found));
                match found {
                    [(Value::Array(items), "")] if !items.is_empty() => {
                        items.iter().any(|item| self.passes(&[(item, "")]))
                    }
                    _ => holds_for(found),
                }
            }
            Self::Any(filters) => filters.iter().any(|filter| filter.passes(found)),
            Self::Under(key, filter) => {
                filter.passes(&key.split('.').fold(found.to_vec(), |found, part| descend(&found, part)))
            }
            Self::Rules(rules) => {
                let whole = found.iter().filter(|(_, rest)| rest.is_empty());
                let leaves =
                    Vec::from_iter(whole.flat_map(|(value, _)| items(value)).filter(|value| !value.is_object()));
                rules.iter().any(|rule| match rule {
                    Rule::Exists(wanted) => leaves.is_empty() != *wanted,
                    _ => leaves.iter().any(|leaf| rule.accepts(leaf)),
                })
            }
        }
    }
}

/// Returns what is under the key `part` in each of the values that have been found.
fn descend<'a>(found: &[(&'a Value, &'a str)], part: &str) -> Vec<(&'a Value, &'a str)> {
    let step = |value, key: &'a str| {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        (first == part).then_some((value, rest))
    };
    let mut next = Vec::new();
    for &(value, rest) in found {
        if rest.is_empty() {
            next.extend(
                items(value)
                    .into_iter()
                    .filter_map(Value::as_object)
                    .flatten()
                    .filter_map(|(key, value)| step(value, key)),
            );
        } else {
            next.extend(step(value, rest));
        }
    }
    next
}

/// A list stands for each of its items.
pub(crate) fn items(value: &Value) -> Vec<&Value> {
    value.as_array().map_or_else(|| vec![value], |list| list.iter().flat_map(items).collect())
}

impl Rule {
    fn accepts(&self, leaf: &Value) -> bool {
        match self {
            Self::Equals(value) => {
                value == leaf || (value.is_f64() || leaf.is_f64()) && value.as_f64() == leaf.as_f64()
            }
            Self::Exists(wanted) => *wanted,
            Self::Like(parts, true) => leaf.as_str().is_some_and(|text| is_like(&text.to_lowercase(), parts)),
            Self::Like(parts, false) => leaf.as_str().is_some_and(|text| is_like(text, parts)),
            Self::Numeric(bounds) => leaf.as_f64().is_some_and(|number| {
                bounds
                    .iter()
                    .all(|(bound, passing)| number.partial_cmp(bound).is_some_and(|found| passing.contains(&found)))
            }),
            Self::Network(network) => {
                leaf.as_str().and_then(|text| text.parse::<IpAddr>().ok()).is_some_and(|it| network.contains(&it))
            }
            Self::AnythingBut(rules) => !rules.iter().any(|rule| rule.accepts(leaf)),
        }
    }
}

fn is_like(text: &str, parts: &[String]) -> bool {
    let [first, middle @ .., last] = parts else { return parts == [text] };
    let inner = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    inner
        .and_then(|inner| middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part.as_str())?.1)))
        .is_some()
}
