//! Empties each API destination's inbox into its endpoint, at its rate and under each target's retry policy.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use base::Name;
use broker::Received;
use delivery::{
    Address, Attempt, Batch, Consumer, Handler, HttpParameters, Outcome, Owner, RETRY_AFTER, RetryPolicy, Route,
    Sender, UNREPORTED_WAIT, in_slots,
};
use queue::{
    Draft, Message,
    history::{Failure, FailureKind, RemovalReason},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    link::REQUESTS_AT_ONCE,
    payload::RULE_ATTRIBUTE,
    run::{Delivery, counts},
};
use crate::{
    EventBridge,
    definitions::{ApiDestination, Kind, Schedule, Target},
};

const FIRST_WAIT: Duration = Duration::from_secs(1);
/// With waits of up to this, the default number of retries fills about the default age.
const MAX_WAIT: Duration = Duration::from_secs(10 * 60);
/// A reply can ask for a wait of up to this.
const MAX_ASKED_WAIT: Duration = Duration::from_secs(60 * 60);

struct Retries {
    policy: [Option<u32>; 2],
    /// The last reply has asked for this wait.
    asked: Option<Duration>,
}

impl RetryPolicy for Retries {
    fn wait_after(&self, failures: u32) -> Option<Duration> {
        let doubled = FIRST_WAIT.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(MAX_WAIT);
        let wait = doubled.mul_f64(0.5 + fastrand::f64() / 2.0).max(self.asked.unwrap_or_default().min(MAX_ASKED_WAIT));
        (failures <= self.policy[0].unwrap_or(Target::DEFAULT_RETRIES)).then_some(wait)
    }

    fn max_age(&self) -> Duration {
        Duration::from_secs(self.policy[1].unwrap_or(Target::DEFAULT_AGE_SECS).into())
    }
}

struct Dispatcher {
    events: Arc<EventBridge>,
    name: Name,
}

/// This lets requests begin no faster than their destination's rate.
struct Paced {
    dispatcher: Arc<Dispatcher>,
    slots: Arc<dyn delivery::Target>,
}

impl EventBridge {
    /// Keeps one dispatcher running for each API destination.
    pub(crate) async fn supervise_dispatchers(self: Arc<Self>) {
        let mut changes = self.apis.watch();
        let mut running = HashMap::new();
        loop {
            let mut before = std::mem::take(&mut running);
            for api in self.apis.list("") {
                running
                    .insert(api.inbox_id, before.remove(&api.inbox_id).unwrap_or_else(|| self.start_dispatcher(&api)));
            }
            self.links.0.lock().retain(|id, _| !before.contains_key(id));
            drop(before);
            let _ = changes.changed().await;
        }
    }

    /// The dispatcher ends when the result is dropped.
    fn start_dispatcher(self: &Arc<Self>, api: &ApiDestination) -> DropGuard {
        let Route { source, to, .. } = self.route_without_rule(&api.name);
        let owner = Owner { kind: delivery::Kind::Notification, source, to, unwrap: |_| () };
        let inbox = self.engine.open_inbox(api.inbox(), Some(owner));
        let dispatcher = Arc::new(Dispatcher { events: self.clone(), name: api.name.clone() });
        let slots = in_slots(REQUESTS_AT_ONCE, dispatcher.clone());
        let target = Arc::new(Paced { dispatcher, slots });
        let (events, removed) = (self.clone(), CancellationToken::new());
        let guard = removed.clone().drop_guard();
        self.tasks.spawn_loop(async move {
            removed.run_until_cancelled(Consumer::new(inbox, target).run(&events.engine, &events.tasks)).await;
        });
        guard
    }

    fn route_without_rule(&self, api: &Name) -> Route {
        let to = ApiDestination::destination(api);
        Route::new(to.arn(self.account()), Sender::Server, Address::Local(to))
    }

    /// Returns the rule and the target that a request is for. There are none if a pipe sent it, or if they are gone.
    fn sender_of(&self, message: &Message) -> Option<(Arc<Schedule>, Target)> {
        let named = message.attributes.iter().find(|attribute| attribute.name == RULE_ATTRIBUTE)?.value.to_text();
        let (key, id) = named.split_once(' ')?;
        let rule = self.schedules.get(key)?;
        let target =
            rule.targets.iter().find(|it| it.id == id && matches!(it.to, delivery::Destination::Api(_)))?.clone();
        Some((rule, target))
    }
}

#[async_trait]
impl delivery::Target for Paced {
    async fn reserve(&self) -> broker::Result<Box<dyn Batch>> {
        let slot = self.slots.reserve().await?;
        let Dispatcher { events, name, .. } = &*self.dispatcher;
        if let Some(api) = events.apis.get(&name.key()) {
            events.links.to(&api).keep_pace(api.requests_per_second).await;
        }
        Ok(slot)
    }
}

#[async_trait]
impl Handler for Dispatcher {
    async fn handle(&self, Received { message, taken, .. }: &Received) -> Outcome {
        let events = &self.events;
        let Some(api) = events.apis.get(&self.name.key()) else { return Outcome::Postponed(RETRY_AFTER) };
        let (sender, clock) = (events.sender_of(message), &events.node.clock);
        let count = |counts: &[_]| sender.iter().for_each(|(rule, _)| events.count(rule, counts));
        let policy = sender.as_ref().and_then(|(_, target)| target.retry_policy).unwrap_or_default();
        let attempt =
            Attempt { number: taken.tries, accepted_at: clock.timeline().steady(message.sent_at, clock.steady()) };
        count(&[("RetryInvocationAttempts", usize::from(attempt.number > 1))]);

        let attempted = match attempt.is_too_old(&Retries { policy, asked: None }, &clock.timeline(), clock.steady()) {
            true => Err((Failure::saying(FailureKind::TooOld, "It has reached its MaximumEventAgeInSeconds."), None)),
            false => {
                events.attempt(&api, HttpParameters::among(message.attributes.iter()), message.body.text().into()).await
            }
        };
        let Err((failure, asked)) = attempted else {
            count(&counts(Kind::Rule, None));
            return Outcome::Done(None);
        };
        let retry = attempt.retry(&Retries { policy, asked }, &clock.timeline(), clock.steady());
        if let (Ok(wait), FailureKind::Unavailable) = (retry, failure.kind) {
            count(&[("InvocationAttempts", 1)]);
            return Outcome::Failed(failure, Some(wait));
        }

        let route = match &sender {
            Some((rule, target)) => events.route(rule, target),
            None => events.route_without_rule(&self.name),
        };
        let mut draft = Draft::text(message.body.text());
        message.attributes.iter().for_each(|attribute| draft.attributes.add(attribute));
        let (to, trace_header) = (route.to.shown(events.account()), message.trace_header.as_deref());
        let delivery = Delivery { id: message.id, trace_header, draft, kind: Kind::Rule, arns: [&route.source, &to] };
        match events.engine.give_up(&route, &delivery, attempt.number, &failure).await {
            Ok(dead_letter) => {
                count(&counts(Kind::Rule, Some(dead_letter)));
                Outcome::Removed(RemovalReason::GivenUp, Some(failure))
            }
            Err(_) => Outcome::Postponed(UNREPORTED_WAIT),
        }
    }
}
