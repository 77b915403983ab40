//! The service's resources in templates.

use std::sync::Arc;

use async_trait::async_trait;
use base::{Account, Name, Result, Tag, TagChange, Tags};
use delivery::Destination;
use policy::{Kind, Policy};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::{
    Services,
    resource::{
        self, Built, Deploy, OnDuplicate, Phase, PhysicalId, Resource, Resources, StackBuilder, as_attribute, as_text,
        found, ignore_if_on, left_out, policy_document, return_values, tags,
    },
};
use template::Properties;
use uuid::Uuid;

use crate::{Attributes, Endpoint, Sns};

pub const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::SNS::Subscription", subscription),
        ("AWS::SNS::Topic", topic),
        ("AWS::SNS::TopicPolicy", policy),
        ("AWS::SNS::TopicInlinePolicy", policy),
    ],
    kinds: &[
        resource::Kind::of::<Topic>("Topic", Phase::Storage),
        resource::Kind::of::<TopicPolicy>("TopicPolicy", Phase::ResourcePolicies),
        resource::Kind::of::<Subscription>("Subscription", Phase::Subscriptions),
    ],
};

const READ_ACTION: &str = "sns:GetTopicAttributes";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    name: Name,
    /// Those that the template doesn't set are empty, which removes them.
    attributes: Attributes,
    tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicPolicy {
    topic: Name,
    policy: Policy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    topic: Name,
    endpoint: Endpoint,
    /// This names its endpoint, without any password.
    label: String,
    id: Uuid,
    attributes: Attributes,
}

fn topic_id(name: &Name) -> PhysicalId {
    PhysicalId::new(&name.region, format!("topic {}", name.name))
}

fn attributes(properties: &Properties, names: &str) -> template::Result<Attributes> {
    let text = |name, value| if name == "MaximumMessageSize" { as_attribute(&value) } else { as_text(&value) };
    names.split(' ').map(|name| Ok((name.into(), text(name, properties.value(name)?)))).collect()
}

pub fn topic(stack: &StackBuilder, properties: &Properties) -> Built {
    let is_fifo: bool = properties.or_default("FifoTopic")?;
    let name = match properties.is_set("TopicName") || !is_fifo {
        true => stack.name(properties, "TopicName", 256)?,
        false => stack.name(properties, "TopicName", 251)? + ".fifo",
    };
    let name = Name::new(stack.region(), &name);
    let arn = crate::Topic::arn_of(&name, stack.account());
    let return_values = return_values(&arn, [("TopicArn", &arn), ("TopicName", &name.name)]);
    ignore_if_on(properties, "ArchivePolicy DataProtectionPolicy DeliveryStatusLogging");
    let mut attributes =
        attributes(properties, "DisplayName KmsMasterKeyId MaximumMessageSize SignatureVersion TracingConfig")?;
    // A topic that doesn't set this stays equal to one that a stack stored before the attribute existed.
    attributes.retain(|name, value| name != "MaximumMessageSize" || !value.is_empty());
    if is_fifo {
        let by_content: bool = properties.or_default("ContentBasedDeduplication")?;
        attributes.insert("FifoTopic".into(), "true".into());
        attributes.insert("ContentBasedDeduplication".into(), by_content.to_string());
        attributes.insert("FifoThroughputScope".into(), properties.or_default("FifoThroughputScope")?);
    } else {
        ignore_if_on(properties, "ContentBasedDeduplication FifoThroughputScope");
    }
    stack.add(properties, Topic { name: name.clone(), attributes, tags: tags(properties)? })?;
    for inline in properties.or_default::<Vec<Value>>("Subscription")? {
        if let Err(why) = subscribe(
            stack,
            properties,
            &name,
            [&inline["Protocol"], &inline["Endpoint"]].map(as_text),
            Attributes::new(),
        )? {
            properties.note(properties.diagnostic_on("Subscription", format!("A subscription is left out, as {why}.")));
        }
    }
    Ok(Ok(return_values))
}

