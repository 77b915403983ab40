//! One batch of a mapping: gathered, run and settled.

use std::{collections::HashSet, sync::Arc, time::Duration};

use access::Caller;
use broker::Received;
use queue::{Receive, limits::VisibilityTimeout};

use super::{event::Record, insist, poller::Plan, verdict::Verdict};
use crate::{
    Functions, Outcome, PAYLOAD_BYTES, lineage,
    process::{Job, Lease},
};

const OPENING: &[u8] = br#"{"Records":["#;
const CLOSING: &[u8] = b"]}";
/// What AWS adds to the window and the timeout when it has to outlast the queue's visibility timeout.
const VISIBILITY_MARGIN: Duration = Duration::from_secs(30);

/// Dropped before it has run, it gives its messages back, at no cost to their attempts.
pub struct Batch {
    functions: Arc<Functions>,
    plan: Arc<Plan>,
    caller: Caller,
    messages: Vec<Received>,
    event: Vec<u8>,
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.functions.broker.give_back(&self.plan.mapping.queue, &self.messages);
    }
}

impl Batch {
    /// Receives until the batch has its size, its window is over, or its event can take no more.
    pub async fn gather(functions: &Arc<Functions>, plan: &Arc<Plan>) -> broker::Result<Option<Self>> {
        let (caller, event) = (plan.target.caller(), OPENING.into());
        let mut batch = Self { functions: functions.clone(), plan: plan.clone(), caller, messages: Vec::new(), event };
        let (mapping, clock) = (&plan.mapping, &functions.node.clock);
        let (visibility_timeout, closes_at) = (batch.visibility_timeout().await?, clock.now() + mapping.window());
        let mut wait = Duration::ZERO;
        loop {
            let max_messages = mapping.batch_size as usize - batch.messages.len();
            let request = Receive {
                max_messages,
                max_bytes: PAYLOAD_BYTES - batch.event.len(),
                visibility_timeout,
                attempt_id: None,
            };
            let received = functions.broker.receive(&batch.caller, &mapping.queue, &request, Some(wait)).await?;
            let (found_none, (is_full, unwanted)) = (received.is_empty(), batch.add(received));
            if !unwanted.is_empty() {
                functions.broker.delete(&batch.caller, &mapping.queue, &unwanted).await?;
            }
            wait = closes_at.since(clock.now());
            if found_none || is_full || wait.is_zero() || batch.messages.is_empty() {
                return Ok(Some(batch).filter(|batch| !batch.messages.is_empty()));
            }
        }
    }

    async fn visibility_timeout(&self) -> broker::Result<Option<VisibilityTimeout>> {
        let Plan { mapping, target, .. } = &*self.plan;
        if mapping.window_secs == 0 {
            return Ok(None);
        }
        let (queue, _) = self.functions.broker.describe(&self.caller, &mapping.queue).await?;
        let needed = mapping.window() + target.version.config.timeout();
        let too_short = needed > queue.settings.visibility_timeout.duration();
        Ok(too_short.then(|| VisibilityTimeout::clamped((needed + VISIBILITY_MARGIN).as_secs())))
    }

    /// Returns whether the batch is full, and the handles of the messages that no filter wants.
    fn add(&mut self, received: Vec<Received>) -> (bool, Vec<String>) {
        let (Plan { mapping, filter, .. }, mut unwanted, mut rest) = (&*self.plan, Vec::new(), received.into_iter());
        while let Some(received) = rest.next() {
            let record = Record::new(&received, mapping, &self.functions.node.account);
            if filter.as_ref().is_some_and(|filter| !record.passes(filter)) {
                unwanted.push(received.handle);
                continue;
            }
            let before = self.event.len();
            self.event.extend((!self.messages.is_empty()).then_some(b','));
            serde_json::to_writer(&mut self.event, &record).expect("a record is plain data");
            if self.event.len() + CLOSING.len() > PAYLOAD_BYTES && !self.messages.is_empty() {
                self.event.truncate(before);
                self.functions.broker.give_back(&mapping.queue, [&received].into_iter().chain(rest.as_slice()));
                return (true, unwanted);
            }
            self.messages.push(received);
        }
        (self.messages.len() == mapping.batch_size as usize || self.event.len() > PAYLOAD_BYTES, unwanted)
    }

    /// Invokes the function, and deletes what it has done.
    pub async fn run(mut self, lease: Lease, slot: impl Send) -> Verdict {
        let (messages, mut event) = (std::mem::take(&mut self.messages), std::mem::take(&mut self.event));
        event.extend(CLOSING);
        let Plan { mapping, target, .. } = &*self.plan;
        let causes = messages.iter().filter_map(|received| received.message.trace_header.as_deref());
        let now = self.functions.node.clock.now();
        let outcome = match lineage::next_header(causes, target.function.id, target.function.loops_allowed, now) {
            Some(trace_header) => {
                let job = Job { id: cluster::new_id(), event: event.into(), trace_header, client_context: None };
                lease.invoke(target, job).await.outcome
            }
            None => {
                self.plan.warn(
                    "was not invoked, as it has triggered itself 16 times in a row. See PutFunctionRecursionConfig",
                );
                Outcome::error("RecursiveInvocationException", crate::Error::Recursive.to_string())
            }
        };
        drop(slot);

        let ids = HashSet::from_iter(messages.iter().map(|received| received.message.id));
        let verdict = Verdict::of(&outcome, &ids, mapping.reports_item_failures);
        match verdict {
            Verdict::BadReport(why) => self.plan.warn(&format!("had its whole batch returned, because {why}")),
            Verdict::ReportIgnored => self.plan.warn(
                "reported failed messages, and they were DELETED, because the mapping lacks ReportBatchItemFailures in its \
                 FunctionResponseTypes",
            ),
            _ => {}
        }
        let (failed, done): (Vec<_>, Vec<_>) = messages.iter().partition(|received| verdict.fails(received.message.id));
        if let Err(error) = tokio::try_join!(self.delete(&done), self.space_out(&failed)) {
            self.plan.warn(&format!("finished a batch that could not be settled: {error}"));
        }
        verdict
    }

    async fn delete(&self, done: &[&Received]) -> broker::Result<()> {
        let handles = Vec::from_iter(done.iter().map(|received| &received.handle));
        let outcomes =
            insist(|| self.functions.broker.delete(&self.caller, &self.plan.mapping.queue, &handles)).await?;
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }

    /// Without the queue's `yukue:backoff` tag, a failed message simply waits out its visibility timeout.
    async fn space_out(&self, failed: &[&Received]) -> broker::Result<()> {
        let (broker, queue) = (&self.functions.broker, &self.plan.mapping.queue);
        if failed.is_empty() {
            return Ok(());
        }
        let Some(backoff) = broker.describe(&self.caller, queue).await?.0.tags.backoff() else { return Ok(()) };
        // A FIFO group's messages must return together.
        let (now, shared) = (self.functions.node.clock.now(), queue.is_fifo().then(fastrand::f64));
        let changes = failed.iter().map(|received| {
            let room =
                (received.taken.receipt.received_at + VisibilityTimeout::MAX.duration()).since(now + VISIBILITY_MARGIN);
            Ok((&*received.handle, backoff.after(received.taken.tries, shared.unwrap_or_else(fastrand::f64)).min(room)))
        });
        broker.change_visibility(&self.caller, queue, Vec::from_iter(changes)).await.map(drop)
    }
}
