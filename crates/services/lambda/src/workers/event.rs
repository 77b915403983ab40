//! Writes a message as a record of the event that a handler gets.

use std::collections::BTreeMap;

use base::Account;
use broker::Received;
use bytes::Bytes;
use event_pattern::{Filter, JsonBody};
use json::Verbatim;
use queue::{Body, QueueName, Value};
use serde::{Serialize, Serializer};
use serde_json::json;
use uuid::Uuid;

pub const OPENING: &[u8] = br#"{"Records":["#;
pub const CLOSING: &[u8] = b"]}";

/// Returns the event of a batch that has only this message.
pub fn event_of(received: &Received, queue: &QueueName, has_window: bool, account: &Account) -> Bytes {
    let mut event = Vec::from(OPENING);
    json::to_writer(&mut event, &Record::new(received, queue, has_window, account));
    [&event, CLOSING].concat().into()
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<'a> {
    message_id: Uuid,
    receipt_handle: &'a str,
    #[serde(serialize_with = "as_stored")]
    body: &'a Body,
    #[serde(serialize_with = "as_map")]
    attributes: Vec<(&'static str, String)>,
    message_attributes: BTreeMap<&'a str, serde_json::Value>,
    /// Without attributes AWS leaves this out, except that a mapping with a window has it as null.
    #[serde(skip_serializing_if = "Option::is_none")]
    md5_of_message_attributes: Option<Option<String>>,
    md5_of_body: String,
    event_source: &'static str,
    #[serde(rename = "eventSourceARN")]
    event_source_arn: String,
    aws_region: &'a str,
}

/// A body is stored as the content of a JSON string.
fn as_stored<S: Serializer>(body: &Body, serializer: S) -> Result<S::Ok, S::Error> {
    Verbatim(body.escaped()).serialize(serializer)
}

fn as_map<S: Serializer>(pairs: &[(&str, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

impl<'a> Record<'a> {
    pub fn new(received: &'a Received, queue: &'a QueueName, has_window: bool, account: &Account) -> Self {
        let message = &received.message;
        let attributes = message.attributes.iter().map(|attribute| {
            let (member, value) = match attribute.value {
                value @ Value::Text(_) => ("stringValue", value.to_text()),
                value @ Value::Binary(_) => ("binaryValue", value.to_text()),
            };
            let fields = json!({ member: value, "stringListValues": [], "binaryListValues": [], "dataType": attribute.data_type });
            (attribute.name, fields)
        });
        let digest = message.attributes.digest().map(hex::encode);
        Self {
            message_id: message.id,
            receipt_handle: &received.handle,
            body: &message.body,
            attributes: received.system_attributes(account).collect(),
            message_attributes: attributes.collect(),
            md5_of_message_attributes: (digest.is_some() || has_window).then_some(digest),
            md5_of_body: hex::encode(message.body_digest),
            event_source: "aws:sqs",
            event_source_arn: queue.arn(account),
            aws_region: queue.region(),
        }
    }

    pub fn to_json(&self) -> String {
        let mut text = Vec::new();
        json::to_writer(&mut text, self);
        String::from_utf8(text).expect("JSON is text")
    }

    /// A filter sees a body that is a JSON object as that object, and any other as text.
    pub fn passes(&self, filter: &Filter) -> bool {
        let (no_body, text) = (Body::from(""), self.body.text());
        let mut record = json!(Record { body: &no_body, ..self.clone() });
        match JsonBody::read(&text) {
            JsonBody::Whole(object) => record["body"] = object,
            // A message that doesn't pass is deleted, so one that we can't read in full passes.
            JsonBody::Partial(_) => return true,
            JsonBody::NoObject => record["body"] = text.into(),
        }
        filter.matches(&record)
    }
}
