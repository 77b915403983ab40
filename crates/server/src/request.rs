//! The way of one request: to a page, to the leader, or through `admission` to its API.

use std::sync::Arc;

use auth::{Mode, Rejection, sigv4::RequestSignature};
use aws_protocol::ApiError;
use bytes::Bytes;
use http_body_util::Either;
use hyper::{Method, body::Incoming, header::HeaderName, http::request::Parts};
use service::{
    AnyReply, Handler, RawCall, Services, Site, TIME,
    body::{RequestBody, discard},
    unavailable,
};
use uuid::Uuid;

use crate::{
    Server, browser,
    connection::Connection,
    registry::{Route, protocol_unlike_sqs},
    relay::Leader,
};

/// The server answers these itself, or has the console do so.
#[derive(Clone, Copy, PartialEq)]
enum Page {
    Health,
    LocalStackHealth,
    Metrics,
    Console,
}

pub enum Direct {
    /// The call is dropped if its client hangs up.
    Queues,
    /// This node is the leader, with these services. The request runs to its end.
    Site(Arc<Services>),
}

impl Server {
    pub(crate) async fn answer(
        &self,
        connection: &Connection,
        request: &Parts,
        signature: &Result<RequestSignature<'_>, Rejection>,
        mut route: Route<'_>,
        body: Incoming,
    ) -> AnyReply {
        let (peer, id) = (&connection.peer, cluster::new_id());
        let call = RawCall { services: &self.local, peer, request, signature, id };
        let page = self.page(request, route);
        let is_local = matches!(route, Route::To(_)) && self.registry.api(route).runs_on_every_node;
        let mut reply = match page {
            Some(Page::Health) => return self.health().map(Either::Left),
            Some(Page::LocalStackHealth) => return self.localstack_health().map(Either::Left),
            None if is_local => self.answer_api(connection, call, body, &mut route).await,
            _ => Box::pin(self.answer_at_leader(connection, call, body, &mut route, page)).await,
        };
        // A request counts at the node where it came in.
        if page.is_none() && !peer.is_relayed {
            self.requests.count(route, reply.status());
            if self.registry.api(route).capitalizes_request_id {
                crate::header_case::capitalize_request_id(reply.extensions_mut());
            }
        }
        reply
    }

    /// Returns how a request is answered without hyper, if it can be. A site must get all of its request's headers.
    pub(crate) fn direct_way(
        &self,
        request: &Parts,
        signature: &Result<RequestSignature, Rejection>,
        has_all_headers: bool,
    ) -> Option<(Route<'static>, Direct)> {
        let Route::To(index) = self.registry.route(request, signature.as_ref().ok()) else { return None };
        let route = Route::To(index);
        let api = self.registry.api(route);
        if api.site.is_some() {
            let can_wait = has_all_headers && !(api.is_safe_to_drop)(request);
            return Some((route, Direct::Site(self.leader_services().filter(|_| can_wait)?)));
        }
        let is_direct = api.runs_on_every_node
            && !api.capitalizes_request_id
            && !api.is_streaming()
            && (api.is_safe_to_drop)(request)
            && self.page(request, route).is_none()
            && self.check_browser(request).is_ok();
        is_direct.then_some((route, Direct::Queues))
    }

    /// Answers a request whose body has arrived, in a future that may be dropped. The reply lacks the
    /// [common headers](Self::common_headers).
    pub(crate) async fn answer_direct(
        &self,
        connection: &Connection,
        call: &RawCall<'_>,
        mut route: Route<'_>,
        body: Bytes,
    ) -> AnyReply {
        let reply = match self.admit_and_answer(connection, call, RequestBody::Whole(body), &mut route).await {
            Ok(reply) => reply.map(Either::Left),
            Err(error) => self.refusal(*call, route, &error),
        };
        self.requests.count(route, reply.status());
        reply
    }

    fn page(&self, request: &Parts, route: Route) -> Option<Page> {
        let is_reading = matches!(request.method, Method::GET | Method::HEAD);
        let page = match request.uri.path() {
            _ if self.registry.api(route).site.is_some() => return None,
            "/_localstack/health" if is_reading && self.local.access.is_dev() => return Some(Page::LocalStackHealth),
            _ if self.registry.api(route).is_streaming() => return None,
            "/health" if is_reading => return Some(Page::Health),
            "/metrics" if is_reading => Page::Metrics,
            _ if browser::is_for_console(request) => Page::Console,
            _ => return None,
        };
        self.check_browser(request).is_ok().then_some(page)
    }

