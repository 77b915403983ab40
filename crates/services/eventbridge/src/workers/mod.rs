//! EventBridge's deliveries and its background work.
//!
//! - `runner`: finds the runs that are due.
//! - `run`: delivers a run or some events to one target, with its `payload`.
//! - `dispatcher`: empties each API destination's inbox, with one `request` for each message.
//! - `link`: the rate and the token of an API destination, and the requests whose sender waits for them.

mod dispatcher;
mod link;
mod payload;
mod request;
mod run;
mod runner;

pub use link::Links;
pub use payload::FORWARDED_ATTRIBUTE;
