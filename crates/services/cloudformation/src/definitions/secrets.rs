//! Keeps the values of secrets out of what a deploy says.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

const MASK: &str = "****";
/// A shorter secret is masked only where it is a whole word, since it may well be a part of other words.
const DISTINCT_BYTES: usize = 8;

/// These are the values that a stack has got from secrets, and from what is marked `NoEcho`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets(BTreeSet<String>);

fn as_in_json(secret: &str) -> String {
    let quoted = serde_json::Value::from(secret).to_string();
    quoted[1..quoted.len() - 1].into()
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        self.0.extend(Some(secret).filter(|secret| !secret.trim().is_empty()).map(String::from));
    }

    /// Adds what a function has made of a text with a secret: each piece of the secret, or the whole text's encoding.
    pub fn add_derived(&mut self, text: &str, results: &[String]) {
        let inside = Vec::from_iter(self.0.iter().filter(|secret| text.contains(*secret)).cloned());
        let tells = |result: &&String| inside.iter().any(|secret| secret.contains(*result) || !text.contains(*result));
        results.iter().filter(tells).for_each(|result| self.add(result));
    }

    pub fn add_all(&mut self, others: &Self) {
        self.0.extend(others.0.iter().cloned());
    }

    /// Forgets those that none of the JSON texts has.
    pub fn keep_those_in(&mut self, texts: impl Iterator<Item = String>) {
        let texts = Vec::from_iter(texts.take_while(|_| !self.0.is_empty()));
        self.0.retain(|secret| texts.iter().any(|text| text.contains(&as_in_json(secret))));
    }

    pub fn mask(&self, text: impl fmt::Display) -> String {
        let mut forms = Vec::from_iter(self.0.iter().flat_map(|secret| [secret.clone(), as_in_json(secret)]));
        // One secret may be a part of another.
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        forms.iter().fold(text.to_string(), |text, form| without(&text, form))
    }

    /// Masks a value that programs read, which must stay whole if it only happens to have a short secret in it.
    pub fn mask_value(&self, value: &str) -> String {
        let is_in_it = |secret: &&String| *secret == value || secret.len() >= DISTINCT_BYTES;
        self.0.iter().filter(is_in_it).fold(value.into(), |value: String, secret| value.replace(secret, MASK))
    }
}

fn without(text: &str, secret: &str) -> String {
    let (mut masked, mut end) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let (before, after) = (&text[..at], &text[at + secret.len()..]);
        let is_in_a_word = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        if secret.len() >= DISTINCT_BYTES || !is_in_a_word {
            masked.extend([&text[end..at], MASK]);
            end = at + secret.len();
        }
    }
    masked + &text[end..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets<const N: usize>(values: [&str; N]) -> Secrets {
        Secrets(values.map(String::from).into())
    }

    #[test]
    fn a_secret_is_masked_also_where_json_has_escaped_it() {
        assert_eq!(secrets(["tea \"time\""]).mask(r#"xtea "time" or "tea \"time\"""#), r#"x**** or "****""#);
    }

    #[test]
    fn a_short_secret_is_masked_as_a_word_and_not_within_one() {
        assert_eq!(secrets(["ue"]).mask("The queue 'ue' is wrong."), "The queue '****' is wrong.");
    }

    #[test]
    fn a_value_keeps_a_short_secret_that_is_only_a_part_of_it() {
        let secrets = secrets(["admin", "long password"]);
        let masked = ["admin", "/admin/", "x:long password"].map(|value| secrets.mask_value(value));
        assert_eq!(masked, ["****", "/admin/", "x:****"]);
    }
}
