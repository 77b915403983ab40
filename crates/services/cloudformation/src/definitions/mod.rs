//! What is stored, and the rules about it. Nothing here does I/O.

mod change_set;
mod changes;
mod operation;
mod secrets;
mod source;
mod stack;
mod status;

pub use change_set::{ChangeSet, ExecutionStatus};
pub use changes::{Action, Change, ResourceChange, Summary, Verb, changes_between};
pub use operation::{Event, OnFailure, Operation, OperationKind, Options, Stage};
pub use secrets::Secrets;
pub use source::{DROP_MESSAGES, DROP_MESSAGES_TAG, Source};
pub use stack::{Listing, Settings, Stack, StackInfo, StoredStack, derived_id, stack_arn};
pub use status::Status;
