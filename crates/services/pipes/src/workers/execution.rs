//! Takes one batch through the enrichment to the target, and works out what that means for each message.
//!
//! Without an enrichment each event is one message, and fails alone. What an enrichment returns can't be matched to the
//! messages, so each such event stands for the whole batch.

use std::{collections::HashMap, sync::Arc, time::Instant};

use base::{Error, FunctionName, counted};
use delivery::{Destination, Outcome, Prepared};
use futures_util::future::join_all;
use lambda::{ASYNCHRONOUS_PAYLOAD_BYTES, BatchFailure, BatchItems, BatchResult, Finished, PAYLOAD_BYTES};
use queue::{
    Draft, Message,
    history::{EventKind, Failure, FailureKind},
};
use serde::de::IgnoredAny;
use uuid::Uuid;

use super::runner::Runner;
use crate::definitions::Event;

/// The drafts of one batch have at most this many bytes, however much a template repeats.
const MAX_DRAFT_BYTES: usize = 32 << 20;

#[derive(Clone, Copy)]
pub struct Execution<'a> {
    pub runner: &'a Runner,
    pub batch: BatchItems<'a>,
    /// This tells of each message whether it has failed before.
    pub are_retried: &'a [bool],
}

/// The id under which the target has an event, or why it has not. An endpoint gives no id.
type Sent = Result<Option<Uuid>, Box<Failure>>;

