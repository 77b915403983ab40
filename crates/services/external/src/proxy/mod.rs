//! Passes a client's call on to its service's provider, once our policies have allowed it.
//!
//! - `permissions`: what a call needs.
//! - `arns`: clients see only our account and region, whatever the provider's are.
//! - `iterators`: a call that has only a shard's iterator is authorized for that iterator's stream.

mod arns;
mod iterators;
mod permissions;

use std::time::Duration;

use auth::AuthRequest;
use aws_protocol::{ApiError, Reply, offload_if_large};
use bytes::Bytes;
use delivery::Engine;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName, HeaderValue},
    http::request::Builder,
};
use serde_json::{Value, json};
use service::{Call, TARGET};

use crate::{
    DYNAMODB, KINESIS, KINESIS_API, Provider, Providers, TABLE_STREAMS_API, TABLES_API, how_to_provide,
    provider::PASSED_ON,
};
use permissions::Permission;

/// An unsigned call names its service only by one of these, at the start of its `X-Amz-Target`.
const TARGET_PREFIXES: [(&str, &str); 3] =
    [(TABLES_API, DYNAMODB), (TABLE_STREAMS_API, DYNAMODB), (KINESIS_API, KINESIS)];
/// The provider gets neither the client's signature nor our trace header.
const WITHHELD: [&str; 4] = ["x-amz-content-sha256", "x-amz-date", "x-amz-security-token", "x-amzn-trace-id"];
const CRC32: HeaderName = HeaderName::from_static("x-amz-crc32");

/// Answers a call for a service that we lack. `named` is the name in its signature, or the start of its target.
pub fn answer<'a>(call: &'a Call<'a>, named: &'a str) -> BoxFuture<'a, Result<Reply, ApiError>> {
    Box::pin(async move {
        let service_of = |prefix| TARGET_PREFIXES.iter().find(|it| it.0 == prefix).map(|it| it.1);
        let service = service_of(named).unwrap_or(named);
        let Some(provider) = call.services.get::<Providers>().find(service) else {
            let how = how_to_provide(service);
            return Err(ApiError::unsupported(format!("yukue does not implement the service '{service}', and {how}.")));
        };
        if call.request.headers.contains_key(PASSED_ON) {
            return Err(ApiError::unsupported(format!(
                "The server that is named for {service} is a yukue server, which lacks it."
            )));
        }
        // One server can provide many services, and may go by the target or the path, and not by the signature.
        let target = call.header(TARGET).and_then(|target| target.split_once('.'));
        let is_at_root = call.request.method == Method::POST && call.request.uri == "/";
        let reply = match target.and_then(|(prefix, operation)| Some((service_of(prefix)?, operation))) {
            Some((own, operation)) if own == service && is_at_root => pass_known(call, provider, operation).await?,
            None if ![DYNAMODB, KINESIS].contains(&service) => pass_unknown(call, provider).await?,
            _ => {
                return Err(ApiError::unsupported(format!(
                    "This is no call of {service}. Check its path and its X-Amz-Target."
                )));
            }
        };
        Ok(for_the_client(reply))
    })
}

fn is_passed(name: &HeaderName) -> bool {
    let name = name.as_str();
    ["accept", "content-encoding", "content-type", "smithy-protocol"].contains(&name) || name.starts_with("x-amz")
}

/// Returns the call's request without its signature. Of a repeated header, only the value that we have read is passed on.
fn for_the_provider(call: &Call) -> Builder {
    let (uri, headers) = (&call.request.uri, &call.request.headers);
    let query =
        Vec::from_iter(uri.query().into_iter().flat_map(|it| it.split('&')).filter(|it| !it.starts_with("X-Amz-")));
    let target = if query.is_empty() { uri.path().into() } else { format!("{}?{}", uri.path(), query.join("&")) };
    let names = headers.keys().filter(|name| is_passed(name) && !WITHHELD.contains(&name.as_str()));
    names.fold(Request::builder().method(&call.request.method).uri(target), |request, name| {
        request.header(name, &headers[name])
    })
}

fn for_the_client(reply: Response<Bytes>) -> Reply {
    let (head, body) = reply.into_parts();
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = head.status;
    reply
        .headers_mut()
        .extend(head.headers.iter().filter(|(name, _)| is_passed(name)).map(|(name, it)| (name.clone(), it.clone())));
    // The reply has the console's origin.
    reply.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    reply
}

fn authorize(call: &Call, needed: &[Permission]) -> Result<(), ApiError> {
    for Permission { action, resource } in needed {
        let arn = resource.as_deref().unwrap_or("*");
        let request = AuthRequest { stands_for_any: resource.is_none(), ..AuthRequest::new(action, &arn) };
        // The audit log has denials and the changes of whole tables and streams, and not each write of an item.
        if action.ends_with("Table") || action.ends_with("Stream") || call.caller.check(request).is_err() {
            call.caller.authorize_request(request)?;
        }
    }
    Ok(())
}

/// We can't tell which resource such a call is about.
async fn pass_unknown(call: &Call<'_>, provider: &Provider) -> Result<Response<Bytes>, ApiError> {
    let body = call.body.take();
    authorize(call, &permissions::of_unknown_call(&provider.service, call.request, &body))?;
    Ok(provider.send(call.region, for_the_provider(call), body).await?)
}

/// The provider gets the JSON that we have read, so a repeated key can't mean one table here and another there.
async fn pass_known(call: &Call<'_>, provider: &Provider, operation: &str) -> Result<Response<Bytes>, ApiError> {
    let (body, service) = (call.body.take(), &*provider.service);
    if call.header(CONTENT_TYPE).is_some_and(|kind| kind.contains("cbor")) {
        authorize(call, &permissions::of_unread_input(service, operation))?;
        return Ok(provider.send(call.region, for_the_provider(call), body).await?);
    }
    let mut input: Value = offload_if_large(&body, || serde_json::from_slice(&body))?;
    drop(body);
    let (ours, secret) = (call.services.node.account.arn(service, call.region, ""), &call.services.node.session_secret);
    let stream = iterators::open(&mut input, operation, secret);
    let needed = permissions::of_call(service, operation, &input, &ours, stream)?;
    authorize(call, &needed)?;

    // A client that discovers its endpoint must not be sent to the one that the provider names, which may be AWS's.
    if operation == "DescribeEndpoints" {
        let own =
            json!({ "Address": call.base_url().split_once("://").unwrap_or_default().1, "CachePeriodInMinutes": 60 });
        return Ok(Response::new(json!({ "Endpoints": [own] }).to_string().into()));
    }
    let has_arns = arns::to_provider(&mut input, &ours, provider, call.region).await?;
    let mut reply = provider.send(call.region, for_the_provider(call), input.to_string().into()).await?;
    // A reader knows a new stream of the same name by the time of its creation, which can be in whole seconds.
    let engine = call.services.get::<Engine>();
    if operation == "DeleteStream" && needed.iter().flat_map(|it| &it.resource).any(|arn| engine.reads_stream(arn)) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    if reply.status() == StatusCode::OK && (has_arns || !permissions::is_about_items(operation)) {
        let read = offload_if_large(reply.body(), || serde_json::from_slice::<Value>(reply.body()));
        if let Ok(mut output) = read {
            arns::to_client(&mut output, &ours, provider, call.region);
            if let [Permission { resource: Some(stream), .. }] = &needed[..] {
                iterators::seal(&mut output, operation, stream, secret);
            }
            *reply.body_mut() = output.to_string().into();
            reply.headers_mut().remove(CRC32);
        }
    }
    Ok(reply)
}
