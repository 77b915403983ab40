//! Nodes reach each other by HTTP/2 inside TLS, on the port that clients use. Both ends prove that they have the
//! certificate which the store keeps.

use std::{collections::HashMap, convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, NeverError},
};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{Request, Response, body::Incoming, client::conn::http2::SendRequest, service::Service};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use storage::{Store, StoreError};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        RootCertStore,
        pki_types::{CertificateDer, PrivatePkcs8KeyDer},
        server::WebPkiClientVerifier,
    },
    server::TlsStream,
};
use tokio_util::sync::CancellationToken;

use crate::Member;

/// A link starts with this byte, with which neither HTTP nor TLS can start.
pub const FIRST_BYTE: u8 = 0;
/// A request to this path, followed by a node's id, asks that node to catch up with the store.
pub(crate) const REFRESH_PATH: &str = "/refresh/";
const NAME: &str = "node.yukue";
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
const PING_EVERY: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// One call can have this many bytes on their way. The connection has room for all, so a stalled call holds up no
/// other.
const CALL_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 1 << 30;
const HEADER_BYTES: u32 = 512 << 10;

type Failure = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Sender = SendRequest<Body>;
/// A handler answers the requests that another node sends.
pub type Handler = Box<dyn Fn(Request<Incoming>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

/// With a closure in the place of this type, the compiler could not prove that the connection is `Send`.
struct HandlerService(Handler);

impl Service<Request<Incoming>> for HandlerService {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = NeverError<BoxFuture<'static, Response<Body>>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        (self.0)(request).never_error()
    }
}

#[derive(Serialize, Deserialize)]
struct Identity {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

pub struct Link {
    /// This is a digest of what nodes must agree on. Nodes that differ fail the handshake.
    pub(crate) settings: String,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    /// The connections to other nodes are kept by address.
    open: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Sender>>>>>,
    closing: CancellationToken,
}

impl Link {
    pub(crate) async fn open(store: &dyn Store, settings: &str) -> Result<Self, StoreError> {
        let failed = |error: Failure| StoreError::Failed(format!("cannot set up the link between nodes: {error}"));
        let made = rcgen::generate_simple_self_signed([NAME.to_owned()]).map_err(|error| failed(error.into()))?;
        let fresh = Identity { certificate: made.cert.der().to_vec(), key: made.signing_key.serialize_der() };
        Self::with(crate::get_or_create(store, crate::LINK_KEY, fresh).await?, settings).map_err(failed)
    }

    fn with(Identity { certificate, key }: Identity, settings: &str) -> Result<Self, Failure> {
        let settings = hex::encode(&Sha256::new().chain_update(&key).chain_update(settings).finalize()[..16]);
        let (certificate, key) = (CertificateDer::from(certificate), PrivatePkcs8KeyDer::from(key));
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let server = tls::server().with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(roots.clone().into(), tls::cryptography()).build()?,
        );
        let mut server = server.with_single_cert(vec![certificate.clone()], key.clone_key().into())?;
        let mut client =
            tls::client().with_root_certificates(roots).with_client_auth_cert(vec![certificate], key.into())?;
        (server.alpn_protocols, client.alpn_protocols) = (vec![settings.clone().into()], vec![settings.clone().into()]);
        Ok(Self {
            settings,
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
            open: Mutex::default(),
            closing: CancellationToken::new(),
        })
    }

