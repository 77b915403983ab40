//! Makes one request to a URL that a user gave. It follows no redirect, and dials only an address that it has checked.

use std::{io, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Response, Uri, header::HOST, http::request::Builder};
use tokio::net::{TcpStream, lookup_host};

use crate::webhook_url::{check_address, host_header};

/// This says why a delivery failed.
pub enum Failure {
    /// Another attempt may work.
    Transient(String),
    Permanent(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Transient(error.to_string())
    }
}

/// `request` has the method and the headers. The reply's body is read only if `max_reply_bytes` is given.
pub async fn send(
    url: &Uri,
    request: Builder,
    body: Bytes,
    timeout: Duration,
    max_reply_bytes: Option<usize>,
) -> Result<Response<Bytes>, Failure> {
    // Only `path` supplies the slash that a URL may leave out before its query.
    let target = url.query().map_or_else(|| url.path().into(), |query| format!("{}?{query}", url.path()));
    let request = request.uri(target).header(HOST, host_header(url)).body(Full::from(body));
    let request = request.map_err(|error| Failure::Permanent(error.to_string()))?;
    let exchange = async {
        let addresses = Vec::from_iter(lookup_host(crate::host_and_port(url)).await?);
        addresses.iter().try_for_each(|address| check_address(address.ip())).map_err(Failure::Permanent)?;
        let stream = crate::secure(TcpStream::connect(&addresses[..]).await?, url).await?;
        let mut sender = crate::start_http(stream).await?;
        let (head, body) = sender.send_request(request).await.map_err(io::Error::other)?.into_parts();
        let body = match max_reply_bytes {
            Some(most) => Limited::new(body, most).collect().await.map_err(io::Error::other)?.to_bytes(),
            None => Bytes::new(),
        };
        Ok(Response::from_parts(head, body))
    };
    let timed_out = |_| Failure::Transient(format!("no answer within {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, exchange).await.map_err(timed_out)?
}
