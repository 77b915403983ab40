//! A pipe as the target of a stream.

use std::sync::Arc;

use async_trait::async_trait;
use delivery::{
    Outcome, Route,
    stream::{self, Attempted, Batch, Consumer, GivenUp, Kind},
};
use lambda::BatchItems;
use queue::Draft;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{execution::Execution, runner::Runner};
use crate::{
    Pipes,
    definitions::{Event, Stream},
};

struct Target(Arc<Runner>);

impl Pipes {
    /// Deletes the checkpoints of the pipes that are gone.
    pub(crate) async fn remove_checkpoints(&self) {
        let exists =
            |id, _: &str| self.pipes.list("").iter().any(|pipe| pipe.start.as_ref().is_some_and(|it| it.id == id));
        self.engine.remove_checkpoints(Kind::Pipe, exists).await;
    }
}

impl Runner {
    pub async fn read_stream(self: &Arc<Self>, Stream { arn, settings, dead_letters, .. }: &Stream) {
        let Self { pipes, plan, pipe, role, .. } = &**self;
        let consumer = Consumer {
            kind: Kind::Pipe,
            arn: plan.variables.arn.clone(),
            stream: arn.clone(),
            start: pipe.start.clone().expect("found when it was stored"),
            role: role.clone(),
            role_arn: pipe.text("RoleArn").into(),
            batch_size: plan.batch_size,
            max_bytes: self.max_bytes(),
            window: plan.window,
            settings: settings.clone(),
            filter: plan.filter(),
            on_failure: dead_letters.clone().map(|to| Route { source: arn.as_str().into(), ..pipes.route(pipe, to) }),
            target: Box::new(Target(self.clone())),
        };
        pipes.engine.read_stream(consumer, &pipes.tasks).await;
    }
}

#[async_trait]
impl stream::Target for Target {
    async fn deliver(&self, Batch { records, .. }: &Batch<'_>, _: &CancellationToken) -> Result<Attempted, String> {
        let runner @ Runner { pipes, plan, role, .. } = &*self.0;
        pipes.check_can_run(role, plan)?;
        if records.is_empty() {
            return Err("A pipe has no tumbling windows, so its event needs Records.".into());
        }
        let events = records.iter().map(|record| Event::of_record(record.for_a_pipe())).collect();
        let messages = Vec::from_iter(records.iter().map(|record| record.as_message()));
        let sequence_numbers = Vec::from_iter(records.iter().map(|record| &*record.sequence.0));
        let batch = BatchItems { messages: &Vec::from_iter(&messages), sequence_numbers: &sequence_numbers };
        let outcomes = Execution { runner, batch, are_retried: &vec![false; records.len()] }.run(events).await;
        let failures = outcomes.into_iter().enumerate().filter_map(|(at, outcome)| match outcome {
            Outcome::Failed(failure, _) => Some((at, failure)),
            _ => None,
        });
        // A function that lists one record may not have looked at the later ones.
        let has_taken_the_others = plan.target.awaited_function().is_none();
        Ok(Attempted { failures: failures.collect(), has_taken_the_others, ..Attempted::default() })
    }

    fn report(&self, given_up: &GivenUp) -> Draft {
        let Runner { pipes, plan, .. } = &*self.0;
        let context = json!({ "partnerResourceArn": plan.variables.arn, "condition": given_up.condition });
        Draft::json(given_up.report(json!({ "context": context }), pipes.node.clock.now()).to_string())
    }
}
