//! Gathers what is known of one id: from its queue, from the trace logs, and from the id itself.

use std::time::Duration;

use auth::Caller;
use base::{Arn, Timestamp};
use broker::{CurrentState, Error, Result, Trace};
use futures_util::future::join_all;
use queue::{
    EventId, EventSource, QueueName, Refusal,
    history::{Event, EventKind, Origin, TraceRecord},
};
use uuid::Uuid;

use super::Kind;
use crate::{Address, Engine};

/// What an event sends arrives within this time of its start.
const DELIVERY_TIME: Duration = Duration::from_secs(5);
/// The steady times of two nodes differ by less than this.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

pub struct Node {
    pub trace: Trace,
    pub kind: Kind,
    pub of: Option<String>,
    pub origin: Option<Origin>,
    pub effects: Vec<Uuid>,
    /// This is false if a record of a failure may have been dropped since.
    pub is_complete: bool,
}

impl From<EventSource> for Kind {
    fn from(source: EventSource) -> Self {
        match source {
            EventSource::Topic => Self::Publish,
            EventSource::Schedule => Self::Run,
            EventSource::Alarm => Self::AlarmAction,
            EventSource::Bucket => Self::BucketEvent,
            EventSource::Bus => Self::BusEvent,
            EventSource::Api => Self::Request,
            EventSource::Stream => Self::StreamRecord,
        }
    }
}

pub fn start_event(source_arn: &str, at: Timestamp) -> Event {
    let kind = match Arn::parse(source_arn)
        .is_some_and(|arn| arn.service == "sns" || arn.resource.starts_with("event-bus/"))
    {
        true => EventKind::Published { topic: source_arn.into() },
        false => EventKind::Triggered { by: source_arn.into() },
    };
    Event { at, kind }
}

fn source_in(event: &Event) -> Option<&String> {
    match &event.kind {
        EventKind::Published { topic: arn } | EventKind::Triggered { by: arn } => Some(arn),
        _ => None,
    }
}

/// Returns the trace of something that is in no queue. Its summary is written once its status is known.
fn trace_of(id: Uuid, events: Vec<Event>) -> Trace {
    Trace { id, events, only_failed_with_its_batch: false, now: CurrentState::Over { summary: String::new() } }
}

impl Engine {
    pub(super) async fn node(&self, caller: &Caller, id: Uuid) -> Result<Node> {
        if let Some(event) = self.node.keys.event(id) {
            return self.event_node(caller, id, event).await;
        }
        match self.broker.trace(caller, id).await {
            Ok(trace) => self.message_node(trace).await,
            Err(Error::Refused(Refusal::NoSuchMessage)) => self.invocation_node(caller, id).await,
            Err(error) => Err(error),
        }
    }

    pub(super) async fn message_node(&self, mut trace: Trace) -> Result<Node> {
        let old_ids = trace.events.iter().filter_map(|event| match event.kind {
            EventKind::Redriven { old_id, .. } => Some(old_id),
            _ => None,
        });
        let mut record = TraceRecord::default();
        for id in Vec::from_iter(old_ids.chain([trace.id])) {
            let found = self.broker.trace_record(id).await?;
            // What caused a call is not the invocation that has the call's id.
            let origin = found.origin.clone().filter(|_| !found.is_of_invocation());
            record.add(TraceRecord { origin, ..found });
        }

        // The records repeat some of a history, since a message may have none.
        let (has_history, has_failure) =
            (!trace.events.is_empty(), trace.events.iter().any(|it| it.failure().is_some()));
        record.events.retain(|event| match event.kind {
            EventKind::Sent { .. } => !has_history,
            EventKind::GivenUp { .. } => !has_failure,
            _ => true,
        });
        record.events.sort_by_key(|event| event.at);
        // A dead letter's story starts with the failure for which it was sent.
        let sent_at = trace.events.first().map(|first| first.at);
        let is_reason = |it: &mut Event| matches!(it.kind, EventKind::GivenUp { .. }) && Some(it.at) <= sent_at;
        trace.events.splice(..0, record.events.extract_if(.., is_reason));
        trace.events.append(&mut record.events);
        let invocations = trace.events.iter().filter_map(|event| match &event.kind {
            EventKind::Succeeded { request_id, .. } => Some(*request_id),
            // That invocation was of the work that this message stands for, which is its cause and not its effect.
            EventKind::GivenUp { .. } => None,
            _ => Some(event.failure()?.invocation.as_ref()?.request_id),
        });
        record.effects.extend(invocations);

        let queue = trace.now.queue().cloned();
        let owner = queue.as_ref().and_then(|queue| self.owner_of(queue));
        if let CurrentState::Here { message, .. } = &mut trace.now {
            record.origin = Origin::new(message.parent, message.trace_header.as_deref()).or(record.origin);
            owner.iter().for_each(|owner| (owner.unwrap)(message));
        }
        let (kind, of) = match owner {
            Some(owner) => (owner.kind, Some(owner.to.shown(&self.node.account))),
            None => (Kind::Message, queue.filter(|it| !it.is_inbox()).map(|queue| queue.arn(&self.node.account))),
        };
        Ok(Node { trace, kind, of, origin: record.origin, effects: record.effects, is_complete: true })
    }

