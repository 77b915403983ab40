//! Fills the `<placeholders>` of an input template:
//! <https://docs.aws.amazon.com/eventbridge/latest/userguide/eb-transform-target-input.html>

use std::{borrow::Cow, collections::HashMap};

use serde_json::Value;

use crate::json_text::{compact, plain_text, without_quotes};

/// Filling stops once the result has this many bytes. No target takes that much, so it is then refused.
const MAX_BYTES: usize = 8 << 20;

/// Returns the name of the placeholder that `text` starts with.
fn placeholder_at(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('<')?;
    let end = inner.find(|it: char| !it.is_alphanumeric() && !"_-.$[]*/:".contains(it))?;
    (end > 0 && inner[end..].starts_with('>')).then(|| &inner[..end])
}

/// Yields the names of a template's placeholders.
pub fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    template.match_indices('<').filter_map(|(at, _)| placeholder_at(&template[at..]))
}

/// Puts a value in the place of each placeholder. `find` returns its JSON, or `None` for one that the event lacks.
///
/// In a template of an object or a list, a placeholder outside of quotes becomes JSON. Inside of quotes it becomes part
/// of that string, and as on AWS an object loses its own quotes there.
pub fn fill_template<'a>(template: &str, find: impl Fn(&str) -> Option<Cow<'a, str>>) -> String {
    let is_json = template.trim_start().starts_with(['{', '[']);
    let (mut filled, mut rest) = (String::new(), template);
    let (mut is_in_string, mut is_escaped) = (false, false);
    let mut values = HashMap::new();
    while let Some(next) = rest.chars().next().filter(|_| filled.len() < MAX_BYTES) {
        let Some(name) = placeholder_at(rest) else {
            is_in_string ^= next == '"' && !is_escaped;
            is_escaped = next == '\\' && !is_escaped;
            filled.push(next);
            rest = &rest[next.len_utf8()..];
            continue;
        };
        rest = &rest[name.len() + "<>".len()..];
        filled += &match (values.entry(name).or_insert_with(|| find(name)).as_deref(), is_in_string) {
            (None, false) if is_json => "null".into(),
            (None, _) => String::new(),
            (Some(json), true) => escaped(&without_quotes(json)),
            (Some(json), false) if is_json => compact(json),
            (Some(json), false) => plain_text(json),
        };
    }
    filled
}

fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}
