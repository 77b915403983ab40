//! A shard's memory: its queues, their timers, and what of them the store doesn't have yet. Only `load` does I/O.

mod cache;
mod changes;
mod endings;
mod load;
mod lookup;
mod outbox;
mod packs;
mod records;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use cluster::Node;
use foldhash::HashMap;
use queue::{
    Context, Definition, Place, Position, Queue, QueueId, QueueName, Reading, Refusal, Settings, Tags, Timestamp,
    Vitals, history::Ending,
};
use store::{Batch, PackId, ShardId};
use tokio::sync::Notify;

use crate::directory::Listing;
pub use cache::Content;
use changes::Changes;
pub use endings::Note;
pub use lookup::Lookup;
pub use outbox::Leaving;
use records::Kind;
pub use records::{check_record, decode_json, decode_message, pack_heading, story_keys};

pub struct Ledger {
    shard: ShardId,
    node: Arc<Node>,
    queues: HashMap<QueueId, Running>,
    ids: HashMap<QueueName, QueueId>,
    /// A queue may be here too early, but never too late.
    timers: BTreeSet<(Timestamp, QueueId)>,
    changes: Changes,
    deleted: Vec<QueueName>,
    /// The sum of the queues' ids.
    census: u64,
    /// Deleted names that can't be used yet: since when, and for how long.
    cooling: HashMap<QueueName, (Timestamp, Duration)>,
}

struct Running {
    queue: Queue,
    timer: Option<Timestamp>,
    signals: Signals,
}

/// Rung while a queue has a message to give, and when it goes away.
#[derive(Default)]
pub struct Signals {
    /// One at a time: whoever wakes receives at once, which rings for the next if there is more.
    pub pollers: Arc<Notify>,
    /// All at once, as they may have to wait for something else before they receive.
    pub watchers: Arc<Notify>,
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.pollers.notify_waiters();
        self.watchers.notify_waiters();
    }
}

/// What one commit must write.
pub struct Commit {
    pub batch: Batch,
    pub listings: Vec<(QueueName, Option<Listing>)>,
}

impl Ledger {
    /// Keeps the ledger's time from running backwards, and notes it for the next commit.
    pub fn time(&mut self) -> Timestamp {
        self.changes.counters.time = self.changes.counters.time.max(self.node.clock.now());
        self.changes.counters.time
    }

    pub fn on_queue<T>(
        &mut self,
        name: &QueueName,
        now: Timestamp,
        decide: impl FnOnce(&mut Queue, &mut Context) -> T,
    ) -> Result<T, Refusal> {
        let id = *self.ids.get(name).ok_or(Refusal::NoSuchQueue)?;
        self.on_id(id, now, decide).ok_or(Refusal::NoSuchQueue)
    }

    /// The only way to a queue's operations, so that none misses a timer or a wake-up.
    pub fn on_id<T>(
        &mut self,
        id: QueueId,
        now: Timestamp,
        decide: impl FnOnce(&mut Queue, &mut Context) -> T,
    ) -> Option<T> {
        let Running { queue, timer, signals } = self.queues.get_mut(&id)?;
        let mut cx = Context { now, keys: &self.node.keys, journal: &mut self.changes };
        queue.advance(&mut cx);
        let result = decide(queue, &mut cx);
        queue.advance(&mut cx);

        if let Some(deadline) = queue.next_deadline().filter(|&deadline| timer.is_none_or(|set| deadline < set)) {
            timer.replace(deadline).map(|old| self.timers.remove(&(old, id)));
            self.timers.insert((deadline, id));
        }
        if queue.ready_batches(1) > 0 {
            signals.pollers.notify_one();
            signals.watchers.notify_waiters();
        }
        Some(result)
    }

    /// Advances a queue by one step, and tells whether it has more to do before it can answer.
    pub fn is_catching_up(&mut self, name: &QueueName, now: Timestamp) -> bool {
        let Some(&id) = self.ids.get(name).filter(|id| self.queues[*id].timer.is_some_and(|due| due <= now)) else {
            return false;
        };
        self.on_id(id, now, |_, _| ());
        self.queues[&id].queue.is_behind(now)
    }

    pub fn signals(&self, name: &QueueName) -> Result<&Signals, Refusal> {
        self.ids.get(name).map(|id| &self.queues[id].signals).ok_or(Refusal::NoSuchQueue)
    }

    pub fn create(&mut self, name: &QueueName, settings: Settings, tags: Tags, now: Timestamp) -> Result<(), Refusal> {
        self.cooling.retain(|_, (since, cooldown)| now < *since + *cooldown);
        if let Some((_, cooldown)) = self.cooling.get(name) {
            return Err(Refusal::DeletedRecently(cooldown.as_secs()));
        }
        self.changes.counters.last_queue += 1;
        let id = QueueId::new(self.shard, self.changes.counters.last_queue);
        self.changes.defined.insert(id);
        self.insert(Definition::new(id, name.clone(), settings, tags, now));
        Ok(())
    }

