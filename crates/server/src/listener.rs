//! Accepts connections, and serves HTTP on each.

use std::{collections::VecDeque, convert::Infallible, net::IpAddr, pin::pin, sync::Arc, time::Duration};

use auth::{Mode, Origin};
use cluster::link;
use futures_util::future::{BoxFuture, OptionFuture};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use service::Peer;

use crate::{
    Server, Tls,
    connection::Connection,
    direct,
    header_case::Spellings,
    tls::HANDSHAKE_TIME,
    unauthenticated::{Slot, Slots},
};

/// The listener pauses after a failed `accept`, which mostly means that no file descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// A connection may stay idle, take over a request's headers, or leave a reply unread for this long. That is longer
/// than SDKs keep idle connections.
pub const IDLE_TIME: Duration = Duration::from_secs(120);
/// A connection reads and keeps this much at once. A request's headers must fit.
const BUFFER_BYTES: usize = 128 << 10;
/// So many connections can wait, unread, for a place among those that have proven no key. The oldest is then closed.
const MAX_WAITING: usize = 8192;
const WAITING_TIME: Duration = Duration::from_secs(30);

/// An address at which the server answers.
pub struct Listener {
    pub listener: TcpListener,
    pub tls: Option<Tls>,
    /// Only this server's own functions use it, over loopback. That is as safe as TLS.
    pub is_inner: bool,
    /// Further connections wait in the network, so that descriptors are left for the store and for functions.
    pub max_connections: usize,
}

struct Accepted {
    stream: TcpStream,
    address: IpAddr,
    at: Instant,
    place: OwnedSemaphorePermit,
}

impl Listener {
    /// Serves until `stop`, and then until the requests under way have been answered.
    pub fn serve(self, server: Arc<Server>, stop: CancellationToken) -> BoxFuture<'static, ()> {
        Box::pin(self.accept_until(server, stop))
    }

    async fn accept_until(self, server: Arc<Server>, stop: CancellationToken) {
        let unauthenticated = Arc::<Slots>::default();
        let places = Arc::new(Semaphore::new(self.max_connections));
        // The waiting connections hold places too, and a new one must always find a place.
        let max_waiting = MAX_WAITING.min(self.max_connections / 2);
        let accept = async {
            let mut waiting = VecDeque::<Accepted>::new();
            for number in 0.. {
                let end = stop.child_token();
                let overdue_at = waiting.front().map(|oldest| oldest.at + WAITING_TIME);
                tokio::select! {
                    biased;
                    // The newest goes first, so that a new client does not wait for a flood that came before it.
                    slot = unauthenticated.admit(number, end.clone()), if !waiting.is_empty() => {
                        self.spawn(&server, waiting.pop_back().expect("one is waiting"), Some(slot), end);
                    }
                    accepted = self.next(&places) => match server.local.access.mode() {
                        Mode::Dev { .. } => self.spawn(&server, accepted, None, end),
                        Mode::Closed => {
                            waiting.push_back(accepted);
                            waiting.drain(..waiting.len().saturating_sub(max_waiting));
                        }
                    },
                    Some(()) = OptionFuture::from(overdue_at.map(tokio::time::sleep_until)) => drop(waiting.pop_front()),
                }
            }
        };
        stop.run_until_cancelled(accept).await;
        drop(self);
        server.local.restart.connections.close();
        server.local.restart.connections.wait().await;
    }

    fn spawn(&self, server: &Arc<Server>, accepted: Accepted, slot: Option<Slot>, end: CancellationToken) {
        let Accepted { stream, address, place, .. } = accepted;
        let (has_tls, tls) = (self.tls.is_some(), self.tls.clone());
        let is_secure = has_tls || self.is_inner || server.local.access.mode() != Mode::Closed && address.is_loopback();
        let peer =
            Peer::new(Origin { address: Some(address), is_secure }, has_tls, slot.map(|slot| Box::new(slot) as _));
        let client = Arc::new(Connection::new(peer, None));
        let (connections, server) = (&server.local.restart.connections, server.clone());
        connections.spawn(async move {
            let _place = place;
            if server.local.node.cluster.is_some() {
                let (mut first, timeout) = ([0], if has_tls { HANDSHAKE_TIME } else { IDLE_TIME });
                match end.run_until_cancelled(tokio::time::timeout(timeout, stream.peek(&mut first))).await {
                    Some(Ok(Ok(1))) if first == [link::FIRST_BYTE] => {
                        return Box::pin(server.serve_node(&client.peer, stream)).await;
                    }
                    Some(Ok(Ok(1))) => {}
                    _ => return,
                }
            }
            match tls {
                None => serve_http(&server, &client, stream, &end).await,
                Some(tls) => Box::pin(serve_tls(&server, &client, &tls, stream, &end)).await,
            }
            client.until_finished().await;
        });
    }

    async fn next(&self, places: &Arc<Semaphore>) -> Accepted {
        let place = places.clone().acquire_owned().await.expect("the semaphore is never closed");
        loop {
            match self.listener.accept().await {
                Ok((stream, address)) => {
                    let _ = stream.set_nodelay(true);
                    let _ = platform::net::set_send_timeout(&stream, IDLE_TIME);
                    return Accepted { stream, address: address.ip().to_canonical(), at: Instant::now(), place };
                }
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }
}

async fn serve_tls(
    server: &Arc<Server>,
    client: &Arc<Connection>,
    tls: &Tls,
    stream: TcpStream,
    end: &CancellationToken,
) {
    if let Some(Ok(stream)) = end.run_until_cancelled(tls.accept(stream)).await {
        serve_http(server, client, stream, end).await;
    }
}

async fn serve_http(
    server: &Arc<Server>,
    client: &Arc<Connection>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    end: &CancellationToken,
) {
    if let Some(stream) = direct::serve(server, client, stream, end).await {
        Box::pin(crate::repoll::repolling(serve_with_hyper(server, client, stream, end))).await;
    }
}

async fn serve_with_hyper(
    server: &Arc<Server>,
    client: &Arc<Connection>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    end: &CancellationToken,
) {
    let spellings = Spellings::default();
    let stream = tokio_util::io::InspectReader::new(stream, |bytes| spellings.note(bytes));
    let service = service_fn(|mut request: hyper::Request<_>| {
        spellings.add_to(request.headers_mut());
        async move { Ok::<_, Infallible>(server.answer_to_the_end(client, request).await) }
    });
    let mut http = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    if end.run_until_cancelled(http.as_mut()).await.is_none() && client.peer.is_authenticated() {
        http.as_mut().graceful_shutdown();
        let _ = http.await;
    }
}
