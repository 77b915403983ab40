//! One event on its way through a pipe: the record of a message or from a stream, or an item that the enrichment has returned.

use std::{borrow::Cow, sync::OnceLock};

use base::Timestamp;
use delivery::stream::Record;
use event_pattern::{JsonPath, fill_template, plain_text};
use indexmap::IndexMap;
use serde_json::{json, value::RawValue};

/// An enrichment can return this many items for one batch, which is the most that any target takes on AWS.
const MAX_ITEMS: usize = 10_000;

pub struct Event {
    /// This is JSON.
    text: String,
    is_record: bool,
    parsed: OnceLock<Option<String>>,
}

/// What the reserved variables of a pipe's templates stand for.
pub struct Variables {
    pub name: String,
    pub arn: String,
    pub source: String,
    pub enrichment: String,
    pub target: String,
}

impl Event {
    pub fn of_record(text: String) -> Self {
        Self { text, is_record: true, parsed: OnceLock::new() }
    }

    /// Reads an enrichment's result. A list has an event in each item, and an empty result has none.
    pub fn all_in(result: &[u8]) -> Result<Vec<Self>, String> {
        let items = match result.trim_ascii() {
            b"" | b"null" | b"\"\"" | b"{}" => Ok(Vec::new()),
            list @ [b'[', ..] => serde_json::from_slice::<Vec<&RawValue>>(list),
            one => serde_json::from_slice(one).map(|item| vec![item]),
        };
        let items = items.map_err(|error| format!("The enrichment's result is not JSON: {error}."))?;
        if items.len() > MAX_ITEMS {
            return Err(format!("The enrichment returned {} items, and the limit is {MAX_ITEMS}.", items.len()));
        }
        let event = |item: &RawValue| Self { text: item.get().into(), is_record: false, parsed: OnceLock::new() };
        Ok(items.into_iter().map(event).collect())
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    /// Paths see a message's body, or a Kinesis record's data, as the object or list that it spells, if it does.
    fn parsed(&self) -> &str {
        let with_body_as_json = || {
            let mut record: IndexMap<String, &RawValue> = serde_json::from_str(&self.text).ok()?;
            let (member, text) = ["body", "data"].into_iter().find_map(|name| Some((name, record.get(name)?.get())))?;
            let text: String = serde_json::from_str(text).ok()?;
            let body = if member == "data" { Record::text_in(&text)? } else { text };
            let json = serde_json::from_str(&body).ok().filter(|_| body.trim_start().starts_with(['{', '[']))?;
            record.insert(member.into(), json);
            serde_json::to_string(&record).ok()
        };
        self.parsed.get_or_init(|| self.is_record.then(with_body_as_json)?).as_deref().unwrap_or(&self.text)
    }

    /// Returns what an input template makes of the event, or without one the event itself.
    pub fn transformed(&self, template: Option<&str>, variables: &Variables, now: Timestamp) -> String {
        let Some(template) = template else { return self.text.clone() };
        fill_template(template, |name| {
            let value = match name {
                "aws.pipes.pipe-name" => json!(variables.name),
                "aws.pipes.pipe-arn" => json!(variables.arn),
                "aws.pipes.source-arn" => json!(variables.source),
                "aws.pipes.enrichment-arn" => json!(variables.enrichment),
                "aws.pipes.target-arn" => json!(variables.target),
                "aws.pipes.event.ingestion-time" => json!(format!("{:.3}", now.calendar())),
                "aws.pipes.event" => return Some(Cow::Borrowed(&*self.text)),
                "aws.pipes.event.json" => return Some(Cow::Borrowed(self.parsed())),
                path => return JsonPath::parse(path)?.find_in(self.parsed()),
            };
            Some(value.to_string().into())
        })
    }

    /// Returns a parameter's own text or, if all of that is a path, the event's value there.
    pub fn parameter(&self, name: &str, text: &str) -> Result<String, String> {
        let Some(path) = JsonPath::parse(text) else { return Ok(text.into()) };
        match path.find_in(self.parsed()).as_deref() {
            None | Some("null") => Err(format!("The event has nothing at {text}, which is the target's {name}.")),
            Some(json) => Ok(plain_text(json)),
        }
    }
}
