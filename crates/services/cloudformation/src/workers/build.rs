//! The stage that puts all that is new or has changed. It plans again after each round that has made a pending value.

use std::collections::{HashMap, HashSet};

use base::{Error, Result};
use service::resource::{AnyResource, Deploy, Entry, PhysicalId, State};
use template::Diagnostic;

use super::{Run, clean_up};
use crate::{
    Source, Verb,
    definitions::{Action, OnFailure, OperationKind, Stack, Stage, Status},
    plan::{Failure, Plan, Request, Step, failure_at},
    resources::Custom,
};

/// Each entry takes the place of the one with its id. Without an entry, that one is removed.
pub(super) type Replacements = Vec<(PhysicalId, Option<Entry>)>;

/// Writes into the record what a round is about to do, so that it can be finished or undone after a crash.
pub(super) fn claim(stack: &mut Stack, Plan { design, puts, changes, .. }: &Plan) {
    let in_doubt = |Step { entry, .. }: &Step| {
        (entry.resource.physical_id(), Some(Entry { state: State::InDoubt, ..entry.clone() }))
    };
    stack.replace(puts.iter().map(in_doubt));
    stack.named_after.clone_from(&design.source.named_after);
    stack.parameters.clone_from(&design.source.parameters);
    stack.imported.clone_from(&design.imported);
    stack.secrets.add_all(&design.secrets);
    stack.list(design.listings.clone());
    for change in changes {
        match stack.updated_at.filter(|_| change.action == Action::Modify) {
            Some(at) => stack.resources_updated_at.insert(change.logical_id.clone(), at),
            None => stack.resources_updated_at.remove(&change.logical_id),
        };
    }
}

/// Puts an entry. Returns it as it must be stored, which for a custom resource has what its handler has told.
pub(super) async fn put(deploy: &Deploy<'_>, entry: &Entry, exists: bool) -> (Entry, Result<()>) {
    let (resource, outcome) = match entry.resource.downcast::<Custom>() {
        Some(custom) => {
            let (custom, outcome) = custom.create_or_update(deploy).await;
            (AnyResource::new(deploy.definitions, custom), outcome)
        }
        None => (entry.resource.clone(), entry.resource.put(deploy, exists).await),
    };
    (Entry { state: if outcome.is_ok() { entry.state } else { State::InDoubt }, ..entry.with(resource) }, outcome)
}

/// Returns the notes on each logical id as one text.
fn notes_by_logical_id(notes: &[Diagnostic]) -> HashMap<&str, String> {
    let mut texts = HashMap::<&str, String>::new();
    for note in notes {
        texts
            .entry(&note.about)
            .and_modify(|text| *text += &format!(" {}", note.text))
            .or_insert_with(|| note.text.clone());
    }
    texts
}

impl Run {
    pub(super) async fn build(&mut self) -> Result<()> {
        let plan = match self.plan.take() {
            Some(plan) => Ok(plan),
            None => self.plan_again().await,
        };
        let mut stack = self.stack.clone();
        let failure = match plan {
            Ok(plan) => match self.round(&plan, &mut stack).await {
                Ok(()) => return Ok(()),
                Err(failure) => failure,
            },
            Err(failure) => failure,
        };
        self.fail(stack, failure).await
    }

    async fn plan_again(&self) -> Result<Plan, Failure> {
        let Self { service, stack, caller, .. } = self;
        let source: Source = service.load_file(&stack.name, stack.source.as_deref().unwrap_or_default()).await?;
        let request =
            Request { caller, source: Some(&source), settings: &stack.settings, options: &self.operation().options };
        service.plan(stack, request).await
    }

    /// After a failure, `stack` is the record as it must be stored.
    async fn round(&mut self, plan: &Plan, stack: &mut Stack) -> Result<(), Failure> {
        if plan.design.has_pending && plan.puts.is_empty() {
            return Err(Error::invalid(
                "It refers to a version of a parameter or a secret that this deploy doesn't make.",
            )
            .into());
        }
        let mut claimed = stack.clone();
        claim(&mut claimed, plan);
        self.commit(claimed).await?;
        stack.clone_from(&self.stack);
        let notes = notes_by_logical_id(&plan.design.notes);
        self.announce(plan, &notes);

        let mut done = Replacements::new();
        let outcome = self.put_all(plan, &notes, &mut done).await;
        stack.clone_from(&self.stack);
        stack.replace(done);
        if let Err((failure, denied)) = outcome {
            stack.operation.as_mut().expect("it has been started").denied = denied;
            return Err(failure);
        } else if plan.design.has_pending {
            return Ok(self.commit(stack.clone()).await?);
        }

        let mut whole = stack.clone();
        whole.replace(plan.design.entries.iter().map(|(entry, _)| (entry.resource.physical_id(), Some(entry.clone()))));
        whole.outputs.clone_from(&plan.design.outputs);
        clean_up::mark(&mut whole, plan);
        self.summary = plan.summary.clone();
        for (about, text) in notes.iter().filter(|(about, _)| !self.log.knows(about)) {
            self.log
                .note(&self.stack, Diagnostic { line: None, about: (*about).into(), text: text.clone() }.in_file(""));
        }
        Ok(self.enter(whole, Stage::CleanUp, None).await?)
    }

