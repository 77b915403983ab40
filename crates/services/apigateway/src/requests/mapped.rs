//! A REST API's integration that maps the request to a call of a service, and the answer to the response.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_event::Response;
use hyper::{
    Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
    http::request::Parts,
};
use mapping_template::{Input, Rendered, Template};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use service::{TARGET, body::Share, header, resource::as_text};

use super::{
    Exchange, Refusal,
    exchange::{essence, set_header, set_status},
    services::{FORM, ServiceCall},
};
use crate::{
    definitions::json::{entries, merged, text},
    routes::{Integration, Mapped, MappedResponse, Place, ServiceUri},
};

const JSON: &str = "application/json";

/// What a mapping template sees.
struct View<'a> {
    exchange: &'a Exchange<'a>,
    body: &'a str,
}

impl Input for View<'_> {
    fn body(&self) -> &str {
        self.body
    }

    fn parameters(&self) -> Value {
        let Exchange { request, .. } = self.exchange;
        json!({
            "path": merged(json!({}), &self.exchange.path_parameters()),
            "querystring": Value::from_iter(request.parameters()),
            "header": Value::from_iter(request.spelled_headers(self.exchange.spellings())),
        })
    }

    fn context(&self) -> Value {
        self.exchange.context().clone()
    }

    fn stage_variables(&self) -> Value {
        self.exchange.stage.variables.clone()
    }
}

