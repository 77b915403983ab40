//! The records of one attempt, and the event that they make. What is given up is kept as such an event.

use std::sync::Arc;

use base::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use uuid::Uuid;

use super::{Record, StreamArn};

/// A tumbling window whose state grows beyond this is ended early.
pub const MAX_STATE_BYTES: usize = 1 << 20;
/// An event has no more than this beside its records and its state.
pub(super) const ENVELOPE_BYTES: usize = 1 << 10;

/// A tumbling window that has begun. Its times are by the provider's clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
    /// This is JSON, as the function last returned it.
    pub state: String,
}

impl Window {
    pub fn around(time: Timestamp, secs: u32) -> Self {
        let length = u64::from(secs) * 1000;
        let start = time.0 - time.0 % length;
        Self { start: Timestamp(start), end: Timestamp(start + length), state: "{}".into() }
    }
}

pub struct Batch<'a> {
    pub stream: &'a StreamArn,
    pub shard: &'a str,
    /// Only the last invocation of a window has none.
    pub records: &'a [Arc<Record>],
    pub window: Option<Window>,
    pub ends_early: bool,
}

impl Batch<'_> {
    /// Tells whether the function must return a window's state.
    pub fn needs_state(&self) -> bool {
        self.window.is_some() && !self.records.is_empty()
    }

    /// Returns what a pipe's first function gets, unless the pipe has an input template.
    pub fn event_of_a_pipe(&self) -> String {
        format!("[{}]", Vec::from_iter(self.records.iter().map(|record| record.for_a_pipe())).join(","))
    }

    pub fn event(&self) -> String {
        let records = Vec::from_iter(self.records.iter().map(|record| &*record.json)).join(",");
        let Some(Window { start, end, state }) = &self.window else { return format!(r#"{{"Records":[{records}]}}"#) };
        let rest = json!({
            "window": { "start": start.calendar().to_string(), "end": end.calendar().to_string() },
            "shardId": self.shard,
            "eventSourceARN": self.stream.as_str(),
            "isFinalInvokeForWindow": self.records.is_empty(),
            "isWindowTerminatedEarly": self.ends_early,
        });
        format!(r#"{{"Records":[{records}],"state":{state},{}"#, &rest.to_string()["{".len()..])
    }
}

/// A batch as it is read back from its event, which a redrive may have edited.
pub struct Kept {
    shard: String,
    records: Vec<Arc<Record>>,
    window: Option<Window>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "Records")]
    records: Vec<Value>,
    window: Option<Value>,
    state: Option<Box<RawValue>>,
    #[serde(rename = "shardId", default)]
    shard: String,
}

impl Kept {
    /// Its records get the id of the message that holds them.
    pub fn read(event: &[u8], id: Uuid) -> Option<Self> {
        let Event { records, window, state, shard } = serde_json::from_slice(event).ok()?;
        let records = records.iter().map(|record| Record::new(id, record).map(Arc::new)).collect::<Option<Vec<_>>>()?;
        let time = |text: &Value| text.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok();
        let window = match window {
            Some(times) => Some(Window {
                start: Timestamp(time(&times["start"])?),
                end: Timestamp(time(&times["end"])?),
                state: state?.get().into(),
            }),
            None => None,
        };
        (!records.is_empty() || window.is_some()).then_some(Self { shard, records, window })
    }

    pub fn batch<'a>(&'a self, stream: &'a StreamArn) -> Batch<'a> {
        Batch { stream, shard: &self.shard, records: &self.records, window: self.window.clone(), ends_early: false }
    }
}
