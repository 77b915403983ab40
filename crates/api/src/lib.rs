//! The front door: HTTP, and each AWS protocol decoded into typed calls and encoded back. No rule of a service lives
//! here.
//!
//! - `door`: connections, and what every request passes before it reaches a service.
//! - `protocol`: the wire formats, and errors in each.
//! - One module for each service: its operations' inputs and outputs, and its error codes.

mod door;
mod lambda;
mod logs;
pub mod own;
mod protocol;
mod sqs;
mod sts;

use std::{net::SocketAddr, sync::Arc};

use access::Access;
use broker::Broker;
use cluster::Node;
use functions::Functions;
use hyper::{Request, body::Incoming};

pub use door::{Budget, CONSOLE_PREFIX, PublicUrl, is_cross_site, read_body, serve};
pub use protocol::{Fault, Reply, respond};

pub struct Api {
    pub node: Arc<Node>,
    pub access: Arc<Access>,
    pub broker: Arc<Broker>,
    pub functions: Arc<Functions>,
    pub console: Box<dyn Pages>,
    pub budget: Budget,
    pub address: SocketAddr,
    pub public_url: Option<PublicUrl>,
    /// For requests that name none.
    pub region: String,
}

/// Answers browsers. It checks its visitors itself, since they bring cookies and not signatures.
#[async_trait::async_trait]
pub trait Pages: Send + Sync {
    async fn answer(&self, api: &Arc<Api>, request: Request<Incoming>) -> Reply;
}
