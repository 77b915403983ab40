//! The authorized calls that the API, the console, templates and other services all make.

mod deliver;
mod publish;
mod subscriptions;
mod topics;

pub use publish::Accepted;
