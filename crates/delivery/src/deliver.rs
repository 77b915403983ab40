//! Makes one attempt at once, and gives up on what is refused: first to its dead-letter queue, and else to
//! `yukue.undelivered`. The items of a call share their commits.
//!
//! An error here means that something was unavailable. Nothing has then been lost, and the caller must try again.

use base::Timestamp;
use broker::{Error, Result, TraceLog};
use futures_util::future::join_all;
use queue::{
    Draft,
    history::{Event, EventKind, Failure, FailureKind, Origin, TraceRecord},
};
use uuid::Uuid;

use crate::{Address, Engine, Route, Sender, trace::start_event, undelivered};

/// One piece of work.
pub trait Item: Sync {
    /// Returns the id under which it is traced.
    fn id(&self) -> Uuid;

    /// Returns the id that its client was given.
    fn given_id(&self) -> Uuid {
        self.id()
    }

    /// Returns the id that its target is told of. A bus and a topic go on under that, if it is an event's.
    fn parent_id(&self) -> Uuid {
        self.id()
    }

    fn trace_header(&self) -> Option<&str>;

    /// Returns what its target is to get.
    fn draft(&self) -> Draft;

    /// Returns what its target is to get if it refuses that, in the order of preference.
    fn smaller_drafts(&self) -> Vec<Draft> {
        Vec::new()
    }

    /// Returns the forms of its dead letter, in the order of preference.
    fn dead_letters(&self, _: &Failure) -> Vec<Draft> {
        vec![self.draft()]
    }

    /// The delivery of an item that comes after a failure is recorded even if it succeeds.
    fn follows_a_failure(&self) -> bool {
        false
    }
}

/// An item whose drafts are already made.
pub struct Prepared {
    pub id: Uuid,
    pub trace_header: Option<String>,
    /// There is at least one.
    pub drafts: Vec<Draft>,
    pub follows_a_failure: bool,
}

pub enum Fate {
    Delivered,
    GivenUp(Box<Failure>, DeadLetter),
}

/// Unless the dead letter was sent, the item is in `yukue.undelivered`.
#[derive(Clone, Copy, PartialEq)]
pub enum DeadLetter {
    Sent,
    Refused,
    NoQueue,
}

impl Item for Prepared {
    fn id(&self) -> Uuid {
        self.id
    }

    fn trace_header(&self) -> Option<&str> {
        self.trace_header.as_deref()
    }

    fn draft(&self) -> Draft {
        self.drafts[0].clone()
    }

    fn smaller_drafts(&self) -> Vec<Draft> {
        self.drafts[1..].into()
    }

    fn follows_a_failure(&self) -> bool {
        self.follows_a_failure
    }
}

fn as_child_of(item: &dyn Item, draft: Draft) -> Draft {
    Draft { parent: Some(item.parent_id()), ambient_trace_header: item.trace_header().map(Into::into), ..draft }
}

impl Engine {
    pub async fn deliver(&self, route: &Route, items: &[&dyn Item]) -> Vec<Result<Fate>> {
        let drafts = Vec::from_iter(items.iter().map(|&item| as_child_of(item, item.draft())));
        let is_ordered = drafts.iter().any(|draft| draft.deduplication_id.is_some());
        let sent = self.send(&route.sender.caller(&self.access), &route.to, drafts).await;
        let needs_no_record = !self.records_successes() && !items.iter().any(|item| item.follows_a_failure());
        let all_arrived = sent.iter().all(Result::is_ok);
        if needs_no_record && all_arrived {
            return sent.iter().map(|_| Ok(Fate::Delivered)).collect();
        }
        let mut finishing = Vec::new();
        for (&item, sent) in items.iter().zip(sent) {
            finishing.push(self.finish(route, item, sent));
        }
        if all_arrived || !is_ordered {
            return join_all(finishing).await;
        }
        // Dead letters keep the order of a FIFO queue's messages.
        let mut fates = Vec::new();
        for next in finishing {
            fates.push(next.await);
        }
        fates
    }

