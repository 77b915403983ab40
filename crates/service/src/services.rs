//! The running services. Each finds those that it uses by their types.

use std::{
    any::{Any, type_name},
    ops::Deref,
    sync::Arc,
};

use async_trait::async_trait;
use auth::{Access, Caller};
use base::Result;
use broker::Broker;
use cluster::{Lease, Node};
use futures_util::future::join_all;

use crate::{Address, Definition, Recorder, Restart, body::Budget};

/// An API's name, the class of an HTTP status such as `2xx`, and how many replies were of both.
pub type RequestCount = (&'static str, &'static str, u64);

/// The parts of the server that every node has, and that every service may use.
#[derive(Clone)]
pub struct Core {
    /// These are all services, in the order in which they start.
    pub definitions: &'static [&'static Definition],
    pub node: Arc<Node>,
    pub access: Arc<Access>,
    pub broker: Arc<Broker>,
    pub budget: Arc<Budget>,
    pub recorder: Arc<Recorder>,
    pub address: Address,
    /// A request that names no region is for this one.
    pub region: String,
    pub restart: Restart,
}

impl Core {
    /// Returns the same parts, for work that must stop when the lease ends.
    pub fn during(&self, lease: &Arc<Lease>) -> Self {
        Self { node: self.node.with_lease(lease), broker: self.broker.during(lease), ..self.clone() }
    }

    /// Returns `None` on one machine.
    pub fn cluster(&self, caller: &Caller) -> Result<Option<cluster::Overview>> {
        caller.authorize("sqs:ListQueues", &"*")?;
        Ok(self.node.cluster.as_ref().map(|cluster| cluster.overview()))
    }
}

/// The server calls these on every running service. A stop calls `drain`, and then `abandon` and `flush`.
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// Takes no more work, and waits a little for what is under way.
    async fn drain(&self) {}

    /// Ends at once whatever still runs outside the server's process.
    async fn abandon(&self) {}

    /// Stores what it keeps in memory between writes.
    async fn flush(&self) {}

    /// Returns its part of `/metrics`, in Prometheus's text format.
    async fn metrics(&self, _: &Caller, _: &[RequestCount]) -> Result<String> {
        Ok(String::new())
    }
}

#[derive(Clone)]
pub struct Services {
    core: Core,
    /// Each value is an `Arc` of a service, or of a service's options.
    by_type: Vec<Arc<dyn Any + Send + Sync>>,
    /// They are in the order in which they were started.
    running: Vec<Arc<dyn Service>>,
}

impl Deref for Services {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

impl Services {
    pub fn new(core: Core) -> Self {
        Self { core, by_type: Vec::new(), running: Vec::new() }
    }

    /// Keeps the options that a service will ask for when it starts.
    pub fn provide<T: Send + Sync + 'static>(&mut self, options: Arc<T>) {
        self.by_type.push(Arc::new(options));
    }

    pub fn add<T: Service>(&mut self, service: Arc<T>) {
        self.running.push(service.clone());
        self.provide(service);
    }

    /// Panics if the service has not been started, which is a mistake in the order of the wiring.
    pub fn get<T: 'static>(&self) -> &Arc<T> {
        let found = self.by_type.iter().find_map(|value| value.downcast_ref());
        found.unwrap_or_else(|| panic!("{} must be started first", type_name::<T>()))
    }

    /// Handlers that are still running may call the server, so it must go on serving meanwhile.
    pub async fn drain(&self) {
        futures_util::future::join_all(self.running.iter().map(|service| service.drain())).await;
    }

    pub async fn abandon(&self) {
        for service in &self.running {
            service.abandon().await;
        }
    }

    /// Does nothing if another node may be the leader by now.
    pub async fn flush(&self) {
        if self.node.lease().check().is_ok() {
            join_all(self.running.iter().map(|service| service.flush())).await;
        }
    }

    pub async fn metrics(&self, caller: &Caller, requests: &[RequestCount]) -> Result<String> {
        let mut text = String::new();
        for service in &self.running {
            text += &service.metrics(caller, requests).await?;
        }
        Ok(text)
    }
}
