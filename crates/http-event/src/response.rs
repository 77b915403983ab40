//! A function's result as an HTTP response.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{
    HeaderName, HeaderValue, Method, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE, SET_COOKIE},
};
use serde_json::Value;

pub type Response = http::Response<Bytes>;

/// The server frames the response and names the request, so a function's word on these is dropped.
const SET_BY_THE_SERVER: [&str; 7] =
    ["connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "x-amzn-requestid"];

/// Reads a result in payload format 2.0, where one with no `statusCode` is the body. The error says what is malformed.
pub fn from_result_v2(result: &Bytes, method: &Method) -> Result<Response, String> {
    let response = match serde_json::from_slice(result) {
        Ok(described @ Value::Object(_)) if !described["statusCode"].is_null() => from_description(described)?,
        Ok(Value::String(text)) => Response::new(text.into()),
        _ => Response::new(result.clone()),
    };
    Ok(completed(response, method))
}

/// Reads a result in payload format 1.0, which is also that of a load balancer. `adjust` may change or refuse it first.
pub fn from_result_v1(
    result: &Bytes,
    method: &Method,
    adjust: impl FnOnce(&mut Value) -> Result<(), String>,
) -> Result<Response, String> {
    let described = serde_json::from_slice(result).ok().filter(Value::is_object);
    let mut described = described.ok_or("there must be an object with a statusCode")?;
    if !described["body"].is_string() && !described["body"].is_null() {
        return Err("body must be a string".into());
    }
    adjust(&mut described)?;
    let lists = described["multiValueHeaders"].take();
    let mut response = from_description(described)?;
    for (name, values) in lists.as_object().into_iter().flatten() {
        for value in values.as_array().ok_or("each of multiValueHeaders must be a list")? {
            let text = text_of(value.clone());
            if !response.headers().get_all(name).iter().any(|given| *given == text) {
                add(&mut response, name, value.clone())?;
            }
        }
    }
    Ok(completed(response, method))
}

fn completed(mut response: Response, method: &Method) -> Response {
    // Only a response with no body can have another length than its body's.
    if method != Method::HEAD || !response.body().is_empty() {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    response.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    response
}

fn from_description(mut result: Value) -> Result<Response, String> {
    let status = text_of(result["statusCode"].take()).parse::<StatusCode>().ok();
    let status = status.filter(|it| (200..600).contains(&it.as_u16())).ok_or("statusCode must be from 200 to 599")?;
    let body = text_of(result["body"].take());
    let mut response = Response::new(match &*text_of(result["isBase64Encoded"].take()) {
        "true" => STANDARD
            .decode(body.replace(['\r', '\n'], ""))
            .map_err(|_| "body must be base64, as isBase64Encoded says")?
            .into(),
        _ => body.into(),
    });
    *response.status_mut() = status;
    match result["headers"].take() {
        Value::Object(headers) => headers.into_iter().try_for_each(|(name, value)| add(&mut response, &name, value))?,
        Value::Null => {}
        _ => return Err("headers must be an object".into()),
    }
    match result["cookies"].take() {
        Value::Array(cookies) => cookies.into_iter().try_for_each(|it| add(&mut response, SET_COOKIE.as_str(), it))?,
        Value::Null => {}
        _ => return Err("cookies must be a list".into()),
    }
    Ok(response)
}

fn add(response: &mut Response, name: &str, value: Value) -> Result<(), String> {
    if value.is_null() { Ok(()) } else { add_header(response, name, &text_of(value)) }
}

/// Adds a header whose name and value come from a user.
pub fn add_header(response: &mut Response, name: &str, value: &str) -> Result<(), String> {
    let malformed = || format!("the header {name:.100} has a name or a value that HTTP can't carry");
    let name = HeaderName::try_from(name).map_err(|_| malformed())?;
    if SET_BY_THE_SERVER.contains(&name.as_str()) {
        return Ok(());
    }
    let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| malformed())?;
    response.headers_mut().try_append(name, value).map(drop).map_err(|_| "there are too many headers".into())
}

fn text_of(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
