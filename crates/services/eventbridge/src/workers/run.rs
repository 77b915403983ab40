//! Delivers a run or some events to one target, and counts that in the metrics.

use base::Timestamp;
use delivery::{Address, DeadLetter, Destination, Fate, Item, Limit, Obstacle, Route, Sender};
use queue::{
    Draft, EventSource, RawAttributes,
    history::{Failure, FailureKind},
};
use service::Scope;
use uuid::Uuid;

use super::payload;
use crate::{
    EventBridge,
    definitions::{Event, Kind, Schedule, Target},
};

const SECOND_HOP: &str = "An event that a rule has sent to a bus can't be sent to a further bus.";

pub(super) struct Delivery<'a> {
    pub id: Uuid,
    pub trace_header: Option<&'a str>,
    pub draft: Draft,
    pub kind: Kind,
    pub events: &'a EventBridge,
    pub route: &'a Route,
    pub ending: Ending,
}

/// What a rule's dead letter says of its delivery. The default is for a target's refusal of the first attempt.
#[derive(Clone, Copy, Default)]
pub(super) struct Ending {
    /// This is one of AWS's codes: <https://docs.aws.amazon.com/eventbridge/latest/userguide/eb-rule-dlq.html>
    pub code: Option<&'static str>,
    pub retries: u32,
    pub exhausted: Option<Limit>,
}

impl Delivery<'_> {
    fn error_code(&self) -> &'static str {
        self.ending.code.unwrap_or_else(|| match self.events.engine.obstacle(self.route) {
            Some(Obstacle::Missing) => "NO_RESOURCE",
            Some(Obstacle::Denied) => "NO_PERMISSIONS",
            None => "INVALID_PARAMETER",
        })
    }
}

impl Item for Delivery<'_> {
    fn id(&self) -> Uuid {
        self.id
    }

    fn trace_header(&self) -> Option<&str> {
        self.trace_header
    }

    fn draft(&self) -> Draft {
        self.draft.clone()
    }

    /// Returns the body with the reason in attributes, and the body alone.
    fn dead_letters(&self, failure: &Failure) -> Vec<Draft> {
        let (target, retries) = (self.route.to.shown(self.events.account()), self.ending.retries.to_string());
        let message = base::sendable(&format!("{target}: {}", failure.error()));
        let mut texts = vec![
            ("ERROR_MESSAGE", &*message),
            (self.kind.choose("SCHEDULE_ARN", "RULE_ARN"), &self.route.source),
            ("TARGET_ARN", &target),
        ];
        if self.kind == Kind::Rule {
            texts.extend([("ERROR_CODE", self.error_code()), ("RETRY_ATTEMPTS", &retries)]);
            texts.extend(self.ending.exhausted.map(|limit| match limit {
                Limit::Attempts => ("EXHAUSTED_RETRY_CONDITION", "MaximumRetryAttempts"),
                Limit::Age => ("EXHAUSTED_RETRY_CONDITION", "MaximumEventAgeInSeconds"),
            }));
        }
        let attributes = RawAttributes::of_texts(texts.into_iter().map(|(name, text)| (name, "String", text)));
        let plain = Draft { body: self.draft.body.clone(), ..Draft::default() };
        vec![Draft { attributes, ..plain.clone() }, plain]
    }
}

impl EventBridge {
    pub(crate) fn route(&self, schedule: &Schedule, target: &Target) -> Route {
        let id = schedule.id();
        let service = id.principal(self.account());
        let as_service = Sender::Service(service.clone());
        let sender = match schedule.role_for(target).cloned() {
            Some(arn) => Sender::Role { arn, session: schedule.name.name.clone(), service },
            None => as_service.clone(),
        };
        let route = Route::new(id.arn(self.account()), sender, Address::Local(target.to.clone()));
        let mut route = route.with_dead_letter_queue(target.dead_letter_queue.clone());
        // The role that such a target demands is only for that. As on AWS, the queue's policy lets the rule in.
        if schedule.kind == Kind::Rule && target.needs_role() {
            route.dead_letters.iter_mut().for_each(|(sender, _)| *sender = as_service.clone());
        }
        route
    }

    /// Returns why the target has refused the run, if it has. An error means that the run must be tried again.
    pub(super) async fn deliver(
        &self,
        schedule: &Schedule,
        target: &Target,
        due: Timestamp,
    ) -> broker::Result<Option<String>> {
        let (route, to) = (self.route(schedule, target), target.to.arn(self.account()));
        let id = self.engine.new_event_id(EventSource::Schedule, &route.source);
        let draft = payload::for_run(schedule, target, id, due, self.account());
        let delivery = Delivery {
            id,
            trace_header: None,
            draft,
            kind: schedule.kind,
            events: self,
            route: &route,
            ending: Ending::default(),
        };
        let fate = self.engine.deliver_one(&route, &delivery).await?;
        self.count_fates(schedule, target, [&fate]);
        Ok(if let Fate::GivenUp(failure, _) = fate { Some(format!("{to}: {}", failure.error())) } else { None })
    }

