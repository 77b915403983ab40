//! How the client commands reach a server. They read the variables that the AWS CLI reads, and never fall back to AWS.

mod endpoint;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use admin::api::{PREFIX, model::Operation};
use anyhow::{Context, Result};
use auth::Credentials;
use base::Timestamp;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use http_client::{self, Sender};
use hyper::{Method, Response, StatusCode, Uri};
use serde::de::DeserializeOwned;
use serde_json::Value;
use service::TIME;
use tokio::sync::Mutex;

pub use endpoint::{Endpoint, Route};

#[derive(clap::Args)]
#[command(next_help_heading = "Server (the key is AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)")]
pub struct Client {
    /// The server's address.
    #[arg(long, env = "AWS_ENDPOINT_URL", default_value = "http://127.0.0.1:9324", value_name = "URL")]
    endpoint_url: Uri,
    /// The region. By default it is AWS_DEFAULT_REGION, or else us-east-1.
    #[arg(long, env = "AWS_REGION")]
    region: Option<String>,
    /// Only the client of a server that is not ours has a key of its own.
    #[arg(skip)]
    other_key: Option<Credentials>,
    #[arg(skip)]
    connection: Mutex<Option<Sender>>,
    #[arg(skip)]
    server_time_ms: AtomicU64,
}

/// An error that the server answered with.
#[derive(Debug)]
pub struct ServerError {
    pub kind: String,
    message: String,
}

impl std::error::Error for ServerError {}

impl std::fmt::Display for ServerError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// The server has answered with this status, and with no error in JSON.
#[derive(Debug)]
pub struct NotJson(pub StatusCode);

impl std::error::Error for NotJson {}

impl std::fmt::Display for NotJson {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "the server answered {}. Is it a yukue server?", self.0)
    }
}

/// Returns the key in `YUKUE_{owner}_ACCESS_KEY_ID` and its like, or else a dummy one, which emulators take.
pub fn key_for_other_server(owner: &str) -> Credentials {
    let own = |name: &str| variable(&format!("YUKUE_{owner}_{name}"));
    Credentials {
        key_id: own("ACCESS_KEY_ID").unwrap_or("test".into()),
        secret: own("SECRET_ACCESS_KEY").unwrap_or("test".into()),
        token: own("SESSION_TOKEN"),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Client {
    pub fn of_other_server(endpoint_url: Uri, region: String, key: Credentials) -> Self {
        Self {
            endpoint_url,
            region: Some(region),
            other_key: Some(key),
            connection: Mutex::default(),
            server_time_ms: 0.into(),
        }
    }

    pub fn region(&self) -> String {
        self.region.clone().or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into())
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        if let Some(key) = &self.other_key {
            return Endpoint::new(&self.endpoint_url, self.region(), key.clone(), "Check the address");
        }
        // Without a key a request is still signed, since the signature is what names the region.
        let key = Credentials {
            key_id: variable("AWS_ACCESS_KEY_ID").unwrap_or("none".into()),
            secret: variable("AWS_SECRET_ACCESS_KEY").unwrap_or_default(),
            token: variable("AWS_SESSION_TOKEN"),
        };
        Endpoint::new(&self.endpoint_url, self.region(), key, "Start one with `yukue serve`, or set AWS_ENDPOINT_URL")
    }

    /// Calls an operation of the admin API, under `/_yukue/`.
    pub async fn call_admin<O: Operation>(&self, input: &O) -> Result<O::Output> {
        self.parse(&self.call_admin_for_bytes(input).await?)
    }

    pub async fn call_admin_for_bytes<O: Operation>(&self, input: &O) -> Result<Bytes> {
        self.send_to_admin(O::NAME, serde_json::to_vec(input)?.into()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, operation: &str, body: Bytes) -> Result<T> {
        self.parse(&self.send_to_admin(operation, body).await?)
    }

    async fn send_to_admin(&self, operation: &str, body: Bytes) -> Result<Bytes> {
        let path = &format!("{PREFIX}{operation}");
        self.exchange(Route { service: "yukue", method: &Method::POST, path, target: None }, body).await
    }

    /// Returns a client with a connection of its own, for calls beside one that takes long.
    pub fn with_new_connection(&self) -> Self {
        Self {
            endpoint_url: self.endpoint_url.clone(),
            region: self.region.clone(),
            other_key: self.other_key.clone(),
            connection: Mutex::default(),
            server_time_ms: AtomicU64::default(),
        }
    }

    /// Returns the server's time as of its last answer. Under `--dev`, its clock may have been moved.
    pub fn now(&self) -> Timestamp {
        Timestamp(self.server_time_ms.load(Relaxed))
    }

    /// Makes a call in AWS's JSON protocol.
    pub async fn call(&self, service: &str, target: &str, input: &Value) -> Result<Value> {
        let route = Route { service, method: &Method::POST, path: "/", target: Some(target) };
        self.parse(&self.exchange(route, input.to_string().into()).await?)
    }

    pub async fn get(&self, service: &str, path: &str) -> Result<Value> {
        self.parse(&self.exchange(Route { service, method: &Method::GET, path, target: None }, Bytes::new()).await?)
    }

    /// Connects at the first request, and again whenever the server has hung up.
    async fn exchange(&self, route: Route<'_>, body: Bytes) -> Result<Bytes> {
        let endpoint = self.endpoint()?;
        let mut kept = self.connection.lock().await;
        if let Some(sender) = &mut *kept
            && sender.ready().await.is_err()
        {
            *kept = None;
        }
        let mut sender = match kept.take() {
            Some(sender) => sender,
            None => http_client::start_http(endpoint.connect().await?).await?,
        };
        let request = endpoint.head(route)?.with_body(body)?.map(Full::new);
        let (head, body) = sender.send_request(request).await.with_context(|| endpoint.connection_lost())?.into_parts();
        let body = body.collect().await.with_context(|| endpoint.connection_lost())?.to_bytes();
        *kept = Some(sender);
        let time = head.headers.get(TIME).and_then(|time| time.to_str().ok()?.parse().ok());
        self.server_time_ms.fetch_max(time.unwrap_or(0), Relaxed);
        accepted(Response::from_parts(head, body))
    }

    fn parse<T: DeserializeOwned>(&self, output: &[u8]) -> Result<T> {
        let output = if output.is_empty() { b"{}" } else { output };
        serde_json::from_slice(output)
            .with_context(|| format!("cannot read the answer of {}. Is it this version of yukue?", self.endpoint_url))
    }
}

/// Returns the body of a 200, or else the error that the reply stands for.
pub fn accepted(reply: Response<Bytes>) -> Result<Bytes> {
    if reply.status() == StatusCode::OK {
        return Ok(reply.into_body());
    }
    let error: Value = serde_json::from_slice(reply.body()).map_err(|_| NotJson(reply.status()))?;
    let in_header = reply.headers().get("x-amzn-errortype").and_then(|kind| kind.to_str().ok());
    let kind = in_header.or(error["__type"].as_str()).unwrap_or_default().rsplit('#').next().unwrap_or_default();
    let message = error["message"].as_str().or(error["Message"].as_str()).unwrap_or(kind);
    Err(ServerError { kind: kind.into(), message: aws_protocol::with_hint_in(reply.headers(), message) }.into())
}
