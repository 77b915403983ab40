//! Adds to `yukue.undelivered`, and lists the inboxes, in which work waits that is yet to be delivered.

use base::{Timestamp, counted};
use futures_util::future::try_join_all;
use queue::{Capacity, Message, QueueName, history::Event};
use serde::{Deserialize, Serialize};
use storage::ShardId;
use uuid::Uuid;

use super::failures::SharedDetails;
use crate::{Broker, Call, Result, router::Command, shard::Shard};

const CAPACITY: Capacity = Capacity { messages: 1_000_000, bytes: 1 << 30 };
/// While the queue stays full, the log says so once for this many messages.
const EVICTIONS_PER_WARNING: u64 = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeepUndelivered(Vec<(Message, Event)>);

impl Command for KeepUndelivered {
    type Subject = QueueName;
    type Output = Vec<Uuid>;

    async fn run(&mut self, shard: &Shard, name: &QueueName) -> Result<Vec<Uuid>> {
        shard.check_intake().await?;
        let mut all = self.0.clone();
        let details = SharedDetails::take_from(all.iter_mut().filter_map(|(_, given_up)| given_up.failure_mut()));
        let keep = shard.run(|state, now| {
            details.store(all.iter_mut().filter_map(|(_, given_up)| given_up.failure_mut()), shard.id, state, now);
            state.on_queue(name, now, |queue, cx| {
                let before = queue.definition().evictions.count;
                let ids =
                    all.into_iter().map(|(message, given_up)| queue.append(cx, message, Some(given_up))).collect();
                let after = before + queue.evict_beyond(cx, CAPACITY) as u64;
                if before.div_ceil(EVICTIONS_PER_WARNING) < after.div_ceil(EVICTIONS_PER_WARNING) {
                    tracing::error!("{name} is full, and has dropped its oldest: {} so far", counted(after, "message"));
                }
                ids
            })
        });
        shard.once_listed(keep).await
    }
}

/// What waits in one inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InboxSummary {
    pub name: QueueName,
    pub messages: usize,
    /// This many of them have failed before.
    pub failed: usize,
    pub oldest_at: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListInboxes;

impl Command for ListInboxes {
    type Subject = ShardId;
    type Output = Vec<InboxSummary>;

    async fn run(&mut self, shard: &Shard, _: &ShardId) -> Result<Self::Output> {
        let list = shard.decide(|state, now| {
            let summaries =
                state.queues().filter(|queue| queue.definition().name.is_inbox()).map(|queue| InboxSummary {
                    name: queue.definition().name.clone(),
                    messages: queue.counts().total(),
                    failed: queue.causes().iter().map(|cause| cause.messages).sum(),
                    oldest_at: queue.stats(now).oldest_at,
                });
            summaries.collect()
        });
        Ok(list?.0)
    }
}

impl Broker {
    /// Takes each message with the event that gives it up, and returns their ids. A full disk refuses them, so that they stay
    /// where they are.
    pub fn keep_undelivered<'a>(&'a self, region: &'a str, messages: Vec<(Message, Event)>) -> Call<'a, Vec<Uuid>> {
        Box::pin(async move { self.router.execute(&QueueName::undelivered(region), KeepUndelivered(messages)).await })
    }

    pub fn inboxes(&self) -> Call<'_, Vec<InboxSummary>> {
        Box::pin(async move {
            let mut asked = Vec::new();
            for shard in self.router.shards() {
                asked.push(self.router.try_once(&shard.id, ListInboxes, None));
            }
            Ok(try_join_all(asked).await?.concat())
        })
    }
}
