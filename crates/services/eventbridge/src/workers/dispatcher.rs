//! Empties each API destination's inbox into its endpoint, at its rate and under each target's retry policy.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use base::Name;
use broker::{Filter, Received, TraceLog};
use delivery::{
    Address, Attempt, Batch, Consumer, Handler, HttpParameters, Limit, Outcome, Owner, RETRY_AFTER, RetryPolicy, Route,
    Sender, UNREPORTED_WAIT, in_slots,
};
use futures_util::future::join_all;
use queue::{
    Attribute, Draft, RawAttributes,
    history::{Failure, FailureKind, Origin, RemovalReason, TraceRecord},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::{
    link::REQUESTS_AT_ONCE,
    payload::RULE_ATTRIBUTE,
    run::{Delivery, Ending, counts},
};
use crate::{
    EventBridge,
    definitions::{ApiDestination, Kind, Schedule, Target},
};

const GIVEN_UP_AT_ONCE: usize = 256;
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// With waits of up to this, the default number of retries fills about the default age.
const MAX_WAIT: Duration = Duration::from_secs(10 * 60);
/// A reply can ask for a wait of up to this.
const MAX_ASKED_WAIT: Duration = Duration::from_secs(60 * 60);

type RuleTarget = (Arc<Schedule>, Target);

/// A request that is given up.
struct Request<'a> {
    id: Uuid,
    trace_header: Option<&'a str>,
    draft: Draft,
    ending: Ending,
}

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

    /// Returns the rule and the target that a request is for. There are none if they are gone.
    fn sender_of<'a>(&self, mut attributes: impl Iterator<Item = Attribute<'a>>) -> Option<RuleTarget> {
        let named = attributes.find(|attribute| attribute.name == RULE_ATTRIBUTE)?.value.to_text();
        let (key, id) = named.split_once(' ')?;
        let rule = self.schedules.get(key)?;
        let target =
            rule.targets.iter().find(|it| it.id == id && matches!(it.to, delivery::Destination::Api(_)))?.clone();
        Some((rule, target))
    }

    /// Passes on a request that has failed for good, and counts that for its rule.
    async fn give_up_request(&self, api: &Name, request: Request<'_>, failure: &Failure) -> broker::Result<()> {
        let Request { id, trace_header, draft, ending } = request;
        let sender = self.sender_of(draft.attributes.checked().flatten());
        let route = match &sender {
            Some((rule, target)) => self.route(rule, target),
            None => self.route_without_rule(api),
        };
        let delivery = Delivery { id, trace_header, draft, kind: Kind::Rule, events: self, route: &route, ending };
        let dead_letter = self.engine.give_up(&route, &delivery, ending.retries + 1, failure).await?;
        sender.iter().for_each(|(rule, _)| self.count(rule, &counts(Kind::Rule, Some(dead_letter))));
        Ok(())
    }

    /// Gives up all that is in the inbox of a destination which is being deleted, even what waits for a retry.
    pub(crate) async fn give_up_waiting(&self, api: &ApiDestination) -> broker::Result<()> {
        let failure = Failure::saying(FailureKind::Refused, "the API destination has been deleted");
        let (server, inbox, mut next) = (self.access.server(), api.inbox(), Some(0));
        while let Some(from) = next {
            let page = self.broker.peek(&server, &inbox, &Filter::default(), from, GIVEN_UP_AT_ONCE).await?;
            let (mut links, mut giving_up) = (Vec::new(), Vec::new());
            for message in &page.messages {
                let (id, trace_header) = (message.id, message.trace_header.as_deref());
                let texts = message.attributes.iter().map(|(name, it)| (&**name, "String", &*it.value));
                let draft = Draft { attributes: RawAttributes::of_texts(texts), ..Draft::text(&*message.body) };
                let ending = Ending {
                    code: Some("NO_RESOURCE"),
                    retries: message.receive_count.saturating_sub(1),
                    exhausted: None,
                };
                let request = Request { id, trace_header, draft, ending };
                giving_up.push(self.give_up_request(&api.name, request, &failure));
                // Nothing else leads from an event to a request that has had no attempt.
                let origin = Origin::new(message.parent, trace_header);
                links.extend(origin.into_iter().flat_map(|origin| TraceRecord::links(id, origin, &self.node.keys)));
            }
            self.broker.record(TraceLog::Failures, links).await?;
            join_all(giving_up).await.into_iter().collect::<broker::Result<()>>()?;
            next = page.next;
        }
        Ok(())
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
        let open = events.apis.get(&self.name.key()).filter(|api| events.links.to(api).open.try_read().is_ok());
        let Some(api) = open else { return Outcome::Postponed(RETRY_AFTER) };
        let (sender, clock) = (events.sender_of(message.attributes.iter()), &events.node.clock);
        let count = |counts: &[_]| sender.iter().for_each(|(rule, _)| events.count(rule, counts));
        let policy = sender.as_ref().and_then(|(_, target)| target.retry_policy).unwrap_or_default();
        let attempt =
            Attempt { number: taken.tries, accepted_at: clock.timeline().steady(message.sent_at, clock.steady()) };
        count(&[("RetryInvocationAttempts", usize::from(attempt.number > 1))]);

        let attempted = match attempt.is_too_old(&Retries { policy, asked: None }, &clock.timeline(), clock.steady()) {
            true => Err((Failure::saying(FailureKind::TooOld, "It has reached its MaximumEventAgeInSeconds."), None)),
            false => {
                events
                    .request_once(&api, HttpParameters::among(message.attributes.iter()), message.body.text().into())
                    .await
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

        let ending = Ending {
            code: Some(if events.connection_of(&api).is_some() { "ERROR_FROM_TARGET" } else { "CONNECTION_FAILURE" }),
            retries: attempt.number.saturating_sub(1),
            exhausted: match failure.kind {
                FailureKind::TooOld => Some(Limit::Age),
                FailureKind::Unavailable => retry.err(),
                _ => None,
            },
        };
        let mut draft = Draft::text(message.body.text());
        message.attributes.iter().for_each(|attribute| draft.attributes.add(attribute));
        let request = Request { id: message.id, trace_header: message.trace_header.as_deref(), draft, ending };
        match events.give_up_request(&self.name, request, &failure).await {
            Ok(()) => Outcome::Removed(RemovalReason::GivenUp, Some(failure)),
            Err(_) => Outcome::Postponed(UNREPORTED_WAIT),
        }
    }
}
