//! One request to a stage, and the values that mappings and events take from it.

use std::{borrow::Cow, sync::OnceLock, time::Instant};

use auth::Caller;
use event_pattern::JsonPath;
use http_event::{Request, Response, add_header};
use hyper::{
    HeaderMap,
    header::{CONTENT_TYPE, HOST, USER_AGENT},
};
use serde_json::{Value, json};
use service::{RawCall, Site, resource::as_text};

use super::{Refusal, report::Outcome};
use crate::{
    ApiGateway,
    definitions::json::merged,
    routes::{Change, Credentials, Expression, Place, Route, Source, Stage, Verb},
};

pub struct Exchange<'a> {
    pub gateway: &'a ApiGateway,
    pub call: RawCall<'a>,
    site: Site<'a>,
    pub stage: &'a Stage,
    pub request: Request<'a>,
    /// This is the path within the stage.
    pub path: &'a str,
    pub route: Option<&'a Route>,
    pub path_parameters: Vec<(&'a str, String)>,
    pub proof: Proof,
    pub outcome: Outcome,
    /// This is `$context`, which is made when it is first needed. It is dropped whenever more becomes known.
    pub context: OnceLock<Value>,
}

/// What the request's sender has proven.
#[derive(Default)]
pub struct Proof {
    pub signer: Option<Caller>,
    /// This is what an authorizer has said, in payload format 1.0 and in 2.0.
    pub authorizer: [Value; 2],
    /// This is an API key's id and its value.
    pub api_key: Option<(String, String)>,
}

/// Returns a type without its parameters, in lower case. Of several, it returns the first.
pub fn essence(media_type: &str) -> String {
    media_type.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn joined<'v>(mut values: impl Iterator<Item = Cow<'v, str>>) -> Option<Cow<'v, str>> {
    values.next().map(|first| values.fold(first, |all, next| format!("{all},{next}").into()))
}

fn header_in<'v>(headers: &'v HeaderMap, name: &str) -> Option<Cow<'v, str>> {
    joined(headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())))
}

/// Returns a body, or the value at a path in it. A string comes without its quotes.
fn in_body<'v>(body: &'v [u8], path: Option<&JsonPath>) -> Option<Cow<'v, str>> {
    let text = str::from_utf8(body).ok()?;
    let Some(path) = path else { return Some(text.into()) };
    let found = aws_protocol::offload_if_large(body, || path.find_in(text))?;
    Some(serde_json::from_str(&found).unwrap_or_else(|_| mapping_template::compact(&found)).into())
}

impl<'a> Exchange<'a> {
    pub fn new(
        gateway: &'a ApiGateway,
        call: RawCall<'a>,
        site: Site<'a>,
        stage: &'a Stage,
        path: &'a str,
        request: Request<'a>,
    ) -> Self {
        let (proof, outcome) = (Proof::default(), Outcome::new(Instant::now()));
        Self {
            gateway,
            call,
            site,
            stage,
            request,
            path,
            route: None,
            path_parameters: Vec::new(),
            proof,
            outcome,
            context: OnceLock::new(),
        }
    }

    /// A request without a content type counts as JSON.
    pub fn content_type(&self) -> String {
        essence(&self.request.header(CONTENT_TYPE).unwrap_or("application/json".into()))
    }