    /// Does the handshake on a connection that starts with [`FIRST_BYTE`].
    pub fn accept(&self, mut stream: TcpStream) -> BoxFuture<'_, io::Result<TlsStream<TcpStream>>> {
        Box::pin(async move {
            stream.read_u8().await?;
            timeout(DIAL_TIMEOUT, self.acceptor.accept(stream)).await?
        })
    }

    /// Serves until this node has handed its assignments over, and then until the calls under way have been answered.
    pub fn serve(&self, stream: TlsStream<TcpStream>, answer: Handler) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let mut connection = pin!(
                hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                    .timer(TokioTimer::new())
                    .keep_alive_interval(PING_EVERY)
                    .keep_alive_timeout(PING_TIMEOUT)
                    .initial_stream_window_size(CALL_WINDOW)
                    .initial_connection_window_size(CONNECTION_WINDOW)
                    .max_header_list_size(HEADER_BYTES)
                    .max_concurrent_streams(None)
                    .max_pending_accept_reset_streams(1 << 20)
                    .max_local_error_reset_streams(None)
                    .auto_date_header(false)
                    .serve_connection(TokioIo::new(stream), HandlerService(answer))
            );
            if self.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        })
    }

    pub(crate) fn close(&self) {
        self.closing.cancel();
    }

    /// Returns the connection to a node, and opens one if need be. Any failure is [`StoreError::Elsewhere`].
    pub fn connect<'a>(&'a self, member: &'a Member) -> BoxFuture<'a, Result<Sender, StoreError>> {
        Box::pin(async move {
            let slot = self.open.lock().entry(member.address.clone()).or_default().clone();
            let connect = async {
                let mut slot = slot.lock().await;
                if slot.as_ref().is_none_or(Sender::is_closed) {
                    *slot = self.dial(&member.address).await.ok();
                }
                slot.clone()
            };
            timeout(DIAL_TIMEOUT, connect).await.ok().flatten().ok_or(StoreError::Elsewhere)
        })
    }

    async fn dial(&self, address: &str) -> Result<Sender, Failure> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_u8(FIRST_BYTE).await?;
        let stream = self.connector.connect(NAME.try_into()?, stream).await?;
        let (sender, connection) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(CALL_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(HEADER_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    /// Tells whether a node answers. Its refusal of a path that names no node is answer enough.
    pub(crate) async fn reaches(&self, member: &Member) -> bool {
        let ask = async { send(self.connect(member).await?, request("/", full_body(Bytes::new()))).await };
        matches!(timeout(DIAL_TIMEOUT, ask).await, Ok(Ok(_)))
    }

    /// Asks a node to catch up with the store, and succeeds once it has.
    pub(crate) async fn request_refresh(&self, member: &Member) -> Result<(), StoreError> {
        let reply = send(
            self.connect(member).await?,
            request(&format!("{REFRESH_PATH}{}", member.id), full_body(Bytes::new())),
        )
        .await?;
        if reply.status().is_success() { Ok(()) } else { Err(StoreError::Elsewhere) }
    }
}

pub fn request(path: &str, body: Body) -> Request<Body> {
    Request::post(format!("https://{NAME}{path}")).body(body).expect("the path is ours")
}

pub fn full_body(bytes: impl Into<Bytes>) -> Body {
    boxed_body(Full::new(bytes.into()))
}

pub fn boxed_body(body: impl hyper::body::Body<Data = Bytes, Error: Into<Failure>> + Send + 'static) -> Body {
    body.map_err(io::Error::other).boxed_unsync()
}

/// Sends a request. It fails with [`StoreError::Elsewhere`] only if the other node has not begun to work on the
/// request.
pub fn send(mut sender: Sender, request: Request<Body>) -> BoxFuture<'static, Result<Response<Incoming>, StoreError>> {
    Box::pin(async move {
        sender.try_send_request(request).await.map_err(|mut error| match (error.take_message(), error.into_error()) {
            (None, error) if !crossed_with_shutdown(&error) => failure(error),
            _ => StoreError::Elsewhere,
        })
    })
}

/// A node that leaves sends a GOAWAY, which names the last request that it has accepted. Only later ones fail with it.
fn crossed_with_shutdown(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| cause.is_go_away() && cause.is_remote() && cause.reason() == Some(h2::Reason::NO_ERROR))
}

pub fn failure(error: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(format!("the link to another node broke: {error}"))
}
