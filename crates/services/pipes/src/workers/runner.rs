//! Runs one pipe. It takes messages only while it has room for another batch, and deletes those that no filter wants.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use auth::Caller;
use broker::Received;
use delivery::{Consumer, Destination, Fit, Outcome, QueueSource, Route};
use event_pattern::Filter;
use lambda::{ASYNCHRONOUS_PAYLOAD_BYTES, BatchItems, PAYLOAD_BYTES, Record};
use parking_lot::Mutex;
use queue::{QueueName, Refusal, history::RemovalReason};
use service::Scope;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use super::execution::Execution;
use crate::{
    Pipes,
    definitions::{Event, Pipe, Plan, Source},
};

const NAMESPACE: &str = "AWS/EventBridge/Pipes";
const BATCHES_AT_ONCE: usize = 32;
/// This many loops receive batches side by side. A pipe with a window has only one.
const RECEIVE_LOOPS: usize = 8;
/// A batch's messages stay hidden for its window, and this much longer.
const DELIVERY_TIME: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Holds a pipe for as long as its settings stay the same.
pub struct Runner {
    pub pipes: Arc<Pipes>,
    pub plan: Plan,
    pub role: Caller,
    pub route: Route,
    pub scope: Scope,
    pub account_scope: Scope,
    /// Each of its executions under way holds a clone of this.
    pub executions: Arc<()>,
    pub pipe: Arc<Pipe>,
    filter: Option<Filter>,
}

struct Batches {
    runner: Arc<Runner>,
    queue: QueueName,
    free: Arc<Semaphore>,
    last_warning: Mutex<Option<Instant>>,
}

struct Batch {
    runner: Arc<Runner>,
    queue: QueueName,
    _permit: OwnedSemaphorePermit,
    events: Vec<Event>,
    room: usize,
}

impl Pipes {
    pub(super) async fn run(self: Arc<Self>, pipe: Arc<Pipe>) {
        let plan = pipe.plan(self.account()).expect("checked when it was stored");
        let runner = Arc::new(Runner {
            pipes: self.clone(),
            route: self.route(&pipe, plan.target.to.clone()),
            scope: Scope::new(&pipe.name.region, NAMESPACE, Some(("PipeName", &pipe.name.name))),
            account_scope: Scope::new(&pipe.name.region, NAMESPACE, Some(("AwsAccountId", self.account().id()))),
            executions: Arc::default(),
            filter: plan.filter(),
            plan,
            role: self.role_of(&pipe),
            pipe,
        });
        let Plan { source, batch_size, window, .. } = &runner.plan;
        let (queue, batch_size, window) = match source {
            Source::Queue(queue) => (queue.clone(), *batch_size, *window),
            Source::Stream(stream) => return runner.read_stream(stream).await,
        };
        let mut source = QueueSource::new(self.engine.clone(), queue.clone(), runner.role.clone());
        source.ends_within = Some(window + DELIVERY_TIME);
        source.time_needed = source.ends_within.filter(|_| !window.is_zero());
        let source = Arc::new(source);
        let free = Arc::new(Semaphore::new(BATCHES_AT_ONCE));
        let target = Arc::new(Batches { runner, queue, free, last_warning: Mutex::default() });
        let loops = if window.is_zero() { RECEIVE_LOOPS } else { 1 };
        Consumer { source, target, batch_size, window, loops }.run(&self.engine, &self.tasks).await;
    }
}

impl Runner {
    /// A batch's list of events has at most this many bytes.
    pub fn max_bytes(&self) -> usize {
        let target = &self.plan.target;
        let is_one_call = matches!(target.to, Destination::Function(_)) && target.awaited_function().is_none();
        if is_one_call { ASYNCHRONOUS_PAYLOAD_BYTES } else { PAYLOAD_BYTES }
    }
}

#[async_trait]
impl delivery::Target for Batches {
    async fn reserve(&self) -> broker::Result<Box<dyn delivery::Batch>> {
        let _permit = self.free.clone().acquire_owned().await.expect("the semaphore is never closed");
        let Runner { pipes, plan, role, .. } = &*self.runner;
        pipes.check_can_run(role, plan).map_err(Refusal::Invalid)?;
        let room = self.runner.max_bytes() - "[]".len();
        Ok(Box::new(Batch {
            runner: self.runner.clone(),
            queue: self.queue.clone(),
            _permit,
            events: Vec::new(),
            room,
        }))
    }

    fn on_error(&self, doing: &str, error: &broker::Error) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() > WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("pipe {} cannot {doing}: {error}", self.runner.pipe.name.name);
        }
    }
}

#[async_trait]
impl delivery::Batch for Batch {
    fn room(&self) -> usize {
        self.room
    }

    fn add(&mut self, received: &Received) -> Fit {
        let Runner { pipes, pipe, filter, .. } = &*self.runner;
        let record = Record::new(received, &self.queue, false, pipes.account());
        if filter.as_ref().is_some_and(|filter| !record.passes(filter)) {
            let reason = RemovalReason::FilteredByPipe { pipe: pipe.name.name.clone() };
            return Fit::Skipped(Outcome::Removed(reason, None).into());
        }
        let event = Event::of_record(record.to_json());
        let size = event.size() + ",".len();
        if size > self.room && !self.events.is_empty() {
            return Fit::NoRoom;
        }
        self.room = self.room.saturating_sub(size);
        self.events.push(event);
        Fit::Added
    }

    /// No batch begins with settings that have been replaced.
    async fn get_ready(&mut self) -> bool {
        let Runner { pipes, pipe, .. } = &*self.runner;
        pipes.pipes.get(&pipe.name.key()).is_some_and(|now| now.settings == pipe.settings)
    }

    /// A batch may have to wait for a function's slot, and then for two invocations or for an endpoint.
    fn has_no_timeout(&self) -> bool {
        let plan = &self.runner.plan;
        plan.awaited_functions().next().is_some() || matches!(plan.target.to, Destination::Api(_))
    }

    async fn deliver(self: Box<Self>, messages: &[Received]) -> Vec<Outcome> {
        let Self { runner, _permit, events, .. } = *self;
        let are_retried = Vec::from_iter(messages.iter().map(|received| received.taken.tries > 1));
        let messages = Vec::from_iter(messages.iter().map(|received| &received.message));
        Execution { runner: &runner, batch: BatchItems::of_messages(&messages), are_retried: &are_retried }
            .run(events)
            .await
    }
}