    /// Only a REST API keeps the case of header names.
    pub fn spellings(&self) -> &'a str {
        if self.stage.is_rest { self.site.spellings() } else { "" }
    }

    /// Returns the ARN that policies have for this request.
    pub fn method_arn(&self) -> String {
        let Stage { api_arn, name, .. } = self.stage;
        format!("{api_arn}/{name}/{}/{}", self.request.method, self.stage.parts_of(self.path).1.join("/"))
    }

    pub fn resource(&self) -> &'a str {
        self.route.map_or(self.path, |route| route.path.as_deref().unwrap_or("$default"))
    }

    /// Returns the caller in whose name the API calls a function or a service, for the source with this ARN.
    pub fn caller(&self, credentials: &Credentials, source_arn: String) -> Result<Caller, Refusal> {
        let caller = self.gateway.caller_for(self.stage, credentials, source_arn).or_else(|| self.proof.signer.clone());
        caller.ok_or_else(|| Refusal::misconfigured("It uses the caller's credentials, which needs AWS_IAM."))
    }

    pub fn integration_caller(&self, credentials: &Credentials) -> Result<Caller, Refusal> {
        let source = self.route.filter(|_| *credentials == Credentials::Service);
        self.caller(
            credentials,
            source.map(|route| route.source_arn(self.stage, self.request.method.as_str())).unwrap_or_default(),
        )
    }

    pub fn path_parameters(&self) -> Value {
        let all = self.path_parameters.iter().map(|(name, value)| (*name, value.as_str()));
        (!self.path_parameters.is_empty()).then(|| Value::from_iter(all)).into()
    }

    /// Returns `$context`, which is also the `requestContext` of an event in payload format 1.0.
    pub fn context(&self) -> &Value {
        self.context.get_or_init(|| {
            let Self { request, stage, proof, route, .. } = self;
            let signer = proof.signer.as_ref().map(|signer| self.call.identity(signer)).unwrap_or_default();
            let (key_id, key) = proof.api_key.clone().unzip();
            let identity = json!({
                "accessKey": signer["accessKey"],
                "accountId": signer["accountId"],
                "caller": signer["callerId"],
                "cognitoAuthenticationProvider": null,
                "cognitoAuthenticationType": null,
                "cognitoIdentityId": null,
                "cognitoIdentityPoolId": null,
                "principalOrgId": null,
                "sourceIp": request.source_ip,
                "user": signer["userId"],
                "userAgent": request.header(USER_AGENT),
                "userArn": signer["userArn"],
            });
            let context = json!({
                "accountId": self.gateway.account().id(),
                "apiId": stage.api_id,
                "domainName": request.header(HOST),
                "domainPrefix": stage.api_id,
                "extendedRequestId": request.id,
                "httpMethod": request.method.as_str(),
                "identity": merged(identity, &json!({ "apiKey": key, "apiKeyId": key_id })),
                "path": request.path,
                "protocol": "HTTP/1.1",
                "requestId": request.id,
                "requestTime": request.time(),
                "requestTimeEpoch": request.received_at.0,
                "resourceId": route.map(|it| &it.resource_id),
                "resourcePath": self.resource(),
                "stage": stage.name,
            });
            let route_key = route.filter(|_| !stage.is_rest).map(|it| &it.key);
            let name = route.map(|it| &it.operation_name);
            merged(context, &json!({ "authorizer": proof.authorizer[0], "operationName": name, "routeKey": route_key }))
        })
    }

    /// `backend` is the answer that a response is made from.
    pub fn value<'v>(&'v self, source: &Source, backend: Option<&'v Response>) -> Option<Cow<'v, str>> {
        match source {
            Source::Header(name) => header_in(&self.request.headers, name),
            Source::Query(name) => {
                joined(self.request.parameters().filter(|(key, _)| key == name).map(|(_, value)| value))
            }
            Source::PathParameter(name) => {
                self.path_parameters.iter().find(|(key, _)| key == name).map(|(_, it)| it.into())
            }
            Source::Path => Some(self.path.into()),
            Source::Body(path) => in_body(&self.request.body, path.as_ref()),
            Source::Context(name) => {
                let found =
                    name.split('.').try_fold(self.context(), |value, key| value.get(key)).filter(|it| !it.is_null());
                found.map(as_text).or_else(|| self.outcome.variable(name)).map(Into::into)
            }
            Source::StageVariable(name) => self.stage.variables[name].as_str().map(Into::into),
            Source::ResponseHeader(name) => header_in(backend?.headers(), name),
            Source::ResponseBody(path) => in_body(backend?.body(), path.as_ref()),
        }
    }

    pub fn evaluate(&self, expression: &Expression) -> Option<String> {
        expression.evaluate(&|source| self.value(source, None))
    }

    /// A mapping whose value is missing changes nothing.
    pub fn change_response(
        &self,
        response: &mut Response,
        changes: &[Change],
        backend: &Response,
    ) -> Result<(), Refusal> {
        for Change { verb, place, name, value } in changes {
            let Some(value) = value.evaluate(&|source| self.value(source, Some(backend))) else { continue };
            match place {
                Place::Status => set_status(response, &value)?,
                _ if *verb == Verb::Append => add_header(response, name, &value).map_err(Refusal::misconfigured)?,
                _ if *verb == Verb::Remove => drop(response.headers_mut().remove(name)),
                _ => set_header(response, name, &value)?,
            }
        }
        Ok(())
    }
}

pub fn set_status(response: &mut Response, status: &str) -> Result<(), Refusal> {
    crate::routes::status_of(status).map(|status| *response.status_mut() = status).map_err(Refusal::misconfigured)
}

/// The server frames the response itself, whatever length a mapping gives.
pub fn set_header(response: &mut Response, name: &str, value: &str) -> Result<(), Refusal> {
    response.headers_mut().remove(name);
    if name.eq_ignore_ascii_case("content-length") {
        Ok(())
    } else {
        add_header(response, name, value).map_err(Refusal::misconfigured)
    }
}
