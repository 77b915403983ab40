//! A stack's status.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    /// The stack has only change sets so far.
    ReviewInProgress,
    CreateInProgress,
    CreateFailed,
    CreateComplete,
    RollbackInProgress,
    RollbackFailed,
    RollbackComplete,
    UpdateInProgress,
    UpdateFailed,
    UpdateCompleteCleanupInProgress,
    UpdateComplete,
    UpdateRollbackInProgress,
    UpdateRollbackFailed,
    UpdateRollbackComplete,
    DeleteInProgress,
    DeleteFailed,
    DeleteComplete,
}

impl Status {
    /// Tells whether the stack's last deploy has left it working.
    pub fn is_stable(self) -> bool {
        matches!(self, Self::CreateComplete | Self::UpdateComplete | Self::UpdateRollbackComplete)
    }

    pub fn can_be_updated(self) -> bool {
        self.is_stable() || matches!(self, Self::CreateFailed | Self::UpdateFailed)
    }

    /// Tells whether the stack has none of its template's resources.
    pub fn is_empty(self) -> bool {
        matches!(self, Self::ReviewInProgress | Self::RollbackComplete | Self::DeleteComplete)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&base::name_of(self))
    }
}
