//! `/health`, and LocalStack's health check for Compose files that wait for it.

use aws_protocol::{Reply, plain, respond};
use hyper::StatusCode;

use crate::Server;

impl Server {
    pub(crate) fn health(&self) -> Reply {
        if self.local.node.cluster.as_ref().is_some_and(|cluster| !cluster.is_serving()) {
            plain(
                StatusCode::SERVICE_UNAVAILABLE,
                "This node is starting, stopping, cut off from others, or cannot commit to PostgreSQL.\n",
            )
        } else if let Some(trouble) = self.local.broker.health_problem() {
            plain(StatusCode::SERVICE_UNAVAILABLE, trouble)
        } else {
            plain(StatusCode::OK, "ok\n")
        }
    }

    /// Fails as `/health` does.
    pub(crate) fn localstack_health(&self) -> Reply {
        let own = self.health();
        if own.status() != StatusCode::OK {
            return own;
        }
        // Scripts search the reply for text such as `"sqs": "running"`, so the spaces matter.
        let of_aws = self.registry.apis.iter().filter(|api| api.path_prefix.is_none());
        let mut entries = Vec::from_iter(of_aws.map(|api| format!(r#""{}": "running""#, api.name)));
        entries.sort();
        respond(StatusCode::OK, "application/json", format!(r#"{{"services": {{{}}}}}"#, entries.join(", ")))
    }
}
