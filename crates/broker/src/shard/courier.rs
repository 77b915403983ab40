//! Carries leaving messages to their targets, a round at a time and strictly in ticket order. The steps, and why they
//! survive a crash at any point, are in `queue`'s `moves.rs`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use queue::{Arrival, Context, Outcome, Position, Queue, QueueName};
use store::StoreError;

use super::{Shard, Shards};
use crate::ledger::Leaving;

const RETRY_AFTER: Duration = Duration::from_millis(100);

impl Shard {
    pub(super) async fn keep_carrying(self: Arc<Self>, shards: Shards) {
        loop {
            self.wake_courier.notified().await;
            while self.carry_round(&shards).await.is_err() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn carry_round(&self, shards: &Shards) -> Result<(), StoreError> {
        let ((round, through), marked) = self.decide(|ledger, _| ledger.next_departures())?;
        marked.durable().await?;

        let (mut outcomes, mut held) = (Vec::new(), BTreeMap::<_, Outcome>::new());
        let mut by_target: BTreeMap<QueueName, Vec<(Position, Arrival)>> = BTreeMap::new();
        for Leaving { position, place, content, mut papers } in round {
            let Some(message) = self.read(position, place, &content).await? else { continue };
            let story = match papers.sent.take() {
                Some(sent) => vec![sent],
                None => self.story(position).await?,
            };
            // In a FIFO queue, what is behind a message that stays must stay too.
            let group = message
                .group
                .clone()
                .filter(|_| message.deduplication_id.is_some())
                .map(|group| (position.queue, group));
            match group
                .as_ref()
                .and_then(|group| held.get(group))
                .cloned()
                .map_or_else(|| papers.complete(message, story), Err)
            {
                Ok((target, arrival)) => by_target.entry(target).or_default().push((position, arrival)),
                Err(outcome) => {
                    held.extend(group.map(|group| (group, outcome.clone())));
                    outcomes.push((position, outcome));
                }
            }
        }
        let deliveries = by_target.into_iter().map(|(target, arrivals)| self.deliver(shards, target, arrivals));
        outcomes.extend(try_join_all(deliveries).await?.into_iter().flatten());

        let ((), settled) = self.decide(|ledger, now| {
            ledger.forget_departures(through);
            for (Position { queue, seq }, outcome) in outcomes {
                ledger.on_id(queue, now, |queue, cx| queue.settle(cx, seq, outcome));
            }
        })?;
        settled.durable().await?;
        self.settled.send_replace(through);
        Ok(())
    }

    async fn deliver(
        &self,
        shards: &Shards,
        target: QueueName,
        arrivals: Vec<(Position, Arrival)>,
    ) -> Result<Vec<(Position, Outcome)>, StoreError> {
        let (positions, arrivals): (Vec<_>, Vec<_>) = arrivals.into_iter().unzip();
        let admit = |queue: &mut Queue, cx: &mut Context| queue.admit(cx, self.id, arrivals);
        let (outcomes, admitted) = shards.of(&target).decide(|ledger, now| ledger.on_queue(&target, now, admit))?;
        admitted.durable().await?;
        let outcomes = outcomes.unwrap_or_else(|_| vec![Outcome::no_such_target(); positions.len()]);
        Ok(positions.into_iter().zip(outcomes).collect())
    }
}
