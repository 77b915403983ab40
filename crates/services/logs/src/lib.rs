//! CloudWatch Logs: what functions print, in log groups.
//!
//! Lines are gathered in memory and appended to a journal within a second, so no invocation waits for them. A crash can
//! lose that last second. The lines that a rule delivers are written at once.
//!
//! - `api`: the operations, over JSON.
//! - `calls`: the authorized calls that the API, the console and templates share.
//! - `definitions`: a group's settings and events as they are stored, and filter patterns.
//! - `metrics`: the metrics that lines give.
//! - `resources`: log groups, metric filters and resource policies in templates.
//! - `workers`: the task that writes new lines and deletes old ones.

mod api;
mod calls;
mod definitions;
mod metrics;
mod resources;
mod workers;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use base::Name;
use cluster::{Node, Table};
use parking_lot::Mutex;
use service::{Definition, Recorder, Service};
use storage::StoreError;
use tokio::sync::Notify;
use uuid::Uuid;

pub use calls::{Page, Query};
pub use definitions::{Event, EventId, LogSpace, Pattern, Settings, Summary};
use definitions::{GroupKey, MetricFilter, ResourcePolicy, group, group::Group};

pub static SERVICE: Definition = Definition {
    apis: &[api::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            let space = **services.get::<LogSpace>();
            let logs = Logs::open(services.node.clone(), services.recorder.clone(), space).await?;
            services.get::<delivery::Engine>().connect_log_groups(Arc::downgrade(&logs) as Weak<Logs>);
            services.add(logs);
            Ok(())
        })
    },
};

pub struct Logs {
    node: Arc<Node>,
    groups: Mutex<BTreeMap<GroupKey, Arc<Mutex<Group>>>>,
    /// A group has a row here only if someone has created it or changed its settings.
    settings: Table<Settings>,
    filters: Table<MetricFilter>,
    policies: Table<ResourcePolicy>,
    parsed_filters: Arc<metrics::Filters>,
    recorder: Arc<Recorder>,
    /// This is notified when there are new lines to write.
    unwritten: Arc<Notify>,
    /// This is held while blobs are written.
    journal: tokio::sync::Mutex<workers::Journal>,
    space: LogSpace,
}

/// The log stream that one process's lines go to.
pub struct Stream {
    logs: Arc<Logs>,
    group: Arc<Mutex<Group>>,
    group_name: Name,
    name: String,
}

impl Stream {
    pub fn append(&self, invocation: Option<Uuid>, message: &str, summary: Option<Summary>) {
        self.store(invocation, message, summary);
        if let Err(why) = self.logs.record_metrics(&self.group_name, message) {
            self.store(invocation, &format!("yukue: the line above gives no metrics, because {why}."), None);
        }
    }

    fn store(&self, invocation: Option<Uuid>, message: &str, summary: Option<Summary>) {
        let event = Event { id: 0, timestamp_ms: 0, stream: &*self.name, invocation, message, summary };
        self.group.lock().append(self.logs.node.clock.steady(), event);
        self.logs.unwritten.notify_one();
    }
}

#[async_trait]
impl Service for Logs {
    async fn flush(&self) {
        Logs::flush(self).await;
    }
}

impl Logs {
    pub async fn open(node: Arc<Node>, recorder: Arc<Recorder>, space: LogSpace) -> Result<Arc<Self>, StoreError> {
        let blobs = node.store.blobs().list(group::PREFIX).await?;
        let settings = Table::open(&node, "log-groups")?;
        let parsed_filters = Arc::new(metrics::Filters::default());
        let observed = parsed_filters.clone();
        let logs = Arc::new(Self {
            filters: Table::open_observed(
                &node,
                "metric-filters",
                Box::new(move |old, new| observed.update(old, new)),
            )?,
            policies: Table::open(&node, "log-resource-policies")?,
            parsed_filters,
            recorder,
            node,
            groups: Mutex::default(),
            settings,
            unwritten: Arc::default(),
            journal: tokio::sync::Mutex::default(),
            space,
        });
        for ((key, first), size) in blobs.iter().filter_map(|(name, size)| Some((group::parse_blob(name)?, *size))) {
            logs.group(key).lock().restore(first, size as usize);
        }
        logs.restore_journal().await?;
        logs.finish_deletions().await?;
        tokio::spawn(workers::keep_writing(Arc::downgrade(&logs), logs.unwritten.clone()));
        Ok(logs)
    }

    pub fn stream(self: &Arc<Self>, region: &str, group: &str, name: &str) -> Stream {
        Stream {
            logs: self.clone(),
            group: self.group((region.into(), group.into())),
            group_name: Name::new(region, group),
            name: name.into(),
        }
    }

    fn group(&self, key: GroupKey) -> Arc<Mutex<Group>> {
        self.groups.lock().entry(key).or_default().clone()
    }
}
