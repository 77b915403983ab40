//! Answers the requests to an API.
//!
//! - `exchange`: one request, and all that is known of it so far.
//! - `admission`, with `authorizers`, `jwt` and `usage`: whether the request may go on.
//! - `proxy`: hands it to a function, as an event.
//! - `mapped`, `actions`, with `services`: turn it into a call of a service, for a REST API and for an HTTP API.
//! - `refusal`: the API's own answers.
//! - `report`: the trace, the metrics and the access log.
//! - `balancer`: answers the requests to a load balancer.

mod actions;
mod admission;
mod authorizers;
pub mod balancer;
mod exchange;
mod jwt;
mod mapped;
mod proxy;
mod refusal;
mod report;
mod services;
mod usage;

use aws_protocol::Reply;
use http_body_util::Full;
use http_event::{Cors, Response};
use hyper::{
    StatusCode,
    header::{HeaderName, HeaderValue},
};
use queue::EventSource;
use service::{Api, Handler, RawCall, Site, SiteKind, body::RequestBody};
use uuid::Uuid;

use crate::{ApiGateway, routes::Backend};
use exchange::Exchange;
use refusal::Refusal;
pub use usage::Usage;

pub const API: Api = Api {
    site: Some(SiteKind::Api),
    error_reply: |_, error, _| Refusal::of_server(error).plain().map(Full::new),
    ..Api::new("execute-api", Handler::Site(|call, site, body| Box::pin(answer(call, site, body))))
};

/// Every API names a request in the first of these headers, and an HTTP API in the second too.
const REQUEST_ID: [HeaderName; 2] =
    [HeaderName::from_static("x-amzn-requestid"), HeaderName::from_static("apigw-requestid")];

fn as_header(id: Uuid) -> HeaderValue {
    HeaderValue::from_bytes(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes())
        .expect("an id is a header value")
}

/// Returns a request with no body yet, under an id that the trace can follow.
fn request_to<'a>(gateway: &ApiGateway, call: &RawCall<'a>, site: &Site<'a>, arn: &str) -> http_event::Request<'a> {
    http_event::Request {
        id: gateway.engine.new_event_id(EventSource::Api, arn),
        received_at: gateway.node.clock.now(),
        site_id: site.id,
        source_ip: call.peer.origin.address,
        method: &call.request.method,
        path: site.path,
        query: call.request.uri.query().unwrap_or_default(),
        headers: site.request_headers(call),
        body: Default::default(),
    }
}

async fn answer(call: RawCall<'_>, site: Site<'_>, body: &mut RequestBody) -> Reply {
    let gateway = call.services.get::<ApiGateway>();
    let api = gateway.api(site.id);
    let response = match api.as_ref().map(|api| (api, api.stage_for(site.path))) {
        Some((api, Some((stage, path)))) => {
            Exchange::new(gateway, call, site, stage, path, request_to(gateway, &call, &site, &api.arn))
                .answer(body)
                .await
        }
        Some((api, None)) if !api.is_rest => Refusal::of_status(StatusCode::NOT_FOUND).plain(),
        _ => Refusal::of_status(StatusCode::FORBIDDEN).plain(),
    };
    response.map(Full::new)
}

impl Exchange<'_> {
    async fn answer(mut self, body: &mut RequestBody) -> Response {
        let (stage, asked) = (self.stage, &self.call.request.headers);
        let mut response = match &stage.cors {
            Some(cors) if Cors::is_preflight(self.request.method, asked) => {
                let mut response = Response::default();
                (*response.status_mut(), *response.headers_mut()) = (StatusCode::NO_CONTENT, cors.for_preflight(asked));
                response
            }
            cors => {
                let mut response = self.pass_on(body).await.unwrap_or_else(|refusal| self.refuse(refusal));
                if let Some(cors) = cors {
                    // The API's settings count, and not the function's own headers.
                    let own = Vec::from_iter(
                        response.headers().keys().filter(|it| it.as_str().starts_with("access-control-")).cloned(),
                    );
                    own.iter().for_each(|name| drop(response.headers_mut().remove(name)));
                    cors.add_to(response.headers_mut(), asked);
                }
                response
            }
        };
        for name in REQUEST_ID.into_iter().take(if stage.is_rest { 1 } else { 2 }) {
            response.headers_mut().insert(name, as_header(self.request.id));
        }
        self.report(&response).await;
        response
    }

    async fn pass_on(&mut self, body: &mut RequestBody) -> Result<Response, Refusal> {
        let found = self.stage.route_for(self.request.method.as_str(), self.path);
        let route;
        (route, self.path_parameters) = found.ok_or_else(|| Refusal::no_route(self.stage))?;
        self.route = Some(route);
        let share = self.admit(route, body).await?;
        let integration = route.integration.as_ref().map_err(Refusal::misconfigured)?;
        self.outcome.passed_on_at = Some(std::time::Instant::now());
        let mut response = match &integration.backend {
            Backend::Proxy(proxy) => Box::pin(self.call_function(integration, proxy, share)).await,
            Backend::Mapped(mapped) => self.call_mapped(integration, mapped, share).await,
            Backend::Action(action) => self.call_action(integration, action, share).await,
        }?;
        if let Some(changes) = integration.response_changes.get(response.status().as_str()) {
            let backend = response.clone();
            self.change_response(&mut response, changes, &backend)?;
        }
        Ok(response)
    }
}
