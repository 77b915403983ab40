//! The service's resource in templates.

use async_trait::async_trait;
use aws_protocol::{from_properties, from_stored_properties};
use base::{Account, Name, Result, TagChange, Tags, Timestamp};
use delivery::{Destination, stream::StreamArn};
use queue::QueueName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::resource::{
    Built, Deploy, Kind, Phase, PhysicalId, Resource, Resources, StackBuilder, found, ignore_if_on, ignore_keys,
    left_out, return_values, tags,
};
use template::Properties;

use crate::{Pipes, definitions};

pub const RESOURCES: Resources =
    Resources { types: &[("AWS::Pipes::Pipe", pipe)], kinds: &[Kind::of::<Pipe>("Pipe", Phase::Consumers)] };

const MEMBERS: &str =
    "Description DesiredState Enrichment EnrichmentParameters RoleArn Source SourceParameters Target TargetParameters";
const READ_ACTION: &str = "pipes:DescribePipe";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipe {
    name: Name,
    /// A pipe from a stream has none.
    source: Option<QueueName>,
    /// These are its enrichment and its target.
    destinations: Vec<Destination>,
    settings: Value,
    tags: Tags,
}

fn pipe(stack: &StackBuilder, it: &Properties) -> Built {
    let name = Name::new(stack.region(), &stack.name(it, "Name", 64)?);
    let arn = definitions::Pipe::arn_of(&name, stack.account());
    let state = it.get::<String>("DesiredState")?.unwrap_or_else(|| "RUNNING".into());
    let values = return_values(&name.name, [("Arn", &arn), ("CurrentState", &state), ("StateReason", "")]);
    let destination = |property| -> template::Result<_> {
        let arn: String = it.need(property)?;
        it.check_resolved(&arn)?;
        Ok(Destination::from_arn(&arn, stack.account()).filter(|_| stack.runs(&arn)))
    };
    let source = match (destination("Source")?, StreamArn::parse(&it.need::<String>("Source")?, stack.account())) {
        (Some(Destination::Queue(queue)), _) => Some(queue),
        (_, Some(stream)) => match lambda::resources::lacks_stream(stack, it, &stream)? {
            Some(why) => return left_out(Some(values), why),
            None => None,
        },
        _ => return left_out(Some(values), "its source is no queue or stream that runs here"),
    };
    let Some(target) = destination("Target")? else { return left_out(Some(values), "its target doesn't run here") };
    let mut destinations = vec![target];
    if !it.or_default::<String>("Enrichment")?.is_empty() {
        let Some(function @ Destination::Function(_)) = destination("Enrichment")? else {
            return left_out(Some(values), "its enrichment is no function that runs here");
        };
        destinations.push(function);
    }
    ignore_if_on(it, "LogConfiguration");
    ignore_keys(stack, it, "KmsKeyIdentifier");
    let mut settings = it.pick(MEMBERS)?;
    let of_target = settings.get_mut("TargetParameters").and_then(Value::as_object_mut);
    if of_target.and_then(|parameters| parameters.remove("CloudWatchLogsParameters")).is_some() {
        it.note(it.diagnostic_on("TargetParameters", "CloudWatchLogsParameters has no effect here."));
    }
    stack.add(it, Pipe { name, source, destinations, settings, tags: tags(it)? }).map(|()| Ok(values))
}

impl Pipe {
    /// Returns the queue that it takes messages from, unless it is stopped.
    pub fn consumed_queue(&self) -> Option<&QueueName> {
        self.source.as_ref().filter(|_| self.settings["DesiredState"] != "STOPPED")
    }

    /// Returns the members of `CreatePipe`.
    fn members(&self) -> Value {
        let mut members = self.settings.clone();
        members["Name"] = json!(self.name.name);
        if !self.tags.is_empty() {
            members["Tags"] = json!(self.tags);
        }
        members
    }
}

#[async_trait]
impl Resource for Pipe {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("pipe {}", self.name.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        let needed = self.destinations.iter().filter_map(|destination| match destination {
            Destination::Queue(queue) => Some(PhysicalId::of_queue(queue)),
            Destination::Function(function) => Some(lambda::resources::function_id(function)),
            _ => None,
        });
        needed.chain(self.source.as_ref().map(PhysicalId::of_queue)).collect()
    }

    fn check(&self, account: &Account) -> Result<()> {
        let region = &self.name.region;
        definitions::Pipe::new(region, from_properties(&self.members())?, Timestamp(0))?.plan(account)?.check(region)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(found(deploy.get::<Pipes>().pipe(&deploy.server, READ_ACTION, &self.name))?.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let (pipes, region) = (deploy.get::<Pipes>(), &self.name.region);
        let input = from_stored_properties(&self.members())?;
        if !exists {
            return pipes.create_pipe(deploy.caller, region, input).await.map(drop);
        }
        let settings = definitions::Pipe::new(region, input, Timestamp(0))?.settings;
        let all = Value::from_iter(MEMBERS.split(' ').map(|name| (name, settings[name].clone())));
        let updated = pipes.update_pipe(deploy.caller, &self.name, all).await?;
        for change in TagChange::between(&updated.tags, &self.tags) {
            pipes.tag_pipe(deploy.caller, &self.name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Pipes>().delete_pipe(deploy.caller, &self.name).await.map(drop)
    }
}
