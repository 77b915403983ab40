//! Reads and writes JSON whose form is not known. What is missing, or is of another type, reads as empty.

use serde_json::{Map, Value};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, member)| (name.as_str(), member))
}

/// Yields the entries of a map of texts.
pub fn texts(value: &Value) -> impl Iterator<Item = (&str, &str)> {
    entries(value).map(|(name, member)| (name, text(member)))
}

/// Returns the items of a list of texts.
pub fn words(value: &Value) -> Vec<String> {
    template::as_list(value).iter().filter_map(template::scalar).collect()
}

/// In a template, `true` can also be a text.
pub fn flag(value: &Value) -> Option<bool> {
    template::coerce(value).ok()
}

/// Returns the members of an object. Any other value becomes an empty object first.
pub fn members(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it has been made an object")
}

/// Returns the value at the end of these keys, and makes the objects on the way.
pub fn at<'a>(value: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    keys.iter().fold(value, |value, &key| members(value).entry(key).or_insert(Value::Null))
}

pub fn take(value: &mut Value, name: &str) -> Value {
    value.as_object_mut().and_then(|members| members.shift_remove(name)).unwrap_or_default()
}

/// Returns an object with those of the named members that have a value. Spaces separate the names.
pub fn pick(value: &Value, names: &str) -> Value {
    let present = names.split_whitespace().filter(|name| !value[name].is_null());
    present.map(|name| (name, value[name].clone())).collect()
}

/// Returns `base` with each member of `over` that has a value in the place of its own.
pub fn merged(mut base: Value, over: &Value) -> Value {
    let given = entries(over).filter(|(_, member)| !member.is_null());
    members(&mut base).extend(given.map(|(name, member)| (name.into(), member.clone())));
    base
}
