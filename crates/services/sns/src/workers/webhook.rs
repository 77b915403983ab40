//! Makes one POST to a subscriber.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use http_client::{
    webhook,
    webhook_url::{credentials, parse},
};
use hyper::{Method, Request, StatusCode, header};
use percent_encoding::percent_decode_str;

use super::Failure;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn post(url: &str, headers: Vec<(&'static str, String)>, body: String) -> Result<(), Failure> {
    let url = parse(url).map_err(Failure::Permanent)?;
    let basic = credentials(&url)
        .map(|secret| format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(secret)))));
    let request = Request::builder()
        .method(Method::POST)
        .header(header::CONTENT_TYPE, "text/plain; charset=UTF-8")
        .header(header::USER_AGENT, "Amazon Simple Notification Service Agent");
    let headers = headers.into_iter().chain(basic.map(|basic| ("authorization", basic)));
    let request = headers.fold(request, |request, (name, value)| request.header(name, value));
    match webhook::send(&url, request, body.into(), TIMEOUT, None).await?.status() {
        status if status.is_success() => Ok(()),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            Err(Failure::Transient(format!("it answered {status}")))
        }
        status => Err(Failure::Permanent(format!("it answered {status}"))),
    }
}
