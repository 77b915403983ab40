//! The forms of the drafts that a bus and an API destination take.

use std::collections::BTreeMap;

use base::Timestamp;
use queue::{Attribute, Draft, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;

const HTTP_PARAMETERS: &str = "yukue.http";

/// An event for a bus, which adds its id, account and region.
pub struct BusEvent<'a> {
    pub source: &'a str,
    pub detail_type: &'a str,
    pub resources: &'a [String],
    pub time: Timestamp,
    /// The bus refuses the event unless this is a JSON object.
    pub detail: &'a str,
}

impl BusEvent<'_> {
    /// Returns the event as JSON, with the names that a target would see.
    pub fn text(&self) -> String {
        let Self { source, detail_type, resources, time, detail } = self;
        let time = format!("{:.0}", time.calendar());
        // A detail that is no JSON becomes a string, so that it can't pass for other members of the event.
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(detail).is_ok();
        let detail = if is_json { (*detail).into() } else { json!(detail).to_string() };
        let [source, detail_type, resources] = [json!(source), json!(detail_type), json!(resources)];
        format!(
            r#"{{"detail-type":{detail_type},"source":{source},"time":"{time}","resources":{resources},"detail":{detail}}}"#
        )
    }

    pub fn draft(&self) -> Draft {
        Draft::json(self.text())
    }
}

/// What one request adds to the settings of its API destination.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HttpParameters {
    /// Each takes the place of one `*` in the endpoint's path.
    pub path: Vec<String>,
    pub headers: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
}

impl HttpParameters {
    pub fn add_to(&self, draft: &mut Draft) {
        let text = base::sendable(&json!(self).to_string());
        draft.attributes.add(Attribute { name: HTTP_PARAMETERS, data_type: "String", value: Value::Text(&text) });
    }

    /// Reads them back from the attributes of a message.
    pub fn among<'a>(mut attributes: impl Iterator<Item = Attribute<'a>>) -> Self {
        let found = attributes.find(|attribute| attribute.name == HTTP_PARAMETERS);
        found.and_then(|attribute| serde_json::from_str(&attribute.value.to_text()).ok()).unwrap_or_default()
    }
}
