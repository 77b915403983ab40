//! Settles the events that a crash or a failed write has left in the outbox.

use std::sync::Arc;

use delivery::RETRY_AFTER;

use crate::S3;

impl S3 {
    pub(crate) async fn keep_settling(self: Arc<Self>) {
        loop {
            if let Err(error) = self.settle_all().await {
                tracing::warn!("cannot deliver a bucket's event yet: {error}");
                while self.settle_all().await.is_err() {
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
            self.outbox.has_leftovers.notified().await;
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}
