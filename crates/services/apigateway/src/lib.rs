//! API Gateway's REST and HTTP APIs, and load balancers. Each takes HTTP requests to a function, a queue, a topic or a
//! bus, and answers once that has done its work. So nothing of a request is stored here.
//!
//! - `api`: the management calls. They address the items of a tree by their paths.
//! - `calls`: the authorized changes that the API and templates make.
//! - `definitions`: the items as they are stored, and the rules for changing them.
//! - `routes`: what a stage does with a request, worked out once from its items.
//! - `requests`: answers the requests.
//! - `resources`: the resources of templates.
//! - `faults`: what the doctor is told.

mod api;
mod calls;
mod definitions;
mod faults;
mod requests;
mod resources;
mod routes;

use std::sync::{Arc, Weak};

use auth::Access;
use base::Account;
use cluster::{Node, Table};
use delivery::Engine;
use lambda::Lambda;
use logs::Logs;
use queue::EventSource;
use service::{Core, Definition, Recorder, Service, Services};

use definitions::Item;
pub use faults::{Fault, FaultKind};

pub static SERVICE: Definition = Definition {
    apis: &[api::API, requests::API, requests::balancer::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            services.add(ApiGateway::start(services)?);
            Ok(())
        })
    },
};

pub struct ApiGateway {
    node: Arc<Node>,
    access: Arc<Access>,
    engine: Arc<Engine>,
    lambda: Arc<Lambda>,
    logs: Arc<Logs>,
    recorder: Arc<Recorder>,
    /// The keys are the items' paths.
    items: Table<Item>,
    /// A change holds this from its reads to its write, since it learns only on the way which items it touches.
    changing: tokio::sync::Mutex<()>,
    cache: Arc<routes::Cache>,
    usage: requests::Usage,
}

impl ApiGateway {
    fn start(services: &Services) -> base::Result<Arc<Self>> {
        let Core { node, access, recorder, .. } = Core::clone(services);
        let cache = Arc::<routes::Cache>::default();
        let observed = cache.clone();
        let observer = move |old: Option<&Item>, new: Option<&Item>| {
            old.or(new).into_iter().for_each(|it| observed.forget(&it.path))
        };
        let started = Arc::new(Self {
            items: Table::open_observed(&node, "api-items", Box::new(observer))?,
            changing: Default::default(),
            usage: Default::default(),
            engine: services.get::<Engine>().clone(),
            lambda: services.get::<Lambda>().clone(),
            logs: services.get::<Logs>().clone(),
            cache,
            node,
            access,
            recorder,
        });
        started.engine.connect_producer(EventSource::Api, Arc::downgrade(&started) as Weak<Self>);
        Ok(started)
    }

    fn account(&self) -> &Account {
        &self.node.account
    }
}

impl Service for ApiGateway {}
