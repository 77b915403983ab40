//! Parses a template's text. JSON is YAML too, so one parser finds the lines of both.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Value, json};

use crate::{Diagnostic, MAX_BYTES, Members, Result, scalars::typed};

const MAX_DEPTH: usize = 64;
const MAX_WARNINGS: usize = 100;
/// This bounds a template's size with every YAML alias expanded.
const MAX_EXPANDED_BYTES: usize = 4 * MAX_BYTES;
/// Lines are kept down to this depth, which is that of a property of a function's event.
const LINES_TO_DEPTH: usize = 7;

pub struct Document {
    pub value: Value,
    /// This has the line of each key, by the key's JSON pointer.
    pub lines: HashMap<String, usize>,
    /// These tell of what AWS's tools accept, and is most likely a mistake.
    pub warnings: Vec<Diagnostic>,
}

pub fn document(text: &str) -> Result<Document> {
    if text.len() > MAX_BYTES {
        return Err(refusal(None, format!("A template can have {MAX_BYTES} bytes.")));
    }
    // YAML has no surrogate pairs, which is how JSON escapes an emoji, and is particular about tabs. For the lines, any
    // other escape and any other space will do.
    match serde_json::from_str::<Value>(text) {
        Ok(value) => {
            Ok(Document { value, ..yaml(&text.replace("\\ud", "\\u0").replace("\\uD", "\\u0").replace('\t', " "))? })
        }
        Err(_) => yaml(text).or_else(|refusal| with_more_indentation(text, &refusal).ok_or(refusal)),
    }
}

/// AWS lets brackets and quotes go on in a line that is not indented, and our parser doesn't. Indentation means nothing
/// there, so each such line is given some.
fn with_more_indentation(text: &str, refusal: &Diagnostic) -> Option<Document> {
    let margin = " ".repeat(4 * MAX_DEPTH);
    let mut refusal = refusal.clone();
    let mut lines = Vec::from_iter(text.split_inclusive('\n').map(String::from));
    let mut bytes_read = 0;
    while refusal.text.contains("invalid indentation") && bytes_read < MAX_EXPANDED_BYTES {
        // For a quoted text, the parser names the line where it starts.
        let first = refusal.line?.checked_sub(usize::from(!refusal.text.contains("quoted")))?;
        lines.iter_mut().skip(first).find(|line| !line.starts_with(&margin))?.insert_str(0, &margin);
        let text = lines.concat();
        bytes_read += text.len();
        match yaml(&text) {
            Ok(document) => return Some(document),
            Err(next) => refusal = next,
        }
    }
    None
}

fn refusal(line: Option<usize>, text: String) -> Diagnostic {
    Diagnostic { line, about: String::new(), text }
}

