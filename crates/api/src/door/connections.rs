use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::Api;

/// After a failed `accept`, which mostly means that no file descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How long a connection may stay idle, or take over a request's headers. Longer than SDKs keep idle connections.
const HEAD_TIME: Duration = Duration::from_secs(120);

/// What a connection reads at once, and keeps. A request's headers must fit.
const BUFFER_BYTES: usize = 128 << 10;

/// Serves until `stop`, and then until the requests under way have been answered.
pub async fn serve(api: Arc<Api>, listener: TcpListener, stop: CancellationToken) {
    let connections = TaskTracker::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => drop(connections.spawn(converse(api.clone(), stream, stop.child_token()))),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// When the client hangs up, hyper drops the request's future. That is what ends a long poll whose client has gone.
async fn converse(api: Arc<Api>, stream: TcpStream, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let api = &api;
    let service = service_fn(|request| async move { Ok::<_, Infallible>(super::answer(api, request).await) });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
