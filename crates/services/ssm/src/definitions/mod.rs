//! Parameters as they are stored, with their rules.

mod filter;
mod name;
mod parameter;
mod version;

pub use filter::Filter;
pub use name::{ParameterName, Path, is_label, is_reserved, split_selector};
pub use parameter::Parameter;
pub use version::{Author, TEXT, Version};
