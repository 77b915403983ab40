//! The Parameter Store of Systems Manager. A parameter is one row of the catalogue, with all its versions.
//!
//! - `api`: the wire types, and one function for each operation.
//! - `calls`: the authorized calls that the API and templates make.
//! - `definitions`: parameters as they are stored, with their rules.
//! - `resources`: the resource of templates.

mod api;
mod calls;
mod definitions;
pub mod resources;

use std::sync::Arc;

use base::Account;
use cluster::{Node, Table};
use secretsmanager::SecretsManager;
use service::{Definition, Service};

pub use calls::Resolved;
use definitions::Parameter;

pub static SERVICE: Definition = Definition {
    apis: &[api::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            let (node, secrets) = (services.node.clone(), services.get::<SecretsManager>().clone());
            services.add(Arc::new(ParameterStore { parameters: Table::open(&node, "parameters")?, node, secrets }));
            Ok(())
        })
    },
};

pub struct ParameterStore {
    node: Arc<Node>,
    secrets: Arc<SecretsManager>,
    parameters: Table<Parameter>,
}

impl ParameterStore {
    fn account(&self) -> &Account {
        &self.node.account
    }
}

impl Service for ParameterStore {}
