//! Asynchronous calls. Each is a message in its function's hidden queue, so it is durable before its 202, and a retry
//! is a change of visibility.

use std::{sync::Arc, time::Duration};

use access::Caller;
use broker::Received;
use bytes::Bytes;
use queue::{Draft, RawAttribute, Receive, Value, limits::VisibilityTimeout};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use uuid::Uuid;

use super::{RETRY_AFTER, insist};
use crate::{
    Functions, Outcome,
    definitions::{Destination, Function, LATEST, Target},
    lineage,
    process::{INIT_TIME, Job, Slot},
};

/// Beyond the start and the timeout: time to unpack code and to tell the destinations.
const SLACK: Duration = Duration::from_secs(30);
const MAX_ERROR_MESSAGE_BYTES: usize = 1024;

/// The message's body. The event is its one attribute, since a body can't hold every character that JSON can.
#[derive(Serialize, Deserialize)]
struct Envelope {
    request_id: Uuid,
    qualifier: Option<String>,
}

/// One asynchronous call, as it was received.
struct Call {
    id: Uuid,
    event: Bytes,
    target: Target,
    received: Received,
}

/// How a call ended.
struct Ending {
    condition: &'static str,
    attempts: u32,
    outcome: Option<Outcome>,
}

impl Functions {
    pub(crate) async fn enqueue(
        &self,
        target: &Target,
        request_id: Uuid,
        event: &[u8],
        trace_header: Option<&str>,
    ) -> broker::Result<()> {
        let envelope = json!(Envelope { request_id, qualifier: target.name.qualifier.clone() });
        let event =
            RawAttribute { name: "event".into(), data_type: "Binary".into(), string: None, binary: Some(event.into()) };
        let draft = Draft {
            attributes: vec![event],
            ambient_trace_header: trace_header.map(Into::into),
            ..Draft::text(envelope.to_string())
        };
        self.broker.send(&target.caller(), &target.function.inbox(), draft).await.map(drop)
    }

    pub(super) async fn read_inbox(self: Arc<Self>, first: Arc<Function>) {
        let current = || self.functions.get(&first.name.key()).filter(|function| function.id == first.id);
        while let Some(function) = current() {
            let reading = async {
                loop {
                    if self.start_call(&function).await.is_err() {
                        tokio::time::sleep(RETRY_AFTER).await;
                    }
                }
            };
            tokio::select! {
                biased;
                () = self.until_redefined(|| current().is_some_and(|now| Arc::ptr_eq(&now, &function))) => {}
                () = reading => {}
            }
        }
    }

    async fn start_call(self: &Arc<Self>, function: &Arc<Function>) -> broker::Result<()> {
        let (inbox, caller) = (function.inbox(), function.resolve(None).expect("$LATEST exists").caller());
        self.broker.wait_for_batches(&caller, &inbox, 1, 1).await?;
        let slot = match function.reserved_concurrency {
            Some(0) => None,
            _ => Some(self.slots(function).take().await),
        };
        let longest = function.all_versions().map(|version| version.config.timeout()).max().unwrap_or_default();
        let visibility_timeout = Some(VisibilityTimeout::clamped((INIT_TIME + longest + SLACK).as_secs()));
        let request = Receive { visibility_timeout, ..Receive::up_to(1) };
        if let Some(received) = self.broker.receive(&caller, &inbox, &request, None).await?.pop() {
            self.work.spawn(self.clone().handle(function.clone(), caller, received, slot));
        }
        Ok(())
    }

    async fn handle(
        self: Arc<Self>,
        function: Arc<Function>,
        caller: Caller,
        mut received: Received,
        slot: Option<Slot>,
    ) {
        let (inbox, handle) = (function.inbox(), received.handle.clone());
        let envelope = serde_json::from_str::<Envelope>(&received.message.body).ok();
        let target = envelope.as_ref().and_then(|envelope| function.resolve(envelope.qualifier.as_deref()));
        let retry_after = match (envelope, target, received.message.attributes.pop().map(|attribute| attribute.value)) {
            (Some(envelope), Some(target), Some(Value::Binary(event))) => {
                self.attempt(Call { id: envelope.request_id, event: event.into(), target, received }, slot).await
            }
            _ => {
                tracing::warn!(
                    "dropped an asynchronous call of function {}: its version or alias is gone",
                    function.name
                );
                None
            }
        };
        // If this fails, the call comes back when its visibility timeout ends.
        let _ = match retry_after {
            Some(wait) => insist(|| self.broker.change_visibility(&caller, &inbox, vec![Ok((&*handle, wait))])).await,
            None => insist(|| self.broker.delete(&caller, &inbox, std::slice::from_ref(&handle))).await,
        };
    }

