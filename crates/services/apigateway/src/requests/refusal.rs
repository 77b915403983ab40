//! The answers that an API gives by itself.
//! <https://docs.aws.amazon.com/apigateway/latest/developerguide/supported-gateway-response-types.html>

use aws_protocol::ApiError;
use base::Error;
use http_event::Response;
use hyper::{
    StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::json;

use super::{Exchange, exchange::set_header};
use crate::routes::Stage;

pub struct Refusal {
    /// A REST API's gateway responses go by this type.
    pub kind: &'static str,
    pub status: StatusCode,
    /// This is AWS's text.
    pub message: String,
    /// The cause names the account's resources, so a client is told it only under `--dev`. The trace has it.
    pub cause: Option<String>,
}

impl Refusal {
    pub fn new(kind: &'static str, status: StatusCode, message: impl Into<String>) -> Self {
        Self { kind, status, message: message.into(), cause: None }
    }

    /// Returns a refusal whose message is the name of its status.
    pub fn of_status(status: StatusCode) -> Self {
        Self::new("", status, status.canonical_reason().unwrap_or_default())
    }

    pub fn typed(kind: &'static str, status: StatusCode) -> Self {
        Self { kind, ..Self::of_status(status) }
    }

    pub fn because(self, cause: impl ToString) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }

    fn missing_token() -> Self {
        Self::new("MISSING_AUTHENTICATION_TOKEN", StatusCode::FORBIDDEN, "Missing Authentication Token")
    }

    pub fn no_route(stage: &Stage) -> Self {
        let refusal = match stage.is_rest {
            true => Self::missing_token(),
            false => Self::of_status(StatusCode::NOT_FOUND),
        };
        refusal.because("The stage has no route for this method and path.")
    }

    pub fn unauthorized(cause: impl ToString) -> Self {
        Self::typed("UNAUTHORIZED", StatusCode::UNAUTHORIZED).because(cause)
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new("ACCESS_DENIED", StatusCode::FORBIDDEN, message)
    }

    pub fn misconfigured(cause: impl ToString) -> Self {
        Self::failed("API_CONFIGURATION_ERROR", StatusCode::INTERNAL_SERVER_ERROR, cause)
    }

    pub fn failed(kind: &'static str, status: StatusCode, cause: impl ToString) -> Self {
        Self::new(kind, status, "Internal server error").because(cause)
    }

    pub fn timed_out() -> Self {
        Self::new("INTEGRATION_TIMEOUT", StatusCode::GATEWAY_TIMEOUT, "Endpoint request timed out")
            .because("The function did not answer within the integration's timeout. It goes on running.")
    }

    /// Lambda has not run the function.
    pub fn not_invoked(error: Error) -> Self {
        match error {
            Error::Throttled | Error::Overloaded(_) | Error::Unavailable(_) => {
                Self::failed("INTEGRATION_FAILURE", StatusCode::SERVICE_UNAVAILABLE, error)
            }
            _ => Self::misconfigured(error),
        }
    }

    /// The server has refused the request's body or its signature.
    pub fn of_server(error: &ApiError) -> Self {
        let (kind, status) = match (error.code, error.status) {
            ("MissingAuthenticationToken", _) => return Self::missing_token().because(&error.message),
            ("ExpiredToken", _) => ("EXPIRED_TOKEN", StatusCode::FORBIDDEN),
            ("IncompleteSignature" | "RequestExpired", _) | (_, StatusCode::FORBIDDEN) => {
                ("INVALID_SIGNATURE", StatusCode::FORBIDDEN)
            }
            (_, status @ StatusCode::PAYLOAD_TOO_LARGE) => ("REQUEST_TOO_LARGE", status),
            (_, status) => ("", status),
        };
        Self::new(kind, status, &error.message)
    }

    pub fn plain(&self) -> Response {
        let member = if self.kind == "ACCESS_DENIED" { "Message" } else { "message" };
        let mut response = Response::new(json!({ member: self.message }).to_string().into());
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }

    /// An HTTP API tells less, and has no 502.
    fn of_http_api(self) -> Self {
        let cause = self.cause.clone().or(Some(self.message.clone()));
        match self.status {
            StatusCode::BAD_REQUEST => self,
            StatusCode::BAD_GATEWAY => Self { cause, ..Self::of_status(StatusCode::INTERNAL_SERVER_ERROR) },
            StatusCode::GATEWAY_TIMEOUT => Self { cause, ..Self::of_status(StatusCode::SERVICE_UNAVAILABLE) },
            status => Self { cause, ..Self::of_status(status) },
        }
    }
}

impl Exchange<'_> {
    pub(super) fn refuse(&mut self, refusal: Refusal) -> Response {
        let refusal = if self.stage.is_rest { refusal } else { refusal.of_http_api() };
        let mut response = refusal.plain();
        let usual = if refusal.status.is_server_error() { "DEFAULT_5XX" } else { "DEFAULT_4XX" };
        let own = [refusal.kind, usual].into_iter().find_map(|kind| self.stage.gateway_responses.get(kind));
        self.outcome.refused(refusal);
        if let Some(own) = own {
            *response.status_mut() = own.status.unwrap_or(response.status());
            // A refusal stands even if its own form can't be made.
            if let Some((content_type, body)) = &own.template {
                let body = body.evaluate(&|source| self.value(source, None).or(Some("".into())));
                *response.body_mut() = body.unwrap_or_default().into();
                let _ = set_header(&mut response, CONTENT_TYPE.as_str(), content_type);
            }
            let _ = self.change_response(&mut response, &own.headers, &Response::default());
        }
        self.outcome.add_hint(self.gateway, &mut response);
        response
    }
}
