//! One function for each operation of Secrets Manager, and what several of them share.

mod policies;
mod secrets;
mod values;

use base::{Page, Result};
use service::Call;

use super::model::errors;
use crate::definitions::SecretId;
pub use policies::*;
pub use secrets::*;
pub use values::*;

fn id<'a>(call: &Call<'a>, text: &'a str) -> SecretId<'a> {
    SecretId { region: call.region, text }
}

fn page<T>(items: impl IntoIterator<Item = (String, T)>, token: Option<String>, size: i64) -> Result<Page<T>> {
    base::page(items, token.as_deref(), size as usize)
        .map_err(|error| errors::INVALID_NEXT_TOKEN_EXCEPTION.error(error.to_string()))
}

/// AWS leaves an empty list out of its replies.
fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}
