//! The calls on parameters. Each authorizes its caller.

mod changes;
mod reads;

pub use reads::Resolved;
