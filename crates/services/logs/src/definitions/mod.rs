//! What is stored of a log group, and the rules for changing and filtering it. Nothing here does I/O.

pub mod emf;
mod event;
pub mod group;
pub mod journal;
mod metric_filter;
mod pattern;
mod resource_policy;
mod settings;
mod space;

pub use event::{Event, EventId, IDS_PER_MS, Summary};
pub use metric_filter::MetricFilter;
pub use pattern::{Line, Pattern};
pub use resource_policy::ResourcePolicy;
pub use settings::Settings;
pub use space::LogSpace;

/// A region, and the name of a group in it.
pub type GroupKey = (String, String);
