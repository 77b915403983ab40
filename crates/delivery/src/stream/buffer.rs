//! The records of one shard that have been read and are not done yet, by lane. It has no I/O, and no clock.

use std::{collections::VecDeque, sync::Arc};

use base::Timestamp;

use super::{
    Record, Sequence,
    batch::{ENVELOPE_BYTES, MAX_STATE_BYTES, Window},
    checkpoint::{Checkpoint, lane_of},
};

/// No more is read while this much waits. A lane that is blocked then holds up the others too.
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    pub lanes: usize,
    pub batch_size: usize,
    pub max_bytes: usize,
    pub tumbling_secs: u32,
}

struct Waiting {
    record: Arc<Record>,
    /// This is the record before it in the shard.
    previous: Option<Sequence>,
}

pub struct Buffer {
    limits: Limits,
    lanes: Vec<VecDeque<Waiting>>,
    bytes: usize,
    last_read: Option<Sequence>,
    last_done: Vec<Option<Sequence>>,
    /// This is the checkpoint from which it began.
    loaded: Checkpoint,
    pub window: Option<Window>,
    /// All records that arrived before this time have been read.
    pub read_until: Timestamp,
    pub has_ended: bool,
}

/// What a lane can do next.
pub enum Work {
    Nothing,
    /// It has records, and room for more in its batch.
    Gathering,
    Batch(Vec<Arc<Record>>),
    EndWindow,
    Finished,
}

impl Buffer {
    pub fn new(limits: Limits, loaded: Checkpoint) -> Self {
        Self {
            lanes: (0..limits.lanes).map(|_| VecDeque::new()).collect(),
            bytes: 0,
            last_read: loaded.after.clone(),
            last_done: vec![None; limits.lanes],
            window: loaded.window.clone(),
            read_until: Timestamp::default(),
            has_ended: loaded.is_finished,
            limits,
            loaded,
        }
    }

    /// Tells whether a lane could use more. Each keeps a second batch ready while its first runs.
    pub fn wants_more(&self) -> bool {
        self.bytes < MAX_BYTES && self.lanes.iter().any(|lane| lane.len() < 2 * self.limits.batch_size)
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().all(VecDeque::is_empty)
    }

    /// Takes the shard's next record. One that is not wanted counts as done.
    pub fn push(&mut self, record: Record, is_wanted: bool) {
        let previous = self.last_read.replace(record.sequence.clone());
        if is_wanted && !self.loaded.has_done(&record) {
            self.bytes += record.json.len();
            self.lanes[lane_of(&record, self.limits.lanes)].push_back(Waiting { record: record.into(), previous });
        }
    }

    /// `is_due` tells whether the lane's batching window is over. The records stay until they are [done](Self::done).
    pub fn next(&self, lane: usize, is_due: bool) -> Work {
        let (Limits { batch_size, max_bytes, tumbling_secs, .. }, waiting) = (self.limits, &self.lanes[lane]);
        let first = waiting.front().map(|it| it.record.arrived_at);
        if let Some(Window { end, .. }) = self.window
            && (tumbling_secs == 0 || first.map_or(self.has_ended || self.read_until >= end, |first| first >= end))
        {
            return Work::EndWindow;
        }
        let Some(first) = first else { return if self.has_ended { Work::Finished } else { Work::Nothing } };
        let end = self.window_for(first).map(|window| window.end);
        let mut room = max_bytes.saturating_sub(ENVELOPE_BYTES + end.map_or(0, |_| MAX_STATE_BYTES));
        let fits = |record: &&Arc<Record>| {
            let has_room = room.checked_sub(record.json.len() + ",".len()).map(|left| room = left).is_some();
            has_room && end.is_none_or(|end| record.arrived_at < end)
        };
        let records = || waiting.iter().map(|it| &it.record);
        let size = records().take(batch_size).take_while(fits).count().max(1);
        let can_grow = size == waiting.len() && size < batch_size && !self.has_ended && self.bytes < MAX_BYTES;
        if can_grow && !is_due { Work::Gathering } else { Work::Batch(records().take(size).cloned().collect()) }
    }

    /// Returns the window in which a record of this time is delivered. One that comes late joins the open window.
    pub fn window_for(&self, time: Timestamp) -> Option<Window> {
        let secs = self.limits.tumbling_secs;
        self.window.clone().or_else(|| (secs > 0).then(|| Window::around(time, secs)))
    }

    /// Removes a lane's first records.
    pub fn done(&mut self, lane: usize, count: usize) {
        for Waiting { record, .. } in self.lanes[lane].drain(..count) {
            self.bytes -= record.json.len();
            self.last_done[lane] = Some(record.sequence.clone());
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let held_at = self.lanes.iter().filter_map(|lane| Some(&lane.front()?.previous)).min();
        let after = held_at.unwrap_or(&self.last_read).clone();
        let (mut own, mut lanes) = (self.last_done.clone(), Vec::new());
        for earlier in &self.loaded.lanes {
            if earlier.len() == own.len() {
                own.iter_mut().zip(earlier).for_each(|(own, earlier)| *own = own.take().max(earlier.clone()));
            } else {
                lanes.push(earlier.clone());
            }
        }
        lanes.push(own);
        lanes.retain(|last| last.iter().any(|sequence| *sequence > after));
        let is_finished = self.has_ended && held_at.is_none() && self.window.is_none();
        let (incarnation, window) = (self.loaded.incarnation.clone(), self.window.clone());
        Checkpoint { incarnation, after, lanes, window, is_finished }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use uuid::Uuid;

    use super::*;

    fn record(number: usize, key: u8) -> Record {
        let own = json!({ "sequenceNumber": number.to_string(), "partitionKey": key.to_string() });
        Record::new(Uuid::nil(), &json!({ "kinesis": own })).unwrap()
    }

    #[test]
    fn across_restarts_with_other_lanes_each_record_is_done_once_and_in_the_order_of_its_key() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let keys = Vec::from_iter((0..120).map(|_| random.u8(..8)));
            let (mut stored, mut done) = (Checkpoint::default(), Vec::<usize>::new());
            while !stored.is_finished {
                let (lanes, batch_size) = (random.usize(1..=4), random.usize(1..6));
                let mut next = stored.after.as_ref().map_or(0, |after| after.0.parse::<usize>().unwrap() + 1);
                let mut buffer =
                    Buffer::new(Limits { lanes, batch_size, max_bytes: 1 << 20, tumbling_secs: 0 }, stored);
                for _ in 0..random.usize(1..40) {
                    let lane = random.usize(..lanes);
                    if random.bool() {
                        for number in (next..keys.len()).take(random.usize(..9)) {
                            buffer.push(record(number, keys[number]), keys[number] != 0);
                            next += 1;
                        }
                        buffer.has_ended = next == keys.len();
                    } else if let Work::Batch(records) = buffer.next(lane, true) {
                        let count = random.usize(..=records.len());
                        done.extend(records[..count].iter().map(|it| it.sequence.0.parse::<usize>().unwrap()));
                        buffer.done(lane, count);
                    }
                }
                stored = buffer.checkpoint();
            }
            let mut expected = Vec::from_iter((0..keys.len()).filter(|&number| keys[number] != 0));
            [&mut expected, &mut done].into_iter().for_each(|numbers| numbers.sort_by_key(|&number| keys[number]));
            assert_eq!(done, expected, "seed {seed}");
        }
    }
}