pub fn subscription(stack: &StackBuilder, properties: &Properties) -> Built {
    let arn: String = properties.need("TopicArn")?;
    if !stack.runs(&arn) {
        return left_out(None, "its topic doesn't run here");
    }
    properties.check_resolved(&arn)?;
    let topic = crate::Topic::name_in("TopicArn", &arn, stack.account()).map_err(|error| properties.refusal(error))?;
    // The ARN has the region, and only a subscription of Firehose uses the role.
    properties.accept("Region SubscriptionRoleArn");
    ignore_if_on(properties, "ReplayPolicy");
    let attributes =
        attributes(properties, "DeliveryPolicy FilterPolicy FilterPolicyScope RawMessageDelivery RedrivePolicy")?;
    match subscribe(
        stack,
        properties,
        &topic,
        [properties.need("Protocol")?, properties.need("Endpoint")?],
        attributes,
    )? {
        Ok(id) => Ok(Ok(return_values(&format!("{arn}:{id}"), [("Arn", &format!("{arn}:{id}"))]))),
        Err(why) => left_out(None, why),
    }
}

/// Returns the subscription's id, or why it is left out.
fn subscribe(
    stack: &StackBuilder,
    properties: &Properties,
    topic: &Name,
    [protocol, text]: [String; 2],
    attributes: Attributes,
) -> template::Result<Result<Uuid, String>> {
    let protocol = protocol.to_ascii_lowercase();
    if Endpoint::UNSUPPORTED_PROTOCOLS.contains(&&*protocol) {
        return Ok(Err(format!("yukue doesn't deliver by {protocol}")));
    } else if stack.is_left_out(&text) {
        return Ok(Err("its endpoint is".into()));
    }
    properties.check_resolved(&text)?;
    let endpoint = Endpoint::parse(&protocol, &text, stack.account()).map_err(|error| properties.refusal(error))?;
    let id = stack
        .services
        .and_then(|services| existing(services, topic, &endpoint))
        .map_or_else(cluster::new_id, |same| same.id);
    let label = match &endpoint {
        Endpoint::Local(Destination::Queue(queue)) => PhysicalId::of_queue(queue).to_string(),
        Endpoint::Local(Destination::Function(function)) => format!("function {function}"),
        // Two that differ only in a password are two subscriptions.
        other if other.shown(stack.account()) != text => format!("{} ({id})", other.shown(stack.account())),
        _ => text,
    };
    stack.add(properties, Subscription { topic: topic.clone(), endpoint, label, id, attributes }).map(|()| Ok(id))
}

pub fn policy(stack: &StackBuilder, properties: &Properties) -> Built {
    let is_inline = properties.resource.kind.contains("Inline");
    let arns: Vec<String> = if is_inline { vec![properties.need("TopicArn")?] } else { properties.need("Topics")? };
    let policy = policy_document(stack, properties, &properties.need("PolicyDocument")?, Kind::Resource)?;
    for arn in arns.iter().filter(|arn| !stack.is_left_out(arn)) {
        let topic =
            crate::Topic::name_in("TopicArn", arn, stack.account()).map_err(|error| properties.diagnostic(error))?;
        stack.add(properties, TopicPolicy { topic, policy: policy.clone() })?;
    }
    let id = stack.generated_name(&properties.resource.id, 128);
    Ok(Ok(return_values(&id, [("Id", &id)])))
}

fn subscriptions(services: &Services, topic: &Name) -> Vec<Arc<crate::Subscription>> {
    services.get::<Sns>().subscriptions_of(&services.access.server(), READ_ACTION, topic).unwrap_or_default()
}

fn existing(services: &Services, topic: &Name, endpoint: &Endpoint) -> Option<Arc<crate::Subscription>> {
    subscriptions(services, topic).into_iter().find(|it| it.endpoint == *endpoint)
}

/// A request to confirm is no message.
async fn undelivered(deploy: &Deploy<'_>, subscriptions: Vec<Arc<crate::Subscription>>) -> Result<usize> {
    let mut waiting = 0;
    for subscription in subscriptions.iter().filter(|it| it.is_confirmed) {
        waiting += deploy.get::<Sns>().delivery_stats(subscription).await.waiting;
    }
    Ok(waiting)
}

impl Topic {
    fn tag_list(&self) -> Vec<Tag> {
        self.tags.clone().into_iter().map(Into::into).collect()
    }
}

