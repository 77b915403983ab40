//! Serves a connection without hyper, for as long as its requests are small, plain calls on queues or posts to APIs. Those
//! are most of a busy server's requests, and hyper's generality would be a fifth of their cost.
//!
//! This code refuses nothing. At the first request that is slow, large, malformed or for another service, hyper takes the
//! connection over for good, together with all that has been read of that request.

mod head;
mod idle;
mod reply;
mod stream;

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use futures_util::StreamExt;
use service::{RawCall, body::RequestBody};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{Server, connection::Connection, request::Direct};
use head::{Framing, Head};
use idle::IdleTimer;
pub use stream::Stream;

/// A request may have this size with its head, and may take this long to arrive.
const MAX_REQUEST_BYTES: usize = 64 << 10;
const ARRIVAL_TIME: Duration = Duration::from_millis(500);

/// Returns the stream if hyper is to go on with it, and `None` if the connection is over.
pub async fn serve<S: AsyncRead + AsyncWrite + Unpin>(
    server: &Server,
    connection: &Connection,
    stream: S,
    end: &CancellationToken,
) -> Option<Stream<S>> {
    let mut stream = Stream::new(stream);
    let mut head = Head::new();
    let idle = IdleTimer::default();
    let mut closing = idle.run_out_or(end);
    loop {
        if stream.unread().is_empty() {
            idle.restart();
            poll_fn(|cx| match stream.poll_fill(cx) {
                Poll::Pending => closing.poll_next_unpin(cx).map(|_| None),
                filled => filled,
            })
            .await?;
        }
        let mut deadline = None;
        let (head_bytes, body_bytes) = loop {
            match head.read(stream.unread()) {
                Framing::Plain { head_bytes, body_bytes } => break (head_bytes, body_bytes),
                Framing::Partial if fill_in_time(&mut stream, &mut deadline).await => {}
                _ => return Some(stream),
            }
        };
        let (request, signature) = (&head.request, head.signature());
        let Some((route, way)) = server.direct_way(request, &signature, head.has_all_headers()) else {
            return Some(stream);
        };
        while stream.unread().len() < head_bytes + body_bytes {
            if !fill_in_time(&mut stream, &mut deadline).await {
                return Some(stream);
            }
        }
        let body = stream.take(head_bytes..head_bytes + body_bytes);

        let id = cluster::new_id();
        let call = RawCall { services: &server.local, peer: &connection.peer, request, signature: &signature, id };
        let reply = match &way {
            Direct::Queues => {
                let mut answer = pin!(server.answer_direct(connection, &call, route, body));
                // A client that hangs up drops its call, so that a long poll takes no message for it.
                let reply = poll_fn(|cx| match answer.as_mut().poll(cx) {
                    Poll::Pending => stream.poll_hang_up(cx).map(|()| None),
                    answered => answered.map(Some),
                });
                reply.await?
            }
            Direct::Site(services) => {
                let call = RawCall { services, ..call };
                let reply = server.answer_site(call, route, RequestBody::Whole(body)).await;
                server.requests.count(route, reply.status());
                reply::without_framing(reply)
            }
        };
        let is_last = end.is_cancelled();
        let mut unsent = reply::Unsent::new(server.local.budget.unread.track(reply), is_last)?;
        if let Direct::Queues = way {
            server.common_headers(route, id, |name, value| unsent.add_header(name, value));
        }
        drop(way);
        let mut writing = pin!(unsent.write(&mut stream));
        // A client that has proven no key can't keep its connection by not reading.
        poll_fn(|cx| match writing.as_mut().poll(cx) {
            Poll::Pending if !connection.peer.is_authenticated() => closing.poll_next_unpin(cx).map(|_| None),
            written => written.map(Result::ok),
        })
        .await
        .filter(|()| !is_last)?;
    }
}

/// Reads more of a request that has begun, and tells whether that came before the request's deadline.
async fn fill_in_time(stream: &mut Stream<impl AsyncRead + Unpin>, deadline: &mut Option<Instant>) -> bool {
    let deadline = *deadline.get_or_insert_with(|| Instant::now() + ARRIVAL_TIME);
    stream.unread().len() < MAX_REQUEST_BYTES
        && Instant::now() < deadline
        && matches!(Box::pin(timeout_at(deadline, poll_fn(|cx| stream.poll_fill(cx)))).await, Ok(Some(())))
}
