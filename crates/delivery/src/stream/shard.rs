//! Reads one shard into its buffer while its lanes deliver from there, and stores its checkpoint.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    Consumer, Count, Description, ReadError, Record, Sequence,
    buffer::{Buffer, Limits},
    checkpoint::{self, Checkpoint},
    cursor::{Cursor, Read},
    lane::Lane,
    reader::Reader,
    retry,
};
use crate::RETRY_AFTER;

/// Kinesis allows five reads of a shard a second.
const POLL_EVERY: Duration = Duration::from_millis(200);
/// An empty page that is known not to be the last is followed by the next after this long.
const SKIP_PAUSE: Duration = Duration::from_millis(20);
const PAGE: std::ops::RangeInclusive<usize> = 1000..=10_000;
const LONGEST_READ_WAIT: Duration = Duration::from_secs(5);
/// A backlog is read as fast as it comes, except for this long after a throttled read. Other readers share the limit.
const PACED_FOR: Duration = Duration::from_secs(60);
/// Throttling is a fault only once it has come this often in a row.
const THROTTLES: u32 = 5;
/// A record can be read within this time of its arrival. DynamoDB also rounds that down to the second.
const ARRIVAL_MARGIN: Duration = Duration::from_secs(1);

pub struct Shard {
    pub reader: Arc<Reader>,
    pub id: String,
    pub listing: watch::Receiver<Arc<Description>>,
    pub stop: CancellationToken,
    pub buffer: watch::Sender<Buffer>,
    checkpoint_name: String,
    /// Whoever has this lock stores what all lanes have done by then.
    stored: Mutex<Checkpoint>,
    /// This counts the writes that have begun. The other has the number of the last that is durable.
    writes_begun: AtomicU64,
    writes_done: AtomicU64,
}

/// Returns the shard's id once all of it is done, or `None` if it is stopped before that.
pub async fn run(
    reader: Arc<Reader>,
    id: String,
    listing: watch::Receiver<Arc<Description>>,
    stop: CancellationToken,
) -> Option<String> {
    let Consumer { kind, start, settings, batch_size, max_bytes, .. } = &reader.consumer;
    let (name, incarnation) = (checkpoint::name_of(*kind, start.id, &id), listing.borrow().incarnation.clone());
    let loaded = loop {
        match reader.engine.load_checkpoint(&name).await {
            Ok(loaded) => break loaded.filter(|it| it.incarnation == incarnation),
            Err(error) => reader.set_fault((id.clone(), None), Some(error.to_string())),
        }
        stop.run_until_cancelled(sleep(RETRY_AFTER)).await?;
    };
    let after = start.after.get(&id).filter(|_| start.incarnation == incarnation).cloned();
    let loaded = loaded.unwrap_or(Checkpoint { incarnation, after, ..Checkpoint::default() });
    // A shard has one window at a time, whose state goes from each batch to the next.
    let lanes = if settings.tumbling_secs > 0 || loaded.window.is_some() { 1 } else { settings.parallelism as usize };
    let limits =
        Limits { lanes, batch_size: *batch_size, max_bytes: *max_bytes, tumbling_secs: settings.tumbling_secs };
    let buffer = watch::Sender::new(Buffer::new(limits, loaded.clone()));
    let shard = Shard {
        reader,
        id,
        listing,
        stop,
        buffer,
        checkpoint_name: name,
        stored: loaded.into(),
        writes_begun: 0.into(),
        writes_done: 0.into(),
    };

    let delivering = join_all((0..lanes).map(|number| Lane { shard: &shard, number }.run()));
    tokio::join!(shard.read(limits), delivering);
    let is_finished = shard.store().await.is_some() && shard.stored.lock().await.is_finished;
    let mut status = shard.reader.status.lock();
    status.faults.retain(|(id, _), _| *id != shard.id);
    status.blocked.retain(|(id, _), _| *id != shard.id);
    is_finished.then(|| shard.id.clone())
}

impl Shard {
    /// Sleeps, and returns `None` if it is stopped meanwhile.
    pub async fn pause(&self, time: Duration) -> Option<()> {
        let clock = &self.reader.engine.node.clock;
        self.stop.run_until_cancelled(clock.sleep_until(Some(clock.steady() + time))).await
    }

    /// Returns once all that is done is durable, or `None` if it is stopped while the store fails.
    pub async fn store(&self) -> Option<()> {
        let begun_before = self.writes_begun.load(SeqCst);
        let (mut stored, mut has_failed) = (self.stored.lock().await, false);
        // A write that began during the wait has covered this lane too.
        if self.writes_done.load(SeqCst) > begun_before {
            return Some(());
        }
        loop {
            let number = self.writes_begun.fetch_add(1, SeqCst) + 1;
            let checkpoint = self.buffer.borrow().checkpoint();
            if checkpoint == *stored && !has_failed {
                return Some(());
            }
            let written = self.reader.engine.store_checkpoint(&self.checkpoint_name, &checkpoint).await;
            if has_failed || written.is_err() {
                let fault = written.as_ref().err().map(|error| format!("Its checkpoint can't be stored: {error}"));
                self.reader.set_fault((self.id.clone(), Some(usize::MAX)), fault);
            }
            if written.is_ok() {
                *stored = checkpoint;
                self.writes_done.store(number, SeqCst);
                return Some(());
            }
            has_failed = true;
            self.pause(RETRY_AFTER).await?;
        }
    }

