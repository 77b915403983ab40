//! The calls of `yukue deploy`, `destroy` and `stacks`. They start the same operations as the API's, but bring a project's
//! files along, remember parameters, and wait their turn where the API refuses a busy stack.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Name, Result, Timestamp};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use service::resource::{AnyResource, code_digest};
use template::Template;

use super::View;
use crate::{
    Change, CloudFormation, Source, Summary,
    definitions::{OnFailure, Options, Settings, Stack},
    plan::Request,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Deployment {
    pub stack: String,
    /// A deployment without a source destroys the stack.
    pub source: Option<Source>,
    pub drops_messages: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StackStatus {
    pub name: String,
    pub region: String,
    pub status: String,
    pub reason: Option<String>,
    /// These two count the logical ids of its templates.
    pub resources: usize,
    pub left_out: usize,
    pub changed_at: Option<Timestamp>,
}

/// A deployment with what its stack remembers.
struct Completed {
    source: Option<Source>,
    settings: Settings,
    options: Options,
}

impl Completed {
    fn new(stack: &Stack, Deployment { source, drops_messages, .. }: &Deployment) -> Self {
        let (mut source, mut settings) = (source.clone(), stack.settings.clone());
        if let Some(source) = &mut source {
            // The plan says what is wrong with a template that can't be read.
            let template = Template::parse(&source.text).ok();
            let is_declared = |name: &&String| template.as_ref().is_some_and(|it| it.parameter(name).is_some());
            for (name, value) in stack.parameters.iter().filter(|(name, _)| is_declared(name)) {
                source.parameters.entry(name.clone()).or_insert_with(|| value.clone());
            }
            settings.imports.extend(source.imports.clone());
            settings.tags = source.tags.clone().unwrap_or(settings.tags);
        }
        let options = Options { drops_messages: *drops_messages, on_failure: OnFailure::Delete, ..Options::default() };
        Self { source, settings, options }
    }

    fn request<'a>(&'a self, caller: &'a Caller) -> Request<'a> {
        Request { caller, source: self.source.as_ref(), settings: &self.settings, options: &self.options }
    }
}

impl CloudFormation {
    fn admit(&self, caller: &Caller, operation: &str, stack: &Name) -> Result<()> {
        self.authorize(caller, operation, stack)?;
        if base::checks::is_word(&stack.name, "-", 128) {
            return Ok(());
        }
        let name = &stack.name;
        Err(Error::invalid(format!(
            "A stack's name is 1 to 128 letters, digits and hyphens, so not {name:?}. Pass --stack NAME."
        )))
    }

    fn check_exists(&self, stack: &Stack) -> Result<()> {
        if stack.exists() {
            return Ok(());
        }
        let Name { name, region } = &stack.name;
        let names = Vec::from_iter(self.stacks_in(Some(region)).map(|other| other.name.name.clone())).join(", ");
        let others = if names.is_empty() { "is none at all".into() } else { format!("are: {names}") };
        Err(Error::NotFound(format!("There is no stack {name} in {region}. There {others}.")))
    }

    /// Returns what a deploy would do.
    pub fn preview<'a>(
        &'a self,
        caller: &'a Caller,
        region: &'a str,
        deployment: &'a Deployment,
    ) -> BoxFuture<'a, Result<Summary>> {
        Box::pin(async move {
            let name = Name::new(region, &deployment.stack);
            self.admit(caller, if deployment.source.is_some() { "CreateChangeSet" } else { "DeleteStack" }, &name)?;
            let (_lock, stack) = self.lock(&name).await?;
            let completed = Completed::new(&stack, deployment);
            if deployment.source.is_some() {
                return Ok(self.plan(&stack, completed.request(caller)).await?.summary);
            }
            self.check_exists(&stack)?;
            Ok(self.plan_deletion(&stack, completed.request(caller)).await?.summary)
        })
    }

    /// Stores a zip for a deploy that is about to follow.
    pub async fn add_code(&self, caller: &Caller, stack: &Name, zip: Bytes) -> Result<()> {
        self.admit(caller, "CreateChangeSet", stack)?;
        self.save_bytes(stack, zip).await.map(drop)
    }

    /// Returns once the deploy is over. It goes on even if nobody waits for that.
    pub fn deploy<'a>(
        self: &'a Arc<Self>,
        caller: &'a Caller,
        region: &'a str,
        deployment: &'a Deployment,
    ) -> BoxFuture<'a, Result<Summary>> {
        Box::pin(async move {
            let name = Name::new(region, &deployment.stack);
            self.admit(caller, if deployment.source.is_some() { "ExecuteChangeSet" } else { "DeleteStack" }, &name)?;
            let (lock, stack) = self.lock(&name).await?;
            let completed = Completed::new(&stack, deployment);
            let request = completed.request(caller);
            if deployment.source.is_none() {
                self.check_exists(&stack)?;
                return self.start_deletion((lock, stack), request).await?.wait().await;
            }
            let plan = self.plan(&stack, request).await?;
            let source = code_digest(&serde_json::to_vec(&plan.design.source).expect("a source is plain data"));
            if !plan.summary.missing_code.is_empty() {
                return Err(Error::invalid("A function's code has not been uploaded. Deploy again."));
            } else if stack.source == Some(source) && !plan.changes_anything(&stack, request.settings) {
                return Ok(plan.summary);
            }
            self.start_deploy((lock, stack), request, Some(plan)).await?.1.wait().await
        })
    }

    /// Returns a stack's resources to a caller who may deploy it.
    pub fn resources_of(&self, caller: &Caller, stack: &Name) -> Result<Vec<AnyResource>> {
        self.admit(caller, "ExecuteChangeSet", stack)?;
        Ok(self.load(stack)?.entries.into_iter().map(|entry| entry.resource).collect())
    }

    /// Returns the steps that the running deploy has made so far.
    pub fn progress(&self, caller: &Caller, stack: &Name) -> Result<Vec<Change>> {
        self.admit(caller, "DescribeStackEvents", stack)?;
        Ok(self.running.lock().get(stack).map(|progress| progress.changes.lock().clone()).unwrap_or_default())
    }

    /// Lists the stacks of every region.
    pub fn statuses(&self, caller: &Caller) -> Result<Vec<StackStatus>> {
        caller.authorize("cloudformation:ListStacks", &"*")?;
        let statuses = self.stacks_in(None).map(|stack| {
            let resources =
                Vec::from_iter(View::all_of(&stack, &self.services).flat_map(|view| view.resources(&self.services)));
            StackStatus {
                name: stack.name.name.clone(),
                region: stack.name.region.clone(),
                status: stack.status().to_string(),
                reason: stack.operation.as_ref().and_then(|operation| operation.failure.clone()),
                resources: resources.len(),
                left_out: resources.iter().filter(|it| it.is_left_out).count(),
                changed_at: stack.updated_at.or(Some(stack.created_at)).filter(|at| at.0 > 0),
            }
        });
        Ok(statuses.collect())
    }
}
