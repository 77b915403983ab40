//! The stage that returns a stack to the record that it had before its deploy.

use std::collections::HashMap;

use base::{Error, Result};
use service::resource::{AnyResource, Deploy, Entry, State};

use super::{
    Run,
    build::{Replacements, put},
};
use crate::{
    definitions::{OnFailure, Operation, OperationKind, Stack, Stage, Status, StoredStack},
    resources::Custom,
};

/// Returns what must be stored for the entry that `before` was.
async fn put_back(deploy: &Deploy<'_>, entry: &Entry, before: &Entry) -> Result<Replacements> {
    let mut wanted = before.clone();
    if let Some((old, new)) = before.resource.downcast::<Custom>().zip(entry.resource.downcast()) {
        wanted.resource = AnyResource::new(deploy.definitions, old.after(new));
    }
    let exists = entry.resource.exists(deploy).await?;
    if exists && let Some(loss) = wanted.resource.loss_if_put(deploy).await? {
        return Err(Error::invalid(loss + "."));
    }
    let (stored, outcome) = put(deploy, &wanted, exists).await;
    let (old_id, id) = (entry.resource.physical_id(), stored.resource.physical_id());
    // The next deploy removes a custom resource that even this update has replaced.
    let replaced = (old_id != id).then(|| (old_id, Some(Entry { state: State::Leaving, ..entry.clone() })));
    outcome.map(|()| replaced.into_iter().chain([(id, Some(stored))]).collect())
}

/// Says what a rollback has left, and how to go on.
fn last_sentence(operation: &Operation, not_put_back: &[&str], not_removed: &[&str]) -> String {
    let way_on = match (operation.options.is_by_api, operation.kind, not_put_back) {
        _ if not_put_back.is_empty() && not_removed.is_empty() => return "Nothing has changed.".into(),
        (true, OperationKind::Update, [_, ..]) => {
            format!("Call ContinueUpdateRollback, with the ResourcesToSkip {} if need be.", not_put_back.join(", "))
        }
        (true, OperationKind::Create, _) => "Delete the stack.".into(),
        _ => "The next deploy will finish.".into(),
    };
    format!("Not all could be taken back. {way_on}")
}

impl Run {
    pub(super) async fn roll_back(&mut self) -> Result<()> {
        let (service, caller, stack) = (self.service.clone(), self.acting(), self.stack.clone());
        let (operation, deploy) = (self.operation().clone(), Deploy::rollback(&service.services, &caller, &stack.name));
        let mut previous: Option<Stack> = None;
        if let Some(digest) = &operation.previous {
            previous = Some(service.load_file::<StoredStack>(&stack.name, digest).await?.load(deploy.definitions)?);
        }
        let before = previous.iter().flat_map(|it| &it.entries).map(|entry| (entry.resource.physical_id(), entry));
        let before = HashMap::<_, _>::from_iter(before);
        let mut touched =
            Vec::from_iter(stack.entries.iter().map(|it| (it, before.get(&it.resource.physical_id()).copied())));
        touched.retain(|(entry, before)| Some(*entry) != *before);
        touched.sort_by_key(|(entry, _)| entry.resource.order());
        // What is new goes last, since what is put back may have come to depend on it.
        let (updated, mut created): (Vec<_>, Vec<_>) = touched.into_iter().partition(|(_, before)| before.is_some());
        created.reverse();

        let (mut undone, mut not_put_back, mut not_removed) = (Replacements::new(), Vec::new(), Vec::new());
        for (action, steps) in [("UPDATE", updated), ("DELETE", created)] {
            self.log.expect(steps.iter().map(|(entry, _)| &*entry.logical_id), &|_| action);
            for (entry, before) in steps {
                let id = entry.resource.physical_id();
                self.log.begin(&stack, &entry.logical_id);
                let in_doubt =
                    || vec![(id.clone(), Some(Entry { state: State::InDoubt, ..before.unwrap_or(entry).clone() }))];
                let outcome = match before {
                    _ if operation.options.skips(&entry.logical_id) => Ok(in_doubt()),
                    Some(before) => put_back(&deploy, entry, before).await,
                    None => entry.resource.remove_if_there(&deploy).await.map(|()| vec![(id.clone(), None)]),
                };
                match outcome {
                    Ok(replacements) => undone.extend(replacements),
                    // An update and its undoing make the same calls, so both stop at the one that is denied.
                    Err(Error::Denied(_)) if operation.denied == Some(id.to_string()) => undone.extend(in_doubt()),
                    Err(error) => {
                        self.log.fail(&stack, &entry.logical_id, action, &stack.secrets.mask(error));
                        if before.is_some() { &mut not_put_back } else { &mut not_removed }.push(&*entry.logical_id);
                        undone.extend(in_doubt().into_iter().filter(|_| before.is_none()));
                        continue;
                    }
                }
                self.log.complete(&stack, &entry.logical_id, &|_| None);
            }
        }

        // As on AWS, a new resource that can't be removed does not keep an update from being rolled back.
        let is_update = operation.kind == OperationKind::Update;
        let is_back = not_put_back.is_empty() && (is_update || not_removed.is_empty());
        let end = last_sentence(&operation, &not_put_back, &not_removed);
        let mut stack = self.stack.clone();
        stack.replace(undone);
        if let Some(previous) = previous.filter(|previous| is_back && !previous.status().is_empty()) {
            stack.return_to(previous.info);
        }
        let cause = operation.failure.map(|why| format!("{}. ", why.trim_end_matches('.'))).unwrap_or_default();
        stack.operation.as_mut().expect("it has been started").failure = Some(cause + &end);
        let (stage, status) = match (operation.kind, is_back) {
            (OperationKind::Update, true) => (Stage::Over, Status::UpdateRollbackComplete),
            (OperationKind::Update, false) => (Stage::Stopped, Status::UpdateRollbackFailed),
            (_, true) if operation.options.on_failure == OnFailure::Delete => (Stage::Over, Status::DeleteComplete),
            (_, true) => (Stage::Over, Status::RollbackComplete),
            (_, false) => (Stage::Over, Status::RollbackFailed),
        };
        self.finish(stack, stage, status).await
    }
}
