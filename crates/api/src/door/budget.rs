//! Bounds the memory that large messages take on their way in and out, whatever the number of clients.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Reply;

/// A request is copied a few times on its way to the disk, so it costs a multiple of this.
const INCOMING_BYTES: usize = 16 << 20;
const OUTGOING_BYTES: usize = 32 << 20;
/// Anything smaller costs about what its connection does, and never waits behind a large one.
const SMALL_BYTES: usize = 32 << 10;

pub struct Budget {
    incoming: Arc<Semaphore>,
    outgoing: Arc<Semaphore>,
}

/// Counts against the budget until it is dropped.
pub type Share = Option<OwnedSemaphorePermit>;

impl Default for Budget {
    fn default() -> Self {
        Self { incoming: Semaphore::new(INCOMING_BYTES).into(), outgoing: Semaphore::new(OUTGOING_BYTES).into() }
    }
}

impl Budget {
    /// Waits until there is room for a request. That leaves its body in the network, which slows its sender.
    pub async fn admit(&self, bytes: usize) -> Share {
        if bytes < SMALL_BYTES {
            return None;
        }
        self.incoming.clone().acquire_many_owned(bytes.min(INCOMING_BYTES / 8) as u32).await.ok()
    }

    /// A client that stops reading must not stop the others, so a receive never waits for room. It returns fewer
    /// messages instead, and at least one.
    pub fn allowance(&self) -> Allowance<'_> {
        Allowance { outgoing: &self.outgoing, share: None }
    }
}

pub struct Allowance<'a> {
    outgoing: &'a Arc<Semaphore>,
    share: Share,
}

impl broker::Allowance for Allowance<'_> {
    fn bytes(&self) -> usize {
        self.outgoing.available_permits().max(8 * SMALL_BYTES)
    }

    fn spend(&mut self, bytes: usize) {
        if bytes >= SMALL_BYTES {
            self.share =
                self.outgoing.clone().try_acquire_many_owned(bytes.min(self.outgoing.available_permits()) as u32).ok();
        }
    }
}

impl Allowance<'_> {
    /// Keeps the share until the client has read the reply.
    pub fn hold_for(self, reply: Reply) -> Reply {
        struct Charged {
            body: Bytes,
            _share: OwnedSemaphorePermit,
        }

        impl AsRef<[u8]> for Charged {
            fn as_ref(&self) -> &[u8] {
                &self.body
            }
        }

        let Some(share) = self.share else { return reply };
        reply.map(|body| {
            Full::new(Bytes::from_owner(Charged { body: body.into_inner().unwrap_or_default(), _share: share }))
        })
    }
}
