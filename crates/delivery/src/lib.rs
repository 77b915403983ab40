//! The delivery engine takes accepted work to its target. What fails for good goes to a dead-letter queue, or else to
//! `yukue.undelivered`, and its trace says which.
//!
//! - `route`: where work is going, and in whose name.
//! - `recipients`: hands messages to queues, and to the services that have the other destinations.
//! - `drafts`: what a bus and an API destination take.
//! - `deliver`: makes one attempt at once, and gives up. A publish, a run and an alarm's action need no more.
//! - `consumer`: feeds a target from a source, for work that has to wait. A source is a user's queue, or an inbox.
//! - `stream`: feeds a target from a stream, where a record that fails blocks its shard.
//! - `undelivered`: the form in which work is kept, and its redrive.
//! - `redelivery`: takes redriven work on to its targets.
//! - `trace`: follows an id across services.

mod consumer;
mod deliver;
mod drafts;
mod envelope;
mod inboxes;
mod recipients;
mod redelivery;
mod route;
pub mod stream;
mod tasks;
mod trace;
mod undelivered;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use auth::Access;
use broker::Broker;
use cluster::Node;
use queue::{EventId, EventSource};
use service::{Definition, Service, resource::Resources};
use uuid::Uuid;

pub use consumer::{
    Attempt, Batch, Consumer, Fit, Handler, Inbox, Limit, Outcome, QueueSource, RetryPolicy, Source, Target, in_slots,
};
pub use deliver::{DeadLetter, Fate, Item, Prepared};
pub use drafts::{BusEvent, HttpParameters};
pub use envelope::{event_of_envelope, notification_event};
pub use inboxes::{Backlog, Owner};
pub use recipients::{KEY_ATTRIBUTE, Obstacle, Recipient, SUBJECT_ATTRIBUTE};
pub use route::{Address, DEFAULT_BUS, Destination, Route, Sender};
pub use tasks::Tasks;
pub use trace::{Cause, Kind, Producer, Status, Tree, Verdict};
pub use undelivered::Undelivered;

pub static SERVICE: Definition = Definition {
    apis: &[],
    resources: Resources::NONE,
    start: |services| {
        Box::pin(async move {
            services.add(Engine::start(services.node.clone(), services.access.clone(), services.broker.clone()));
            Ok(())
        })
    },
};

/// Work waits this long before another try when the store or a queue is unavailable.
pub const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Work whose result can't be passed on, as on a full disk, is attempted again after this long.
pub const UNREPORTED_WAIT: Duration = Duration::from_secs(15);
/// A stop lets deliveries finish for this long. The rest are made again after the next start.
pub const GRACE: Duration = Duration::from_secs(2);

pub struct Engine {
    node: Arc<Node>,
    access: Arc<Access>,
    broker: Arc<Broker>,
    recipients: recipients::Recipients,
    producers: trace::Producers,
    successes: trace::Successes,
    owners: inboxes::Owners,
    streams: stream::Streams,
    event_counter: AtomicU64,
    tasks: Tasks,
}

impl Engine {
    pub fn start(node: Arc<Node>, access: Arc<Access>, broker: Arc<Broker>) -> Arc<Self> {
        let engine = Arc::new(Self {
            recipients: Default::default(),
            producers: Default::default(),
            successes: Default::default(),
            owners: Default::default(),
            streams: Default::default(),
            event_counter: fastrand::u64(..).into(),
            tasks: Tasks::new(&node),
            node,
            access,
            broker,
        });
        engine.tasks.spawn_loop(engine.clone().redeliver());
        engine.tasks.spawn_loop(engine.clone().remove_orphaned_inboxes());
        engine.tasks.spawn_loop(engine.clone().keep_storing_successes());
        engine
    }

    /// Returns an id for a publish, a run or an alarm's action that begins now.
    pub fn new_event_id(&self, source: EventSource, source_arn: &str) -> Uuid {
        let (source_hash, counter) = (EventId::hash_of(source_arn), self.event_counter.fetch_add(1, Relaxed));
        self.node.keys.event_id(EventId { source, source_hash, at: self.node.clock.steady(), counter })
    }

    /// Only a `--dev` server spends writes on what has gone well.
    pub fn records_successes(&self) -> bool {
        self.access.is_dev()
    }
}

#[async_trait]
impl Service for Engine {
    async fn drain(&self) {
        self.tasks.drain(GRACE).await;
        self.store_successes().await;
    }
}
