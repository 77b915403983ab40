//! One function for each operation of CloudWatch Logs, and what several of them share.

mod events;
mod filters;
mod groups;
mod policies;

use base::{Error, Name, Page, Result};
use service::Call;

use crate::Logs;
pub use events::*;
pub use filters::*;
pub use groups::*;
pub use policies::*;

const DEFAULT_PAGE: i64 = 50;

/// Returns the group that an ARN names, if it is within the request's reach.
fn group_in(logs: &Logs, call: &Call, arn: &str) -> Option<Name> {
    logs.group_in(arn).filter(|name| !call.is_other_region(&name.region))
}

/// Returns the name in a `logGroupIdentifier`, which is a name or an ARN.
fn identified(logs: &Logs, call: &Call, identifier: String) -> Result<String> {
    if !identifier.starts_with("arn:") {
        return Ok(identifier);
    }
    let found = group_in(logs, call, &identifier).map(|group| group.name);
    found.ok_or_else(|| {
        Error::invalid(format!("{identifier} is not the ARN of a log group in this account and region."))
    })
}

fn invalid_token() -> Error {
    Error::invalid("The specified nextToken is invalid.")
}

fn page<T>(items: impl IntoIterator<Item = (String, T)>, token: Option<String>, size: Option<i64>) -> Result<Page<T>> {
    base::page(items, token.as_deref(), size.unwrap_or(DEFAULT_PAGE) as usize).map_err(|_| invalid_token())
}
