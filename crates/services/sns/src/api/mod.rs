//! SNS's API, which speaks Query.

pub mod model;
mod operations;

use aws_protocol::{ApiError, ErrorTable, Reply};
use base::Error;
use hyper::{Method, StatusCode, http::request::Parts};
use service::{Api, Call, Handler, body::BodyKind};

use crate::{Sns, definitions::CERTIFICATE_PATH_PREFIX};
use model::errors;

pub const API: Api = Api {
    // As on AWS, the links in a notification don't name the API's version.
    recognizes: |request| needs_no_key(request) || is_link_to("Unsubscribe", request),
    needs_no_key,
    body_kind: |_| BodyKind::Messages,
    error_reply: |request, error, id| model::API.protocol(request).error(error, id),
    ..Api::of_model("sns", &model::API, Handler::Buffered(|call| Box::pin(answer(call))))
};

const ERRORS: ErrorTable = ErrorTable {
    invalid: &errors::INVALID_PARAMETER_EXCEPTION,
    constraint: &errors::VALIDATION_ERROR,
    not_found: &errors::NOT_FOUND_EXCEPTION,
    denied: &errors::AUTHORIZATION_ERROR_EXCEPTION,
    unavailable: &errors::INTERNAL_ERROR_EXCEPTION,
    adjust: |operation, error| match (operation, error) {
        ("TagResource" | "UntagResource" | "ListTagsForResource", Error::NotFound(_)) => {
            errors::RESOURCE_NOT_FOUND_EXCEPTION.error("Resource does not exist")
        }
        (_, error) => error,
    },
    ..ErrorTable::DEFAULT
};

/// A webhook has no key. Its token is its proof, and a certificate is public.
fn needs_no_key(request: &Parts) -> bool {
    is_link_to("ConfirmSubscription", request) || asks_for_certificate(request)
}

fn asks_for_certificate(request: &Parts) -> bool {
    request.method == Method::GET && request.uri.path().starts_with(CERTIFICATE_PATH_PREFIX)
}

/// Tells whether a request is a visit to a `SubscribeURL` or an `UnsubscribeURL`.
fn is_link_to(action: &str, request: &Parts) -> bool {
    let first_parameter = request.uri.query().and_then(|query| query.split_once('&')).map(|(first, _)| first);
    request.method == Method::GET && first_parameter.and_then(|first| first.strip_prefix("Action=")) == Some(action)
}

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let sns = call.services.get::<Sns>();
    if asks_for_certificate(call.request) {
        return Ok(match sns.certificate_at(call.request.uri.path()) {
            Some(pem) => aws_protocol::respond(StatusCode::OK, "text/plain", pem),
            None => aws_protocol::plain(StatusCode::NOT_FOUND, "This server has no such certificate.\n"),
        });
    }
    service::serve(&model::API, &ERRORS, call, &|operation, input| model::run(sns, call, operation, input)).await
}
