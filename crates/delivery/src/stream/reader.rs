//! Runs one consumer. It lists the stream's shards again and again, and starts each once its parents have ended.

use std::{collections::HashSet, sync::Arc, time::Duration};

use base::described;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Consumer, Description, Status, shard, status::Place};
use crate::{Engine, RETRY_AFTER, Tasks};

const LIST_EVERY: Duration = Duration::from_secs(5);
/// Kinesis allows ten listings a second.
const LIST_PAUSE: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub struct Reader {
    pub engine: Arc<Engine>,
    pub consumer: Consumer,
    pub status: Mutex<Status>,
    /// A shard that can't be read asks for a new listing, since its stream may have been replaced.
    pub list_now: Notify,
    pub stop: CancellationToken,
    has_stopped: CancellationToken,
    last_warning: Mutex<Option<Instant>>,
}

/// The shards of one incarnation of the stream.
struct Shards {
    listing: watch::Sender<Arc<Description>>,
    stop: CancellationToken,
    started: HashSet<String>,
    finished: HashSet<String>,
    /// Each gives its shard's id if it has finished.
    running: FuturesUnordered<JoinHandle<Option<Option<String>>>>,
}

impl Engine {
    /// Reads until it is dropped. The batches that are under way then end as `tasks`, and the consumer that takes its place
    /// waits for them.
    pub async fn read_stream(self: &Arc<Self>, consumer: Consumer, tasks: &Tasks) {
        let Consumer { kind, arn, stream, start, .. } = &consumer;
        let (id, faults, blocked) = (start.id, Default::default(), Default::default());
        let has_delivered = self.stream_status(id).is_some_and(|before| before.has_delivered);
        let status = Status { kind: *kind, arn: arn.clone(), stream: stream.clone(), has_delivered, faults, blocked };
        let reader = Arc::new(Reader {
            engine: self.clone(),
            consumer,
            status: status.into(),
            list_now: Notify::new(),
            stop: tasks.stopping.child_token(),
            has_stopped: CancellationToken::new(),
            last_warning: Mutex::default(),
        });
        let _stops = reader.stop.clone().drop_guard();
        let (before, own_tasks) = (self.streams.readers.lock().insert(id, reader.clone()), tasks.clone());
        let registered = Registered(reader);
        tasks.spawn(async move {
            if let Some(before) = before {
                before.has_stopped.cancelled().await;
            }
            registered.0.run(&own_tasks).await;
        });
        std::future::pending().await
    }
}

/// A reader is known to the engine until this is dropped, or another takes its place.
struct Registered(Arc<Reader>);

impl Drop for Registered {
    fn drop(&mut self) {
        let (reader, mut readers) = (&self.0, self.0.engine.streams.readers.lock());
        if readers.get(&reader.consumer.start.id).is_some_and(|known| Arc::ptr_eq(known, reader)) {
            readers.remove(&reader.consumer.start.id);
        }
        reader.has_stopped.cancel();
    }
}

impl Reader {
    /// Logs a warning, at most once a minute.
    pub fn warn(&self, what: &str) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() > WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("{}, which reads {}, {what}", described(&self.consumer.arn), self.consumer.stream);
        }
    }

    pub fn set_fault(&self, place: Place, fault: Option<String>) {
        let Some(fault) = fault else { return drop(self.status.lock().faults.remove(&place)) };
        self.warn(&format!("is held up: {fault}"));
        self.status.lock().faults.insert(place, fault);
    }

    async fn list(&self) -> Result<Description, String> {
        let Consumer { stream, role, .. } = &self.consumer;
        stream.check_reader(role)?;
        self.engine.stream_provider().describe(stream).await.map_err(|error| error.to_string())
    }

    async fn run(self: &Arc<Self>, tasks: &Tasks) {
        let mut shards: Option<Shards> = None;
        while let Some(listed) = self.stop.run_until_cancelled(self.list()).await {
            self.set_fault(Place::default(), listed.as_ref().err().cloned());
            let wait = if listed.is_ok() { LIST_EVERY } else { RETRY_AFTER };
            if let Ok(listed) = listed.map(Arc::new) {
                if let Some(old) = shards.take_if(|it| it.listing.borrow().incarnation != listed.incarnation) {
                    self.warn("has found that stream replaced, and reads the new one from its start");
                    old.end().await;
                }
                let shards = shards.get_or_insert_with(|| Shards::new(listed.clone(), self.stop.child_token()));
                shards.update(self, listed, tasks).await;
            }
            let waiting = async {
                sleep(LIST_PAUSE).await;
                tokio::select! {
                    () = sleep(wait) => {}
                    () = self.list_now.notified() => {}
                    Some(()) = async { shards.as_mut()?.until_one_ends().await } => {}
                }
            };
            self.stop.run_until_cancelled(waiting).await;
        }
        if let Some(shards) = shards {
            shards.end().await;
        }
    }
}

impl Shards {
    fn new(listed: Arc<Description>, stop: CancellationToken) -> Self {
        let (started, finished) = (HashSet::new(), HashSet::new());
        Self { listing: watch::Sender::new(listed), stop, started, finished, running: FuturesUnordered::new() }
    }

    async fn until_one_ends(&mut self) -> Option<()> {
        let first = self.running.next().await?;
        let others = std::iter::from_fn(|| self.running.next().now_or_never().flatten());
        self.finished.extend([first].into_iter().chain(others).flatten().flatten().flatten());
        Some(())
    }

    async fn update(&mut self, reader: &Arc<Reader>, listed: Arc<Description>, tasks: &Tasks) {
        self.listing.send_replace(listed.clone());
        let ids = HashSet::<_>::from_iter(listed.shards.iter().map(|shard| &*shard.id));
        // A parent that is neither listed nor being read has expired.
        let has_ended = |id: &String| self.finished.contains(id) || !ids.contains(&**id) && !self.started.contains(id);
        let ready =
            listed.shards.iter().filter(|it| !self.started.contains(&it.id) && it.parents.iter().all(has_ended));
        for id in Vec::from_iter(ready.map(|shard| shard.id.clone())) {
            self.started.insert(id.clone());
            self.running.push(tasks.spawn(shard::run(reader.clone(), id, self.listing.subscribe(), self.stop.clone())));
        }
        let expired = Vec::from_iter(self.finished.extract_if(|id| !ids.contains(&**id)));
        if !expired.is_empty() {
            self.started.retain(|id| !expired.contains(id));
            let Consumer { kind, start, .. } = &reader.consumer;
            reader
                .engine
                .remove_checkpoints(*kind, |id, shard| id != start.id || !expired.iter().any(|it| it == shard))
                .await;
        }
    }

    async fn end(self) {
        self.stop.cancel();
        self.running.count().await;
    }
}
