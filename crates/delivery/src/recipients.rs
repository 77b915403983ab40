//! Hands messages to their addresses. The engine knows queues itself, and the services that have the other
//! destinations connect to it.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use auth::Caller;
use broker::{Error, Result};
use futures_util::future::join_all;
use queue::{Draft, QueueName, Refusal, limits::MESSAGE_BYTES};
use storage::StoreError;
use uuid::Uuid;

use crate::{Address, Destination, Engine, Route};

/// A topic takes this attribute of a draft as the message's subject.
pub const SUBJECT_ATTRIBUTE: &str = "yukue.subject";
/// A bucket takes this attribute of a draft as the object's key.
pub const KEY_ATTRIBUTE: &str = "yukue.key";

#[async_trait]
pub trait Recipient: Send + Sync {
    fn has(&self, to: &Address) -> bool;

    /// Tells whether the caller may deliver there. A denial is not logged.
    fn admits(&self, caller: &Caller, to: &Address) -> bool;

    /// Tells whether it is sure not to refuse this draft for its content.
    fn would_take(&self, _: &Caller, _: &Address, _: &Draft) -> bool {
        false
    }

    /// Returns the queues in which what it has accepted may be waiting.
    fn queues(&self, to: &Address) -> Vec<QueueName>;

    /// Returns the id of each message once it is durable, or why it was refused.
    async fn accept(&self, caller: &Caller, to: &Address, drafts: Vec<Draft>) -> Result<Vec<Result<Uuid>>>;
}

/// Why a target refuses everything.
#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    Missing,
    Denied,
}

/// The references are weak, since each of these services holds the engine.
#[derive(Default)]
pub struct Recipients {
    functions: OnceLock<Weak<dyn Recipient>>,
    topics: OnceLock<Weak<dyn Recipient>>,
    buses: OnceLock<Weak<dyn Recipient>>,
    apis: OnceLock<Weak<dyn Recipient>>,
    log_groups: OnceLock<Weak<dyn Recipient>>,
    buckets: OnceLock<Weak<dyn Recipient>>,
}

impl Engine {
    pub fn connect_functions(&self, functions: Weak<dyn Recipient>) {
        self.recipients.functions.get_or_init(|| functions);
    }

    /// The service that has topics has webhooks too.
    pub fn connect_topics(&self, topics: Weak<dyn Recipient>) {
        self.recipients.topics.get_or_init(|| topics);
    }

    pub fn connect_buses(&self, buses: Weak<dyn Recipient>) {
        self.recipients.buses.get_or_init(|| buses);
    }

    pub fn connect_apis(&self, apis: Weak<dyn Recipient>) {
        self.recipients.apis.get_or_init(|| apis);
    }

    pub fn connect_log_groups(&self, log_groups: Weak<dyn Recipient>) {
        self.recipients.log_groups.get_or_init(|| log_groups);
    }

    pub fn connect_buckets(&self, buckets: Weak<dyn Recipient>) {
        self.recipients.buckets.get_or_init(|| buckets);
    }

    fn recipient(&self, to: &Address) -> Result<Arc<dyn Recipient>> {
        let connected = match to {
            Address::Local(Destination::Function(_)) => &self.recipients.functions,
            Address::Local(Destination::Bus(_)) => &self.recipients.buses,
            Address::Local(Destination::Api(_)) => &self.recipients.apis,
            Address::Local(Destination::LogGroup(_)) => &self.recipients.log_groups,
            Address::Local(Destination::Bucket(_)) => &self.recipients.buckets,
            Address::Consumer(_) => Err(Refusal::invalid("Only a redrive delivers to a stream's consumer."))?,
            Address::OtherAccount(_) => {
                Err(Refusal::invalid("yukue has one account, and delivers nothing to any other."))?
            }
            _ => &self.recipients.topics,
        };
        Ok(connected
            .get()
            .and_then(Weak::upgrade)
            .ok_or_else(|| StoreError::Failed("its service is not loaded".into()))?)
    }

    pub fn exists(&self, to: &Destination) -> bool {
        match (to, &Address::Local(to.clone())) {
            (Destination::Queue(queue), _) => self.broker.has_queue(queue),
            (_, to) => self.recipient(to).is_ok_and(|recipient| recipient.has(to)),
        }
    }

