//! The typed calls that the API, the console and templates share. Each checks its caller's permissions first.

mod deliver;
mod events;
mod filters;
mod groups;
mod policies;

pub use events::{GroupSummary, Page, Query, StreamSummary};