    pub(crate) fn check_browser(&self, request: &Parts) -> Result<(), ApiError> {
        match self.local.access.mode() {
            Mode::Dev { on_loopback } => browser::check(request, on_loopback, self.local.address.public_url.as_ref()),
            Mode::Closed => Ok(()),
        }
    }

    async fn answer_at_leader(
        &self,
        connection: &Connection,
        call: RawCall<'_>,
        body: Incoming,
        route: &mut Route<'_>,
        page: Option<Page>,
    ) -> AnyReply {
        let services: Arc<Services> = match self.find_leader().await {
            Ok(Leader::Here(services)) => services,
            Ok(Leader::At(member, sender)) => {
                if let Route::Unnamed = route {
                    // It may be a long poll. If it is not, the leader finishes it.
                    connection.allow_drop();
                }
                let reply = self.relay(&member, sender, connection, call.request, body).await;
                return reply.unwrap_or_else(|error| self.refusal(call, *route, &error));
            }
            Err(why) => {
                discard(body).await;
                return self.refusal(call, *route, &unavailable(why));
            }
        };
        if let Route::Unnamed = route {
            *route = self.registry.route_by_resource(&services, call.request);
        }
        let call = RawCall { services: &services, ..call };
        match page.filter(|_| !self.registry.api(*route).is_streaming()) {
            Some(Page::Metrics) => self.metrics(connection, call).await.map(Either::Left),
            Some(_) => (self.console)(call, body).await.map(Either::Left),
            None => self.answer_api(connection, call, body, route).await,
        }
    }

    async fn answer_api(
        &self,
        connection: &Connection,
        call: RawCall<'_>,
        body: Incoming,
        route: &mut Route<'_>,
    ) -> AnyReply {
        let api = self.registry.api(*route);
        let outcome = match (self.check_browser(call.request), &api.handler) {
            // A site is there to be called from other pages.
            (_, Handler::Site(_)) => {
                return Box::pin(self.answer_site(call, *route, RequestBody::Arriving(body))).await;
            }
            (Err(error), _) => {
                Box::pin(discard(body)).await;
                Err(error)
            }
            (Ok(()), Handler::Streaming { answer, .. }) => Ok(answer(call, body).await),
            (Ok(()), Handler::Buffered(_)) => {
                let body = RequestBody::Arriving(body);
                self.admit_and_answer(connection, &call, body, route).await.map(|reply| reply.map(Either::Left))
            }
        };
        let mut reply = outcome.unwrap_or_else(|error| self.refusal(call, *route, &error));
        self.add_common_headers(*route, call.id, &mut reply);
        reply
    }

    pub(crate) async fn answer_site(&self, call: RawCall<'_>, route: Route<'_>, mut body: RequestBody) -> AnyReply {
        let (Handler::Site(answer), Some(site)) = (&self.registry.api(route).handler, Site::of(call.request)) else {
            unreachable!("the route is that of a site");
        };
        let mut reply = answer(call, site, &mut body).await.map(Either::Left);
        body.discard().await;
        site.confine(reply.headers_mut());
        self.add_common_headers(route, call.id, &mut reply);
        reply
    }

    fn add_common_headers(&self, route: Route, id: Uuid, reply: &mut AnyReply) {
        self.common_headers(route, id, |name, value| {
            let value = || value.try_into().expect("an id and a number are header values");
            reply.headers_mut().entry(name).or_insert_with(value);
        });
    }

    /// Shows `add` the headers that all replies of an API have.
    pub(crate) fn common_headers(&self, route: Route, id: Uuid, mut add: impl FnMut(&HeaderName, &[u8])) {
        let api = self.registry.api(route);
        add(api.request_id_header, id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
        if api.tells_time {
            add(&HeaderName::from_static(TIME), self.local.node.clock.now().0.to_string().as_bytes());
        }
    }

    fn refusal(&self, call: RawCall, route: Route, error: &ApiError) -> AnyReply {
        if let Route::Unknown(service) = route
            && let Some(protocol) = protocol_unlike_sqs(service, call.request)
        {
            return protocol.error(error, call.id).map(Either::Left);
        }
        (self.registry.api(route).error_reply)(call.request, error, call.id).map(Either::Left)
    }
}
