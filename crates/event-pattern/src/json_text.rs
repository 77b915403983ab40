//! Works on JSON as text, so that numbers keep all their digits.

use serde_json::Deserializer;

/// Drops the spaces between the tokens of valid JSON. Parsing it and writing it again would round long numbers.
pub fn compact(json: &str) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_kept = |&character: &char| {
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

/// Returns the text of a string, or any other value as compact JSON.
pub fn plain_text(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| compact(json))
}

/// Returns compact JSON in which each string is replaced with its text.
pub(crate) fn without_quotes(json: &str) -> String {
    let (mut bare, mut rest) = (String::new(), json);
    while let Some(at) = rest.find('"') {
        let mut strings = Deserializer::from_str(&rest[at..]).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else { break };
        bare.extend([compact(&rest[..at]), text]);
        rest = &rest[at + strings.byte_offset()..];
    }
    bare + &compact(rest)
}
