//! A server's address, and the key with which to sign for it.

use anyhow::{Context, Result, anyhow, ensure};
use auth::{
    Credentials,
    sigv4::{Head, Signer},
};
use http_client::{self, Stream};
use hyper::{
    Method, Request, Uri,
    header::{CONTENT_TYPE, HOST},
    http::uri::Authority,
};
use tokio::net::TcpStream;

pub struct Endpoint {
    url: Uri,
    authority: Authority,
    region: String,
    key: Credentials,
    /// This says what to do if nothing answers.
    advice: &'static str,
}

/// Says which service and operation a request goes to.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub service: &'a str,
    pub method: &'a Method,
    pub path: &'a str,
    /// The `X-Amz-Target` header of AWS's JSON protocol.
    pub target: Option<&'a str>,
}

impl Endpoint {
    pub fn new(url: &Uri, region: String, key: Credentials, advice: &'static str) -> Result<Self> {
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            "the server's address must start with http:// or https://, but is {url}"
        );
        let authority = url.authority().context("the server's address has no host")?.clone();
        Ok(Self { url: url.clone(), authority, region, key, advice })
    }

    pub fn head(&self, Route { service, method, path, target }: Route) -> Result<Head> {
        let mut request = Request::builder().method(method).uri(path).header(HOST, self.authority.as_str());
        if let Some(target) = target {
            request = request.header("x-amz-target", target).header(CONTENT_TYPE, "application/x-amz-json-1.0");
        }
        Ok(Signer::new(&self.key, &self.region, service).head(request.body(())?)?)
    }

    pub async fn connect(&self) -> Result<Box<dyn Stream>> {
        let url = &self.url;
        let stream = TcpStream::connect(http_client::host_and_port(url))
            .await
            .map_err(|error| anyhow!("no server answers at {url} ({error}). {}", self.advice))?;
        http_client::secure(stream, url).await.with_context(|| format!("cannot talk to {url}"))
    }

    pub fn connection_lost(&self) -> String {
        format!("the connection to {} broke off", self.url)
    }
}