    /// Tells of the logical ids that change without a step, such as those that are left out.
    fn announce(&mut self, plan: &Plan, notes: &HashMap<&str, String>) {
        self.log.learn_from(&self.stack);
        let changes = plan.changes.iter().filter(|it| it.action != Action::Remove && !it.is_deferred);
        let actions = HashMap::<_, _>::from_iter(changes.map(|it| (&*it.logical_id, it.action)));
        let with_steps = HashSet::<_>::from_iter(plan.puts.iter().map(|step| &*step.entry.logical_id));
        let mut others = Vec::from_iter(actions.keys().copied().filter(|id| !with_steps.contains(id)));
        others.sort_unstable();
        let steps = plan.puts.iter().map(|step| &*step.entry.logical_id).chain(others.iter().copied());
        let is_new = self.operation().kind == OperationKind::Create;
        self.log.expect(steps, &|id| if is_new || actions.get(id) == Some(&Action::Add) { "CREATE" } else { "UPDATE" });
        for logical_id in others {
            self.log.begin(&self.stack, logical_id);
            self.log.complete(&self.stack, logical_id, &|id| notes.get(id).cloned());
        }
    }

    /// A failure comes with the physical id of the resource, if its update was denied.
    async fn put_all(
        &mut self,
        plan: &Plan,
        notes: &HashMap<&str, String>,
        done: &mut Replacements,
    ) -> Result<(), (Failure, Option<String>)> {
        let (service, caller, name) = (self.service.clone(), self.acting(), self.stack.name.clone());
        let deploy = Deploy::new(&service.services, &caller, &name, self.drops_messages());
        let cancellation = self.log.progress.cancellation.clone();
        let untried = |steps: &[Step]| {
            Vec::from_iter(steps.iter().map(|it| (it.entry.resource.physical_id(), it.before.clone())))
        };
        let cancelled = || (Error::invalid("The deploy has been cancelled.").into(), None);
        for (at, step @ Step { entry, verb, before, .. }) in plan.puts.iter().enumerate() {
            let (id, is_custom) = (entry.resource.physical_id(), entry.resource.downcast::<Custom>().is_some());
            if cancellation.is_cancelled() {
                done.extend(untried(&plan.puts[at..]));
                return Err(cancelled());
            }
            self.log.begin(&self.stack, &entry.logical_id);
            let putting = put(&deploy, entry, *verb == Verb::Update);
            // Only a handler can take so long that a cancellation must not wait for it.
            let answered =
                if is_custom { cancellation.run_until_cancelled(putting).await } else { Some(putting.await) };
            let Some((stored, outcome)) = answered else {
                done.extend(untried(&plan.puts[at + 1..]));
                return Err(cancelled());
            };
            if stored.resource.physical_id() != id {
                done.push((id.clone(), before.clone()));
            }
            done.push((stored.resource.physical_id(), Some(stored.clone())));
            if let Err(error) = outcome {
                done.extend(untried(&plan.puts[at + 1..]));
                let denied = (matches!(error, Error::Denied(_)) && *verb == Verb::Update).then(|| id.to_string());
                let failure = failure_at(&self.stack, &plan.design.source.file, &step.place, error);
                return Err((Failure { logical_id: entry.logical_id.clone(), ..failure }, denied));
            }
            if let Some(custom) = stored.resource.downcast::<Custom>() {
                // A handler must not be asked again after a crash, nor the id that it has given be forgotten.
                let mut stack = self.stack.clone();
                stack.replace(done.clone());
                self.commit(stack).await.map_err(|error| (error.into(), None))?;
                done.clear();
                self.log.complete_custom(&self.stack, &entry.logical_id, custom);
            } else {
                self.log.complete(&self.stack, &entry.logical_id, &|id| notes.get(id).cloned());
            }
            self.log.report(&self.stack, *verb, &stored);
        }
        Ok(())
    }

    async fn fail(&mut self, mut stack: Stack, Failure { logical_id, error, .. }: Failure) -> Result<()> {
        let (why, is_new) = (error.to_string(), self.operation().kind == OperationKind::Create);
        if !logical_id.is_empty() {
            self.log.fail(&self.stack, &logical_id, if is_new { "CREATE" } else { "UPDATE" }, &why);
        }
        let operation = stack.operation.as_mut().expect("it has been started");
        operation.failure = Some(why.clone());
        match operation.options.on_failure {
            OnFailure::DoNothing if !self.log.progress.cancellation.is_cancelled() => {
                self.finish(stack, Stage::Stopped, if is_new { Status::CreateFailed } else { Status::UpdateFailed })
                    .await
            }
            _ => self.enter(stack, Stage::RollBack, Some(why)).await,
        }
    }
}
