//! The methods that Java gives to texts, lists and maps. One that we lack is an error, so that no value is silently lost.

use std::{collections::HashMap, sync::Arc};

use fancy_regex::Regex;
use parking_lot::Mutex;

use crate::{
    Result, fail,
    render::Renderer,
    value::{Members, STEP_BYTES, Value, Value::*},
};

const MAX_KEPT_PATTERNS: usize = 32;
/// Compiling a pattern counts as this much work.
const COMPILING_BYTES: usize = 256 << 10;

/// A template keeps the regular expressions that it has compiled.
#[derive(Default)]
pub struct Patterns(Mutex<HashMap<String, Arc<Regex>>>);

/// Java counts a text's length and its positions in UTF-16.
fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Expands a replacement in Java's syntax, in which `$1` is a group and a backslash escapes.
fn expand(replacement: &str, groups: &fancy_regex::Captures<str>, text: &mut String) {
    let mut rest = replacement.chars().peekable();
    while let Some(character) = rest.next() {
        match rest.next_if(|next| character == '\\' || character == '$' && next.is_ascii_digit()) {
            Some(escaped) if character == '\\' => text.push(escaped),
            Some(digit) => *text += groups.get(digit as usize - '0' as usize).map_or("", |group| group.as_str()),
            None => text.push(character),
        }
    }
}

