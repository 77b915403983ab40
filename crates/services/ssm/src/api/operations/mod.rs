//! One function for each operation of Parameter Store.

mod changes;
mod reads;
mod tags;

pub use changes::*;
pub use reads::*;
pub use tags::*;
