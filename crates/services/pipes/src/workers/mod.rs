//! Each running pipe is a consumer of the delivery engine.
//!
//! - `runner`: runs one pipe, and fills its batches.
//! - `stream`: the same for a pipe from a stream.
//! - `execution`: takes one batch through the enrichment to the target.

mod execution;
mod runner;
mod stream;

use std::{collections::HashMap, sync::Arc};

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Pipes, definitions::Pipe};

impl Pipes {
    /// Keeps one consumer for each running pipe, and replaces it when the pipe's settings change.
    pub(crate) async fn supervise(self: Arc<Self>) {
        let mut changes = self.pipes.watch();
        let mut running: HashMap<String, (Arc<Pipe>, DropGuard)> = HashMap::new();
        self.remove_checkpoints().await;
        loop {
            let mut before = std::mem::take(&mut running);
            for pipe in self.pipes.list("").into_iter().filter(|pipe| pipe.is_running()) {
                let unchanged = before
                    .remove(&pipe.name.key())
                    .filter(|(old, _)| (&old.settings, &old.start) == (&pipe.settings, &pipe.start));
                running.insert(pipe.name.key(), unchanged.unwrap_or_else(|| (pipe.clone(), self.spawn(pipe))));
            }
            drop(before);
            let _ = changes.changed().await;
        }
    }

    /// The consumer ends when the result is dropped. The batches that it has started go on.
    fn spawn(self: &Arc<Self>, pipe: Arc<Pipe>) -> DropGuard {
        let (replaced, running) = (CancellationToken::new(), self.clone().run(pipe));
        let guard = replaced.clone().drop_guard();
        self.tasks.spawn_loop(async move {
            replaced.run_until_cancelled(running).await;
        });
        guard
    }
}