    /// Each event comes with its position in its call. Returns the positions of those that must be tried again.
    pub(crate) async fn deliver_events(
        &self,
        rule: &Schedule,
        target: &Target,
        events: &[(usize, &Event)],
    ) -> Vec<(usize, broker::Error)> {
        let route = self.route(rule, target);
        let (mut positions, mut deliveries, mut fates) = (Vec::new(), Vec::new(), Vec::new());
        for &(position, event) in events {
            let mut delivery = Delivery {
                id: event.id,
                trace_header: event.trace_header.as_deref(),
                draft: payload::for_event(rule, &route.source, target, event),
                kind: Kind::Rule,
                events: self,
                route: &route,
                ending: Ending::default(),
            };
            if event.is_forwarded && matches!(target.to, Destination::Bus(_)) {
                delivery.ending.code = Some("THIRD_ACCOUNT_HOP_DETECTED");
                let failure = Failure::saying(FailureKind::Refused, SECOND_HOP);
                let dead_letter = self.engine.give_up(&route, &delivery, 1, &failure).await;
                fates.push((position, dead_letter.map(|it| Fate::GivenUp(failure.into(), it))));
            } else {
                positions.push(position);
                deliveries.push(delivery);
            }
        }
        if !deliveries.is_empty() {
            let items = Vec::from_iter(deliveries.iter().map(|it| it as &dyn Item));
            fates.extend(positions.into_iter().zip(self.engine.deliver(&route, &items).await));
        }
        self.count_fates(rule, target, fates.iter().flat_map(|(_, fate)| fate));
        fates.into_iter().filter_map(|(position, fate)| Some((position, fate.err()?))).collect()
    }

    fn count_fates<'a>(&self, schedule: &Schedule, target: &Target, fates: impl IntoIterator<Item = &'a Fate>) {
        let mut delivered = 0;
        for fate in fates {
            match fate {
                Fate::Delivered => delivered += 1,
                Fate::GivenUp(_, dead_letter) => self.count(schedule, &counts(schedule.kind, Some(*dead_letter))),
            }
        }
        // What waits for an API destination is counted by its dispatcher.
        if !matches!(target.to, Destination::Api(_)) {
            let each = counts(schedule.kind, None).into_iter();
            self.count(schedule, &Vec::from_iter(each.map(|(metric, count)| (metric, count * delivered))));
        }
    }

    /// Adds to the metrics of a rule or a schedule's group, and to those of its custom bus and of its region.
    pub(crate) fn count(&self, schedule: &Schedule, counts: &[(&'static str, usize)]) {
        let (namespace, (dimension, value)) = schedule.kind.choose(
            ("AWS/Scheduler", ("ScheduleGroup", schedule.group_name())),
            ("AWS/Events", ("RuleName", &schedule.name.name)),
        );
        let mut scope = Scope::new(&schedule.name.region, namespace, None);
        self.recorder.count(&scope, counts);
        for (name, value) in schedule.bus.iter().map(|bus| ("EventBusName", &**bus)).chain([(dimension, value)]) {
            scope.dimensions.push((name.into(), value.into()));
            self.recorder.count(&scope, counts);
        }
    }
}

/// `given_up` is `None` if the target has taken the run.
pub(super) fn counts(kind: Kind, given_up: Option<DeadLetter>) -> Vec<(&'static str, usize)> {
    let failed = usize::from(given_up.is_some());
    let [sent, refused] = [DeadLetter::Sent, DeadLetter::Refused].map(|it| usize::from(given_up == Some(it)));
    match kind {
        Kind::Scheduler => vec![
            ("InvocationAttemptCount", 1),
            ("TargetErrorCount", failed),
            ("InvocationDroppedCount", failed),
            ("InvocationsSentToDeadLetterCount", sent),
            ("InvocationsFailedToBeSentToDeadLetterCount", refused),
        ],
        Kind::Rule => vec![
            ("Invocations", 1),
            ("InvocationAttempts", 1),
            ("SuccessfulInvocationAttempts", 1 - failed),
            ("FailedInvocations", failed),
            ("InvocationsSentToDlq", sent),
            ("InvocationsFailedToBeSentToDlq", refused),
        ],
    }
}
