//! `AWS::Events::Rule`.

use async_trait::async_trait;
use base::{Account, Name, Result, TagChange, Tags, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{
    Built, Deploy, PhysicalId, Resource, StackBuilder, as_text, found, ignore_if_on, is_on, left_out, return_values,
    tags,
};
use template::Properties;

use super::{MAX_NAME_BYTES, current, named_input};
use crate::{
    EventBridge,
    api::rules::model,
    definitions::{Schedule, ScheduleId, Target},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    name: Name,
    settings: Value,
    targets: Vec<Value>,
    tags: Tags,
}

pub fn rule(stack: &StackBuilder, properties: &Properties) -> Built {
    let name = Name::new(stack.region(), &stack.name(properties, "Name", MAX_NAME_BYTES)?);
    let arn = ScheduleId::of_rule(name.clone()).arn(stack.account());
    let return_values = return_values(&name.name, [("Arn", &arn), ("RuleName", &name.name)]);
    if !is_on(properties, "ScheduleExpression") && is_on(properties, "EventPattern") {
        return left_out(Some(return_values), "yukue's rules run only on a schedule");
    }
    let default_bus = ["default".into(), stack.account().arn("events", stack.region(), "event-bus/default")];
    if !properties.get::<String>("EventBusName").is_ok_and(|bus| bus.is_none_or(|bus| default_bus.contains(&bus))) {
        properties.ignore("EventBusName");
    }
    ignore_if_on(properties, "EventPattern RoleArn");
    let mut settings = properties.pick("Description ScheduleExpression State")?;
    if let Some(is_enabled) = properties.get_if_generated("Enabled")? {
        settings["State"] = if is_enabled { "ENABLED" } else { "DISABLED" }.into();
    }
    let runs = |target: &Value| {
        stack.runs(&as_text(&target["Arn"])) && target.get("InputPath").or(target.get("InputTransformer")).is_none()
    };
    let (targets, others): (Vec<_>, Vec<_>) =
        properties.or_default::<Vec<Value>>("Targets")?.into_iter().partition(runs);
    for target in others {
        properties
            .note(properties.diagnostic_on("Targets", format!("The target {} is left out.", as_text(&target["Id"]))));
    }
    stack.add(properties, Rule { name, settings, targets, tags: tags(properties)? }).map(|()| Ok(return_values))
}

impl Rule {
    fn id(&self) -> ScheduleId {
        ScheduleId::of_rule(self.name.clone())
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
        PhysicalId::new(&self.name.region, format!("rule {}", self.name.name))
    }

    fn check(&self, account: &Account) -> Result<()> {
        Schedule::put_rule(&mut None, &self.id(), named_input(&self.settings, &self.name)?, Timestamp(0))?;
        self.targets()?.into_iter().try_for_each(|target| Target::of_rule(target, &self.name.region, account).map(drop))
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
