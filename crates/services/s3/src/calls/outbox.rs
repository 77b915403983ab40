//! Changes a manifest and delivers the event of that change, so that a crash leaves both or neither.
//!
//! The event is stored first, with what the manifest is going to be. The manifest is then changed, and the event is
//! delivered and deleted. One that is left over is **settled**: it is delivered if the manifest is as it says, and else
//! dropped. That test holds because a key's event is always settled before the key changes again.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use base::{Result, Timestamp};
use broker::TraceLog;
use delivery::{Destination, Fate};
use parking_lot::Mutex;
use queue::EventSource;
use serde::{Deserialize, Serialize};
use storage::{Blobs, StoreError};
use tokio::sync::Notify;
use uuid::Uuid;

use crate::{
    Bucket, Object, S3,
    definitions::event::{Change, Event, Requester},
};

/// An event's blob is named `bucket-events/BUCKET-ID/KEY`. It is not among its bucket's blobs, so it outlasts the bucket.
const ROOT: &str = "bucket-events/";
/// A sequencer is the steady time in milliseconds, followed by a counter of this many bits.
const COUNTER_BITS: u32 = 16;

#[derive(Default)]
pub(crate) struct Outbox {
    /// These are the names of the events that may be stored. So a write without one reads nothing.
    unsettled: Mutex<BTreeSet<String>>,
    last_sequencer: AtomicU64,
    /// This is notified when a write leaves its event unsettled.
    pub has_leftovers: Notify,
}

#[derive(Serialize, Deserialize)]
struct StoredEvent {
    /// This is the name of the manifest's blob.
    manifest: String,
    /// Once the change is made, the manifest has this sequencer. After a deletion there is no manifest.
    outcome: Option<u64>,
    bucket_arn: String,
    /// There is one for the notification that wants the change, and one for the bus.
    messages: Vec<(Destination, String)>,
    trace_header: Option<String>,
    #[serde(default)]
    id: Option<Uuid>,
    /// This is the id of its request, if that is not its own.
    #[serde(default)]
    request_id: Option<Uuid>,
}

impl Outbox {
    pub async fn open(blobs: &dyn Blobs) -> Result<Self, StoreError> {
        let names = blobs.list(ROOT).await?.into_iter().map(|(name, _)| name);
        Ok(Self { unsettled: Mutex::new(names.collect()), ..Self::default() })
    }

    /// The result is also greater than the `previous` of the key, even if the clock has been put back.
    fn next_sequencer(&self, now: Timestamp, previous: Option<u64>) -> u64 {
        self.last_sequencer.fetch_max((now.0 << COUNTER_BITS).max(previous.unwrap_or(0)), Relaxed);
        self.last_sequencer.fetch_add(1, Relaxed) + 1
    }
}

fn name_of(bucket: &Bucket, key: &str) -> String {
    format!("{ROOT}{}/{key}", bucket.id)
}

impl S3 {
    /// Writes or deletes a key's manifest, which nothing else does. The caller holds the key's lock.
    pub(super) async fn change_manifest(
        &self,
        bucket: &Bucket,
        old: Option<&Object>,
        new: Option<&Object>,
        change: Change<'_>,
    ) -> Result<()> {
        let Some(object) = new.or(old) else { return Ok(()) };
        let name = name_of(bucket, &object.key);
        self.settle(&name).await?;
        let Some(event) = self.event_of(bucket, old, new, change) else {
            return self.store_manifest(bucket, &object.key, new).await;
        };
        let stamped = new.map(|new| Object { sequencer: event.outcome, ..new.clone() });
        let stored = async {
            self.store_event(&name, &event).await?;
            self.store_manifest(bucket, &object.key, stamped.as_ref()).await
        };
        let stored = stored.await;
        // The write has succeeded even if its event must wait, since that is durable.
        if stored.is_err() || self.finish(&name, Some(event)).await.is_err() {
            self.outbox.has_leftovers.notify_one();
        }
        stored
    }

    /// Returns `None` if neither a notification nor the bus is to get the change.
    fn event_of(
        &self,
        bucket: &Bucket,
        old: Option<&Object>,
        new: Option<&Object>,
        change: Change,
    ) -> Option<StoredEvent> {
        let object = new.or(old)?;
        // The notifications may have changed during a long upload.
        let bucket = &*self.buckets.get(&bucket.name).filter(|current| current.id == bucket.id)?;
        let notification = bucket.notifications.find(change.kind.name(), &object.key);
        if notification.is_none() && !bucket.notifications.to_event_bus {
            return None;
        }
        let clock = &self.node.clock;
        let sequencer = self.outbox.next_sequencer(clock.steady(), old.and_then(|old| old.sequencer));
        let id = self.engine.new_event_id(EventSource::Bucket, &bucket.arn());
        let request_id = change.by.and_then(|by| by.first_event).map(|first| *first.get_or_init(|| id));
        let by = change.by.map(|by| Requester { request_id: request_id.unwrap_or(by.request_id), ..by });
        let change = Change { by, ..change };
        let event = Event { change, bucket, object, sequencer, at: clock.now() };
        let account = &self.node.account;
        let direct = notification.map(|it| (it.to.clone(), event.message(&it.id, account)));
        let for_bus = || (Destination::default_bus(&bucket.region), event.for_bus(account));
        Some(StoredEvent {
            manifest: bucket.manifest_name(&object.key),
            outcome: new.map(|_| sequencer),
            bucket_arn: bucket.arn(),
            messages: direct.into_iter().chain(bucket.notifications.to_event_bus.then(for_bus)).collect(),
            trace_header: change.by.and_then(|by| by.trace_header).map(Into::into),
            id: Some(id),
            request_id: request_id.filter(|it| *it != id),
        })
    }

