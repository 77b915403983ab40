//! What holds a running consumer up. It is kept in memory, for the doctor and for the consumer's own API.

use std::collections::BTreeMap;

use base::Timestamp;
use uuid::Uuid;

use super::{Kind, Sequence, StreamArn};
use crate::Engine;

/// This is a shard, with the number of one of its lanes unless it is about reading. The stream as a whole has no shard.
pub(super) type Place = (String, Option<usize>);

#[derive(Clone)]
pub struct Status {
    pub kind: Kind,
    /// This is the ARN of the mapping's function, or of the pipe.
    pub arn: String,
    pub stream: StreamArn,
    pub has_delivered: bool,
    pub(super) faults: BTreeMap<Place, String>,
    pub(super) blocked: BTreeMap<Place, Blocked>,
}

/// A batch that has failed, and is being retried.
#[derive(Clone)]
pub struct Blocked {
    pub shard: String,
    /// This is the record at fault or, if that is not known, the first of the batch. The end of a window has none.
    pub sequence: Option<Sequence>,
    /// The fault lies with one of this many records.
    pub suspects: usize,
    pub attempts: u32,
    pub since: Timestamp,
    pub error: String,
}

impl Status {
    /// Says why it can't read or deliver, if that is so through no fault of a record.
    pub fn fault(&self) -> Option<&str> {
        self.faults.values().next().map(String::as_str)
    }

    pub fn blocked(&self) -> impl Iterator<Item = &Blocked> {
        self.blocked.values()
    }
}

impl Engine {
    /// Takes the id of a consumer's start.
    pub fn stream_status(&self, id: Uuid) -> Option<Status> {
        self.streams.readers.lock().get(&id).map(|reader| reader.status.lock().clone())
    }

    pub fn stream_statuses(&self) -> Vec<Status> {
        let mut all = Vec::from_iter(self.streams.readers.lock().values().map(|reader| reader.status.lock().clone()));
        all.sort_by(|a, b| (&a.arn, a.stream.as_str()).cmp(&(&b.arn, b.stream.as_str())));
        all
    }
}
