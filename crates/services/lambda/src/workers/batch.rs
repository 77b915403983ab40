//! One batch of a mapping: its event, its invocation, and what that means for each message.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base::{Error, counted};
use broker::Received;
use delivery::{Address, Destination, Fit, Outcome, Prepared, Route, Sender};
use futures_util::future::join_all;
use queue::{
    Draft,
    history::{EventKind, Failure, RemovalReason},
};
use runtime::{Finished, Job, PAYLOAD_BYTES, PooledInstance};

use super::{
    batch_result::{BatchItems, BatchResult},
    event::{CLOSING, OPENING, Record},
    failures::{BatchFailure, not_invoked},
    poller::Poller,
    processes::Slot,
};
use crate::definitions::recursion;

/// Messages that have been received wait this long for a process.
const PROCESS_WAIT: Duration = Duration::from_millis(100);
/// A record has about this many bytes beside its body, and an event starts with room for ten small ones.
const RECORD_BYTES: usize = 768;
const FIRST_BYTES: usize = 16 << 10;

pub struct Batch {
    poller: Arc<Poller>,
    /// A quick handler's batch takes its process only once it has its messages.
    instance: Option<PooledInstance>,
    /// These are one of the mapping's slots, and one of the function's.
    slots: [Slot; 2],
    event: Vec<u8>,
}

impl Batch {
    pub fn new(poller: Arc<Poller>, instance: Option<PooledInstance>, slots: [Slot; 2]) -> Self {
        let mut event = Vec::with_capacity(FIRST_BYTES);
        event.extend(OPENING);
        Self { poller, instance, slots, event }
    }
}

#[async_trait]
impl delivery::Batch for Batch {
    fn room(&self) -> usize {
        PAYLOAD_BYTES.saturating_sub(self.event.len())
    }

    fn add(&mut self, received: &Received) -> Fit {
        let poller @ Poller { functions, mapping, queue, target, filter, .. } = &*self.poller;
        if recursion::is_looping(received.message.trace_header.as_deref(), &target.function) {
            poller.warn(
                "was not given a message, as it has triggered itself 16 times in a row. See PutFunctionRecursionConfig",
            );
            poller.count(&[("PolledEventCount", 1)]);
            functions.count_recursion(&target.name);
            let failure = not_invoked(&target.name.to_string(), &Error::Recursive.to_string());
            return Fit::Skipped(Outcome::Failed(failure, None).into());
        }
        let record = Record::new(received, queue, mapping.window_secs > 0, &functions.node.account);
        if filter.as_ref().is_some_and(|filter| !record.passes(filter)) {
            poller.count(&[("PolledEventCount", 1), ("FilteredOutEventCount", 1)]);
            let reason = RemovalReason::Filtered { function: target.name.to_string() };
            return Fit::Skipped(Outcome::Removed(reason, None).into());
        }
        self.event.reserve(RECORD_BYTES + received.message.body.escaped().len());
        let (before, is_first) = (self.event.len(), self.event.len() == OPENING.len());
        self.event.extend((!is_first).then_some(b','));
        json::to_writer(&mut self.event, &record);
        if self.event.len() + CLOSING.len() > PAYLOAD_BYTES && !is_first {
            self.event.truncate(before);
            return Fit::NoRoom;
        }
        Fit::Added
    }

    async fn get_ready(&mut self) -> bool {
        if self.instance.is_none() {
            let acquire = self.poller.functions.pool(&self.poller.target).acquire();
            self.instance = tokio::time::timeout(PROCESS_WAIT, acquire).await.ok();
        }
        self.instance.as_ref().is_some_and(|instance| instance.host_fault().is_none())
    }

    fn has_no_timeout(&self) -> bool {
        let Poller { functions, target, .. } = &*self.poller;
        functions.host.debug_port(&target.name, &target.version.config).is_some()
    }

