//! The calls that only the Scheduler's schedules have.

use auth::Caller;
use base::{Error, Name, Result};

use crate::{
    EventBridge,
    api::scheduler::model::CreateScheduleInput,
    definitions::{Schedule, ScheduleId},
};

impl EventBridge {
    pub async fn create_schedule(
        &self,
        caller: &Caller,
        region: &str,
        input: CreateScheduleInput,
    ) -> Result<ScheduleId> {
        let id = ScheduleId::in_group(Name::new(region, &input.name), input.group_name.as_deref());
        let create = |row: &mut Option<Schedule>| match row {
            Some(old) if old.client_token.is_some() && old.client_token == input.client_token => Ok(()),
            Some(_) => Err(Error::Conflict(format!("Schedule {} already exists.", input.name))),
            None => self.put_schedule(caller, row, &id, input),
        };
        self.write_schedule(caller, "scheduler:CreateSchedule", &id, create).await?;
        Ok(id)
    }

    /// Replaces all of a schedule's settings, so it takes the same input as a creation.
    pub async fn update_schedule(
        &self,
        caller: &Caller,
        region: &str,
        input: CreateScheduleInput,
    ) -> Result<ScheduleId> {
        let id = ScheduleId::in_group(Name::new(region, &input.name), input.group_name.as_deref());
        let update = |row: &mut Option<Schedule>| match row {
            Some(_) => self.put_schedule(caller, row, &id, input),
            None => Err(id.not_found()),
        };
        self.write_schedule(caller, "scheduler:UpdateSchedule", &id, update).await?;
        Ok(id)
    }

    fn put_schedule(
        &self,
        caller: &Caller,
        row: &mut Option<Schedule>,
        id: &ScheduleId,
        input: CreateScheduleInput,
    ) -> Result<()> {
        let schedule = Schedule::put(row, id, input, self.account(), self.node.clock.now())?;
        schedule.targets.iter().try_for_each(|target| self.check_role(caller, id, &target.role_arn))
    }
}
