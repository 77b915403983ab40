//! A shard's state in memory: its queues, their timers, and the changes that the store doesn't have yet. Only `load`
//! does I/O.

mod cache;
mod changes;
mod details;
mod listing;
mod load;
mod lookup;
mod message_record;
mod outbox;
mod pack_state;
mod packs;
mod records;
mod tombstones;

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use base::{Reading, Timeline, Timestamp};
use bytes::Bytes;
use cluster::Node;
use foldhash::HashMap;
use queue::{
    Context, Counts, Definition, Position, Queue, QueueId, QueueMetrics, QueueName, Refusal, Settings, Tags,
    history::RemovalReason,
};
use storage::{Batch, Key, PackId, ShardId, Space};
use tokio::sync::Notify;

pub use cache::SharedPack;
use changes::Changes;
pub use details::{decode_details, encode_details};
pub use listing::{Listing, Listings};
pub use load::last_commit;
pub use lookup::Lookup;
use message_record::record_at;
pub use message_record::{is_pack_sound, message_at, message_in_part};
pub use outbox::Leaving;
pub use records::{Kind, check_record, decode_json, has_valid_checksum, history_keys, pack_heading, queue_of_history};
pub use tombstones::Tombstone;

pub struct ShardState {
    shard: ShardId,
    node: Arc<Node>,
    /// The clock's timeline, which the queues share, and its revision.
    timeline: Arc<Timeline>,
    revision: u64,
    /// A random number, by which the queues' sequence numbers skip.
    random: u64,
    queues: HashMap<QueueId, QueueSlot>,
    ids: HashMap<QueueName, QueueId>,
    /// A queue's timer may be set too early, but never too late.
    timers: BTreeSet<(Timestamp, QueueId)>,
    changes: Changes,
    deleted: Vec<QueueName>,
    /// The wrapping sum of the queues' ids.
    id_checksum: u64,
    /// The deleted names that can't be used yet, with the start and the length of each cooldown.
    recently_deleted: HashMap<QueueName, (Timestamp, Duration)>,
}

struct QueueSlot {
    queue: Queue,
    timer: Option<Timestamp>,
    signals: Signals,
}

/// These are notified while a queue has a message to deliver, and when the queue goes away.
#[derive(Default)]
pub struct Signals {
    /// Polls are woken one at a time. Each receives at once, which wakes the next if there is more.
    pub pollers: Arc<Notify>,
    /// Watchers are woken all at once, since they may have to wait for something else before they receive.
    pub watchers: Arc<Notify>,
    /// Watchers are woken only if this has changed, or each one's look at the queue would wake the others.
    last_seen: (Counts, usize),
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.pollers.notify_waiters();
        self.watchers.notify_waiters();
    }
}

/// All that one commit must write.
pub struct Commit {
    pub batch: Batch,
    pub listings: Listings,
}

impl ShardState {
    /// Reads the steady time, and records it for the next commit.
    pub fn time(&mut self) -> Timestamp {
        self.changes.counters.time = self.changes.counters.time.max(self.node.clock.steady());
        if self.revision != self.node.clock.revision() {
            self.follow_clock();
        }
        self.changes.counters.time
    }

    /// Takes the clock's new timeline. A gap only puts deadlines off, so the timers can stay as they are.
    #[cold]
    fn follow_clock(&mut self) {
        self.revision = self.node.clock.revision();
        (self.timeline, self.random) = (self.node.clock.timeline(), random_number());
        self.queues.values_mut().for_each(|slot| slot.queue.follow(self.timeline.clone(), self.random));
    }

    /// Returns what the wall clock showed at a steady time, or will show.
    pub fn wall(&self, steady: Timestamp) -> Timestamp {
        self.timeline.wall(steady)
    }

    pub fn on_queue<T>(
        &mut self,
        name: &QueueName,
        now: Timestamp,
        decide: impl FnOnce(&mut Queue, &mut Context) -> T,
    ) -> Result<T, Refusal> {
        let id = match self.ids.get(name) {
            Some(&id) => id,
            None => self.create_if_built_in(name, now)?,
        };
        self.on_id(id, now, decide).ok_or(Refusal::NoSuchQueue)
    }

    #[cold]
    fn create_if_built_in(&mut self, name: &QueueName, now: Timestamp) -> Result<QueueId, Refusal> {
        if !name.is_built_in() {
            return Err(Refusal::NoSuchQueue);
        }
        self.create(name, Settings::defaults(name), Tags::default(), now).map(|()| self.ids[name])
    }

