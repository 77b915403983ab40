//! `AWS::Events::Rule`.

use async_trait::async_trait;
use base::{Account, Name, Result, TagChange, Tags, Timestamp};
use delivery::DEFAULT_BUS;
use queue::QueueName;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{
    Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, as_text, found, left_out, return_values, tags,
};
use template::Properties;

use super::{MAX_NAME_BYTES, buses, current, named_input};
use crate::{
    EventBridge,
    api::rules::model,
    definitions::{Schedule, ScheduleId, Target},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    name: Name,
    /// They have an `EventBusName` unless it is on the default bus.
    settings: Value,
    targets: Vec<Value>,
    tags: Tags,
}

pub fn rule(stack: &StackBuilder, properties: &Properties) -> Built {
    let name = Name::new(stack.region(), &stack.name(properties, "Name", MAX_NAME_BYTES)?);
    let Some(bus) = buses::named(stack, properties)? else { return left_out(None, "its bus doesn't run here") };
    let id = ScheduleId::on_bus(&bus, &name.name);
    let arn = id.arn(stack.account());
    let return_values = return_values(&id.path().replace('/', "|"), [("Arn", &arn), ("RuleName", &name.name)]);
    let mut settings = properties.pick("Description EventPattern RoleArn ScheduleExpression State")?;
    if let Some(pattern) = settings.get_mut("EventPattern") {
        *pattern = as_text(pattern).into();
    }
    if let Some(bus) = id.bus {
        settings["EventBusName"] = bus.into();
    }
    if let Some(is_enabled) = properties.get_if_generated("Enabled")? {
        settings["State"] = if is_enabled { "ENABLED" } else { "DISABLED" }.into();
    }
    let runs = |target: &Value| stack.runs(&as_text(&target["Arn"]));
    let (targets, others): (Vec<_>, Vec<_>) =
        properties.or_default::<Vec<Value>>("Targets")?.into_iter().partition(runs);
    for target in others {
        properties
            .note(properties.diagnostic_on("Targets", format!("The target {} is left out.", as_text(&target["Id"]))));
    }
    stack.add(properties, Rule { name, settings, targets, tags: tags(properties)? }).map(|()| Ok(return_values))
}

impl Rule {
    /// Returns its ARN with each queue that it sends to in its own name, and not in a role.
    pub fn fed_queues(&self, account: &Account) -> Vec<(String, QueueName)> {
        let without_role = self.targets().into_iter().flatten().filter(|target| target.role_arn.is_none());
        without_role.filter_map(|it| Some((self.id().arn(account), QueueName::from_arn(account, &it.arn)?))).collect()
    }

    fn id(&self) -> ScheduleId {
        let bus = self.settings["EventBusName"].as_str().unwrap_or(DEFAULT_BUS);
        ScheduleId::on_bus(&Name::new(&self.name.region, bus), &self.name.name)
    }

    fn targets(&self) -> Result<Vec<model::Target>> {
        self.targets.iter().map(aws_protocol::from_properties).collect()
    }

    async fn remove_targets_except(&self, deploy: &Deploy<'_>, kept: &[model::Target]) -> Result<()> {
        let mut ids = Vec::from_iter(current(deploy, &self.id())?.targets.iter().map(|target| target.id.clone()));
        ids.retain(|id| kept.iter().all(|target| target.id != *id));
        if ids.is_empty() {
            return Ok(());
        }
        deploy.get::<EventBridge>().remove_targets(deploy.caller, &self.id(), &ids).await
    }
}

#[async_trait]
impl Resource for Rule {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("rule {}", self.id().path()))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        Vec::from_iter(buses::custom_id(&self.id().bus()))
    }

    async fn check_in_plan(&self, state: &PlannedState<'_>) -> Result<()> {
        buses::check_in_plan(&self.id().bus(), state)
    }

    fn check(&self, account: &Account) -> Result<()> {
        let mut row = None;
        Schedule::put_rule(&mut row, &self.id(), named_input(&self.settings, &self.name)?, Timestamp(0))?;
        let mut rule = row.expect("it has just been put");
        self.targets()?.into_iter().try_for_each(|it| rule.put_target(Target::of_rule(it, &self.name.region, account)?))
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(found(current(deploy, &self.id()))?.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let events = deploy.get::<EventBridge>();
        let targets = self.targets()?;
        events.put_rule(deploy.caller, &self.name.region, named_input(&self.settings, &self.name)?).await?;
        self.remove_targets_except(deploy, &targets).await?;
        events.put_targets(deploy.caller, &self.id(), targets).await?;
        for change in TagChange::between(&current(deploy, &self.id())?.tags, &self.tags) {
            events.tag_rule(deploy.caller, &self.id(), change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        self.remove_targets_except(deploy, &[]).await?;
        deploy.get::<EventBridge>().delete_schedule(deploy.caller, &self.id()).await
    }
}
