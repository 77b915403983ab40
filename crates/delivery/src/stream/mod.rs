//! A stream as a source. Its records can't be deleted one by one, so each shard has a checkpoint, and a record that fails
//! blocks those behind it until it is given up.
//!
//! - `provider`, `record`: the server that has the stream, and what it gives.
//! - `start`, `cursor`: where a new consumer begins, and how a shard is read from there.
//! - `reader`: runs one consumer, and starts each shard once its parents have ended.
//! - `shard`: reads one shard into its `buffer`, and stores its `checkpoint`.
//! - `lane`: delivers the records of some of a shard's keys, one `batch` at a time, by the rules in `retry`.
//! - `give_up`: keeps what has failed for good, and takes it to its consumer again after a redrive.
//! - `status`: what holds a consumer up.

mod batch;
mod buffer;
mod checkpoint;
mod cursor;
mod give_up;
mod lane;
mod provider;
mod reader;
mod record;
mod retry;
mod shard;
mod start;
mod status;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use auth::Caller;
use event_pattern::Filter;
use parking_lot::Mutex;
use queue::{Draft, history::Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use self::{
    batch::{Batch, Kept},
    give_up::{Condition, GivenUp},
    provider::{Description, Page, Position, Provider, ReadError, ShardInfo, StreamArn},
    record::{Record, Sequence},
    start::{Start, StartingPosition},
    status::{Blocked, Status},
};
use crate::Route;

/// AWS's mappings and pipes take this many records at a time, unless they say otherwise.
pub const DEFAULT_BATCH_SIZE: u32 = 100;

/// The settings that only a stream's consumer has. They are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// This many batches of one shard run at once, each with keys of its own.
    pub parallelism: u32,
    pub bisects: bool,
    pub max_retries: Option<u32>,
    pub max_age_secs: Option<u32>,
    /// This is 0 without tumbling windows.
    pub tumbling_secs: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { parallelism: 1, bisects: false, max_retries: None, max_age_secs: None, tumbling_secs: 0 }
    }
}

impl Settings {
    /// Tells whether a batch that fails is retried for as long as its stream keeps it.
    pub fn is_unlimited(&self) -> bool {
        self.max_retries.is_none() && self.max_age_secs.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Mapping,
    Pipe,
}

/// A mapping or a pipe, for as long as its settings stay the same.
pub struct Consumer {
    pub kind: Kind,
    /// This is the ARN of the mapping's function, or of the pipe.
    pub arn: String,
    pub stream: StreamArn,
    pub start: Start,
    pub role: Caller,
    pub role_arn: String,
    pub batch_size: usize,
    /// A batch's event has at most this many bytes.
    pub max_bytes: usize,
    /// A batch that is not full waits this long for more.
    pub window: Duration,
    pub settings: Settings,
    pub filter: Option<Filter>,
    /// What is given up is reported along this route.
    pub on_failure: Option<Route>,
    pub target: Box<dyn Target>,
}

#[async_trait]
pub trait Target: Send + Sync {
    /// Makes one attempt. The error says why none could be made, which is no fault of the records. Once `stop` is
    /// cancelled, it need not wait for room any longer.
    async fn deliver(&self, batch: &Batch<'_>, stop: &CancellationToken) -> Result<Attempted, String>;

    /// Returns what its destination for failures is sent.
    fn report(&self, given_up: &GivenUp) -> Draft;

    fn count(&self, _: Count, _records: usize) {}
}

#[derive(Default)]
pub struct Attempted {
    /// Each comes with its record's index in the batch, and the lowest is first. A batch without records fails at index 0.
    pub failures: Vec<(usize, Failure)>,
    /// The function has listed these failures, and its mapping passes over such a list.
    pub are_failures_ignored: bool,
    /// The target has each record that has not failed, also those after one that has.
    pub has_taken_the_others: bool,
    /// This is the new state of a tumbling window, as JSON.
    pub state: Option<String>,
    pub request_id: Uuid,
    /// A report has this as its `responseContext`.
    pub response: Option<Value>,
}

/// What has happened to records outside a target.
pub enum Count {
    Read,
    FilteredOut,
    GivenUp,
    Reported,
}

#[derive(Default)]
pub(crate) struct Streams {
    provider: OnceLock<Arc<dyn Provider>>,
    /// The key is the id of the consumer's [`Start`].
    readers: Mutex<HashMap<Uuid, Arc<reader::Reader>>>,
}