    async fn event_node(&self, caller: &Caller, id: Uuid, event: EventId) -> Result<Node> {
        let TraceRecord { mut events, mut effects, origin, .. } = self.broker.trace_record(id).await?;
        let (found, addresses) = self.source_of(event).unzip();
        events.splice(..0, found.map(|arn| start_event(&arn, self.wall(event.at))));
        let of = events.iter().filter_map(source_in).find(|arn| EventId::hash_of(arn) == event.source_hash).cloned();
        self.authorize_in(caller, of.as_deref().and_then(Arn::region_in))?;

        // Each record begins with the start, and a run that is published goes on under its own id.
        let (mut starts, mut rest): (Vec<_>, Vec<_>) = events.into_iter().partition(|event| source_in(event).is_some());
        let place = |it: &Event| (source_in(it) != of.as_ref(), matches!(it.kind, EventKind::Published { .. }));
        starts.sort_by_cached_key(|event| (place(event), source_in(event).cloned()));
        starts.dedup_by(|a, b| a.kind == b.kind);
        rest.retain(|event| !matches!(event.kind, EventKind::Queued { id: queued, .. } if queued == id));
        rest.sort_by_key(|event| event.at);
        starts.append(&mut rest);

        // No record leads to what is still waiting and has not failed.
        let skew = if self.node.cluster.is_some() { CLOCK_SKEW } else { Duration::ZERO };
        let mut queues = Vec::from_iter(addresses.iter().flatten().flat_map(|to| self.queues_behind(to)));
        // A crash can come between keeping undelivered work and recording that.
        queues.extend(of.as_deref().and_then(Arn::region_in).map(QueueName::undelivered));
        let mut searches = Vec::new();
        for queue in &queues {
            searches.push(self.broker.find_child(queue, id, event.at - skew..event.at + DELIVERY_TIME + skew));
        }
        for child in join_all(searches).await {
            match child {
                Err(error @ Error::Unavailable(_)) => return Err(error),
                child => effects.extend(child.ok().flatten()),
            }
        }
        // A failure that was recorded during the search has taken its message out of reach of that.
        effects.extend(self.broker.trace_record(id).await?.effects);
        let is_complete = self.broker.has_failures_since(event.at).await?;
        Ok(Node { trace: trace_of(id, starts), kind: event.source.into(), of, origin, effects, is_complete })
    }

    fn source_of(&self, event: EventId) -> Option<(String, Vec<Address>)> {
        let is_it = |arn: &str| EventId::hash_of(arn) == event.source_hash;
        if event.source == EventSource::Stream {
            return self.find_stream(&is_it).map(|arn| (arn, Vec::new()));
        }
        let producer = self.producers.0.lock().iter().find(|(source, _)| *source == event.source)?.1.upgrade()?;
        producer.find(&is_it)
    }

    /// An invocation is known only by its records.
    async fn invocation_node(&self, caller: &Caller, id: Uuid) -> Result<Node> {
        let TraceRecord { events, effects, origin, .. } = self.broker.trace_record(id).await?;
        if events.is_empty() && effects.is_empty() {
            return Err(Refusal::NoSuchMessage.into());
        }
        self.authorize_in(caller, None)?;
        let invocation = origin.and_then(|origin| origin.invocation);
        let of = invocation.as_ref().map(|invocation| format!("function {}", invocation.function));
        let input = invocation.filter(|it| it.batch_size == 1).and_then(|it| it.inputs.first().copied());
        let origin = Origin::new(input, None);
        Ok(Node { trace: trace_of(id, events), kind: Kind::Invocation, of, origin, effects, is_complete: true })
    }

    fn authorize_in(&self, caller: &Caller, region: Option<&str>) -> Result<()> {
        let region = region.or(caller.region()).unwrap_or_default();
        Ok(self.broker.authorize_trace(caller, &QueueName::undelivered(region))?)
    }
}