    async fn store_event(&self, name: &str, event: &StoredEvent) -> Result<()> {
        self.outbox.unsettled.lock().insert(name.into());
        Ok(self.blobs().put_whole(name, serde_json::to_vec(event).expect("an event is plain data").into()).await?)
    }

    async fn store_manifest(&self, bucket: &Bucket, key: &str, object: Option<&Object>) -> Result<()> {
        let name = bucket.manifest_name(key);
        match object {
            Some(object) => self.write_json(bucket, &name, object).await,
            None => Ok(self.blobs().delete(&name).await?),
        }
    }

    /// Settles every event that is left over. One that fails doesn't hold up the others.
    pub(crate) async fn settle_all(&self) -> Result<()> {
        let names = self.outbox.unsettled.lock().clone();
        let mut outcome = Ok(());
        for name in names {
            let _lock = self.lock(name.splitn(3, '/').last().unwrap_or_default()).await;
            outcome = outcome.and(self.settle(&name).await);
        }
        outcome
    }

    /// The caller holds the key's lock.
    async fn settle(&self, name: &str) -> Result<()> {
        if !self.outbox.unsettled.lock().contains(name) {
            return Ok(());
        }
        let Some(event) = self.read_json::<StoredEvent>(name).await? else { return self.finish(name, None).await };
        let manifest = self.read_json::<Object>(&event.manifest).await?;
        let was_made = manifest.map(|object| object.sequencer) == event.outcome.map(Some);
        self.finish(name, was_made.then_some(event)).await
    }

    /// Delivers the event, if it is due, and deletes its blob.
    async fn finish(&self, name: &str, due: Option<StoredEvent>) -> Result<()> {
        if let Some(StoredEvent { bucket_arn, messages, trace_header, id, request_id, .. }) = due {
            let id = id.unwrap_or_else(|| self.engine.new_event_id(EventSource::Bucket, &bucket_arn));
            let mut log = self.engine.records_successes().then_some(TraceLog::Successes);
            for (to, message) in messages {
                if let Fate::GivenUp(..) =
                    self.notify(id, bucket_arn.clone(), to, message, trace_header.clone()).await?
                {
                    log = Some(TraceLog::Failures);
                }
            }
            if let Some((log, request_id)) = log.zip(request_id) {
                self.engine.record_request(log, request_id, &bucket_arn, Vec::new(), Some(id)).await;
            }
        }
        self.blobs().delete(name).await?;
        self.outbox.unsettled.lock().remove(name);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use broker::Broker;
    use queue::{QueueName, Receive};
    use serde_json::Value;
    use storage::faulty::{Faulty, WriteOutcome};

    use super::*;
    use crate::definitions::notifications::{Notification, Notifications};

    fn queue() -> QueueName {
        QueueName::new("r", "events").unwrap()
    }

    /// Returns a store with the object `k`, whose later changes are told to a queue.
    async fn prepared_store() -> Faulty {
        let store = Faulty::new(1);
        let (s3, broker) = S3::on(store.clone()).await;
        s3.put("k", "old").await.unwrap();
        broker.create_queue(&s3.caller(), &queue(), &Default::default(), Default::default()).await.unwrap();
        let events = vec!["s3:ObjectCreated:*".into(), "s3:ObjectRemoved:*".into()];
        let all =
            vec![Notification { id: "n".into(), to: Destination::Queue(queue()), events, prefix: None, suffix: None }];
        let notifications = Ok(Notifications { all, to_event_bus: false });
        s3.set_notifications(Requester::of(&s3.caller()), "b", notifications, true).await.unwrap();
        store.snapshot()
    }

    /// Returns the sizes in the events that have come. A deletion has none.
    async fn told_sizes(s3: &S3, broker: &Broker) -> BTreeSet<Option<u64>> {
        let received = broker.receive(&s3.caller(), &queue(), &Receive::up_to(10), None).await;
        let events = received.unwrap().into_iter().map(|it| serde_json::from_str::<Value>(&it.message.body.text()));
        events.map(|event| event.unwrap()["Records"][0]["s3"]["object"]["size"].as_u64()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_is_told_exactly_if_it_was_made_whichever_write_is_the_last_before_a_crash() {
        let prepared = prepared_store().await;
        let mut outcomes = BTreeSet::new();
        for (writes, deletes, is_overwritten) in (0..32).map(|case| (case / 4, case & 1 == 1, case & 2 == 2)) {
            let store = prepared.snapshot();
            let (s3, _broker) = S3::on(store.clone()).await;
            let mut left = 0..writes;
            store.decide_writes(move || left.next().map_or(WriteOutcome::Fails, |_| WriteOutcome::Succeeds));
            let reply = if deletes { s3.delete("k").await } else { s3.put("k", "newer").await };

            let (s3, broker) = S3::on(store.snapshot()).await;
            let size = s3.object(&s3.buckets.get("b").unwrap(), "k").await.ok().map(|object| object.size());
            let was_made = size != Some(3);
            let mut expected = BTreeSet::from_iter(was_made.then_some(size));
            // A client can change the key again before the worker has come to it.
            if is_overwritten {
                s3.put("k", "the newest").await.unwrap();
                expected.insert(Some(10));
            }
            s3.settle_all().await.unwrap();
            assert_eq!(told_sizes(&s3, &broker).await, expected, "after {writes} writes");
            assert_eq!(reply.is_ok(), was_made);
            assert_eq!(s3.blobs().list(ROOT).await.unwrap(), []);
            outcomes.insert((deletes, was_made));
        }
        assert_eq!(outcomes.len(), 4);
    }
}