    async fn deliver(self: Box<Self>, messages: &[Received]) -> Vec<Outcome> {
        let Self { poller, instance, slots, mut event } = *self;
        let Poller { functions, mapping, queue, target, batches, most_batches, .. } = &*poller;
        event.extend(CLOSING);
        let (id, now) = (cluster::new_id(), functions.node.clock.now());
        let ids = || messages.iter().map(|received| received.message.id);
        let causes = messages.iter().filter_map(|received| received.message.trace_header.as_deref());
        let job = Job {
            id,
            event: event.into(),
            invoked_arn: target.name.arn(&functions.node.account),
            trace_header: recursion::header_of(&target.function, id, ids(), causes, now),
            client_context: None,
            source: format!("{} from {}", counted(messages.len(), "message"), queue.name()),
        };
        let finished = functions.host.invoke(target, instance.expect("the batch is ready"), job).await;
        let items = Vec::from_iter(messages.iter().map(|received| &received.message));
        let result = BatchResult::of(&finished.outcome, BatchItems::of_messages(&items), mapping.reports_item_failures);

        // Errors halve how many batches run at once, and each success brings one back. As on AWS, a mapping that reports
        // item failures keeps its pace.
        let slows_down = result == BatchResult::AllFailed && !mapping.reports_item_failures;
        batches.resize(|limit| if slows_down { limit.div_ceil(2) } else { limit + usize::from(limit < *most_batches) });
        drop(slots);

        let outcomes = poller.outcomes(messages, &finished, &result).await;
        let failed = outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Failed(..))).count();
        poller.count(&[
            ("PolledEventCount", messages.len()),
            ("InvokedEventCount", messages.len()),
            ("FailedInvokeEventCount", failed),
            ("DeletedEventCount", messages.len() - failed),
        ]);
        outcomes
    }
}

impl Poller {
    fn count(&self, counts: &[(&'static str, usize)]) {
        self.functions.recorder.count(&self.scope, counts);
    }

    async fn outcomes(&self, batch: &[Received], finished: &Finished, result: &BatchResult) -> Vec<Outcome> {
        let (function, request_id) = (self.target.name.to_string(), finished.id);
        let is_recorded = self.functions.engine.records_successes();
        let done =
            || Outcome::Done(is_recorded.then(|| EventKind::Succeeded { function: function.clone(), request_id }));
        match result {
            BatchResult::AllDone => return batch.iter().map(|_| done()).collect(),
            BatchResult::BadReport(why) => self.warn(&format!("had its whole batch returned, because {why}")),
            BatchResult::ReportIgnored(_) => {
                self.warn(
                    "reported failed messages, and they were DELETED, because the mapping lacks ReportBatchItemFailures in \
                     its FunctionResponseTypes. yukue.undelivered keeps them",
                );
                // The doctor finds the messages even if it does not hear of the mapping.
                let _ = self.functions.note_ignored_report(&self.mapping).await;
            }
            BatchResult::AllFailed | BatchResult::SomeFailed(_) => {}
        }
        let messages = Vec::from_iter(batch.iter().map(|received| &received.message));
        let batch_failure = BatchFailure::new(&function, finished, result, BatchItems::of_messages(&messages));
        let mut outcomes = Vec::new();
        for (at, received) in batch.iter().enumerate() {
            let failure = result.fails(received.message.id).then(|| batch_failure.failure(at));
            outcomes.push(async {
                match failure {
                    None => done(),
                    Some(failure) if matches!(result, BatchResult::ReportIgnored(_)) => {
                        self.keep(received, failure).await
                    }
                    Some(failure) => Outcome::Failed(failure, None),
                }
            });
        }
        join_all(outcomes).await
    }

    /// Keeps a copy of a message that the mapping deletes although it has failed. Without a copy, the message stays.
    async fn keep(&self, Received { message, taken, .. }: &Received, failure: Failure) -> Outcome {
        let Self { functions, queue, target, .. } = self;
        let mut draft = Draft { group: message.group.as_deref().map(Into::into), ..Draft::text(message.body.text()) };
        message.attributes.iter().for_each(|attribute| draft.attributes.add(attribute));
        let trace_header = message.trace_header.clone();
        let item = Prepared { id: message.id, trace_header, drafts: vec![draft], follows_a_failure: true };
        let to = Address::Local(Destination::Queue(queue.clone()));
        let route = Route::new(queue.arn(&functions.node.account), Sender::Server, to);
        if queue.is_undelivered() || functions.engine.give_up(&route, &item, taken.tries, &failure).await.is_err() {
            return Outcome::Failed(failure, None);
        }
        Outcome::Removed(RemovalReason::DeletedThoughReported { function: target.name.to_string() }, Some(failure))
    }
}
