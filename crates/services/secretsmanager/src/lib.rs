//! Secrets Manager, without rotation and replication. A secret is one row of the catalogue, with all its versions.
//!
//! - `api`: the wire types, and one function for each operation.
//! - `calls`: the authorized calls that the API, Parameter Store and templates make.
//! - `definitions`: secrets as they are stored, with their rules.
//! - `resources`: the resources of templates.

mod api;
mod calls;
mod definitions;
pub mod resources;

use std::sync::Arc;

use base::Account;
use cluster::{Node, Table};
use service::{Definition, Service};

pub use calls::Reading;
use definitions::Secret;

pub static SERVICE: Definition = Definition {
    apis: &[api::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            let node = services.node.clone();
            // The server keeps its own keys under `secrets/`.
            let manager = Arc::new(SecretsManager { secrets: Table::open(&node, "managed-secrets")?, node });
            manager.node.spawn(manager.clone().sweep_hourly());
            services.add(manager);
            Ok(())
        })
    },
};

pub struct SecretsManager {
    node: Arc<Node>,
    secrets: Table<Secret>,
}

impl SecretsManager {
    fn account(&self) -> &Account {
        &self.node.account
    }
}

impl Service for SecretsManager {}
