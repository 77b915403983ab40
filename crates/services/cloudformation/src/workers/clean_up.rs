//! The stage that removes what is leaving the stack. A deletion has only this one.

use base::Result;
use service::resource::{Deploy, Entry, State};
use template::Diagnostic;

use super::{Run, build::Replacements};
use crate::{
    Verb,
    definitions::{OperationKind, Stack, Stage, Status},
    plan::{Plan, failure_at},
};

/// Writes into the record what is to be removed. What is to be retained leaves the stack in the same stage.
pub(super) fn mark(stack: &mut Stack, plan: &Plan) {
    stack.replace(plan.removals.iter().rev().map(|step| {
        let is_retained = step.verb == Verb::Retain;
        let entry = Entry { state: State::Leaving, outlasts_removal: is_retained, ..step.entry.clone() };
        (entry.resource.physical_id(), Some(entry))
    }));
}

impl Run {
    pub(super) async fn clean_up(&mut self) -> Result<()> {
        let (service, caller, name) = (self.service.clone(), self.acting(), self.stack.name.clone());
        let deploy = Deploy::new(&service.services, &caller, &name, self.drops_messages());
        let (kind, is_forced) = (self.operation().kind, self.operation().options.is_forced);
        let mut leaving = Vec::from_iter(self.stack.entries.iter().filter(|it| it.state == State::Leaving).cloned());
        leaving.sort_by_key(|entry| entry.resource.order());
        let stack = self.stack.clone();
        let stays = |logical_id: &str| {
            kind != OperationKind::Delete && stack.listings.iter().any(|it| it.logical_id == logical_id)
        };
        self.log.expect(leaving.iter().map(|it| &*it.logical_id), &|id| if stays(id) { "UPDATE" } else { "DELETE" });

        let (mut gone, mut failure) = (Replacements::new(), None);
        for entry in leaving.iter().rev() {
            let id = entry.resource.physical_id();
            self.log.begin(&stack, &entry.logical_id);
            let removing = async {
                service.holdings.lock().check_unneeded(&id, &name)?;
                entry.resource.remove_if_there(&deploy).await
            };
            let why_kept = match if entry.outlasts_removal { Ok(()) } else { removing.await } {
                Ok(()) => entry.outlasts_removal.then(|| "It is retained.".into()),
                Err(error) if is_forced => Some(stack.secrets.mask(format!("It is retained. {error}"))),
                Err(error) => {
                    let place = Diagnostic { line: None, about: entry.logical_id.clone(), text: String::new() };
                    let why = failure_at(&stack, &format!("stack {}", name.name), &place, error).error.to_string();
                    self.log.fail(&stack, &entry.logical_id, "DELETE", &why);
                    let way_on = match kind {
                        OperationKind::Delete => ", or DeleteStack is given it in RetainResources",
                        _ => "",
                    };
                    let why = why.trim_end_matches('.');
                    failure = Some(format!("{why}. It stays in the stack until that is mended{way_on}."));
                    break;
                }
            };
            self.log.report(&stack, if why_kept.is_some() { Verb::Retain } else { Verb::Remove }, entry);
            gone.push((id.clone(), why_kept.is_some().then(|| Entry { state: State::Released, ..entry.clone() })));
            self.log.complete(&stack, &entry.logical_id, &|id| why_kept.clone().filter(|_| id == entry.logical_id));
        }

        let status = match (kind, &failure) {
            (OperationKind::Create, _) => Status::CreateComplete,
            (OperationKind::Update, _) => Status::UpdateComplete,
            (OperationKind::Delete, None) => Status::DeleteComplete,
            (OperationKind::Delete, Some(_)) => Status::DeleteFailed,
        };
        let mut stack = self.stack.clone();
        stack.replace(gone);
        stack.operation.as_mut().expect("it has been started").failure = failure;
        self.finish(stack, Stage::Over, status).await
    }
}
