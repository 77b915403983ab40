//! Reads one shard page by page. It gets a new iterator whenever it has lost its own.

use std::time::Duration;

use base::Timestamp;
use queue::EventSource;
use serde_json::Value;

use super::{Position, ReadError, Record, Sequence, StreamArn};
use crate::Engine;

/// kinesalite never answers a request for a time after its last record.
const JUMP_TIME: Duration = Duration::from_secs(2);

/// DynamoDB does not say when a shard has no more, so this many empty pages in a row stand for that.
const EMPTY_PAGES: usize = 25;
/// After a page that was too large, pages grow again while they have less than this.
const SMALL_PAGE_BYTES: usize = 4 << 20;

pub struct Cursor<'a> {
    pub engine: &'a Engine,
    pub stream: &'a StreamArn,
    pub incarnation: &'a str,
    pub shard: &'a str,
    pub role_arn: &'a str,
    /// This is the last record that it has read.
    pub after: Option<Sequence>,
    /// It may pass over the records before this time, without reading them.
    pub may_jump_to: Option<Timestamp>,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    iterator: Option<String>,
    is_trimmed: bool,
    empty_pages: usize,
    /// A page has at most this many records, since one was too large.
    most: Option<usize>,
    pub has_jumped: bool,
}

pub struct Read {
    pub records: Vec<(Record, Value)>,
    pub has_ended: bool,
    /// The shard has no later record for now.
    pub is_at_end: bool,
    /// Kinesis says that it has more.
    pub is_behind: bool,
}

impl Cursor<'_> {
    async fn iterator(&self, position: Position<'_>) -> Result<String, ReadError> {
        self.engine.stream_provider().iterator(self.stream, self.incarnation, self.shard, position).await
    }

    pub async fn read(&mut self, limit: usize) -> Result<Read, ReadError> {
        loop {
            let limit = self.state.most.map_or(limit, |most| most.min(limit));
            let read = self.read_page(limit).await;
            match &read {
                Err(ReadError::TooLarge(_)) if limit > 1 => {
                    self.state.most = Some(limit.div_ceil(8));
                    continue;
                }
                Err(ReadError::Trimmed) => self.state.is_trimmed = true,
                Ok(Read { records, .. }) if records.len() == limit => {
                    let bytes: usize = records.iter().map(|(record, _)| record.json.len()).sum();
                    self.state.most =
                        self.state.most.map(|most| if bytes < SMALL_PAGE_BYTES { 2 * limit } else { most });
                }
                _ => {}
            }
            return read;
        }
    }

    async fn read_page(&mut self, limit: usize) -> Result<Read, ReadError> {
        let Self { engine, stream, shard, role_arn, .. } = *self;
        let iterator = match self.state.iterator.take() {
            Some(iterator) => iterator,
            None => {
                let after = self.after.as_ref().filter(|_| !self.state.is_trimmed);
                self.iterator(after.map_or(Position::Oldest, Position::After)).await?
            }
        };
        let page = engine.stream_provider().read(stream, shard, role_arn, &iterator, limit).await;
        let page = page.inspect_err(|error| {
            self.state.iterator = matches!(error, ReadError::Throttled(_)).then_some(iterator);
        })?;
        let (now, steady, mut records) = (engine.provider_time(), engine.node.clock.steady(), Vec::new());
        for value in page.records {
            let record = Record::new(engine.new_event_id(EventSource::Stream, stream.as_str()), &value);
            let mut record = record.ok_or_else(|| ReadError::Other("A record has no sequence number.".into()))?;
            if record.arrived_at == Timestamp::default() {
                record.arrived_at = now;
            }
            record.steady_arrival = steady - now.since(record.arrived_at);
            records.extend((Some(&record.sequence) > self.after.as_ref()).then_some((record, value)));
        }
        let has_ended = page.next.is_none();
        self.state.iterator = page.next;
        if let Some((last, _)) = records.last() {
            (self.after, self.state.is_trimmed) = (Some(last.sequence.clone()), false);
            if page.is_caught_up == Some(false) && !has_ended {
                self.jump_from(last.arrived_at).await;
            }
        }
        self.state.empty_pages = if records.is_empty() { self.state.empty_pages + 1 } else { 0 };
        let is_at_end =
            page.is_caught_up.map_or(self.state.empty_pages >= EMPTY_PAGES, |it| it && records.len() < limit);
        Ok(Read { records, has_ended, is_at_end, is_behind: page.is_caught_up == Some(false) })
    }

    /// Where a jump fails, reading on gives the same records, only later.
    async fn jump_from(&mut self, reached: Timestamp) {
        let Some(time) = self.may_jump_to.take().filter(|&time| reached < time) else { return };
        if let Ok(Ok(iterator)) = tokio::time::timeout(JUMP_TIME, self.iterator(Position::At(time))).await {
            (self.state.iterator, self.state.has_jumped) = (Some(iterator), true);
        }
    }
}
