//! Finds settings that silently lose or repeat messages, and signs that they already have.
//!
//! [`Snapshot::take`] gathers the facts, and [`Snapshot::findings`] checks them with no I/O.

mod alarms;
mod apis;
mod dead_letters;
mod deliveries;
mod disk;
mod feeders;
mod handlers;
mod mappings;
mod nodes;
mod queues;
mod streams;
mod templates;

use std::sync::Arc;

use auth::Caller;
use base::Timestamp;
use broker::Summary;
use cloudwatch::{Alarm, CloudWatch};
use delivery::Engine;
use lambda::{Lambda, definitions::Mapping};
use queue::QueueName;
use serde::{Deserialize, Serialize};
use service::Services;

pub use alarms::sees_dead_letters;
pub use handlers::load_handlers;
pub use templates::check_templates;

/// The state of a server, or of a template's resources, at one moment.
pub struct Snapshot {
    pub now: Timestamp,
    /// The queues are sorted by name.
    pub queues: Vec<Summary>,
    /// These are the mappings from queues, sorted by those.
    pub mappings: Vec<MappingStatus>,
    /// If the caller may not list mappings, `mappings` is empty even though a queue may have some.
    pub sees_mappings: bool,
    /// A running pipe takes the messages of each of these queues.
    piped: Vec<QueueName>,
    /// This is `None` if the caller may not list alarms.
    pub alarms: Option<Vec<Alarm>>,
    /// This has each queue that an alarm is about, with the index of that alarm, in order.
    watched: Vec<(QueueName, usize)>,
    /// Clients asked for these queues at these times, and were told that they don't exist.
    pub misses: Vec<(QueueName, Timestamp)>,
}

/// An event source mapping from a queue, and whether it can run.
pub struct MappingStatus {
    pub queue: QueueName,
    pub mapping: Arc<Mapping>,
    /// This is the function's timeout, or `None` if the function has been deleted.
    pub timeout_secs: Option<u32>,
    /// The mapping is on, and its function is there and may run.
    pub is_working: bool,
    /// This says which permission the function's role lacks, if any.
    pub missing_permission: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Messages are being lost or repeated, or will be.
    Serious,
    Warning,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    /// The code names the kind of problem, and never changes.
    pub code: String,
    /// A finding about a function, the cluster or the disk has no queue.
    pub queue: Option<QueueName>,
    pub problem: String,
    pub consequence: String,
    pub fix: String,
}

impl Finding {
    fn new<'a>(
        severity: Severity,
        code: &str,
        queue: impl Into<Option<&'a QueueName>>,
        [problem, consequence, fix]: [&str; 3],
    ) -> Self {
        Self {
            severity,
            code: code.into(),
            queue: queue.into().cloned(),
            problem: problem.into(),
            consequence: consequence.into(),
            fix: fix.into(),
        }
    }
}

/// Returns the findings for a running server, the serious ones first.
pub async fn findings(services: &Services, caller: &Caller) -> base::Result<Vec<Finding>> {
    // The findings would be wrong for a caller who may not see the mappings.
    let mappings = services.get::<Lambda>().list_mappings(caller, None)?;
    let mut findings = Snapshot::take(services, caller).await?.findings();
    let (backlogs, node) = (services.get::<Engine>().backlogs(caller).await.unwrap_or_default(), &services.node);
    findings.extend(backlogs.iter().filter_map(|it| deliveries::check_backlog(it, node.clock.now(), &node.account)));
    findings.extend(feeders::check(services, caller));
    findings.extend(streams::check(services, caller, &mappings));
    findings.extend(services.get::<apigateway::ApiGateway>().faults(caller).iter().map(apis::check));
    findings.extend(services.cluster(caller)?.iter().flat_map(nodes::check_cluster));
    findings.extend(services.node.store.disk().and_then(disk::check_disk));
    findings.sort_by_key(|finding| finding.severity);
    Ok(findings)
}

