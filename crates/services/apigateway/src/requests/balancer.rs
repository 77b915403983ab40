//! Answers the requests to a load balancer, whose targets are functions.
//! <https://docs.aws.amazon.com/elasticloadbalancing/latest/application/lambda-functions.html>

use std::time::Instant;

use auth::ServicePrincipal;
use aws_protocol::{Reply, plain};
use http_body_util::Full;
use http_event::{Request, Response};
use hyper::{
    StatusCode,
    header::{CONTENT_TYPE, HOST, LOCATION},
};
use lambda::Invocation;
use percent_encoding::percent_decode_str;
use service::{
    Api, Handler, RawCall, Scope, Site, SiteKind,
    body::{Limit, RequestBody},
};

use super::{REQUEST_ID, Refusal, as_header, exchange::set_header, report::Outcome, request_to};
use crate::{
    ApiGateway,
    definitions::json::take,
    routes::balancer::{Action, Balancer, Condition},
};

pub const API: Api = Api {
    site: Some(SiteKind::LoadBalancer),
    error_reply: |_, error, _| own_reply(error.status),
    ..Api::new("load-balancers", Handler::Site(|call, site, body| Box::pin(answer(call, site, body))))
};

pub const SERVICE: &str = "elasticloadbalancing.amazonaws.com";
/// A request's body and a function's result can each have this many bytes.
const MAX_BYTES: usize = 1 << 20;

struct Exchange<'a> {
    gateway: &'a ApiGateway,
    call: RawCall<'a>,
    balancer: &'a Balancer,
    request: Request<'a>,
    /// This is the ARN of the target group that the request was for.
    group: Option<&'a str>,
    outcome: Outcome,
}

fn own_reply(status: StatusCode) -> Reply {
    plain(status, status.canonical_reason().unwrap_or_default())
}

async fn answer(call: RawCall<'_>, site: Site<'_>, body: &mut RequestBody) -> Reply {
    let gateway = call.services.get::<ApiGateway>();
    match gateway.balancer(site.id) {
        Some(balancer) => {
            let (request, outcome) = (request_to(gateway, &call, &site, &balancer.arn), Outcome::new(Instant::now()));
            Exchange { gateway, call, balancer: &balancer, request, group: None, outcome }.answer(body).await
        }
        None => own_reply(StatusCode::NOT_FOUND),
    }
}

fn host_and_port(request: &Request) -> (String, String) {
    let authority = request.header(HOST).and_then(|host| host.parse::<hyper::http::uri::Authority>().ok());
    authority.map(|it| (it.host().into(), it.port_u16().unwrap_or(80).to_string())).unwrap_or_default()
}

fn holds(condition: &Condition, request: &Request) -> bool {
    match condition {
        Condition::Path(patterns) => {
            patterns.iter().any(|it| it.matches(&percent_decode_str(request.path).decode_utf8_lossy()))
        }
        Condition::Method(methods) => methods.iter().any(|method| method == request.method.as_str()),
        Condition::Host(patterns) => patterns.iter().any(|it| it.matches(&host_and_port(request).0)),
        Condition::Header(name, patterns) => {
            let mut values = request.headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
            values.any(|value| patterns.iter().any(|it| it.matches(value)))
        }
        Condition::Query(patterns) => request
            .parameters()
            .any(|(name, value)| patterns.iter().any(|[key, own]| key.matches(&name) && own.matches(&value))),
        Condition::SourceIp(ranges) => {
            request.source_ip.is_some_and(|address| ranges.iter().any(|it| it.contains(&address)))
        }
    }
}

impl<'a> Exchange<'a> {
    async fn answer(mut self, body: &mut RequestBody) -> Reply {
        let passed_on = self.pass_on(body).await;
        let is_of_target = passed_on.is_ok() && self.group.is_some();
        let mut response = passed_on.unwrap_or_else(|refusal| {
            let mut response = Response::new(refusal.status.canonical_reason().unwrap_or_default().into());
            *response.status_mut() = refusal.status;
            self.outcome.refused(refusal);
            self.outcome.add_hint(self.gateway, &mut response);
            response
        });
        let ([name, _], Request { id, method, path, .. }) = (REQUEST_ID, self.request);
        response.headers_mut().insert(name, as_header(id));
        count(
            self.gateway,
            self.balancer,
            self.group,
            response.status(),
            is_of_target.then(|| self.outcome.elapsed().as_secs_f64()),
        );
        self.outcome
            .record(self.gateway, id, &self.balancer.arn, response.status(), || format!("{method} {path}"))
            .await;
        response.map(Full::new)
    }

