//! A message as its publisher gives it, and the rules for one.

use std::collections::BTreeMap;

use base::{Result, Timestamp};
use queue::{Attribute, RawAttributes, Refusal, limits::check_token};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Notification, Topic, invalid, invalid_because, notification::MessageAttribute};
use crate::api::model::errors;

pub const MAX_SUBJECT_CHARS: usize = 100;
const MAX_ATTRIBUTES: usize = 100;

#[derive(Default)]
pub struct Publication {
    pub message: String,
    /// If this is `json`, the message is an object with a text for each protocol and a `default`.
    pub structure: Option<String>,
    pub subject: Option<String>,
    pub attributes: RawAttributes,
    pub group: Option<String>,
    pub deduplication_id: Option<String>,
    pub trace_header: Option<String>,
    /// A run or an alarm's action is published under its own id. In a FIFO topic, that is only the message's parent.
    pub id: Option<Uuid>,
}

impl Publication {
    pub(crate) fn size(&self) -> usize {
        self.message.len() + self.attributes.size()
    }

    pub(crate) fn check(&self, topic: &Topic) -> Result<()> {
        let is_subject =
            |text: &String| (1..=MAX_SUBJECT_CHARS).contains(&text.chars().count()) && !text.contains(char::is_control);
        if self.message.is_empty() {
            return Err(invalid("Empty message"));
        }
        if self.size() > topic.max_message_bytes() {
            let hint = format!("The topic takes {} bytes, attributes included.", topic.max_message_bytes());
            return Err(invalid("Message too long").with_hint(hint));
        }
        if !self.subject.iter().all(is_subject) {
            let hint = format!("It must be 1 to {MAX_SUBJECT_CHARS} characters on one line.");
            return Err(invalid("Subject").with_hint(hint));
        }
        for (name, id) in [("MessageGroupId", &self.group), ("MessageDeduplicationId", &self.deduplication_id)] {
            id.iter().try_for_each(|id| check_token(name, id)).map_err(|why| invalid_because(name, why))?;
        }
        self.check_has_ids_for(topic)
    }

    pub(crate) fn check_has_ids_for(&self, topic: &Topic) -> Result<()> {
        match (topic.is_fifo(), &self.group, &self.deduplication_id) {
            (false, _, Some(_)) => Err(invalid_because(
                "MessageDeduplicationId",
                "The request includes MessageDeduplicationId parameter that is not valid for this topic type",
            )),
            (true, None, _) => Err(invalid("The MessageGroupId parameter is required for FIFO topics")),
            (true, _, None) if !topic.deduplicates_by_content() => Err(invalid(
                "The topic should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided \
                 explicitly",
            )),
            _ => Ok(()),
        }
    }

    /// Gives a message without a deduplication id the hash of its text as one.
    pub(crate) fn ensure_deduplication_id(&mut self) {
        self.deduplication_id.get_or_insert_with(|| hex::encode(Sha256::digest(&self.message)));
    }

    /// Returns the message's text for each protocol, or nothing if all get the same.
    pub(crate) fn texts_by_protocol(&self) -> Result<BTreeMap<String, Value>> {
        match self.structure.as_deref() {
            None => return Ok(BTreeMap::new()),
            Some("json") => {}
            Some(_) => return Err(invalid("MessageStructure").with_hint("Its only value is json.")),
        }
        let texts: BTreeMap<String, Value> = serde_json::from_str(&self.message)
            .map_err(|_| invalid("Message Structure - JSON message body failed to parse"))?;
        match texts.get("default") {
            Some(Value::String(_)) => Ok(texts),
            _ => Err(invalid("Message Structure - No default entry in JSON message body")),
        }
    }

    pub(crate) fn checked_attributes(&self) -> Result<BTreeMap<String, MessageAttribute>> {
        let refusal = |text: String| errors::INVALID_PARAMETER_VALUE_EXCEPTION.error(text);
        if self.attributes.count() > MAX_ATTRIBUTES {
            return Err(refusal(format!("A message can have at most {MAX_ATTRIBUTES} attributes.")));
        }
        let checked = |outcome: Result<Attribute, Refusal>| {
            let (name, attribute) = MessageAttribute::named(outcome.map_err(|why| refusal(why.to_string()))?);
            if attribute.is_broken_array() {
                return Err(refusal(format!("The String.Array '{name}' is not a JSON array.")));
            }
            Ok((name, attribute))
        };
        self.attributes.checked().map(checked).collect()
    }

    pub(crate) fn into_notification(self, id: Uuid, at: Timestamp) -> Result<Notification> {
        let attributes = self.checked_attributes()?;
        let Self { subject, message, group, deduplication_id, .. } = self;
        Ok(Notification {
            id,
            at,
            subject,
            message,
            attributes,
            group,
            deduplication_id,
            token: None,
            sequence_number: None,
        })
    }
}
