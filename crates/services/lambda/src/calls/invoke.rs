//! Synchronous and asynchronous invocations, and dry runs.

use std::{sync::Arc, time::Duration};

use auth::Caller;
use base::{Error, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use queue::{
    Draft, Message,
    history::{Event, EventKind, Origin, TraceRecord},
};
use runtime::Job;
use serde_json::{Map, Value, value::RawValue};
use uuid::Uuid;

use crate::{
    Finished, Lambda,
    definitions::{FunctionName, Target, recursion},
    workers::BatchFailure,
};

pub const ASYNCHRONOUS_PAYLOAD_BYTES: usize = 1 << 20;
/// A batch waits this long for a slot, which is the longest that an invocation can hold one.
const SLOT_WAIT: Duration = Duration::from_secs(15 * 60);
const CLIENT_CONTEXT_BYTES: usize = 3583;

#[derive(Default)]
pub struct Invocation {
    /// A synchronous invocation gets the id of its request.
    pub id: Uuid,
    pub payload: Bytes,
    /// The context is JSON in base64.
    pub client_context: Option<String>,
    pub trace_header: Option<String>,
    /// This is the id of the HTTP request for which an API makes it.
    pub parent: Option<Uuid>,
}

impl Invocation {
    fn event(&self) -> Result<Bytes> {
        if self.payload.is_empty() {
            return Ok("{}".into());
        }
        let unparsed = |error| Error::BadContent(format!("Could not parse request body into json: {error}"));
        serde_json::from_slice::<&RawValue>(&self.payload).map(|_| self.payload.clone()).map_err(unparsed)
    }

    /// Returns the context on one line, since it travels in a header.
    fn client_context(&self) -> Result<Option<String>> {
        let decode = |text: &String| {
            let json = STANDARD.decode(text).ok().filter(|_| text.len() <= CLIENT_CONTEXT_BYTES)?;
            serde_json::from_slice::<Map<_, _>>(&json).ok().map(|object| Value::Object(object).to_string())
        };
        let invalid = || {
            Error::BadContent("Client context must be a valid Base64-encoded JSON object of at most 3583 bytes.".into())
        };
        self.client_context.as_ref().map(|text| decode(text).ok_or_else(invalid)).transpose()
    }
}

impl Lambda {
    /// Makes the checks that every invocation starts with. A dry run does nothing else.
    pub fn check_invocation(&self, caller: &Caller, name: &FunctionName) -> Result<Target> {
        self.authorize(caller, "lambda:InvokeFunction", name)?;
        self.resolve(name).map_err(|_| name.with(Some(name.qualifier_or_latest())).not_found(&self.node.account))
    }

    pub async fn invoke(
        self: &Arc<Self>,
        caller: &Caller,
        name: &FunctionName,
        invocation: Invocation,
    ) -> Result<Finished> {
        self.invoke_target(self.check_invocation(caller, name)?, invocation).await
    }

    /// Runs an invocation that has been authorized.
    pub(crate) async fn invoke_target(self: &Arc<Self>, target: Target, invocation: Invocation) -> Result<Finished> {
        let target = target.routed(fastrand::f64());
        let (function, now) = (&target.function, self.node.clock.now());
        let (event, client_context) = (invocation.event()?, invocation.client_context()?);
        let cause = invocation.trace_header.as_deref();
        if recursion::is_looping(cause, function) {
            self.count_recursion(&target.name);
            return Err(Error::Recursive);
        }
        let job = Job {
            id: invocation.id,
            event,
            invoked_arn: target.name.arn(&self.node.account),
            trace_header: recursion::header_of(function, invocation.id, invocation.parent.into_iter(), cause, now),
            client_context,
            source: "Synchronous call".into(),
        };
        let finished = self.run_now(target.clone(), job, recursion::is_from_a_handler(cause)).await?;
        if self.engine.records_successes() {
            self.record_invocation(&target, &finished, cause);
        }
        Ok(finished)
    }

    /// Tells whether a function exists, and has a reserved concurrency of 0.
    pub fn is_paused(&self, name: &FunctionName) -> bool {
        self.resolve(name).is_ok_and(|target| target.function.reserved_concurrency == Some(0))
    }

    /// Runs an event that was made of these messages. Like a mapping's batch, it waits for a slot and is not throttled.
    pub async fn invoke_for_messages(
        &self,
        caller: &Caller,
        name: &FunctionName,
        event: Bytes,
        messages: &[&Message],
        source: String,
    ) -> Result<Finished> {
        let target = self.check_invocation(caller, name)?.routed(fastrand::f64());
        let (function, id) = (&target.function, cluster::new_id());
        let causes = || messages.iter().filter_map(|message| message.trace_header.as_deref());
        if causes().any(|cause| recursion::is_looping(Some(cause), function)) {
            self.count_recursion(name);
            return Err(Error::Recursive);
        }
        let ids = messages.iter().map(|message| message.id);
        let trace_header = recursion::header_of(function, id, ids, causes(), self.node.clock.now());
        let invoked_arn = target.name.arn(&self.node.account);
        let job = Job { id, event, invoked_arn, trace_header, client_context: None, source };
        let slots = self.slots(function);
        let _slot = tokio::time::timeout(SLOT_WAIT, slots.take()).await.map_err(|_| Error::Throttled)?;
        let pool = self.pool(&target);
        Ok(self.host.invoke(&target, pool.acquire().await, job).await)
    }

    /// Returns how a synchronous call has just ended, for its trace.
    pub(crate) fn ending_of(&self, name: &FunctionName, finished: &Finished) -> EventKind {
        let (function, received_at) = (name.to_string(), self.node.clock.now() - finished.duration);
        match BatchFailure::of_call(&function, finished) {
            Some(failure) => EventKind::Failed { number: 1, received_at, failure: failure.into() },
            None => EventKind::Succeeded { function, request_id: finished.id },
        }
    }

    /// Adds a synchronous call to the trace of the invocation that made it, if any.
    fn record_invocation(&self, target: &Target, finished: &Finished, cause: Option<&str>) {
        let (id, at, kind) = (finished.id, self.node.clock.now(), self.ending_of(&target.name, finished));
        let links = Origin::new(None, cause).map(|origin| TraceRecord::links(id, origin, &self.node.keys));
        let records = links.into_iter().flatten().chain([TraceRecord::of_events(id, vec![Event { at, kind }])]);
        self.engine.record_successes(records.collect());
    }

    /// Runs a job for a caller who waits for it.
    pub(super) async fn run_now(self: &Arc<Self>, target: Target, job: Job, is_for_handler: bool) -> Result<Finished> {
        let function = &target.function;
        // A reservation is the user's own limit, and throttles as on AWS. Our default limit only makes a call wait.
        let slots = self.slots(function);
        let slot = match (slots.try_take(), function.reserved_concurrency) {
            (Some(slot), _) => Ok(slot),
            (None, Some(_)) => Err(Error::Throttled),
            (None, None) => self.pools.waiters.wait(function.id, job.event.len(), slots.take()).await,
        };
        let slot = slot.inspect_err(|_| self.host.meters.record(&target, |it| it.throttles.add(1.0)))?;
        // The invocation runs to its end even if the caller hangs up.
        let functions = self.clone();
        let running = self.tasks.run(async move {
            let pool = functions.pool(&target);
            let instance = if is_for_handler { pool.acquire_for_handler() } else { pool.acquire() }.await;
            let finished = functions.host.invoke(&target, instance, job).await;
            drop(slot);
            finished
        });
        running.await.ok_or_else(|| Error::Unavailable("The invocation was cut off. Try again.".into()))
    }

    /// Returns the call's id, once it is durable.
    pub async fn invoke_later(&self, caller: &Caller, name: &FunctionName, invocation: Invocation) -> Result<Uuid> {
        let target = self.check_invocation(caller, name)?;
        if invocation.payload.len() > ASYNCHRONOUS_PAYLOAD_BYTES {
            let limit = ASYNCHRONOUS_PAYLOAD_BYTES;
            return Err(Error::TooLarge(format!(
                "Request must be smaller than {limit} bytes for the InvokeAsync operation"
            )));
        }
        let body = invocation.event()?.into();
        let draft = Draft {
            body,
            parent: invocation.parent,
            ambient_trace_header: invocation.trace_header,
            ..Draft::default()
        };
        Ok(self.enqueue(&target, vec![draft]).await.pop().expect("each call has an answer")?)
    }
}
