//! Reads the short notation in which the built-in policies are listed.
//!
//! An entry starts with its name, at the start of a line. A line that starts with `#` is a comment. Each statement is:
//!
//! ```text
//! allow ACTION... [on RESOURCE...] [if OPERATOR KEY VALUE...]...
//! ```
//!
//! An action without a service has that of the action before it. `allow-all-but` makes a `NotAction`. Without `on`, the
//! statement is about every resource.

use serde_json::{Value, json};

const ALLOW: &str = "allow";
const ALLOW_ALL_BUT: &str = "allow-all-but";

/// Yields each entry's name and the words of its statements.
pub fn entries(table: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    let mut lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    std::iter::from_fn(move || {
        let name = lines.next()?;
        let indented = std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' ')));
        Some((name, indented.flat_map(str::split_whitespace).collect()))
    })
}

/// Returns an entry's statements. `expand` turns each resource and each value of a condition into those that it means.
pub fn statements(words: &[&str], expand: impl Fn(&str) -> Vec<String>) -> Vec<Value> {
    let expanded = |words: &[&str]| Value::from_iter(words.iter().flat_map(|word| expand(word)));
    let statement = |words: &[&str]| {
        let mut statement = json!({ "Effect": "Allow" });
        for clause in words.chunk_by(|_, next| !["on", "if"].contains(next)) {
            match clause {
                ["on", resources @ ..] => statement["Resource"] = expanded(resources),
                ["if", operator, key, values @ ..] => statement["Condition"][operator][key] = expanded(values),
                [verb, listed @ ..] => {
                    statement[if *verb == ALLOW { "Action" } else { "NotAction" }] = actions(listed).into();
                    statement["Resource"] = json!("*");
                }
                [] => {}
            }
        }
        statement
    };
    words.chunk_by(|_, next| ![ALLOW, ALLOW_ALL_BUT].contains(next)).map(statement).collect()
}

fn actions(words: &[&str]) -> Vec<String> {
    let mut service = None;
    let in_full = |word: &&str| {
        service = word.split_once(':').map(|(own, _)| own.to_owned()).or(service.take());
        service.as_ref().filter(|_| !word.contains(':')).map_or(word.to_string(), |service| format!("{service}:{word}"))
    };
    words.iter().map(in_full).collect()
}
