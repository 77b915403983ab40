//! Runs a server from its first request to its last, alone or in a cluster.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use cluster::{Cluster, LEADER, Owner};
use server::{Listener, Server};
use service::Services;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Sockets, leader::Leader};

/// A stop waits this long for clients that are slow to send a request or to read its reply.
const REQUEST_GRACE: Duration = Duration::from_secs(3);
/// After its handlers' time, a stop waits this long for them to be ended and for their logs to be stored.
const LEADER_GRACE: Duration = Duration::from_secs(10);
const QUIET_STOP: Duration = Duration::from_secs(1);
/// A node that is starting the leader's services checks this often whether it has lost them meanwhile.
const CHECK_EVERY: Duration = Duration::from_millis(200);

struct Serving {
    server: Arc<Server>,
    stop: CancellationToken,
    listeners: JoinSet<()>,
}

impl Serving {
    fn open(server: &Arc<Server>, listeners: Vec<Listener>) -> Self {
        let stop = CancellationToken::new();
        let listeners = listeners.into_iter().map(|listener| listener.serve(server.clone(), stop.clone())).collect();
        Self { server: server.clone(), stop, listeners }
    }

    async fn close(self) {
        self.stop.cancel();
        self.server.local.broker.end_polls();
        let _ = timeout(REQUEST_GRACE, self.listeners.join_all()).await;
        let _ = timeout(REQUEST_GRACE, self.server.local.broker.flush()).await;
    }
}

/// A stop that takes a while says why, and how to end it at once.
async fn until_second_signal(sockets: &mut Sockets) {
    if timeout(QUIET_STOP, sockets.until_stop_signal()).await.is_err() {
        tracing::info!(
            "waiting for running handlers. Another SIGTERM or Ctrl-C cuts them off, at no cost to their messages"
        );
        sockets.until_stop_signal().await;
    }
}

/// Greets once `deploying` is done. Returns the sockets if the server is to start again.
pub async fn alone(
    server: &Arc<Server>,
    services: Arc<Services>,
    listeners: Vec<Listener>,
    mut sockets: Sockets,
    deploying: impl Future<Output = Result<()>>,
    greet: impl FnOnce() -> Result<()>,
) -> Result<Option<Sockets>> {
    let serving = Serving::open(server, listeners);
    let starting = async {
        deploying.await?;
        greet()?;
        services.restart.requested.cancelled().await;
        anyhow::Ok(())
    };
    let (is_stopping, outcome) = tokio::select! {
        biased;
        outcome = starting => (outcome.is_err(), outcome),
        () = sockets.until_stop_signal() => (true, Ok(())),
    };
    if is_stopping {
        tokio::select! {
            () = services.drain() => {}
            () = until_second_signal(&mut sockets) => {}
        }
    }
    serving.close().await;
    if is_stopping {
        services.flush().await;
    }
    services.abandon().await;
    // The store's files are closed only when the services are gone.
    server.set_leader_services(None);
    outcome.map(|()| (!is_stopping).then_some(sockets))
}

pub async fn in_cluster(
    cluster: &Cluster,
    leader: &Leader,
    listeners: Vec<Listener>,
    mut sockets: Sockets,
    greet: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let serving = Serving::open(&leader.server, listeners);
    let resign = CancellationToken::new();
    let ready = CancellationToken::new();
    let mut leading = pin!(leader.keep_running(&resign, &ready));
    let running = async {
        cluster.start_serving().await;
        while matches!(cluster.owner(LEADER), Owner::Me) && timeout(CHECK_EVERY, ready.cancelled()).await.is_err() {}
        ready.cancel();
        greet()?;
        sockets.until_stop_signal().await;
        anyhow::Ok(())
    };
    let outcome = tokio::select! {
        failure = &mut leading => failure,
        outcome = running => {
            resign.cancel();
            let hurrying = async {
                until_second_signal(&mut sockets).await;
                leader.stop_now.cancel();
                std::future::pending().await
            };
            tokio::select! {
                ended = timeout(leader.lambda.stop_timeout + LEADER_GRACE, leading) => outcome.and(ended.unwrap_or(Ok(()))),
                never = hurrying => never,
            }
        }
    };
    drop(sockets);
    // The node forwards what still arrives, until the others have its shards and know of it.
    cluster.hand_over().await;
    serving.close().await;
    cluster.leave().await;
    outcome
}
