//! `AWS::Scheduler::Schedule` and `AWS::Scheduler::ScheduleGroup`.

use async_trait::async_trait;
use base::{Account, Error, Name, Result, TagChange, Tags, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{
    Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, as_text, found, ignore_keys, left_out,
    return_values, tags,
};
use template::Properties;

use super::{MAX_NAME_BYTES, current, named_input};
use crate::{
    EventBridge,
    api::scheduler::model::{CreateScheduleGroupInput, Tag},
    definitions::{self, ScheduleGroup, ScheduleId},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    name: Name,
    /// They have a `GroupName` unless it is in the default group.
    settings: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    name: Name,
    tags: Tags,
}

pub fn schedule(stack: &StackBuilder, properties: &Properties) -> Built {
    let name = Name::new(stack.region(), &stack.name(properties, "Name", MAX_NAME_BYTES)?);
    let mut settings = properties.pick(
        "Description EndDate FlexibleTimeWindow ScheduleExpression ScheduleExpressionTimezone StartDate State Target",
    )?;
    if let Some(group) = properties.get::<String>("GroupName")?.filter(|group| group != ScheduleGroup::DEFAULT) {
        settings["GroupName"] = group.into();
    }
    let schedule = Schedule { name, settings };
    let return_values = return_values(&schedule.name.name, [("Arn", &schedule.id().arn(stack.account()))]);
    if !stack.runs(&as_text(&schedule.settings["Target"]["Arn"])) {
        return left_out(Some(return_values), "its target doesn't run here");
    }
    ignore_keys(stack, properties, "KmsKeyArn");
    stack.add(properties, schedule).map(|()| Ok(return_values))
}

pub fn group(stack: &StackBuilder, properties: &Properties) -> Built {
    let name = Name::new(stack.region(), &stack.name(properties, "Name", MAX_NAME_BYTES)?);
    let return_values =
        return_values(&name.name, [("Arn", &ScheduleGroup::arn_of(&name, stack.account())), ("State", "ACTIVE")]);
    stack.add(properties, Group { name, tags: tags(properties)? }).map(|()| Ok(return_values))
}

fn group_id(name: &Name) -> PhysicalId {
    PhysicalId::new(&name.region, format!("schedule group {}", name.name))
}

impl Schedule {
    fn id(&self) -> ScheduleId {
        ScheduleId::in_group(self.name.clone(), self.settings["GroupName"].as_str())
    }
}

#[async_trait]
impl Resource for Schedule {
    fn physical_id(&self) -> PhysicalId {
        let group = self.id().group.map(|group| group + "/").unwrap_or_default();
        PhysicalId::new(&self.name.region, format!("schedule {group}{}", self.name.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        let id = self.id();
        id.group.iter().map(|_| group_id(&id.group())).collect()
    }

    fn check(&self, account: &Account) -> Result<()> {
        let input = named_input(&self.settings, &self.name)?;
        definitions::Schedule::put(&mut None, &self.id(), input, account, Timestamp(0)).map(drop)
    }

    async fn check_in_plan(&self, state: &PlannedState<'_>) -> Result<()> {
        let group = self.id().group();
        let id = group_id(&group);
        if state.planned(&id)?.is_none() && state.deploy.get::<EventBridge>().existing_group(&group).is_err() {
            return Err(Error::invalid(format!("The {id} is neither in the template nor on the server.")));
        }
        Ok(())
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(found(current(deploy, &self.id()))?.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let events = deploy.get::<EventBridge>();
        let input = named_input(&self.settings, &self.name)?;
        match exists {
            true => events.update_schedule(deploy.caller, &self.name.region, input).await.map(drop),
            false => events.create_schedule(deploy.caller, &self.name.region, input).await.map(drop),
        }
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<EventBridge>().delete_schedule(deploy.caller, &self.id()).await
    }
}

impl Group {
    fn input(&self) -> Result<CreateScheduleGroupInput> {
        let tags = Some(self.tags.clone().into_iter().map(|(key, value)| Tag { key, value }).collect());
        aws_protocol::validated(CreateScheduleGroupInput { name: self.name.name.clone(), tags, client_token: None })
    }
}

#[async_trait]
impl Resource for Group {
    fn physical_id(&self) -> PhysicalId {
        group_id(&self.name)
    }

    fn check(&self, _: &Account) -> Result<()> {
        if self.name.name == ScheduleGroup::DEFAULT {
            return Err(ScheduleGroup::already_exists(&self.name));
        }
        ScheduleGroup::new(&self.name.region, self.input()?, Timestamp(0)).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<EventBridge>().existing_group(&self.name).is_ok())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let events = deploy.get::<EventBridge>();
        if !exists {
            return events.create_group(deploy.caller, &self.name.region, self.input()?).await;
        }
        for change in TagChange::between(&events.existing_group(&self.name)?.tags, &self.tags) {
            events.tag_group(deploy.caller, &self.name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<EventBridge>().delete_group(deploy.caller, &self.name).await
    }
}
