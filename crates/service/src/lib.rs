//! What the server and a service know of each other. Both depend on this crate, and neither depends on the other.
//!
//! - `definition`: what a service declares. That is its APIs, its resources and how to start it.
//! - `services`: the running services, and the parts of the server that all of them use.
//! - `resource`: a service's resources in templates.
//! - `call`, `peer`: a request as a service gets it, and the client's connection.
//! - `authentication`: finding a request's caller.
//! - `serve`: answering a call through an API's generated model.
//! - `body`: reading request bodies within the server's memory budget.
//! - `recorder`: the metrics that services report.
//! - `address`: how clients reach the server.
//! - `site`: the addresses of function URLs and APIs, which are kept apart from the server's own origin.

mod address;
mod authentication;
pub mod body;
mod call;
mod definition;
mod peer;
mod recorder;
pub mod resource;
mod restart;
mod serve;
mod services;
mod site;

pub use address::{Address, CONSOLE_PREFIX, PublicUrl, has_browser_agent, is_cross_site, is_from_browser, scheme};
pub use authentication::{rejected, unavailable};
pub use call::{Call, CallBody, RawCall, TARGET, TIME, TRACE, header};
pub use definition::{AnyBody, AnyReply, Api, Definition, Handler};
pub use peer::Peer;
pub use recorder::{Measure, Recorded, Recorder, Scope};
pub use restart::Restart;
pub use serve::{Run, serve, serve_body};
pub use services::{Core, RequestCount, Service, Services};
pub use site::{API_ID_CHARS, SPELLINGS, Site, SiteKind, Spelled, is_api_id, with_local_apis};