impl Exchange<'_> {
    fn render(&self, template: &Template, body: &str) -> Result<Rendered, mapping_template::Error> {
        aws_protocol::offload_if_large(body.as_bytes(), || template.render(&View { exchange: self, body }))
    }

    pub(super) async fn call_mapped(
        &mut self,
        integration: &Integration,
        mapped: &Mapped,
        share: Share,
    ) -> Result<Response, Refusal> {
        let (body, overrides) = self.mapped_body(mapped)?;
        let (answer, outcome) = match &mapped.uri {
            None => {
                let status =
                    serde_json::from_slice::<Value>(&body).ok().and_then(|it| template::scalar(&it["statusCode"]));
                (Response::default(), status.unwrap_or("200".into()))
            }
            Some(uri) => {
                let (request, body) = self.mapped_request(mapped, uri, body, &overrides["requestOverride"])?;
                let caller = self.integration_caller(&integration.credentials)?;
                let call = ServiceCall { service: uri.service, region: &uri.region, caller, request, body, share };
                match uri.function {
                    Some(_) => Box::pin(self.call_mapped_function(integration, call)).await?,
                    None => self.call_service(call).await.map(|answer| {
                        let status = answer.status().as_str().into();
                        (answer, status)
                    })?,
                }
            }
        };
        let unmatched = || {
            Refusal::misconfigured(format!("The integration has no response for {outcome:.200}, and no default one."))
        };
        let chosen = mapped.response_for(&outcome).ok_or_else(unmatched)?;
        let (mut response, is_overridden) = self.mapped_response(chosen, &answer, &overrides["responseOverride"])?;
        // On AWS, such a response makes a success of a message that was refused, and its sender never learns of the loss.
        let is_hidden = !answer.status().is_success() || response.body() != answer.body();
        let was_to_be_stored = mapped.uri.as_ref().is_some_and(|uri| uri.function.is_none());
        if was_to_be_stored
            && self.outcome.has_failed
            && is_hidden
            && mapped.hides(&outcome)
            && !is_overridden
            && response.status().is_success()
        {
            // The response's other headers stay, since a browser needs those of CORS to see the error.
            let (head, body) = Refusal::of_status(StatusCode::BAD_GATEWAY).plain().into_parts();
            (*response.status_mut(), *response.body_mut()) = (head.status, body);
            response.headers_mut().extend(head.headers);
            self.outcome.add_hint(self.gateway, &mut response);
        }
        Ok(response)
    }

    /// Returns Lambda's answer, and the error message by which a response is chosen.
    async fn call_mapped_function(
        &mut self,
        integration: &Integration,
        call: ServiceCall<'_>,
    ) -> Result<(Response, String), Refusal> {
        let answer = tokio::time::timeout(integration.timeout, self.call_service(call))
            .await
            .map_err(|_| Refusal::timed_out())??;
        if !answer.status().is_success() {
            return Err(Refusal::misconfigured(self.outcome.cause.take().unwrap_or_default()));
        }
        let error = self.outcome.has_failed.then(|| serde_json::from_slice::<Value>(answer.body()).ok()).flatten();
        Ok((answer, text(&error.unwrap_or_default()["errorMessage"]).into()))
    }

    /// Returns the body for the integration, and what its template overrides.
    fn mapped_body(&self, mapped: &Mapped) -> Result<(Bytes, Value), Refusal> {
        let content_type = self.content_type();
        let body = match mapped.encodes_binary && self.stage.is_binary(&content_type) {
            true => STANDARD.encode(&self.request.body).into(),
            false => self.request.body.clone(),
        };
        let template = match mapped.templates.iter().find(|(kind, _)| *kind == content_type) {
            Some((_, Some(template))) => template,
            None if !mapped.passes_others => {
                return Err(Refusal::typed("UNSUPPORTED_MEDIA_TYPE", StatusCode::UNSUPPORTED_MEDIA_TYPE));
            }
            _ => return Ok((body, Value::Null)),
        };
        let bad_body = |message| Refusal::new("BAD_REQUEST_BODY", StatusCode::BAD_REQUEST, message);
        let text = str::from_utf8(&body).map_err(|_| bad_body("The request body is not UTF-8.".into()))?;
        match self.render(template, text) {
            Ok(rendered) => Ok((rendered.text.into(), rendered.overrides)),
            Err(mapping_template::Error::BadBody(why)) => {
                Err(bad_body(format!("Could not parse request body into json: {why}")))
            }
            Err(mapping_template::Error::Failed(why)) => {
                Err(Refusal::misconfigured(format!("The request's template fails, as {why}.")))
            }
        }
    }

    fn mapped_request(
        &self,
        mapped: &Mapped,
        uri: &ServiceUri,
        body: Bytes,
        overrides: &Value,
    ) -> Result<(Parts, Bytes), Refusal> {
        let of_mappings =
            mapped.parameters.iter().filter_map(|it| Some((it.place, &*it.name, self.evaluate(&it.value)?)));
        let places = [(Place::Header, "header"), (Place::Path, "path"), (Place::Query, "querystring")];
        let of_template = places
            .into_iter()
            .flat_map(|(place, key)| entries(&overrides[key]).map(move |(name, it)| (place, name, as_text(it))));

        let (mut request, mut path, mut query) =
            (Request::new(()).into_parts().0, Cow::from(&uri.path), BTreeMap::new());
        request.method = hyper::Method::POST;
        request.headers.insert(ACCEPT, HeaderValue::from_static(JSON));
        request.headers.extend(self.request.headers.get(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind.clone())));
        let mut in_path = BTreeMap::new();
        for (place, name, value) in of_mappings.chain(of_template) {
            match place {
                Place::Header => {
                    let name = HeaderName::try_from(name).map_err(Refusal::misconfigured)?;
                    request
                        .headers
                        .insert(name, HeaderValue::from_bytes(value.as_bytes()).map_err(Refusal::misconfigured)?);
                }
                Place::Query => drop(query.insert(name, value)),
                Place::Path | Place::Status => drop(in_path.insert(name, value)),
            }
        }
        for (name, value) in in_path {
            // A name of a queue keeps its hyphens, underscores and dots, and nothing in it can leave its place.
            const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
            path = path.replace(&format!("{{{name}}}"), &utf8_percent_encode(&value, ESCAPED).to_string()).into();
        }
        let (path, fixed) = path.split_once('?').unwrap_or((&path, ""));
        let action = uri.action.iter().map(|action| format!("Action={action}"));
        let start = Vec::from_iter(action.chain((!fixed.is_empty()).then(|| fixed.into()))).join("&");
        let query = form_urlencoded::Serializer::for_suffix(start, 0).extend_pairs(query).finish();

        let speaks_query = ["sns", "sqs"].contains(&uri.service) && !request.headers.contains_key(TARGET);
        let (target, body) = match speaks_query {
            // The parameters go in the body, where they can be of any size. They come last, so no body can replace them.
            true => {
                let is_form = header(&request, CONTENT_TYPE).is_some_and(|kind| essence(kind) == FORM);
                let form = if is_form { body.slice_ref(body.trim_ascii()) } else { Bytes::new() };
                request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(FORM));
                (path.into(), if query.is_empty() { form } else { [&form[..], b"&", query.as_bytes()].concat().into() })
            }
            false => (format!("{path}?{query}"), body),
        };
        if let Some(action) = uri.action.as_ref().filter(|_| uri.service == "events") {
            request
                .headers
                .entry(TARGET)
                .or_insert(format!("AWSEvents.{action}").try_into().map_err(Refusal::misconfigured)?);
        }
        request.uri = target
            .parse()
            .map_err(|error| Refusal::misconfigured(format!("The integration's path is not valid: {error}.")))?;
        Ok((request, body))
    }

    /// Also tells whether a template has set the status.
    fn mapped_response(
        &self,
        chosen: &MappedResponse,
        answer: &Response,
        overrides: &Value,
    ) -> Result<(Response, bool), Refusal> {
        let accepted = || essence(&self.request.header(ACCEPT).unwrap_or_default());
        let own = chosen.templates.iter().min_by_key(|(kind, _)| (*kind != accepted(), kind != JSON));
        let (mut response, mut later) = (Response::new(answer.body().clone()), Value::Null);
        if let Some((_, Some(template))) = own {
            let failed = |(mapping_template::Error::BadBody(why) | mapping_template::Error::Failed(why))| {
                Refusal::misconfigured(format!(
                    "The integration has been called, and the response's template fails: {why}."
                ))
            };
            let rendered = self.render(template, &String::from_utf8_lossy(answer.body())).map_err(failed)?;
            (*response.body_mut(), later) = (rendered.text.into(), rendered.overrides);
        }
        if chosen.decodes_binary {
            let encoded = response.body().trim_ascii();
            let encoded = encoded.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(encoded);
            *response.body_mut() =
                STANDARD.decode(encoded).map_err(|_| Refusal::misconfigured("The response is not base64."))?.into();
        }
        *response.status_mut() = chosen.status;
        set_header(&mut response, CONTENT_TYPE.as_str(), own.map_or(JSON, |(kind, _)| kind))?;
        self.change_response(&mut response, &chosen.headers, answer)?;
        let mut is_overridden = false;
        for overrides in [overrides, &later["responseOverride"]] {
            entries(&overrides["header"])
                .try_for_each(|(name, value)| set_header(&mut response, name, &as_text(value)))?;
            if let Some(status) = template::scalar(&overrides["status"]) {
                is_overridden = set_status(&mut response, &status).map(|()| true)?;
            }
        }
        Ok((response, is_overridden))
    }
}
