//! A custom resource in its template and its stack.

use async_trait::async_trait;
use base::{Error, FunctionName, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::{
    Services,
    resource::{Built, Deploy, PhysicalId, Resource, StackBuilder, State, as_text, left_out},
};
use template::{Members, Properties, ReturnValues};

use super::request::{Answer, RequestType};

const MAX_TIMEOUT_SECS: u64 = 3600;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Custom {
    pub(super) stack_arn: String,
    pub(super) logical_id: String,
    pub(super) kind: String,
    pub(super) function: FunctionName,
    pub(super) properties: Value,
    /// While it is being updated, these are the properties that it had.
    pub(super) old_properties: Option<Value>,
    pub(super) timeout_secs: u64,
    /// Its handler, or one of its properties, refers to a resource that is left out.
    touches_left_out: bool,
    /// The handler gives this when it has created the resource.
    pub(super) physical_id: Option<String>,
    /// This is `None` until the handler has answered for these properties.
    outcome: Option<Outcome>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Outcome {
    Done {
        data: Members,
        is_secret: bool,
    },
    /// The handler has failed, and needs what yukue lacks. The text says so.
    LeftOut {
        why: String,
        /// The handler is asked again once `yukue runtime install` has added to this many sets of packages.
        installed_sets: usize,
    },
}

/// CloudFormation gives a handler every scalar as text.
fn all_as_text(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(all_as_text).collect(),
        Value::Object(members) => members.into_iter().map(|(name, inner)| (name, all_as_text(inner))).collect(),
        scalar => as_text(&scalar).into(),
    }
}

fn installed_sets(services: &Services) -> usize {
    services.get::<lambda::Options>().languages.installed_sets()
}

/// Shows `hide` each value that the handler has marked `NoEcho`.
pub fn custom(stack: &StackBuilder, it: &Properties, hide: &mut dyn FnMut(&str)) -> Built {
    let previous = Vec::from_iter(stack.previous::<Custom>(it).filter(|(_, state)| *state != State::Released));
    let token: String = it.or_default("ServiceToken")?;
    if !stack.runs(&token) || !token.contains(":lambda:") {
        return left_out(None, "its ServiceToken is no function that runs here");
    }
    let mut properties = Members::new();
    for name in it.resource.properties.keys() {
        let value = Some(it.value_without_secrets(name)?).filter(|value| !value.is_null());
        properties.extend(value.map(|value| (name.clone(), all_as_text(value))));
    }
    if !it.with_placeholders().is_empty() && previous.is_empty() {
        return left_out(None, "it refers to a resource that is left out");
    }
    let timeout_secs = it.get("ServiceTimeout")?.unwrap_or(MAX_TIMEOUT_SECS);
    if !(1..=MAX_TIMEOUT_SECS).contains(&timeout_secs) {
        return Err(it.diagnostic_on("ServiceTimeout", format!("ServiceTimeout is 1 to {MAX_TIMEOUT_SECS} seconds.")));
    }
    let function = FunctionName::parse(&token, None, stack.region(), stack.account());
    let wanted = Custom {
        stack_arn: it.stack_context().stack_id.clone(),
        logical_id: it.resource.id.clone(),
        kind: it.resource.kind.clone(),
        function: function.map_err(|error| it.diagnostic_on("ServiceToken", error))?,
        properties: properties.into(),
        old_properties: None,
        timeout_secs,
        touches_left_out: it.touches_left_out(),
        physical_id: None,
        outcome: None,
    };
    let custom = match previous.iter().rfind(|(_, state)| *state != State::Leaving) {
        Some((last, _))
            if last.properties == wanted.properties && !stack.services.is_some_and(|it| last.may_work_now(it)) =>
        {
            Custom::clone(last)
        }
        Some((last, _)) => wanted.after(last),
        None => wanted,
    };
    stack.add(it, custom.clone())?;

    let name = stack.generated_name(&it.resource.id, 128);
    Ok(Ok(match custom.outcome {
        Some(Outcome::LeftOut { why, .. }) => return left_out(None, why),
        Some(Outcome::Done { data, is_secret }) => {
            data.values().filter(|_| is_secret).flat_map(template::as_list).for_each(|value| hide(&as_text(value)));
            let (reference, attributes) = (custom.physical_id.unwrap_or_default(), data.into_iter().collect());
            ReturnValues { reference, attributes, ..ReturnValues::default() }
        }
        // The doctor runs no handler, and examines what refers to the resource all the same.
        None if stack.services.is_none() => return left_out(None, "only a deploy runs its handler"),
        None => ReturnValues { reference: custom.physical_id.unwrap_or(name), is_pending: true, ..Default::default() },
    }))
}

impl Custom {
    pub fn own_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    pub fn why_left_out(&self) -> Option<&str> {
        if let Some(Outcome::LeftOut { why, .. }) = &self.outcome { Some(why) } else { None }
    }

    fn may_work_now(&self, services: &Services) -> bool {
        matches!(self.outcome, Some(Outcome::LeftOut { installed_sets: then, .. }) if then < installed_sets(services))
    }

    /// Returns this resource as an update of another.
    pub fn after(&self, last: &Self) -> Self {
        let old_properties = last.physical_id.is_some().then(|| last.properties.clone());
        Self { old_properties, physical_id: last.physical_id.clone(), outcome: None, ..self.clone() }
    }

    /// Has the handler create or update the resource. Returns it with all that the handler has told, even if it failed.
    pub async fn create_or_update(&self, deploy: &Deploy<'_>) -> (Self, Result<()>) {
        let is_update = self.old_properties.is_some();
        let answer = match self.ask(deploy, if is_update { RequestType::Update } else { RequestType::Create }).await {
            Ok(answer) => answer,
            Err(error) => return (self.clone(), Err(error)),
        };
        let with = |physical_id, outcome| Self { physical_id, outcome, old_properties: None, ..self.clone() };
        match answer {
            Answer { failure: None, physical_id, data, is_secret, .. } => {
                (with(physical_id, Some(Outcome::Done { data, is_secret })), Ok(()))
            }
            Answer { failure: Some(why), .. } if is_update => (self.clone(), Err(Error::Invalid(why))),
            Answer { failure: Some(why), lacks, .. } if lacks.is_some() || self.touches_left_out => {
                let lacks = lacks.unwrap_or("a resource that is left out");
                let first_line = why.lines().next().unwrap_or_default().trim_end_matches('.');
                let why = format!("its handler needs {lacks}. {first_line}");
                (with(None, Some(Outcome::LeftOut { why, installed_sets: installed_sets(deploy) })), Ok(()))
            }
            // As on AWS, the rollback asks the handler to delete what it may have made.
            Answer { failure: Some(why), physical_id, .. } => (with(physical_id, None), Err(Error::Invalid(why))),
        }
    }
}

#[async_trait]
impl Resource for Custom {
    /// An update that gives another id has replaced the resource, and the old one then leaves the stack.
    fn physical_id(&self) -> PhysicalId {
        let stack = self.stack_arn.split('/').nth(1).unwrap_or_default();
        let own_id = self.physical_id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
        PhysicalId::new(&self.function.region, format!("custom resource {stack}-{}{own_id}", self.logical_id))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![lambda::resources::function_id(&self.function)]
    }

    async fn exists(&self, _: &Deploy<'_>) -> Result<bool> {
        Ok(self.physical_id.is_some() || self.outcome.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        self.create_or_update(deploy).await.1
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        if self.physical_id.is_none() {
            return Ok(());
        }
        match self.ask(deploy, RequestType::Delete).await {
            // Nobody is left who could delete it.
            Err(Error::NotFound(_)) => Ok(()),
            answer => answer?.failure.map_or(Ok(()), |why| Err(Error::Invalid(why))),
        }
    }
}
