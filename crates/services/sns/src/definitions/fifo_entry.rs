//! A publish as it waits in a FIFO topic's inbox. That is a FIFO queue, so it keeps each group's order, drops duplicates,
//! and gives the message its id and its sequence number.

use queue::Draft;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Notification, Topic};

#[derive(Serialize, Deserialize)]
pub struct FifoEntry {
    #[serde(flatten)]
    pub notification: Notification,
    /// These subscriptions wanted the message when it was published.
    pub recipients: Vec<Uuid>,
}

impl FifoEntry {
    pub fn for_inbox(&self, topic: &Topic) -> Draft {
        let Notification { group, deduplication_id, .. } = &self.notification;
        let scope = group.as_deref().filter(|_| topic.deduplicates_by_group()).unwrap_or_default();
        // Neither id can have a space.
        let scoped = |id: &String| hex::encode(Sha256::digest(format!("{scope} {id}")));
        let draft = Draft::json(serde_json::to_string(self).expect("it is plain data"));
        Draft { group: group.clone(), deduplication_id: deduplication_id.as_ref().map(scoped), ..draft }
    }
}
