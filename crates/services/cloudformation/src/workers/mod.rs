//! Carries operations out, each in a task of its own. Nothing is removed until all that is new works, and a failure before
//! then puts back what was.
//!
//! - `build`, `clean_up`, `roll_back`: the stages.
//! - `events`: what a running operation tells of itself.

mod build;
mod clean_up;
mod events;
mod roll_back;

use std::{sync::Arc, time::Duration};

use auth::Caller;
use base::{Error, Name, Result};
use service::resource::{Deploy, State};
use tokio::sync::oneshot;

use crate::{
    CloudFormation, Summary,
    definitions::{ChangeSet, Operation, OperationKind, Stack, Stage, Status},
    plan::{Plan, Request},
    records::StackLock,
};
use events::EventLog;
pub use events::{Progress, stack_event};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// This gives the outcome of an operation once it is over.
pub struct Ending(oneshot::Receiver<Result<Summary>>);

impl Ending {
    pub async fn wait(self) -> Result<Summary> {
        let stopping =
            || Error::Unavailable("The server is stopping. It will go on with the deploy when it starts.".into());
        self.0.await.unwrap_or_else(|_| Err(stopping()))
    }
}

/// An operation that is under way.
struct Run {
    service: Arc<CloudFormation>,
    /// This is the record as it is stored. A stage changes a copy, and commits that.
    stack: Stack,
    caller: Caller,
    log: EventLog,
    /// The first round of the build may have been planned already.
    plan: Option<Plan>,
    summary: Summary,
    ending: Option<oneshot::Sender<Result<Summary>>>,
}

impl CloudFormation {
    /// Stores an operation in its stack's record, and starts it. The `plan` is that of its first stage.
    pub(crate) async fn start_operation(
        self: &Arc<Self>,
        (lock, mut stack): (StackLock, Stack),
        (kind, stage): (OperationKind, Stage),
        request: Request<'_>,
        plan: Option<Plan>,
    ) -> Result<(Stack, Ending)> {
        let mut log = EventLog::new(&self.services);
        log.learn_from(&stack);
        let last = stack.operation.clone();
        let previous = match last.as_ref().filter(|last| last.stage == Stage::Stopped) {
            Some(stopped) => stopped.previous.clone(),
            None if stage != Stage::Build || stack.status().is_empty() && stack.entries.is_empty() => None,
            None => Some(self.save_file(&stack.name, &stack.stored()).await?),
        };
        let operation = Operation {
            number: last.map_or(0, |last| last.number) + 1,
            id: cluster::new_id(),
            kind,
            stage,
            caller: request.caller.stored(),
            options: request.options.clone(),
            previous,
            failure: None,
            denied: None,
        };
        if let Some(source) = request.source {
            let source = plan.as_ref().map_or(source, |plan| &plan.design.source);
            stack.source = Some(self.save_file(&stack.name, source).await?);
        }
        if kind == OperationKind::Update {
            stack.updated_at = Some(self.services.node.clock.now());
        }
        stack.settings = request.settings.clone();
        stack.set_status(operation.status(), Some("User Initiated".into()));
        stack.operation = Some(operation);
        match (&plan, stage) {
            (Some(plan), Stage::Build) => build::claim(&mut stack, plan),
            (Some(plan), _) => clean_up::mark(&mut stack, plan),
            (None, _) => {}
        }
        log.of_stack(&stack);
        self.running.lock().insert(stack.name.clone(), log.progress.clone());
        if let Err(error) = self.save(&stack).await {
            self.running.lock().remove(&stack.name);
            // The record may have been stored all the same.
            self.resume(lock, stack.name.clone());
            return Err(error);
        }
        let (sender, ending) = oneshot::channel();
        self.spawn(lock, Run { plan, ending: Some(sender), ..Run::new(self, stack.clone(), log) }.run());
        Ok((stack, Ending(ending)))
    }

    /// Goes on with the operations that a stop or a crash has interrupted.
    pub(crate) fn resume_operations(self: &Arc<Self>) {
        for stack in self.stacks_in(None).filter(|stack| stack.running().is_some()) {
            let lock = self.lock_of(&stack.name).try_lock_owned().expect("nothing else has run yet");
            self.resume(lock, stack.name.clone());
        }
    }

    fn resume(self: &Arc<Self>, lock: StackLock, name: Name) {
        let service = self.clone();
        self.spawn(lock, async move {
            let mut stack = match service.load(&name) {
                Ok(stack) if stack.running().is_some() => stack,
                Ok(_) => return,
                Err(error) => return tracing::error!("cannot go on with the stack {}: {error}", name.name),
            };
            let mut log = EventLog::new(&service.services);
            let number = stack.operation.as_ref().map_or(0, |operation| operation.number);
            *log.progress.events.lock() = service.load_events(&stack, number).await.ok().flatten().unwrap_or_default();
            stack.reason = Some("The server has restarted, and goes on.".into());
            log.learn_from(&stack);
            log.of_stack(&stack);
            service.running.lock().insert(name, log.progress.clone());
            Run::new(&service, stack, log).run().await;
        });
    }

    fn spawn(&self, lock: StackLock, work: impl Future<Output = ()> + Send + 'static) {
        let stopping = self.stopping.clone();
        self.services.node.spawn(async move {
            stopping.run_until_cancelled(work).await;
            drop(lock);
        });
    }
}

