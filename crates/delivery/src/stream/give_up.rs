//! Keeps each record that has failed for good in `yukue.undelivered`, as an event of its own, and takes it to its consumer
//! again after a redrive. A destination for failures is told too, and as on AWS gets only positions.

use std::{sync::Arc, time::Duration};

use base::{Timestamp, described};
use broker::Result;
use queue::{
    Draft, EventSource,
    history::{EventKind, Failure, FailureKind},
};
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Attempted, Batch, Count,
    batch::{Kept, Window},
    reader::Reader,
};
use crate::{Address, Engine, Fate, Item, Prepared, Route, Sender};

/// A redrive waits this long for its consumer, which may be starting or changing.
const CONSUMER_WAIT: Duration = Duration::from_secs(2);

pub(super) const TOO_LARGE: &str = "The record is larger than an event may be.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Condition {
    RetryAttemptsExhausted,
    RecordAgeExceeded,
    MaximumPayloadSizeExceeded,
}

pub struct GivenUp<'a> {
    pub batch: &'a Batch<'a>,
    pub condition: Condition,
    pub invocations: u32,
    pub last: &'a Attempted,
}

impl GivenUp<'_> {
    /// Adds the members that the reports of mappings and of pipes share to their own.
    pub fn report(&self, mut own: Value, now: Timestamp) -> Value {
        let Batch { stream, shard, records, window, .. } = self.batch;
        let time = |at: Timestamp| format!("{:.*}", if stream.is_kinesis() { 3 } else { 0 }, at.calendar());
        let (first, last) = (records.first(), records.last());
        own["version"] = json!("1.0");
        own["timestamp"] = json!(format!("{:.3}", now.calendar()));
        own[if stream.is_kinesis() { "KinesisBatchInfo" } else { "DDBStreamBatchInfo" }] = json!({
            "shardId": shard,
            "startSequenceNumber": first.map(|it| &it.sequence),
            "endSequenceNumber": last.map(|it| &it.sequence),
            "approximateArrivalOfFirstRecord": first.map(|it| time(it.arrived_at)),
            "approximateArrivalOfLastRecord": last.map(|it| time(it.arrived_at)),
            "batchSize": records.len(),
            "streamArn": stream.as_str(),
        });
        if let Some(Window { start, end, .. }) = window {
            own["timeWindowInfo"] = json!({
                "window": { "start": start.calendar().to_string(), "end": end.calendar().to_string() },
                "isFinalInvokeForWindow": records.is_empty(),
                "isWindowTerminatedEarly": self.batch.ends_early,
            });
        }
        own
    }
}

fn item(id: Uuid, draft: Draft) -> Prepared {
    Prepared { id, trace_header: None, drafts: vec![draft], follows_a_failure: true }
}

impl Reader {
    fn id_at(&self, batch: &Batch, at: usize) -> Uuid {
        let new = || self.engine.new_event_id(EventSource::Stream, batch.stream.as_str());
        batch.records.get(at).map_or_else(new, |record| record.id)
    }

    /// Keeps the records that have these failures, in their order.
    pub async fn keep(&self, batch: &Batch<'_>, failures: &[(usize, Failure)], attempts: u32) -> Result<()> {
        let route =
            Route::new(batch.stream.as_str().into(), Sender::Server, Address::Consumer(self.consumer.arn.clone()));
        let mut items = Vec::new();
        for (at, failure) in failures {
            // A window goes on without the record, so its state so far is not the record's to count again.
            let (records, mut window) = (batch.records.get(*at..=*at).unwrap_or_default(), batch.window.clone());
            window.iter_mut().filter(|_| !records.is_empty()).for_each(|window| window.state = "{}".into());
            items.push((
                item(self.id_at(batch, *at), Draft::json(Batch { records, window, ..*batch }.event())),
                failure,
            ));
        }
        let items = Vec::from_iter(items.iter().map(|(item, failure)| (item as &dyn Item, *failure)));
        self.engine.keep(&route, &items, attempts, None).await
    }

    pub async fn report(&self, given_up: &GivenUp<'_>) -> Result<()> {
        let (Some(route), target) = (&self.consumer.on_failure, &self.consumer.target) else { return Ok(()) };
        let report = item(self.id_at(given_up.batch, 0), target.report(given_up));
        if let Fate::Delivered = self.engine.deliver_one(route, &report).await? {
            target.count(Count::Reported, given_up.batch.records.len());
        }
        Ok(())
    }

    /// Makes one attempt. A record of a tumbling window gets a window of its own, which is ended at once.
    async fn redeliver(&self, item: &dyn Item) -> Result<Uuid, Box<Failure>> {
        let refusal = |why: &str| Failure::saying(FailureKind::Refused, why);
        let kept = Kept::read(&item.draft().body, item.id()).ok_or_else(|| {
            refusal("Its body must be a stream's event, with a sequence number in each of its Records.")
        })?;
        let mut batch = kept.batch(&self.consumer.stream);
        if batch.event().len() > self.consumer.max_bytes {
            return Err(refusal(TOO_LARGE).into());
        }
        loop {
            let attempt = self.consumer.target.deliver(&batch, &self.stop).await.map_err(|why| refusal(&why))?;
            if let Some((_, failure)) = attempt.failures.into_iter().next() {
                return Err(failure.into());
            }
            match (batch.needs_state(), batch.window.take().zip(attempt.state)) {
                (true, Some((window, state))) => {
                    batch = Batch { records: &[], window: Some(Window { state, ..window }), ends_early: true, ..batch };
                }
                _ => return Ok(attempt.request_id),
            }
        }
    }
}

impl Engine {
    /// Returns the consumer that runs now for a route's stream, which need not be the one that has given the record up.
    pub(crate) async fn consumer_for(&self, route: &Route) -> Option<Arc<Reader>> {
        let find = || {
            let readers = self.streams.readers.lock();
            let is_it = |it: &&Arc<Reader>| {
                matches!(&route.to, Address::Consumer(arn) if *arn == it.consumer.arn)
                    && it.consumer.stream.as_str() == route.source
                    && !it.stop.is_cancelled()
            };
            readers.values().find(is_it).cloned()
        };
        if find().is_none() {
            tokio::time::sleep(CONSUMER_WAIT).await;
        }
        find()
    }

    /// Returns the event for the record's trace, or gives it up again. It does not move any checkpoint.
    pub(crate) async fn redeliver_record(
        &self,
        reader: Option<&Reader>,
        route: &Route,
        item: &dyn Item,
    ) -> Result<Result<EventKind, Box<Failure>>> {
        let to = described(&route.to.shown(&self.node.account));
        let delivered = match reader {
            Some(reader) => reader.redeliver(item).await,
            None => {
                let why =
                    format!("The {to} does not read {} now. Start its mapping or pipe.", described(&route.source));
                Err(Failure::saying(FailureKind::Refused, &why).into())
            }
        };
        match delivered {
            Ok(request_id) => {
                Ok(Ok(EventKind::Succeeded { function: to.trim_start_matches("function ").into(), request_id }))
            }
            Err(failure) => self.give_up(route, item, 1, &failure).await.map(|_| Err(failure)),
        }
    }

    /// Returns the ARN of the stream that `is_it` recognizes, if one is being read.
    pub(crate) fn find_stream(&self, is_it: &dyn Fn(&str) -> bool) -> Option<String> {
        self.streams
            .readers
            .lock()
            .values()
            .map(|it| it.consumer.stream.as_str())
            .find(|arn| is_it(arn))
            .map(Into::into)
    }
}
