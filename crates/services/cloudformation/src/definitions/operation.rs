//! An operation creates, updates or deletes a stack. It is a state machine, and each of its stages can be run again from
//! what the stack's record says.
//!
//! ```text
//! Build ──> CleanUp ──> Over
//!   ├─────> RollBack ─> Over, or Stopped if it fails
//!   └─────> Stopped, if the request has disabled the rollback
//! ```

use std::collections::BTreeMap;

use auth::StoredCaller;
use base::Timestamp;
use serde::{Deserialize, Serialize};
use service::resource::is_within;
use uuid::Uuid;

use super::Status;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// A stack's operations are counted from 1.
    pub number: u64,
    pub id: Uuid,
    pub kind: OperationKind,
    pub stage: Stage,
    pub caller: StoredCaller,
    pub options: Options,
    /// This is the digest of the record that a rollback returns to, which is a blob.
    pub previous: Option<String>,
    /// This says why the operation has failed.
    pub failure: Option<String>,
    /// The caller was denied the update of the resource with this physical id.
    pub denied: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OperationKind {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// It puts all that is new or has changed.
    Build,
    /// It removes what is leaving.
    CleanUp,
    RollBack,
    /// It has failed, and can still be rolled back.
    Stopped,
    Over,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// The request came by CloudFormation's API, and not from `yukue deploy`.
    pub is_by_api: bool,
    pub drops_messages: bool,
    pub on_failure: OnFailure,
    /// A deletion or a rollback leaves these logical ids as they are.
    pub skipped: Vec<String>,
    /// A deletion leaves behind whatever it can't remove.
    pub is_forced: bool,
    pub client_token: Option<String>,
    pub change_set_arn: Option<String>,
    /// Parameter Store had these values at these paths when the change set was made.
    #[serde(default)]
    pub reviewed_values: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum OnFailure {
    #[default]
    RollBack,
    DoNothing,
    /// A stack that was being created is rolled back, and then deleted.
    Delete,
}

impl Options {
    pub fn skips(&self, logical_id: &str) -> bool {
        self.skipped.iter().any(|outer| is_within(logical_id, outer))
    }
}

impl Operation {
    /// Returns the stack's status while the operation is under way.
    pub fn status(&self) -> Status {
        match (self.kind, self.stage) {
            (OperationKind::Delete, _) => Status::DeleteInProgress,
            (OperationKind::Create, Stage::RollBack) => Status::RollbackInProgress,
            (OperationKind::Create, _) => Status::CreateInProgress,
            (OperationKind::Update, Stage::RollBack) => Status::UpdateRollbackInProgress,
            (OperationKind::Update, Stage::CleanUp) => Status::UpdateCompleteCleanupInProgress,
            (OperationKind::Update, _) => Status::UpdateInProgress,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub id: Uuid,
    pub at: Timestamp,
    /// It is empty for an event of the stack itself.
    pub logical_id: String,
    pub kind: String,
    pub physical_id: String,
    pub status: String,
    pub reason: Option<String>,
    pub operation_id: Option<Uuid>,
    pub client_token: Option<String>,
}
