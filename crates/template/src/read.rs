//! Parses a template's text. JSON is YAML too, so one parser finds the lines of both.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use serde_json::{Value, json};

use crate::{Diagnostic, MAX_BYTES, Members, Result, leniency, scalars};

const MAX_DEPTH: usize = 64;
const MAX_WARNINGS: usize = 100;
/// This bounds a template's size with every YAML alias expanded.
const MAX_EXPANDED_BYTES: usize = 4 * MAX_BYTES;
/// Lines are kept down to this depth, which is that of a property of a function's event.
const LINES_TO_DEPTH: usize = 7;
/// A text is parsed again after each place that is mended. This bounds the bytes that all those attempts read.
const MAX_REREAD_BYTES: usize = 8 * MAX_BYTES;
const NOT_YAML: &str = "This is neither YAML nor JSON";
const NO_BREAK_SPACE: char = '\u{a0}';
const HAS_NO_BREAK_SPACE: &str =
    "This line has a no-break space (U+00A0), which YAML takes for a letter. Type a plain space.";

/// This says what an unquoted scalar means.
type Typing = fn(&str) -> Value;

#[derive(Default)]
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
            let text = text.replace("\\ud", "\\u0").replace("\\uD", "\\u0").replace('\t', " ");
            // JSON also has characters that YAML refuses. Such a template does without its lines.
            let Document { lines, warnings, .. } =
                yaml(&text, scalars::typed).or_else(|why| match why.text.starts_with(NOT_YAML) {
                    true => Ok(Document::default()),
                    false => Err(why),
                })?;
            Ok(Document { value, lines, warnings })
        }
        Err(_) => yaml(text, scalars::typed),
    }
}

/// Reads any YAML or JSON as a template is read.
pub fn read_document(text: &str) -> Result<Value> {
    document(text).map(|document| document.value)
}

/// Reads a tool's settings in YAML. Every scalar but null, `true` and `false` stays the text that it is written as.
pub fn read_settings(text: &str) -> Result<Value> {
    yaml(text, scalars::as_written).map(|document| document.value)
}

fn refusal(line: Option<usize>, text: String) -> Diagnostic {
    Diagnostic { line, about: String::new(), text }
}

fn yaml(text: &str, typing: Typing) -> Result<Document> {
    let mut text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut bytes_read = 0;
    let mut unindented = None;
    loop {
        let mut reader = Reader::new(&text, typing);
        let refusal = match reader.document() {
            Ok(value) => return Ok(Document { value, lines: reader.lines, warnings: reader.warnings }),
            Err(refusal) => refusal,
        };
        let Some(error) = reader.syntax_error.take() else { return Err(refusal) };
        drop(reader);
        // A bracket or a quote that is never closed shows first as a line that lacks indentation.
        if leniency::is_outside_brackets_and_quotes(&error) {
            unindented = None;
        } else if leniency::lacks_indentation(&error) {
            unindented.get_or_insert_with(|| refusal.clone());
        }
        bytes_read += error.marker().index() + text.len() / 16;
        match leniency::mended(&text, &error).filter(|_| bytes_read < MAX_REREAD_BYTES) {
            Some(mended) => text = mended,
            None => return Err(with_cause(unindented.unwrap_or(refusal), &text)),
        }
    }
}

/// Text that is copied from a web page often has no-break spaces. The parser stops at one, or at the next entry.
fn with_cause(syntax_error: Diagnostic, text: &str) -> Diagnostic {
    let lines = Vec::from_iter((1..=syntax_error.line.unwrap_or(0)).zip(text.lines()));
    let nearest = lines.iter().rev().filter(|(_, text)| !text.trim_matches(' ').is_empty()).take(2);
    let is_cause = |text: &str| has_misplaced_no_break_space(text) || text.ends_with(NO_BREAK_SPACE);
    match nearest.filter(|(_, text)| is_cause(text)).last() {
        Some((line, _)) => refusal(Some(*line), HAS_NO_BREAK_SPACE.into()),
        None => syntax_error,
    }
}

/// Tells whether a line has a no-break space where YAML needs a space: in its indentation, or around its key's colon.
fn has_misplaced_no_break_space(line: &str) -> bool {
    let entry = line.trim_start_matches([' ', '-']);
    let rest = entry.trim_start_matches(|it: char| it.is_alphanumeric() || "_:".contains(it));
    let is_at_colon = entry[..entry.len() - rest.len()].ends_with(':') || rest.trim_start().starts_with(':');
    rest.starts_with(NO_BREAK_SPACE) && (rest == entry || is_at_colon)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    typing: Typing,
    syntax_error: Option<ScanError>,
    /// Each anchor's value is kept with its size and its depth.
    anchors: HashMap<usize, (Value, usize, usize)>,
    lines: HashMap<String, usize>,
    warnings: Vec<Diagnostic>,
    line: usize,
    bytes: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, typing: Typing) -> Self {
        Self {
            parser: Parser::new_from_str(text),
            typing,
            syntax_error: None,
            anchors: HashMap::new(),
            lines: HashMap::new(),
            warnings: Vec::new(),
            line: 1,
            bytes: 0,
            depth: 0,
        }
    }

    fn document(&mut self) -> Result<Value> {
        let mut value = Value::Null;
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(value),
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing => {}
                event => match self.value(event, Some(""))? {
                    Value::Null => {}
                    _ if !value.is_null() => return Err(self.refuse("A file can hold only one template.")),
                    first => value = first,
                },
            }
        }
    }

    fn refuse(&self, text: impl Into<String>) -> Diagnostic {
        refusal(Some(self.line), text.into())
    }

    fn next(&mut self) -> Result<Event<'a>> {
        let Some(next) = self.parser.next() else { return Ok(Event::StreamEnd) };
        let (event, span) = next.map_err(|error| {
            let error = self.syntax_error.insert(error);
            refusal(Some(error.marker().line()), format!("{NOT_YAML}: {}.", error.info()))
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
                (if is_typed { (self.typing)(&text) } else { text.into() }, anchor, tag)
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
                Event::Scalar(key, ScalarStyle::Plain, ..)
                    if key.starts_with(NO_BREAK_SPACE) || key.ends_with(NO_BREAK_SPACE) =>
                {
                    return Err(self.refuse(HAS_NO_BREAK_SPACE));
                }
                // A key has a type too, so `Fn::FindInMap` finds the key `yes` by the value `yes`.
                Event::Scalar(key, ScalarStyle::Plain, 0, None) => {
                    crate::scalar(&(self.typing)(&key)).unwrap_or_else(|| key.into_owned())
                }
                event => {
                    crate::scalar(&self.value(event, None)?).ok_or_else(|| self.refuse("A key must be plain text."))?
                }
            };
            if members.contains_key(&key) && self.warnings.len() < MAX_WARNINGS {
                self.warnings.push(self.refuse(format!("{key} is given twice. The last one counts.")));
            }
            let inner = pointer.filter(|_| self.depth <= LINES_TO_DEPTH).map(|pointer| format!("{pointer}/{key}"));
            self.grow(inner.as_ref().unwrap_or(&key).len(), 0)?;
            self.lines.extend(inner.clone().map(|inner| (inner, self.line)));
            let line = self.line;
            let event = self.next()?;
            // A map whose only entry has such a space after its colon is one text to YAML.
            if let Event::Scalar(text, ScalarStyle::Plain, ..) = &event
                && (self.line > line && has_misplaced_no_break_space(text) && !key.ends_with("Description"))
            {
                return Err(self.refuse(HAS_NO_BREAK_SPACE));
            }
            let value = self.value(event, inner.as_deref())?;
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
