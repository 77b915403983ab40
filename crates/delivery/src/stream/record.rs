//! One record of a stream, in the form that a function gets.

use std::{fmt, hash::Hasher};

use base::Timestamp;
use base64::{Engine, engine::general_purpose::STANDARD};
use event_pattern::{Filter, JsonBody};
use queue::Message;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use siphasher::sip::SipHasher13;
use uuid::Uuid;

/// A sequence number has up to 129 decimal digits, and rises within a shard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sequence(pub String);

impl Sequence {
    fn value(&self) -> (usize, &str) {
        let digits = self.0.trim_start_matches('0');
        (digits.len(), digits)
    }
}

impl Ord for Sequence {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.value().cmp(&other.value())
    }
}

impl PartialOrd for Sequence {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Sequence {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl Eq for Sequence {}

impl fmt::Display for Sequence {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(&self.0)
    }
}

pub struct Record {
    /// It is traced under this id, which it gets when it is read.
    pub id: Uuid,
    pub sequence: Sequence,
    /// This is a hash of its partition key, or of its item's keys. Checkpoints rely on it, so it must never change.
    pub key: u64,
    /// This is by the provider's clock.
    pub arrived_at: Timestamp,
    /// This is the same moment in our steady time.
    pub steady_arrival: Timestamp,
    pub json: String,
}

/// Pipes and filters have a Kinesis record's own members at the top.
fn flattened(mut record: Value) -> Value {
    if let Some(Value::Object(mut own)) = record.as_object_mut().and_then(|all| all.shift_remove("kinesis")) {
        own.append(record.as_object_mut().expect("it had a member"));
        return own.into();
    }
    record
}

impl Record {
    /// Returns `None` if the record lacks its sequence number.
    pub fn new(id: Uuid, record: &Value) -> Option<Self> {
        let (kinesis, dynamodb) = (&record["kinesis"], &record["dynamodb"]);
        let sequence = kinesis["sequenceNumber"].as_str().or(dynamodb["SequenceNumber"].as_str())?;
        let secs = kinesis["approximateArrivalTimestamp"].as_f64().or(dynamodb["ApproximateCreationDateTime"].as_f64());
        let arrived_at = Timestamp((secs.unwrap_or_default() * 1e3).round() as u64);
        let mut key = kinesis.get("partitionKey").unwrap_or(&dynamodb["Keys"]).clone();
        key.sort_all_objects();
        let mut hasher = SipHasher13::new();
        hasher.write(key.to_string().as_bytes());
        let (sequence, json) = (Sequence(sequence.into()), record.to_string());
        Some(Self { id, sequence, key: hasher.finish(), arrived_at, steady_arrival: arrived_at, json })
    }

    /// Returns the text that a Kinesis record's `data` spells in base64.
    pub fn text_in(data: &str) -> Option<String> {
        String::from_utf8(STANDARD.decode(data).ok()?).ok()
    }

    /// A filter sees data that is a JSON object as that object, and any other in base64.
    pub(super) fn passes(record: &Value, filter: &Filter) -> bool {
        let mut seen = flattened(record.clone());
        match seen["data"].as_str().and_then(Self::text_in).as_deref().map(JsonBody::read) {
            Some(JsonBody::Whole(object)) => seen["data"] = object,
            // A record that doesn't pass is skipped, so one that we can't read in full passes.
            Some(JsonBody::Partial(_)) => return true,
            Some(JsonBody::NoObject) | None => {}
        }
        filter.matches(&seen)
    }

    fn value(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written from a value")
    }

    pub fn for_a_pipe(&self) -> String {
        flattened(self.value()).to_string()
    }

    /// Returns a message that stands for it where failures are worked out. Its group is its key, and its body its data.
    pub fn as_message(&self) -> Message {
        let data = self.value()["kinesis"]["data"].as_str().and_then(Self::text_in).unwrap_or_default();
        Message { id: self.id, group: Some(self.key.to_string().into()), ..Message::of_server(&data) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sequence_numbers_compare_as_numbers() {
        let [nine, ten, padded] = ["9", "10", "0010"].map(|digits| Sequence(digits.into()));
        assert!(nine < ten && nine < padded && ten == padded);
    }

    #[test]
    fn an_items_key_does_not_depend_on_the_order_of_its_attributes() {
        let key = |keys| {
            Record::new(Uuid::nil(), &json!({ "dynamodb": { "SequenceNumber": "1", "Keys": keys } })).unwrap().key
        };
        assert_eq!(
            key(json!({ "a": { "S": "1" }, "b": { "S": "2" } })),
            key(json!({ "b": { "S": "2" }, "a": { "S": "1" } }))
        );
        assert_ne!(key(json!({ "a": { "S": "1" } })), key(json!({ "a": { "S": "2" } })));
    }
}