    pub async fn deliver_one(&self, route: &Route, item: &dyn Item) -> Result<Fate> {
        self.deliver(route, &[item]).await.pop().expect("each item has a fate")
    }

    async fn finish(&self, route: &Route, item: &dyn Item, mut sent: Result<Uuid>) -> Result<Fate> {
        if let Err(refusal @ Error::Refused(_)) = sent {
            sent = self.send_first(&route.sender, &route.to, item, item.smaller_drafts(), refusal).await;
        }
        match sent {
            Ok(id) => {
                self.record_queued(route, item, id).await;
                Ok(Fate::Delivered)
            }
            Err(error @ Error::Unavailable(_)) => Err(error),
            Err(error) => {
                let failure = Failure::saying(FailureKind::Refused, &error.to_string());
                let dead_letter = self.give_up(route, item, 1, &failure).await?;
                Ok(Fate::GivenUp(failure.into(), dead_letter))
            }
        }
    }

    /// Sends the first of the drafts that is not refused. Without any, it fails with `refusal`.
    async fn send_first(
        &self,
        sender: &Sender,
        to: &Address,
        item: &dyn Item,
        drafts: Vec<Draft>,
        mut refusal: Error,
    ) -> Result<Uuid> {
        let caller = sender.caller(&self.access);
        for draft in drafts {
            match self.send(&caller, to, vec![as_child_of(item, draft)]).await.pop().expect("each draft has an answer")
            {
                Err(error @ Error::Refused(_)) => refusal = error,
                sent => return sent,
            }
        }
        Err(refusal)
    }

    /// Records that the item waits for its target under this id, if that is worth a write.
    pub async fn record_queued(&self, route: &Route, item: &dyn Item, id: Uuid) {
        let log = match item.follows_a_failure() {
            true => TraceLog::Failures,
            false if self.records_successes() => TraceLog::Successes,
            false => return,
        };
        let queued = self.event(EventKind::Queued { to: route.to.shown(&self.node.account), id });
        // The item is delivered, whatever becomes of its trace.
        let _ = self.broker.record(log, self.records(route, item, vec![queued], id)).await;
    }

    /// Passes on an item that has failed for good.
    pub async fn give_up(
        &self,
        route: &Route,
        item: &dyn Item,
        attempts: u32,
        failure: &Failure,
    ) -> Result<DeadLetter> {
        let mut also = None;
        if let Some((sender, queue)) = &route.dead_letters {
            let (address, none) = (Address::Local(queue.clone()), queue::Refusal::Missing("MessageBody").into());
            let given_up = self.given_up(route, attempts, failure);
            match self.send_first(sender, &address, item, item.dead_letters(failure), none).await {
                Ok(id) => {
                    let sent = EventKind::DeadLetterSent { to: queue.arn(&self.node.account), id };
                    let records = self.records_of_giving_up(route, item, given_up, sent, id);
                    return self.broker.record(TraceLog::Failures, records).await.map(|()| DeadLetter::Sent);
                }
                Err(error @ Error::Unavailable(_)) => return Err(error),
                Err(refusal) => also = Some(refusal.to_string()),
            }
        }
        let dead_letter = if also.is_some() { DeadLetter::Refused } else { DeadLetter::NoQueue };
        self.keep(route, &[(item, failure)], attempts, also).await.map(|()| dead_letter)
    }

