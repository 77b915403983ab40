//! Makes one request to an API destination, with its connection's credentials. No failure quotes any of those.

use std::{sync::Arc, time::Duration};

use base::Timestamp;
use base64::{Engine, engine::general_purpose::STANDARD};
use delivery::HttpParameters;
use http_client::{
    webhook::{self, Failure},
    webhook_url,
};
use hyper::{
    HeaderMap, Request, Response, StatusCode, Uri,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
};
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::definitions::{
    ApiDestination, Connection,
    connection::{Credentials, Parameter, Scheme, TokenRequest},
};

/// AWS gives an endpoint this long.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TOKEN_REPLY_BYTES: usize = 64 << 10;
/// A token is renewed when it has less than this left.
const TOKEN_MARGIN: Duration = Duration::from_secs(60);
const NOT_IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// No parameter can set these, since they say where a request goes and where it ends.
const OWN_HEADERS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "expect", "user-agent"];

/// The OAuth token that an API destination was last given.
#[derive(Default)]
pub struct TokenCache(tokio::sync::Mutex<Option<Token>>);

struct Token {
    /// It counts only while the connection is as it was.
    connection: Arc<Connection>,
    authorization: String,
    renew_at: Option<Timestamp>,
}

/// A request that has failed, with the wait that its reply asks for.
pub struct Failed(pub Failure, pub Option<Duration>);

impl From<Failure> for Failed {
    fn from(failure: Failure) -> Self {
        Self(failure, None)
    }
}

fn pairs(parameters: &[Parameter]) -> impl Iterator<Item = (&str, &str)> {
    parameters.iter().map(|it| (&*it.key, &*it.value.0))
}

fn form<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn basic(Credentials { name, secret, .. }: &Credentials) -> String {
    format!("Basic {}", STANDARD.encode(format!("{name}:{}", secret.0)))
}

/// Each value fills one segment at most, so an event can't choose another host or path.
fn url(endpoint: &str, path_values: &[String], query: &str) -> Result<Uri, Failure> {
    let given = webhook_url::parse(endpoint).map_err(Failure::Permanent)?;
    if path_values.iter().any(|value| value == "." || value == "..") {
        return Err(Failure::Permanent("a path parameter is . or ..".into()));
    }
    if (0..given.path().matches('*').count()).any(|at| path_values.get(at).is_none_or(String::is_empty)) {
        return Err(Failure::Permanent("a path parameter is missing or empty".into()));
    }
    let fill =
        |path: String, value: &String| path.replacen('*', &utf8_percent_encode(value, NOT_IN_A_SEGMENT).to_string(), 1);
    let path = path_values.iter().fold(given.path().to_owned(), fill);
    let query = Vec::from_iter(given.query().into_iter().chain([query]).filter(|it| !it.is_empty())).join("&");
    let target = if query.is_empty() { path } else { format!("{path}?{query}") };
    let url = hyper::http::uri::Builder::from(given).path_and_query(target).build();
    url.map_err(|_| Failure::Permanent("its parameters make no valid URL".into()))
}

/// Of two headers with one name, the later counts.
fn headers<'a>(all: impl Iterator<Item = (&'a str, &'a str)>) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    for (name, value) in all.filter(|(name, _)| !OWN_HEADERS.contains(&&*name.to_ascii_lowercase())) {
        let valid = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, value) = valid.ok_or_else(|| Failure::Permanent(format!("the header {name} is not valid")))?;
        headers.insert(name, value);
    }
    headers.insert(header::USER_AGENT, HeaderValue::from_static("Amazon/EventBridge/ApiDestinations"));
    Ok(headers)
}

async fn send(
    method: &str,
    url: Uri,
    headers: HeaderMap,
    body: String,
    max_reply_bytes: Option<usize>,
) -> Result<Response<Bytes>, Failure> {
    let request = headers.iter().fold(Request::builder().method(method), |it, (name, value)| it.header(name, value));
    let body = if ["GET", "HEAD"].contains(&method) { Bytes::new() } else { body.into() };
    webhook::send(&url, request, body, TIMEOUT, max_reply_bytes).await
}

