//! Publishing to a topic. The messages of one call go to each subscriber together.

use std::{collections::BTreeMap, sync::Arc};

use auth::Caller;
use base::{Name, Result, StatisticSet};
use broker::TraceLog;
use delivery::{Address, Fate, Item};
use futures_util::{StreamExt, stream};
use queue::{Draft, EventSource, QueueName, Refusal, history::EventKind};
use uuid::Uuid;

use crate::{
    Sns,
    definitions::{FifoEntry, Filtered, Notification, Publication, Subscription, Topic},
    subscribers::{Outgoing, Subscriber},
};

/// The copies of a call's messages that are under way at once have about this many bytes.
const BYTES_AT_ONCE: usize = 16 << 20;

/// What a publisher is told of its message.
pub struct Accepted {
    pub id: Uuid,
    pub sequence_number: Option<u64>,
}

/// A publication that has passed its checks.
struct Published {
    /// This is its place in its call.
    index: usize,
    default: Filtered,
    /// These are the protocols that get another text.
    by_protocol: BTreeMap<String, Filtered>,
    trace_header: Option<String>,
}

impl Published {
    fn for_subscription(&self, subscription: &Subscription) -> &Filtered {
        self.by_protocol.get(subscription.endpoint.protocol()).unwrap_or(&self.default)
    }

    /// A FIFO topic has only queues, so all of its subscribers get the same text.
    fn for_fifo_inbox(mut self, topic: &Topic, subscribers: &[Arc<Subscriber>]) -> Draft {
        let filtered = self.by_protocol.remove("sqs").unwrap_or(self.default);
        let wanting = subscribers.iter().filter(|it| it.leaves_out(&filtered).is_none());
        let recipients = wanting.map(|it| it.subscription.id).collect();
        let parent = Some(filtered.notification.id).filter(|id| !id.is_nil());
        let entry = FifoEntry { notification: filtered.notification, recipients };
        Draft { parent, ambient_trace_header: self.trace_header, ..entry.for_inbox(topic) }
    }
}

impl Sns {
    pub async fn publish(&self, caller: &Caller, topic: &Name, publication: Publication) -> Result<Accepted> {
        let topic = self.topic(caller, "sns:Publish", topic)?;
        self.publish_all(&topic, vec![publication]).await.pop().expect("each publication has an outcome")
    }

    /// Returns each message's id, once it is durable for every subscription that wants it. The caller must have been
    /// authorized for the topic.
    pub(crate) async fn publish_all(&self, topic: &Topic, publications: Vec<Publication>) -> Vec<Result<Accepted>> {
        let arn = Topic::arn_of(&topic.name, self.account());
        let (mut outcomes, mut published, mut sizes) = (Vec::new(), Vec::new(), StatisticSet::default());
        for (index, publication) in publications.into_iter().enumerate() {
            let size = publication.size();
            outcomes.push(self.checked(topic, &arn, index, publication).map(|checked| {
                sizes.merge(StatisticSet::of(size as f64, 1.0));
                published.push(checked);
                Accepted { id: published[published.len() - 1].default.notification.id, sequence_number: None }
            }));
        }
        if published.is_empty() {
            return outcomes;
        }
        let scope = Self::scope_of(&topic.name);
        self.recorder.count(&scope, &[("NumberOfMessagesPublished", published.len())]);
        self.recorder.add(&scope, "PublishSize", "Bytes", sizes);

        let subscribers = self.subscribers.of(&topic.name);
        if let Some(inbox) = topic.inbox() {
            let indexes = Vec::from_iter(published.iter().map(|it| it.index));
            let drafts = published.into_iter().map(|it| it.for_fifo_inbox(topic, &subscribers)).collect();
            indexes.into_iter().zip(self.accept_in_order(&inbox, drafts).await).for_each(|(at, it)| outcomes[at] = it);
            return outcomes;
        }
        let mut sends = Vec::new();
        for subscriber in subscribers.iter().filter(|it| it.subscription.is_confirmed) {
            sends.push(self.send_wanted(subscriber, &published));
        }
        let at_once = BYTES_AT_ONCE / (sizes.sum as usize).max(1);
        let failures: Vec<_> = stream::iter(sends).buffer_unordered(at_once.max(1)).concat().await;

        let records_all = self.engine.records_successes();
        for it in published.iter().filter(|it| records_all || failures.iter().any(|(index, _)| *index == it.index)) {
            let not_matched = |to: &Arc<Subscriber>| self.not_matched(it.for_subscription(&to.subscription), to);
            let left_out = Vec::from_iter(subscribers.iter().filter_map(not_matched));
            let log = if records_all { TraceLog::Successes } else { TraceLog::Failures };
            if !left_out.is_empty() {
                self.engine.record_events(log, it.default.notification.id, left_out).await;
            }
        }
        for (index, error) in failures {
            error.into_iter().for_each(|error| outcomes[index] = Err(error.into()));
        }
        outcomes
    }

