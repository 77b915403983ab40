//! Custom resources, which a function of the user's creates, updates and deletes.
//! <https://docs.aws.amazon.com/AWSCloudFormation/latest/UserGuide/crpg-ref.html>
//!
//! - `custom`: the resource in its template and its stack.
//! - `request`: calling its handler, and waiting for the answer.

mod custom;
mod request;

pub use custom::{Custom, custom};
pub use request::{ANSWERS_PATH, Answers};
use service::resource::{Kind, Phase, Resources};

/// Custom resources have types of any name, so the design finds them itself.
pub const RESOURCES: Resources = Resources { types: &[], kinds: &[Kind::of::<Custom>("Custom", Phase::Custom)] };
