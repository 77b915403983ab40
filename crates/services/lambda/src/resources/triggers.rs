//! What calls a function: mappings, permissions, and the settings of asynchronous calls.

use std::sync::Arc;

use async_trait::async_trait;
use aws_protocol::{from_properties, from_stored_properties};
use base::{Account, Error, Result, Tags, Timestamp};
use delivery::{Engine, stream::StreamArn};
use queue::QueueName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{
    Services,
    resource::{
        Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, as_text, is_on, left_out, return_values, tags,
    },
};
use template::Properties;
use uuid::Uuid;

use super::{function_id, functions, with_members};
use crate::{
    Lambda, Resource as TaggedResource,
    definitions::{self, FunctionName, Source, mapping_settings},
    model::{CreateEventSourceMappingRequest, UpdateEventSourceMappingRequest},
};

const SHARED: &str = "BatchSize Enabled FilterCriteria FunctionResponseTypes KmsKeyArn MaximumBatchingWindowInSeconds \
                      MetricsConfig ProvisionedPollerConfig ScalingConfig";
const FOR_STREAMS: &str = "BisectBatchOnFunctionError DestinationConfig MaximumRecordAgeInSeconds MaximumRetryAttempts \
                           ParallelizationFactor StartingPosition StartingPositionTimestamp TumblingWindowInSeconds";
