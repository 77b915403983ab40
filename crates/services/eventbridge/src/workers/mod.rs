//! EventBridge's deliveries and its background work.
//!
//! - `runner`: finds the runs that are due.
//! - `run`: delivers a run or some events to one target, with its `payload`.
//! - `dispatcher`: empties each API destination's inbox, with one `request` for each message.

mod dispatcher;
mod payload;
mod request;
mod run;
mod runner;

pub use payload::FORWARDED_ATTRIBUTE;
