//! Runs a stored message through its function's present code, and leaves its queue alone.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Result};
use broker::{CurrentState, Received};
use bytes::Bytes;
use delivery::{
    Address, Destination, Kind, Tree, Undelivered,
    stream::{Kept, StreamArn},
};
use queue::{
    Message, QueueName,
    history::{EventKind, Failure},
};
use runtime::{Finished, Job, Pool, Spec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use uuid::Uuid;

use crate::{
    Lambda,
    definitions::{FunctionName, Mapping, Target, recursion},
    workers::{BatchFailure, BatchItems, BatchResult, attempted, event_in, event_of},
};

#[derive(Serialize, Deserialize)]
pub struct Replay {
    /// The message that was found, which is one that the id has led to if the id's own is gone.
    pub message_id: Uuid,
    pub function: Option<String>,
    /// This is JSON. It is kept as text, so that every number stays as it is.
    pub event: String,
    /// A debugger usually waits at this port for the function's language.
    pub debug_port: Option<u16>,
    /// There is none if only the event was asked for.
    pub result: Option<ReplayResult>,
}

#[derive(Serialize, Deserialize)]
pub struct ReplayResult {
    pub request_id: Uuid,
    pub payload: String,
    pub log: Vec<String>,
    pub failure: Option<Failure>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailureRecord {
    request_context: Value,
    request_payload: Box<RawValue>,
}

/// A message, as its function gets it.
enum Input {
    Call(Option<FunctionName>, Bytes),
    Record(QueueName),
    /// A stream's record is kept as an event. That of a pipe has no function.
    StreamEvent(Option<FunctionName>, StreamArn, Bytes),
}

/// Returns the trace of a message that is still stored. One that has failed is preferred.
fn stored_in(tree: &Tree) -> Option<&Tree> {
    let sent_on = tree.led_to.iter().filter(|child| child.kind != Kind::Invocation).filter_map(stored_in);
    Some(tree).filter(|_| matches!(tree.trace.now, CurrentState::Here { .. })).or(sent_on.max_by_key(|it| it.status))
}

impl Lambda {
    /// Without `function`, it takes the one that the message was meant for. With `debug_port`, a process of its own waits
    /// there for a debugger.
    pub async fn replay(
        self: &Arc<Self>,
        caller: &Caller,
        root: &Tree,
        function: Option<FunctionName>,
        only_event: bool,
        debug_port: Option<u16>,
    ) -> Result<Replay> {
        let id = root.trace.id;
        let found = stored_in(root).map(|tree| (tree, &tree.trace.now));
        let Some((tree, CurrentState::Here { queue, message: peeked, .. })) = found else {
            let state = root.trace.now.describe(self.node.clock.now());
            return Err(Error::invalid(format!("No message is stored for {id}, so it can't be replayed. {state}.")));
        };
        let mut received = self.broker.read_message(caller, queue, peeked.seq).await?;
        let (message_id, cause) = (received.message.id, received.message.trace_header.clone());
        let mut stream = None;
        let (mapping, meant_for, event) = match self.input_of(caller, tree, queue, &mut received.message).await? {
            Input::Call(meant_for, event) => (None, meant_for, event),
            Input::StreamEvent(meant_for, source, event) => {
                stream = Kept::read(&event, message_id).map(|kept| (source, kept));
                let of_a_pipe = stream.as_ref().filter(|_| meant_for.is_none());
                let event = of_a_pipe.map_or(event, |(source, kept)| kept.batch(source).event_of_a_pipe().into());
                (None, meant_for, event)
            }
            Input::Record(source) => {
                let mapping = self.mapping_for(&source, tree);
                let has_window = mapping.as_ref().is_some_and(|mapping| mapping.window_secs > 0);
                let event = event_of(&received, &source, has_window, &self.node.account);
                let meant_for = mapping.as_ref().map(|mapping| mapping.function.clone());
                (Some((mapping, received)), meant_for, event)
            }
        };
        let function = function.or(meant_for);
        let shown = function.as_ref().map(FunctionName::to_string);
        let usual_port = function.as_ref().and_then(|it| self.resolve(it).ok()?.version.config.runtime.debug_port());
        let text = String::from_utf8_lossy(&event).into();
        let mut replay = Replay { message_id, function: shown, event: text, debug_port: usual_port, result: None };
        if only_event {
            return Ok(replay);
        }

        let no_function = || Error::invalid(format!("No function takes {message_id}. Name one with --function."));
        let target = self.check_invocation(caller, &function.ok_or_else(no_function)?)?;
        let (request_id, now) = (cluster::new_id(), self.node.clock.now());
        let job = Job {
            id: request_id,
            event,
            invoked_arn: target.name.arn(&self.node.account),
            trace_header: recursion::header_of(
                &target.function,
                request_id,
                [message_id].into_iter(),
                cause.as_deref(),
                now,
            ),
            client_context: None,
            source: format!("Replay of {message_id}"),
        };
        let finished = match debug_port {
            Some(port) => self.run_in_debugger(caller, &target, job, port).await?,
            None => self.run_now(target.clone(), job, false).await?,
        };
        let function = target.name.to_string();
        let failure = match &mapping {
            None if let Some((source, kept)) = &stream => {
                attempted(&function, &kept.batch(source), &finished, true).failures.pop().map(|(_, failure)| failure)
            }
            None => BatchFailure::of_call(&function, &finished),
            Some((mapping, Received { message, .. })) => {
                let reports = mapping.as_ref().is_none_or(|mapping| mapping.reports_item_failures);
                let items = BatchItems::of_messages(std::slice::from_ref(&message));
                let result = BatchResult::of(&finished.outcome, items, reports);
                result.fails(message.id).then(|| BatchFailure::new(&function, &finished, &result, items).failure(0))
            }
        };
        let payload = String::from_utf8_lossy(finished.outcome.payload()).into();
        replay.result = Some(ReplayResult { request_id, payload, log: finished.log, failure });
        Ok(replay)
    }

    async fn run_in_debugger(&self, caller: &Caller, target: &Target, job: Job, port: u16) -> Result<Finished> {
        // A debugger can run any code in the function's role.
        self.authorize(caller, "lambda:UpdateFunctionCode", &target.name)?;
        let no_debugger = || Error::invalid("Only a function in Python or Node can wait for a debugger.");
        target.version.config.runtime.debug_port().ok_or_else(no_debugger)?;
        let pool = Pool::new(self.host.machine.clone(), Spec { debug_port: Some(port), ..self.host.spec(target) });
        // The process ends if the caller leaves, so that the handler can't run long after.
        let running = self.tasks.stopping.run_until_cancelled(async move { pool.acquire().await.invoke(job).await });
        running.await.ok_or_else(|| Error::Unavailable("The replay was cut off. Try again.".into()))
    }

    /// Finds out whether a message stands for a call or for a queue's record. For a record it undoes what was added on
    /// the way to where it is.
    async fn input_of(&self, caller: &Caller, tree: &Tree, queue: &QueueName, message: &mut Message) -> Result<Input> {
        let no_handler = |to: &Address| {
            Error::invalid(format!("It is for {}, which is no function or queue.", to.shown(&self.node.account)))
        };
        if let Some(owner) = self.engine.owner_of(queue) {
            let call = event_in(message).filter(|_| owner.kind == Kind::Call).ok_or_else(|| no_handler(&owner.to))?;
            let Address::Local(Destination::Function(function)) = owner.to else { return Err(no_handler(&owner.to)) };
            return Ok(Input::Call(Some(function.with(call.0.as_deref())), call.1));
        }
        if let Some(Undelivered { route, draft, .. }) = Undelivered::of(message).filter(|_| queue.is_built_in()) {
            return match route.to {
                Address::Local(Destination::Function(function)) => Ok(Input::Call(Some(function), draft.body.into())),
                Address::Local(Destination::Queue(queue)) => {
                    message.attributes = draft.attributes.checked().flatten().collect();
                    Ok(Input::Record(queue))
                }
                Address::Consumer(arn) if let Some(stream) = StreamArn::parse(&route.source, &self.node.account) => {
                    Ok(Input::StreamEvent(self.function_in(&arn), stream, draft.body.into()))
                }
                other => Err(no_handler(&other)),
            };
        }
        if let Some(source) = message.dead_letter_source.take() {
            return Ok(Input::Record(*source));
        }
        // Once a consumer has failed on it here, that is the failure to be replayed.
        let has_failed_here = tree.trace.events.iter().any(|event| matches!(event.kind, EventKind::Failed { .. }));
        if let Some(parent) = message.parent.filter(|_| !has_failed_here)
            && let Some(input) = self.call_behind(caller, parent, message, tree).await?
        {
            return Ok(input);
        }
        Ok(Input::Record(queue.clone()))
    }

    fn function_in(&self, arn: &str) -> Option<FunctionName> {
        match Destination::from_arn(arn, &self.node.account) {
            Some(Destination::Function(function)) => Some(function),
            _ => None,
        }
    }

    /// Returns the failed call that a dead letter, or the record for an `OnFailure` destination, stands for.
    async fn call_behind(
        &self,
        caller: &Caller,
        parent: Uuid,
        message: &Message,
        tree: &Tree,
    ) -> Result<Option<Input>> {
        let function_in = |arn: &str| self.function_in(arn);
        let body = message.body.text();
        if let Ok(FailureRecord { request_context, request_payload }) = serde_json::from_str(&body)
            && request_context["condition"].as_str().is_some_and(|condition| condition != "Success")
        {
            let function = request_context["functionArn"].as_str().and_then(function_in);
            return Ok(Some(Input::Call(function, request_payload.get().to_owned().into())));
        }
        let meant_for = tree.trace.events.iter().find_map(|event| match &event.kind {
            EventKind::GivenUp { to, .. } => function_in(to),
            _ => None,
        });
        let is_of_call =
            message.attributes.iter().any(|it| it.name == "RequestID" && it.value.to_text() == parent.to_string());
        if is_of_call {
            let function = self.engine.trace(caller, parent).await?.of.and_then(|arn| function_in(&arn));
            return Ok(Some(Input::Call(meant_for.or(function), body.into_owned().into())));
        }
        // A subscription's dead letter is the envelope, which a function gets inside a record.
        let event = || delivery::event_of_envelope(&body).unwrap_or_else(|| body.to_string());
        Ok(meant_for.map(|function| Input::Call(Some(function), event().into())))
    }

    /// Of a queue's mappings, it prefers the one whose function last failed on the message, and then one that is on.
    fn mapping_for(&self, queue: &QueueName, tree: &Tree) -> Option<Arc<Mapping>> {
        let failed_in =
            tree.trace.events.iter().rev().find_map(|event| Some(&event.failure()?.invocation.as_ref()?.function));
        let mappings = self.mappings.list("").into_iter().filter(|mapping| mapping.source.queue() == Some(queue));
        mappings.max_by_key(|mapping| (failed_in == Some(&mapping.function.to_string()), mapping.enabled))
    }
}
