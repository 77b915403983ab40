//! Works out the steps from a stack's record to a design, and refuses all that can be refused before a step is taken.

use std::collections::{HashMap, HashSet};

use auth::Caller;
use base::{Error, Result, counted};
use service::resource::{AnyResource, Deploy, Entry, PlannedState, State, code_prefix, is_within};
use template::Diagnostic;

use crate::{
    Change, CloudFormation, DROP_MESSAGES, Design, Source, Summary, Verb,
    definitions::{DROP_MESSAGES_TAG, Listing, Options, ResourceChange, Settings, Stack, StackInfo, changes_between},
};

/// What a deploy or a deletion is asked to do.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// This is whoever has asked. The changes are made in the stack's role, if it has one.
    pub caller: &'a Caller,
    /// A request without a source deletes the stack.
    pub source: Option<&'a Source>,
    pub settings: &'a Settings,
    pub options: &'a Options,
}

pub struct Step {
    pub verb: Verb,
    pub entry: Entry,
    /// For a put, this is the entry that the record had in its place.
    pub before: Option<Entry>,
    pub place: Diagnostic,
}

pub struct Plan {
    pub design: Design,
    pub puts: Vec<Step>,
    /// While the design has pending values, these are only the removals that are certain.
    pub removals: Vec<Step>,
    pub changes: Vec<ResourceChange>,
    pub summary: Summary,
}

/// Why a plan is refused, or a step has failed.
pub struct Failure {
    /// It is empty if no one resource is the cause.
    pub logical_id: String,
    pub error: Error,
    /// The template would be refused whatever the server has.
    pub is_of_template: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { logical_id: String::new(), error, is_of_template: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Request<'_> {
    pub fn drops_messages(&self) -> bool {
        self.options.drops_messages || self.settings.tags.get(DROP_MESSAGES_TAG).is_some_and(|value| value == "true")
    }
}

struct Planner<'a> {
    service: &'a CloudFormation,
    request: Request<'a>,
    stack: &'a Stack,
    design: &'a Design,
    /// This makes only reads, as the server.
    deploy: &'a Deploy<'a>,
}

impl CloudFormation {
    pub(crate) async fn plan(&self, stack: &Stack, request: Request<'_>) -> Result<Plan, Failure> {
        let mut design = Design::default();
        if let Some(source) = request.source {
            let caller = self.acting(request.caller, stack, request.settings);
            design =
                self.design(&caller, stack, source, request.settings, request.options).await?.map_err(|wrong| {
                    Failure {
                        error: Error::Invalid(wrong.in_file(&source.file)),
                        logical_id: wrong.about,
                        is_of_template: true,
                    }
                })?;
        }
        design.secrets.add_all(&stack.secrets);
        let server = self.services.access.server();
        let deploy = &Deploy::new(&self.services, &server, &stack.name, false);
        let planner = Planner { service: self, request, stack, design: &design, deploy };
        planner.check_it_is_the_same_project()?;
        let (puts, removals) = (planner.puts().await?, planner.removals().await?);
        planner.check_exports()?;

        let stored = self.blobs().list(&code_prefix(&stack.name)).await.map_err(Error::from)?;
        // What is deferred may need any of the zips.
        let for_later = design.source.all_code().into_iter().filter(|_| design.has_pending);
        let needed = puts.iter().filter_map(|step| step.entry.resource.packed_code()).chain(for_later);
        let is_missing = |digest: &&String| !stored.iter().any(|(name, _)| name.ends_with(*digest));
        let change = |step: &Step| Change {
            verb: step.verb,
            resource: step.entry.logical_id.clone(),
            what: design.secrets.mask(step.entry.resource.physical_id()),
        };
        let summary = Summary {
            changes: puts.iter().chain(&removals).map(change).collect(),
            deferred: design.deferred().collect(),
            unchanged: design.entries.len() - puts.len(),
            missing_code: needed.filter(is_missing).cloned().collect(),
            notes: design.notes.clone(),
            outputs: design.outputs.clone(),
        };
        Ok(Plan {
            changes: changes_between(stack, &design.listings, &summary.changes),
            design,
            puts,
            removals,
            summary,
        })
    }
}

