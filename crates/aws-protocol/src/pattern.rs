//! The regular expressions of AWS's models. They are in Java's syntax, and must match the whole value.

use std::sync::OnceLock;

use fancy_regex::{Regex, RegexBuilder};

/// These bound the time and the memory that a user's own pattern can take.
const MAX_BACKTRACKS: usize = 100_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Java's shorthands cover only ASCII, where Rust's cover all of Unicode.
const CLASSES: [(&str, &str); 14] = [
    ("d", "[0-9]"),
    ("D", "[^0-9]"),
    ("w", "[0-9A-Za-z_]"),
    ("W", "[^0-9A-Za-z_]"),
    ("s", r"[\t-\r ]"),
    ("S", r"[^\t-\r ]"),
    ("p{ASCII}", r"[\x00-\x7F]"),
    ("p{Alnum}", "[0-9A-Za-z]"),
    ("p{Alpha}", "[A-Za-z]"),
    ("p{Digit}", "[0-9]"),
    ("p{Graph}", "[!-~]"),
    ("p{Print}", "[ -~]"),
    ("p{Punct}", r"[!-/:-@\x5B-`{-~]"),
    ("p{XDigit}", "[0-9A-Fa-f]"),
];

pub struct Pattern {
    /// An error quotes this text.
    pub quoted: &'static str,
    /// A value must match this one. It differs where yukue accepts more than AWS does, such as any region's name.
    checked: &'static str,
    compiled: OnceLock<Regex>,
}

impl Pattern {
    /// `checked` is empty, or has the expression to match in place of the quoted one.
    pub const fn new(quoted: &'static str, checked: &[&'static str]) -> Self {
        Self { quoted, checked: if let [checked] = checked { checked } else { quoted }, compiled: OnceLock::new() }
    }

    /// A text that needs too much backtracking does not match.
    pub fn matches(&self, text: &str) -> bool {
        let compile = || {
            Regex::new(&format!(r"\A(?:{})\z", from_java(self.checked)))
                .unwrap_or_else(|error| panic!("the pattern {} does not compile: {error}", self.checked))
        };
        self.compiled.get_or_init(compile).is_match(text).unwrap_or(false)
    }
}

/// Compiles a pattern that a user wrote. Returns `None` if it is not valid, or is too large.
pub fn users_pattern(java: &str) -> Option<Regex> {
    RegexBuilder::new(&from_java(java))
        .backtrack_limit(MAX_BACKTRACKS)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .build()
        .ok()
}

/// Does the same for a pattern that must match a whole text.
pub fn users_whole_pattern(java: &str) -> Option<Regex> {
    users_pattern(&format!(r"\A(?:{java})\z"))
}

/// Matches a text against a pattern that a user wrote. Returns `None` if the pattern is not valid, or is too costly.
pub fn matches_users_pattern(java: &str, text: &str) -> Option<bool> {
    users_whole_pattern(java)?.is_match(text).ok()
}

fn from_java(mut java: &str) -> String {
    let mut rust = String::new();
    let mut is_in_class = false;
    while let Some(character) = java.chars().next() {
        java = &java[character.len_utf8()..];
        if character != '\\' {
            is_in_class = character == '[' || is_in_class && character != ']';
            rust.push(character);
        } else if let Some((name, class)) = CLASSES.iter().find(|(name, _)| java.starts_with(name)) {
            rust.push_str(class);
            java = &java[name.len()..];
            // A hyphen after a shorthand starts no range.
            if is_in_class && java.starts_with('-') {
                rust.push('\\');
                rust.push('-');
                java = &java[1..];
            }
        } else if let Some(literal) = java.chars().next().filter(char::is_ascii_punctuation) {
            // Rust gives some escaped punctuation, such as `\<`, a meaning.
            rust.push_str(&format!(r"\x{:02X}", literal as u8));
            java = &java[1..];
        } else {
            rust.push('\\');
        }
    }
    rust
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_means_what_it_means_in_java() {
        let cases = [
            (r"[\w-_]+", "a-_", "é"),
            (r"[\w+=,.@-]+", "a@-", "a b"),
            (r"\d{2}|x", "12", "12x"),
            (r"\d", "1", "٣"),
            (r"[^\s]+", "a\u{a0}", "a b"),
            (r"[\s\S]+", "a\n", ""),
            (r"(?!^[0-9]+$)([a-zA-Z0-9-_]+)", "1-a", "12"),
            (r"[0-9A-Za-z\.\-_]*(?<!\.)", "a.b", "a."),
            (r"\<\\d\u0041", r"<\dA", "<1A"),
            (r"[\p{L}\p{Z}_]*", "é _", "1"),
            (r"a$", "a", "a\n"),
        ];
        for (java, good, bad) in cases {
            let pattern = Pattern::new(java, &[]);
            assert!(pattern.matches(good) && !pattern.matches(bad), "{java}");
        }
    }
}