    /// Returns the wait before the next attempt, if there is to be one.
    async fn attempt(&self, call: Call, slot: Option<Slot>) -> Option<Duration> {
        let Call { id, event, target, received } = &call;
        let (function, attempts, clock) = (&target.function, received.taken.tries, &self.node.clock);
        let own = function.invoke_configs.get(target.name.qualifier.as_deref().unwrap_or(LATEST));
        let config = own.cloned().unwrap_or_default();
        let too_old_at = received.message.sent_at + config.max_age();
        let trace_header = lineage::next_header(
            received.message.trace_header.as_deref(),
            function.id,
            function.loops_allowed,
            clock.now(),
        );

        let unrun = |condition| Ending { condition, attempts: attempts - 1, outcome: None };
        let ending = match (slot, trace_header.clone()) {
            (None, _) => unrun("ZeroReservedConcurrency"),
            (_, None) => unrun("RecursiveInvocationDetected"),
            _ if clock.now() > too_old_at => unrun("EventAgeExceeded"),
            (Some(_slot), Some(trace_header)) => {
                let job = Job { id: *id, event: event.clone(), trace_header, client_context: None };
                let outcome = self.lease(target).await.invoke(target, job).await.outcome;
                let condition = match config.retry_after(attempts) {
                    _ if !outcome.is_failure() => "Success",
                    Some(wait) if clock.now() + wait < too_old_at => return Some(wait),
                    Some(_) => "EventAgeExceeded",
                    None => "RetriesExhausted",
                };
                Ending { condition, attempts, outcome: Some(outcome) }
            }
        };

        let succeeded = ending.condition == "Success";
        let destination = if succeeded { &config.on_success } else { &config.on_failure };
        let dead_letters = target.version.config.dead_letters.as_ref().filter(|_| !succeeded);
        let notices = [
            destination.as_ref().map(|to| (to, self.record(&call, &ending))),
            dead_letters.map(|to| (to, dead_letter(&call, &ending))),
        ];
        for (to, draft) in notices.into_iter().flatten() {
            let draft = Draft { ambient_trace_header: trace_header.clone(), ..draft };
            match insist(|| self.deliver(target, to, draft.clone())).await {
                Ok(()) => {}
                Err(broker::Error::Unavailable(_)) => return Some(RETRY_AFTER),
                Err(error) => tracing::error!(
                    "cannot deliver call {id} of function {} to {}: {error}",
                    target.name,
                    to.arn(&self.node.account)
                ),
            }
        }
        None
    }

    async fn deliver(&self, from: &Target, to: &Destination, draft: Draft) -> broker::Result<()> {
        match to {
            Destination::Queue(queue) => self.broker.send(&from.caller(), queue, draft).await.map(drop),
            Destination::Function(name) => {
                from.caller().authorize("lambda:InvokeFunction", name)?;
                let target = self.resolve(name).map_err(|error| queue::Refusal::invalid(error.to_string()))?;
                self.enqueue(&target, cluster::new_id(), &draft.body, draft.ambient_trace_header.as_deref()).await
            }
        }
    }

    /// What a destination is told.
    fn record(&self, Call { id, event, target, .. }: &Call, ending: &Ending) -> Draft {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Record<'a> {
            version: &'a str,
            timestamp: String,
            request_context: serde_json::Value,
            /// Raw, so that large numbers stay exact.
            request_payload: Option<&'a RawValue>,
            #[serde(skip_serializing_if = "Option::is_none")]
            response_context: Option<serde_json::Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            response_payload: Option<Box<RawValue>>,
        }
        let arn = target.name.with(Some(target.name.qualifier.as_deref().unwrap_or(LATEST))).arn(&self.node.account);
        let response_context = ending.outcome.as_ref().map(|outcome| match outcome {
            Outcome::Returned(_) => json!({ "statusCode": 200, "executedVersion": target.label }),
            Outcome::Failed(_) => {
                json!({ "statusCode": 200, "executedVersion": target.label, "functionError": "Unhandled" })
            }
        });
        let raw = |outcome: &Outcome| {
            serde_json::from_slice(outcome.payload()).or_else(|_| serde_json::value::to_raw_value(&outcome.json())).ok()
        };
        let record = Record {
            version: "1.0",
            timestamp: format!("{:.3}", self.node.clock.now().calendar()),
            request_context: json!({ "requestId": id, "functionArn": arn, "condition": ending.condition, "approximateInvokeCount": ending.attempts }),
            request_payload: serde_json::from_slice(event).ok(),
            response_context,
            response_payload: ending.outcome.as_ref().and_then(raw),
        };
        Draft::text(sendable(&serde_json::to_string(&record).expect("a record is plain data")))
    }
}

/// What the function's `DeadLetterConfig` gets: the bare event, with the reason in attributes.
fn dead_letter(call: &Call, ending: &Ending) -> Draft {
    let error = ending.outcome.as_ref().map(Outcome::json).unwrap_or_default();
    let reason = error["errorMessage"].as_str().filter(|text| !text.is_empty()).unwrap_or(ending.condition);
    let reason = reason.replace(queue::is_forbidden, "\u{fffd}");
    let attributes = vec![
        RawAttribute::text("RequestID", "String", call.id),
        RawAttribute::text("ErrorCode", "Number", if ending.outcome.is_some() { "200" } else { "429" }),
        RawAttribute::text("ErrorMessage", "String", &reason[..reason.floor_char_boundary(MAX_ERROR_MESSAGE_BYTES)]),
    ];
    Draft { attributes, ..Draft::text(sendable(&String::from_utf8_lossy(&call.event))) }
}

/// The same JSON, with escapes for the two characters that it may hold and a message may not.
fn sendable(json: &str) -> String {
    json.replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff")
}
