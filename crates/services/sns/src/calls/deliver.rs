//! Topics and webhooks as the targets of other services, and topics as the start of a trace.

use auth::Caller;
use base::{Error, Name};
use delivery::{Address, Destination, Producer, Recipient, Route, SUBJECT_ATTRIBUTE};
use queue::{Draft, QueueName, RawAttributes};
use uuid::Uuid;

use crate::{
    Sns,
    definitions::{Notification, Publication, Subscription, Topic},
};

impl Sns {
    /// Returns the address's topic, and for a webhook the key of its subscription.
    fn named_by(&self, to: &Address) -> base::Result<(Name, Option<String>)> {
        match to {
            Address::Local(Destination::Topic(topic)) => Ok((topic.clone(), None)),
            Address::Webhook { subscription, .. } => {
                Subscription::named_by(subscription, self.account()).map(|(topic, key)| (topic, Some(key)))
            }
            other => unreachable!("SNS is given only topics and webhooks, and not {other:?}"),
        }
    }

    fn publication_of(&self, topic: &Topic, draft: Draft) -> Publication {
        let (mut attributes, mut subject) = (RawAttributes::default(), None);
        for attribute in draft.attributes.checked().flatten() {
            match attribute.name {
                SUBJECT_ATTRIBUTE => subject = Some(attribute.value.to_text().into()),
                _ => attributes.add(attribute),
            }
        }
        Publication {
            message: String::from_utf8_lossy(&draft.body).into(),
            subject,
            attributes,
            trace_header: draft.ambient_trace_header,
            id: draft.parent.filter(|&parent| topic.is_fifo() || self.node.keys.event(parent).is_some()),
            group: draft.group.filter(|_| topic.is_fifo()),
            deduplication_id: draft.deduplication_id.filter(|_| topic.is_fifo()),
            ..Publication::default()
        }
    }

    /// Puts envelopes that were undelivered back into a webhook's inbox.
    async fn send_again(&self, key: &str, drafts: Vec<Draft>) -> broker::Result<Vec<broker::Result<Uuid>>> {
        let subscription = self.subscriptions.get(key).ok_or_else(Subscription::not_found)?;
        let for_inbox = |Draft { body, parent, ambient_trace_header, .. }| {
            let notification =
                Notification::from_envelope(&body).ok_or_else(|| Error::invalid("It is no SNS envelope."))?;
            Ok(Draft { parent, ambient_trace_header, ..notification.for_inbox() })
        };
        let drafts = drafts.into_iter().map(for_inbox).collect::<base::Result<_>>()?;
        Ok(self.engine.enqueue(&self.access.server(), &subscription.inbox(), drafts).await)
    }
}

#[async_trait::async_trait]
impl Recipient for Sns {
    fn has(&self, to: &Address) -> bool {
        self.named_by(to).is_ok_and(|(topic, _)| self.topics.get(&topic.key()).is_some())
    }

    fn admits(&self, caller: &Caller, to: &Address) -> bool {
        self.named_by(to)
            .is_ok_and(|(topic, _)| self.with_auth_request("sns:Publish", &topic, |it| caller.check(it)).is_ok())
    }

    fn would_take(&self, _: &Caller, to: &Address, draft: &Draft) -> bool {
        let Address::Local(Destination::Topic(name)) = to else { return false };
        self.topics.get(&name.key()).is_some_and(|topic| {
            let publication = self.publication_of(&topic, draft.clone());
            publication.check(&topic).is_ok() && publication.into_notification(Uuid::nil(), Default::default()).is_ok()
        })
    }

    fn queues(&self, to: &Address) -> Vec<QueueName> {
        match self.named_by(to) {
            Ok((_, Some(key))) => {
                self.subscriptions.get(&key).iter().map(|subscription| subscription.inbox()).collect()
            }
            Ok((topic, None)) => {
                let (own, subscribers) =
                    (self.topics.get(&topic.key()).and_then(|it| it.inbox()), self.subscribers.of(&topic));
                subscribers.iter().flat_map(|it| self.engine.queues_behind(&it.route.to)).chain(own).collect()
            }
            Err(_) => Vec::new(),
        }
    }

    async fn accept(
        &self,
        caller: &Caller,
        to: &Address,
        drafts: Vec<Draft>,
    ) -> broker::Result<Vec<broker::Result<Uuid>>> {
        let name = match self.named_by(to)? {
            (_, Some(key)) => return self.send_again(&key, drafts).await,
            (name, None) => name,
        };
        // A topic that is gone took its policy along. A denial would send the operator looking for the wrong fault.
        self.topics.get(&name.key()).ok_or_else(Topic::not_found)?;
        let topic = self.topic(caller, "sns:Publish", &name)?;
        let publications = drafts.into_iter().map(|draft| self.publication_of(&topic, draft)).collect();
        Ok(self.publish_all(&topic, publications).await.into_iter().map(|outcome| Ok(outcome?.id)).collect())
    }
}

impl Producer for Sns {
    fn find(&self, is_it: &dyn Fn(&str) -> bool) -> Option<(String, Vec<Address>)> {
        self.topics.list("").iter().find_map(|topic| {
            let arn = Some(Topic::arn_of(&topic.name, self.account())).filter(|arn| is_it(arn))?;
            Some((arn, vec![Address::Local(Destination::Topic(topic.name.clone()))]))
        })
    }

    fn routes(&self, caller: &Caller) -> Vec<Route> {
        let topics = self.topics.list("").into_iter().filter(|_| caller.may("sns:ListSubscriptions", &"*"));
        topics.flat_map(|it| self.subscribers.of(&it.name).to_vec()).map(|it| it.route.clone()).collect()
    }
}