impl Plan {
    /// Tells whether the deploy would change anything that AWS counts as a change.
    pub fn changes_anything(&self, stack: &Stack, settings: &Settings) -> bool {
        let parameters = |listings: &[Listing]| listings.first().map(|it| it.parameters.clone());
        !self.changes.is_empty()
            || !self.summary.changes.is_empty()
            || !stack.status().is_stable()
            || self.design.outputs != stack.outputs
            || settings.tags != stack.settings.tags
            || parameters(&self.design.listings) != parameters(&stack.listings)
    }
}

/// Returns a failure that tells its place in the template, and none of the stack's secrets.
pub fn failure_at(stack: &StackInfo, file: &str, place: &Diagnostic, text: impl ToString) -> Failure {
    let text = Diagnostic { text: stack.secrets.mask(text.to_string()), ..place.clone() }.in_file(file);
    Failure { logical_id: place.about.clone(), error: Error::Invalid(text), is_of_template: false }
}

impl Planner<'_> {
    fn refusal(&self, place: &Diagnostic, text: impl ToString) -> Failure {
        let file = match self.request.source {
            Some(source) => source.file.clone(),
            None => format!("stack {}", self.stack.name.name),
        };
        failure_at(self.stack, &file, place, self.design.secrets.mask(text.to_string()))
    }

    /// Returns the end of a sentence that says how to allow a loss of messages.
    fn way_to_drop(&self) -> String {
        match (self.request.options.is_by_api, self.request.source) {
            (false, _) => DROP_MESSAGES.into(),
            (true, Some(_)) => {
                format!("deploy with the stack tag {DROP_MESSAGES_TAG}=true, which holds until it is removed")
            }
            (true, None) => format!("run `yukue destroy {} --drop-messages`", self.stack.name.name),
        }
    }

    /// Returns the entries that the stack holds now and will not hold afterwards.
    fn leaving(&self) -> Vec<&Entry> {
        let wanted = HashSet::<_>::from_iter(self.design.resources().map(|resource| resource.physical_id()));
        let deferred = Vec::from_iter(self.design.deferred());
        let may_stay = |entry: &Entry| deferred.iter().any(|outer| is_within(&entry.logical_id, outer));
        self.stack.held().filter(|entry| !wanted.contains(&entry.resource.physical_id()) && !may_stay(entry)).collect()
    }

    /// Tells whether the logical id of an entry that leaves is still in the template.
    fn replaces(&self, entry: &Entry) -> bool {
        self.design.entries.iter().any(|(new, _)| new.logical_id == entry.logical_id)
    }

    /// Returns the resource that holds the messages which would go with this one.
    fn message_holder<'a>(&'a self, resource: &'a AnyResource) -> &'a AnyResource {
        let Some(id) = resource.messages_wait_in() else { return resource };
        self.stack.held().map(|entry| &entry.resource).find(|other| other.physical_id() == id).unwrap_or(resource)
    }

    fn outlasts(&self, entry: &Entry) -> bool {
        let leaves = |old: &Listing| self.design.listings.iter().all(|new| new.logical_id != old.logical_id);
        let keeps_it = |old: &Listing| old.is_retained && is_within(&entry.logical_id, &old.logical_id) && leaves(old);
        self.request.options.skips(&entry.logical_id)
            || self.stack.listings.iter().any(keeps_it)
            || if self.replaces(entry) { entry.outlasts_replacement } else { entry.outlasts_removal }
    }

    async fn puts(&self) -> Result<Vec<Step>, Failure> {
        let Self { design, deploy, .. } = *self;
        let ours = HashMap::<_, _>::from_iter(self.stack.entries.iter().map(|it| (it.resource.physical_id(), it)));
        let planned = HashMap::from_iter(design.resources().map(|resource| (resource.physical_id(), resource)));
        let leaving = self.leaving().into_iter().filter(|entry| !self.outlasts(entry));
        let planned_state =
            PlannedState { planned, leaving: leaving.map(|it| it.resource.physical_id()).collect(), deploy };

        let mut puts = Vec::new();
        for (entry, place) in &design.entries {
            let (resource, id) = (&entry.resource, entry.resource.physical_id());
            let (exists, before) = (resource.exists(deploy).await?, ours.get(&id).copied());
            self.service.holdings.lock().check_free(&id, &self.stack.name).map_err(|why| self.refusal(place, why))?;
            if exists && before.is_none() {
                let text = format!("The {id} exists already, and is not this stack's. Delete it, or use another name.");
                return Err(self.refusal(place, text));
            }
            // What hasn't changed in the template is left alone, even if it has since been changed by hand. But a grant
            // to a deleted role holds for its successor only once the policy has been set again.
            let is_unchanged = before.is_some_and(|it| it.state == State::Settled && it.resource == *resource);
            if exists && is_unchanged && !self.grants_to_new_identity(resource).await? {
                continue;
            }
            resource.check_in_plan(&planned_state).await.map_err(|error| self.refusal(place, error))?;
            if exists
                && !self.request.drops_messages()
                && let Some(loss) = resource.loss_if_put(deploy).await?
            {
                return Err(self.refusal(place, format!("{loss}. To go ahead all the same, {}.", self.way_to_drop())));
            }
            let verb = if exists { Verb::Update } else { Verb::Create };
            puts.push(Step { verb, entry: entry.clone(), before: before.cloned(), place: place.clone() });
        }
        Ok(puts)
    }

    async fn removals(&self) -> Result<Vec<Step>, Failure> {
        let (mut leaving, mut removals) = (self.leaving(), Vec::new());
        leaving.sort_by_key(|entry| entry.resource.order());
        for entry in leaving.into_iter().rev() {
            let id = entry.resource.physical_id();
            let place = Diagnostic { line: None, about: entry.logical_id.clone(), text: String::new() };
            let (stays, exists) = (self.outlasts(entry), entry.resource.exists(self.deploy).await?);
            if exists && !stays {
                let unneeded = self.service.holdings.lock().check_unneeded(&id, &self.stack.name);
                unneeded.map_err(|why| self.refusal(&place, why))?;
                let holder = self.message_holder(&entry.resource);
                if let (held @ 1.., false) = (holder.messages(self.deploy).await?, self.request.drops_messages()) {
                    let (held, way) = (counted(held, holder.unit()), self.way_to_drop());
                    let fate = if self.replaces(entry) { "replace" } else { "remove" };
                    return Err(
                        self.refusal(&place, format!("The {id} holds {held}. To {fate} it all the same, {way}."))
                    );
                }
            }
            let verb = if stays && exists { Verb::Retain } else { Verb::Remove };
            removals.push(Step { verb, entry: entry.clone(), before: None, place });
        }
        Ok(removals)
    }

    async fn grants_to_new_identity(&self, resource: &AnyResource) -> Result<bool> {
        for arn in resource.grantees() {
            if let Some(identity) = self.design.resources().find(|other| other.is_principal(arn))
                && !identity.exists(self.deploy).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn check_exports(&self) -> Result<(), Failure> {
        let (outputs, listings) = (self.design.outputs.clone(), self.design.listings.clone());
        let after = StackInfo { outputs, listings, ..self.stack.info.clone() };
        let nowhere = Diagnostic { line: None, about: String::new(), text: String::new() };
        self.service.check_exports_are_free(&after).map_err(|why| self.refusal(&nowhere, why))?;
        if !self.request.options.is_by_api || self.design.has_pending {
            return Ok(());
        }
        for (_, old) in self.stack.all_outputs() {
            let Some(export) = &old.export else { continue };
            let new = after.all_outputs().find(|(_, new)| new.export == old.export).map(|(_, new)| &new.value);
            let mut others = self.service.stacks_in(Some(&self.stack.name.region));
            if new != Some(&old.value)
                && let Some(user) = others.find(|it| it.name != self.stack.name && it.imported.contains(export))
            {
                let fate = if new.is_some() { "updated" } else { "deleted" };
                return Err(Error::Invalid(format!(
                    "Export {export} cannot be {fate} as it is in use by {}",
                    user.name.name
                ))
                .into());
            }
        }
        Ok(())
    }

    /// Folders named `infra` are many, and one folder can have two templates.
    fn check_it_is_the_same_project(&self) -> Result<()> {
        let (old, new) = (self.stack.named_after.as_deref(), self.design.source.named_after.as_deref());
        let Some(path) = new.filter(|_| !self.stack.status().is_empty() && new != old) else { return Ok(()) };
        // The project may have been moved, or checked out again. Then it still has all but the versions of its functions.
        let has_all = self.leaving().iter().all(|entry| entry.resource.follows_code());
        if has_all && old.is_none_or(|old| old.rsplit('/').next() == path.rsplit('/').next()) {
            return Ok(());
        }
        let (name, from) = (&self.stack.name.name, old.unwrap_or("another template"));
        Err(Error::Conflict(format!(
            "The stack {name} was deployed from {from}. Pass --stack {name} to replace it, or --stack with another name."
        )))
    }
}
