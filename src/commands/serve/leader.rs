//! The services beside SQS. One node runs them at a time, and starts them as a server does after a crash.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use cluster::{LEADER, Lease};
use server::Server;
use service::Services;
use tokio_util::sync::CancellationToken;

use super::watch::Watch;
use crate::project::StackOptions;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The tries take longer than a lease, so that only a fault of this node counts.
const TRIES: usize = 5;

pub struct Leader {
    pub server: Arc<Server>,
    pub lambda: Arc<lambda::Options>,
    pub providers: Arc<external::Providers>,
    pub log_space: logs::LogSpace,
    pub template: Option<(PathBuf, StackOptions)>,
    /// This is cancelled when a stop is to wait for no handler.
    pub stop_now: CancellationToken,
}

impl Leader {
    /// Starts the services, and lets the server use them.
    pub async fn start(&self, lease: &Arc<Lease>) -> Result<Arc<Services>> {
        let mut services = Services::new(self.server.local.during(lease));
        services.provide(self.lambda.clone());
        services.provide(self.providers.clone());
        services.provide(Arc::new(self.log_space));
        for definition in self.server.local.definitions {
            (definition.start)(&mut services).await?;
        }
        let services = Arc::new(services);
        self.server.set_leader_services(Some(services.clone()));
        Ok(services)
    }

    /// Under `--dev` it goes on watching, until the lease ends. Only at the first start does a failure end the server.
    pub async fn deploy(&self, services: &Arc<Services>, is_first_start: bool) -> Result<()> {
        let Some((path, stack_options)) = self.template.clone() else { return Ok(()) };
        let mut watch = Watch::new(services.clone(), path, stack_options);
        match watch.deploy().await {
            Err(error) if is_first_start => return Err(error),
            Err(error) => tracing::error!("cannot deploy the template: {error:#}"),
            Ok(()) => {}
        }
        if services.access.is_dev() {
            services.node.spawn(watch.keep_watching());
        }
        Ok(())
    }

    /// Runs the services whenever this node is the leader, until it is to `resign`. Cancels `ready` once they run.
    /// After an error the node must leave, as the cluster would keep it the leader.
    pub async fn keep_running(&self, resign: &CancellationToken, ready: &CancellationToken) -> Result<()> {
        let mut failures = 0;
        while let Some(lease) = resign.run_until_cancelled(self.server.local.node.next_lease(LEADER)).await {
            let outcome = self.run_services(&lease, resign, ready).await;
            failures = if outcome.is_err() && lease.check().is_ok() { failures + 1 } else { 0 };
            self.server.local.node.release(&lease);
            match outcome {
                Err(error) if failures == TRIES || !ready.is_cancelled() => return Err(error),
                Err(error) => tracing::error!("cannot start the leader's services: {error:#}"),
                Ok(()) => continue,
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
        Ok(())
    }

    async fn run_services(
        &self,
        lease: &Arc<Lease>,
        resign: &CancellationToken,
        ready: &CancellationToken,
    ) -> Result<()> {
        let services = self.start(lease).await?;
        let outcome = self.deploy(&services, !ready.is_cancelled()).await;
        if outcome.is_ok() {
            tracing::info!("this node is the leader");
            ready.cancel();
            resign.run_until_cancelled(lease.ended.cancelled()).await;
        }
        // If another node has the services already, waiting would run more handlers than a function may have.
        lease.ended.run_until_cancelled(self.stop_now.run_until_cancelled(services.drain())).await;
        self.server.set_leader_services(None);
        services.abandon().await;
        services.flush().await;
        outcome
    }
}
