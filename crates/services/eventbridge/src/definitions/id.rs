//! What names a schedule or a rule, in ARNs and in the catalogue.

use auth::ServicePrincipal;
use base::{Account, Error, Name};
use delivery::DEFAULT_BUS;
use serde::{Deserialize, Serialize};

use super::ScheduleGroup;

/// The keys of the schedules in the default group, of those in other groups, of the default bus's rules and of
/// other buses' rules start with these. They are part of the stored format.
const IN_DEFAULT_GROUP: &str = "Scheduler/";
const IN_OTHER_GROUPS: &str = "SchedulerGroup/";
const RULES: &str = "Rule/";
const ON_OTHER_BUSES: &str = "RuleOnBus/";

/// This says which API a schedule belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Scheduler,
    Rule,
}

impl Kind {
    pub(crate) fn list_action(self) -> &'static str {
        self.choose("scheduler:ListSchedules", "events:ListRules")
    }

    pub(crate) fn choose<T>(self, for_scheduler: T, for_rule: T) -> T {
        if self == Self::Scheduler { for_scheduler } else { for_rule }
    }

    /// Returns, in rising order, what the keys of this kind start with in one region or in all.
    pub(crate) fn key_prefixes(self, region: Option<&str>) -> Vec<String> {
        let folders: &[&str] = self.choose(&[IN_DEFAULT_GROUP, IN_OTHER_GROUPS], &[RULES, ON_OTHER_BUSES]);
        folders.iter().map(|folder| format!("{folder}{}", Name::keys_in(region))).collect()
    }
}

#[derive(Clone, Debug)]
pub struct ScheduleId {
    pub(crate) kind: Kind,
    pub(crate) name: Name,
    /// It is `None` for the default group, and for a rule.
    pub(crate) group: Option<String>,
    /// It is `None` for the default bus, and for a schedule.
    pub(crate) bus: Option<String>,
}

impl ScheduleId {
    /// Names a rule on the default bus.
    pub fn of_rule(name: Name) -> Self {
        Self { kind: Kind::Rule, name, group: None, bus: None }
    }

    pub fn on_bus(bus: &Name, rule: &str) -> Self {
        let custom = Some(bus.name.clone()).filter(|name| name != DEFAULT_BUS);
        Self { bus: custom, ..Self::of_rule(Name::new(&bus.region, rule)) }
    }

    pub(crate) fn of_rule_arn(arn: &str, account: &Account) -> Option<Self> {
        let Name { region, name } = Name::from_arn(account, "events", "rule/", arn)?;
        let (bus, rule) = name.split_once('/').unwrap_or((DEFAULT_BUS, &name));
        Some(Self::on_bus(&Name::new(&region, bus), rule))
    }

    pub(crate) fn bus(&self) -> Name {
        Name::new(&self.name.region, self.bus.as_deref().unwrap_or(DEFAULT_BUS))
    }

    /// Returns a rule's name as its ARN has it, which is after the name of any custom bus.
    pub(crate) fn path(&self) -> String {
        self.bus.iter().flat_map(|bus| [bus, "/"]).chain([&*self.name.name]).collect()
    }

    /// Returns what the keys of a bus's rules start with.
    pub(crate) fn keys_on_bus(bus: &Name) -> String {
        Self::on_bus(bus, "").key()
    }

    /// Names one of the Scheduler's schedules. Without a group, it is in the default one.
    pub fn in_group(name: Name, group: Option<&str>) -> Self {
        Self {
            kind: Kind::Scheduler,
            name,
            group: group.filter(|&group| group != ScheduleGroup::DEFAULT).map(Into::into),
            bus: None,
        }
    }

    fn group_name(&self) -> &str {
        self.group.as_deref().unwrap_or(ScheduleGroup::DEFAULT)
    }

    pub(crate) fn group(&self) -> Name {
        Name::new(&self.name.region, self.group_name())
    }

    pub(crate) fn arn(&self, account: &Account) -> String {
        match self.kind {
            Kind::Scheduler => self.name.arn(account, "scheduler", &format!("schedule/{}/", self.group_name())),
            Kind::Rule => account.arn("events", &self.name.region, format_args!("rule/{}", self.path())),
        }
    }

    /// Returns who delivers its runs. As on AWS, the Scheduler acts for a schedule's group.
    pub(crate) fn principal(&self, account: &Account) -> ServicePrincipal {
        match self.kind {
            Kind::Scheduler => {
                ServicePrincipal::new("scheduler.amazonaws.com", ScheduleGroup::arn_of(&self.group(), account))
            }
            Kind::Rule => ServicePrincipal::new("events.amazonaws.com", self.arn(account)),
        }
    }

    pub(crate) fn key(&self) -> String {
        match self.group {
            Some(_) => format!("{}{}", Self::keys_in_group(&self.group()), self.name.name),
            None if self.bus.is_some() => format!("{ON_OTHER_BUSES}{}/{}", self.name.region, self.path()),
            None => format!("{}{}", self.kind.choose(IN_DEFAULT_GROUP, RULES), self.name.key()),
        }
    }

    /// Returns what the keys of a group's schedules start with. It is not for the default group.
    pub(crate) fn keys_in_group(group: &Name) -> String {
        format!("{IN_OTHER_GROUPS}{}/", group.key())
    }

    pub(crate) fn not_found(&self) -> Error {
        let name = &self.name.name;
        Error::NotFound(match self.kind {
            Kind::Scheduler => format!("Schedule {name} does not exist."),
            Kind::Rule => format!("Rule {name} does not exist on EventBus {}.", self.bus().name),
        })
    }
}
