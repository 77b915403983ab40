//! The HTTP server. It knows the services only by their [`Definition`](service::Definition)s.
//!
//! - `event_loop`: the async runtime.
//! - `listener`, `tls`, `unauthenticated`, `connection`: accepting connections.
//! - `direct`: HTTP for small calls on queues. hyper serves all other requests.
//! - `request`: the way of one request, to a page, to the leader or to its API.
//! - `registry`: which API a request is for.
//! - `browser`, `admission`: the checks before an API sees a request.
//! - `hang_up`: what becomes of a request whose client has gone.
//! - `header_case`: the one header whose case we keep.
//! - `relay`: requests between nodes.
//! - `health`, `metrics`: the server's own pages.

mod admission;
mod browser;
mod connection;
mod direct;
mod event_loop;
mod hang_up;
mod header_case;
mod health;
mod listener;
mod metrics;
mod registry;
mod relay;
mod repoll;
mod request;
mod tls;
mod unauthenticated;

use std::sync::Arc;

use aws_protocol::{ApiError, Reply};
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use parking_lot::RwLock;
use service::{Call, Core, RawCall, Services};

pub use event_loop::block_on;
pub use listener::Listener;
use metrics::RequestCounts;
use registry::Registry;
pub use tls::Tls;

/// Answers browsers. It checks its visitors itself, since they bring cookies and not signatures.
pub type Console = for<'a> fn(RawCall<'a>, Incoming) -> BoxFuture<'a, Reply>;

/// Answers a call that names a service which the server lacks.
pub type Fallback = for<'a> fn(&'a Call<'a>, &'a str) -> BoxFuture<'a, Result<Reply, ApiError>>;

pub struct Server {
    /// This holds no service, only what every node has.
    pub local: Services,
    /// These run while this node is the leader. Otherwise their requests are relayed.
    leader: RwLock<Option<Arc<Services>>>,
    registry: Registry,
    console: Console,
    fallback: Fallback,
    requests: RequestCounts,
}

impl Server {
    pub fn new(core: Core, console: Console, fallback: Fallback) -> Arc<Self> {
        let registry = Registry::new(core.definitions);
        let requests = RequestCounts::new(&registry);
        Arc::new(Self { local: Services::new(core), leader: RwLock::default(), registry, console, fallback, requests })
    }

    pub fn set_leader_services(&self, services: Option<Arc<Services>>) {
        *self.leader.write() = services;
    }

    fn leader_services(&self) -> Option<Arc<Services>> {
        self.leader.read().clone().filter(|services| services.node.lease().check().is_ok())
    }
}
