//! Lambda's background tasks. They are the delivery engine's consumers, with functions as their targets.
//!
//! - `poller`: runs one event source mapping. It fills a `batch`, whose records `event` writes.
//! - `stream`: a function as the target of a mapping from a stream.
//! - `batch_result`: reads what the function returned.
//! - `failures`: what a message's history says about a failed invocation.
//! - `async_calls`: runs a function's asynchronous calls, and `destinations` reports how each one ended.
//! - `processes`: the functions' code, slots and pools.
//! - `meters`: what the metrics are made from.

mod async_calls;
mod batch;
mod batch_result;
mod destinations;
mod event;
mod failures;
mod meters;
mod poller;
mod processes;
mod stream;

use std::{collections::HashSet, sync::Arc};

pub(crate) use self::{async_calls::event_in, event::event_of, stream::attempted};
pub use self::{
    batch_result::{BatchItems, BatchResult},
    event::Record,
    failures::BatchFailure,
};
use crate::Lambda;
pub use failures::failure_of;
pub use meters::{Meter, MeterScope};
pub use processes::{Host, LayerFolder, LayerSource, MAX_ZIP_BYTES, Pools, zip_of};

impl Lambda {
    /// Starts a consumer for each definition that is new. A consumer ends by itself once its definition is gone.
    pub(crate) async fn supervise(self: Arc<Self>) {
        let (mut functions, mut mappings) = (self.functions.watch(), self.mappings.watch());
        let mut running = HashSet::new();
        self.remove_checkpoints().await;
        loop {
            self.update_pools();
            let before = std::mem::take(&mut running);
            for function in self.functions.list("") {
                if running.insert(function.id) && !before.contains(&function.id) {
                    self.tasks.spawn_loop(self.clone().run_async_calls(function));
                }
            }
            for mapping in self.mappings.list("") {
                if running.insert(mapping.id) && !before.contains(&mapping.id) {
                    self.tasks.spawn_loop(self.clone().poll_mapping(mapping.id));
                }
            }
            tokio::select! {
                _ = functions.changed() => {}
                _ = mappings.changed() => {}
            }
        }
    }

    /// Returns once a change of the definitions has made `unchanged` false.
    async fn until_redefined(&self, unchanged: impl Fn() -> bool) {
        let (mut functions, mut mappings) = (self.functions.watch(), self.mappings.watch());
        while unchanged() {
            tokio::select! {
                _ = functions.changed() => {}
                _ = mappings.changed() => {}
            }
        }
    }
}
