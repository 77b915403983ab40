//! AWS's tools read YAML with PyYAML, which takes a few things that our parser refuses. Each is rewritten, where the
//! parser has stopped, into a form that means the same and keeps the numbers of the lines.

use saphyr_parser::ScanError;

/// This is more than any template is indented by.
const MARGIN: usize = 256;

pub fn lacks_indentation(error: &ScanError) -> bool {
    error.info().contains("invalid indentation")
}

pub fn is_outside_brackets_and_quotes(error: &ScanError) -> bool {
    ["a block mapping", "a block collection", "mapping values", "simple key"].iter().any(|it| error.info().contains(it))
}

/// Returns the text without the cause of the error, or `None` if AWS's tools refuse that too.
pub fn mended(text: &str, error: &ScanError) -> Option<String> {
    let (line, why) = (error.marker().line().checked_sub(1)?, error.info());
    let mut starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).skip(line);
    if lacks_indentation(error) {
        // Brackets and quotes may go on in a line that is not indented. For quotes, the error has the line that opens them.
        let margin = " ".repeat(MARGIN);
        let start = starts.skip(usize::from(why.contains("quoted"))).find(|&at| !text[at..].starts_with(&margin))?;
        return Some([&text[..start], &margin, &text[start..]].concat());
    }
    let start = starts.next()?;
    if why == "tab cannot be used as indentation" {
        // The parser says this only within quotes, where a line's indentation means nothing.
        return Some([&text[..start], &" ".repeat(MARGIN), text[start..].trim_start_matches([' ', '\t'])].concat());
    }
    let (before, after) = text.split_at(start + text[start..].char_indices().nth(error.marker().col())?.0);
    if why.starts_with("comments must be separated") {
        Some([before, " ", after].concat())
    } else if why.starts_with("plain scalar cannot start with '-'") {
        Some([before, "'-'", after.strip_prefix('-')?].concat())
    } else if why.ends_with("invalid Unicode character escape code") {
        Some([before, &without_first_surrogate_pair(after)?].concat())
    } else {
        None
    }
}

/// JSON escapes an emoji as two halves, such as `\ud83c\udf63`, and so does YAML that was converted from it.
fn without_first_surrogate_pair(text: &str) -> Option<String> {
    const LENGTH: usize = 12;
    text.match_indices("\\u").find_map(|(at, _)| {
        let character: char = serde_json::from_str(&format!("\"{}\"", text.get(at..at + LENGTH)?)).ok()?;
        Some(format!("{}\\U{:08x}{}", &text[..at], u32::from(character), &text[at + LENGTH..]))
    })
}
