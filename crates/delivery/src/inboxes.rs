//! Knows whose work each inbox holds.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use auth::Caller;
use broker::{InboxSummary, Peeked, Result};
use parking_lot::Mutex;
use queue::QueueName;

use crate::{Address, Engine, Kind};

const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);

/// The function, subscription or API destination that an inbox belongs to.
#[derive(Clone)]
pub struct Owner {
    pub kind: Kind,
    /// The ARN of the function or the API destination, or of the subscription's topic.
    pub source: String,
    pub to: Address,
    /// This replaces a message's stored form with its payload.
    pub unwrap: fn(&mut Peeked),
}

#[derive(Default)]
pub struct Owners(pub Mutex<HashMap<QueueName, Owner>>);

/// Work that waits for its target.
pub struct Backlog {
    pub owner: Owner,
    pub inbox: InboxSummary,
}

impl Engine {
    pub fn owner_of(&self, inbox: &QueueName) -> Option<Owner> {
        self.owners.0.lock().get(inbox).cloned()
    }

    /// Returns the backlogs that the caller may trace.
    pub async fn backlogs(&self, caller: &Caller) -> Result<Vec<Backlog>> {
        let may_see = |inbox: &InboxSummary| {
            self.broker.check(caller, "sqs:ReceiveMessage", &QueueName::undelivered(inbox.name.region())).is_ok()
        };
        let inboxes = self.broker.inboxes().await?.into_iter().filter(|inbox| inbox.messages > 0 && may_see(inbox));
        Ok(inboxes.filter_map(|inbox| Some(Backlog { owner: self.owner_of(&inbox.name)?, inbox })).collect())
    }

    /// Deletes the inboxes that a crash has left behind when their owners were deleted. An inbox is created just before
    /// its owner, so it must have had none in two sweeps.
    pub(crate) async fn remove_orphaned_inboxes(self: Arc<Self>) {
        let mut suspects = HashSet::new();
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let names = self.broker.inboxes().await.into_iter().flatten().map(|inbox| inbox.name);
            let orphans =
                HashSet::<_>::from_iter(names.filter(|name| !name.is_built_in() && self.owner_of(name).is_none()));
            for name in Vec::from_iter(orphans.intersection(&suspects)) {
                let _ = self.broker.delete_queue(&self.access.server(), name).await;
            }
            suspects = orphans;
        }
    }
}
