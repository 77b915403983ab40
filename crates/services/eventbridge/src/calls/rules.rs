//! The calls that only rules have.

use std::sync::Arc;

use auth::Caller;
use base::{Name, Result, TagChange};
use delivery::Destination;
use event_pattern::Filter;
use policy::{ANY_VALUE, Key};

use crate::{
    EventBridge,
    api::rules::model::{self, PutRuleRequest},
    definitions::{Bus, Schedule, ScheduleId, Target},
};

/// Returns the values that a rule's pattern gives to the condition keys.
fn context_of(pattern: &Filter) -> Vec<(Key, &str)> {
    let values = |(key, member)| pattern.values_of(member).into_iter().map(move |it| (key, it.unwrap_or(ANY_VALUE)));
    [(Key::EventSource, "source"), (Key::EventDetailType, "detail-type")].into_iter().flat_map(values).collect()
}

impl EventBridge {
    pub async fn put_rule(&self, caller: &Caller, region: &str, input: PutRuleRequest) -> Result<()> {
        let id = ScheduleId::on_bus(&Bus::named(input.event_bus_name.as_deref(), region, self.account())?, &input.name);
        let filter = Filter::stored(input.event_pattern.as_slice());
        self.authorize_schedule(caller, "events:PutRule", &id, &filter.as_ref().map(context_of).unwrap_or_default())?;
        let has_tags = input.tags.as_ref().is_some_and(|tags| !tags.is_empty());
        let put = |row: &mut Option<Schedule>| {
            caller.authorize_tags(has_tags, "events:TagResource", &id.arn(self.account()))?;
            self.check_role(caller, &id, &input.role_arn)?;
            Schedule::put_rule(row, &id, input, self.node.clock.now())
        };
        self.write_authorized(&id, put).await
    }

    /// One bad target refuses them all.
    pub async fn put_targets(&self, caller: &Caller, id: &ScheduleId, targets: Vec<model::Target>) -> Result<()> {
        let put = |rule: &mut Schedule| {
            targets.into_iter().try_for_each(|input| {
                let target = Target::of_rule(input, &id.name.region, self.account())?;
                self.check_role(caller, id, &target.role_arn)?;
                rule.put_target(target)
            })
        };
        self.edit_schedule(caller, "events:PutTargets", id, put).await
    }

    pub async fn remove_targets(&self, caller: &Caller, id: &ScheduleId, target_ids: &[String]) -> Result<()> {
        let remove = |rule: &mut Schedule| {
            rule.targets.retain(|target| !target_ids.contains(&target.id));
            Ok(())
        };
        self.edit_schedule(caller, "events:RemoveTargets", id, remove).await
    }

    pub(crate) fn list_rules(&self, caller: &Caller, bus: &Name) -> Result<Vec<Arc<Schedule>>> {
        caller.authorize("events:ListRules", &"*")?;
        self.rules_on(bus)
    }

    pub(super) fn rules_on(&self, bus: &Name) -> Result<Vec<Arc<Schedule>>> {
        self.existing_bus(bus).map(|_| self.schedules.list(&ScheduleId::keys_on_bus(bus)))
    }

    pub fn rules_with_target(&self, caller: &Caller, bus: &Name, target_arn: &str) -> Result<Vec<Arc<Schedule>>> {
        caller.authorize("events:ListRuleNamesByTarget", &"*")?;
        let wanted = Destination::from_arn(target_arn, self.account());
        let mut rules = self.rules_on(bus)?;
        rules.retain(|rule| rule.targets.iter().any(|target| Some(&target.to) == wanted.as_ref()));
        Ok(rules)
    }

    pub async fn tag_rule(&self, caller: &Caller, id: &ScheduleId, change: TagChange) -> Result<()> {
        let action = change.action("events:TagResource", "events:UntagResource");
        self.edit_schedule(caller, action, id, |rule| change.apply(&mut rule.tags)).await
    }
}