/// Asks for a token with the client credentials grant. Every failure invites another try.
async fn new_token(connection: &Arc<Connection>, request: &TokenRequest, now: Timestamp) -> Result<Token, Failure> {
    let TokenRequest { endpoint, method, parameters } = request;
    let has_grant = pairs(&parameters.body).chain(pairs(&parameters.query)).any(|(key, _)| key == "grant_type");
    let body = form(pairs(&parameters.body).chain((!has_grant).then_some(("grant_type", "client_credentials"))));
    let authorization = basic(&connection.credentials);
    let usual = [("content-type", "application/x-www-form-urlencoded"), ("authorization", &authorization)];
    let headers = headers(usual.into_iter().chain(pairs(&parameters.headers)))?;
    let url = url(endpoint, &[], &form(pairs(&parameters.query)))?;
    let reply = send(method, url, headers, body, Some(MAX_TOKEN_REPLY_BYTES)).await?;
    let answer: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    let Some(token) = answer["access_token"].as_str().filter(|_| reply.status().is_success()) else {
        return Err(Failure::Transient(format!(
            "its authorization endpoint answered {} and gave no token",
            reply.status()
        )));
    };
    let lifetime = answer["expires_in"].as_u64().map(|secs| Duration::from_secs(secs.min(u32::MAX.into())));
    let renew_at = lifetime.map(|lifetime| now + lifetime.saturating_sub(TOKEN_MARGIN));
    Ok(Token { connection: connection.clone(), authorization: format!("Bearer {token}"), renew_at })
}

impl TokenCache {
    /// Returns the name and the value of the header that has the credentials.
    async fn header<'a>(&self, connection: &'a Arc<Connection>, now: Timestamp) -> Result<(&'a str, String), Failure> {
        let credentials = &connection.credentials;
        let request = match &credentials.scheme {
            Scheme::Basic => return Ok(("authorization", basic(credentials))),
            Scheme::ApiKey => return Ok((&credentials.name, credentials.secret.0.clone())),
            Scheme::OAuth(request) => request,
        };
        let mut cached = self.0.lock().await;
        let is_good = |it: &Token| it.connection == *connection && it.renew_at.is_none_or(|at| now < at);
        let token = match cached.take().filter(is_good) {
            Some(token) => token,
            None => new_token(connection, request, now).await?,
        };
        Ok(("authorization", cached.insert(token).authorization.clone()))
    }
}

/// The connection's body parameters join a body that is a JSON object.
fn with_parameters(body: String, parameters: &[Parameter]) -> String {
    let object = (!parameters.is_empty()).then(|| serde_json::from_str::<IndexMap<String, Box<RawValue>>>(&body).ok());
    let Some(mut object) = object.flatten() else { return body };
    object.extend(pairs(parameters).map(|(key, value)| (key.into(), to_raw_value(value).expect("any text is JSON"))));
    serde_json::to_string(&object).expect("its members are JSON")
}

/// As on AWS, a connection's parameter wins over a target's of the same name.
pub async fn invoke(
    api: &ApiDestination,
    connection: &Arc<Connection>,
    tokens: &TokenCache,
    own: HttpParameters,
    body: String,
    now: Timestamp,
) -> Result<(), Failed> {
    let shared = &connection.parameters;
    let own_query = own.query.iter().map(|(key, value)| (&**key, &**value));
    let own_query = own_query.filter(|(key, _)| shared.query.iter().all(|it| it.key != *key));
    let url = url(&api.endpoint, &own.path, &form(own_query.chain(pairs(&shared.query))))?;
    let (name, credentials) = tokens.header(connection, now).await?;
    let mut all = vec![("content-type", "application/json; charset=utf-8")];
    all.extend(own.headers.iter().map(|(name, value)| (&**name, &**value)));
    all.extend(pairs(&shared.headers).chain([(name, &*credentials)]));
    let reply = send(&api.method, url, headers(all.into_iter())?, with_parameters(body, &shared.body), None).await?;

    let status = reply.status();
    if status.is_success() {
        return Ok(());
    }
    let is_unauthorized = [StatusCode::UNAUTHORIZED, StatusCode::PROXY_AUTHENTICATION_REQUIRED].contains(&status);
    if is_unauthorized {
        tokens.0.lock().await.take_if(|token| token.authorization == credentials);
    }
    let is_busy = [StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS].contains(&status) || status.is_server_error();
    let why = format!("it answered {status}");
    let asked_secs = reply.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse::<i32>().ok());
    // A negative wait asks for no further attempt.
    match asked_secs.map(u64::try_from).transpose() {
        Ok(secs) if is_unauthorized || is_busy => Err(Failed(Failure::Transient(why), secs.map(Duration::from_secs))),
        _ => Err(Failure::Permanent(why).into()),
    }
}
