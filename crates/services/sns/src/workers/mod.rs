//! SNS's background work: each subscription's `dispatcher`, the request that it makes to a `webhook`, the `signer` of
//! that, each FIFO topic's `fan_out`, and the `stats` of deliveries.

mod dispatcher;
mod fan_out;
mod signer;
mod stats;
mod webhook;

use http_client::webhook::Failure;
pub use signer::Signer;
pub use stats::DeliveryStats;
