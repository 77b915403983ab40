//! Lambda: functions, the processes that run them, and what feeds them.
//!
//! - `api`: the wire protocol.
//! - `calls`: the typed operations.
//! - `definitions`: functions and mappings as they are stored, and the rules for changing them, with no I/O.
//! - `resources`: the template resources.
//! - `workers`: event source mappings, asynchronous calls, and the processes that run handlers.

mod api;
mod calls;
pub mod definitions;
mod options;
pub mod resources;
mod workers;

use std::{
    collections::HashSet,
    path::Path,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use base::Result;
use broker::Broker;
use cluster::{Node, Table};
use delivery::{Engine, Tasks};
use service::{Core, Definition, Recorder, Service};
use tokio::sync::RwLock;

pub use api::model;
use calls::UrlIndex;
pub use calls::{ASYNCHRONOUS_PAYLOAD_BYTES, Invocation, Replay, ReplayResult, Resource, lacks_permission};
use definitions::{Function, Mapping};
use logs::Logs;
pub use options::{Debugged, Options};
pub use runtime::{Finished, Outcome, PAYLOAD_BYTES, Problem};
pub use workers::{
    BatchFailure, BatchItems, BatchResult, LayerFolder, MAX_ZIP_BYTES, Meter, MeterScope, Record, failure_of, zip_of,
};
use workers::{Host, Pools};

pub static SERVICE: Definition = Definition {
    apis: &[api::API, api::url::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            let (logs, options) = (services.get::<Logs>().clone(), services.get::<Options>().clone());
            services.add(Lambda::start(services, services.get::<Engine>().clone(), logs, options).await?);
            Ok(())
        })
    },
};

pub struct Lambda {
    node: Arc<Node>,
    broker: Arc<Broker>,
    functions: Table<Function>,
    mappings: Table<Mapping>,
    urls: Arc<UrlIndex>,
    host: Arc<Host>,
    pools: Pools,
    /// A change that gives a function a layer holds this for reading, so that the layer's code is not removed meanwhile.
    layer_use: RwLock<()>,
    engine: Arc<Engine>,
    recorder: Arc<Recorder>,
    /// These are the consumers, and the running invocations.
    tasks: Tasks,
    /// A stop lets running handlers finish for this long. What it cuts off returns, and has spent no attempt.
    pub stop_timeout: Duration,
}

impl Lambda {
    /// Loads the definitions and starts their consumers.
    async fn start(core: &Core, engine: Arc<Engine>, logs: Arc<Logs>, options: Arc<Options>) -> Result<Arc<Self>> {
        let Core { node, broker, access, recorder, .. } = core.clone();
        let urls = Arc::<UrlIndex>::default();
        let observed = urls.clone();
        let observer = move |old: Option<&_>, new: Option<&_>| observed.update(old, new);
        let functions = Table::<Function>::open_observed(&node, "functions", Box::new(observer))?;
        let mappings = Table::open(&node, "mappings")?;
        let stop_timeout = options.stop_timeout;
        let host = Host::open(node.clone(), access, logs, options)?;
        let mut uploads = HashSet::from_iter(functions.list("").iter().flat_map(|function| function.uploads()));
        uploads.extend(host.layers.list("").iter().flat_map(|it| it.versions.values()).map(|it| it.code.upload));
        host.code.keep_only(uploads).await?;
        let started = Arc::new(Self {
            tasks: Tasks::new(&node),
            node,
            broker,
            functions,
            mappings,
            urls,
            pools: Pools::new(host.clone()),
            host,
            layer_use: RwLock::default(),
            engine,
            recorder,
            stop_timeout,
        });
        started.update_pools();
        started.engine.connect_functions(Arc::downgrade(&started) as Weak<Self>);
        started.tasks.spawn_loop(started.clone().supervise());
        Ok(started)
    }

    /// Returns the syntax error that the runtime's interpreter finds in a source file, without running the file.
    pub async fn syntax_error(&self, runtime: &definitions::Runtime, file: &Path) -> Option<String> {
        self.host.machine.syntax_error(runtime.name(), file).await
    }

    pub fn is_empty(&self) -> bool {
        self.functions.count() == 0
    }
}

#[async_trait]
impl Service for Lambda {
    /// Takes no more work from queues, and waits for what is running.
    async fn drain(&self) {
        self.tasks.drain(self.stop_timeout).await;
    }

    /// Ends every process, busy or idle. If that were left to tokio's shutdown, a process could lose its
    /// connection first and exit, and then what it has started could no longer be found.
    async fn abandon(&self) {
        self.tasks.abandon();
        self.drain().await;
        self.pools.clear();
        self.host.machine.wait_for_endings().await;
    }
}
