//! Delivers the records of some of a shard's keys, one batch at a time. The next begins only once the checkpoint of the
//! last is durable, so a crash repeats at most one batch of each lane.

use std::{sync::Arc, time::Duration};

use base::counted;
use queue::history::{BatchRole, Failure, FailureKind};

use super::{
    Attempted, Batch, Blocked, Condition, Consumer, Count, GivenUp, Record,
    batch::{ENVELOPE_BYTES, MAX_STATE_BYTES, Window},
    buffer::Work,
    give_up::TOO_LARGE,
    reader::Reader,
    retry::{Failed, Next, is_expiring},
    shard::Shard,
    status::Place,
};
use crate::{RETRY_AFTER, UNREPORTED_WAIT};

#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub shard: &'a Shard,
    pub number: usize,
}

/// Records that are delivered together: a batch, or what a split or a partial failure has left of one.
#[derive(Default)]
struct Part<'a> {
    /// The end of a window has none.
    records: &'a [Arc<Record>],
    /// These are the attempts that count toward the limit on retries.
    counted: u32,
    invocations: u32,
    last: Attempted,
    ends_early: bool,
}

impl Part<'_> {
    /// Drops its first records, and their failures.
    fn advance(&mut self, count: usize) {
        self.records = &self.records[count..];
        self.last.failures.retain_mut(|(at, _)| at.checked_sub(count).map(|later| *at = later).is_some());
    }
}

/// Each of its steps returns `None` once the lane is to stop.
impl<'a> Lane<'a> {
    pub async fn run(self) -> Option<()> {
        loop {
            match self.shard.stop.run_until_cancelled(self.next_work()).await? {
                Work::Batch(records) => self.deliver(&records).await?,
                Work::EndWindow => self.end_window(false).await?,
                _ => return None,
            }
        }
    }

