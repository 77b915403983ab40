//! Accepts settings that have no effect here, with a note only where a user could miss the effect.

use serde_json::Value;
use template::{Properties, coerce};

use super::StackBuilder;

/// Accepts KMS keys. Nothing is encrypted with them, which matters only on a server without `--dev`.
pub fn ignore_keys(stack: &StackBuilder, it: &Properties, names: &str) {
    match stack.services.is_none_or(|services| services.access.is_dev()) {
        true => it.accept(names),
        false => ignore_if_on(it, names),
    }
}

/// Accepts features that yukue lacks, with a note for each that the template turns on.
pub fn ignore_if_on(it: &Properties, names: &str) {
    names.split_whitespace().filter(|name| is_on(it, name)).for_each(|name| it.ignore(name));
}

/// Reads a property, and tells whether it is neither false nor empty. One that can't be worked out counts as on.
pub fn is_on(it: &Properties, name: &str) -> bool {
    it.value(name).map_or(true, |value| match &value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        scalar => coerce(scalar).unwrap_or(scalar != ""),
    })
}