impl Run {
    fn new(service: &Arc<CloudFormation>, stack: Stack, log: EventLog) -> Self {
        let caller = service.services.access.restore(&stack.operation.as_ref().expect("it has been started").caller);
        Self { service: service.clone(), stack, caller, log, plan: None, summary: Summary::default(), ending: None }
    }

    fn operation(&self) -> &Operation {
        self.stack.operation.as_ref().expect("it has been started")
    }

    /// Returns the caller that makes the changes.
    fn acting(&self) -> Caller {
        let (caller, secrets) =
            (self.service.acting(&self.caller, &self.stack, &self.stack.settings), self.stack.secrets.clone());
        caller.masking(Arc::new(move |resource| secrets.mask(resource)))
    }

    fn drops_messages(&self) -> bool {
        let Self { caller, stack, .. } = self;
        Request { caller, source: None, settings: &stack.settings, options: &self.operation().options }.drops_messages()
    }

    /// A stage fails only if the store does. It is then run again, for as long as that takes.
    async fn run(mut self) {
        loop {
            let outcome = match self.operation().stage {
                Stage::Build => self.build().await,
                Stage::CleanUp => self.clean_up().await,
                Stage::RollBack => self.roll_back().await,
                Stage::Stopped | Stage::Over => break,
            };
            if let Err(error) = outcome {
                if let Some(ending) = self.ending.take() {
                    tracing::error!("cannot go on with the stack {} for now: {error}", self.stack.name.name);
                    let _ = ending.send(Err(error.with_hint("The server will go on with the deploy once it can.")));
                }
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
        self.service.running.lock().remove(&self.stack.name);
        if let Err(error) = self.delete_what_is_unused().await {
            tracing::warn!("cannot delete the old files of the stack {}: {error}", self.stack.name.name);
        }
        let outcome = match &self.operation().failure {
            Some(failure) => Err(Error::invalid(failure)),
            None => Ok(Summary { changes: self.log.progress.changes.lock().clone(), ..self.summary.clone() }),
        };
        if let Some(ending) = self.ending.take() {
            let _ = ending.send(outcome);
        }
    }

    async fn commit(&mut self, stack: Stack) -> Result<()> {
        self.service.save(&stack).await?;
        self.stack = stack;
        Ok(())
    }

    /// Moves on to another stage.
    async fn enter(&mut self, mut stack: Stack, stage: Stage, reason: Option<String>) -> Result<()> {
        let operation = stack.operation.as_mut().expect("it has been started");
        operation.stage = stage;
        let status = operation.status();
        let is_news = status != stack.status();
        stack.set_status(status, reason);
        if stage == Stage::RollBack {
            // The events that tell the cause must not be lost.
            self.service.save_events(&stack, self.operation().number, &self.log.progress.events()).await?;
        }
        self.commit(stack).await?;
        if is_news {
            self.log.of_stack(&self.stack);
        }
        Ok(())
    }

    /// Ends the operation. The stack's reason is the operation's failure, if any.
    async fn finish(&mut self, mut stack: Stack, stage: Stage, status: Status) -> Result<()> {
        let (service, server) = (self.service.clone(), self.service.services.access.server());
        let deploy = Deploy::new(&service.services, &server, &self.stack.name, false);
        for entry in std::mem::take(&mut stack.entries) {
            if entry.state != State::Released || entry.resource.exists(&deploy).await? {
                stack.entries.push(entry);
            }
        }
        let operation = stack.operation.as_mut().expect("it has been started");
        operation.stage = stage;
        let (number, reason) = (operation.number, operation.failure.clone());
        stack.set_status(status, reason);
        if stage == Stage::Over {
            stack.info.secrets.keep_those_in(stack.entries.iter().map(|entry| entry.resource.stored_text()));
        }
        if status.is_empty() {
            stack.imported.clear();
            stack.outputs.clear();
            stack.listings.iter_mut().for_each(|listing| listing.outputs.clear());
        }
        // The last event shows only once the record says the same.
        let last = self.log.in_order(stack_event(&service.services, &stack));
        stack.last_event_at = last.at;
        service.save_events(&stack, number, &[self.log.progress.events(), vec![last.clone()]].concat()).await?;
        if status == Status::DeleteComplete {
            stack.deleted_at = Some(last.at);
            service.keep_as_deleted(&stack).await?;
        }
        self.commit(stack).await?;
        self.log.progress.events.lock().push(last);
        Ok(())
    }

    /// As on AWS, only the change set that has been executed is kept.
    async fn delete_what_is_unused(&self) -> Result<()> {
        let Self { service, stack, .. } = self;
        let executed = self.operation().options.change_set_arn.clone().filter(|_| stack.exists());
        let all = service.change_sets.list(&ChangeSet::key_of(&stack.name, ""));
        let others = all.iter().filter(|it| Some(it.arn(&service.services.node.account)) != executed);
        let remove = |rows: &mut [Option<ChangeSet>]| {
            rows.fill(None);
            Ok::<_, Error>(())
        };
        service.change_sets.update_all(&Vec::from_iter(others.map(|it| it.key())), remove).await?;
        service.delete_unused_files(stack).await
    }
}
