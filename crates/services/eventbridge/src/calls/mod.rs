//! The authorized calls that the APIs, the console and templates all make. Those here are for schedules and rules alike.

mod api_destinations;
mod buses;
mod connections;
mod deliver;
mod events;
mod groups;
mod rules;
mod schedules;

use std::sync::Arc;

use auth::{AuthRequest, Caller};
use base::{Error, Result, checks::room};
use policy::Key;

use crate::{
    EventBridge,
    definitions::{Kind, Schedule, ScheduleId},
};

const MAX_SCHEDULES: usize = 100_000;

impl EventBridge {
    pub fn schedule(&self, caller: &Caller, action: &'static str, id: &ScheduleId) -> Result<Arc<Schedule>> {
        self.authorize_schedule(caller, action, id, &[])?;
        self.check_container(id)?;
        self.schedules.get(&id.key()).ok_or_else(|| id.not_found())
    }

    /// A bus's policy is also that of its rules.
    fn authorize_schedule(
        &self,
        caller: &Caller,
        action: &'static str,
        id: &ScheduleId,
        context: &[(Key, &str)],
    ) -> Result<()> {
        let bus = self.buses.get(&id.bus().key()).filter(|_| id.kind == Kind::Rule);
        let policy = bus.as_ref().and_then(|bus| bus.policy.as_ref());
        let arn = id.arn(self.account());
        Ok(caller.authorize_request(AuthRequest { context, ..AuthRequest::new(action, &arn).under(policy) })?)
    }

    /// Checks that a schedule's group, or a rule's bus, exists.
    fn check_container(&self, id: &ScheduleId) -> Result<()> {
        match id.kind {
            Kind::Scheduler => self.existing_group(&id.group()).map(drop),
            Kind::Rule => self.existing_bus(&id.bus()).map(drop),
        }
    }

    /// Returns them in the order of their keys.
    pub fn list_schedules(&self, caller: &Caller, kind: Kind, region: Option<&str>) -> Result<Vec<Arc<Schedule>>> {
        caller.authorize(kind.list_action(), &"*")?;
        Ok(self.schedules_in(kind, region))
    }

    fn schedules_in(&self, kind: Kind, region: Option<&str>) -> Vec<Arc<Schedule>> {
        let stored = kind.key_prefixes(region).into_iter().flat_map(|prefix| self.schedules.list(&prefix));
        stored.filter(|schedule| !self.is_orphan(schedule)).collect()
    }

    async fn write_schedule(
        &self,
        caller: &Caller,
        action: &'static str,
        id: &ScheduleId,
        change: impl FnOnce(&mut Option<Schedule>) -> Result<()>,
    ) -> Result<()> {
        self.authorize_schedule(caller, action, id, &[])?;
        self.write_authorized(id, change).await
    }

    /// Every call that creates, changes or deletes a schedule or a rule goes through this.
    async fn write_authorized(
        &self,
        id: &ScheduleId,
        change: impl FnOnce(&mut Option<Schedule>) -> Result<()>,
    ) -> Result<()> {
        let _container_stays = self.group_changes.read().await;
        self.check_container(id)?;
        let change = |row: &mut Option<Schedule>| {
            let was_missing = row.is_none();
            change(row)?;
            if was_missing && row.is_some() {
                room(self.schedules.count(), MAX_SCHEDULES, "schedules and rules")?;
            }
            Ok(())
        };
        self.schedules.update(&id.key(), change).await
    }

    async fn edit_schedule(
        &self,
        caller: &Caller,
        action: &'static str,
        id: &ScheduleId,
        edit: impl FnOnce(&mut Schedule) -> Result<()>,
    ) -> Result<()> {
        self.write_schedule(caller, action, id, |row| edit(row.as_mut().ok_or_else(|| id.not_found())?)).await
    }

    /// Checks that the caller may pass the role, and that the role trusts the service.
    fn check_role(&self, caller: &Caller, id: &ScheduleId, role_arn: &Option<String>) -> Result<()> {
        match role_arn {
            Some(role) if !caller.pass_role(role, &id.principal(self.account()))? => {
                let service = id.kind.choose("AWS EventBridge Scheduler", "EventBridge");
                Err(Error::invalid(format!("The execution role you provide must allow {service} to assume the role.")))
            }
            _ => Ok(()),
        }
    }

    /// Runs that fall due while it is disabled are not made up for.
    pub async fn enable_schedule(&self, caller: &Caller, id: &ScheduleId, is_enabled: bool) -> Result<()> {
        let of_rule = if is_enabled { "events:EnableRule" } else { "events:DisableRule" };
        let enable = |schedule: &mut Schedule| {
            schedule.set(schedule.timing.clone(), is_enabled, self.node.clock.now());
            Ok(())
        };
        self.edit_schedule(caller, id.kind.choose("scheduler:UpdateSchedule", of_rule), id, enable).await
    }

    /// As on AWS, a missing rule is no error, and a missing schedule is one.
    pub async fn delete_schedule(&self, caller: &Caller, id: &ScheduleId) -> Result<()> {
        let delete = |row: &mut Option<Schedule>| match (id.kind, row.take()) {
            (Kind::Scheduler, None) => Err(id.not_found()),
            (Kind::Rule, Some(rule)) if !rule.targets.is_empty() => {
                Err(Error::invalid("Rule can't be deleted since it has targets."))
            }
            _ => Ok(()),
        };
        self.write_schedule(caller, id.kind.choose("scheduler:DeleteSchedule", "events:DeleteRule"), id, delete).await
    }
}
