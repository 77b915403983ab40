//! Empties each FIFO topic's inbox into its subscribers' queues.
//!
//! A topic has one batch under way at a time, which ends only when every subscriber has it. So nothing overtakes a message
//! that is being retried. After a crash the batch is sent again, and a FIFO queue drops what it has seen.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use base::Name;
use broker::{Received, TraceLog};
use delivery::{Address, Batch, Consumer, Destination, Item, Kind, Outcome, Owner, RETRY_AFTER, Target};
use futures_util::{StreamExt, stream};
use queue::QueueName;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::dispatcher::show_message;
use crate::{
    Sns,
    definitions::{FifoEntry, Filtered, Notification, Topic},
    subscribers::{Outgoing, Subscriber},
};

const BATCH_SIZE: usize = 256;
/// Each of them holds a copy of the batch, which has up to 2 MiB.
const SUBSCRIBERS_AT_ONCE: usize = 8;

#[derive(Clone)]
struct FanOut {
    sns: Arc<Sns>,
    topic: Name,
    turn: Arc<Mutex<()>>,
}

struct Turn {
    of: FanOut,
    _guard: OwnedMutexGuard<()>,
}

struct Published<'a> {
    filtered: Filtered,
    recipients: Vec<Uuid>,
    trace_header: Option<&'a str>,
}

impl Sns {
    /// Keeps one fan-out running for each FIFO topic.
    pub(crate) async fn supervise_fan_outs(self: Arc<Self>) {
        let mut changes = self.topics.watch();
        let mut running = HashMap::new();
        loop {
            let mut before = std::mem::take(&mut running);
            for topic in self.topics.list("") {
                let Some(inbox) = topic.inbox() else { continue };
                let guard = before.remove(&inbox).unwrap_or_else(|| self.start_fan_out(&topic.name, inbox.clone()));
                running.insert(inbox, guard);
            }
            drop(before);
            let _ = changes.changed().await;
        }
    }

    /// The fan-out ends when the result is dropped.
    fn start_fan_out(self: &Arc<Self>, topic: &Name, inbox: QueueName) -> DropGuard {
        let (source, to) = (Topic::arn_of(topic, self.account()), Address::Local(Destination::Topic(topic.clone())));
        let inbox =
            self.engine.open_inbox(inbox, Some(Owner { kind: Kind::Publish, source, to, unwrap: show_message }));
        let target = Arc::new(FanOut { sns: self.clone(), topic: topic.clone(), turn: Arc::default() });
        self.spawn_consumer(Consumer { batch_size: BATCH_SIZE, ..Consumer::new(inbox, target) })
    }

    /// Runs a consumer until the result is dropped.
    pub(super) fn spawn_consumer(self: &Arc<Self>, consumer: Consumer) -> DropGuard {
        let (sns, removed) = (self.clone(), CancellationToken::new());
        let guard = removed.clone().drop_guard();
        self.tasks.spawn_loop(async move {
            removed.run_until_cancelled(consumer.run(&sns.engine, &sns.tasks)).await;
        });
        guard
    }

    /// Returns once the subscriber has all that it wanted, or that has been given up.
    async fn send_in_order(&self, to: &Subscriber, batch: &[Published<'_>]) {
        let Subscriber { subscription, route, .. } = to;
        let mut waiting = Vec::new();
        for Published { filtered, recipients, trace_header } in batch {
            let notification = &filtered.notification;
            if recipients.contains(&subscription.id) {
                let trace_header = *trace_header;
                waiting.push(Outgoing {
                    id: notification.id,
                    notification,
                    trace_header,
                    to,
                    follows_a_failure: false,
                });
            } else if self.filters_out(to, filtered) && self.engine.records_successes() {
                let why = Vec::from_iter(self.not_matched(filtered, to));
                self.engine.record_events(TraceLog::Successes, notification.id, why).await;
            }
        }
        while !waiting.is_empty() && self.subscribers.get(&subscription.topic, subscription.id).is_some() {
            let fates = self.engine.deliver(route, &Vec::from_iter(waiting.iter().map(|it| it as &dyn Item))).await;
            self.count_fates(subscription, fates.iter().flatten());
            waiting = waiting.into_iter().zip(fates).filter(|(_, fate)| fate.is_err()).map(|(it, _)| it).collect();
            if !waiting.is_empty() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }
}

impl<'a> Published<'a> {
    fn of(received @ Received { message, .. }: &'a Received) -> Self {
        let FifoEntry { notification, recipients } =
            serde_json::from_str(&message.body.text()).expect("a topic's inbox has its entries");
        let notification =
            Notification { id: message.id, sequence_number: received.taken.sequence_number, ..notification };
        Self { filtered: Filtered::new(notification), recipients, trace_header: message.trace_header.as_deref() }
    }
}

#[async_trait]
impl Target for FanOut {
    async fn reserve(&self) -> broker::Result<Box<dyn Batch>> {
        Ok(Box::new(Turn { of: self.clone(), _guard: self.turn.clone().lock_owned().await }))
    }
}

#[async_trait]
impl Batch for Turn {
    async fn deliver(self: Box<Self>, messages: &[Received]) -> Vec<Outcome> {
        let FanOut { sns, topic, .. } = &self.of;
        let (batch, subscribers) = (Vec::from_iter(messages.iter().map(Published::of)), sns.subscribers.of(topic));
        let mut sends = Vec::new();
        for subscriber in subscribers.iter() {
            sends.push(sns.send_in_order(subscriber, &batch));
        }
        stream::iter(sends).buffer_unordered(SUBSCRIBERS_AT_ONCE).count().await;
        messages.iter().map(|_| Outcome::Done(None)).collect()
    }
}
