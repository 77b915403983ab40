//! Follows an id across services: back to what caused it, and on to all that it led to.
//!
//! - `node`: what is known of one id.
//! - `status`: what became of it, in a word.
//! - `successes`: the records that are not stored yet.

mod node;
mod status;
mod successes;

use std::{collections::HashSet, sync::Weak};

use auth::Caller;
use base::{counted, described};
use broker::{Error, Result, Trace};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use queue::{EventSource, history::Origin};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Address, Engine, Route};
use node::Node;
pub(crate) use node::start_event;
pub use status::{Status, Verdict};
pub(crate) use successes::Successes;

const MAX_NODES: usize = 1100;
const MAX_DEPTH: usize = 32;

/// A service whose publishes, runs or actions have [event ids](Engine::new_event_id).
pub trait Producer: Send + Sync {
    /// Returns the ARN of the source that `is_it` recognizes, and where that delivers to.
    fn find(&self, is_it: &dyn Fn(&str) -> bool) -> Option<(String, Vec<Address>)>;

    /// Returns the routes of its sources that are switched on, if the caller may list those.
    fn routes(&self, _: &Caller) -> Vec<Route> {
        Vec::new()
    }
}

#[derive(Default)]
pub struct Producers(Mutex<Vec<(EventSource, Weak<dyn Producer>)>>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Message,
    /// An asynchronous call.
    Call,
    /// A publish that waits for one subscription.
    Notification,
    Publish,
    Run,
    AlarmAction,
    BucketEvent,
    BusEvent,
    /// An HTTP request to an API or a load balancer.
    Request,
    Invocation,
    StreamRecord,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tree {
    #[serde(flatten)]
    pub trace: Trace,
    pub kind: Kind,
    /// The ARN of its queue, function, topic, schedule or alarm, or a webhook's URL, if that is known.
    pub of: Option<String>,
    /// This is the worst of what became of it, and of all that the server sent on for it.
    pub status: Status,
    /// The nearest cause is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caused_by: Vec<Cause>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub led_to: Vec<Tree>,
    /// It led to this many more, which the caller may not see or which are beyond the size of a trace.
    pub left_out: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cause {
    pub kind: Kind,
    pub id: Uuid,
    pub of: Option<String>,
    /// An invocation with several messages has the size of its batch, and the first of their ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<(usize, Vec<Uuid>)>,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Message => ("Message", "in"),
            Self::Call => ("Asynchronous call", "of"),
            Self::Notification => ("Notification", "for"),
            Self::Publish => ("Publish", "to"),
            Self::Run => ("Run", "of"),
            Self::AlarmAction => ("Action", "of"),
            Self::BucketEvent => ("Event", "of"),
            Self::BusEvent => ("Event", "on"),
            Self::Request => ("Request", "to"),
            Self::Invocation => ("Invocation", "of"),
            Self::StreamRecord => ("Record", "of"),
        }
    }

    /// Names something of this kind, as in `Publish 1f2e… to topic news`.
    fn title(self, id: Uuid, of: Option<&str>) -> String {
        let (noun, preposition) = self.words();
        of.map_or_else(|| format!("{noun} {id}"), |of| format!("{noun} {id} {preposition} {}", described(of)))
    }
}

impl Tree {
    /// A message's events say where it is, so its title does not.
    pub fn title(&self) -> String {
        self.kind.title(self.trace.id, self.of.as_deref().filter(|_| self.kind != Kind::Message))
    }
}

impl Cause {
    pub fn title(&self) -> String {
        let title = self.kind.title(self.id, self.of.as_deref());
        match &self.batch {
            Some((size, _)) => format!("{title}, with {}", counted(*size, "message")),
            None => title,
        }
    }
}

impl Engine {
    pub fn connect_producer(&self, source: EventSource, producer: Weak<dyn Producer>) {
        self.producers.0.lock().push((source, producer));
    }

