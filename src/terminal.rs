//! Printing what users and their handlers wrote.

/// The text with its control characters spelled out, so that it can't move the cursor or command the terminal.
pub fn printable(text: &str) -> String {
    let is_bidi = |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spell = |character: char| match character {
        '\t' | '\n' => character.into(),
        _ if character.is_control() || is_bidi(character) => character.escape_default().to_string(),
        _ => character.into(),
    };
    text.chars().map(spell).collect()
}
