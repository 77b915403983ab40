//! Ends the deliveries that a service holds, with the reasons why they failed, and reads those reasons back.

use std::time::Duration;

use auth::Caller;
use base::Timestamp;
use bytes::Bytes;
use queue::{
    Context, Queue, QueueName,
    history::{Details, DetailsId, Failure, RemovalReason},
};
use serde::{Deserialize, Serialize};
use shard_state::{ShardState, encode_details};
use storage::ShardId;

use super::Entry;
use crate::{Broker, Call, Result, router::Command, shard::Shard};

/// What becomes of one delivery.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settlement {
    pub handle: String,
    pub failure: Option<Failure>,
    pub next: Next,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Next {
    Delete(RemovalReason),
    /// The message returns when its visibility timeout is over.
    Return,
    /// This has no effect if the message has been received again, so a late worker can't cut another one's time short.
    ReturnAfter(Duration),
}

/// The stacks and logs that were taken out of some failures, to be stored together.
pub(super) struct SharedDetails(Option<Bytes>);

impl SharedDetails {
    pub fn take_from<'a>(failures: impl Iterator<Item = &'a mut Failure>) -> Self {
        let details = Vec::from_iter(failures.map(Failure::take_details));
        Self(details.iter().any(|it| *it != Details::default()).then(|| encode_details(&details)))
    }

    /// Stores them, and makes the same failures point to them.
    pub fn store<'a>(
        self,
        failures: impl Iterator<Item = &'a mut Failure>,
        shard: ShardId,
        state: &mut ShardState,
        now: Timestamp,
    ) {
        let Some(record) = self.0.map(|record| state.add_details(record, now)) else { return };
        failures.enumerate().for_each(|(index, failure)| failure.details = Some(DetailsId { shard, record, index }));
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Settle(Vec<Settlement>);

impl Settlement {
    fn apply(self, queue: &mut Queue, cx: &mut Context) -> Entry<()> {
        let Self { handle, failure, next } = self;
        failure.into_iter().for_each(|failure| queue.report_failure(cx, &handle, failure));
        match next {
            Next::Delete(reason) => return queue.delete(cx, &handle, &reason),
            Next::ReturnAfter(wait) => queue.return_after(cx, &handle, wait),
            Next::Return => {}
        }
        Ok(())
    }
}

impl Command for Settle {
    type Subject = QueueName;
    type Output = Vec<Entry<()>>;

    async fn run(&mut self, shard: &Shard, name: &QueueName) -> Result<Self::Output> {
        let mut all = self.0.clone();
        let details = SharedDetails::take_from(all.iter_mut().flat_map(|it| &mut it.failure));
        let settle = shard.decide_on(name, |state, now| {
            details.store(all.iter_mut().flat_map(|it| &mut it.failure), shard.id, state, now);
            state.on_queue(name, now, |queue, cx| all.into_iter().map(|it| it.apply(queue, cx)).collect())
        });
        let (outcomes, pending) = settle.await?;
        pending.durable().await?;
        Ok(outcomes?)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReadDetails(DetailsId);

impl Command for ReadDetails {
    type Subject = ShardId;
    type Output = Option<Details>;

    async fn run(&mut self, shard: &Shard, _: &ShardId) -> Result<Self::Output> {
        shard.run(|_, _| Ok(())).await?;
        Ok(shard.details(self.0.record).await?.into_iter().nth(self.0.index))
    }
}

impl Broker {
    /// Ends these deliveries in one commit. Only a delete can be refused.
    pub fn settle<'a>(
        &'a self,
        caller: &'a Caller,
        name: &'a QueueName,
        settlements: Vec<Settlement>,
    ) -> Call<'a, Vec<Entry<()>>> {
        Box::pin(self.on_queue(caller, "sqs:DeleteMessage", name, Settle(settlements)))
    }

    /// Gives a stored failure its stack and log, if they are still kept. They stay in the shard where the failure
    /// happened.
    pub(super) async fn add_details(&self, failure: &mut Failure) -> Result<()> {
        if let Some(id) = failure.details
            && let Some(details) = self.router.execute(&id.shard, ReadDetails(id)).await?
        {
            failure.put_details(details);
        }
        Ok(())
    }
}
