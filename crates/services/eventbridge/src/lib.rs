//! EventBridge's buses, rules and API destinations, and its Scheduler. A rule and a schedule are both stored as a
//! [`Schedule`]. An event is delivered to its targets before its sender gets a reply, so a bus stores none.
//!
//! - `api`: the wire types of the two APIs, and one function for each operation.
//! - `calls`: the authorized calls that the APIs, the console and templates make.
//! - `definitions`: all that is stored, with its rules.
//! - `matcher`: finds the rules that match an event.
//! - `resources`: the resources of templates.
//! - `workers`: the runner of all that has a timing, and the dispatchers of API destinations.

mod api;
mod calls;
mod definitions;
mod matcher;
mod resources;
mod workers;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use auth::Access;
use base::Account;
use broker::Broker;
use cluster::{Node, Table};
use delivery::{Engine, Tasks};
use queue::EventSource;
use service::{Core, Definition, Recorder, Service};
use tokio::sync::RwLock;

pub use api::rules::model::{PutEventsRequestEntry, PutEventsResultEntry, PutRuleRequest, Target as RuleTarget};
use definitions::{ApiDestination, Bus, Connection, ScheduleGroup};
pub use definitions::{Kind, Run, Schedule, ScheduleId, Target, Timing};
use matcher::Matchers;
pub use resources::rules::Rule as RuleResource;

pub static SERVICE: Definition = Definition {
    apis: &[api::rules::API, api::scheduler::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            let Core { node, access, broker, recorder, .. } = Core::clone(services);
            services.add(EventBridge::start(node, access, broker, services.get::<Engine>().clone(), recorder)?);
            Ok(())
        })
    },
};

pub struct EventBridge {
    node: Arc<Node>,
    access: Arc<Access>,
    broker: Arc<Broker>,
    engine: Arc<Engine>,
    recorder: Arc<Recorder>,
    schedules: Table<Schedule>,
    groups: Table<ScheduleGroup>,
    buses: Table<Bus>,
    matchers: Arc<Matchers>,
    connections: Table<Connection>,
    apis: Table<ApiDestination>,
    links: workers::Links,
    /// A write to a schedule or a rule shares this. The creation or deletion of a group, and the deletion of a bus,
    /// holds it alone. So nothing is still being written into one that is gone.
    group_changes: RwLock<()>,
    tasks: Tasks,
}

impl EventBridge {
    pub fn start(
        node: Arc<Node>,
        access: Arc<Access>,
        broker: Arc<Broker>,
        engine: Arc<Engine>,
        recorder: Arc<Recorder>,
    ) -> base::Result<Arc<Self>> {
        let matchers = Arc::new(Matchers::default());
        let observed = matchers.clone();
        let started = Arc::new(Self {
            schedules: Table::open_observed(&node, "schedules", Box::new(move |old, new| observed.update(old, new)))?,
            buses: Table::open(&node, "event-buses")?,
            matchers,
            connections: Table::open(&node, "connections")?,
            apis: Table::open(&node, "api-destinations")?,
            links: workers::Links::default(),
            groups: Table::open(&node, "schedule-groups")?,
            group_changes: RwLock::default(),
            tasks: Tasks::new(&node),
            node,
            access,
            broker,
            engine,
            recorder,
        });
        let weak: Weak<Self> = Arc::downgrade(&started);
        started.engine.connect_producer(EventSource::Schedule, weak.clone());
        started.engine.connect_producer(EventSource::Bus, weak.clone());
        started.engine.connect_buses(weak.clone());
        started.engine.connect_apis(weak);
        started.tasks.spawn_loop(started.clone().supervise_dispatchers());
        started.tasks.spawn(started.clone().run_schedules());
        Ok(started)
    }

    fn account(&self) -> &Account {
        &self.node.account
    }
}

#[async_trait]
impl Service for EventBridge {
    /// Starts no more deliveries, and waits a little for those under way.
    async fn drain(&self) {
        self.tasks.drain(delivery::GRACE).await;
    }
}
