//! How a listing of secrets is filtered and sorted.

use std::sync::Arc;

use base::{Error, Result};

use super::Secret;
use crate::api::model::{Filter, FilterNameStringType as Key, SortByType, SortOrderType};

/// A secret passes if it matches any of the filter's plain values, and none of those that start with `!`.
pub fn passes(secret: &Secret, filter: &Filter) -> bool {
    let mut wanted = filter.values.iter().filter(|value| !value.starts_with('!')).peekable();
    let mut unwanted = filter.values.iter().filter_map(|value| value.strip_prefix('!'));
    (wanted.peek().is_none() || wanted.any(|value| matches(secret, filter.key, value)))
        && !unwanted.any(|value| matches(secret, filter.key, value))
}

fn matches(secret: &Secret, key: Key, prefix: &str) -> bool {
    match key {
        Key::Name => secret.name.name.starts_with(prefix),
        Key::Description => secret.description.iter().any(|it| it.to_lowercase().starts_with(&prefix.to_lowercase())),
        Key::TagKey => secret.tags.keys().any(|key| key.starts_with(prefix)),
        Key::TagValue => secret.tags.values().any(|value| value.starts_with(prefix)),
        // No secret here is replicated, or managed by another service.
        Key::PrimaryRegion | Key::OwningService => false,
        Key::All => {
            let texts = secret.tags.iter().flat_map(|(key, value)| [key, value]).chain(&secret.description);
            let known = Vec::from_iter(texts.chain([&secret.name.name]).flat_map(|text| words(text)));
            words(prefix).all(|word| known.iter().any(|known| known.starts_with(&word)))
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// Returns the secrets in the order asked for, each with a key that rises in that order.
pub fn sorted(
    secrets: Vec<Arc<Secret>>,
    by: Option<SortByType>,
    order: Option<SortOrderType>,
) -> Result<Vec<(String, Arc<Secret>)>> {
    let time: fn(&Secret) -> u64 = match by {
        None | Some(SortByType::CreatedDate) => |secret| secret.created.0,
        Some(SortByType::LastChangedDate) => |secret| secret.changed.0,
        Some(SortByType::Name) => |_| 0,
        Some(SortByType::LastAccessedDate) => {
            return Err(Error::Unsupported(
                "yukue does not record reads, so it can't sort by last-accessed-date.".into(),
            ));
        }
    };
    let mut keyed = Vec::from_iter(secrets.into_iter().map(|secret| {
        // The space is below every character of a name, so a name and a longer one swap places too when it is mirrored.
        let key = format!("{:020}{} ", time(&secret), secret.name.name);
        let mirrored = || key.bytes().map(|byte| char::from(!byte)).collect();
        (if order == Some(SortOrderType::Desc) { mirrored() } else { key }, secret)
    }));
    keyed.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(keyed)
}