impl Renderer<'_> {
    pub fn call(&mut self, owner: &Value, method: &str, arguments: &[Value]) -> Result<Value> {
        let result = match (owner, method, arguments) {
            (Null, "isEmpty", []) => Some(Boolean(true)),
            (Null, "length" | "size", []) => Some(Value::number(0)),
            (Null, ..) => Some(Null),
            (_, "toString", []) => Some(Text(self.heap.shown(owner)?)),
            (_, "equals", [other]) => Some(Boolean(self.heap.are_equal(owner, other)?)),
            (Input, ..) => self.call_input(method, arguments)?,
            (Util, _, [argument]) => self.heap.shown(argument).and_then(|text| self.call_util(method, &text))?,
            (Text(text), ..) => self.call_text(text, method, arguments)?,
            (List(at), ..) => self.call_list(*at, method, arguments)?,
            (Map(at), ..) => self.call_map(*at, method, arguments)?,
            (Number(_), "intValue" | "longValue", []) => owner.as_number().map(|it: f64| Value::number(it as i64)),
            _ => None,
        };
        result.map_or_else(|| fail(format!("it calls {method}() on a value that has no such method here")), Ok)
    }

    fn pattern(&mut self, java: &str) -> Result<Arc<Regex>> {
        if let Some(pattern) = self.patterns.0.lock().get(java) {
            return Ok(pattern.clone());
        }
        self.heap.count(COMPILING_BYTES)?;
        let Some(pattern) = aws_protocol::users_pattern(java).map(Arc::new) else {
            return fail(format!("the regular expression {java:.100} is not valid"));
        };
        let mut kept = self.patterns.0.lock();
        if kept.len() < MAX_KEPT_PATTERNS {
            kept.insert(java.into(), pattern.clone());
        }
        Ok(pattern)
    }

    fn call_text(&mut self, text: &str, method: &str, arguments: &[Value]) -> Result<Option<Value>> {
        self.heap.count(text.len())?;
        let given = arguments.iter().map(|it| self.heap.shown(it)).collect::<Result<Vec<_>>>()?;
        let position = |at: Option<usize>| at.map_or(Value::number(-1), |at| Value::number(length(&text[..at])));
        let part = |start: Option<usize>, end: Option<usize>| {
            let part = Vec::from_iter(text.encode_utf16()).get(start?..end?).map(String::from_utf16_lossy);
            part.map(|part| Text(part.into()))
        };
        let outside = || fail(format!("{method}() is given a position outside its text"));
        Ok(Some(match (method, &given[..]) {
            ("length", []) => Value::number(length(text)),
            ("isEmpty", []) => Boolean(text.is_empty()),
            ("trim", []) => Text(text.trim_matches(|it| it <= ' ').into()),
            ("toLowerCase", []) => Text(text.to_lowercase().into()),
            ("toUpperCase", []) => Text(text.to_uppercase().into()),
            ("concat", [other]) => Text([text, other].concat().into()),
            ("contains", [other]) => Boolean(text.contains(&**other)),
            ("startsWith", [other]) => Boolean(text.starts_with(&**other)),
            ("endsWith", [other]) => Boolean(text.ends_with(&**other)),
            ("equalsIgnoreCase", [other]) => Boolean(text.to_lowercase() == other.to_lowercase()),
            ("indexOf", [other]) => position(text.find(&**other)),
            ("lastIndexOf", [other]) => position(text.rfind(&**other)),
            ("charAt", [at]) => {
                part(at.parse().ok(), at.parse().ok().map(|at: u32| at as usize + 1)).map_or_else(outside, Ok)?
            }
            ("substring", [start]) => part(start.parse().ok(), Some(length(text))).map_or_else(outside, Ok)?,
            ("substring", [start, end]) => part(start.parse().ok(), end.parse().ok()).map_or_else(outside, Ok)?,
            ("replace", [old, new]) => {
                self.heap.count(text.matches(&**old).count().saturating_mul(new.len()))?;
                Text(text.replace(&**old, new).into())
            }
            ("replaceAll", [pattern, new]) => self.replaced(text, pattern, new, usize::MAX)?,
            ("replaceFirst", [pattern, new]) => self.replaced(text, pattern, new, 1)?,
            ("matches", [pattern]) => {
                let whole = self.pattern(&format!(r"\A(?:{pattern})\z"))?;
                Boolean(whole.is_match(text).or_else(|it| fail(it.to_string()))?)
            }
            ("split", [pattern]) => self.split(text, pattern)?,
            _ => return Ok(None),
        }))
    }

    fn replaced(&mut self, text: &str, pattern: &str, replacement: &str, most: usize) -> Result<Value> {
        let (mut result, mut done) = (String::new(), 0);
        for groups in self.pattern(pattern)?.captures_iter(text).take(most) {
            let groups = groups.or_else(|it| fail(it.to_string()))?;
            let whole = groups.get(0).expect("a match has itself as a group");
            self.heap.count(replacement.len().saturating_mul(1 + whole.as_str().len()))?;
            result += &text[done..whole.start()];
            expand(replacement, &groups, &mut result);
            done = whole.end();
        }
        self.heap.text(&(result + &text[done..]))
    }

    /// As in Java, the empty parts at the end are dropped.
    fn split(&mut self, text: &str, pattern: &str) -> Result<Value> {
        let mut parts = Vec::new();
        for part in self.pattern(pattern)?.split(text) {
            parts.push(self.heap.text(part.or_else(|it| fail(it.to_string()))?)?);
        }
        while !text.is_empty() && parts.pop_if(|last| matches!(last, Text(last) if last.is_empty())).is_some() {}
        self.heap.list(parts)
    }

    fn call_list(&mut self, at: usize, method: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let items = &mut self.heap.lists[at];
        let index = arguments.first().and_then(Value::as_number::<isize>);
        let index = index.and_then(|it| if it < 0 { items.len().checked_add_signed(it) } else { Some(it as usize) });
        Ok(Some(match (method, arguments, index.filter(|&index| index < items.len())) {
            ("size" | "count", [], _) => Value::number(items.len()),
            ("isEmpty", [], _) => Boolean(items.is_empty()),
            ("get", [_], index) => index.map(|index| items[index].clone()).unwrap_or_default(),
            ("set", [_, value], Some(index)) => std::mem::replace(&mut items[index], value.clone()),
            ("remove", [_], Some(index)) => items.remove(index),
            ("add", [value], _) => {
                items.push(value.clone());
                Boolean(true)
            }
            ("addAll", &[List(other)], _) => {
                let added = self.heap.lists[other].clone();
                self.heap.count(added.len() * STEP_BYTES)?;
                self.heap.lists[at].extend(added);
                Boolean(true)
            }
            ("contains", [wanted], _) => {
                let mut is_found = false;
                for item in items.clone() {
                    is_found |= self.heap.are_equal(&item, wanted)?;
                }
                Boolean(is_found)
            }
            _ => return Ok(None),
        }))
    }

    fn call_map(&mut self, at: usize, method: &str, arguments: &[Value]) -> Result<Option<Value>> {
        if let ("putAll", &[Map(other)]) = (method, arguments) {
            let added = self.heap.maps[other].clone();
            self.heap.count(added.len() * STEP_BYTES)?;
            self.heap.maps[at].extend(added);
            return Ok(Some(Null));
        }
        let key = arguments.first().map(|key| self.heap.shown(key)).transpose()?.unwrap_or_default();
        let members = &mut self.heap.maps[at];
        Ok(Some(match (method, arguments) {
            ("size", []) => Value::number(members.len()),
            ("isEmpty", []) => Boolean(members.is_empty()),
            ("get", [_]) => members.get(&key).cloned().unwrap_or_default(),
            ("containsKey", [_]) => Boolean(members.contains_key(&key)),
            ("put", [_, value]) => members.insert(key, value.clone()).unwrap_or_default(),
            ("remove", [_]) => members.shift_remove(&key).unwrap_or_default(),
            ("keySet", []) => {
                let keys = members.keys().cloned().map(Text).collect();
                self.heap.list(keys)?
            }
            ("values", []) => {
                let values = members.values().cloned().collect();
                self.heap.list(values)?
            }
            ("entrySet", []) => {
                let entry = |(key, value)| Members::from([("key".into(), Text(key)), ("value".into(), value)]);
                let entries = members.clone().into_iter().map(|it| self.heap.map(entry(it))).collect::<Result<_>>()?;
                self.heap.list(entries)?
            }
            // An entry of a map and the state of a loop are maps here.
            ("getKey", []) => members.get("key").cloned().unwrap_or_default(),
            ("getValue", []) => members.get("value").cloned().unwrap_or_default(),
            ("hasNext", []) => members.get("hasNext").cloned().unwrap_or_default(),
            _ => return Ok(None),
        }))
    }
}
