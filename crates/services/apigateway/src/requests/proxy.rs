//! Hands a whole request to a function, as an event, and makes the response from its result.

use std::borrow::Cow;

use http_event::{Request, Response};
use hyper::{
    StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
};
use lambda::{Invocation, Outcome, PAYLOAD_BYTES};
use serde_json::{Value, json};
use service::{TRACE, body::Share, header};

use super::{Exchange, Refusal, exchange::essence};
use crate::{
    definitions::json::{entries, merged, text, texts},
    routes::{Change, Integration, Place, Proxy, Verb},
};

/// A REST API refuses a result that has any other member.
const MEMBERS_OF_A_RESULT: [&str; 5] = ["body", "headers", "isBase64Encoded", "multiValueHeaders", "statusCode"];

impl Exchange<'_> {
    pub(super) fn event_v1(&self, request: &Request) -> Value {
        let is_rest = self.stage.is_rest;
        let is_text = if is_rest { !self.stage.is_binary(&self.content_type()) } else { request.has_text_type() };
        let mut event = request.event_v1(if is_rest { self.path } else { request.path }, self.spellings(), is_text);
        event["resource"] = self.resource().into();
        event["pathParameters"] = self.path_parameters();
        event["stageVariables"] = self.stage.variables.clone();
        event["requestContext"] = self.context().clone();
        merged(event, &json!({ "version": (!is_rest).then_some("1.0") }))
    }

    pub(super) fn event_v2(&self, request: &Request) -> Value {
        let (mut event, key) = (request.event_v2(self.gateway.account().id()), self.route.map(|route| &route.key));
        let signer = self.proof.signer.as_ref().map(|signer| json!({ "iam": self.call.identity(signer) }));
        let context = json!({ "routeKey": key, "stage": self.stage.name, "authorizer": signer.as_ref().unwrap_or(&self.proof.authorizer[1]) });
        event["requestContext"] = merged(event["requestContext"].take(), &context);
        merged(
            event,
            &json!({ "routeKey": key, "pathParameters": self.path_parameters(), "stageVariables": self.stage.variables }),
        )
    }

    /// Returns the event for the request, as an HTTP API's mappings have changed that.
    fn event_for(&self, proxy: &Proxy) -> Result<Value, Refusal> {
        let (mut headers, mut path, mut query) =
            (self.request.headers.clone(), Cow::from(self.request.path), Cow::from(self.request.query));
        for Change { verb, place, name, value } in &proxy.changes {
            // A client's own value must not pass for one that a mapping has set.
            let (value, keeps_old) = (self.evaluate(value).filter(|_| *verb != Verb::Remove), *verb == Verb::Append);
            match place {
                Place::Header => {
                    let name = HeaderName::try_from(name).map_err(Refusal::misconfigured)?;
                    (!keeps_old).then(|| headers.remove(&name));
                    if let Some(value) = value {
                        headers
                            .append(name, HeaderValue::from_bytes(value.as_bytes()).map_err(Refusal::misconfigured)?);
                    }
                }
                Place::Query => {
                    let others = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| keeps_old || key != name);
                    let all = others.chain(value.map(|value| (name.into(), value.into())));
                    query = form_urlencoded::Serializer::new(String::new()).extend_pairs(all).finish().into();
                }
                Place::Path | Place::Status => path = value.map_or(path, Cow::Owned),
            }
        }
        let request = Request { headers, path: &path, query: &query, body: self.request.body.clone(), ..self.request };
        Ok(if proxy.is_v2 { self.event_v2(&request) } else { self.event_v1(&request) })
    }

    /// A trace header says which invocation is behind a request, which is not for just anyone to say.
    pub(super) fn trace_header(&self) -> Option<&str> {
        self.proof.signer.as_ref().and(header(self.call.request, TRACE))
    }

    pub(super) async fn call_function(
        &mut self,
        integration: &Integration,
        proxy: &Proxy,
        share: Share,
    ) -> Result<Response, Refusal> {
        let payload = self.event_for(proxy)?.to_string();
        drop((std::mem::take(&mut self.request.body), share));
        if payload.len() > PAYLOAD_BYTES {
            let refusal = Refusal::new("REQUEST_TOO_LARGE", StatusCode::PAYLOAD_TOO_LARGE, "Request Too Long");
            return Err(refusal.because(format!("A function's event can have {PAYLOAD_BYTES} bytes.")));
        }
        let (caller, trace_header) =
            (self.integration_caller(&integration.credentials)?, self.trace_header().map(Into::into));
        let invocation = Invocation {
            id: self.call.id,
            payload: payload.into(),
            trace_header,
            parent: Some(self.request.id),
            client_context: None,
        };
        let invoked =
            tokio::time::timeout(integration.timeout, self.gateway.lambda.invoke(&caller, &proxy.function, invocation));
        let finished = invoked.await.map_err(|_| Refusal::timed_out())?.map_err(Refusal::not_invoked)?;
        self.outcome.add_invocation(self.gateway, &proxy.function, &finished);
        let bad_gateway = |cause: String| Refusal::failed("", StatusCode::BAD_GATEWAY, cause);
        let Outcome::Returned(result) = &finished.outcome else {
            return Err(bad_gateway("The function has failed.".into()));
        };
        let response = match proxy.is_v2 {
            true => http_event::from_result_v2(result, self.request.method),
            false => http_event::from_result_v1(result, self.request.method, |result| self.as_rest_api_takes(result)),
        };
        response.map_err(|why| bad_gateway(format!("In the function's result, {why}.")))
    }

    /// A REST API decodes a body only if the request accepts one of its binary types, or the response has one.
    fn as_rest_api_takes(&self, result: &mut Value) -> Result<(), String> {
        if !self.stage.is_rest {
            return Ok(());
        } else if let Some((other, _)) = entries(result).find(|(name, _)| !MEMBERS_OF_A_RESULT.contains(name)) {
            return Err(format!("{other:.100} is not one of {}", MEMBERS_OF_A_RESULT.join(", ")));
        }
        let listed = entries(&result["multiValueHeaders"]).map(|(name, values)| (name, text(&values[0])));
        let own =
            texts(&result["headers"]).chain(listed).find(|(name, _)| name.eq_ignore_ascii_case(CONTENT_TYPE.as_str()));
        let accepted = self.request.header(ACCEPT).unwrap_or("*/*".into());
        if ![&*accepted].into_iter().chain(own.map(|it| it.1)).any(|kind| self.stage.is_binary(&essence(kind))) {
            result["isBase64Encoded"] = false.into();
        }
        Ok(())
    }
}
