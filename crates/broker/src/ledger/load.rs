//! Builds a shard's memory from its records. No message body is read.

use std::sync::Arc;

use cluster::Node;
use queue::{Position, Remembered, Timestamp};
use store::{Lease, PackId, ShardId, StoreError};

use super::{
    Ledger,
    packs::is_sparse,
    records::{self, Kind, PackState},
};

const PAGE_RECORDS: usize = 1024;

impl Ledger {
    pub async fn load(shard: ShardId, node: Arc<Node>, lease: &dyn Lease) -> Result<Self, StoreError> {
        let (queues, ids, timers, changes, deleted, census, cooling) = Default::default();
        let mut ledger = Self { shard, node, queues, ids, timers, changes, deleted, census, cooling };
        for kind in [Kind::Counters, Kind::Queue, Kind::PackState, Kind::Deduplication, Kind::Note] {
            let mut keys = kind.keys();
            loop {
                let page = lease.scan(keys.clone(), PAGE_RECORDS).await?;
                page.iter().try_for_each(|(key, record)| ledger.restore(kind, *key as u64, record))?;
                let Some((last, _)) = page.get(PAGE_RECORDS - 1) else { break };
                keys.start = last + 1;
            }
        }
        if ledger.changes.counters.census != [ledger.changes.packs.census, ledger.census] {
            return Err(StoreError::Damaged(format!("shard {shard} has lost a record")));
        }
        let (now, restored_at_ms) = (ledger.time(), store::backup::restored_at(&*ledger.node.store).await?);
        ledger.queues.values_mut().for_each(|running| running.queue.resume(now));
        let mut ids = Vec::from_iter(ledger.queues.keys().copied());
        ids.sort_unstable();
        ids.into_iter().for_each(|id| ledger.on_id(id, now, |_, _| ()).unwrap_or_default());
        if std::mem::replace(&mut ledger.changes.counters.restored_at_ms, restored_at_ms) != restored_at_ms {
            ledger.skip_ids(restored_at_ms, now);
        }
        Ok(ledger)
    }

    /// The original went on after its backup, and so may an earlier restore have. Their ids and handles are still about,
    /// so the numbers jump, and by the time of the restore, so that two land apart.
    fn skip_ids(&mut self, restored_at_ms: u64, now: Timestamp) {
        self.changes.counters.last_queue += (1 << 16) + restored_at_ms % (1 << 20);
        for id in Vec::from_iter(self.queues.keys().copied()) {
            self.on_id(id, now, |queue, cx| {
                queue.skip_to(cx, (queue.next_seq() + (1 << 32)).max(restored_at_ms << 10))
            });
        }
    }

    fn restore(&mut self, kind: Kind, number: u64, record: &[u8]) -> Result<(), StoreError> {
        match kind {
            Kind::Counters => {
                self.changes.counters = records::decode(record)?;
                self.node.clock.observe(self.changes.counters.time);
            }
            Kind::Queue => self.insert(records::decode_json(record)?),
            Kind::PackState => self.restore_pack(number, records::decode(record)?),
            Kind::Note => self.changes.endings.restore(
                number,
                records::decode_json(record)?,
                record.len(),
                &self.changes.counters,
            ),
            Kind::Story => unreachable!("stories stay in the store"),
            Kind::Deduplication => {
                let (ids, now): (Vec<Remembered>, _) = (records::decode(record)?, self.time());
                self.changes.deduplication_records.extend(ids.last().map(|last| (last.until, number)));
                for id in ids {
                    self.queues.entry(id.first.queue).and_modify(|running| running.queue.restore_id(id, now));
                }
            }
        }
        Ok(())
    }

    fn restore_pack(&mut self, pack: PackId, (size, states): PackState) {
        let (listed, mut alive, mut alive_bytes) = (states.len(), Vec::new(), 0);
        for state in states {
            let (queue, stored) = (state.queue, state.into_stored(pack));
            let (position, length) = (Position { queue, seq: stored.seq }, stored.place.length);
            let ticket = stored.departure.as_ref().map(|departure| departure.ticket);
            // The messages of a queue that was purged or deleted may not all have been swept.
            if self.queues.get_mut(&queue).is_some_and(|running| running.queue.restore(stored)) {
                self.changes.outbox.extend(ticket.map(|ticket| (ticket, position)));
                alive.push(position);
                alive_bytes += length;
            }
        }
        if alive.is_empty() || alive.len() < listed || is_sparse(size, alive_bytes) {
            self.changes.packs.touch(pack);
        }
        self.changes.packs.restore(pack, size, alive.into_iter());
    }
}
