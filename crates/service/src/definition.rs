//! What a service declares to the server. A node needs this to route a request even where the service does not run.

use aws_protocol::{ApiError, Protocol, Reply, Wire};
use bytes::Bytes;
use cluster::link;
use futures_util::future::BoxFuture;
use http_body_util::{Either, Full};
use hyper::{Response, body::Incoming, header::HeaderName, http::request::Parts};
use uuid::Uuid;

use crate::{
    Call, RawCall, Services, Site, SiteKind,
    body::{BodyKind, Limit, RequestBody, USUAL_BYTES},
    resource::Resources,
};

/// A reply whose body is either whole or streamed.
pub type AnyReply = Response<AnyBody>;
pub type AnyBody = Either<Full<Bytes>, link::Body>;

static REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");

pub struct Definition {
    pub apis: &'static [Api],
    pub resources: Resources,
    /// Starts the service on the leader, and adds it to those that were started before it.
    pub start: for<'a> fn(&'a mut Services) -> BoxFuture<'a, base::Result<()>>,
}

/// One HTTP API. All share one port, so each says how its requests are told from the others'.
pub struct Api {
    /// Metrics and the health check list the API under this name.
    pub name: &'static str,
    /// A signature names the API by this.
    pub signing_name: &'static str,
    /// The `X-Amz-Target` header names the API by this, before the dot.
    pub target_prefix: Option<&'static str>,
    /// An unsigned Query request names the API by this `Version`.
    pub query_version: Option<&'static str>,
    /// The API gets every request whose path starts with this, whichever service it is signed for.
    pub path_prefix: Option<&'static str>,
    /// The API gets every request to a site of this kind, and no other.
    pub site: Option<SiteKind>,
    /// Tells whether a request that names no API is for this one.
    pub recognizes: fn(&Parts) -> bool,
    /// Tells whether an unsigned request brings a proof of its own. It is let in with no body and no permissions.
    pub needs_no_key: fn(&Parts) -> bool,
    /// Tells whether a request may be cut short when its client hangs up. Any other runs to its end.
    pub is_safe_to_drop: fn(&Parts) -> bool,
    pub body_limit: fn(&Parts) -> Limit,
    pub body_kind: fn(&Parts) -> BodyKind,
    /// Any node answers, with only the [`Core`](crate::Core). Other APIs' requests are relayed to the leader.
    pub runs_on_every_node: bool,
    /// Replies carry the server's time, by which our commands show ages.
    pub tells_time: bool,
    pub request_id_header: &'static HeaderName,
    /// Replies spell that header `x-amzn-RequestId`, as AWS does. It costs each of them a few allocations.
    pub capitalizes_request_id: bool,
    pub error_reply: fn(&Parts, &ApiError, Uuid) -> Reply,
    pub handler: Handler,
}

pub enum Handler {
    /// The server reads the whole body and checks the signature first.
    Buffered(for<'a> fn(&'a Call<'a>) -> BoxFuture<'a, Result<Reply, ApiError>>),
    /// The API reads the body and checks the signature itself. A request that names it is its own on every path.
    Streaming {
        answer: for<'a> fn(RawCall<'a>, Incoming) -> BoxFuture<'a, AnyReply>,
        /// Tells whether a request that no API recognizes names one of the service's resources.
        names_resource: fn(&Services, &Parts) -> bool,
    },
    /// A site reads the body only once it has admitted the request, and the server discards what is left.
    Site(for<'a> fn(RawCall<'a>, Site<'a>, &'a mut RequestBody) -> BoxFuture<'a, Reply>),
}

impl Api {
    /// Returns an API with the usual choices, for use with `..`.
    pub const fn new(name: &'static str, handler: Handler) -> Self {
        Self {
            name,
            signing_name: name,
            target_prefix: None,
            query_version: None,
            path_prefix: None,
            site: None,
            recognizes: |_| false,
            needs_no_key: |_| false,
            is_safe_to_drop: |_| false,
            body_limit: |_| Limit::of(USUAL_BYTES),
            body_kind: |_| BodyKind::Other,
            runs_on_every_node: false,
            tells_time: false,
            request_id_header: &REQUEST_ID,
            capitalizes_request_id: false,
            error_reply: |_, error, id| Protocol::RestJson.error(error, id),
            handler,
        }
    }

    /// Returns an API with the usual choices, which requests name as its generated model says.
    pub const fn of_model(name: &'static str, model: &aws_protocol::Api, handler: Handler) -> Self {
        Self {
            signing_name: model.signing_name,
            target_prefix: if model.target_prefix.is_empty() { None } else { Some(model.target_prefix) },
            query_version: if model.speaks(Wire::Query) { Some(model.version) } else { None },
            ..Self::new(name, handler)
        }
    }

    pub fn is_streaming(&self) -> bool {
        !matches!(self.handler, Handler::Buffered(_))
    }
}
