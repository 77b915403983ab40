//! What EventBridge stores, and the rules for changing it. Nothing here does I/O.

mod api_destination;
mod bus;
mod clock_jumps;
pub mod connection;
mod event;
mod group;
mod id;
mod input;
mod schedule;
mod target;
mod timing;

pub use api_destination::ApiDestination;
pub use bus::Bus;
pub use connection::Connection;
pub use event::{Entry, Event};
pub use group::ScheduleGroup;
pub use id::{Kind, ScheduleId};
pub use input::Transformer;
pub use schedule::{Run, Schedule, parse_pattern};
pub use target::Target;
pub use timing::Timing;