#[async_trait]
impl Resource for Topic {
    fn physical_id(&self) -> PhysicalId {
        topic_id(&self.name)
    }

    fn check(&self, _: &Account) -> Result<()> {
        crate::Topic::new(&self.name, self.attributes.clone(), self.tag_list(), 0).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(found(deploy.get::<Sns>().topic(&deploy.server, READ_ACTION, &self.name))?.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        if !exists {
            return deploy
                .get::<Sns>()
                .create_topic(deploy.caller, &self.name, self.attributes.clone(), self.tag_list())
                .await;
        }
        let mut changes = self.attributes.clone();
        changes.entry("MaximumMessageSize".into()).or_default();
        deploy.get::<Sns>().set_topic_attributes(deploy.caller, &self.name, changes).await?;
        for change in
            TagChange::between(&deploy.get::<Sns>().topic(&deploy.server, READ_ACTION, &self.name)?.tags, &self.tags)
        {
            deploy.get::<Sns>().tag_topic(deploy.caller, &self.name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Sns>().delete_topic(deploy.caller, &self.name).await
    }

    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        let waiting = deploy.get::<Sns>().waiting_in(&self.name).await;
        Ok(waiting + undelivered(deploy, subscriptions(deploy, &self.name)).await?)
    }
}

#[async_trait]
impl Resource for TopicPolicy {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.topic.region, format!("policy of topic {}", self.topic.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![topic_id(&self.topic)]
    }

    fn grantees(&self) -> Vec<&str> {
        self.policy.grantees().collect()
    }

    fn on_duplicate(&self) -> OnDuplicate {
        OnDuplicate::Replace
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(found(deploy.get::<Sns>().topic(&deploy.server, READ_ACTION, &self.topic))?
            .is_some_and(|it| it.attributes.contains_key("Policy")))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        deploy
            .get::<Sns>()
            .set_topic_attributes(deploy.caller, &self.topic, [("Policy".into(), self.policy.to_string())].into())
            .await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy
            .get::<Sns>()
            .set_topic_attributes(deploy.caller, &self.topic, [("Policy".into(), String::new())].into())
            .await
    }
}

impl Subscription {
    /// Returns its topic's ARN and its queue, if it delivers to one.
    pub fn fed_queue(&self, account: &Account) -> Option<(String, queue::QueueName)> {
        let Endpoint::Local(Destination::Queue(queue)) = &self.endpoint else { return None };
        Some((crate::Topic::arn_of(&self.topic, account), queue.clone()))
    }

    fn arn(&self, deploy: &Deploy) -> String {
        existing(deploy, &self.topic, &self.endpoint).map(|it| it.arn(deploy.account())).unwrap_or_default()
    }
}

#[async_trait]
impl Resource for Subscription {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.topic.region, format!("subscription of {} to topic {}", self.label, self.topic.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        let endpoint = match &self.endpoint {
            Endpoint::Local(Destination::Queue(queue)) => Some(PhysicalId::of_queue(queue)),
            Endpoint::Local(Destination::Function(function)) => Some(lambda::resources::function_id(function)),
            _ => None,
        };
        endpoint.into_iter().chain([topic_id(&self.topic)]).collect()
    }

    fn check(&self, account: &Account) -> Result<()> {
        crate::Subscription::new(self.id, &self.topic, self.endpoint.clone(), self.attributes.clone(), account)
            .map(drop)
    }

    /// As on AWS, a subscription can be to a topic of another region.
    fn may_cross_regions(&self) -> bool {
        true
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(existing(deploy, &self.topic, &self.endpoint).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let attributes = self.attributes.clone();
        match exists {
            true => deploy.get::<Sns>().set_subscription_attributes(deploy.caller, &self.arn(deploy), attributes).await,
            false => deploy
                .get::<Sns>()
                .subscribe_with_id(
                    deploy.caller,
                    self.id,
                    &self.topic,
                    self.endpoint.clone(),
                    attributes,
                    deploy.address.canonical_url.clone(),
                )
                .await
                .map(drop),
        }
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Sns>().unsubscribe(deploy.caller, &self.arn(deploy)).await
    }

    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        undelivered(deploy, Vec::from_iter(existing(deploy, &self.topic, &self.endpoint))).await
    }
}