impl Snapshot {
    /// Gathers as much as the caller may see.
    pub async fn take(services: &Services, caller: &Caller) -> base::Result<Self> {
        let broker = &services.broker;
        let functions = services.get::<Lambda>();
        let cloudwatch = services.get::<CloudWatch>();
        let now = services.node.clock.now();
        let status = |mapping: Arc<Mapping>| {
            let target = functions.mapped(&mapping);
            let missing_permission = functions.missing_permission(&mapping.function, &mapping.source);
            let may_run = target.as_ref().is_some_and(|target| target.function.reserved_concurrency != Some(0));
            let timeout_secs = target.map(|target| target.version.config.timeout_secs);
            Some(MappingStatus {
                queue: mapping.source.queue()?.clone(),
                timeout_secs,
                is_working: mapping.enabled && may_run && missing_permission.is_none(),
                missing_permission,
                mapping,
            })
        };
        let sees_mappings = caller.may("lambda:ListEventSourceMappings", &"*");
        let listed = sees_mappings.then(|| functions.list_mappings(caller, None));
        let mappings = listed.transpose()?.into_iter().flatten().filter_map(status).collect();
        let alarms =
            caller.may("cloudwatch:DescribeAlarms", &"*").then(|| cloudwatch.list_alarms(caller, None)).transpose()?;
        let queues = broker.summaries(caller).await?;
        Ok(Self {
            now,
            queues,
            mappings,
            sees_mappings,
            piped: services.get::<pipes::Pipes>().consumed_queues(),
            alarms,
            watched: Vec::new(),
            misses: broker.misses(caller).await?,
        }
        .sorted())
    }

    fn sorted(mut self) -> Self {
        self.queues.sort_by(|a, b| a.name.cmp(&b.name));
        self.mappings.sort_by(|a, b| a.queue.cmp(&b.queue));
        for (index, alarm) in self.alarms.iter().flatten().enumerate() {
            self.watched
                .extend(alarm.definition.metrics().iter().filter_map(|it| Some((it.subject.as_queue()?, index))));
        }
        self.watched.sort();
        self.watched.dedup();
        self
    }

    /// Returns the findings, the serious ones first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for queue in &self.queues {
            if queue.name.is_undelivered() {
                findings.extend(deliveries::check_undelivered(queue, self.now));
                continue;
            }
            findings.extend(queues::check(self, queue));
            findings.extend(dead_letters::check_source(self, queue));
            findings.extend(dead_letters::check_target(self, queue));
            findings.extend(alarms::check(self, queue));
        }
        findings.extend(self.mappings.iter().flat_map(|status| mappings::check(self, status)));
        findings.extend(queues::check_regions(self));
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    pub fn queue(&self, name: &QueueName) -> Option<&Summary> {
        self.queues.binary_search_by(|queue| queue.name.cmp(name)).ok().map(|at| &self.queues[at])
    }

    pub fn mappings_of<'a>(&'a self, queue: &'a QueueName) -> impl Iterator<Item = &'a MappingStatus> {
        let first = self.mappings.partition_point(|status| status.queue < *queue);
        self.mappings[first..].iter().take_while(move |status| status.queue == *queue)
    }

    pub fn alarms_on<'a>(&'a self, queue: &QueueName) -> impl Iterator<Item = &'a Alarm> + use<'a> {
        let first = self.watched.partition_point(|(other, _)| other < queue);
        let end = self.watched.partition_point(|(other, _)| other <= queue);
        self.watched[first..end].iter().map(|&(_, index)| &self.alarms.as_deref().unwrap_or_default()[index])
    }

    /// Tells whether a mapping or a pipe takes a queue's messages, or a client has lately asked for some.
    pub fn is_consumed(&self, queue: &Summary) -> bool {
        let polled = queue.stats.last_receive_at.is_some_and(|at| self.now.since(at) < queues::UNCONSUMED_AFTER);
        let mut mappings = self.mappings_of(&queue.name);
        polled || self.piped.contains(&queue.name) || mappings.any(|status| status.is_working)
    }

    /// Tells whether messages wait in a queue, and it is certain that nothing consumes them.
    pub fn has_unconsumed_backlog(&self, queue: &Summary) -> bool {
        self.sees_mappings && queue.stats.counts.visible > 0 && !self.is_consumed(queue)
    }
}
