//! Answers a request to a function URL, with a synchronous invocation.

use std::{sync::Arc, time::Instant};

use aws_protocol::{ApiError, Reply, plain, respond};
use base::Error;
use broker::TraceLog;
use http_body_util::Full;
use http_event::Cors;
use hyper::StatusCode;
use queue::history::EventKind;
use serde_json::json;
use service::{
    Api, Handler, RawCall, Scope, Site, SiteKind, TRACE,
    body::{Limit, RequestBody},
    header,
};

use crate::{
    Invocation, Lambda, Outcome, PAYLOAD_BYTES,
    definitions::{FunctionName, FunctionUrl, Target},
};

pub const API: Api = Api {
    site: Some(SiteKind::FunctionUrl),
    // An invocation that has begun goes on without its caller.
    is_safe_to_drop: |_| true,
    error_reply: |_, error, _| refusal(error),
    ..Api::new("function-urls", Handler::Site(|call, site, body| Box::pin(answer(call, site, body))))
};

const LIMIT: Limit = Limit { bytes: PAYLOAD_BYTES, operation: "the InvokeFunction" };

async fn answer(call: RawCall<'_>, site: Site<'_>, body: &mut RequestBody) -> Reply {
    let (lambda, started) = (call.services.get::<Lambda>(), Instant::now());
    let headers = &call.request.headers;
    match lambda.find_url(&site.id.to_ascii_lowercase()) {
        None => refusal(&forbidden("No function has this URL.")),
        Some((target, url)) => {
            let name = target.name.clone();
            let reply = match &url.cors {
                Some(cors) if Cors::is_preflight(&call.request.method, headers) => {
                    let mut reply = Reply::default();
                    *reply.headers_mut() = cors.for_preflight(headers);
                    reply
                }
                cors => {
                    let answered = invoke(lambda, call, site, target, &url, body).await;
                    let mut reply = answered.unwrap_or_else(|error| refusal(&error));
                    cors.iter().for_each(|cors| cors.add_to(reply.headers_mut(), headers));
                    reply
                }
            };
            count(lambda, &name, reply.status(), started);
            reply
        }
    }
}

async fn invoke(
    lambda: &Arc<Lambda>,
    call: RawCall<'_>,
    site: Site<'_>,
    target: Target,
    url: &FunctionUrl,
    body: &mut RequestBody,
) -> Result<Reply, ApiError> {
    // The cause names the account's resources, so it is for the server's log and for callers who have proven a key.
    let (signer, body, share) = if url.is_public {
        let anyone = call.services.access.anonymous(call.peer.origin);
        lambda.authorize_url_request(&anyone, &target.name, url).map_err(|_| {
            forbidden("The function's policy must allow lambda:InvokeFunctionUrl and lambda:InvokeFunction to anyone.")
        })?;
        let (body, share) = call.read_unsigned(body, LIMIT).await?;
        (None, body, share)
    } else {
        let (caller, body, share) =
            call.read_signed(("lambda", &target.name.region), body, LIMIT).await.map_err(as_forbidden)?;
        lambda.authorize_url_request(&caller, &target.name, url).map_err(|denied| forbidden(&denied.to_string()))?;
        (Some(caller), body, share)
    };
    let request = http_event::Request {
        id: call.id,
        received_at: lambda.node.clock.now(),
        site_id: &url.id,
        source_ip: call.peer.origin.address,
        method: &call.request.method,
        path: site.path,
        query: call.request.uri.query().unwrap_or_default(),
        headers: site.request_headers(&call),
        body,
    };
    let mut event = request.event_v2(if signer.is_some() { lambda.node.account.id() } else { "anonymous" });
    if let Some(caller) = &signer {
        event["requestContext"]["authorizer"] = json!({ "iam": call.identity(caller) });
    }
    let payload = event.to_string();
    drop((request, event, share));
    if payload.len() > PAYLOAD_BYTES {
        return Err(ApiError::too_large(format!(
            "The request must be smaller than {PAYLOAD_BYTES} bytes as an event."
        )));
    }
    // A trace header says which invocation is behind a request, which is not for just anyone to say.
    let trace_header = signer.and(header(call.request, TRACE)).map(Into::into);
    let name = target.name.clone();
    let invocation = Invocation { id: call.id, payload: payload.into(), trace_header, ..Invocation::default() };
    let finished = lambda.invoke_target(target, invocation).await.map_err(not_invoked)?;
    let why = match &finished.outcome {
        Outcome::Returned(result) => match http_event::from_result_v2(result, &call.request.method) {
            Ok(response) => return Ok(response.map(Full::new)),
            Err(why) => {
                tracing::warn!("The URL of {name} answers 502, since in the function's result {why}.");
                format!("in the function's result {why}")
            }
        },
        Outcome::Failed(_) => "the function has failed".into(),
    };
    // Under `--dev`, every invocation has its record already.
    let unrecorded = (!lambda.engine.records_successes()).then(|| lambda.ending_of(&name, &finished));
    let request = format!("{} to the URL of {name}", call.request.method);
    let answered = EventKind::Answered { request, status: StatusCode::BAD_GATEWAY.as_u16(), why: Some(why) };
    lambda.engine.record_events(TraceLog::Failures, call.id, unrecorded.into_iter().chain([answered]).collect()).await;
    Ok(plain(StatusCode::BAD_GATEWAY, "Internal Server Error"))
}

fn count(lambda: &Lambda, name: &FunctionName, status: StatusCode, started: Instant) {
    let values = [
        ("UrlRequestCount", "Count", 1.0),
        ("Url4xxCount", "Count", status.is_client_error().into()),
        ("Url5xxCount", "Count", status.is_server_error().into()),
        ("UrlRequestLatency", "Milliseconds", started.elapsed().as_secs_f64() * 1e3),
    ];
    let mut scope = Scope::new(&name.region, "AWS/Lambda", None);
    for dimension in [None, Some(("FunctionName", name.name.clone())), Some(("Resource", name.to_string()))] {
        scope.dimensions.extend(dimension.map(|(name, value)| (name.into(), value)));
        lambda.recorder.add_values(&scope, &values);
    }
}

fn not_invoked(error: Error) -> ApiError {
    let status = match error {
        Error::Throttled | Error::Overloaded(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::Recursive => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    ApiError::common(status, "NotInvoked", error.to_string())
}

/// A function URL answers 403 for every fault of a signature.
fn as_forbidden(error: ApiError) -> ApiError {
    if ["IncompleteSignature", "RequestExpired"].contains(&error.code) { forbidden(&error.message) } else { error }
}

fn forbidden(why: &str) -> ApiError {
    ApiError::common(StatusCode::FORBIDDEN, "AccessDeniedException", format!("Forbidden. {why}"))
}

fn refusal(error: &ApiError) -> Reply {
    respond(error.status, "application/json", json!({ "Message": error.message }).to_string())
}
