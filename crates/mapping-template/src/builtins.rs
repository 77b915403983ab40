//! The methods of `$input` and `$util`.

use std::{borrow::Cow, fmt::Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use event_pattern::{JsonPath, compact};
use serde_json::value::RawValue;

use crate::{Error, Result, fail, render::Renderer, value::Value};

/// This is the escaping of Java's Commons Lang, which also puts a backslash before `'` and `/`.
fn escape_javascript(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for unit in text.encode_utf16() {
        let short = b"\x08\n\t\x0c\r'\"\\/".iter().position(|&byte| u16::from(byte) == unit);
        match (short, unit) {
            (Some(at), _) => escaped.extend(['\\', b"bntfr'\"\\/"[at].into()]),
            (None, 0x20..=0x7f) => escaped.push((unit as u8).into()),
            (None, _) => write!(escaped, "\\u{unit:04X}").expect("a string takes any text"),
        }
    }
    escaped
}

fn utf8(bytes: Vec<u8>, method: &str) -> Result<String> {
    String::from_utf8(bytes).or_else(|_| fail(format!("the result of {method}() is not UTF-8")))
}

impl<'a> Renderer<'a> {
    pub fn call_input(&mut self, method: &str, arguments: &[Value]) -> Result<Option<Value>> {
        Ok(Some(match (method, arguments) {
            ("json", [Value::Text(path)]) => {
                let found = self.find_in_body(path)?;
                self.heap.text(&found.map_or_else(|| r#""""#.into(), |json| compact(&json)))?
            }
            ("path", [Value::Text(path)]) => {
                let found = self.find_in_body(path)?;
                self.heap.parse(&found.unwrap_or_default(), 0)?
            }
            ("params", []) => self.heap.parse(&self.input.parameters().to_string(), 0)?,
            ("params", [name]) => {
                let (name, all) = (self.heap.shown(name)?, self.input.parameters());
                self.heap.count(all.to_string().len())?;
                let header = || all["header"].as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(&name));
                let found = all["path"].get(&*name).or(all["querystring"].get(&*name)).or_else(|| Some(header()?.1));
                self.heap.text(found.and_then(serde_json::Value::as_str).unwrap_or_default())?
            }
            _ => return Ok(None),
        }))
    }

    /// An empty body counts as an object with no members, and one that does not start like JSON as a string.
    fn find_in_body(&mut self, path: &str) -> Result<Option<Cow<'a, str>>> {
        let whole = if path.starts_with('$') { Cow::Borrowed(path) } else { format!("$.{path}").into() };
        let Some(path) =
            JsonPath::parse_with_quoted_keys(&whole).filter(|_| !whole.contains("..") && !whole.ends_with(")"))
        else {
            return fail(format!("the JSON path {path:.100} has more than keys, indexes and *"));
        };
        let body = Some(self.input.body().trim_start_matches('\u{feff}'))
            .filter(|body| !body.trim().is_empty())
            .unwrap_or("{}");
        // Scanning is far cheaper than building values, so a template can look into a large body many times.
        self.heap.count(body.len() / 8)?;
        match serde_json::from_str::<&RawValue>(body) {
            Ok(root) => Ok(path.find(root)),
            Err(error) if body.trim_start().starts_with(['{', '[']) => Err(Error::BadBody(error.to_string())),
            Err(_) => Ok((whole == "$").then(|| serde_json::Value::from(body).to_string().into())),
        }
    }

    pub fn call_util(&mut self, method: &str, text: &str) -> Result<Option<Value>> {
        let result = match method {
            "escapeJavaScript" => escape_javascript(text),
            "urlEncode" => {
                let mut form = Vec::new();
                escaping::form::escape_into(&mut form, text.as_bytes());
                utf8(form, method)?
            }
            "urlDecode" => utf8(escaping::form::unescape(text.as_bytes()), method)?,
            "base64Encode" => STANDARD.encode(text),
            "base64Decode" => utf8(STANDARD.decode(text).or_else(|it| fail(format!("base64Decode(): {it}")))?, method)?,
            "parseJson" => {
                let json: &RawValue = serde_json::from_str(text).or_else(|it| fail(format!("parseJson(): {it}")))?;
                return self.heap.parse(json.get(), 0).map(Some);
            }
            _ => return Ok(None),
        };
        self.heap.text(&result).map(Some)
    }
}
