//! The broker's operations. Each takes its [`Caller`](access::Caller), and returns only what is durable.

mod messages;
mod queues;
mod receive;
mod tasks;

pub use messages::Entry;
pub use queues::{Page, Paging};
pub use receive::Received;
pub use tasks::TaskHandle;
