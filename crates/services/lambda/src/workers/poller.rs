//! Runs one event source mapping. Its function has room for a batch when there are a slot and a warm process.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use auth::Caller;
use delivery::{Consumer, QueueSource};
use event_pattern::Filter;
use parking_lot::Mutex;
use queue::{QueueName, Refusal};
use service::Scope;
use tokio::time::Instant;
use uuid::Uuid;

use super::{batch::Batch, processes::Slots};
use crate::{
    Lambda,
    definitions::{Mapping, Source, Target},
};

/// This many loops receive batches, or start processes, side by side. A mapping with a window has only one.
const RECEIVE_LOOPS: usize = 20;
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Holds a mapping and one version of its function, for as long as neither changes.
pub struct Poller {
    pub functions: Arc<Lambda>,
    pub mapping: Arc<Mapping>,
    pub queue: QueueName,
    pub target: Target,
    pub filter: Option<Filter>,
    pub scope: Scope,
    /// These bound the batches that run at once.
    pub batches: Arc<Slots>,
    pub most_batches: usize,
    role: Caller,
    last_warning: Mutex<Option<Instant>>,
}

/// A weighted alias has a poller for each of its versions, and each batch goes to one of them.
struct Pollers {
    main: Arc<Poller>,
    second: Option<(Arc<Poller>, f64)>,
}

pub fn scope_of(mapping: &Mapping) -> Scope {
    Scope::new(&mapping.function.region, "AWS/Lambda", Some(("EventSourceMappingUUID", &mapping.id.to_string())))
}

impl Poller {
    /// Logs a warning, at most once a minute.
    pub fn warn(&self, what: &str) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() > WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("function {}, mapped to queue {}, {what}", self.target.name, self.queue.name());
        }
    }
}

impl Lambda {
    /// Returns the queues whose messages a mapping takes as soon as it can.
    pub fn consumed_queues(&self) -> Vec<QueueName> {
        let can_run = |mapping: &Mapping| {
            let target = self.resolve(&mapping.function).ok().filter(|it| self.pools.limit_of(&it.function) > 0);
            mapping.enabled && target.is_some_and(|it| self.check_reader(&self.role_of(&it), &mapping.source).is_ok())
        };
        self.mappings.list("").iter().filter(|it| can_run(it)).filter_map(|it| it.source.queue().cloned()).collect()
    }

    pub(super) async fn poll_mapping(self: Arc<Self>, id: Uuid) {
        let key = id.to_string();
        // These slots outlast changes to the mapping, since the batches that are running do.
        let batches = Slots::new(0);
        while let Some(mapping) = self.mappings.get(&key) {
            let target = self.resolve(&mapping.function).ok();
            let settings = |it: &Target| {
                (
                    it.version.revision,
                    it.routing().cloned(),
                    it.function.reserved_concurrency,
                    it.function.loops_allowed,
                )
            };
            let before = target.as_ref().map(settings);
            let unchanged = || {
                let same_function = self.resolve(&mapping.function).ok().as_ref().map(settings) == before;
                same_function && self.mappings.get(&key).is_some_and(|now| now.runs_like(&mapping))
            };
            let polling = async {
                match (target.filter(|_| mapping.enabled), &mapping.source) {
                    (Some(target), Source::Queue(queue)) => self.poll(&mapping, queue, target, &batches).await,
                    (Some(target), Source::Stream(stream)) => self.read_stream(&mapping, stream, target).await,
                    (None, _) => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = self.until_redefined(unchanged) => {}
                () = polling => {}
            }
        }
        self.remove_checkpoints().await;
    }

    async fn poll(self: &Arc<Self>, mapping: &Arc<Mapping>, queue: &QueueName, target: Target, batches: &Arc<Slots>) {
        let of_function = self.pools.limit_of(&target.function).max(1);
        let most_batches = mapping.max_concurrency.map_or(of_function, |most| of_function.min(most as usize));
        batches.resize(|_| most_batches);
        let poller_of = |target: Target| {
            Arc::new(Poller {
                functions: self.clone(),
                mapping: mapping.clone(),
                role: self.role_of(&target),
                target,
                queue: queue.clone(),
                filter: mapping.filter(),
                scope: scope_of(mapping),
                batches: batches.clone(),
                most_batches,
                last_warning: Mutex::default(),
            })
        };
        let second = target.second_version().map(|(second, weight)| (poller_of(second), weight));
        let timeouts = second.iter().map(|(it, _)| &it.target).chain([&target]).map(|it| it.version.config.timeout());
        let mut source = QueueSource::new(self.engine.clone(), queue.clone(), self.role_of(&target));
        source.ends_within = timeouts.max().map(|timeout| mapping.window() + timeout);
        source.time_needed = source.ends_within.filter(|_| mapping.window_secs > 0);
        let consumer = Consumer {
            source: Arc::new(source),
            target: Arc::new(Pollers { main: poller_of(target), second }),
            batch_size: mapping.batch_size as usize,
            window: mapping.window(),
            loops: if mapping.window_secs == 0 { RECEIVE_LOOPS } else { 1 },
        };
        consumer.run(&self.engine, &self.tasks).await;
    }
}

#[async_trait]
impl delivery::Target for Pollers {
    async fn reserve(&self) -> broker::Result<Box<dyn delivery::Batch>> {
        let poller =
            self.second.as_ref().filter(|(_, weight)| fastrand::f64() < *weight).map_or(&self.main, |it| &it.0);
        let Poller { functions, mapping, queue, target, role, batches, .. } = &**poller;
        // With permission to receive but not to delete, the mapping would run every message again and again.
        functions.check_consumer(role, queue).map_err(Refusal::Invalid)?;
        // The host's fault must not cost messages their attempts.
        functions.host.machine.check(target.version.config.runtime.name()).await.map_err(Refusal::Invalid)?;
        let slots = [batches.take().await, functions.slots(&target.function).take().await];
        // A process that waited for each receive's sync would be idle most of the time.
        let pool = functions.pool(target);
        let instance = if pool.is_flowing() && mapping.window_secs == 0 { None } else { Some(pool.acquire().await) };
        instance.as_ref().and_then(|it| it.host_fault()).map_or(Ok(()), |why| Err(Refusal::invalid(why)))?;
        Ok(Box::new(Batch::new(poller.clone(), instance, slots)))
    }

    fn on_error(&self, doing: &str, error: &broker::Error) {
        self.main.warn(&format!("cannot {doing}: {error}"));
    }
}
