//! A function as the target of a mapping from a stream.

use std::sync::Arc;

use async_trait::async_trait;
use base::counted;
use delivery::{
    Address, Destination, KEY_ATTRIBUTE, Route,
    stream::{self, Attempted, Batch, Consumer, Count, GivenUp, Kind},
};
use queue::{Draft, Message, RawAttributes};
use runtime::{Finished, Job, PAYLOAD_BYTES};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use service::Scope;
use tokio_util::sync::CancellationToken;

use super::{BatchFailure, BatchItems, BatchResult, poller::scope_of};
use crate::{
    Lambda,
    definitions::{Mapping, StreamSource, Target, recursion},
};

struct Function {
    lambda: Arc<Lambda>,
    mapping: Arc<Mapping>,
    target: Target,
    scope: Scope,
}

#[derive(Deserialize)]
struct WindowResult {
    state: Box<RawValue>,
}

impl Lambda {
    pub(super) async fn read_stream(self: &Arc<Self>, mapping: &Arc<Mapping>, source: &StreamSource, target: Target) {
        let StreamSource { arn: stream, start, settings, on_failure } = source.clone();
        let route = |to| Route::new(stream.as_str().into(), self.delivery_role_of(&target), Address::Local(to));
        let consumer = Consumer {
            kind: Kind::Mapping,
            arn: mapping.function.arn(&self.node.account),
            on_failure: on_failure.map(route),
            stream,
            start,
            role: self.role_of(&target),
            role_arn: target.version.config.role.clone(),
            batch_size: mapping.batch_size as usize,
            max_bytes: PAYLOAD_BYTES,
            window: mapping.window(),
            settings,
            filter: mapping.filter(),
            target: Box::new(Function {
                lambda: self.clone(),
                mapping: mapping.clone(),
                target,
                scope: scope_of(mapping),
            }),
        };
        self.engine.read_stream(consumer, &self.tasks).await;
    }

    /// Deletes the checkpoints of the mappings that are gone.
    pub(super) async fn remove_checkpoints(&self) {
        let exists =
            |id, _: &str| self.mappings.list("").iter().filter_map(|it| it.source.stream()).any(|it| it.start.id == id);
        self.engine.remove_checkpoints(Kind::Mapping, exists).await;
    }
}

/// Works out what an invocation means for the records of its batch.
pub fn attempted(function: &str, batch: &Batch, finished: &Finished, reports_item_failures: bool) -> Attempted {
    let returned = batch.needs_state().then(|| serde_json::from_slice::<WindowResult>(finished.outcome.payload()).ok());
    let state = returned.flatten().map(|result| result.state.get().to_owned()).filter(|state| state != "null");
    let lacks_state = batch.needs_state() && state.is_none() && !finished.outcome.is_failure();
    let mut attempt = Attempted { state, request_id: finished.id, ..Attempted::default() };
    if batch.records.is_empty() {
        attempt.failures.extend(BatchFailure::of_call(function, finished).map(|failure| (0, failure)));
    } else if lacks_state || !BatchResult::is_all_done(&finished.outcome) {
        let messages = Vec::from_iter(batch.records.iter().map(|record| record.as_message()));
        let messages = Vec::<&Message>::from_iter(&messages);
        let sequence_numbers = Vec::from_iter(batch.records.iter().map(|record| &*record.sequence.0));
        let items = BatchItems { messages: &messages, sequence_numbers: &sequence_numbers };
        let result = match lacks_state {
            true => BatchResult::BadReport("the result has no state, which a tumbling window needs"),
            false => BatchResult::of(&finished.outcome, items, reports_item_failures),
        };
        let failures = BatchFailure::new(function, finished, &result, items);
        let failed = (0..messages.len()).filter(|&at| result.fails(messages[at].id));
        attempt.failures.extend(failed.map(|at| (at, failures.failure(at))));
        attempt.are_failures_ignored = matches!(result, BatchResult::ReportIgnored(_));
    }
    attempt
}

