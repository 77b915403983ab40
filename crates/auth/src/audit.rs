//! The audit log says who asked for which change, and who was refused. A change is logged before it is made, so none is
//! missed. No line has anything of a request but its action and its resource.

use std::{
    fmt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{Access, AuthRequest, Caller, Origin, Principal};
use base::Denied;

const DENIALS_PER_SECOND: u32 = 50;
const MAX_RESOURCE_BYTES: usize = 1200;

/// Denials are counted each second, so that an unauthenticated client can't fill the disk with their log lines.
#[derive(Default)]
pub struct Denials(Mutex<Option<(Instant, u32)>>);

impl Denials {
    fn log(&self, line: fmt::Arguments) {
        let mut second = self.0.lock();
        if let Some((_, count)) = second.take_if(|(start, _)| start.elapsed() >= Duration::from_secs(1))
            && count > DENIALS_PER_SECOND
        {
            tracing::warn!("denied: {} more requests, which were not logged", count - DENIALS_PER_SECOND);
        }
        let (_, count) = second.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        if *count <= DENIALS_PER_SECOND {
            tracing::warn!("denied: {line}");
        }
    }
}

fn is_change(action: &str) -> bool {
    match action {
        "sqs:SendMessage" | "sqs:ReceiveMessage" | "sqs:DeleteMessage" | "sqs:ChangeMessageVisibility" => false,
        "lambda:InvokeFunction" | "sns:Publish" | "cloudwatch:PutMetricData" | "iam:PassRole" => false,
        "lambda:InvokeFunctionUrl" | "execute-api:Invoke" | "apigateway:GET" | "logs:PutLogEvents" => false,
        "events:PutEvents" | "events:InvokeApiDestination" | "events:TestEventPattern" => false,
        "s3:PutObject" | "s3:DeleteObject" | "s3:AbortMultipartUpload" => false,
        _ => ![":Get", ":BatchGet", ":List", ":Describe", ":Filter"].iter().any(|verb| action.contains(verb)),
    }
}

/// A name can hold line breaks and terminal codes.
fn quoted(resource: &str) -> String {
    format!("{:?}", &resource[..resource.floor_char_boundary(MAX_RESOURCE_BYTES)])
}

impl Caller {
    pub(crate) fn logged(&self, request: AuthRequest, outcome: Result<(), Denied>) -> Result<(), Denied> {
        let quoted =
            |resource: &str| self.mask.as_ref().map_or_else(|| quoted(resource), |mask| quoted(&mask(resource)));
        match &outcome {
            Err(Denied { action, resource, why, .. }) => {
                self.access.denials.log(format_args!("{self} asked for {action} on {} {why}", quoted(resource)));
            }
            Ok(()) if is_change(request.action) && !self.is_the_server() => {
                let change = format!("{} on {}", request.action, quoted(&request.resource.to_string()));
                if self.change.lock().replace(change.as_str().into()).as_deref() != Some(&change) {
                    tracing::info!("change: {self} asked for {change}");
                }
            }
            Ok(()) => {}
        }
        outcome
    }

    /// `--dev --template` tells of its changes itself.
    fn is_the_server(&self) -> bool {
        let is_template = self.principal == Principal::Root && self.origin.address.is_none();
        self.principal == Principal::Server || is_template && self.access.is_dev()
    }

    /// Logs that a request ended in an error after its change had been allowed.
    pub fn log_failure(&self, code: &str) {
        if let Some(change) = self.change.lock().take() {
            tracing::info!("failed: {self} got {code} for {change}");
        }
    }
}

impl Access {
    /// Logs a request that proved no key. What it gave as a key id may be a secret in the wrong place, so only one that
    /// we know is named.
    pub(crate) fn log_rejection(&self, named: Option<&Caller>, origin: Origin, why: &str) {
        match named {
            Some(caller) => self.denials.log(format_args!("a request in the name of {caller}: {why}")),
            None => self.denials.log(format_args!("a request from {origin}: {why}")),
        }
    }
}
