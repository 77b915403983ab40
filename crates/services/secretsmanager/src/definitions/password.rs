//! Makes passwords from the system's cryptographic random numbers.

use base::{Error, Result, Sensitive};
use serde::{Deserialize, Serialize};

use crate::api::model::GetRandomPasswordRequest;

const DEFAULT_LENGTH: i64 = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PasswordRules {
    length: usize,
    /// Each has the characters of one included type, less those that are excluded.
    types: Vec<String>,
    has_space: bool,
    requires_each_type: bool,
}

impl From<GetRandomPasswordRequest> for PasswordRules {
    fn from(asked: GetRandomPasswordRequest) -> Self {
        let excluded = asked.exclude_characters.unwrap_or_default();
        let characters = |is_excluded: Option<bool>, is_of_type: fn(&char) -> bool| {
            let allowed = ('!'..='~').filter(is_of_type).filter(|it| !excluded.contains(*it));
            (is_excluded != Some(true)).then(|| allowed.collect())
        };
        let types = [
            characters(asked.exclude_lowercase, char::is_ascii_lowercase),
            characters(asked.exclude_uppercase, char::is_ascii_uppercase),
            characters(asked.exclude_numbers, char::is_ascii_digit),
            characters(asked.exclude_punctuation, char::is_ascii_punctuation),
        ];
        Self {
            length: asked.password_length.unwrap_or(DEFAULT_LENGTH) as usize,
            types: types.into_iter().flatten().collect(),
            has_space: asked.include_space == Some(true) && !excluded.contains(' '),
            requires_each_type: asked.require_each_included_type != Some(false),
        }
    }
}

impl PasswordRules {
    pub fn generate(&self) -> Result<Sensitive> {
        let alphabet = self.types.concat() + if self.has_space { " " } else { "" };
        let required = if self.requires_each_type { &self.types[..] } else { &[] };
        if alphabet.is_empty() || required.iter().any(String::is_empty) {
            return Err(Error::invalid("All characters of the desired type have been excluded."));
        }
        let Some(free) = self.length.checked_sub(required.len()) else {
            return Err(Error::invalid("The PasswordLength is too short for one character of each included type."));
        };
        let pick = |ascii: &str| char::from(ascii.as_bytes()[random_below(ascii.len())]);
        let mut password = String::from_iter((0..free).map(|_| pick(&alphabet)));
        for characters in required {
            password.insert(random_below(password.len() + 1), pick(characters));
        }
        Ok(Sensitive(password))
    }
}

/// The bounds are so far below 2^64 that the remainder has no bias to speak of.
pub(super) fn random_below(bound: usize) -> usize {
    (getrandom::u64().expect("the system has a source of randomness") % bound as u64) as usize
}