impl Function {
    fn record_iterator_age(&self, batch: &Batch) {
        let (Some(last), name) = (batch.records.last(), &self.target.name) else { return };
        let age = self.lambda.node.clock.steady().since(last.steady_arrival).as_millis() as f64;
        let own = Scope::new(&name.region, "AWS/Lambda", Some(("FunctionName", &name.name)));
        let mut qualified = own.clone();
        qualified.dimensions.push(("Resource".into(), name.to_string()));
        for scope in [own, qualified, Scope::new(&name.region, "AWS/Lambda", None)] {
            self.lambda.recorder.add_values(&scope, &[("IteratorAge", "Milliseconds", age)]);
        }
    }
}

#[async_trait]
impl stream::Target for Function {
    async fn deliver(&self, batch: &Batch<'_>, stop: &CancellationToken) -> Result<Attempted, String> {
        let Self { lambda, mapping, scope, .. } = self;
        let target = self.target.clone().routed(fastrand::f64());
        if target.function.reserved_concurrency == Some(0) {
            return Err(format!("Function {} has a reserved concurrency of 0.", target.name));
        }
        // The host's fault must not cost records their attempts.
        lambda.host.machine.check(target.version.config.runtime.name()).await?;
        let room = async { (lambda.slots(&target.function).take().await, lambda.pool(&target).acquire().await) };
        let (slot, instance) = stop.run_until_cancelled(room).await.ok_or("The mapping has stopped.")?;
        instance.host_fault().map_or(Ok(()), |why| Err(why.to_string()))?;
        let (id, ids) = (cluster::new_id(), batch.records.iter().map(|record| record.id));
        let job = Job {
            id,
            event: batch.event().into(),
            invoked_arn: target.name.arn(&lambda.node.account),
            trace_header: recursion::header_of(&target.function, id, ids, None, lambda.node.clock.now()),
            client_context: None,
            source: format!("{} from {}", counted(batch.records.len(), "record"), batch.stream),
        };
        self.record_iterator_age(batch);
        let finished = lambda.host.invoke(&target, instance, job).await;
        drop(slot);

        let mut attempt = attempted(&target.name.to_string(), batch, &finished, mapping.reports_item_failures);
        if attempt.are_failures_ignored {
            // The doctor finds the records even if it does not hear of the mapping.
            let _ = lambda.note_ignored_report(mapping).await;
        }
        let error = finished.outcome.is_failure().then_some("Unhandled");
        attempt.response = Some(json!({ "statusCode": 200, "executedVersion": target.label, "functionError": error }));
        let (invoked, failed) = (batch.records.len(), attempt.failures.len().min(batch.records.len()));
        lambda.recorder.count(scope, &[("InvokedEventCount", invoked), ("FailedInvokeEventCount", failed)]);
        Ok(attempt)
    }

    fn report(&self, given_up @ GivenUp { batch, condition, invocations, last }: &GivenUp) -> Draft {
        let Self { lambda, mapping, .. } = self;
        let request_id = if last.request_id.is_nil() { cluster::new_id() } else { last.request_id };
        let context = json!({
            "requestId": request_id,
            "functionArn": mapping.function.arn(&lambda.node.account),
            "condition": condition,
            "approximateInvokeCount": invocations,
        });
        let now = lambda.node.clock.now();
        let mut report = given_up.report(json!({ "requestContext": context, "responseContext": last.response }), now);
        let Some(Destination::Bucket(_)) = mapping.source.stream().and_then(|it| it.on_failure.as_ref()) else {
            return Draft::json(report.to_string());
        };
        report["payload"] = batch.event().into();
        let time = now.calendar().strftime("%Y/%m/%d/%Y-%m-%dT%H.%M.%S");
        let key = format!("aws/lambda/{}/{}/{time}-{}", mapping.id, batch.shard, cluster::new_id());
        Draft {
            attributes: RawAttributes::of_texts([(KEY_ATTRIBUTE, "String", &*key)]),
            ..Draft::json(report.to_string())
        }
    }

    fn count(&self, what: Count, records: usize) {
        let metric = match what {
            Count::Read => "PolledEventCount",
            Count::FilteredOut => "FilteredOutEventCount",
            Count::GivenUp => "DroppedEventCount",
            Count::Reported => "OnFailureDestinationDeliveredEventCount",
        };
        self.lambda.recorder.count(&self.scope, &[(metric, records)]);
    }
}
