//! SNS's background work: each subscription's `dispatcher`, the request that it makes to a `webhook`, and the `stats` of
//! deliveries.

mod dispatcher;
mod stats;
mod webhook;

use http_client::webhook::Failure;
pub use stats::DeliveryStats;
