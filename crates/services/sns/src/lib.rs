//! SNS topics. A publish to a standard topic delivers at once to the queues and functions that want it. For a webhook, or a target
//! that is not available, it puts a notification into the subscription's inbox, and a dispatcher takes it from there.
//! A publish to a FIFO topic goes into the topic's own inbox, and is fanned out from there in order.
//!
//! - `api`: the wire types, and one function for each operation.
//! - `calls`: the authorized calls that the API, the console and templates make.
//! - `definitions`: topics, subscriptions and notifications as they are stored, with their rules.
//! - `resources`: the resources of templates.
//! - `subscribers`: the subscriptions of each topic, ready to be matched and delivered to.
//! - `workers`: the dispatchers, the fan-out of FIFO topics, and the signer.

mod api;
mod calls;
mod definitions;
pub mod resources;
mod subscribers;
mod workers;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use auth::Access;
use base::Account;
use broker::Broker;
use cluster::{Node, Table};
use delivery::{Engine, Tasks};
use parking_lot::Mutex;
use queue::EventSource;
use service::{Core, Definition, Recorder, Service};
use uuid::Uuid;

pub use calls::Accepted;
pub use definitions::{Attributes, Endpoint, MAX_SUBJECT_CHARS, Permission, Publication, Subscription, Topic};
use subscribers::Subscribers;
pub use workers::DeliveryStats;

pub static SERVICE: Definition = Definition {
    apis: &[api::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            services.add(Sns::start(services, services.get::<Engine>().clone()).await?);
            Ok(())
        })
    },
};

pub struct Sns {
    node: Arc<Node>,
    access: Arc<Access>,
    broker: Arc<Broker>,
    engine: Arc<Engine>,
    recorder: Arc<Recorder>,
    topics: Table<Topic>,
    subscriptions: Table<Subscription>,
    subscribers: Arc<Subscribers>,
    signer: workers::Signer,
    /// The keys are the ids of subscriptions.
    delivery_stats: Mutex<HashMap<Uuid, DeliveryStats>>,
    tasks: Tasks,
}

impl Sns {
    async fn start(core: &Core, engine: Arc<Engine>) -> base::Result<Arc<Self>> {
        let Core { node, access, broker, recorder, .. } = core.clone();
        let subscribers = Arc::new(Subscribers::default());
        let (observed, account) = (subscribers.clone(), node.account.clone());
        let observer = move |old: Option<&_>, new: Option<&_>| observed.update(old, new, &account);
        let sns = Arc::new(Self {
            topics: Table::open(&node, "topics")?,
            subscriptions: Table::open_observed(&node, "subscriptions", Box::new(observer))?,
            subscribers,
            signer: workers::Signer::open(&node)?,
            delivery_stats: Mutex::default(),
            tasks: Tasks::new(&node),
            node,
            access,
            broker,
            engine,
            recorder,
        });
        sns.remove_orphans(sns.subscriptions.list("")).await?;
        sns.engine.connect_topics(Arc::downgrade(&sns) as Weak<Self>);
        sns.engine.connect_producer(EventSource::Topic, Arc::downgrade(&sns) as Weak<Self>);
        sns.tasks.spawn_loop(sns.clone().supervise_dispatchers());
        sns.tasks.spawn_loop(sns.clone().supervise_fan_outs());
        Ok(sns)
    }

    fn account(&self) -> &Account {
        &self.node.account
    }
}

#[async_trait]
impl Service for Sns {
    /// Starts no more deliveries, and waits a little for those under way.
    async fn drain(&self) {
        self.tasks.drain(delivery::GRACE).await;
    }
}