const FOR_BROKERS: &str = "AmazonManagedKafkaEventSourceConfig DocumentDBEventSourceConfig Queues SelfManagedEventSource \
                           SelfManagedKafkaEventSourceConfig SourceAccessConfigurations Topics";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    #[serde(flatten)]
    pub source: Source,
    pub function: FunctionName,
    id: Uuid,
    settings: Value,
    tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permission {
    function: FunctionName,
    id: String,
    settings: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InvokeConfig {
    function: FunctionName,
    settings: Value,
}

/// Says why an entry that reads a stream is left out, if it is. One that its stack has already is refused, since leaving it out
/// would remove its checkpoints.
pub fn lacks_stream(stack: &StackBuilder, it: &Properties, stream: &StreamArn) -> template::Result<Option<String>> {
    match stack.services.map(|services| services.get::<Engine>().stream_provider().check(stream)) {
        Some(Ok(())) => Ok(stack.is_left_out(stream.as_str()).then(|| "its stream is".into())),
        Some(Err(why)) if stack.has_previous(it) => Err(it.diagnostic(why)),
        _ => Ok(Some(format!("its stream needs `yukue serve --service {}=URL`", stream.service()))),
    }
}

pub fn mapping(stack: &StackBuilder, it: &Properties) -> Built {
    let Some(function) = functions::named(stack, it, "FunctionName")? else { return left_out(None, "its function is") };
    let arn: Option<String> = it.get("EventSourceArn")?;
    let stream = arn.as_deref().and_then(|arn| StreamArn::parse(arn, stack.account()));
    if let Some(stream) = &stream {
        if let Some(why) = lacks_stream(stack, it, stream)? {
            return left_out(None, why);
        }
    } else if arn.as_ref().map_or(it.written("SelfManagedEventSource").is_some(), |arn| !stack.has_service_of(arn)) {
        return left_out(None, "its source is no queue or stream that runs here");
    } else if arn.as_ref().and_then(|arn| QueueName::from_arn(stack.account(), arn)).is_none() {
        let name = if it.resource.is_generated { "Queue" } else { "EventSourceArn" };
        let why =
            format!("{name} must be the ARN of a queue in account {}, such as !GetAtt Queue.Arn.", stack.account());
        return Err(it.diagnostic_on(name, why));
    }
    // Only a mapping from Kafka writes logs.
    it.accept("LoggingConfig");
    if it.resource.is_generated {
        // SAM takes these for every event, and drops them for a queue.
        it.accept("ConsumerGroupId KafkaBootstrapServers SchemaRegistryConfig SecretsManagerKmsKeyId");
    }
    if let Some(name) = FOR_BROKERS.split_whitespace().find(|name| is_on(it, name)) {
        return Err(it.diagnostic_on(name, format!("{name} is for other sources. AWS refuses it for a queue too.")));
    }
    let mut settings = it.pick(&format!("{SHARED} {FOR_STREAMS}"))?;
    if let Some(name) = FOR_STREAMS.split_whitespace().find(|&name| stream.is_none() && !settings[name].is_null()) {
        return Err(it.diagnostic_on(name, format!("{name} is for streams. AWS refuses it for a queue too.")));
    }
    let on_failure = as_text(&settings["DestinationConfig"]["OnFailure"]["Destination"]);
    let is_bucket = on_failure.starts_with("arn:aws:s3:") && !stack.is_left_out(&on_failure);
    if !is_bucket && !stack.runs(&on_failure) {
        it.note(it.diagnostic("The destination OnFailure is left out."));
        settings["DestinationConfig"] = Value::Null;
    }
    let members = with_members(&settings, [("FunctionName", json!(function.name)), ("EventSourceArn", json!(arn))]);
    let source = from_properties(&members).and_then(|input| Source::new(&input, stack.account()));
    let source = source.map_err(|error| it.refusal(error))?;
    // A stream's mapping keeps its id, and with that its checkpoints, when it gets another function.
    let before = stack.previous::<Mapping>(it).find(|(old, _)| stream.is_some() && old.source.is_same(&source));
    let live = stack.services.and_then(|it| existing(it, &source, &function)).map(|it| it.id);
    let id = live.or(before.map(|(old, _)| old.id)).unwrap_or_else(cluster::new_id);
    let mapping = Mapping { source, function, id, settings, tags: tags(it)? };
    let arn = mapping.definition(stack.account()).map_err(|error| it.refusal(error))?.arn(stack.account());
    let id = id.to_string();
    stack.add(it, mapping).map(|()| Ok(return_values(&id, [("Id", &id), ("EventSourceMappingArn", &arn)])))
}

pub fn permission(stack: &StackBuilder, it: &Properties) -> Built {
    let Some(function) = functions::named(stack, it, "FunctionName")? else { return left_out(None, "its function is") };
    if is_on(it, "EventSourceToken") {
        return left_out(None, "yukue has no such callers");
    }
    if it.get::<String>("SourceArn")?.is_some_and(|source| stack.is_left_out(&source)) {
        return left_out(None, "its source is");
    }
    let id = stack.generated_name(&it.resource.id, 100);
    let mut settings =
        it.pick("Action FunctionUrlAuthType InvokedViaFunctionUrl Principal PrincipalOrgID SourceAccount SourceArn")?;
    settings["StatementId"] = json!(id);
    stack.add(it, Permission { function, id: id.clone(), settings }).map(|()| Ok(return_values(&id, [("Id", &id)])))
}

pub fn invoke_config(stack: &StackBuilder, it: &Properties) -> Built {
    let Some(function) = functions::named(stack, it, "FunctionName")? else { return left_out(None, "its function is") };
    let function = function.with(Some(&it.need::<String>("Qualifier")?));
    let mut settings = it.pick("DestinationConfig MaximumEventAgeInSeconds MaximumRetryAttempts")?;
    for outcome in ["OnSuccess", "OnFailure"] {
        if !stack.runs(&as_text(&settings["DestinationConfig"][outcome]["Destination"])) {
            it.note(it.diagnostic(format!("The destination {outcome} is left out.")));
            settings["DestinationConfig"][outcome] = Value::Null;
        }
    }
    stack
        .add(it, InvokeConfig { function, settings })
        .map(|()| Ok(return_values(&stack.generated_name(&it.resource.id, 128), [])))
}

fn of_function(settings: &Value, function: &FunctionName) -> Value {
    with_members(settings, [("FunctionName", json!(function.name))])
}

fn existing(services: &Services, source: &Source, function: &FunctionName) -> Option<Arc<definitions::Mapping>> {
    let all = services.get::<Lambda>().list_mappings(&services.access.server(), Some(&function.region)).ok()?;
    all.into_iter().find(|mapping| mapping.source.is_same(source) && mapping.function == *function)
}

impl Mapping {
    pub fn definition(&self, account: &Account) -> Result<definitions::Mapping> {
        let mut mapping =
            definitions::Mapping::new(self.id, self.source.clone(), self.function.clone(), self.tags.clone());
        mapping.apply(mapping_settings(from_properties(&self.properties())?), account, Timestamp(0)).map(|()| mapping)
    }

    /// Returns the members of `CreateEventSourceMapping`, without the source.
    fn properties(&self) -> Value {
        with_members(&self.settings, [("FunctionName", json!(self.function.name)), ("Tags", json!(self.tags))])
    }

    fn live(&self, deploy: &Deploy) -> Option<Arc<definitions::Mapping>> {
        match self.source {
            Source::Queue(_) => existing(deploy, &self.source, &self.function),
            Source::Stream(_) => deploy.get::<Lambda>().mapping(&deploy.server, &self.id.to_string()).ok(),
        }
    }

    fn live_id(&self, deploy: &Deploy) -> String {
        self.live(deploy).map(|mapping| mapping.id.to_string()).unwrap_or_default()
    }
}

#[async_trait]
impl Resource for Mapping {
    fn physical_id(&self) -> PhysicalId {
        let name = match &self.source {
            Source::Queue(queue) => format!("mapping from {} to {}", queue.name(), self.function),
            Source::Stream(stream) => format!("mapping {} from {}", self.id, stream.arn),
        };
        PhysicalId::new(&self.function.region, name)
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        self.source.queue().map(PhysicalId::of_queue).into_iter().chain([function_id(&self.function)]).collect()
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        let Source::Queue(queue) = &self.source else { return Ok(()) };
        definitions::Mapping::check_timeouts(
            &plan.queue(queue).await?,
            &functions::planned_config(plan, &self.function)?,
        )
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(self.live(deploy).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let lambda = deploy.get::<Lambda>();
        let input = CreateEventSourceMappingRequest {
            function_name: self.function.arn(deploy.account()),
            event_source_arn: Some(self.source.arn(deploy.account())),
            ..from_stored_properties(&self.properties())?
        };
        if !exists {
            return lambda.create_mapping(deploy.caller, &self.function.region, self.id, input).await.map(drop);
        }
        let id = self.live_id(deploy);
        let settings = UpdateEventSourceMappingRequest { uuid: id.clone(), ..mapping_settings(input) };
        lambda.put_mapping(deploy.caller, settings, true).await?;
        functions::set_tags(deploy, TaggedResource::Mapping(id), &self.tags).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Lambda>().delete_mapping(deploy.caller, &self.live_id(deploy)).await.map(drop)
    }
}

#[async_trait]
impl Resource for Permission {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.function.region, format!("permission {} of function {}", self.id, self.function))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![function_id(&self.function)]
    }

    fn grantees(&self) -> Vec<&str> {
        Vec::from_iter(self.settings["Principal"].as_str())
    }

    fn check(&self, account: &Account) -> Result<()> {
        let input = from_properties(&of_function(&self.settings, &self.function))?;
        definitions::Policy::adding(Vec::new(), 0, input, &self.function.arn(account)).map(drop)
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        functions::planned_config(plan, &self.function).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        let policy = deploy.get::<Lambda>().policy(&deploy.server, &self.function);
        Ok(policy.is_ok_and(|policy| policy.document.statements().iter().any(|statement| statement["Sid"] == self.id)))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let input = from_stored_properties(&of_function(&self.settings, &self.function))?;
        // The statement is replaced in one write, or a delivery in between would be denied and dropped.
        deploy.get::<Lambda>().put_permission(deploy.caller, &self.function, input, true).await.map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Lambda>().remove_permission(deploy.caller, &self.function, &self.id, None).await
    }
}

