//! An alarm, with its history and its pending actions.
//!
//! A change of state is stored together with the actions that it causes, and each is removed once it has been
//! delivered. So a crash may repeat an action, but loses none.

use std::collections::VecDeque;

use base::{Account, Error, Name, Result, Tags, Timestamp};
use delivery::Destination;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AlarmDefinition, Target, messages};

const MAX_HISTORY: usize = 100;
const MAX_PENDING_ACTIONS: usize = 50;
const ARN_PREFIX: &str = "alarm:";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Ok,
    Alarm,
    InsufficientData,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub reason: String,
    /// This is the reason as JSON text.
    pub reason_data: Option<String>,
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_set_by_hand: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub name: Name,
    pub definition: AlarmDefinition,
    pub modified_at: Timestamp,
    pub status: Status,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryItem {
    pub at: Timestamp,
    /// The kind is `ConfigurationUpdate`, `StateUpdate` or `Action`.
    pub kind: String,
    pub summary: String,
    pub data: Value,
}

/// The catalogue's row for one name. Its history outlasts the alarm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    pub alarm: Option<Alarm>,
    /// The oldest item comes first, and so does the oldest action.
    pub history: VecDeque<HistoryItem>,
    #[serde(rename = "owed")]
    pub pending_actions: VecDeque<Action>,
}

/// A message that is yet to be delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub to: Target,
    pub subject: String,
    pub message: String,
}

impl State {
    pub const ALL: [Self; 3] = [Self::Ok, Self::Alarm, Self::InsufficientData];

    pub fn name(self) -> &'static str {
        ["OK", "ALARM", "INSUFFICIENT_DATA"][self as usize]
    }
}

impl Alarm {
    pub fn new(name: Name, definition: AlarmDefinition, tags: Tags, now: Timestamp) -> Self {
        let reason = "Unchecked: Initial alarm creation".into();
        let status =
            Status { state: State::InsufficientData, reason, reason_data: None, since: now, is_set_by_hand: false };
        Self { name, definition, modified_at: now, status, tags }
    }

    /// Returns the service principal as which an alarm notifies a topic or a function.
    pub fn principal_for(destination: &Destination) -> &'static str {
        if matches!(destination, Destination::Topic(_)) {
            "cloudwatch.amazonaws.com"
        } else {
            "lambda.alarms.cloudwatch.amazonaws.com"
        }
    }

    pub fn arn_of(name: &Name, account: &Account) -> String {
        name.arn(account, "cloudwatch", ARN_PREFIX)
    }

    pub(crate) fn name_in(arn: &str, account: &Account) -> Option<Name> {
        Name::from_arn(account, "cloudwatch", ARN_PREFIX, arn)
    }
}

impl Record {
    pub fn new(name: Name) -> Self {
        Self { name, alarm: None, history: VecDeque::new(), pending_actions: VecDeque::new() }
    }

    fn add_history(&mut self, at: Timestamp, kind: &str, summary: String, data: Value) {
        self.history.push_back(HistoryItem { at, kind: kind.into(), summary, data });
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    /// `change` is `Create`, `Update` or `Delete`.
    pub fn add_configuration_update(&mut self, at: Timestamp, change: &str) {
        let summary = format!("Alarm \"{}\" {}d", self.name.name, change.to_lowercase());
        self.add_history(at, "ConfigurationUpdate", summary, json!({ "version": "1.0", "type": change }));
    }

    /// Does nothing if the alarm is in that state already, so actions run on a change of state only. It refuses while
    /// many actions can't be delivered, so that none has to be dropped.
    pub fn change_state(&mut self, status: Status, account: &Account) -> Result<()> {
        let Some(alarm) = self.alarm.as_mut().filter(|alarm| alarm.status.state != status.state) else { return Ok(()) };
        if self.pending_actions.len() >= MAX_PENDING_ACTIONS {
            return Err(Error::Unavailable(format!(
                "The alarm has {MAX_PENDING_ACTIONS} actions that are yet to be delivered."
            )));
        }
        let before = std::mem::replace(&mut alarm.status, status.clone());
        let targets = alarm.definition.actions(status.state).iter().filter(|_| alarm.definition.actions_enabled);
        self.pending_actions.extend(targets.map(|target| messages::action(target, alarm, &before, account)));
        // The default bus hears of every change, even while actions are disabled.
        let bus = Target::Local(Destination::default_bus(&alarm.name.region));
        self.pending_actions.push_back(messages::action(&bus, alarm, &before, account));

        let summary = format!("Alarm updated from {} to {}", before.state.name(), status.state.name());
        self.add_history(status.since, "StateUpdate", summary, messages::state_update(&before, &status));
        Ok(())
    }

    /// Moves an action that has been delivered, or has failed for good, to the history.
    pub fn finish_action(&mut self, action: &Action, failure: Option<&str>, at: Timestamp, account: &Account) {
        self.pending_actions.pop_front_if(|first| first == action);
        if action.to.is_bus() {
            return;
        }
        let target = action.to.arn(account);
        let (summary, data) = match failure {
            None => (format!("Successfully executed action {target}"), json!({ "actionState": "Succeeded" })),
            Some(error) => (
                format!("Failed to execute action {target}: {error}"),
                json!({ "actionState": "Failed", "error": error }),
            ),
        };
        self.add_history(at, "Action", summary, data);
    }
}