    fn insert(&mut self, definition: Definition) {
        let (id, name, mut queue) = (definition.id, definition.name.clone(), Queue::new(definition));
        queue.simulate(self.node.simulation);
        self.ids.insert(name, id);
        self.census = self.census.wrapping_add(id.0);
        self.queues.insert(id, Running { queue, timer: None, signals: Signals::default() });
    }

    pub fn delete(&mut self, name: &QueueName, by: String, now: Timestamp) -> Result<(), Refusal> {
        let cooldown = self.on_queue(name, now, |queue, cx| {
            queue.purge(cx, &Ending::QueueDeleted { by });
            queue.cooldown()
        })?;
        self.cooling.extend(cooldown.map(|cooldown| (name.clone(), (now, cooldown))));
        let id = self.ids.remove(name).expect("the queue was just purged");
        self.queues.remove(&id).and_then(|running| running.timer).map(|timer| self.timers.remove(&(timer, id)));
        self.deleted.push(name.clone());
        self.census = self.census.wrapping_sub(id.0);
        Ok(())
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(deadline, _)| deadline)
    }

    /// Advances the queues whose timers have run out.
    pub fn tick(&mut self, now: Timestamp) {
        let due = Vec::from_iter(self.timers.extract_if(..=(now, QueueId(u64::MAX)), |_| true));
        for (_, id) in due {
            self.queues.entry(id).and_modify(|running| running.timer = None);
            self.on_id(id, now, |_, _| ());
        }
    }

    pub fn has_changes(&self) -> bool {
        self.changes.any()
    }

    pub fn take_commit(&mut self, now: Timestamp) -> Commit {
        let mut batch = std::mem::take(&mut self.changes.batch);
        for Position { queue, seq } in self.changes.endings.write(&mut batch, &mut self.changes.counters) {
            let mut cx = Context { now, keys: &self.node.keys, journal: &mut self.changes };
            self.queues.entry(queue).and_modify(|running| running.queue.forget_through(&mut cx, seq));
        }
        let queues = &self.queues;
        let mut listings = Vec::from_iter(self.deleted.drain(..).map(|name| (name, None)));
        for id in std::mem::take(&mut self.changes.defined) {
            let definition = queues.get(&id).map(|running| running.queue.definition());
            batch.records.push((Kind::Queue.key(id.0), definition.map(records::encode_json)));
            listings.extend(definition.map(|definition| (definition.name.clone(), Listing::of(definition))));
        }
        self.changes.sweep();
        self.changes.packs.write(&mut batch, now, |at| queues.get(&at.queue)?.queue.stored(at.seq));
        self.changes.write_deduplication(&mut batch);
        self.changes.counters.census = [self.changes.packs.census, self.census];
        batch.records.push((Kind::Counters.key(0), Some(records::encode(&self.changes.counters))));
        Commit { batch, listings }
    }

    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.values().map(|running| &running.queue)
    }

    pub fn listings(&self) -> impl Iterator<Item = Listing> {
        self.queues().filter_map(|queue| Listing::of(queue.definition()))
    }

    pub fn vitals(&mut self, now: Timestamp, reading: Reading) -> Vec<(QueueName, Vitals)> {
        let queues = self.queues.values_mut().map(|it| &mut it.queue).filter(|it| !it.definition().name.is_inbox());
        queues.map(|queue| (queue.definition().name.clone(), queue.vitals(now, reading))).collect()
    }

    pub fn has(&self, name: &QueueName) -> bool {
        self.ids.contains_key(name)
    }

    pub fn content(&mut self, pack: PackId) -> Content {
        self.changes.packs.content(pack)
    }

    pub fn next_repack(&self) -> Option<Timestamp> {
        self.changes.packs.next_repack()
    }

    pub fn take_sparse(&mut self, now: Timestamp) -> Option<(PackId, Content)> {
        self.changes.packs.take_sparse(now).map(|pack| (pack, self.content(pack)))
    }

    /// Copies a pack's survivors into the open pack, which frees it in the same commit.
    pub fn repack(&mut self, pack: PackId, bytes: &Bytes) {
        let Changes { packs, counters, .. } = &mut self.changes;
        for position @ Position { queue, seq } in packs.members(pack) {
            let Some(Running { queue, .. }) = self.queues.get_mut(&queue) else { continue };
            if let Some(place) = queue.stored(seq).map(|stored| stored.place).filter(|place| place.pack == pack) {
                queue.relocate(seq, packs.append(position, slice(bytes, place), &mut counters.last_pack));
            }
        }
        packs.touch(pack);
    }
}

/// A message's record in its pack. If the pack has been cut short, bytes that fail their checksum.
pub fn slice(pack: &[u8], Place { offset, length, .. }: Place) -> &[u8] {
    pack.get(offset as usize..offset as usize + length as usize).unwrap_or_default()
}