    /// A duplicate gets the id and the sequence number of the first message.
    async fn accept_in_order(&self, inbox: &QueueName, drafts: Vec<Draft>) -> Vec<Result<Accepted>> {
        let count = drafts.len();
        let accepted = |it: queue::Accepted| Accepted { id: it.id, sequence_number: it.sequence_number };
        match self.broker.send_batch(&self.access.server(), inbox, drafts).await {
            Ok(entries) => entries.into_iter().map(|it| Ok(accepted(it.map_err(broker::Error::from)?))).collect(),
            Err(broker::Error::Refused(Refusal::NoSuchQueue)) => (0..count).map(|_| Err(Topic::not_found())).collect(),
            Err(error) => (0..count).map(|_| Err(error.clone().into())).collect(),
        }
    }

    /// Tells whether the subscriber's filter leaves a message out, and counts that.
    pub(crate) fn filters_out(&self, to: &Subscriber, filtered: &Filtered) -> bool {
        let Some(metric) = to.leaves_out(filtered) else { return false };
        let counts = [("NumberOfNotificationsFilteredOut", 1), (metric, 1)];
        self.recorder.count(&Self::scope_of(&to.subscription.topic), &counts);
        true
    }

    fn checked(&self, topic: &Topic, arn: &str, index: usize, mut publication: Publication) -> Result<Published> {
        publication.check(topic)?;
        let texts = publication.texts_by_protocol()?;
        let id = if topic.is_fifo() {
            publication.ensure_deduplication_id();
            // The topic's inbox gives the message its id.
            publication.id.unwrap_or_default()
        } else {
            publication.id.unwrap_or_else(|| self.engine.new_event_id(EventSource::Topic, arn))
        };
        let trace_header = publication.trace_header.take();
        let notification = publication.into_notification(id, self.node.clock.now())?;
        let with_text = |text: &str| Filtered::new(Notification { message: text.into(), ..notification.clone() });
        let protocols = ["default", "sqs", "lambda", "http", "https"].into_iter().filter(|_| !texts.is_empty());
        let mut by_protocol = BTreeMap::from_iter(
            protocols.filter_map(|name| Some((name.into(), with_text(texts.get(name)?.as_str()?)))),
        );
        let default = by_protocol.remove("default").unwrap_or_else(|| Filtered::new(notification));
        Ok(Published { index, default, by_protocol, trace_header })
    }

    /// Returns the indexes of the messages that were not delivered. One with an error is not stored anywhere.
    async fn send_wanted(&self, to: &Subscriber, published: &[Published]) -> Vec<(usize, Option<broker::Error>)> {
        let Subscriber { subscription, route, .. } = to;
        let mut wanted = Vec::with_capacity(published.len());
        for it @ Published { index, trace_header, .. } in published {
            let filtered @ Filtered { notification, .. } = it.for_subscription(subscription);
            if self.filters_out(to, filtered) {
                continue;
            }
            let trace_header = trace_header.as_deref();
            wanted.push((
                *index,
                Outgoing { id: notification.id, notification, trace_header, to, follows_a_failure: false },
            ));
        }

        let mut failures = Vec::new();
        if matches!(route.to, Address::Local(_)) && !wanted.is_empty() {
            let fates = self.engine.deliver(route, &Vec::from_iter(wanted.iter().map(|(_, it)| it as &dyn Item))).await;
            self.count_fates(subscription, fates.iter().flatten());
            for ((index, outgoing), fate) in std::mem::take(&mut wanted).into_iter().zip(fates) {
                match fate {
                    Ok(Fate::Delivered) => {}
                    Ok(Fate::GivenUp(..)) => failures.push((index, None)),
                    Err(_) => wanted.push((index, Outgoing { follows_a_failure: true, ..outgoing })),
                }
            }
        }
        if !wanted.is_empty() {
            let stored = self.defer(to, Vec::from_iter(wanted.iter().map(|(_, it)| *it))).await;
            failures.extend(wanted.iter().zip(stored).filter_map(|((index, _), it)| Some((*index, Some(it.err()?)))));
        }
        failures
    }

    /// Leaves notifications to the subscription's dispatcher.
    async fn defer(&self, to: &Subscriber, all: Vec<Outgoing<'_>>) -> Vec<broker::Result<()>> {
        let draft = |it: &Outgoing| Draft {
            parent: Some(it.id),
            ambient_trace_header: it.trace_header.map(Into::into),
            ..it.notification.for_inbox()
        };
        let ids =
            self.engine.enqueue(&self.access.server(), &to.subscription.inbox(), all.iter().map(draft).collect()).await;
        let mut stored = Vec::new();
        for (outgoing, id) in all.iter().zip(ids) {
            stored.push(match id {
                Ok(id) => {
                    self.engine.record_queued(&to.route, outgoing, id).await;
                    Ok(())
                }
                // If the inbox is missing, the subscription has just been removed.
                Err(broker::Error::Refused(Refusal::NoSuchQueue)) => Ok(()),
                Err(error) => Err(error),
            });
        }
        stored
    }

    pub(crate) fn not_matched(&self, filtered: &Filtered, subscriber: &Subscriber) -> Option<EventKind> {
        let Subscriber { subscription, filter, route, .. } = subscriber;
        let why = match filter {
            _ if !subscription.is_confirmed => "it has not confirmed its subscription".into(),
            Some(filter) => {
                filtered.left_out_by(filter, subscription).map(|_| filtered.mismatch(filter, subscription))?
            }
            None => return None,
        };
        Some(EventKind::NotMatched { to: route.to.shown(self.account()), why })
    }
}