    /// Returns the routes of all producers that the caller may list.
    pub fn routes(&self, caller: &Caller) -> Vec<Route> {
        let mut producers = Vec::from_iter(self.producers.0.lock().iter().map(|(_, producer)| producer.clone()));
        // A service can produce events of several sources.
        producers.dedup_by(|a, b| Weak::ptr_eq(a, b));
        producers.iter().filter_map(Weak::upgrade).flat_map(|producer| producer.routes(caller)).collect()
    }

    /// Traces any id that a client was given.
    pub async fn trace(&self, caller: &Caller, id: Uuid) -> Result<Tree> {
        self.store_successes().await;
        self.tree_from(caller, self.node(caller, id).await?).await
    }

    /// Completes the trace of a message.
    pub async fn trace_from(&self, caller: &Caller, trace: Trace) -> Result<Tree> {
        self.store_successes().await;
        self.tree_from(caller, self.message_node(trace).await?).await
    }

    async fn tree_from(&self, caller: &Caller, mut root: Node) -> Result<Tree> {
        let caused_by = self.causes(caller, root.origin.take()).await?;
        Ok(Tree { caused_by, ..self.tree(caller, root, &mut HashSet::new(), 1).await? })
    }

    fn tree<'a>(
        &'a self,
        caller: &'a Caller,
        node: Node,
        seen: &'a mut HashSet<Uuid>,
        depth: usize,
    ) -> BoxFuture<'a, Result<Tree>> {
        Box::pin(async move {
            let Node { trace, kind, of, effects, mut is_complete, .. } = node;
            seen.insert(trace.id);
            let (mut led_to, mut left_out) = (Vec::new(), 0);
            for id in effects {
                if seen.len() >= MAX_NODES || depth == MAX_DEPTH {
                    left_out += 1;
                    is_complete = false;
                } else if seen.insert(id) {
                    match self.node(caller, id).await {
                        // An invocation that has sent nothing adds nothing to the events that name it.
                        Ok(Node { kind: Kind::Invocation, effects, .. }) if effects.is_empty() => {}
                        Ok(child) => led_to.push(self.tree(caller, child, seen, depth + 1).await?),
                        Err(Error::Refused(_)) => {}
                        Err(Error::Denied(_)) => left_out += 1,
                        Err(error) => return Err(error),
                    }
                }
            }
            let mut tree = Tree { trace, kind, of, status: Status::Unknown, caused_by: Vec::new(), led_to, left_out };
            tree.conclude(is_complete, self.records_successes());
            Ok(tree)
        })
    }

    async fn causes(&self, caller: &Caller, mut origin: Option<Origin>) -> Result<Vec<Cause>> {
        let mut causes = Vec::new();
        while let Some(Origin { parent, invocation }) = origin.take().filter(|_| causes.len() < MAX_DEPTH) {
            let (id, inherited) = match (parent, invocation) {
                (Some(parent), invocation) => (parent, invocation.filter(|_| self.node.keys.event(parent).is_some())),
                (None, Some(it)) => {
                    let batch = (it.batch_size > 1).then(|| (it.batch_size, it.inputs.clone()));
                    let of = Some(format!("function {}", it.function));
                    causes.push(Cause { kind: Kind::Invocation, id: it.request_id, of, batch });
                    if it.batch_size == 0 {
                        let record = self.broker.trace_record(it.request_id).await?;
                        origin = record.origin.clone().filter(|_| !record.is_of_invocation());
                        continue;
                    }
                    let (&[only], 1) = (&it.inputs[..], it.batch_size) else { break };
                    (only, None)
                }
                (None, None) => break,
            };
            match self.node(caller, id).await {
                Ok(node) => {
                    causes.push(Cause { kind: node.kind, id, of: node.of, batch: None });
                    origin = node.origin.or(Some(Origin { parent: None, invocation: inherited }));
                }
                Err(error @ Error::Unavailable(_)) => return Err(error),
                Err(_) => {
                    let kind = self.node.keys.event(id).map_or(Kind::Message, |event| event.source.into());
                    causes.push(Cause { kind, id, of: None, batch: None });
                }
            }
        }
        Ok(causes)
    }
}
