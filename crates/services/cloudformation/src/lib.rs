//! CloudFormation: a template becomes a plan, and the plan becomes calls on the other services.
//!
//! A deploy is an [`Operation`](definitions::Operation) in its stack's record, so it goes on after a restart.
//!
//! - `api`: the operations, over Query, and the address at which custom resources answer.
//! - `calls`: the authorized calls of the API and of `yukue deploy`, which plan and start operations.
//! - `definitions`: stacks, change sets and events as they are stored.
//! - `design`: turns a template into its resources. Each service builds its own, through [`service::resource`].
//! - `plan`: works out the steps from a stack's record to a design.
//! - `records`: reads and writes stacks and their files.
//! - `resources`: custom resources.
//! - `workers`: carries operations out.

mod api;
mod calls;
mod definitions;
mod design;
mod plan;
mod records;
mod resources;
mod workers;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use base::{Name, Result};
use cluster::Table;
use parking_lot::Mutex;
use service::{Definition, Service, Services};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use calls::{Deployment, StackStatus};
pub use definitions::{Change, DROP_MESSAGES, Source, Summary, Verb};
use definitions::{ChangeSet, StoredStack};
pub use design::Design;
use records::Holdings;
use resources::Answers;
use workers::Progress;

pub static SERVICE: Definition = Definition {
    apis: &[api::API, api::answers::API, api::ecr::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            services.provide(Arc::new(Answers::default()));
            services.add(CloudFormation::start(services.clone())?);
            Ok(())
        })
    },
};

/// So many templates are evaluated at a time, each on a thread of its own.
const MAX_DESIGNS: usize = 8;

pub struct CloudFormation {
    services: Services,
    stacks: Table<StoredStack>,
    /// These are the last stacks that were deleted, by their ARNs.
    deleted: Table<StoredStack>,
    change_sets: Table<ChangeSet>,
    holdings: Arc<Mutex<Holdings>>,
    /// Whoever plans or changes a stack holds its lock. An operation holds it until it ends.
    locks: Mutex<HashMap<Name, Weak<tokio::sync::Mutex<()>>>>,
    running: Mutex<HashMap<Name, Arc<Progress>>>,
    designs: Semaphore,
    stopping: CancellationToken,
}

#[async_trait]
impl Service for CloudFormation {
    /// Operations go on at the next start, so they must not take a handler that is cut off for one that has failed.
    async fn drain(&self) {
        self.stopping.cancel();
    }

    async fn abandon(&self) {
        self.stopping.cancel();
    }
}

impl CloudFormation {
    fn start(services: Services) -> Result<Arc<Self>> {
        let holdings = Arc::<Mutex<Holdings>>::default();
        let (observed, definitions) = (holdings.clone(), services.definitions);
        let observer = move |old: Option<&_>, new: Option<&_>| observed.lock().update(definitions, old, new);
        let started = Arc::new(Self {
            stacks: Table::open_observed(&services.node, "stacks", Box::new(observer))?,
            deleted: Table::open(&services.node, "deleted-stacks")?,
            change_sets: Table::open(&services.node, "change-sets")?,
            holdings,
            locks: Mutex::default(),
            running: Mutex::default(),
            designs: Semaphore::new(MAX_DESIGNS),
            stopping: CancellationToken::new(),
            services,
        });
        started.resume_operations();
        Ok(started)
    }

    /// Returns once a deploy has called a custom resource's handler, which can answer only if the server takes requests.
    pub async fn until_a_handler_must_answer(&self) {
        self.services.get::<Answers>().is_awaited.cancelled().await;
    }
}