    /// Tells whether the caller may deliver there. A denial is not logged.
    pub fn may_deliver(&self, caller: &Caller, to: &Address) -> bool {
        match to {
            Address::Local(Destination::Queue(queue)) => self.broker.check(caller, "sqs:SendMessage", queue).is_ok(),
            _ => self.recipient(to).is_ok_and(|recipient| recipient.admits(caller, to)),
        }
    }

    /// A bus's permission is judged as for an event that has no source and no detail type.
    pub fn obstacle(&self, Route { sender, to, .. }: &Route) -> Option<Obstacle> {
        match to {
            Address::Local(destination) if !self.exists(destination) => Some(Obstacle::Missing),
            Address::Local(_) if !self.may_deliver(&sender.caller(&self.access), to) => Some(Obstacle::Denied),
            _ => None,
        }
    }

    /// Returns the queues in which what was delivered there may be waiting.
    pub fn queues_behind(&self, to: &Address) -> Vec<QueueName> {
        match to {
            Address::Local(Destination::Queue(queue)) => vec![queue.clone()],
            _ => self.recipient(to).map(|recipient| recipient.queues(to)).unwrap_or_default(),
        }
    }

    /// Tells of each draft whether it is sure not to be refused for its content. Such drafts can be sent together, with
    /// no risk that one overtakes another which is refused.
    pub async fn would_take(&self, caller: &Caller, to: &Address, drafts: &[&Draft]) -> Vec<bool> {
        if let Address::Local(Destination::Queue(queue)) = to {
            let described = self.broker.describe(&self.access.server(), queue).await;
            let settings = described.as_ref().map(|(queue, _)| &queue.settings);
            let fits = |&draft: &&Draft| settings.is_ok_and(|it| draft.clone().check("").refusal(it).is_none());
            return drafts.iter().map(fits).collect();
        }
        let recipient = self.recipient(to);
        drafts.iter().map(|draft| recipient.as_ref().is_ok_and(|it| it.would_take(caller, to, draft))).collect()
    }

    /// Makes one attempt, and returns each message's id there.
    pub async fn send(&self, caller: &Caller, to: &Address, drafts: Vec<Draft>) -> Vec<Result<Uuid>> {
        let count = drafts.len();
        let accepted = async {
            match to {
                // A queue that is gone took its policy along. A denial would send the operator looking for the wrong fault.
                Address::Local(Destination::Queue(queue)) if !self.broker.has_queue(queue) => {
                    Err(Refusal::NoSuchQueue)?
                }
                Address::Local(Destination::Queue(queue)) => Ok(self.enqueue(caller, queue, drafts).await),
                _ => self.recipient(to)?.accept(caller, to, drafts).await,
            }
        };
        accepted.await.unwrap_or_else(|error| vec![Err(error); count])
    }

    /// Sends messages to a queue, as one batch if they fit into one. Those of a group arrive in their order.
    pub async fn enqueue(&self, caller: &Caller, queue: &QueueName, drafts: Vec<Draft>) -> Vec<Result<Uuid>> {
        let count = drafts.len();
        if count == 1 || drafts.iter().map(Draft::size).sum::<usize>() > MESSAGE_BYTES {
            if count > 1 && drafts.iter().any(|draft| draft.group.is_some()) {
                return self.enqueue_in_turn(caller, queue, drafts).await;
            }
            let sends = join_all(drafts.into_iter().map(|draft| self.broker.send(caller, queue, draft))).await;
            return sends.into_iter().map(|sent| Ok(sent?.id)).collect();
        }
        match self.broker.send_batch(caller, queue, drafts).await {
            Ok(entries) => entries.into_iter().map(|entry| entry.map(|it| it.id).map_err(Error::from)).collect(),
            Err(error) => vec![Err(error); count],
        }
    }

    /// Sends one full batch after the other. Once the queue is unavailable, the rest is not tried.
    async fn enqueue_in_turn(&self, caller: &Caller, queue: &QueueName, mut drafts: Vec<Draft>) -> Vec<Result<Uuid>> {
        let (count, mut sent) = (drafts.len(), Vec::new());
        while !drafts.is_empty() && !matches!(sent.last(), Some(Err(Error::Unavailable(_)))) {
            let room = drafts
                .iter()
                .scan(MESSAGE_BYTES, |room, draft| room.checked_sub(draft.size()).map(|left| *room = left));
            let fitting = room.count().max(1);
            sent.extend(Box::pin(self.enqueue(caller, queue, drafts.drain(..fitting).collect())).await);
        }
        sent.resize(count, sent[sent.len() - 1].clone());
        sent
    }
}
