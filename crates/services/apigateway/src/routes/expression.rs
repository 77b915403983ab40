//! A text with places for a request's values. A REST API writes one value as `method.request.header.name`, and an HTTP
//! API, an access log and a gateway response write any number as `$request.header.name` or `${context.stage}`.

use std::borrow::Cow;

use base::{Error, Result};
use event_pattern::JsonPath;

pub enum Source {
    Header(String),
    Query(String),
    PathParameter(String),
    Path,
    Body(Option<JsonPath>),
    /// This has a name with dots, such as `identity.sourceIp`.
    Context(String),
    StageVariable(String),
    ResponseHeader(String),
    ResponseBody(Option<JsonPath>),
}

enum Part {
    Text(String),
    /// A value that stands within a string of JSON is escaped, so that it stays within that.
    Value {
        source: Source,
        is_in_string: bool,
    },
}

pub struct Expression {
    pub written: String,
    parts: Vec<Part>,
}

impl Source {
    pub fn named(name: &str) -> Option<Self> {
        let name = ["method.", "integration."].iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name);
        let (scope, rest) = name.split_once('.')?;
        let (place, key) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        let path =
            || if key.is_empty() { Some(None) } else { JsonPath::parse_with_quoted_keys(&format!("${key}")).map(Some) };
        let key = key.strip_prefix('.').map(String::from);
        Some(match (scope, place.trim_start_matches("multivalue")) {
            ("context", _) => Self::Context(rest.into()),
            ("stageVariables", _) => Self::StageVariable(rest.into()),
            ("request", "header") => Self::Header(key?),
            ("request", "querystring") => Self::Query(key?),
            ("request", "path") => key.map_or(Self::Path, Self::PathParameter),
            ("request", "body") => Self::Body(path()?),
            ("response", "header") => Self::ResponseHeader(key?),
            ("response", "body") => Self::ResponseBody(path()?),
            _ => return None,
        })
    }
}

/// Returns the source that is named after a `$`, and the text after its name.
fn source_at(text: &str) -> Option<(Source, &str)> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
        return Some((Source::named(name)?, rest));
    }
    let others = if text.starts_with("context.") { "._" } else { "._-[]*" };
    let end = text.find(|it: char| !it.is_ascii_alphanumeric() && !others.contains(it)).unwrap_or(text.len());
    let name = text[..end].trim_end_matches('.');
    Some((Source::named(name)?, &text[name.len()..]))
}

impl Expression {
    /// Reads a REST API's mapping, which is one source or a text in single quotes.
    pub fn of_mapping(written: &str) -> Result<Self> {
        let text = written.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')).map(|it| Part::Text(it.into()));
        let part = text.or_else(|| Some(Part::Value { source: Source::named(written)?, is_in_string: false }));
        let invalid = || {
            Error::invalid(format!(
                "Invalid mapping expression specified: {written:.200}. A fixed text needs single quotes."
            ))
        };
        Ok(Self { written: written.into(), parts: vec![part.ok_or_else(invalid)?] })
    }

    /// Reads a text with any number of sources. A `$` that names none is text.
    pub fn of_text(written: &str) -> Self {
        let is_json = written.trim_start().starts_with(['{', '[']);
        let (mut parts, mut rest, mut is_in_string) = (Vec::new(), written, false);
        while !rest.is_empty() {
            let next = rest.match_indices('$').find_map(|(at, _)| Some((at, source_at(&rest[at + 1..])?)));
            let text = &rest[..next.as_ref().map_or(rest.len(), |(at, _)| *at)];
            is_in_string ^= is_json && text.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
            parts.push(Part::Text(text.into()));
            let Some((_, (source, after))) = next else { break };
            parts.push(Part::Value { source, is_in_string });
            rest = after;
        }
        Self { written: written.into(), parts }
    }

    /// Returns `None` if any of its values is missing.
    pub fn evaluate<'v>(&self, value_of: &dyn Fn(&Source) -> Option<Cow<'v, str>>) -> Option<String> {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Text(own) => text += own,
                Part::Value { source, is_in_string: false } => text += &value_of(source)?,
                Part::Value { source, is_in_string: true } => {
                    let quoted = serde_json::Value::from(value_of(source)?).to_string();
                    text += &quoted[1..quoted.len() - 1];
                }
            }
        }
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluated(written: &str) -> Option<String> {
        Expression::of_text(written).evaluate(&|source| match source {
            Source::Header(name) | Source::Context(name) => Some(format!("<\"{name}>").into()),
            _ => None,
        })
    }

    #[test]
    fn a_value_is_escaped_only_within_a_string_of_json() {
        assert_eq!(
            evaluated(r#"{"a\"": "${request.header.x}", "b": $context.n}"#).unwrap(),
            r#"{"a\"": "<\"x>", "b": <"n}"#.replace("<\"n", "<\"n>")
        );
        assert_eq!(
            evaluated(r#"say "$request.header.x-y". [$context.a.b] $5"#).unwrap(),
            r#"say "<"x-y>". [<"a.b>] $5"#
        );
        assert_eq!(evaluated("a $request.body.b"), None);
    }

    #[test]
    fn fuzz_expressions() {
        fuzz::text(&[r#"{"é": "${request.header.x}", "b": $context.n.}"#], |text| {
            evaluated(text).is_some_and(|it| it.contains('<'))
        });
    }
}
