//! Reading what a shard keeps only in the store. A reader first waits for the commit that covers what it wants.

use std::sync::Arc;

use bytes::Bytes;
use queue::{
    Message, Place, Position, QueueName, Seq, Timestamp,
    history::{self, Ending, Event},
};
use store::{Key, Lease, PackId, StoreError};

use super::Shard;
use crate::ledger::{self, Content, Note};

/// With more, it is the way to the packs that is damaged. Their messages are whole, and must not be dropped.
const MAX_WRITTEN_OFF: usize = 4;

impl Shard {
    /// Reads a message whose commit is durable. A damaged one is reported and dropped, and gives `None`.
    pub async fn read(
        &self,
        position: Position,
        place: Place,
        content: &Content,
    ) -> Result<Option<Message>, StoreError> {
        match ledger::decode_message(ledger::slice(self.fetch(place.pack, content).await?, place)) {
            Ok(message) => Ok(Some(message)),
            Err(error) => {
                self.decide_unasked(|ledger, now| {
                    ledger.on_id(position.queue, now, |queue, cx| {
                        // A pack is also missing when the shard has been elsewhere since, and its messages have gone.
                        if queue.glimpse(position.seq).is_some_and(|it| it.place == place) {
                            let (id, queue_name) = (cx.keys.message_id(position), &queue.definition().name);
                            tracing::error!("dropped message {id} of queue {queue_name}: {error}");
                            queue.remove(cx, position.seq, &Ending::Damaged);
                        }
                    })
                })?;
                Ok(None)
            }
        }
    }

    /// A pack that is missing or unreadable is empty, so each of its messages counts as damaged and blocks nothing.
    pub(super) async fn fetch<'a>(&self, pack: PackId, content: &'a Content) -> Result<&'a Bytes, StoreError> {
        let fetch = async || match self.lease()?.read(pack).await {
            Ok(Some(bytes)) if bytes.starts_with(&ledger::pack_heading(pack)) => Ok(bytes),
            Ok(_) | Err(StoreError::Damaged(_)) => self.write_off(pack).map(|()| Bytes::new()),
            Err(error) => Err(error),
        };
        match content.get() {
            Some(bytes) => Ok(bytes),
            None => Box::pin(content.get_or_try_init(fetch)).await,
        }
    }

    fn write_off(&self, pack: PackId) -> Result<(), StoreError> {
        let mut written_off = self.written_off.lock();
        if written_off.len() == MAX_WRITTEN_OFF && !written_off.contains(&pack) {
            return Err(StoreError::Damaged(format!("many of shard {}'s messages can't be found", self.id)));
        }
        written_off.insert(pack);
        Ok(())
    }

    /// Oldest first. A damaged part is left out: it must not keep its message from moving.
    pub async fn story(&self, position: Position) -> Result<Vec<Event>, StoreError> {
        let records = self.lease()?.scan(ledger::story_keys(position), usize::MAX).await?;
        Ok(history::assembled(records.iter().filter_map(|(_, record)| ledger::decode_json(record).ok()).collect()))
    }

    /// From which queue a message left, when and how, if one of these notes says so.
    pub async fn ending(&self, seq: Seq, notes: &[Key]) -> Result<Option<(QueueName, Timestamp, Ending)>, StoreError> {
        for &key in notes {
            for (_, record) in self.lease()?.scan(key..key + 1, 1).await? {
                let note: Note = ledger::decode_json(&record)?;
                if let Some(ending) = note.ending_of(seq).cloned() {
                    return Ok(Some((note.queue, note.at, ending)));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn lease(&self) -> Result<Arc<dyn Lease>, StoreError> {
        self.lease.lock().clone().ok_or(StoreError::Elsewhere)
    }
}
