//! Finds the API that a request is for. All share one port.

use auth::sigv4::RequestSignature;
use aws_protocol::Protocol;
use hyper::http::request::Parts;
use service::{Api, Definition, Handler, Services, Site, TARGET, header};

pub struct Registry {
    pub apis: Vec<&'static Api>,
}

#[derive(Clone, Copy)]
pub enum Route<'a> {
    /// The request is for the API at this place in the registry.
    To(usize),
    /// The request is an unsigned Query or S3 request, so only its form or the list of buckets can tell.
    Unnamed,
    /// The request names a service that we don't have.
    Unknown(&'a str),
}

/// Returns the protocol of a request to a service that we don't have, unless the client can read SQS's errors. Those come
/// in AWS JSON or in Query, whose XML is also that of the services which speak REST with XML.
pub fn protocol_unlike_sqs(service: &str, request: &Parts) -> Option<Protocol> {
    if header(request, "smithy-protocol").is_some() {
        return Some(Protocol::Cbor);
    }
    let content_type = header(request, "content-type").unwrap_or_default();
    let is_like_sqs = header(request, TARGET).is_some()
        || content_type.starts_with("application/x-www-form-urlencoded")
        || request.uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("Action=")))
        || ["cloudfront", "route53", "s3-object-lambda", "s3-outposts", "s3express"].contains(&service);
    (!is_like_sqs).then_some(Protocol::RestJson)
}

impl Registry {
    pub fn new(definitions: &[&'static Definition]) -> Self {
        Self { apis: definitions.iter().flat_map(|definition| definition.apis).collect() }
    }

    /// The first API stands in for a route to none, so that its errors have a form.
    pub fn api(&self, route: Route) -> &'static Api {
        self.apis[if let Route::To(index) = route { index } else { 0 }]
    }

    fn find(&self, is_wanted: impl Fn(&Api) -> bool) -> Option<Route<'static>> {
        self.apis.iter().position(|api| is_wanted(api)).map(Route::To)
    }

    pub fn route<'a>(&self, request: &'a Parts, signature: Option<&'a RequestSignature>) -> Route<'a> {
        if let Some(route) = Site::of(request).and_then(|site| self.find(|api| api.site == Some(site.kind))) {
            return route;
        }
        let target = || header(request, TARGET).and_then(|target| target.split('.').next());
        let named = signature.map(RequestSignature::service).or_else(target).map(|name| {
            let is_named = |api: &Api| api.signing_name == name || api.target_prefix == Some(name);
            self.find(|api| is_named(api) && api.site.is_none()).unwrap_or(Route::Unknown(name))
        });
        let path = request.uri.path();
        named
            .filter(|&route| self.api(route).is_streaming())
            .or_else(|| self.find(|api| api.path_prefix.is_some_and(|prefix| path.starts_with(prefix))))
            .or(named)
            .or_else(|| self.find(|api| (api.recognizes)(request)))
            .unwrap_or(Route::Unnamed)
    }

    /// Routes an unnamed request by the resource that it names, which only the leader can do.
    pub fn route_by_resource(&self, services: &Services, request: &Parts) -> Route<'static> {
        let has_resource = |api: &Api| match api.handler {
            Handler::Streaming { names_resource, .. } => names_resource(services, request),
            Handler::Buffered(_) | Handler::Site(_) => false,
        };
        self.find(has_resource).unwrap_or(Route::Unnamed)
    }

    /// Routes an unnamed request by the version of the API that its form names.
    pub fn route_by_form(&self, request: &Parts, body: &[u8]) -> Route<'static> {
        let forms = [request.uri.query().unwrap_or_default().as_bytes(), body];
        let mut pairs = forms.iter().flat_map(|form| form.split(|&byte| byte == b'&'));
        let version = pairs.find_map(|pair| pair.strip_prefix(b"Version="));
        let named = version.and_then(|version| self.find(|api| api.query_version.map(str::as_bytes) == Some(version)));
        named.unwrap_or(Route::To(0))
    }

    /// Routes an unsigned request that brings a proof of its own.
    pub fn route_without_key(&self, request: &Parts) -> Option<Route<'static>> {
        self.find(|api| (api.needs_no_key)(request))
    }
}
