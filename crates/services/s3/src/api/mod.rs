//! S3's HTTP API. Objects are too large to buffer, so this checks the signature and reads the body itself.
//!
//! - `routing`: which operation a request is for.
//! - `request_body`, `chunked`, `checksum`: reading a body, and checking it against what was declared and signed.
//! - `headers`, `conditions`, `range`: the headers of objects' reads and writes.
//! - `control`: the operations of S3 Control on a bucket's tags.
//! - `errors`: the codes and statuses of errors.

mod checksum;
mod chunked;
mod conditions;
mod control;
mod errors;
mod headers;
pub(crate) mod model;
mod operations;
mod range;
mod request_body;
mod routing;

use std::sync::OnceLock;

use auth::Caller;
use aws_protocol::{ApiError, Decoded, Protocol};
use bytes::Bytes;
use cluster::link;
use http_body_util::{Either, Full};
use hyper::{
    HeaderMap, Method, StatusCode,
    body::Incoming,
    header::{CONNECTION, EXPECT, HeaderName, HeaderValue},
    http::request::Parts,
};
use service::{AnyReply, Api, Handler, RawCall, TRACE, body::Budget, header};
use tokio::sync::Mutex;
use uuid::Uuid;

use crate::{S3, definitions::event::Requester};
use errors::ERRORS;
use request_body::RequestBody;

pub use errors::api_error;
pub(crate) use operations::notifications_from_wire;

const MAX_XML_BYTES: usize = 2 << 20;
static REQUEST_ID: HeaderName = HeaderName::from_static("x-amz-request-id");

pub const API: Api = Api {
    request_id_header: &REQUEST_ID,
    error_reply: |_, error, id| Protocol::RestXml.error(&errors::with_own_status(error), id),
    ..Api::new(
        "s3",
        Handler::Streaming { answer: |call, body| Box::pin(answer(call, body)), names_resource: routing::names_bucket },
    )
};

/// A request whose sender is known, with what the generated types don't carry.
pub struct Call<'a> {
    caller: Caller,
    region: &'a str,
    request_id: Uuid,
    first_event: OnceLock<Uuid>,
    /// The request is in path style, and has the headers that a presigned URL brought in its query.
    request: &'a Parts,
    /// An object's data is still to be read from this.
    body: &'a Mutex<RequestBody>,
    budget: &'a Budget,
    extras: Mutex<ReplyExtras>,
}

impl Call<'_> {
    fn requester(&self) -> Requester<'_> {
        let trace_header = header(self.request, TRACE).filter(|header| queue::is_trace_header(header));
        Requester {
            caller: &self.caller,
            request_id: self.request_id,
            first_event: Some(&self.first_event),
            trace_header,
        }
    }
}

/// What an operation adds to the reply that is made of its output.
#[derive(Default)]
struct ReplyExtras {
    status: Option<StatusCode>,
    headers: HeaderMap,
    body: Option<link::Body>,
}

async fn answer(call: RawCall<'_>, body: Incoming) -> AnyReply {
    let body = Mutex::new(RequestBody::new(body));
    let mut reply = serve(call, &body).await.unwrap_or_else(|error| {
        let has_body = call.request.method != Method::HEAD && error.status != StatusCode::NOT_MODIFIED;
        Protocol::RestXml.error(&error, call.id).map(|xml| Either::Left(if has_body { xml } else { Full::default() }))
    });
    let waits_for_continue = call.request.headers.contains_key(EXPECT) && !call.peer.is_relayed;
    if body.into_inner().discard(waits_for_continue).await {
        // Otherwise the client would send its next request where the rest of the body is awaited.
        reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    headers::keep_browsers_from_running(call.request, reply.headers_mut());
    reply
}

async fn serve(raw: RawCall<'_>, body: &Mutex<RequestBody>) -> Result<AnyReply, ApiError> {
    let RawCall { services, peer, request, signature, id } = raw;
    let access = &services.access;
    let authenticated = access
        .begin_authentication(signature, peer.origin)
        .and_then(|pending| access.authenticate_head(pending, request));
    let (caller, chain) = authenticated.map_err(|rejection| errors::rejected(rejection, request))?;
    peer.set_authenticated();
    let region = raw.region().map_err(|error| model::errors::INVALID_ARGUMENT.api_error(error.message))?;
    body.lock().await.expect(&request.headers, chain).map_err(api_error)?;

    let caller = caller.in_region(Some(region));
    if control::is_for(request) {
        let xml = body.lock().await.read_all(&services.budget, MAX_XML_BYTES).await.map_err(api_error)?;
        return Ok(control::serve(services.get::<S3>(), &caller, request, &xml, id).await?.map(Either::Left));
    }
    let (operation, request) = routing::route(services, request).map_err(api_error)?;
    let xml = match operation.name {
        "PutObject" | "UploadPart" => Bytes::new(),
        _ => body.lock().await.read_all(&services.budget, MAX_XML_BYTES).await.map_err(api_error)?,
    };
    let Decoded { protocol, input, .. } = model::API.decode(&ERRORS, &request, &xml)?;
    let call = Call {
        caller,
        region,
        request_id: id,
        first_event: OnceLock::new(),
        request: &request,
        body,
        budget: &services.budget,
        extras: Mutex::default(),
    };
    let output = model::run(services.get::<S3>(), &call, operation, input).await.map_err(api_error)?;

    let extras = call.extras.into_inner();
    let mut reply = model::API.encode(protocol, operation, &output, id);
    *reply.status_mut() = extras.status.unwrap_or(reply.status());
    reply.headers_mut().extend(extras.headers);
    if let Some(id) = call.first_event.get() {
        reply.headers_mut().insert(&REQUEST_ID, id.to_string().try_into().expect("an id is a header value"));
    }
    Ok(reply.map(|xml| extras.body.map_or(Either::Left(xml), Either::Right)))
}
