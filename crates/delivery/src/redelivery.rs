//! Delivers the undelivered messages that a redrive has moved into an inbox, each along its route.
//!
//! One batch is under way at a time, and a group's messages are sent together. So they arrive in the order in which they
//! were kept.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use broker::{Error, Received, Result};
use futures_util::future::join_all;
use queue::{Draft, Message, QueueName, history::RemovalReason};
use tokio::sync::{Mutex, OwnedMutexGuard};
use uuid::Uuid;

use crate::{
    Address, Batch, Consumer, Destination, Engine, Fate, Item, Outcome, RETRY_AFTER, Target, Undelivered,
    undelivered::ROUTE,
};

const BATCH_SIZE: usize = 256;

struct Redeliveries {
    engine: Arc<Engine>,
    turn: Arc<Mutex<()>>,
}

struct Turn {
    engine: Arc<Engine>,
    _guard: OwnedMutexGuard<()>,
}

struct Redelivery<'a> {
    /// This is its place in its batch.
    position: usize,
    message: &'a Message,
    kept: Undelivered,
    is_of_an_event: bool,
}

impl Item for Redelivery<'_> {
    fn id(&self) -> Uuid {
        self.message.id
    }

    fn given_id(&self) -> Uuid {
        self.kept.given_id
    }

    /// An event keeps its id on a bus.
    fn parent_id(&self) -> Uuid {
        let is_for_bus = matches!(self.kept.route.to, Address::Local(Destination::Bus(_)));
        if is_for_bus && self.is_of_an_event { self.given_id() } else { self.id() }
    }

    fn trace_header(&self) -> Option<&str> {
        self.message.trace_header.as_deref()
    }

    fn draft(&self) -> Draft {
        self.kept.draft.clone()
    }

    fn follows_a_failure(&self) -> bool {
        true
    }
}

impl Engine {
    pub(crate) async fn redeliver(self: Arc<Self>) {
        let inbox = QueueName::redeliveries();
        // What a crash has left in flight must not be overtaken.
        while match self.broker.describe(&self.access.server(), &inbox).await {
            Ok((_, counts)) => counts.in_flight > 0,
            Err(error) => matches!(error, Error::Unavailable(_)),
        } {
            tokio::time::sleep(RETRY_AFTER).await;
        }
        let target = Arc::new(Redeliveries { engine: self.clone(), turn: Arc::default() });
        let consumer = Consumer { batch_size: BATCH_SIZE, ..Consumer::new(self.open_inbox(inbox, None), target) };
        consumer.run(&self, &self.tasks).await;
    }

    /// Takes the records of one stream and consumer, one after the other.
    async fn redeliver_records(&self, records: Vec<Redelivery<'_>>) -> Vec<(usize, Outcome)> {
        let (mut outcomes, mut reader) = (Vec::new(), self.consumer_for(&records[0].kept.route).await);
        for record in &records {
            if reader.as_ref().is_some_and(|reader| reader.stop.is_cancelled()) && !self.tasks.stopping.is_cancelled() {
                reader = self.consumer_for(&record.kept.route).await;
            }
            if self.tasks.stopping.is_cancelled() {
                outcomes.push((record.position, Outcome::Postponed(RETRY_AFTER)));
                continue;
            }
            let outcome = match self.redeliver_record(reader.as_deref(), &record.kept.route, record).await {
                Ok(Ok(event)) => Outcome::Done(Some(event).filter(|_| self.records_successes())),
                Ok(Err(failure)) => Outcome::Removed(RemovalReason::GivenUp, Some(*failure)),
                Err(_) => Outcome::Postponed(RETRY_AFTER),
            };
            outcomes.push((record.position, outcome));
        }
        outcomes
    }

    /// Takes one message, or those of one group and route. A group is retried in place, so that nothing overtakes it.
    async fn redeliver_together(&self, mut waiting: Vec<Redelivery<'_>>) -> Vec<(usize, Outcome)> {
        if matches!(waiting[0].kept.route.to, Address::Consumer(_)) {
            return self.redeliver_records(waiting).await;
        }
        let mut outcomes = Vec::new();
        loop {
            let items = Vec::from_iter(waiting.iter().map(|it| it as &dyn Item));
            let fates = self.deliver(&waiting[0].kept.route, &items).await;
            for (item, fate) in std::mem::take(&mut waiting).into_iter().zip(fates) {
                let outcome = match fate {
                    Ok(Fate::Delivered) => Outcome::Done(None),
                    Ok(Fate::GivenUp(failure, _)) => Outcome::Removed(RemovalReason::GivenUp, Some(*failure)),
                    Err(_) if item.message.group.is_none() => Outcome::Postponed(RETRY_AFTER),
                    Err(_) => {
                        waiting.push(item);
                        continue;
                    }
                };
                outcomes.push((item.position, outcome));
            }
            if waiting.is_empty() {
                return outcomes;
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

#[async_trait]
impl Target for Redeliveries {
    async fn reserve(&self) -> Result<Box<dyn Batch>> {
        Ok(Box::new(Turn { engine: self.engine.clone(), _guard: self.turn.clone().lock_owned().await }))
    }
}

#[async_trait]
impl Batch for Turn {
    async fn deliver(self: Box<Self>, messages: &[Received]) -> Vec<Outcome> {
        let (mut alone, mut groups) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (position, Received { message, .. }) in messages.iter().enumerate() {
            let kept = Undelivered::of(message).expect("a redrive has checked its route");
            let route = message.attributes.iter().find(|it| it.name == ROUTE).map(|it| it.value.to_text());
            let is_of_an_event = self.engine.node.keys.event(kept.given_id).is_some();
            let item = Redelivery { position, message, kept, is_of_an_event };
            match message.group.is_some() || matches!(item.kept.route.to, Address::Consumer(_)) {
                true => groups.entry((route, &message.group)).or_default().push(item),
                false => alone.push(vec![item]),
            }
        }
        let mut sends = Vec::new();
        for together in alone.into_iter().chain(groups.into_values()) {
            sends.push(self.engine.redeliver_together(together));
        }
        let mut outcomes = Vec::from_iter(join_all(sends).await.into_iter().flatten());
        outcomes.sort_by_key(|(position, _)| *position);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}
