//! One function for each of Lambda's operations.
//!
//! A change is complete when its reply is sent. The reply still names the passing state that AWS's does.

mod aliases;
mod concurrency;
mod functions;
mod invoke;
mod invoke_configs;
mod layers;
mod mappings;
mod permissions;
mod tags;
mod urls;

pub use aliases::*;
pub use concurrency::*;
pub use functions::*;
pub use invoke::*;
pub use invoke_configs::*;
pub use layers::*;
pub use mappings::*;
pub use permissions::*;
pub use tags::*;
pub use urls::*;

fn date(time: base::Timestamp) -> String {
    time.calendar().strftime("%Y-%m-%dT%H:%M:%S%.3f+0000").to_string()
}

/// Returns the size of a page. Most listings give at most 50 items, however many are asked for.
fn page_size(max_items: Option<i64>) -> usize {
    max_items.unwrap_or(50).min(50) as usize
}
