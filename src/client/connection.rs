//! One keep-alive connection, which signs what it sends.

use std::sync::Arc;

use access::{Credentials, sigv4::Signer};
use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response, Uri,
    client::conn::http1::{self, SendRequest},
    header::{CONTENT_TYPE, HOST},
    http::uri::Authority,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, rustls};

pub struct Connection {
    url: Uri,
    authority: Authority,
    region: String,
    key: Credentials,
    sender: Option<SendRequest<Full<Bytes>>>,
}

/// Where in the server a request goes.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub service: &'a str,
    pub method: &'a Method,
    pub path: &'a str,
    /// For AWS's JSON protocol.
    pub target: Option<&'a str>,
}

impl Connection {
    /// It connects when it is first used, and again whenever the server has hung up.
    pub fn new(url: &Uri, region: String, key: Credentials) -> Result<Self> {
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            "the server's address must start with http:// or https://, but is {url}"
        );
        let authority = url.authority().context("the server's address has no host")?.clone();
        Ok(Self { url: url.clone(), authority, region, key, sender: None })
    }

    pub async fn send(
        &mut self,
        Route { service, method, path, target }: Route<'_>,
        body: Bytes,
    ) -> Result<Response<Bytes>> {
        let mut request = Request::builder().method(method).uri(path).header(HOST, self.authority.as_str());
        if let Some(target) = target {
            request = request.header("x-amz-target", target).header(CONTENT_TYPE, "application/x-amz-json-1.0");
        }
        let request = Signer::new(&self.key, &self.region, service).sign(request.body(body)?)?.map(Full::new);
        let mut sender = match self.sender.take() {
            Some(mut sender) => {
                if sender.ready().await.is_ok() {
                    sender
                } else {
                    self.connect().await?
                }
            }
            None => self.connect().await?,
        };
        let exchange = async {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok::<_, hyper::Error>(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        let reply = exchange.await.with_context(|| format!("the connection to {} broke off", self.url))?;
        self.sender = Some(sender);
        Ok(reply)
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>> {
        let (url, host, is_secure) =
            (&self.url, self.authority.host().trim_matches(['[', ']']), self.url.scheme_str() == Some("https"));
        let stream =
            TcpStream::connect((host, self.authority.port_u16().unwrap_or(if is_secure { 443 } else { 80 }))).await;
        let stream = stream.map_err(|error| {
            anyhow!("no server answers at {url} ({error}). Start one with `yukue serve`, or set AWS_ENDPOINT_URL")
        })?;
        stream.set_nodelay(true)?;
        if !is_secure {
            return handshake(stream).await;
        }
        let secured = tls().connect(host.to_owned().try_into()?, stream).await;
        handshake(
            secured.with_context(|| format!("cannot set up TLS with {url}. For a private CA, set SSL_CERT_FILE"))?,
        )
        .await
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<SendRequest<Full<Bytes>>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn tls() -> &'static TlsConnector {
    static CONNECTOR: std::sync::LazyLock<TlsConnector> = std::sync::LazyLock::new(|| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[expect(deprecated, reason = "ring has no post-quantum ciphers, but unlike aws-lc it builds in seconds")]
        let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().expect("ring has the default versions");
        Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()
    });
    &CONNECTOR
}
