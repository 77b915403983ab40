//! Calls one of the server's own APIs for a request, as a client would. So an integration has all of that API's rules, and
//! gets its answer only once what it has sent is durable.

use auth::Caller;
use bytes::Bytes;
use http_body_util::BodyExt;
use http_event::Response;
use hyper::{header::HeaderValue, http::request::Parts};
use serde_json::Value;
use service::{Call, CallBody, Handler, TRACE, body::Share};

use super::{Exchange, Refusal};

pub const FORM: &str = "application/x-www-form-urlencoded";
pub const AWS_JSON: &str = "application/x-amz-json-1.1";
const QUOTED_BYTES: usize = 500;

pub struct ServiceCall<'a> {
    pub service: &'static str,
    pub region: &'a str,
    pub caller: Caller,
    pub request: Parts,
    pub body: Bytes,
    pub share: Share,
}

/// Tells whether an answer to a batch, which is a success as a whole, names entries that were refused.
fn has_failed_entries(answer: &[u8]) -> bool {
    let text = String::from_utf8_lossy(answer);
    ["\"ErrorCode\":", "\"SenderFault\":", "<SenderFault>"].iter().any(|sign| text.contains(sign))
}

impl Exchange<'_> {
    pub(super) async fn call_service(&mut self, call: ServiceCall<'_>) -> Result<Response, Refusal> {
        let ServiceCall { service, region, caller, mut request, body, share } = call;
        let mut apis = self.call.services.definitions.iter().flat_map(|definition| definition.apis);
        let api =
            apis.find(|api| api.signing_name == service).expect("an integration is only with a service that runs here");
        let Handler::Buffered(answer) = api.handler else { unreachable!("{service} takes its bodies whole") };
        if !base::is_region(region) {
            return Err(Refusal::misconfigured(format!("There is no region {region:.100}.")));
        }
        request.headers.extend(self.trace_header().and_then(|it| Some((TRACE, HeaderValue::try_from(it).ok()?))));
        let call = Call {
            services: self.call.services,
            peer: self.call.peer,
            request: &request,
            body: CallBody::new(body, share),
            id: self.call.id,
            accepted_id: Default::default(),
            parent: Some(self.request.id),
            caller: caller.in_region(Some(region)),
            region,
        };
        let answered = answer(&call).await;
        self.outcome.effect = call.accepted_id.get().copied();
        let failure = answered.as_ref().err().map(|error| error.message.clone());
        let (head, body) = answered.unwrap_or_else(|error| (api.error_reply)(&request, &error, call.id)).into_parts();
        let Ok(body) = body.collect().await.map(|whole| whole.to_bytes());
        let quoted = || format!("{:.QUOTED_BYTES$}", String::from_utf8_lossy(&body));
        let is_batch = service != "lambda" && self.outcome.effect.is_none();
        let failure = failure.or_else(|| (is_batch && has_failed_entries(&body)).then(quoted));
        self.outcome.integration_status = Some(head.status);
        failure.into_iter().for_each(|why| self.outcome.fail(format!("{service} has refused it. {why}")));
        if head.headers.contains_key("x-amz-function-error") {
            let error = serde_json::from_slice::<Value>(&body).unwrap_or_default();
            self.outcome.fail(format!("The function has failed: {:.QUOTED_BYTES$}", error["errorMessage"].to_string()));
        }
        Ok(Response::from_parts(head, body))
    }
}
