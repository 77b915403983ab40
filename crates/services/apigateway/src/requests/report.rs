//! Tells the trace, the metrics and the access log how a request has ended.

use std::time::{Duration, Instant};

use base::FunctionName;
use broker::TraceLog;
use http_event::Response;
use hyper::StatusCode;
use lambda::{BatchFailure, Finished};
use queue::history::EventKind;
use serde_json::json;
use uuid::Uuid;

use super::{Exchange, Refusal};
use crate::ApiGateway;

const MAX_CAUSE_CHARS: usize = 1000;

/// What has become of a request so far.
pub struct Outcome {
    started: Instant,
    pub passed_on_at: Option<Instant>,
    pub integration_status: Option<StatusCode>,
    /// The API or its target is at fault, and not the client. Only then is there a trace record outside `--dev`.
    pub has_failed: bool,
    pub cause: Option<String>,
    /// This is the id of the message or the invocation that the request has led to.
    pub effect: Option<Uuid>,
    events: Vec<EventKind>,
    refusal: Option<Refusal>,
    /// These are the response's status and its length.
    response: Option<(StatusCode, usize)>,
}

fn in_ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

impl Outcome {
    pub fn new(started: Instant) -> Self {
        Self {
            started,
            passed_on_at: None,
            integration_status: None,
            has_failed: false,
            cause: None,
            effect: None,
            events: Vec::new(),
            refusal: None,
            response: None,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn fail(&mut self, cause: String) {
        (self.has_failed, self.cause) = (true, Some(cause));
    }

    pub fn refused(&mut self, refusal: Refusal) {
        self.has_failed |= refusal.status.is_server_error();
        self.cause = Some(format!("{:.MAX_CAUSE_CHARS$}", refusal.cause.as_ref().unwrap_or(&refusal.message)));
        self.refusal = Some(refusal);
    }

    pub fn add_invocation(&mut self, gateway: &ApiGateway, function: &FunctionName, finished: &Finished) {
        let (function, now) = (function.to_string(), gateway.node.clock.now());
        self.events.push(match BatchFailure::of_call(&function, finished) {
            Some(failure) => {
                EventKind::Failed { number: 1, received_at: now - finished.duration, failure: failure.into() }
            }
            None => EventKind::Succeeded { function, request_id: finished.id },
        });
        (self.effect, self.integration_status) = (Some(finished.id), Some(StatusCode::OK));
    }

    /// Under `--dev`, a client is told the cause in a header.
    pub fn add_hint(&self, gateway: &ApiGateway, response: &mut Response) {
        if let Some(cause) = self.cause.as_ref().filter(|_| gateway.access.is_dev()) {
            aws_protocol::add_hint(response.headers_mut(), cause);
        }
    }

    /// Returns a variable of `$context` that only an access log or a gateway response has.
    pub fn variable(&self, name: &str) -> Option<String> {
        let (refusal, of_integration) =
            (self.refusal.as_ref(), self.cause.clone().filter(|_| self.passed_on_at.is_some()));
        match name {
            "status" => self.response.map(|(status, _)| status.as_str().into()),
            "responseLength" => self.response.map(|(_, length)| length.to_string()),
            "responseLatency" => Some(self.elapsed().as_millis().to_string()),
            "integrationLatency" | "integration.latency" => {
                self.passed_on_at.map(|at| at.elapsed().as_millis().to_string())
            }
            "integrationStatus" | "integration.status" | "integration.integrationStatus" => {
                self.integration_status.map(|status| status.as_str().into())
            }
            "integrationErrorMessage" | "integration.error" => of_integration.filter(|_| self.response.is_some()),
            "error.message" => refusal.map(|it| it.message.clone()),
            "error.messageString" => refusal.map(|it| json!(it.message).to_string()),
            "error.responseType" => refusal.map(|it| it.kind.into()),
            "error.validationErrorString" => refusal.filter(|it| it.kind == "BAD_REQUEST_BODY")?.cause.clone(),
            _ => None,
        }
    }

    /// `request` returns the request's method and its route.
    pub async fn record(
        self,
        gateway: &ApiGateway,
        id: Uuid,
        source: &str,
        status: StatusCode,
        request: impl FnOnce() -> String,
    ) {
        let log = match self.has_failed || status.is_server_error() {
            true => TraceLog::Failures,
            false if gateway.engine.records_successes() => TraceLog::Successes,
            false => return,
        };
        let Self { mut events, cause, effect, .. } = self;
        events.push(EventKind::Answered {
            request: format!("{:.MAX_CAUSE_CHARS$}", request()),
            status: status.as_u16(),
            why: cause,
        });
        Box::pin(gateway.engine.record_request(log, id, source, events, effect)).await;
    }
}

impl Exchange<'_> {
    pub(super) async fn report(mut self, response: &Response) {
        let (stage, status) = (self.stage, response.status());
        self.outcome.response = Some((status, response.body().len()));
        self.count(status);
        if let Some((group, format)) = &stage.access_log {
            self.context.take();
            let line = format.evaluate(&|source| self.value(source, None).or(Some("-".into())));
            self.gateway.logs.log_line(group, &format!("{}_{}", stage.api_id, stage.name), &line.unwrap_or_default());
        }
        let (method, resource) = (self.request.method, self.resource());
        self.outcome
            .record(self.gateway, self.request.id, &stage.api_arn, status, || format!("{method} {resource}"))
            .await;
    }

    fn count(&self, status: StatusCode) {
        let [of_client, of_server] = if self.stage.is_rest { ["4XXError", "5XXError"] } else { ["4xx", "5xx"] };
        let passed_on_for = self.outcome.passed_on_at.map(|at| at.elapsed());
        let values = [
            ("Count", "Count", 1.0),
            (of_client, "Count", status.is_client_error().into()),
            (of_server, "Count", status.is_server_error().into()),
            ("Latency", "Milliseconds", in_ms(self.outcome.elapsed())),
            ("IntegrationLatency", "Milliseconds", in_ms(passed_on_for.unwrap_or_default())),
        ];
        let of_route = self.route.filter(|route| route.has_own_metrics).map(|route| {
            let mut scope = self.stage.scopes[1].clone();
            scope
                .dimensions
                .splice(1..1, [("Method".into(), route.method.clone()), ("Resource".into(), self.resource().into())]);
            scope
        });
        for scope in self.stage.scopes.iter().chain(&of_route) {
            self.gateway.recorder.add_values(scope, &values[..values.len() - usize::from(passed_on_for.is_none())]);
        }
    }
}
