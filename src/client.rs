//! How the client commands reach a server. They read the variables that the AWS CLI reads, and never fall back to AWS.

use access::{Credentials, sigv4::Signer};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, StatusCode, Uri, client::conn::http1, header::HOST};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::terminal::printable;

#[derive(clap::Args)]
#[command(next_help_heading = "Server (the key is AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)")]
pub struct Client {
    /// The server's address.
    #[arg(long, env = "AWS_ENDPOINT_URL", default_value = "http://127.0.0.1:9324", value_name = "URL")]
    endpoint_url: Uri,
    /// By default AWS_DEFAULT_REGION, or else us-east-1.
    #[arg(long, env = "AWS_REGION")]
    region: Option<String>,
}

/// An error that the server answered with.
#[derive(Debug)]
pub struct Refused {
    pub kind: String,
    message: String,
}

impl std::error::Error for Refused {}

impl std::fmt::Display for Refused {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&printable(&self.message))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Client {
    /// A call in AWS's JSON protocol.
    pub async fn call(&self, service: &str, target: &str, input: &Value) -> Result<Value> {
        let request =
            Request::post("/").header("x-amz-target", target).header("content-type", "application/x-amz-json-1.1");
        self.send(service, request, input.to_string().into()).await
    }

    pub async fn get(&self, service: &str, path: &str) -> Result<Value> {
        self.send(service, Request::builder().method(Method::GET).uri(path), Bytes::new()).await
    }

    async fn send(&self, service: &str, request: hyper::http::request::Builder, body: Bytes) -> Result<Value> {
        let url = &self.endpoint_url;
        ensure!(url.scheme_str() == Some("http"), "the server's address must start with http://, but is {url}");
        let authority = url.authority().context("the server's address has no host")?;
        // Without a key the request is still signed, since the signature is what names the region.
        let key = Credentials {
            key_id: variable("AWS_ACCESS_KEY_ID").unwrap_or("none".into()),
            secret: variable("AWS_SECRET_ACCESS_KEY").unwrap_or_default(),
            token: variable("AWS_SESSION_TOKEN"),
        };
        let region = self.region.clone().or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into());
        let request = Signer::new(&key, &region, service).sign(request.header(HOST, authority.as_str()).body(body)?)?;

        let stream =
            TcpStream::connect((authority.host().trim_matches(['[', ']']), authority.port_u16().unwrap_or(80))).await;
        let stream = stream.map_err(|error| {
            anyhow!("no server answers at {url} ({error}). Start one with `yukue serve`, or set AWS_ENDPOINT_URL")
        })?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (reply, body) = sender.send_request(request.map(Full::new)).await?.into_parts();
        let Ok(output) = serde_json::from_slice::<Value>(&body.collect().await?.to_bytes()) else {
            bail!("{url} answered {} with something other than JSON. Is it a yukue server?", reply.status);
        };
        if reply.status == StatusCode::OK {
            return Ok(output);
        }
        let in_header = reply.headers.get("x-amzn-errortype").and_then(|kind| kind.to_str().ok());
        let kind = in_header.or(output["__type"].as_str()).unwrap_or_default().rsplit('#').next().unwrap_or_default();
        let message = output["message"].as_str().or(output["Message"].as_str()).unwrap_or(kind);
        Err(Refused { kind: kind.into(), message: message.into() }.into())
    }
}
