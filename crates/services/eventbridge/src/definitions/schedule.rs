//! A schedule or a rule as it is stored, and how each API's input changes one.

use base::{Account, Error, Name, Result, Tags, Timestamp, tagged};
use event_pattern::Filter;
use serde::{Deserialize, Serialize};

use super::{Kind, ScheduleGroup, ScheduleId, Target, Timing};
use crate::api::{
    rules::model::{PutRuleRequest, RuleState, errors},
    scheduler::model::{ActionAfterCompletion, CreateScheduleInput, FlexibleTimeWindowMode, ScheduleState},
};

const MAX_TARGETS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub kind: Kind,
    pub name: Name,
    /// It is `None` for the default group, and for a rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// It is `None` for the default bus, and for a schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bus: Option<String>,
    /// A rule has this, or a timing that is set, or both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// This is a rule's role, for those of its targets that need one and have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role_arn: Option<String>,
    pub description: Option<String>,
    pub timing: Timing,
    pub is_enabled: bool,
    pub deletes_itself: bool,
    /// A run comes at the start of its window.
    pub window_minutes: Option<u32>,
    /// They are in the order of their ids.
    pub targets: Vec<Target>,
    pub tags: Tags,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    /// This stays in the past until that run has been made, which is how one that was missed is made up for.
    pub next_at: Option<Timestamp>,
    pub last_run: Option<Run>,
    /// This is the token of the request that created it, so that a repeat of that is no conflict.
    pub(crate) client_token: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub at: Timestamp,
    pub failure: Option<String>,
}

/// Checks a pattern that is new.
pub fn parse_pattern(pattern: &str) -> Result<Filter> {
    let invalid = |why: String| {
        errors::INVALID_EVENT_PATTERN_EXCEPTION.error(format!("Event pattern is not valid. Reason: {why}"))
    };
    event_pattern::check_rule_pattern(pattern).map_err(invalid)?;
    Ok(Filter::stored(&[pattern]).expect("a pattern that passes its check has a meaning"))
}

impl Schedule {
    fn new(id: &ScheduleId, timing: Timing, now: Timestamp) -> Self {
        Self {
            kind: id.kind,
            name: id.name.clone(),
            group: id.group.clone(),
            bus: id.bus.clone(),
            pattern: None,
            role_arn: None,
            description: None,
            timing,
            is_enabled: false,
            deletes_itself: false,
            window_minutes: None,
            targets: Vec::new(),
            tags: Tags::new(),
            created_at: now,
            modified_at: now,
            next_at: None,
            last_run: None,
            client_token: None,
        }
    }

    pub fn id(&self) -> ScheduleId {
        ScheduleId { kind: self.kind, name: self.name.clone(), group: self.group.clone(), bus: self.bus.clone() }
    }

    pub fn group_name(&self) -> &str {
        self.group.as_deref().unwrap_or(ScheduleGroup::DEFAULT)
    }

    /// While neither the timing nor the state changes, the next run stays as it is.
    pub(crate) fn set(&mut self, timing: Timing, is_enabled: bool, now: Timestamp) {
        if (&timing, is_enabled) != (&self.timing, self.is_enabled) {
            self.next_at = timing.first(self.kind, now).filter(|_| is_enabled);
        }
        self.timing = timing;
        self.is_enabled = is_enabled;
        self.modified_at = now;
    }

    /// Creates one of the Scheduler's schedules in `row`, or replaces all of its settings.
    pub(crate) fn put<'a>(
        row: &'a mut Option<Self>,
        id: &ScheduleId,
        input: CreateScheduleInput,
        account: &Account,
        now: Timestamp,
    ) -> Result<&'a Self> {
        let timing = Timing {
            expression: input.schedule_expression,
            zone: input.schedule_expression_timezone.unwrap_or_else(|| "UTC".into()),
            start: input.start_date,
            end: input.end_date,
        };
        timing.check(Kind::Scheduler)?;
        let window = input.flexible_time_window;
        if (window.mode == FlexibleTimeWindowMode::Flexible) != window.maximum_window_in_minutes.is_some() {
            return Err(Error::invalid("MaximumWindowInMinutes goes with the mode FLEXIBLE, and only with that."));
        }
        let target = Target::of_schedule(input.target, &id.name.region, account)?;
        let schedule =
            row.get_or_insert_with(|| Self { client_token: input.client_token, ..Self::new(id, timing.clone(), now) });
        schedule.set(timing, input.state != Some(ScheduleState::Disabled), now);
        schedule.deletes_itself = input.action_after_completion == Some(ActionAfterCompletion::Delete);
        schedule.description = input.description;
        schedule.window_minutes = window.maximum_window_in_minutes.map(|minutes| minutes as u32);
        schedule.targets = vec![target];
        Ok(schedule)
    }

    /// Creates a rule in `row`, or replaces its settings. As on AWS, the tags count only for a new rule.
    pub(crate) fn put_rule(
        row: &mut Option<Self>,
        id: &ScheduleId,
        input: PutRuleRequest,
        now: Timestamp,
    ) -> Result<()> {
        let pattern = input.event_pattern.filter(|text| !text.is_empty());
        pattern.as_deref().map(parse_pattern).transpose()?;
        let is_enabled = match input.state {
            None | Some(RuleState::Enabled) => true,
            Some(RuleState::Disabled) => false,
            Some(other) => {
                return Err(Error::invalid(format!("The State {other} needs CloudTrail, which yukue lacks.")));
            }
        };
        let timing = Timing::in_utc(input.schedule_expression.unwrap_or_default());
        match (timing.is_set(), &pattern) {
            (true, _) if id.bus.is_some() => {
                return Err(Error::invalid("ScheduleExpression is supported only on the default event bus."));
            }
            (true, _) => timing.check(Kind::Rule)?,
            (false, Some(_)) => {}
            (false, None) => {
                return Err(Error::invalid("Parameter(s) EventPattern or ScheduleExpression must be specified."));
            }
        }
        let tags = tagged(Tags::new(), input.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)))?;
        let rule = row.get_or_insert_with(|| Self { tags, ..Self::new(id, timing.clone(), now) });
        rule.set(timing, is_enabled, now);
        rule.description = input.description;
        rule.pattern = pattern;
        rule.role_arn = input.role_arn;
        Ok(())
    }

    pub(crate) fn role_for<'a>(&'a self, target: &'a Target) -> Option<&'a String> {
        target.role_arn.as_ref().or(self.role_arn.as_ref().filter(|_| target.needs_role()))
    }

    /// Adds a target to a rule, in the place of any with the same id.
    pub(crate) fn put_target(&mut self, target: Target) -> Result<()> {
        if target.needs_role() && self.role_for(&target).is_none() {
            return Err(Error::invalid(format!("RoleArn is required for target {}.", target.id)));
        }
        self.targets.retain(|other| other.id != target.id);
        if self.targets.len() >= MAX_TARGETS {
            let error =
                errors::LIMIT_EXCEEDED_EXCEPTION.error("The requested resource exceeds the maximum number allowed.");
            return Err(error.with_hint(format!("A rule can have at most {MAX_TARGETS} targets.")));
        }
        self.targets.push(target);
        self.targets.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(())
    }
}