fn yaml(text: &str) -> Result<Document> {
    let parser = Parser::new_from_str(text);
    let mut reader = Reader {
        parser,
        anchors: HashMap::new(),
        lines: HashMap::new(),
        warnings: Vec::new(),
        line: 1,
        bytes: 0,
        depth: 0,
    };
    let mut value = Value::Null;
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(Document { value, lines: reader.lines, warnings: reader.warnings }),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing => {}
            event => match reader.value(event, Some(""))? {
                Value::Null => {}
                _ if !value.is_null() => return Err(reader.refuse("A file can hold only one template.")),
                first => value = first,
            },
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchor's value is kept with its size and its depth.
    anchors: HashMap<usize, (Value, usize, usize)>,
    lines: HashMap<String, usize>,
    warnings: Vec<Diagnostic>,
    line: usize,
    bytes: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn refuse(&self, text: impl Into<String>) -> Diagnostic {
        refusal(Some(self.line), text.into())
    }

    fn next(&mut self) -> Result<Event<'a>> {
        let Some(next) = self.parser.next() else { return Ok(Event::StreamEnd) };
        let (event, span) = next.map_err(|error| {
            refusal(Some(error.marker().line()), format!("This is neither YAML nor JSON: {}.", error.info()))
        })?;
        self.line = span.start.line();
        Ok(event)
    }

    /// Counts bytes and levels toward the limits on the expanded template.
    fn grow(&mut self, bytes: usize, levels: usize) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > MAX_EXPANDED_BYTES || self.depth + levels > MAX_DEPTH {
            return Err(self.refuse(format!(
                "With its aliases, a template can have {MAX_EXPANDED_BYTES} bytes and {MAX_DEPTH} levels."
            )));
        }
        Ok(())
    }

    fn value(&mut self, event: Event<'a>, pointer: Option<&str>) -> Result<Value> {
        let before = self.bytes;
        self.grow(32, 1)?;
        self.depth += 1;
        let (value, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_typed = style == ScalarStyle::Plain
                    && tag.as_ref().is_none_or(|tag| tag.is_yaml_core_schema() && tag.suffix != "str");
                self.grow(text.len(), 0)?;
                (if is_typed { typed(&text) } else { text.into() }, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (self.list()?, anchor, tag),
            Event::MappingStart(anchor, tag) => (self.map(pointer)?, anchor, tag),
            Event::Alias(anchor) => {
                let &(_, bytes, levels) =
                    self.anchors.get(&anchor).ok_or_else(|| self.refuse("An alias can't be inside its anchor."))?;
                self.grow(bytes, levels)?;
                (self.anchors[&anchor].0.clone(), 0, None)
            }
            _ => return Err(self.refuse("A value is missing.")),
        };
        self.depth -= 1;
        let value = tag.iter().fold(value, |value, tag| in_long_form(tag, value));
        if anchor != 0 {
            let bytes = self.bytes - before;
            self.grow(bytes, 0)?;
            self.anchors.insert(anchor, (value.clone(), bytes, levels(&value)));
        }
        Ok(value)
    }

    fn list(&mut self) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.value(event, None)?),
            }
        }
    }

    fn map(&mut self, pointer: Option<&str>) -> Result<Value> {
        let mut members = Members::new();
        let mut merged = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                // A key has a type too, so `Fn::FindInMap` finds the key `yes` by the value `yes`.
                Event::Scalar(key, ScalarStyle::Plain, _, None) => {
                    crate::scalar(&typed(&key)).unwrap_or_else(|| key.into_owned())
                }
                Event::Scalar(key, .., None) => key.into_owned(),
                _ => return Err(self.refuse("A key must be plain text.")),
            };
            if members.contains_key(&key) && self.warnings.len() < MAX_WARNINGS {
                self.warnings.push(self.refuse(format!("{key} is given twice. The last one counts.")));
            }
            let inner = pointer.filter(|_| self.depth <= LINES_TO_DEPTH).map(|pointer| format!("{pointer}/{key}"));
            self.grow(inner.as_ref().unwrap_or(&key).len(), 0)?;
            self.lines.extend(inner.clone().map(|inner| (inner, self.line)));
            let value = self.next().and_then(|event| self.value(event, inner.as_deref()))?;
            if key == "<<" { merged.push(value) } else { drop(members.insert(key, value)) }
        }
        for (key, value) in merged.iter().flat_map(crate::as_list).filter_map(Value::as_object).flatten() {
            members.entry(key).or_insert_with(|| value.clone());
        }
        Ok(members.into())
    }
}

fn levels(value: &Value) -> usize {
    let inside = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Members::values));
    inside.map(|inner| 1 + levels(inner)).max().unwrap_or(0)
}

/// Turns a short form such as `!Sub x` into `{"Fn::Sub": x}`.
fn in_long_form(tag: &Tag, value: Value) -> Value {
    match tag.suffix.as_str() {
        _ if tag.is_yaml_core_schema() => value,
        name @ ("Ref" | "Condition") => json!({ name: value }),
        name => json!({ format!("Fn::{name}"): value }),
    }
}