    async fn read(&self, limits: Limits) -> Option<()> {
        let Reader { engine, consumer: Consumer { stream, role, role_arn, start, .. }, .. } = &*self.reader;
        let Checkpoint { incarnation, after, is_finished, .. } = self.stored.lock().await.clone();
        let not_before = start.not_before.filter(|_| start.incarnation == incarnation);
        let mut cursor = Cursor {
            engine,
            stream,
            incarnation: &incarnation,
            shard: &self.id,
            role_arn,
            after,
            may_jump_to: not_before,
            state: Default::default(),
        };
        let limit = (limits.batch_size * limits.lanes).clamp(*PAGE.start(), *PAGE.end());
        let (mut buffer, mut failures, mut has_ended) = (self.buffer.subscribe(), 0, is_finished);
        let mut throttled_at = None;
        while !has_ended {
            self.stop.run_until_cancelled(async { drop(buffer.wait_for(Buffer::wants_more).await) }).await?;
            // A shard that was closed before a read began has nothing after that read's last page.
            let listed_end: Option<Option<Sequence>> = self.listing.borrow().shard(&self.id).map(|it| it.end.clone());
            let (began, began_at, end) = (Instant::now(), engine.provider_time(), listed_end.clone().flatten());
            let ending = Read { records: Vec::new(), has_ended: true, is_at_end: true, is_behind: false };
            let read = match stream.check_reader(role) {
                Ok(()) if end.is_some() && cursor.after >= end => Ok(ending),
                Ok(()) => match self.stop.run_until_cancelled(cursor.read(limit)).await? {
                    Err(ReadError::Missing(_)) if listed_end.is_none() => Ok(ending),
                    read => read,
                },
                Err(denied) => Err(ReadError::Other(denied)),
            };
            let Read { records, has_ended: is_last, is_at_end, is_behind } = match read {
                Ok(read) => read,
                Err(error) => {
                    failures += 1;
                    throttled_at = matches!(error, ReadError::Throttled(_)).then(Instant::now).or(throttled_at);
                    self.recover(error, failures).await?;
                    continue;
                }
            };
            failures = 0;
            self.reader.set_fault((self.id.clone(), None), None);
            let (count, is_closed) = (records.len(), end.is_some());
            has_ended = is_last || is_closed && is_at_end && count == 0;
            let records = self.wanted(records, |record| not_before.is_none_or(|time| record.arrived_at >= time));
            self.buffer.send_modify(|buffer| {
                records.into_iter().for_each(|(record, is_wanted)| buffer.push(record, is_wanted));
                buffer.has_ended = has_ended;
                if is_at_end {
                    buffer.read_until = began_at - ARRIVAL_MARGIN;
                }
            });
            // No lane moves the checkpoint past records that were all filtered out.
            if count > 0 && self.buffer.borrow().is_empty() {
                self.store().await?;
            }
            let is_idle = is_at_end || count == 0 && !is_closed && !is_behind;
            let is_paced = throttled_at.is_some_and(|at: Instant| at.elapsed() < PACED_FOR);
            let pause = if is_idle || is_paced { POLL_EVERY } else { SKIP_PAUSE * u32::from(count == 0) };
            if !has_ended && !pause.is_zero() {
                self.stop.run_until_cancelled(sleep_until(began + pause)).await?;
            }
        }
        Some(())
    }

    /// Tells of each record whether it is to be delivered.
    fn wanted(&self, read: Vec<(Record, serde_json::Value)>, is_new: impl Fn(&Record) -> bool) -> Vec<(Record, bool)> {
        let Consumer { filter, target, .. } = &self.reader.consumer;
        let new = read.iter().filter(|(record, _)| is_new(record)).count();
        let judged = Vec::from_iter(read.into_iter().map(|(record, value)| {
            let is_wanted = is_new(&record) && filter.as_ref().is_none_or(|filter| Record::passes(&value, filter));
            (record, is_wanted)
        }));
        target.count(Count::Read, new);
        target.count(Count::FilteredOut, new - judged.iter().filter(|(_, is_wanted)| *is_wanted).count());
        judged
    }

    /// Waits before the next read, after so many have failed in a row.
    async fn recover(&self, error: ReadError, failures: u32) -> Option<()> {
        let fault = match error {
            ReadError::ExpiredIterator if failures == 1 => return Some(()),
            ReadError::ExpiredIterator => Some("Its iterators expire before they can be used.".into()),
            ReadError::Trimmed => {
                self.reader
                    .warn(&format!("goes on at the oldest record of {}, since its place there has expired", self.id));
                None
            }
            ReadError::Throttled(why) => Some(why).filter(|_| failures >= THROTTLES),
            ReadError::TooLarge(why) | ReadError::Other(why) => {
                self.reader.list_now.notify_one();
                Some(why)
            }
            // The stream may come back as a new one, in which this shard's place means nothing. Only a listing can tell.
            ReadError::Missing(why) => {
                self.reader.set_fault((self.id.clone(), None), Some(why));
                let mut listing = self.listing.clone();
                listing.mark_unchanged();
                self.reader.list_now.notify_one();
                return self.stop.run_until_cancelled(listing.changed()).await?.ok();
            }
        };
        self.reader.set_fault((self.id.clone(), None), fault);
        self.pause(retry::wait_after(failures + 1).min(LONGEST_READ_WAIT)).await
    }
}
