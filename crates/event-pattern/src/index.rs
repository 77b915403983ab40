//! Finds the filters that match an event, without trying most of those that don't.
//!
//! Each filter is listed under **clues**, of which an event must have one to match it: the values that one of its keys
//! asks for. It takes the key whose clues the fewest other filters have. One walk through an event finds its clues, and
//! only the filters under those are tried.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::filter::{Filter, Rule};

/// So many filters under a value cost as much as one that is tried whenever its key is there.
const COST_OF_ANY_VALUE: usize = 64;

/// Filters are known by their positions in the list that the index was made of.
#[derive(Default)]
pub struct Index {
    root: Node,
    /// These have no clue, as when they ask only for a key to be missing.
    always_tried: Vec<usize>,
}

/// This has the clues at one path.
#[derive(Default)]
struct Node {
    children: HashMap<String, Node>,
    filters: HashMap<Clue, Vec<usize>>,
    /// These are the lengths in bytes of its prefixes and suffixes.
    affix_lengths: BTreeSet<usize>,
}

/// Texts are [`folded`], so one clue serves whether or not case counts.
#[derive(PartialEq, Eq, Hash)]
enum Clue {
    Text(String),
    Prefix(String),
    Suffix(String),
    Number(u64),
    AnyValue,
}

type Clues<'a> = Vec<(Vec<&'a str>, Clue)>;

/// Unlike `to_lowercase`, this treats a letter the same at the end of a word.
fn folded(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).map(|letter| if letter == 'ς' { 'σ' } else { letter }).collect()
}

impl Clue {
    fn of_value(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(folded(text)),
            // The sum makes one number of the two zeros.
            Value::Number(number) => Self::Number((number.as_f64().unwrap_or_default() + 0.0).to_bits()),
            other => Self::Text(other.to_string()),
        }
    }

    fn of_rule(rule: &Rule) -> Option<Self> {
        Some(match rule {
            Rule::Exists(false) => return None,
            Rule::Equals(value) => Self::of_value(value),
            Rule::Like(parts, _) => match &parts[..] {
                [whole] => Self::Text(folded(whole)),
                [first, .., last] if last.len() > first.len() => Self::Suffix(folded(last)),
                [first, ..] if !first.is_empty() => Self::Prefix(folded(first)),
                _ => Self::AnyValue,
            },
            Rule::Numeric(bounds) => match bounds[..] {
                [(number, [std::cmp::Ordering::Equal])] => Self::of_value(&number.into()),
                _ => Self::AnyValue,
            },
            Rule::Exists(true) | Rule::Network(_) | Rule::AnythingBut(_) => Self::AnyValue,
        })
    }
}

impl Index {
    pub fn new<'a>(filters: impl IntoIterator<Item = &'a Filter>) -> Self {
        let mut index = Self::default();
        for (position, filter) in filters.into_iter().enumerate() {
            match index.clues(filter, &[]) {
                Some(clues) => clues.into_iter().for_each(|(path, clue)| index.root.insert(&path, clue, position)),
                None => index.always_tried.push(position),
            }
        }
        index
    }

    /// Returns, in rising order, the positions of the filters that may match. No other does.
    pub fn candidates(&self, event: &Value) -> Vec<usize> {
        let mut lists = vec![&self.always_tried[..]];
        self.root.gather(event, &mut lists);
        // A long list in the event can give one clue many times.
        lists.sort_unstable_by_key(|list| list.as_ptr());
        lists.dedup_by_key(|list| list.as_ptr());
        let mut positions = lists.concat();
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    fn clues<'a>(&self, filter: &'a Filter, path: &[&'a str]) -> Option<Clues<'a>> {
        match filter {
            Filter::All(all) => all.iter().filter_map(|it| self.clues(it, path)).min_by_key(|clues| self.cost(clues)),
            Filter::Any(any) => {
                let of_branches: Option<Vec<_>> = any.iter().map(|branch| self.clues(branch, path)).collect();
                Some(of_branches?.into_iter().flatten().collect())
            }
            Filter::Under(key, inner) => self.clues(inner, &Vec::from_iter(path.iter().copied().chain(key.split('.')))),
            Filter::Rules(rules) => rules.iter().map(|rule| Some((path.into(), Clue::of_rule(rule)?))).collect(),
        }
    }

    fn cost(&self, clues: &Clues) -> usize {
        let cost = |(path, clue): &(Vec<&str>, Clue)| {
            let node = path.iter().try_fold(&self.root, |node, key| node.children.get(*key));
            let listed = node.and_then(|node| node.filters.get(clue)).map_or(0, Vec::len);
            (listed + 1) * if *clue == Clue::AnyValue { COST_OF_ANY_VALUE } else { 1 }
        };
        clues.iter().map(cost).sum()
    }
}

impl Node {
    fn insert(&mut self, path: &[&str], clue: Clue, position: usize) {
        let node = path.iter().fold(self, |node, key| node.children.entry((*key).into()).or_default());
        if let Clue::Prefix(affix) | Clue::Suffix(affix) = &clue {
            node.affix_lengths.insert(affix.len());
        }
        node.filters.entry(clue).or_default().push(position);
    }

    fn gather<'a>(&'a self, value: &Value, lists: &mut Vec<&'a [usize]>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.gather(item, lists)),
            Value::Object(members) => {
                for (key, member) in members {
                    let mut parts = key.strip_suffix('.').unwrap_or(key).split('.');
                    if let Some(node) = parts.try_fold(self, |node, part| node.children.get(part)) {
                        node.gather(member, lists);
                    }
                }
            }
            _ if self.filters.is_empty() => {}
            leaf => {
                let mut look_up = |clue: &Clue| lists.extend(self.filters.get(clue).map(Vec::as_slice));
                let whole = Clue::of_value(leaf);
                look_up(&whole);
                look_up(&Clue::AnyValue);
                let Clue::Text(text) = whole else { return };
                for &length in self.affix_lengths.range(..=text.len()) {
                    text.get(..length).inspect(|&start| look_up(&Clue::Prefix(start.into())));
                    text.get(text.len() - length..).inspect(|&end| look_up(&Clue::Suffix(end.into())));
                }
            }
        }
    }
}
