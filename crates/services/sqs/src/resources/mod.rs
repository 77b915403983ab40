//! The service's resources in templates.

use std::collections::BTreeSet;

use async_trait::async_trait;
use base::{Account, Error, Result, TagChange, Tags, brief};
use policy::{Kind, Policy};
use queue::{Attributes, QueueName, RedrivePolicy, Seq, Settings};
use serde::{Deserialize, Serialize};
use service::resource::{
    self, Built, Deploy, OnDuplicate, Phase, PhysicalId, PlannedState, Resource, Resources, StackBuilder, as_attribute,
    policy_document, return_values, tags,
};
use template::Properties;

pub const RESOURCES: Resources = Resources {
    types: &[("AWS::SQS::Queue", queue), ("AWS::SQS::QueuePolicy", policy), ("AWS::SQS::QueueInlinePolicy", policy)],
    kinds: &[
        resource::Kind::of::<Queue>("Queue", Phase::Storage),
        resource::Kind::of::<QueuePolicy>("QueuePolicy", Phase::ResourcePolicies),
    ],
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub name: QueueName,
    attributes: Attributes,
    tags: Tags,
    dead_letters: Option<QueueName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuePolicy {
    pub queue: QueueName,
    pub policy: Policy,
}

pub fn queue(stack: &StackBuilder, it: &Properties) -> Built {
    let (is_fifo, mut attributes) = (it.or_default("FifoQueue")?, Attributes::new());
    for name in Settings::NAMES.into_iter().filter(|name| !["Policy", "FifoQueue"].contains(name)) {
        attributes.extend(
            Some(as_attribute(&it.value(name)?)).filter(|text| !text.is_empty()).map(|text| (name.into(), text)),
        );
    }
    if is_fifo {
        attributes.insert("FifoQueue".into(), "true".into());
    } else {
        attributes.retain(|name, value| name != "ContentBasedDeduplication" || value != "false");
    }
    let name = it
        .get("QueueName")?
        .unwrap_or_else(|| stack.generated_name(&it.resource.id, 75) + if is_fifo { ".fifo" } else { "" });
    let rule =
        "A QueueName is up to 80 letters, digits, - and _. It ends in .fifo if FifoQueue is true, and only then.";
    let name =
        QueueName::for_new_queue(stack.region(), &name, is_fifo).map_err(|_| it.diagnostic_on("QueueName", rule))?;
    let dead_letters =
        attributes.get("RedrivePolicy").and_then(|text| RedrivePolicy::parse(text, &name, stack.account()).ok());
    let (url, arn) = (stack.queue_url(&name), name.arn(stack.account()));
    let return_values = return_values(&url, [("Arn", &arn), ("QueueName", name.name()), ("QueueUrl", &url)]);
    stack
        .add(it, Queue { name, attributes, tags: tags(it)?, dead_letters: dead_letters.map(|it| it.target) })
        .map(|()| Ok(return_values))
}

pub fn policy(stack: &StackBuilder, it: &Properties) -> Built {
    let is_inline = it.resource.kind.contains("Inline");
    let (urls, policy) = (
        if is_inline { vec![it.need("Queue")?] } else { it.need::<Vec<String>>("Queues")? },
        policy_document(stack, it, &it.need("PolicyDocument")?, Kind::Resource)?,
    );
    for url in urls.into_iter().filter(|url| !stack.is_left_out(url)) {
        let queue = QueueName::from_url(&url, stack.region())
            .ok_or_else(|| it.diagnostic(format!("{url} is not a queue's URL. That is its Ref.")))?;
        stack.add(it, QueuePolicy { queue, policy: policy.clone() })?;
    }
    let id = stack.generated_name(&it.resource.id, 128);
    Ok(Ok(return_values(&id, [("Id", &id)])))
}

impl Queue {
    pub fn settings(&self, account: &Account) -> Result<Settings> {
        Ok(Settings::defaults(&self.name).with(&self.attributes, &self.name, account).map_err(broker::Error::from)?)
    }
}

impl Queue {
    /// Returns the messages with which S3 has tested the queue as a destination. They are nobody's work, so they don't
    /// keep a stack from being rolled back or deleted.
    async fn test_events(&self, deploy: &Deploy<'_>) -> Result<BTreeSet<Seq>> {
        const OLDEST: usize = 100;
        let parsed = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap_or_default();
        let is_test = |body: &str| {
            let body = parsed(body);
            // A topic wraps it in a notification.
            let event = body["Message"].as_str().map_or_else(|| body.clone(), parsed);
            event["Service"] == "Amazon S3" && event["Event"] == "s3:TestEvent"
        };
        let oldest = deploy.broker.peek(&deploy.server, &self.name, &Default::default(), 0, OLDEST).await?.messages;
        Ok(oldest
            .iter()
            .filter(|it| it.sender.ends_with(".amazonaws.com") && is_test(&it.body))
            .map(|it| it.seq)
            .collect())
    }
}

#[async_trait]
impl Resource for Queue {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::of_queue(&self.name)
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        self.dead_letters.iter().filter(|&target| *target != self.name).map(PhysicalId::of_queue).collect()
    }

    fn check(&self, account: &Account) -> Result<()> {
        queue::Tags::default().with(self.tags.clone()).map_err(broker::Error::from)?;
        self.settings(account).map(drop)
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        let Some(target) = &self.dead_letters else { return Ok(()) };
        if *target == self.name && !plan.deploy.broker.has_queue(target) {
            return Err(Error::invalid("A new queue can't be its own dead-letter queue, which must exist first."));
        }
        match plan.queue(target).await?.takes_dead_letters_from(&self.name.arn(plan.deploy.account())) {
            true => Ok(()),
            false => Err(Error::invalid(format!("The RedriveAllowPolicy of {} does not allow it.", target.name()))),
        }
    }

    fn queue_settings(&self, account: &Account) -> Option<Result<Settings>> {
        Some(self.settings(account))
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.broker.has_queue(&self.name))
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let (broker, caller, name) = (&deploy.broker, deploy.caller, &self.name);
        if !exists {
            return Ok(broker.create_queue(caller, name, &self.attributes, self.tags.clone()).await?);
        }
        let old = broker.describe(&deploy.server, name).await?.0;
        let mut changes = old.settings.changes_to(&self.settings(deploy.account())?, deploy.account());
        changes.remove("Policy");
        if !changes.is_empty() {
            broker.set_attributes(caller, name, &changes).await?;
        }
        for change in TagChange::between(old.tags.all(), &self.tags) {
            match change {
                TagChange::Add(tags) => broker.tag(caller, name, tags.into_iter().map(Into::into).collect()).await?,
                TagChange::Remove(keys) => broker.untag(caller, name, &keys).await?,
            }
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        let outcome = match deploy.drops_messages {
            true => deploy.broker.delete_queue(deploy.caller, &self.name).await,
            false => deploy.broker.delete_empty_queue(deploy.caller, &self.name, self.test_events(deploy).await?).await,
        };
        Ok(outcome?)
    }

    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        let total = deploy.broker.describe(&deploy.server, &self.name).await?.1.total();
        Ok(total.saturating_sub(self.test_events(deploy).await?.len()))
    }

    async fn loss_if_put(&self, deploy: &Deploy<'_>) -> Result<Option<String>> {
        let (now, kept) =
            (deploy.broker.summary(&deploy.server, &self.name).await?, self.settings(deploy.account())?.retention);
        let left = now.stats.oldest_expires_at.map(|at| at.since(deploy.node.clock.now()));
        let age = left.map(|left| now.settings.retention.duration().saturating_sub(left));
        let too_old = age.filter(|&age| kept < now.settings.retention && age >= kept.duration());
        Ok(too_old.map(|age| {
            format!(
                "The shorter MessageRetentionPeriod would expire messages of {}, the oldest of {}",
                self.name.name(),
                brief(age)
            )
        }))
    }
}

#[async_trait]
impl Resource for QueuePolicy {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(self.queue.region(), format!("policy of queue {}", self.queue.name()))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![PhysicalId::of_queue(&self.queue)]
    }

    fn grantees(&self) -> Vec<&str> {
        self.policy.grantees().collect()
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        let attributes = [("Policy".into(), self.policy.to_string())].into();
        Ok(plan
            .queue(&self.queue)
            .await?
            .with(&attributes, &self.queue, plan.deploy.account())
            .map(drop)
            .map_err(broker::Error::from)?)
    }

    fn on_duplicate(&self) -> OnDuplicate {
        OnDuplicate::Replace
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.broker.has_queue(&self.queue)
            && deploy.broker.describe(&deploy.server, &self.queue).await?.0.settings.policy.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        Ok(deploy
            .broker
            .set_attributes(deploy.caller, &self.queue, &[("Policy".into(), self.policy.to_string())].into())
            .await?)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        Ok(deploy.broker.set_attributes(deploy.caller, &self.queue, &[("Policy".into(), String::new())].into()).await?)
    }
}