    fn reader(self) -> &'a Reader {
        &self.shard.reader
    }

    fn place(self) -> Place {
        (self.shard.id.clone(), Some(self.number))
    }

    async fn next_work(self) -> Work {
        let (clock, window) = (&self.reader().engine.node.clock, self.reader().consumer.window);
        let (mut buffer, mut due_at) = (self.shard.buffer.subscribe(), None);
        loop {
            let is_due = window.is_zero() || due_at.is_some_and(|due_at| clock.steady() >= due_at);
            match buffer.borrow_and_update().next(self.number, is_due) {
                Work::Nothing => {}
                Work::Gathering => due_at = due_at.or(Some(clock.steady() + window)),
                work => return work,
            }
            tokio::select! {
                _ = buffer.changed() => {}
                () = clock.sleep_until(due_at) => {}
            }
        }
    }

    async fn deliver(self, records: &[Arc<Record>]) -> Option<()> {
        let mut parts = vec![Part { records, ..Part::default() }];
        while let Some(part) = parts.pop() {
            parts.extend(self.finish(part).await?.into_iter().rev());
            if self.shard.buffer.borrow().window.as_ref().is_some_and(|it| it.state.len() > MAX_STATE_BYTES) {
                self.end_window(true).await?;
            }
        }
        Some(())
    }

    async fn end_window(self, ends_early: bool) -> Option<()> {
        self.finish(Part { ends_early, ..Part::default() }).await?;
        self.shard.buffer.send_modify(|buffer| buffer.window = None);
        self.shard.store().await
    }

    fn batch<'p>(self, records: &'p [Arc<Record>], ends_early: bool) -> Batch<'p>
    where
        'a: 'p,
    {
        let window = self.shard.buffer.borrow().window_for(records.first().map(|it| it.arrived_at).unwrap_or_default());
        Batch { stream: &self.reader().consumer.stream, shard: &self.shard.id, records, window, ends_early }
    }

    fn age_of(self, record: &Record) -> Duration {
        self.reader().engine.node.clock.steady().since(record.steady_arrival)
    }

    /// Tries a part until it has succeeded or is given up, or returns the parts into which it is split.
    async fn finish<'p>(self, mut part: Part<'p>) -> Option<Vec<Part<'p>>> {
        let (reader @ Reader { engine, consumer, .. }, stop) = (self.reader(), &self.shard.stop);
        let is_window_end = part.records.is_empty();
        loop {
            if stop.is_cancelled() {
                return None;
            }
            self.give_up_unfit(&mut part).await?;
            if part.records.is_empty() && !is_window_end {
                break;
            }
            let (batch, hold) = (self.batch(part.records, part.ends_early), engine.node.clock.hold());
            let attempt = consumer.target.deliver(&batch, stop).await;
            reader.set_fault(self.place(), attempt.as_ref().err().filter(|_| !stop.is_cancelled()).cloned());
            let Ok(attempt) = attempt else {
                drop(hold);
                self.shard.pause(RETRY_AFTER).await?;
                continue;
            };
            (part.last, part.invocations) = (attempt, part.invocations.saturating_add(1));
            if part.last.are_failures_ignored {
                self.keep(&batch, &std::mem::take(&mut part.last.failures), part.invocations).await?;
            }
            let first_failed = part.last.failures.first().map(|(at, _)| *at);
            let succeeded = first_failed.unwrap_or(part.records.len());
            let window_end = batch.window.as_ref().map(|window| window.end).unwrap_or_default();
            if succeeded > 0 {
                let window = batch.window.zip(part.last.state.take()).map(|(it, state)| Window { state, ..it });
                reader.status.lock().has_delivered = true;
                self.done(succeeded, window).await?;
                part.advance(succeeded);
            }
            if first_failed.is_none() {
                break;
            }
            let age = part.records.first().map_or(engine.provider_time().since(window_end), |it| self.age_of(it));
            let (records, retention) = (part.records.len(), self.shard.listing.borrow().retention);
            let failed = Failed { records, has_advanced: succeeded > 0, counted: part.counted, age, retention };
            match failed.next(&consumer.settings) {
                Next::Split(size) => {
                    let halves = part.records.chunks(size);
                    return Some(halves.map(|records| Part { records, ..Part::default() }).collect());
                }
                Next::GiveUp(condition) => {
                    // Only the records that are about to expire go for their age, and the others are tried again.
                    let goes = |it: &&Arc<Record>| {
                        condition != Condition::RecordAgeExceeded || is_expiring(self.age_of(it), retention)
                    };
                    let count = part.records.iter().take_while(goes).count();
                    self.give_up(&mut part, count, condition).await?;
                    if part.records.is_empty() {
                        break;
                    }
                    part = Part { records: part.records, ..Part::default() };
                }
                Next::Retry(wait) => {
                    part.counted = part.counted.saturating_add(1);
                    self.note_blocked(&part);
                    drop(hold);
                    let max_age = consumer.settings.max_age_secs.filter(|_| !is_window_end);
                    let left = max_age.map(|secs| Duration::from_secs(secs.into()).saturating_sub(age));
                    self.shard.pause(left.map_or(wait, |left| left.min(wait))).await?;
                }
            }
        }
        reader.status.lock().blocked.remove(&self.place());
        Some(Vec::new())
    }

    /// Moves the checkpoint past the lane's first records, together with their window's new state.
    async fn done(self, count: usize, window: Option<Window>) -> Option<()> {
        self.shard.buffer.send_modify(|buffer| {
            buffer.done(self.number, count);
            buffer.window = window.or(buffer.window.take());
        });
        self.shard.store().await
    }

    /// Gives up the first records if they are too old, or too large for any event.
    async fn give_up_unfit(self, part: &mut Part<'_>) -> Option<()> {
        let Consumer { settings, max_bytes, .. } = &self.reader().consumer;
        let is_too_old =
            |it: &&Arc<Record>| settings.max_age_secs.is_some_and(|most| self.age_of(it).as_secs() >= most.into());
        let old = part.records.iter().take_while(is_too_old).count();
        if old > 0 {
            self.give_up(part, old, Condition::RecordAgeExceeded).await?;
        }
        if part.records.first().is_some_and(|first| first.json.len() + ENVELOPE_BYTES > *max_bytes) {
            self.give_up(part, 1, Condition::MaximumPayloadSizeExceeded).await?;
        }
        Some(())
    }

    /// Keeps the part's first records, tells the destination for failures, and only then moves the checkpoint.
    async fn give_up(self, part: &mut Part<'_>, count: usize, condition: Condition) -> Option<()> {
        let reader @ Reader { consumer, .. } = self.reader();
        let batch = self.batch(&part.records[..count], part.ends_early);
        let Attempted { failures, has_taken_the_others, .. } = &part.last;
        let is_missing = |at: &usize| !has_taken_the_others || failures.binary_search_by_key(at, |(at, _)| *at).is_ok();
        let failures =
            Vec::from_iter((0..count.max(1)).filter(is_missing).map(|at| (at, failure_at(part, at, condition))));
        self.keep(&batch, &failures, part.invocations).await?;
        let given_up = GivenUp { batch: &batch, condition, invocations: part.invocations, last: &part.last };
        while let Err(error) = reader.report(&given_up).await {
            self.wait_for_the_store(&error).await?;
        }
        reader.set_fault(self.place(), None);
        consumer.target.count(Count::GivenUp, count);
        self.done(count, None).await?;
        part.advance(count);
        Some(())
    }

    async fn keep(self, batch: &Batch<'_>, failures: &[(usize, Failure)], attempts: u32) -> Option<()> {
        while let Err(error) = self.reader().keep(batch, failures, attempts).await {
            self.wait_for_the_store(&error).await?;
        }
        self.reader().set_fault(self.place(), None);
        Some(())
    }

    async fn wait_for_the_store(self, error: &broker::Error) -> Option<()> {
        self.reader().set_fault(self.place(), Some(format!("What it gives up can't be kept: {error}")));
        self.shard.pause(UNREPORTED_WAIT).await
    }

    fn note_blocked(self, Part { records, counted: attempts, last, .. }: &Part) {
        let is_own = |failure: &Failure| failure.invocation.as_ref().is_none_or(|it| it.role == BatchRole::Own);
        let own = last.failures.iter().find(|(_, failure)| is_own(failure));
        let (at, failure) = own.unwrap_or(&last.failures[0]);
        let error = Some(failure.error()).filter(|it| !it.is_empty()).unwrap_or_else(|| failure.what_happened());
        let (reader, shard) = (self.reader(), self.shard.id.clone());
        reader.warn(&format!("is retrying {} of {shard}: {error:?}", counted(records.len(), "record")));
        let blocked = &mut reader.status.lock().blocked;
        let before = blocked.get(&self.place()).filter(|_| *attempts > 1);
        let since = before.map_or_else(|| reader.engine.node.clock.now(), |before| before.since);
        let (sequence, suspects) = (records.get(*at).map(|it| it.sequence.clone()), own.map_or(records.len(), |_| 1));
        blocked.insert(self.place(), Blocked { shard, sequence, suspects, attempts: *attempts, since, error });
    }
}

/// Returns why one record is given up. One that the function did not list goes with the first that it did.
fn failure_at(
    Part { records, last: Attempted { failures, .. }, .. }: &Part,
    at: usize,
    condition: Condition,
) -> Failure {
    match (failures.binary_search_by_key(&at, |(at, _)| *at), failures.first()) {
        (Ok(own), _) => failures[own].1.clone(),
        (_, Some((first, failure))) => {
            let mut failure = failure.clone();
            failure.invocation.iter_mut().for_each(|it| it.role = BatchRole::Bystander(records[*first].id));
            failure
        }
        _ if condition == Condition::RecordAgeExceeded => {
            Failure::saying(FailureKind::TooOld, "The record is older than MaximumRecordAgeInSeconds.")
        }
        _ => Failure::saying(FailureKind::NotInvoked, TOO_LARGE),
    }
}
