//! The front door: HTTP, and each AWS protocol decoded into typed calls and encoded back. No rule of a service lives
//! here.
//!
//! - `door`: connections, and what every request passes before it reaches a service.
//! - `protocol`: the wire formats, and errors in each.
//! - One module for each service: its operations' inputs and outputs, and its error codes.

mod door;
mod lambda;
mod logs;
mod protocol;
mod sqs;
mod sts;

use std::{net::SocketAddr, sync::Arc};

use access::Access;
use broker::Broker;
use cluster::Node;
use functions::Functions;

pub use door::{PublicUrl, serve};

pub struct Api {
    pub node: Arc<Node>,
    pub access: Arc<Access>,
    pub broker: Arc<Broker>,
    pub functions: Arc<Functions>,
    pub address: SocketAddr,
    pub public_url: Option<PublicUrl>,
    /// For requests that name none.
    pub region: String,
}
