//! Tells a function's destinations, and its dead-letter queue, how an asynchronous call ended.

use delivery::{Address, BusEvent, DeadLetter, Destination, Fate, Item, Prepared, Route, Sender};
use queue::{Draft, RawAttributes, history::Failure};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use uuid::Uuid;

use super::async_calls::Call;
use crate::{
    Lambda, Outcome,
    definitions::{InvokeConfig, Target},
};

const MAX_ERROR_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Condition {
    Success,
    RetriesExhausted,
    EventAgeExceeded,
    ZeroReservedConcurrency,
    RecursiveInvocationDetected,
}

pub(super) struct CallResult {
    pub condition: Condition,
    pub attempts: u32,
    /// There is none if the call was not run.
    pub outcome: Option<Outcome>,
    pub failure: Option<Failure>,
}

/// A call that has failed for good.
struct FailedCall<'a> {
    call: &'a Call<'a>,
    /// These are the `ErrorCode` and the `ErrorMessage` of its dead letter.
    error: (&'static str, String),
    /// Whoever redrives a call that the loop guard has stopped starts a new chain.
    is_looping: bool,
}

/// The payloads are raw, so that large numbers stay exact.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    version: &'a str,
    timestamp: String,
    request_context: Value,
    request_payload: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_context: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_payload: Option<Box<RawValue>>,
}

impl Lambda {
    /// An error means that something was unavailable, and that the result may not have been passed on.
    pub(super) async fn report_result(
        &self,
        call: &Call<'_>,
        target: &Target,
        result: &CallResult,
        config: &InvokeConfig,
    ) -> broker::Result<()> {
        let destination = if result.failure.is_some() { &config.on_failure } else { &config.on_success };
        if let Some(to) = destination {
            let source = call.name.arn(&self.node.account);
            let route = Route::new(source, self.delivery_role_of(target), Address::Local(to.clone()));
            let record = Prepared {
                id: call.message.id,
                trace_header: Some(call.trace_header.clone()),
                drafts: self.records(call, target, result, to),
                follows_a_failure: result.failure.is_some(),
            };
            if let Fate::GivenUp(..) = self.engine.deliver_one(&route, &record).await? {
                self.host.meters.record(target, |meter| meter.destination_failures.add(1.0));
            }
        }
        let Some(failure) = &result.failure else { return Ok(()) };
        // A destination's record has the event, so then only a dead-letter queue still wants it.
        if (destination.is_none() || target.version.config.dead_letters.is_some())
            && self.give_up(call, Some((target, result)), result.attempts, failure).await? == DeadLetter::Refused
        {
            self.host.meters.record(target, |meter| meter.dead_letter_errors.add(1.0));
        }
        self.host.meters.record(target, |meter| meter.calls_dropped.add(1.0));
        Ok(())
    }

    /// Passes a call on to its version's dead-letter queue, or else keeps it as undelivered.
    pub(super) async fn give_up(
        &self,
        call: &Call<'_>,
        ended: Option<(&Target, &CallResult)>,
        attempts: u32,
        failure: &Failure,
    ) -> broker::Result<DeadLetter> {
        let to = Address::Local(Destination::Function(call.name.clone()));
        let mut route = Route::new(call.name.arn(&self.node.account), Sender::Server, to);
        let mut error = ("429", String::new());
        if let Some((target, result)) = ended {
            route.dead_letters =
                target.version.config.dead_letters.clone().map(|to| (self.delivery_role_of(target), to));
            error = match &result.outcome {
                Some(_) if !failure.message.is_empty() => ("200", failure.message.clone()),
                Some(_) => ("200", base::name_of(result.condition)),
                None => ("429", base::name_of(result.condition)),
            };
        }
        let is_looping = ended.is_some_and(|(_, result)| result.condition == Condition::RecursiveInvocationDetected);
        self.engine.give_up(&route, &FailedCall { call, error, is_looping }, attempts, failure).await
    }

    /// Returns the forms of a destination's record: in full, without the response, and without the request too.
    fn records(
        &self,
        Call { request_id, event, .. }: &Call,
        target: &Target,
        result: &CallResult,
        to: &Destination,
    ) -> Vec<Draft> {
        let arn = target.name.qualified_arn(&self.node.account);
        let response_context = result.outcome.as_ref().map(|outcome| match outcome {
            Outcome::Returned(_) => json!({ "statusCode": 200, "executedVersion": target.label }),
            Outcome::Failed(_) => {
                json!({ "statusCode": 200, "executedVersion": target.label, "functionError": "Unhandled" })
            }
        });
        let raw = |outcome: &Outcome| {
            serde_json::from_slice(outcome.payload()).or_else(|_| serde_json::value::to_raw_value(&outcome.json())).ok()
        };
        let CallResult { condition, attempts, outcome, .. } = result;
        let mut record = Record {
            version: "1.0",
            timestamp: format!("{:.3}", self.node.clock.now().calendar()),
            request_context: json!({ "requestId": request_id, "functionArn": arn, "condition": condition, "approximateInvokeCount": attempts }),
            request_payload: serde_json::from_slice(event).ok(),
            response_context,
            response_payload: outcome.as_ref().and_then(raw),
        };
        let draft = |record: &Record| {
            let text = serde_json::to_string(record).expect("a record is plain data");
            let Destination::Bus(_) = to else { return Draft::json(text) };
            let ending = if result.failure.is_some() { "Failure" } else { "Success" };
            let event = BusEvent {
                source: "lambda",
                detail_type: &format!("Lambda Function Invocation Result - {ending}"),
                resources: &[to.arn(&self.node.account), arn.clone()],
                time: self.node.clock.now(),
                detail: &text,
            };
            event.draft()
        };
        let full = draft(&record);
        record.response_payload = None;
        let shorter = draft(&record);
        record.request_payload = None;
        vec![full, shorter, draft(&record)]
    }
}

impl Item for FailedCall<'_> {
    fn id(&self) -> Uuid {
        self.call.message.id
    }

    /// It has the header that it came with, so that a redrive does not count as another round of a loop.
    fn trace_header(&self) -> Option<&str> {
        self.call.message.trace_header.as_deref().filter(|_| !self.is_looping)
    }

    fn draft(&self) -> Draft {
        Draft::json(String::from_utf8_lossy(&self.call.event))
    }

    /// Returns the event with the reason in attributes, and the event alone.
    fn dead_letters(&self, _: &Failure) -> Vec<Draft> {
        let (code, reason) = (self.error.0, base::sendable(&self.error.1));
        let attributes = RawAttributes::of_texts([
            ("RequestID", "String", self.call.request_id.to_string().as_str()),
            ("ErrorCode", "Number", code),
            ("ErrorMessage", "String", &reason[..reason.floor_char_boundary(MAX_ERROR_MESSAGE_BYTES)]),
        ]);
        vec![Draft { attributes, ..self.draft() }, self.draft()]
    }
}