    /// Keeps items in `yukue.undelivered`, in their order and in one commit. `also` says why a dead-letter queue refused them.
    pub(crate) async fn keep(
        &self,
        route: &Route,
        items: &[(&dyn Item, &Failure)],
        attempts: u32,
        also: Option<String>,
    ) -> Result<()> {
        let events = Vec::from_iter(items.iter().map(|(_, failure)| self.given_up(route, attempts, failure)));
        let messages =
            items.iter().map(|&(item, failure)| undelivered::message(route, item, failure, &self.node.account));
        let messages = Vec::from_iter(messages.zip(events.clone()));
        let (ids, mut records) = (self.broker.keep_undelivered(route.region(), messages).await?, Vec::new());
        for ((&(item, _), given_up), id) in items.iter().zip(events).zip(ids) {
            let kept = EventKind::KeptUndelivered { id, also: also.clone() };
            records.extend(self.records_of_giving_up(route, item, given_up, kept, id));
        }
        self.broker.record(TraceLog::Failures, records).await
    }

    fn given_up(&self, route: &Route, attempts: u32, failure: &Failure) -> Event {
        self.event(EventKind::GivenUp {
            to: route.to.shown(&self.node.account),
            attempts,
            failure: failure.clone().into(),
        })
    }

    /// Logs that an item has become the message `id` by its last step, and returns the records which say so.
    fn records_of_giving_up(
        &self,
        route: &Route,
        item: &dyn Item,
        mut given_up: Event,
        last_step: EventKind,
        id: Uuid,
    ) -> Vec<TraceRecord> {
        let (to, error) =
            (route.to.shown(&self.node.account), given_up.failure().map(Failure::error).unwrap_or_default());
        tracing::warn!("{} of {} was not delivered to {to}: {error:?}. {last_step}", item.given_id(), route.source);
        given_up.failure_mut().map(Failure::take_details);
        let is_dead_letter = matches!(last_step, EventKind::DeadLetterSent { .. });
        let reason = is_dead_letter.then(|| TraceRecord::of_events(id, vec![given_up.clone()]));
        let mut records = self.records(route, item, vec![given_up, self.event(last_step)], id);
        records.extend(reason.filter(|_| id != item.id()));
        records
    }

    /// Adds events to the trace of a publish or an invocation.
    pub async fn record_events(&self, log: TraceLog, id: Uuid, kinds: Vec<EventKind>) {
        let events = kinds.into_iter().map(|kind| self.event(kind)).collect();
        // A trace that lacks these events is still right about what became of the work.
        let _ = self.broker.record(log, vec![TraceRecord::of_events(id, events)]).await;
    }

    /// Records how an HTTP request has ended, and what it has led to. Only a failure makes its client wait for that.
    pub async fn record_request(
        &self,
        log: TraceLog,
        id: Uuid,
        source: &str,
        kinds: Vec<EventKind>,
        effect: Option<Uuid>,
    ) {
        let start = self.node.keys.event(id).map(|event| start_event(source, self.wall(event.at)));
        let events = start.into_iter().chain(kinds.into_iter().map(|kind| self.event(kind))).collect();
        let records = vec![TraceRecord { effects: Vec::from_iter(effect), ..TraceRecord::of_events(id, events) }];
        match log {
            TraceLog::Successes => self.record_successes(records),
            // The client is told of the failure in any case.
            TraceLog::Failures => drop(self.broker.record(log, records).await),
        }
    }

    /// Returns the records which say that these events have turned the item into `child`.
    fn records(&self, route: &Route, item: &dyn Item, mut events: Vec<Event>, child: Uuid) -> Vec<TraceRecord> {
        let (id, keys) = (item.id(), &self.node.keys);
        // The source is named here, since it may be deleted before anyone asks.
        events.splice(..0, keys.event(id).map(|event| start_event(&route.source, self.wall(event.at))));
        let origin = Origin::new(Some(id), item.trace_header()).filter(|_| ![id, item.parent_id()].contains(&child));
        let mut records = origin.map(|origin| TraceRecord::links(child, origin, keys)).unwrap_or_default();
        records.push(TraceRecord::of_events(id, events));
        records
    }

    pub(crate) fn event(&self, kind: EventKind) -> Event {
        Event { at: self.node.clock.now(), kind }
    }

    pub(crate) fn wall(&self, steady: Timestamp) -> Timestamp {
        self.node.clock.timeline().wall(steady)
    }
}
