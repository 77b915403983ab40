//! Empties each subscription's inbox into its endpoint.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use broker::{Peeked, Received};
use delivery::{Attempt, Consumer, Fate, Handler, Kind, Outcome, Owner, RETRY_AFTER, in_slots};
use queue::history::{self, FailureKind, RemovalReason};
use tokio_util::sync::DropGuard;

use super::{Failure, webhook};
use crate::{
    Sns,
    definitions::{Endpoint, Notification, SignatureVersion, Subscription},
    subscribers::{Outgoing, Subscriber},
};

const WEBHOOK_REQUESTS_AT_ONCE: usize = 64;
const LOCAL_DELIVERIES_AT_ONCE: usize = 256;

struct Dispatcher {
    sns: Arc<Sns>,
    at_start: Arc<Subscription>,
}

pub(super) fn show_message(message: &mut Peeked) {
    // A request for confirmation has a token, which only its endpoint may see.
    message.body = serde_json::from_str::<Notification>(&message.body).map(|it| it.message).unwrap_or_default();
}

impl Sns {
    /// Keeps one dispatcher running for each subscription.
    pub(crate) async fn supervise_dispatchers(self: Arc<Self>) {
        let mut changes = self.subscriptions.watch();
        let mut running = HashMap::new();
        loop {
            let mut before = std::mem::take(&mut running);
            for subscription in self.subscriptions.list("") {
                let id = subscription.id;
                running.insert(id, before.remove(&id).unwrap_or_else(|| self.start_dispatcher(subscription)));
            }
            before.into_keys().for_each(|removed| _ = self.delivery_stats.lock().remove(&removed));
            let _ = changes.changed().await;
        }
    }

    /// The dispatcher ends when the result is dropped.
    fn start_dispatcher(self: &Arc<Self>, subscription: Arc<Subscription>) -> DropGuard {
        let route = self.subscribers.get(&subscription.topic, subscription.id).map(|it| it.route.clone());
        let owner =
            route.map(|it| Owner { kind: Kind::Notification, source: it.source, to: it.to, unwrap: show_message });
        let inbox = self.engine.open_inbox(subscription.inbox(), owner);
        let slots =
            if subscription.endpoint.is_webhook() { WEBHOOK_REQUESTS_AT_ONCE } else { LOCAL_DELIVERIES_AT_ONCE };
        let target = in_slots(slots, Arc::new(Dispatcher { sns: self.clone(), at_start: subscription }));
        self.spawn_consumer(Consumer::new(inbox, target))
    }

    async fn attempt(&self, outgoing: &Outgoing<'_>) -> Result<Fate, Failure> {
        let Subscriber { subscription, route, links, .. } = outgoing.to;
        match &subscription.endpoint {
            Endpoint::Local(_) => {
                self.engine.deliver_one(route, outgoing).await.map_err(|error| Failure::Transient(error.to_string()))
            }
            Endpoint::Webhook(url) => {
                let (notification, topic) = (outgoing.notification, self.topics.get(&subscription.topic.key()));
                let mut signature = None;
                if !subscription.is_raw() || notification.is_confirmation() {
                    let version = topic.map_or(SignatureVersion::Sha1, |topic| topic.signature_version());
                    signature = Some(self.signer.sign(version, notification.text_to_sign(links)).await?);
                }
                let (headers, body) = notification.for_webhook(links, signature.as_ref());
                webhook::post(url, headers, body).await.map(|()| Fate::Delivered)
            }
        }
    }
}

#[async_trait]
impl Handler for Dispatcher {
    async fn handle(&self, Received { message, taken, .. }: &Received) -> Outcome {
        let Self { sns, at_start } = self;
        let Some(to) = &sns.subscribers.get(&at_start.topic, at_start.id) else {
            return Outcome::Postponed(RETRY_AFTER);
        };
        let notification: &Notification =
            &serde_json::from_str(&message.body.text()).expect("an inbox has notifications");
        let trace_header = message.trace_header.as_deref();
        let outgoing = Outgoing { id: message.id, notification, trace_header, to, follows_a_failure: true };
        let (clock, subscription) = (&sns.node.clock, &to.subscription);
        let policy = subscription.retry_policy(sns.topics.get(&subscription.topic.key()).as_deref());
        let attempt =
            Attempt { number: taken.tries, accepted_at: clock.timeline().steady(message.sent_at, clock.steady()) };

        let attempted = match attempt.is_too_old(&policy, &clock.timeline(), clock.steady()) {
            true => Err(history::Failure::saying(FailureKind::TooOld, "It has waited for 23 days.")),
            false => sns.attempt(&outgoing).await.map_err(|failure| match failure {
                Failure::Transient(why) => history::Failure::saying(FailureKind::Unavailable, &why),
                Failure::Permanent(why) => history::Failure::saying(FailureKind::Refused, &why),
            }),
        };
        let fate = match attempted {
            Ok(_) if notification.is_confirmation() => return Outcome::Done(None),
            Ok(fate) => fate,
            Err(failure) => {
                let retry = attempt.retry(&policy, &clock.timeline(), clock.steady());
                let wait = retry.ok().filter(|_| failure.kind == FailureKind::Unavailable);
                if wait.is_some() || notification.is_confirmation() {
                    sns.count_failed_attempt(subscription, &failure);
                    return match wait {
                        Some(_) => Outcome::Failed(failure, wait),
                        None => Outcome::Removed(RemovalReason::GivenUp, Some(failure)),
                    };
                }
                match sns.engine.give_up(&to.route, &outgoing, attempt.number, &failure).await {
                    Ok(dead_letter) => Fate::GivenUp(failure.into(), dead_letter),
                    Err(_) => return Outcome::Postponed(delivery::UNREPORTED_WAIT),
                }
            }
        };
        sns.count_fates(subscription, [&fate]);
        match fate {
            Fate::Delivered => Outcome::Done(None),
            Fate::GivenUp(failure, _) => Outcome::Removed(RemovalReason::GivenUp, Some(*failure)),
        }
    }
}
