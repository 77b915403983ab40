//! How the client commands reach a server. They read the variables that the AWS CLI reads, and never fall back to AWS.

use std::sync::OnceLock;

use access::{Credentials, sigv4::Signer};
use anyhow::{Context, Result, anyhow, bail, ensure};
use api::own::{Input, PREFIX};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, StatusCode, Uri, header::HOST};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(clap::Args)]
#[command(next_help_heading = "Server (the key is AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)")]
pub struct Client {
    /// The server's address.
    #[arg(long, env = "AWS_ENDPOINT_URL", default_value = "http://127.0.0.1:9324", value_name = "URL")]
    endpoint_url: Uri,
    /// By default AWS_DEFAULT_REGION, or else us-east-1.
    #[arg(long, env = "AWS_REGION")]
    region: Option<String>,
    #[arg(skip)]
    connections: OnceLock<legacy::Client<HttpConnector, Full<Bytes>>>,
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
        formatter.write_str(&self.message)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Client {
    pub fn region(&self) -> String {
        self.region.clone().or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into())
    }

    /// A call of our own API.
    pub async fn ask<T: DeserializeOwned>(&self, operation: &str, input: &Input) -> Result<T> {
        let output =
            self.send("yukue", Method::POST, &format!("{PREFIX}{operation}"), None, serde_json::to_vec(input)?).await?;
        serde_json::from_value(output).context("the server's answer is not what this version of yukue expects")
    }

    /// A call in AWS's JSON protocol.
    pub async fn call(&self, service: &str, target: &str, input: &Value) -> Result<Value> {
        self.send(service, Method::POST, "/", Some(target), input.to_string().into()).await
    }

    pub async fn get(&self, service: &str, path: &str) -> Result<Value> {
        self.send(service, Method::GET, path, None, Vec::new()).await
    }

    async fn send(
        &self,
        service: &str,
        method: Method,
        path: &str,
        target: Option<&str>,
        body: Vec<u8>,
    ) -> Result<Value> {
        let url = &self.endpoint_url;
        ensure!(url.scheme_str() == Some("http"), "the server's address must start with http://, but is {url}");
        let authority = url.authority().context("the server's address has no host")?;
        let request =
            Request::builder().method(method).uri(format!("http://{authority}{path}")).header(HOST, authority.as_str());
        let request = target.into_iter().fold(request, |request, target| request.header("x-amz-target", target));
        // Without a key the request is still signed, since the signature is what names the region.
        let key = Credentials {
            key_id: variable("AWS_ACCESS_KEY_ID").unwrap_or("none".into()),
            secret: variable("AWS_SECRET_ACCESS_KEY").unwrap_or_default(),
            token: variable("AWS_SESSION_TOKEN"),
        };
        let request = Signer::new(&key, &self.region(), service).sign(request.body(Bytes::from(body))?)?;

        let connections = self.connections.get_or_init(|| legacy::Client::builder(TokioExecutor::new()).build_http());
        let reply = connections.request(request.map(Full::new)).await.map_err(|error| match error.is_connect() {
            true => anyhow!("no server answers at {url}. Start one with `yukue serve`, or set AWS_ENDPOINT_URL"),
            false => anyhow!(error).context(format!("the connection to {url} broke off")),
        })?;
        let (reply, body) = reply.into_parts();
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