impl InvokeConfig {
    /// Returns the members of `PutFunctionEventInvokeConfig`. SAM gives a destination a `Type`, which is not one.
    fn properties(&self) -> Value {
        let mut properties = of_function(&self.settings, &self.function);
        for pointer in ["/DestinationConfig/OnSuccess", "/DestinationConfig/OnFailure"] {
            if let Some(destination) = properties.pointer_mut(pointer).and_then(Value::as_object_mut) {
                destination.remove("Type");
            }
        }
        properties
    }
}

#[async_trait]
impl Resource for InvokeConfig {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.function.region, format!("asynchronous settings of {}", self.function))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![function_id(&self.function)]
    }

    fn check(&self, account: &Account) -> Result<()> {
        let input = from_properties(&self.properties())?;
        definitions::InvokeConfig::check_not_empty(&input)?;
        definitions::InvokeConfig::default().with(input, &self.function, account, Timestamp(0)).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(!matches!(deploy.get::<Lambda>().invoke_config(&deploy.server, &self.function), Err(Error::NotFound(_))))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let input = from_stored_properties(&self.properties())?;
        deploy.get::<Lambda>().put_invoke_config(deploy.caller, &self.function, input, false).await.map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Lambda>().delete_invoke_config(deploy.caller, &self.function).await
    }
}
