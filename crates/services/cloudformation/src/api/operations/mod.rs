//! One function for each operation of CloudFormation.
//!
//! - `submission`: the template and the settings that three of them take.

mod change_sets;
mod describe;
mod events;
mod stacks;
mod submission;
mod templates;

use std::sync::Arc;

pub use {change_sets::*, describe::*, events::*, stacks::*, templates::*};

type Service = Arc<crate::CloudFormation>;
