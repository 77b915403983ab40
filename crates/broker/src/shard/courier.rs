//! Carries leaving messages to their targets, a round at a time and strictly in ticket order. The steps, and why they
//! survive a crash at any point, are in `queue`'s `moves.rs`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use queue::{Arrival, Outcome, Position, QueueName};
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

        let mut outcomes = Vec::new();
        let mut by_target: BTreeMap<QueueName, Vec<(Position, Arrival)>> = BTreeMap::new();
        for Leaving { position, place, content, source, departure, delivery } in round {
            let Some(message) = self.read(position, place, &content).await? else { continue };
            let arrival = Arrival { departure, source, message, delivery };
            match arrival.target() {
                Some(target) => by_target.entry(target.clone()).or_default().push((position, arrival)),
                None => outcomes.push((position, Outcome::UnknownOrigin)),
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
        let (found, admitted) = shards.of(&target).decide(|ledger, now| {
            ledger.on_queue(&target, now, |queue, cx| arrivals.into_iter().for_each(|it| queue.admit(cx, self.id, it)))
        })?;
        admitted.durable().await?;
        let outcome = found.map_or(Outcome::NoSuchTarget, |()| Outcome::Arrived);
        Ok(positions.into_iter().map(|position| (position, outcome)).collect())
    }
}
