//! Opens the client's side of an HTTP connection, with TLS where the URL asks for it.
//!
//! - `webhook`, `webhook_url`: requests to the URLs that users give, and the rules for those.

pub mod webhook;
pub mod webhook_url;

use std::{io, sync::Arc};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Uri, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, rustls};

pub type Sender = http1::SendRequest<Full<Bytes>>;

pub fn host_and_port(url: &Uri) -> (&str, u16) {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    (host, url.port_u16().unwrap_or(if is_secure(url) { 443 } else { 80 }))
}

fn is_secure(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Starts TLS, if `url` asks for that.
pub async fn secure(stream: TcpStream, url: &Uri) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    if !is_secure(url) {
        return Ok(Box::new(stream));
    }
    let host = host_and_port(url).0.to_owned().try_into().map_err(io::Error::other)?;
    let advice = "For a private CA, set AWS_CA_BUNDLE. A self-signed certificate also needs basicConstraints=CA:FALSE";
    let insecure = |error| io::Error::other(format!("cannot set up TLS ({error}). {advice}"));
    Ok(Box::new(tls().connect(host, stream).await.map_err(insecure)?))
}

/// The connection ends when the sender is dropped.
pub async fn start_http(stream: Box<dyn Stream>) -> io::Result<Sender> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

fn tls() -> &'static TlsConnector {
    static CONNECTOR: std::sync::LazyLock<TlsConnector> = std::sync::LazyLock::new(|| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let bundle = std::env::var_os("AWS_CA_BUNDLE").map(std::path::PathBuf::from);
        roots.add_parsable_certificates(rustls_native_certs::load_certs_from_paths(bundle.as_deref(), None).certs);
        Arc::new(tls::client().with_root_certificates(roots).with_no_client_auth()).into()
    });
    &CONNECTOR
}