    async fn pass_on(&mut self, body: &mut RequestBody) -> Result<Response, Refusal> {
        let unavailable = |cause| Refusal::of_status(StatusCode::SERVICE_UNAVAILABLE).because(cause);
        let fits = |(conditions, _): &(&'a [Condition], _)| conditions.iter().all(|it| holds(it, &self.request));
        let mut rules = self.balancer.rules.iter().map(|rule| (&rule.conditions[..], &rule.action));
        let (_, action) = rules.find(fits).ok_or_else(|| unavailable("It has no listener."))?;
        let mut response = Response::default();
        match action.as_ref().map_err(Refusal::misconfigured)? {
            Action::Forward(groups) => {
                let mut left = fastrand::u32(..groups.iter().map(|(_, weight)| weight).sum::<u32>().max(1));
                let chosen =
                    groups.iter().find(|(_, weight)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
                let (arn, _) = chosen.ok_or_else(|| unavailable("Its rule has no target group."))?;
                self.group = Some(arn);
                return self.call_function(arn, body).await;
            }
            Action::Respond { status, content_type, body } => {
                (*response.status_mut(), *response.body_mut()) = (*status, body.clone().into());
                set_header(
                    &mut response,
                    CONTENT_TYPE.as_str(),
                    Some(&**content_type).filter(|it| !it.is_empty()).unwrap_or("text/plain"),
                )?;
            }
            Action::Redirect { status, location } => {
                let ((host, port), Request { path, query, headers, .. }) =
                    (host_and_port(&self.request), &self.request);
                let scheme = headers["x-forwarded-proto"].to_str().unwrap_or_default();
                // A redirect that keeps the address stays within the balancer's own.
                let location = location.trim_start_matches("#{protocol}://#{host}:#{port}");
                let parts = [
                    ("#{protocol}", scheme),
                    ("#{host}", &host),
                    ("#{port}", &port),
                    ("#{path}", path.trim_start_matches('/')),
                    ("#{query}", query),
                ];
                let location = parts.iter().fold(location.to_owned(), |text, (name, value)| text.replace(name, value));
                *response.status_mut() = *status;
                set_header(&mut response, LOCATION.as_str(), location.trim_end_matches('?'))?;
            }
        }
        Ok(response)
    }

    async fn call_function(&mut self, arn: &str, body: &mut RequestBody) -> Result<Response, Refusal> {
        let no_target =
            || Refusal::of_status(StatusCode::SERVICE_UNAVAILABLE).because("Its target group has no function.");
        let group = self.balancer.groups.get(arn).ok_or_else(no_target)?;
        let share;
        (self.request.body, share) =
            self.call.read_unsigned(body, Limit::of(MAX_BYTES)).await.map_err(|it| Refusal::of_server(&it))?;
        let payload = self.request.event_of_balancer(arn, group.has_all_values).to_string().into();
        drop((std::mem::take(&mut self.request.body), share));

        let bad_gateway = |cause: String| Refusal::of_status(StatusCode::BAD_GATEWAY).because(cause);
        let caller = self.gateway.access.service(ServicePrincipal::new(SERVICE, arn.into()));
        let invocation =
            Invocation { id: self.call.id, payload, parent: Some(self.request.id), ..Invocation::default() };
        let finished = self
            .gateway
            .lambda
            .invoke(&caller, &group.function, invocation)
            .await
            .map_err(|it| bad_gateway(it.to_string()))?;
        self.outcome.add_invocation(self.gateway, &group.function, &finished);
        let result = match &finished.outcome {
            lambda::Outcome::Returned(result) if result.len() <= MAX_BYTES => result,
            lambda::Outcome::Returned(_) => return Err(bad_gateway(format!("A result can have {MAX_BYTES} bytes."))),
            lambda::Outcome::Failed(_) => return Err(bad_gateway("The function has failed.".into())),
        };
        // As on AWS, only one of the two forms of headers counts.
        let unused = if group.has_all_values { "headers" } else { "multiValueHeaders" };
        let response = http_event::from_result_v1(result, self.request.method, |result| {
            take(result, unused);
            Ok(())
        });
        response.map_err(|why| bad_gateway(format!("In the function's result, {why}.")))
    }
}

/// `target_secs` is the time that a target took, if the response is a target's.
fn count(gateway: &ApiGateway, balancer: &Balancer, group: Option<&str>, status: StatusCode, target_secs: Option<f64>) {
    let errors = match target_secs {
        Some(_) => ["HTTPCode_Target_4XX_Count", "HTTPCode_Target_5XX_Count"],
        None => ["HTTPCode_ELB_4XX_Count", "HTTPCode_ELB_5XX_Count"],
    };
    let mut values = vec![("RequestCount", "Count", 1.0)];
    values.extend(target_secs.map(|secs| ("TargetResponseTime", "Seconds", secs)));
    values.extend(usize::from(status.as_u16() / 100).checked_sub(4).map(|class| (errors[class], "Count", 1.0)));
    let name = balancer.arn.split_once("loadbalancer/").unwrap_or_default().1;
    let mut scope = Scope::new(&balancer.region, "AWS/ApplicationELB", Some(("LoadBalancer", name)));
    gateway.recorder.add_values(&scope, &values);
    if let Some(group) = group.and_then(|arn| arn.rsplit(':').next()) {
        scope.dimensions.push(("TargetGroup".into(), group.into()));
        gateway.recorder.add_values(&scope, &values);
    }
}
