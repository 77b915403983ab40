//! A change set as it is stored.

use base::{Account, Name, Timestamp};
use serde::{Deserialize, Serialize};
use template::ParameterValue;
use uuid::Uuid;

use super::{OnFailure, ResourceChange, Settings};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangeSet {
    pub stack: Name,
    pub stack_arn: String,
    pub name: String,
    pub id: Uuid,
    pub created_at: Timestamp,
    pub description: Option<String>,
    pub client_token: Option<String>,
    /// This is the digest of its [`Source`](super::Source), which is a blob.
    pub source: String,
    pub settings: Settings,
    pub on_failure: Option<OnFailure>,
    pub parameters: Vec<ParameterValue>,
    pub changes: Vec<ResourceChange>,
    /// This says why it can't be executed.
    pub failure: Option<String>,
    /// It was planned when the stack's last operation had this number.
    pub after_operation: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ExecutionStatus {
    Unavailable,
    Available,
    ExecuteInProgress,
    ExecuteComplete,
    ExecuteFailed,
    Obsolete,
}

impl ChangeSet {
    pub fn key_of(stack: &Name, name: &str) -> String {
        format!("{}/{name}", stack.key())
    }

    pub fn key(&self) -> String {
        Self::key_of(&self.stack, &self.name)
    }

    pub fn arn(&self, account: &Account) -> String {
        account.arn("cloudformation", &self.stack.region, format_args!("changeSet/{}/{}", self.name, self.id))
    }

    pub fn execution_status(&self, stack: &super::StackInfo, account: &Account) -> ExecutionStatus {
        let last = stack.operation.as_ref();
        match last.filter(|it| it.options.change_set_arn.as_ref().is_some_and(|arn| *arn == self.arn(account))) {
            _ if self.failure.is_some() => ExecutionStatus::Unavailable,
            Some(_) if stack.running().is_some() => ExecutionStatus::ExecuteInProgress,
            Some(own) if own.failure.is_some() => ExecutionStatus::ExecuteFailed,
            Some(_) => ExecutionStatus::ExecuteComplete,
            None if last.map_or(0, |it| it.number) == self.after_operation => ExecutionStatus::Available,
            None => ExecutionStatus::Obsolete,
        }
    }
}
