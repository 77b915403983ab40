//! A server that provides one AWS service. It is dialled only because the operator has named it.

use std::{
    collections::HashMap,
    io,
    time::{Duration, Instant},
};

use auth::{Credentials, sigv4::Signer};
use aws_protocol::offload_if_large;
use base::{Error, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use http_client::Sender;
use hyper::{
    Request, Response, StatusCode, Uri,
    header::{CONTENT_TYPE, HOST, HeaderName, HeaderValue},
    http::request::Builder,
};
use parking_lot::Mutex;
use serde_json::Value;
use service::TARGET;
use tokio::{net::TcpStream, sync::Semaphore};

use crate::{KINESIS, KINESIS_API, TABLES_API};

/// Each request that we pass on has this header, so a provider that leads back to us is noticed.
pub const PASSED_ON: HeaderName = HeaderName::from_static("x-yukue-passed-on");
const MAX_CONNECTIONS: usize = 128;
const MAX_REPLY_BYTES: usize = 32 << 20;
const CALL_TIME: Duration = Duration::from_secs(60);
/// Servers close idle connections after as little as 5 seconds, and a request that meets such a close is lost.
const IDLE_TIME: Duration = Duration::from_secs(2);

pub struct Provider {
    /// A signature names the service by this.
    pub service: String,
    url: Uri,
    host: HeaderValue,
    key: Credentials,
    places: Semaphore,
    /// The connection that was used last is at the end.
    idle: Mutex<Vec<(Instant, Sender)>>,
    /// For each of our regions, this has the start of the provider's ARNs, up to the colon after its account.
    pub(crate) arn_starts: Mutex<HashMap<String, String>>,
}

impl Provider {
    /// The error says what is wrong with the URL.
    pub fn new(service: &str, url: &str, key: Credentials) -> Result<Self, &'static str> {
        let is_plain = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https")) && url.path() == "/" && url.query().is_none()
        };
        let url = url.parse().ok().filter(is_plain);
        let host = url.as_ref().and_then(Uri::authority).filter(|it| !it.as_str().contains('@'));
        let host = host.and_then(|it| it.as_str().try_into().ok());
        let (url, host) =
            url.zip(host).ok_or("its URL must have only a scheme, a host and a port, as in http://127.0.0.1:5000")?;
        let (places, idle, arn_starts) = (Semaphore::new(MAX_CONNECTIONS), Mutex::default(), Mutex::default());
        Ok(Self { service: service.into(), url, host, key, places, idle, arn_starts })
    }

    /// `request` has the method, the path and the headers. It is never sent twice, since it may not be idempotent.
    pub(crate) async fn send(&self, region: &str, request: Builder, body: Bytes) -> Result<Response<Bytes>> {
        let exchange = async {
            let _place = self.places.acquire().await;
            let request = request.header(HOST, &self.host).header(PASSED_ON, "1").body(());
            let signed = request.and_then(|it| Signer::new(&self.key, region, &self.service).head(it)?.with_body(body));
            let mut sender = self.connection().await?;
            let reply = sender.send_request(signed.map_err(io::Error::other)?.map(Full::new)).await;
            let (head, body) = reply.map_err(io::Error::other)?.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(io::Error::other)?.to_bytes();
            self.idle.lock().push((Instant::now(), sender));
            io::Result::Ok(Response::from_parts(head, body))
        };
        let outcome = tokio::time::timeout(CALL_TIME, exchange).await.unwrap_or_else(|late| Err(late.into()));
        outcome.map_err(|why| {
            if why.get_ref().is_some_and(|it| it.is::<LengthLimitError>()) {
                return Error::TooLarge(format!(
                    "The server for {} has a reply of over {MAX_REPLY_BYTES} bytes.",
                    self.service
                ));
            }
            Error::Unavailable(format!("The server for {} at {} does not answer: {why}.", self.service, self.url))
        })
    }

    async fn connection(&self) -> io::Result<Sender> {
        while let Some(mut sender) = self.take_idle() {
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        let stream = TcpStream::connect(http_client::host_and_port(&self.url)).await?;
        http_client::start_http(http_client::secure(stream, &self.url).await?).await
    }

    fn take_idle(&self) -> Option<Sender> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, _)| since.elapsed() < IDLE_TIME);
        idle.pop().map(|(_, sender)| sender)
    }

    /// Makes a call of our own about a table, or about a Kinesis stream.
    pub(crate) async fn call(&self, region: &str, operation: &str, input: Value) -> Result<Value> {
        let api = if self.service == KINESIS { KINESIS_API } else { TABLES_API };
        self.call_api(api, region, operation, input).await.map_err(|failure| failure.error)
    }

    pub(crate) async fn call_api(
        &self,
        api: &str,
        region: &str,
        operation: &str,
        input: Value,
    ) -> Result<Value, Failure> {
        let content_type = if api == KINESIS_API { "application/x-amz-json-1.1" } else { "application/x-amz-json-1.0" };
        let request =
            Request::post("/").header(TARGET, format!("{api}.{operation}")).header(CONTENT_TYPE, content_type);
        let reply = self.send(region, request, input.to_string().into()).await?;
        let output: Option<Value> = offload_if_large(reply.body(), || serde_json::from_slice(reply.body())).ok();
        let (status, error) = match output {
            Some(output) if reply.status() == StatusCode::OK => return Ok(output),
            None if reply.status() == StatusCode::OK && reply.body().is_empty() => return Ok(Value::Null),
            error => (reply.status(), error.unwrap_or_default()),
        };
        let code = error["__type"].as_str().and_then(|kind| kind.rsplit('#').next()).unwrap_or(status.as_str());
        let message = error["message"].as_str().or(error["Message"].as_str()).unwrap_or("It gives no reason.");
        let text = format!("The server for {} answers {operation} with {code:.100}: {message:.1000}", self.service);
        let error = match code {
            "ResourceNotFoundException" => Error::NotFound(text),
            _ if status.is_server_error() => Error::Unavailable(text),
            _ => Error::Invalid(text),
        };
        Err(Failure { code: code.into(), error })
    }
}

/// Why a call of our own has failed.
pub(crate) struct Failure {
    /// This is the provider's code. It is empty if there was no answer.
    pub code: String,
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: String::new(), error }
    }
}
