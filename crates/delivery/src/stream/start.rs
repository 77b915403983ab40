//! Where a new consumer begins. That is settled when it is created, so that no record after its creation is skipped,
//! however late its first read comes.

use std::{collections::BTreeMap, time::Duration};

use auth::Caller;
use base::{Error, Result, Timestamp};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use super::{Sequence, StreamArn, cursor::Cursor};
use crate::Engine;

/// A creation looks this long for the shards' last records.
const SEARCH_TIME: Duration = Duration::from_secs(10);
const SHARDS_AT_ONCE: usize = 16;
const PAGE: usize = 1000;
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// A provider's clock may be this far behind ours, or round its times down by this much.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum StartingPosition {
    #[default]
    TrimHorizon,
    Latest,
    At(Timestamp),
}

impl StartingPosition {
    /// Takes AWS's name for a position, and the `StartingPositionTimestamp`.
    pub fn new(name: &str, time: Option<Timestamp>, stream: &StreamArn) -> Result<Self> {
        match (name, time) {
            ("TRIM_HORIZON", None) => Ok(Self::TrimHorizon),
            ("LATEST", None) => Ok(Self::Latest),
            ("AT_TIMESTAMP", _) if !stream.is_kinesis() => {
                Err(Error::invalid("Unsupported starting position for arn type: a table's stream has no AT_TIMESTAMP."))
            }
            ("AT_TIMESTAMP", Some(time)) => Ok(Self::At(time)),
            _ => Err(Error::invalid(
                "A StartingPositionTimestamp goes with the StartingPosition AT_TIMESTAMP, and only with it.",
            )),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// The consumer's checkpoints are stored under this.
    pub id: Uuid,
    pub position: StartingPosition,
    /// The rest holds only for this incarnation of the stream. A later one is read from its first record.
    pub(super) incarnation: String,
    /// This has each shard's last record before the start.
    pub(super) after: BTreeMap<String, Sequence>,
    pub(super) not_before: Option<Timestamp>,
}

impl Start {
    /// Returns a start that is yet to be [found](Engine::find_start).
    pub fn new(position: StartingPosition) -> Self {
        Self { position, ..Self::default() }
    }
}

/// Reads to the shard's end. Tells whether the cursor's last record is then the shard's.
async fn reach_end(cursor: &mut Cursor<'_>) -> bool {
    loop {
        match cursor.read(PAGE).await {
            Ok(read) if read.has_ended || read.is_at_end => return !cursor.state.has_jumped,
            Ok(_) => {}
            Err(_) => sleep(RETRY_AFTER).await,
        }
    }
}

impl Engine {
    /// Checks that the stream is there and that the role may read it.
    pub async fn find_start(&self, role: &Caller, stream: &StreamArn, start: &mut Start) -> Result<()> {
        let provider = self.stream_provider();
        provider.check(stream).map_err(|error| Error::invalid(error.to_string()))?;
        stream.check_reader(role).map_err(Error::Invalid)?;
        let description = provider.describe(stream).await.map_err(|error| match error {
            Error::NotFound(_) => Error::invalid(format!("Stream not found: {}", stream.as_str())),
            other => other,
        })?;
        (start.id, start.incarnation) = (cluster::new_id(), description.incarnation.clone());
        match start.position {
            StartingPosition::TrimHorizon => return Ok(()),
            StartingPosition::At(time) => {
                start.not_before = Some(time);
                return Ok(());
            }
            StartingPosition::Latest => {}
        }
        let (now, deadline) = (self.provider_time(), Instant::now() + SEARCH_TIME);
        let mut searches = Vec::new();
        for shard in &description.shards {
            let mut cursor = Cursor {
                engine: self,
                stream,
                incarnation: &description.incarnation,
                shard: &shard.id,
                role_arn: "",
                after: shard.end.clone(),
                may_jump_to: Some(now - CLOCK_MARGIN),
                state: Default::default(),
            };
            searches.push(async move {
                let is_exact = shard.end.is_some() || timeout_at(deadline, reach_end(&mut cursor)).await == Ok(true);
                (shard.id.clone(), cursor.after, is_exact)
            });
        }
        for (shard, last, is_exact) in stream::iter(searches).buffer_unordered(SHARDS_AT_ONCE).collect::<Vec<_>>().await
        {
            start.after.extend(last.map(|last| (shard, last)));
            start.not_before = start.not_before.or((!is_exact).then(|| now - CLOCK_MARGIN));
        }
        Ok(())
    }
}