    /// Runs an operation on a queue. Every operation goes through here, so that none misses a timer or a wake-up.
    pub fn on_id<T>(
        &mut self,
        id: QueueId,
        now: Timestamp,
        decide: impl FnOnce(&mut Queue, &mut Context) -> T,
    ) -> Option<T> {
        let QueueSlot { queue, timer, signals } = self.queues.get_mut(&id)?;
        let mut cx = Context { now, keys: &self.node.keys, journal: &mut self.changes };
        queue.advance(&mut cx);
        let result = decide(queue, &mut cx);
        queue.advance(&mut cx);

        if let Some(deadline) = queue.next_deadline().filter(|&deadline| timer.is_none_or(|set| deadline < set)) {
            timer.replace(deadline).map(|old| self.timers.remove(&(old, id)));
            self.timers.insert((deadline, id));
        }
        let seen @ (_, ready) = (queue.counts(), queue.ready_batches(1));
        let has_changed = std::mem::replace(&mut signals.last_seen, seen) != seen;
        if ready > 0 {
            signals.pollers.notify_one();
            if has_changed {
                signals.watchers.notify_waiters();
            }
        }
        Some(result)
    }

    /// Advances a queue once, and tells whether it has more to do before it can answer.
    #[inline]
    pub fn is_catching_up(&mut self, name: &QueueName, now: Timestamp) -> bool {
        let is_due = |timer: Option<Timestamp>| timer.is_some_and(|due| due <= now);
        let id = is_due(self.next_deadline()).then(|| self.ids.get(name)).flatten();
        let Some(&id) = id.filter(|id| is_due(self.queues[*id].timer)) else { return false };
        self.on_id(id, now, |_, _| ());
        self.queues[&id].queue.is_behind(now)
    }

    pub fn signals(&self, name: &QueueName) -> Result<&Signals, Refusal> {
        self.ids.get(name).map(|id| &self.queues[id].signals).ok_or(Refusal::NoSuchQueue)
    }

    pub fn create(&mut self, name: &QueueName, settings: Settings, tags: Tags, now: Timestamp) -> Result<(), Refusal> {
        self.recently_deleted.retain(|_, (since, cooldown)| now < *since + *cooldown);
        if let Some((_, cooldown)) = self.recently_deleted.get(name) {
            return Err(Refusal::DeletedRecently(cooldown.as_secs()));
        }
        self.changes.counters.last_queue += 1;
        let id = QueueId::new(self.shard, self.changes.counters.last_queue);
        self.changes.changed_definitions.insert(id);
        self.insert(Definition::new(id, name.clone(), settings, tags, self.wall(now)));
        Ok(())
    }

    fn insert(&mut self, definition: Definition) {
        let id = definition.id;
        let name = definition.name.clone();
        let mut queue = Queue::new(definition, self.timeline.clone(), self.random);
        queue.simulate(self.node.simulation);
        self.ids.insert(name, id);
        self.id_checksum = self.id_checksum.wrapping_add(id.0);
        self.queues.insert(id, QueueSlot { queue, timer: None, signals: Signals::default() });
    }

