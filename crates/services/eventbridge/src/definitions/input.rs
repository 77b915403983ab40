//! What a rule's target gets of an event.

use std::{borrow::Cow, collections::BTreeMap};

use base::{Error, Result};
use delivery::{Destination, HttpParameters};
use event_pattern::{JsonPath, compact, fill_template, placeholders, plain_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Event, Target};

const RULE_ARN: &str = "aws.events.rule-arn";
const RULE_NAME: &str = "aws.events.rule-name";
const INGESTION_TIME: &str = "aws.events.event.ingestion-time";
const WITHOUT_DETAIL: &str = "aws.events.event";
const WHOLE_EVENT: &str = "aws.events.event.json";
const BUILT_IN: [&str; 5] = [RULE_ARN, RULE_NAME, INGESTION_TIME, WITHOUT_DETAIL, WHOLE_EVENT];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transformer {
    pub paths: BTreeMap<String, String>,
    pub template: String,
}

fn find<'a>(path: &str, json: &'a str) -> Option<Cow<'a, str>> {
    JsonPath::parse(path)?.find_in(json)
}

impl Transformer {
    fn fill(&self, event: &Event, rule_arn: &str) -> String {
        let owned = |value: Value| Some(Cow::Owned(value.to_string()));
        fill_template(&self.template, |name| match name {
            RULE_ARN => owned(json!(rule_arn)),
            RULE_NAME => owned(json!(rule_arn.rsplit('/').next())),
            INGESTION_TIME => owned(json!(format!("{:.3}", event.accepted_at.calendar()))),
            WHOLE_EVENT => Some(Cow::Borrowed(&*event.text)),
            WITHOUT_DETAIL => {
                let members = event.value.as_object()?.iter().filter(|(key, _)| *key != "detail");
                owned(members.map(|(key, value)| (key.clone(), value.clone())).collect())
            }
            _ => find(self.paths.get(name)?, &event.text),
        })
    }
}

impl Target {
    pub(super) fn check_input(&self) -> Result<()> {
        let id = &self.id;
        let forms = [self.input.is_some(), self.input_path.is_some(), self.transformer.is_some()];
        let mut paths = self.input_path.iter().chain(self.transformer.iter().flat_map(|it| it.paths.values()));
        let unknown = self.transformer.as_ref().and_then(|it| {
            placeholders(&it.template).find(|name| !it.paths.contains_key(*name) && !BUILT_IN.contains(name))
        });
        Err(Error::Invalid(if forms.iter().filter(|&&is_set| is_set).count() > 1 {
            format!("Only one of Input, InputPath, or InputTransformer must be provided for target {id}.")
        } else if forms.contains(&true) && matches!(self.to, Destination::Bus(_)) {
            format!("Modifying the input for target {id} is not supported, as it is an event bus.")
        } else if let Some(path) = paths.find(|path| JsonPath::parse(path).is_none()) {
            format!("The JSON path {path} for target {id} is invalid. Write one such as $.detail.items[0].")
        } else if let Some(name) = unknown {
            format!("InputTemplate for target {id} contains invalid placeholder {name}.")
        } else if self.http.is_some() && !matches!(self.to, Destination::Api(_)) {
            format!("Parameter HttpParameters is not supported for target {id}, which is no API destination.")
        } else {
            return Ok(());
        }))
    }

    /// Returns the message, the payload, the line or the request's body.
    pub(crate) fn body(&self, event: &Event, rule_arn: &str) -> String {
        match (&self.input, &self.input_path, &self.transformer) {
            (Some(input), ..) => input.clone(),
            (_, Some(path), _) if path != "$" => find(path, &event.text).map_or("{}".into(), |found| compact(&found)),
            (.., Some(transformer)) => {
                let filled = transformer.fill(event, rule_arn);
                // A log group's template gives a `timestamp` and a `message`.
                let is_for_logs = matches!(self.to, Destination::LogGroup(_));
                let line = is_for_logs.then(|| find("$.message", &filled).as_deref().map(plain_text));
                line.flatten().unwrap_or(filled)
            }
            _ => event.text.clone(),
        }
    }

    /// Returns its parameters, with what the event has in the place of each JSON path.
    pub(crate) fn http_parameters(&self, event: &Event) -> Option<HttpParameters> {
        let mut filled = self.http.clone()?;
        for value in filled.path.iter_mut().chain(filled.headers.values_mut()).chain(filled.query.values_mut()) {
            if let Some(path) = JsonPath::parse(value) {
                *value = path
                    .find_in(&event.text)
                    .as_deref()
                    .filter(|json| *json != "null")
                    .map(plain_text)
                    .unwrap_or_default();
            }
        }
        Some(filled)
    }
}