impl Execution<'_> {
    pub async fn run(self, events: Vec<Event>) -> Vec<Outcome> {
        let Runner { pipes, scope, account_scope, executions, .. } = self.runner;
        let under_way = [(scope, executions.clone()), (account_scope, pipes.executions.clone())];
        for (scope, executions) in &under_way {
            let concurrency = (Arc::strong_count(executions) - 1) as f64;
            pipes.recorder.add_values(scope, &[("Invocations", "Count", 1.0), ("Concurrency", "Count", concurrency)]);
        }
        self.count(&[("EventCount", self.batch.messages.len())]);
        let bytes: usize = events.iter().map(Event::size).sum();
        pipes.recorder.add_values(scope, &[("EventSize", "Bytes", bytes as f64)]);
        self.timed("Duration", self.run_stages(events)).await
    }

    async fn timed<T>(self, metric: &'static str, stage: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let result = stage.await;
        let value = (metric, "Milliseconds", began.elapsed().as_secs_f64() * 1e3);
        self.runner.pipes.recorder.add_values(&self.runner.scope, &[value]);
        result
    }

    async fn run_stages(self, events: Vec<Event>) -> Vec<Outcome> {
        let events = match self.enriched(events).await {
            Ok(events) => events,
            Err(outcomes) => {
                self.count(&[("EnrichmentStageFailed", 1), ("ExecutionFailed", 1)]);
                return outcomes;
            }
        };
        if events.is_empty() {
            self.count(&[("TargetStageSkipped", 1)]);
            return self.all_done();
        }
        let target = &self.runner.plan.target;
        let stage = async {
            match (target.awaited_function(), &target.to) {
                (Some(function), _) => self.call(function, &events).await,
                (None, Destination::Function(_)) => self.call_later(&events).await,
                (None, _) => self.send_each(&events).await,
            }
        };
        let outcomes = self.timed("TargetStageDuration", stage).await;
        match outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Failed(..))).count() {
            0 => {}
            all if all == outcomes.len() => self.count(&[("TargetStageFailed", 1), ("ExecutionFailed", 1)]),
            _ => self.count(&[("TargetStagePartiallyFailed", 1), ("ExecutionPartiallyFailed", 1)]),
        }
        outcomes
    }

    fn count(self, counts: &[(&'static str, usize)]) {
        self.runner.pipes.recorder.count(&self.runner.scope, counts);
    }

    fn all_done(self) -> Vec<Outcome> {
        self.batch.messages.iter().map(|_| Outcome::Done(None)).collect()
    }

    fn all_failed(self, failure: &Failure) -> Vec<Outcome> {
        self.batch.messages.iter().map(|_| Outcome::Failed(failure.clone(), None)).collect()
    }

    fn failure(self, kind: FailureKind, why: &str) -> Box<Failure> {
        Failure::saying(kind, &format!("Pipe {}: {why}", self.runner.plan.variables.name)).into()
    }

    fn refusal(self, why: &str) -> Box<Failure> {
        self.failure(FailureKind::Refused, why)
    }

    /// The error has the outcomes of a batch whose enrichment has failed.
    async fn enriched(self, events: Vec<Event>) -> Result<Vec<Event>, Vec<Outcome>> {
        let plan = &self.runner.plan;
        let Some(function) = &plan.enrichment else { return Ok(events) };
        let stage = self.invoke(function, &events, plan.enrichment_template.as_deref());
        let invoked = self.timed("EnrichmentStageDuration", stage).await;
        let finished = invoked.map_err(|failure| self.all_failed(&failure))?;
        if finished.outcome.is_failure() {
            return Err(self.outcomes_of(function, &finished, &BatchResult::AllFailed));
        }
        Event::all_in(finished.outcome.payload()).map_err(|why| self.all_failed(&self.refusal(&why)))
    }

    /// A function gets all events in one list.
    fn payload(self, events: &[Event], template: Option<&str>, max_bytes: usize) -> Result<String, Box<Failure>> {
        let (Runner { pipes, plan, .. }, mut payload) = (self.runner, String::new());
        for event in events {
            let text = event.transformed(template, &plan.variables, pipes.node.clock.now());
            if template.is_some() && serde_json::from_str::<IgnoredAny>(&text).is_err() {
                return Err(self.refusal("The InputTemplate did not make JSON, which a function needs."));
            }
            payload.extend([if payload.is_empty() { "[" } else { "," }, &text]);
            if payload.len() >= max_bytes {
                return Err(self.refusal(&format!("The function takes at most {max_bytes} bytes.")));
            }
        }
        Ok(payload + "]")
    }

    async fn invoke(
        self,
        function: &FunctionName,
        events: &[Event],
        template: Option<&str>,
    ) -> Result<Finished, Box<Failure>> {
        let Runner { pipes, plan, role, .. } = self.runner;
        let payload = self.payload(events, template, PAYLOAD_BYTES)?.into();
        let noun = plan.source.stream().map_or("message", |_| "record");
        let source = format!("{} from pipe {}", counted(self.batch.messages.len(), noun), plan.variables.name);
        let invoked = pipes.lambda.invoke_for_messages(role, function, payload, self.batch.messages, source).await;
        let throttled = [("ExecutionThrottled", usize::from(matches!(invoked, Err(Error::Throttled))))];
        self.count(&throttled);
        pipes.recorder.count(&self.runner.account_scope, &throttled);
        invoked.map_err(|error| match error {
            Error::Throttled | Error::Unavailable(_) => self.failure(FailureKind::Unavailable, &error.to_string()),
            _ => self.refusal(&error.to_string()),
        })
    }

    fn outcomes_of(self, function: &FunctionName, finished: &Finished, result: &BatchResult) -> Vec<Outcome> {
        let (function, messages) = (function.to_string(), self.batch.messages);
        let failures =
            (*result != BatchResult::AllDone).then(|| BatchFailure::new(&function, finished, result, self.batch));
        let success = || EventKind::Succeeded { function: function.clone(), request_id: finished.id };
        let outcome = |(at, message): (usize, &&Message)| match &failures {
            Some(failures) if result.fails(message.id) => Outcome::Failed(failures.failure(at), None),
            _ => Outcome::Done(self.runner.pipes.engine.records_successes().then(success)),
        };
        messages.iter().enumerate().map(outcome).collect()
    }

    /// A pipe always honours `batchItemFailures`.
    async fn call(self, function: &FunctionName, events: &[Event]) -> Vec<Outcome> {
        match self.invoke(function, events, self.runner.plan.target.template()).await {
            Ok(finished) => {
                self.outcomes_of(function, &finished, &BatchResult::of(&finished.outcome, self.batch, true))
            }
            Err(failure) => self.all_failed(&failure),
        }
    }

    async fn call_later(self, events: &[Event]) -> Vec<Outcome> {
        let payload = self.payload(events, self.runner.plan.target.template(), ASYNCHRONOUS_PAYLOAD_BYTES);
        let sent = self.send(vec![(self.batch.messages[0], payload.map(Draft::json))]).await;
        self.shared_outcomes(sent).await
    }

    async fn send_each(self, events: &[Event]) -> Vec<Outcome> {
        let Runner { pipes, plan, .. } = self.runner;
        let (is_enriched, mut bytes) = (plan.enrichment.is_some(), 0);
        let mut drafts = Vec::new();
        for (at, event) in events.iter().enumerate() {
            let draft = match bytes <= MAX_DRAFT_BYTES {
                true => plan.target.draft(event, &plan.variables, pipes.node.clock.now()),
                false => Err(format!("The InputTemplate made more than {MAX_DRAFT_BYTES} bytes of one batch.")),
            };
            bytes += draft.as_ref().map_or(0, Draft::size);
            drafts
                .push((self.batch.messages[if is_enriched { 0 } else { at }], draft.map_err(|why| self.refusal(&why))));
        }
        let sent = if plan.source.is_ordered() { self.send_in_order(drafts).await } else { self.send(drafts).await };
        if is_enriched {
            return self.shared_outcomes(sent).await;
        }
        let mut outcomes = Vec::new();
        for (at, sent) in sent.into_iter().enumerate() {
            outcomes.push(async move {
                match sent {
                    Ok(Some(id)) => self.record(at, id).await,
                    Ok(None) => {}
                    Err(failure) => return Outcome::Failed(*failure, None),
                }
                Outcome::Done(None)
            });
        }
        join_all(outcomes).await
    }

    /// Sends each draft as the child of its message, all in one attempt.
    async fn send(self, drafts: Vec<(&Message, Result<Draft, Box<Failure>>)>) -> Vec<Sent> {
        let (mut valid, mut faults) = (Vec::new(), Vec::new());
        for (message, draft) in drafts {
            let (parent, ambient_trace_header) = (Some(message.id), message.trace_header.clone());
            faults.push(draft.map(|draft| valid.push(Draft { parent, ambient_trace_header, ..draft })));
        }
        let mut answers = if valid.is_empty() { Vec::new() } else { self.hand_over(valid).await }.into_iter();
        faults.into_iter().map(|fault| fault.and_then(|()| answers.next().expect("each draft has an answer"))).collect()
    }

    /// As on AWS, a pipe waits for the answer of an API destination's endpoint.
    async fn hand_over(self, drafts: Vec<Draft>) -> Vec<Sent> {
        let Runner { pipes, plan, role, route, .. } = self.runner;
        let target = base::described(&plan.variables.target);
        if let Destination::Api(api) = &plan.target.to {
            let answers = join_all(drafts.into_iter().map(|draft| pipes.events.call_api(role, api, draft))).await;
            let failure =
                |it: Box<Failure>| self.failure(it.kind, &format!("{target} did not take it: {}", it.message));
            return answers.into_iter().map(|answer| answer.map(|()| None).map_err(failure)).collect();
        }
        let failure = |error: broker::Error| {
            let is_unavailable = matches!(error, broker::Error::Unavailable(_));
            let kind = if is_unavailable { FailureKind::Unavailable } else { FailureKind::Refused };
            self.failure(kind, &format!("{target} did not take it. {error}"))
        };
        let answers = pipes.engine.send(role, &route.to, drafts).await;
        answers.into_iter().map(|answer| answer.map(Some).map_err(failure)).collect()
    }

    /// Sends in rounds, so that no draft overtakes an earlier one of its group that fails. Those that the target is sure to
    /// take share a round, and any other is the only one of its group in its own.
    async fn send_in_order(self, drafts: Vec<(&Message, Result<Draft, Box<Failure>>)>) -> Vec<Sent> {
        let Runner { pipes, role, route, .. } = self.runner;
        let valid = Vec::from_iter(drafts.iter().filter_map(|(_, draft)| draft.as_ref().ok()));
        let mut foreseen = pipes.engine.would_take(role, &route.to, &valid).await.into_iter();
        let (mut rounds, mut latest) = (Vec::<Vec<_>>::new(), HashMap::<_, (usize, bool)>::new());
        for (at, (message, draft)) in drafts.into_iter().enumerate() {
            let is_sure = draft.is_ok() && foreseen.next() == Some(true);
            let round =
                latest.get(&message.group).map_or(0, |&(round, was_sure)| round + usize::from(!(was_sure && is_sure)));
            latest.insert(&message.group, (round, is_sure));
            if round == rounds.len() {
                rounds.push(Vec::new());
            }
            rounds[round].push((at, message, draft));
        }
        let held_up = |id: &Uuid| self.refusal(&format!("It comes after {id} in its group, which has failed."));
        let (mut all, mut stopped_by) = (Vec::new(), HashMap::new());
        for round in rounds {
            let (mut places, mut drafts) = (Vec::new(), Vec::new());
            for (at, message, draft) in round {
                places.push((at, message));
                drafts.push((message, stopped_by.get(&message.group).map(held_up).map_or(draft, Err)));
            }
            for ((at, message), sent) in places.into_iter().zip(self.send(drafts).await) {
                // A target can be unavailable for only a part of a round.
                let sent = sent.and_then(|id| stopped_by.get(&message.group).map(held_up).map_or(Ok(id), Err));
                if sent.is_err() {
                    stopped_by.entry(&message.group).or_insert(message.id);
                }
                all.push((at, sent));
            }
        }
        all.sort_by_key(|(at, _)| *at);
        all.into_iter().map(|(_, sent)| sent).collect()
    }

    /// Every message of the batch has failed if any of these has. What was sent is traced from the first message.
    async fn shared_outcomes(self, sent: Vec<Sent>) -> Vec<Outcome> {
        let mut records = Vec::new();
        for &id in sent.iter().flatten().flatten() {
            records.push(self.record(0, id));
        }
        join_all(records).await;
        sent.into_iter().find_map(Result::err).map_or_else(|| self.all_done(), |failure| self.all_failed(&failure))
    }

    /// Adds to a message's trace that the target has it under this id.
    async fn record(self, at: usize, id: Uuid) {
        let message = self.batch.messages[at];
        let trace_header = message.trace_header.clone();
        let item = Prepared {
            id: message.id,
            trace_header,
            drafts: vec![Draft::default()],
            follows_a_failure: self.are_retried[at],
        };
        self.runner.pipes.engine.record_queued(&self.runner.route, &item, id).await;
    }
}