    pub fn delete(&mut self, name: &QueueName, by: String, now: Timestamp) -> Result<(), Refusal> {
        let cooldown = self.on_queue(name, now, |queue, cx| {
            queue.purge(cx, &RemovalReason::QueueDeleted { by });
            queue.cooldown()
        })?;
        self.recently_deleted.extend(cooldown.map(|cooldown| (name.clone(), (now, cooldown))));
        let id = self.ids.remove(name).expect("the queue was just purged");
        self.queues.remove(&id).and_then(|slot| slot.timer).map(|timer| self.timers.remove(&(timer, id)));
        self.deleted.push(name.clone());
        self.id_checksum = self.id_checksum.wrapping_sub(id.0);
        Ok(())
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(deadline, _)| deadline)
    }

    /// Advances the queues whose timers have run out.
    pub fn tick(&mut self, now: Timestamp) {
        let due = Vec::from_iter(self.timers.extract_if(..=(now, QueueId(u64::MAX)), |_| true));
        for (_, id) in due {
            self.queues.entry(id).and_modify(|slot| slot.timer = None);
            self.on_id(id, now, |_, _| ());
        }
    }

    pub fn has_changes(&self) -> bool {
        self.changes.any(&self.timeline)
    }

    /// Makes the next commit happen, even with nothing else to store.
    pub fn force_commit(&mut self) {
        self.changes.must_commit = true;
    }

    /// Sets the budgets for tombstones and failure details by the store's free space.
    pub fn update_space(&mut self) {
        self.changes.space = self.node.store.space();
    }

    /// Stores what [`encode_details`] gave, and returns its number.
    pub fn add_details(&mut self, record: Bytes, now: Timestamp) -> u64 {
        self.changes.details.add(record, now)
    }

    pub fn drop_histories(&mut self, keys: Range<Key>) {
        self.changes.batch.cleared.push(keys);
        self.force_commit();
    }

    pub fn take_commit(&mut self, now: Timestamp) -> Commit {
        self.update_space();
        let Changes { batch, tombstones, details, counters, space, must_commit, next_seqs, .. } = &mut self.changes;
        let mut batch = std::mem::take(batch);
        *must_commit = false;
        if *space == Space::Full {
            // The reserve is for draining the queues, so the new parts of histories are not stored.
            batch.records.clear();
        }
        details.write(&mut batch, now, &self.timeline, *space);
        let next_seqs = std::mem::take(next_seqs).into_iter();
        batch.records.extend(next_seqs.map(|(id, seq)| (Kind::NextSeq.key(id.0), Some(records::encode(&seq)))));
        for Position { queue, seq } in tombstones.write(&mut batch, counters, &self.timeline, *space) {
            let mut cx = Context { now, keys: &self.node.keys, journal: &mut self.changes };
            self.queues.entry(queue).and_modify(|slot| slot.queue.forget_through(&mut cx, seq));
        }
        let queues = &self.queues;
        let mut listings = Vec::from_iter(self.deleted.drain(..).map(|name| (name, None)));
        for id in std::mem::take(&mut self.changes.changed_definitions) {
            let definition = queues.get(&id).map(|slot| slot.queue.definition());
            batch.records.push((Kind::Queue.key(id.0), definition.map(records::encode_json)));
            batch.records.extend(definition.is_none().then(|| (Kind::NextSeq.key(id.0), None)));
            listings.extend(definition.map(|definition| (definition.name.clone(), Listing::of(definition))));
        }
        self.changes.sweep();
        self.changes.packs.write(&mut batch, now, |id| queues.get(&id).map(|slot| &slot.queue));
        self.changes.write_deduplication(&mut batch);
        self.changes.counters.id_checksum = [self.changes.packs.id_checksum, self.id_checksum];
        batch.records.push((Kind::Counters.key(0), Some(records::encode(&self.changes.counters))));
        Commit { batch, listings }
    }

    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.values().map(|slot| &slot.queue)
    }

    pub fn listings(&self) -> impl Iterator<Item = Listing> {
        self.queues().filter_map(|queue| Listing::of(queue.definition()))
    }

    pub fn metrics(&mut self, now: Timestamp, reading: Reading) -> Vec<(QueueName, QueueMetrics)> {
        let queues = self.queues.values_mut().map(|it| &mut it.queue).filter(|it| !it.definition().name.is_internal());
        queues.map(|queue| (queue.definition().name.clone(), queue.metrics(now, reading))).collect()
    }

    pub fn has(&self, name: &QueueName) -> bool {
        self.ids.contains_key(name)
    }

    pub fn shared_pack(&mut self, pack: PackId) -> SharedPack {
        self.changes.packs.shared_pack(pack)
    }

    pub fn forget_bytes(&mut self, pack: PackId) {
        self.changes.packs.forget_bytes(pack);
    }

    pub fn next_repack(&self) -> Option<Timestamp> {
        self.changes.packs.next_repack()
    }

    pub fn take_sparse(&mut self, now: Timestamp) -> Option<(PackId, SharedPack)> {
        self.changes.packs.take_sparse(now).map(|pack| (pack, self.shared_pack(pack)))
    }

    /// Copies a pack's survivors into the open pack, which frees it in the same commit. One that fails its checksum in
    /// these bytes stays where it is, since the stored copy may be good.
    pub fn repack(&mut self, pack: PackId, bytes: &Bytes) {
        let Changes { packs, counters, .. } = &mut self.changes;
        for position @ Position { queue, seq } in packs.members(pack) {
            let Some(QueueSlot { queue, .. }) = self.queues.get_mut(&queue) else { continue };
            let location = queue.stored(seq).map(|stored| stored.location).filter(|location| location.pack == pack);
            if let Some(record) =
                location.map(|location| record_at(bytes, location)).filter(|record| records::has_valid_checksum(record))
            {
                let copy = |pack: &mut Vec<u8>| pack.extend_from_slice(record);
                let location = packs.append(position, queue.read_order(), record.len(), copy, &mut counters.last_pack);
                queue.relocate(seq, location);
                packs.touch(pack);
            }
        }
    }
}

fn random_number() -> u64 {
    getrandom::u64().expect("the system has given random numbers before")
}
