//! EventBridge Pipes. A pipe is a consumer of a queue or a stream. It filters each batch, has a function enrich it, and
//! hands it to a target. What fails is retried as it is with a mapping.
//!
//! - `api`: the wire types, and one function for each operation.
//! - `calls`: the authorized calls that the API and templates make.
//! - `definitions`: a pipe as it is stored, its rules, and what it makes of an event.
//! - `resources`: the resource of templates.
//! - `workers`: the consumers.

mod api;
mod calls;
mod definitions;
pub mod resources;
mod workers;

use std::sync::Arc;

use async_trait::async_trait;
use auth::Access;
use base::Account;
use broker::Broker;
use cluster::{Node, Table};
use delivery::{Engine, Tasks};
use eventbridge::EventBridge;
use lambda::Lambda;
use service::{Core, Definition, Recorder, Service, Services};

pub use calls::Wiring;
use definitions::Pipe;

pub static SERVICE: Definition = Definition {
    apis: &[api::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            services.add(Pipes::start(services)?);
            Ok(())
        })
    },
};

pub struct Pipes {
    node: Arc<Node>,
    access: Arc<Access>,
    broker: Arc<Broker>,
    engine: Arc<Engine>,
    events: Arc<EventBridge>,
    lambda: Arc<Lambda>,
    recorder: Arc<Recorder>,
    pipes: Table<Pipe>,
    /// Each execution under way holds a clone of this.
    executions: Arc<()>,
    tasks: Tasks,
}

impl Pipes {
    fn start(services: &Services) -> base::Result<Arc<Self>> {
        let Core { node, access, broker, recorder, .. } = Core::clone(services);
        let started = Arc::new(Self {
            pipes: Table::open(&node, "pipes")?,
            executions: Arc::default(),
            tasks: Tasks::new(&node),
            engine: services.get::<Engine>().clone(),
            events: services.get::<EventBridge>().clone(),
            lambda: services.get::<Lambda>().clone(),
            node,
            access,
            broker,
            recorder,
        });
        started.tasks.spawn_loop(started.clone().supervise());
        Ok(started)
    }

    fn account(&self) -> &Account {
        &self.node.account
    }
}

#[async_trait]
impl Service for Pipes {
    async fn drain(&self) {
        self.tasks.drain(self.lambda.stop_timeout).await;
    }

    async fn abandon(&self) {
        self.tasks.abandon();
        self.drain().await;
    }
}
