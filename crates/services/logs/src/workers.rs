//! Writes new lines to the store, and deletes those that are too old or too many.

use std::{
    collections::BinaryHeap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{FutureExt, future::try_join_all};
use parking_lot::Mutex;
use storage::{Space, StoreError};
use tokio::{sync::Notify, time::Instant};

use crate::{
    Logs,
    definitions::{
        GroupKey,
        group::{self, Group, Tail, Write},
        journal,
    },
};

const WRITE_DELAY: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);
const MAX_BYTES_ON_A_FULL_DISK: usize = 4 << 20;
/// A start reads the whole journal, so it has limits on its blobs and its bytes.
const MAX_JOURNAL: (usize, usize) = (900, 16 << 20);
const DELETES_AT_ONCE: usize = 16;

/// What the store has of the journal.
#[derive(Default)]
pub struct Journal {
    blobs: Vec<u64>,
    bytes: usize,
    next: u64,
    /// It is emptied after an hour, so that no line outlasts its retention there. One from before a start has no time.
    begun_at: Option<Instant>,
}

impl Logs {
    /// Reads back the lines that only the journal has.
    pub(crate) async fn restore_journal(&self) -> Result<(), StoreError> {
        let (blobs, mut state) = (self.node.store.blobs(), self.journal.lock().await);
        for number in blobs.list(journal::PREFIX).await?.iter().filter_map(|(name, _)| journal::parse_blob(name)) {
            // A damaged blob must not keep the server from starting.
            let blob = match blobs.get_whole(&journal::blob(number)).await {
                Err(StoreError::Damaged(_)) => None,
                blob => blob?,
            };
            journal::decode(blob.unwrap_or_default()).for_each(|(key, tail)| self.group(key).lock().restore_tail(tail));
            state.blobs.push(number);
            state.next = number + 1;
        }
        Ok(())
    }

    /// Writes what is new and deletes what is too old. What fails stays in memory for the next time.
    pub async fn flush(&self) {
        let mut journal = self.journal.lock().await;
        let disk_bytes = self.node.store.disk().map(|disk| disk.used_bytes + disk.free_bytes);
        let budget = match self.node.store.space() {
            Space::Plenty => self.space.bytes(disk_bytes) as usize,
            _ => MAX_BYTES_ON_A_FULL_DISK,
        };
        self.drop_old_lines(budget);
        let is_old = journal.begun_at.is_none_or(|at| at.elapsed() > PRUNE_EVERY);
        let is_large = journal.blobs.len() >= MAX_JOURNAL.0 || journal.bytes > MAX_JOURNAL.1.min(budget / 8);
        let written = async {
            if is_old || is_large {
                self.checkpoint(&mut journal).await?;
            }
            self.append_to_journal(&mut journal).await
        };
        match written.await {
            Ok(()) | Err(StoreError::Full) => {}
            Err(error) => tracing::warn!("cannot write the logs: {error}"),
        }
        self.groups.lock().retain(|_, group| Arc::strong_count(group) > 1 || !group.lock().is_empty());
    }

    fn drop_old_lines(&self, budget: usize) {
        let (groups, clock) = (self.groups.lock().clone(), &self.node.clock);
        for (key, group) in &groups {
            self.max_age(key).inspect(|&max_age| group.lock().expire(clock.steady(), &clock.timeline(), max_age));
        }
        shrink(&Vec::from_iter(groups.values().map(|group| &**group)), budget);
    }

    /// Stores the complete segments, and adds one blob to the journal with all other new lines.
    pub(crate) async fn append_to_journal(&self, state: &mut Journal) -> Result<(), StoreError> {
        let (groups, mut tails) = (self.groups.lock().clone(), Vec::new());
        for (key, group) in &groups {
            tails.extend(self.write_segments(key, group).await?.map(|tail| (key, group, tail)));
        }
        if tails.is_empty() {
            return Ok(());
        }
        let blob = journal::encode(tails.iter().map(|(key, _, tail)| (*key, tail)));
        // A put that fails may have happened all the same, so the blob is listed first.
        let number = state.next;
        state.blobs.push(number);
        state.next += 1;
        state.bytes += blob.len();
        state.begun_at.get_or_insert_with(Instant::now);
        self.node.store.blobs().put_whole(&journal::blob(number), blob).await?;
        tails.iter().for_each(|(_, group, tail)| group.lock().journaled(tail));
        Ok(())
    }

    /// Stores every line of the journal in its segment, and deletes the journal. On a full disk, those that don't fit are
    /// then only in memory.
    pub(crate) async fn checkpoint(&self, state: &mut Journal) -> Result<(), StoreError> {
        if state.blobs.is_empty() {
            return Ok(());
        }
        let groups = self.groups.lock().clone();
        for (key, group) in &groups {
            group.lock().close();
            self.write_segments(key, group).await?;
        }
        let blobs = self.node.store.blobs();
        for numbers in state.blobs.chunks(DELETES_AT_ONCE) {
            try_join_all(numbers.iter().map(|&number| async move { blobs.delete(&journal::blob(number)).await }))
                .await?;
        }
        *state = Journal { next: state.next, ..Journal::default() };
        Ok(())
    }

    /// Returns the lines that are left for the journal. The caller must hold the journal's lock.
    pub(crate) async fn write_segments(
        &self,
        key: &GroupKey,
        group: &Mutex<Group>,
    ) -> Result<Option<Tail>, StoreError> {
        let (blobs, (writes, tail)) = (self.node.store.blobs(), group.lock().unwritten());
        for Write { first, bytes } in writes {
            let (name, is_put) = (group::blob(key, first), bytes.is_some());
            let written = match bytes {
                Some(bytes) => blobs.put_whole(&name, bytes).await,
                None => blobs.delete(&name).await,
            };
            match written {
                // The other groups may have lines to delete.
                Err(StoreError::Full) if is_put => return Ok(None),
                written => written?,
            }
            group.lock().written(first, is_put);
        }
        Ok(tail)
    }
}

/// Drops the oldest lines of the largest groups until all of them together fit the budget.
fn shrink(groups: &[&Mutex<Group>], budget: usize) {
    let mut largest = BinaryHeap::from_iter(groups.iter().map(|group| group.lock().bytes()).zip(0..));
    let mut excess = largest.iter().map(|(bytes, _)| bytes).sum::<usize>().saturating_sub(budget);
    while let Some((_, index)) = largest.pop().filter(|_| excess > 0) {
        let mut group = groups[index].lock();
        if let before @ 1.. = group.bytes() {
            group.drop_oldest();
            excess = excess.saturating_sub(before - group.bytes());
            largest.push((group.bytes(), index));
        }
    }
}

pub async fn keep_writing(logs: Weak<Logs>, unwritten: Arc<Notify>) {
    let mut flushed_at: Option<Instant> = None;
    loop {
        tokio::time::sleep(WRITE_DELAY).await;
        let Some(logs) = logs.upgrade() else { return };
        if unwritten.notified().now_or_never().is_some()
            || logs.node.store.space() != Space::Plenty
            || flushed_at.is_none_or(|at| at.elapsed() > PRUNE_EVERY)
        {
            logs.flush().await;
            flushed_at = Some(Instant::now());
        }
    }
}
