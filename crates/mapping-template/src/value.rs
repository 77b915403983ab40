//! The values of a template, and the heap that has their lists and maps. The heap also bounds a template's work.

use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::{Result, fail};

/// One rendering can make or scan this many bytes. Each value and each step counts as a few.
const MAX_WORK_BYTES: usize = 128 << 20;
pub const STEP_BYTES: usize = 32;
const MAX_DEPTH: usize = 100;

#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    /// A number is kept as it was written, so that none of its digits is lost.
    Number(Rc<str>),
    Text(Rc<str>),
    /// These two are places in the heap, since a change must show through every reference to them.
    List(usize),
    Map(usize),
    Input,
    Util,
}

pub type Members = IndexMap<Rc<str>, Value>;

#[derive(Default)]
pub struct Heap {
    pub lists: Vec<Vec<Value>>,
    pub maps: Vec<Members>,
    work_bytes: usize,
}

impl Value {
    pub fn number(number: impl ToString) -> Self {
        Self::Number(number.to_string().into())
    }

    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Null | Self::Boolean(false))
    }

    pub fn as_number<T: std::str::FromStr>(&self) -> Option<T> {
        if let Self::Number(text) = self { text.parse().ok() } else { None }
    }
}

impl Heap {
    pub fn count(&mut self, bytes: usize) -> Result<()> {
        self.work_bytes = self.work_bytes.saturating_add(bytes).saturating_add(STEP_BYTES);
        match self.work_bytes > MAX_WORK_BYTES {
            true => fail(format!("it makes or scans over {} MiB", MAX_WORK_BYTES >> 20)),
            false => Ok(()),
        }
    }

    pub fn text(&mut self, text: &str) -> Result<Value> {
        self.count(text.len()).map(|()| Value::Text(text.into()))
    }

    pub fn list(&mut self, items: Vec<Value>) -> Result<Value> {
        self.count(items.len() * STEP_BYTES)?;
        self.lists.push(items);
        Ok(Value::List(self.lists.len() - 1))
    }

    pub fn map(&mut self, members: Members) -> Result<Value> {
        self.count((1 + members.len()) * 2 * STEP_BYTES)?;
        self.maps.push(members);
        Ok(Value::Map(self.maps.len() - 1))
    }

    /// Reads the text of valid JSON.
    pub fn parse(&mut self, json: &str, depth: usize) -> Result<Value> {
        self.count(json.len())?;
        check_depth(depth)?;
        match json.as_bytes().first() {
            Some(b'{') => {
                let members: IndexMap<Rc<str>, &RawValue> =
                    serde_json::from_str(json).or_else(|it| fail(it.to_string()))?;
                let members = members.into_iter().map(|(name, it)| Ok((name, self.parse(it.get(), depth + 1)?)));
                members.collect::<Result<_>>().and_then(|members| self.map(members))
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json).or_else(|it| fail(it.to_string()))?;
                let items = items.into_iter().map(|it| self.parse(it.get(), depth + 1));
                items.collect::<Result<_>>().and_then(|items| self.list(items))
            }
            Some(b'"') => serde_json::from_str(json).map(Value::Text).or_else(|it| fail(it.to_string())),
            Some(b't' | b'f') => Ok(Value::Boolean(json == "true")),
            Some(b'n') | None => Ok(Value::Null),
            Some(_) => Ok(Value::Number(json.into())),
        }
    }

    /// Returns a value as it stands in the output.
    pub fn shown(&mut self, value: &Value) -> Result<Rc<str>> {
        if let Value::Text(text) | Value::Number(text) = value {
            return self.count(text.len()).map(|()| text.clone());
        }
        let mut text = String::new();
        self.write(value, false, 0, &mut text).map(|()| text.into())
    }

    pub fn json(&mut self, value: &Value) -> Result<String> {
        let mut text = String::new();
        self.write(value, true, 0, &mut text).map(|()| text)
    }

    /// As on AWS, a list is written as JSON, a map as Java's `{a=1, b=2}`, and null as nothing.
    fn write(&mut self, value: &Value, as_json: bool, depth: usize, text: &mut String) -> Result<()> {
        self.count(if let Value::Text(own) | Value::Number(own) = value { own.len() } else { 0 })?;
        check_depth(depth)?;
        match value {
            Value::Text(own) if as_json => *text += &serde_json::Value::from(&**own).to_string(),
            Value::Text(own) | Value::Number(own) => *text += own,
            Value::Boolean(own) => *text += if *own { "true" } else { "false" },
            Value::List(at) => {
                *text += "[";
                for (index, item) in self.lists[*at].clone().iter().enumerate() {
                    *text += if index > 0 { "," } else { "" };
                    self.write(item, true, depth + 1, text)?;
                }
                *text += "]";
            }
            Value::Map(at) => {
                let (comma, colon) = if as_json { (",", ":") } else { (", ", "=") };
                *text += "{";
                for (index, (name, member)) in self.maps[*at].clone().into_iter().enumerate() {
                    *text += if index > 0 { comma } else { "" };
                    self.write(&Value::Text(name), as_json, depth + 1, text)?;
                    *text += colon;
                    self.write(&member, as_json, depth + 1, text)?;
                }
                *text += "}";
            }
            Value::Null | Value::Input | Value::Util => *text += if as_json || depth > 0 { "null" } else { "" },
        }
        Ok(())
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH { fail(format!("a value is nested over {MAX_DEPTH} deep")) } else { Ok(()) }
}
