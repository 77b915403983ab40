//! Message bodies: text with a serial number and letters that follow from it, so any change to one shows.

use std::ops::Range;

use super::protocol::Protocol;

const SERIAL_DIGITS: usize = 16;
const FIELD_LETTERS: usize = 32;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Text {
    /// A JSON object with fields of 32 letters.
    Json,
    /// Half of the characters are quotes.
    Quotes,
    /// Japanese, sent as UTF-8.
    Japanese,
    /// Japanese, sent in JSON's \u escapes, as boto3 sends it.
    EscapedJapanese,
}

pub struct Bodies {
    pub bytes: usize,
    plain: Template,
    /// This is the same text as it stands in a request.
    escaped: Template,
}

enum Part {
    Fixed(String),
    Serial,
    Letters(usize),
}

/// A body with blanks for its serial number and its letters.
#[derive(Default)]
struct Template {
    text: Vec<u8>,
    serial: Range<usize>,
    blanks: Vec<Range<usize>>,
}

impl Bodies {
    pub fn new(bytes: usize, text: Text, protocol: Protocol) -> Self {
        let parts = match text {
            Text::Json => object(bytes),
            Text::Quotes => repeated(bytes, r#""a","#),
            Text::Japanese | Text::EscapedJapanese => repeated(bytes, "ご注文を承りました。"),
        };
        let escape = |fixed: &str| protocol.escape(fixed, text == Text::EscapedJapanese);
        Self { bytes, plain: Template::new(&parts, |fixed| fixed.into()), escaped: Template::new(&parts, escape) }
    }

    /// Appends the body, escaped for the protocol.
    pub fn write(&self, serial: usize, request: &mut Vec<u8>) {
        self.escaped.write(serial, request);
    }

    pub fn write_plain(&self, serial: usize, request: &mut Vec<u8>) {
        self.plain.write(serial, request);
    }

    /// Returns the serial number of a body, if it is exactly as it was sent.
    pub fn identify(&self, body: &str, scratch: &mut Vec<u8>) -> Option<usize> {
        let serial = usize::from_str_radix(body.get(self.plain.serial.clone())?, 16).ok()?;
        scratch.clear();
        self.plain.write(serial, scratch);
        (body.as_bytes() == scratch).then_some(serial)
    }
}

fn object(bytes: usize) -> Vec<Part> {
    const FRAME: usize = r#","k00":"""#.len();
    let mut parts = vec![Part::Fixed(r#"{"serial":""#.into()), Part::Serial];
    let mut left = bytes - r#"{"serial":""}"#.len() - SERIAL_DIGITS;
    while left > 0 {
        let letters = if left < 2 * FRAME + FIELD_LETTERS { left - FRAME } else { FIELD_LETTERS };
        parts.extend([Part::Fixed(format!(r#"","k{:02}":""#, (parts.len() / 2 - 1) % 100)), Part::Letters(letters)]);
        left -= FRAME + letters;
    }
    parts.push(Part::Fixed(r#""}"#.into()));
    parts
}

fn repeated(bytes: usize, phrase: &str) -> Vec<Part> {
    let phrases = phrase.repeat((bytes - 2 * SERIAL_DIGITS) / phrase.len());
    vec![Part::Serial, Part::Letters(bytes - SERIAL_DIGITS - phrases.len()), Part::Fixed(phrases)]
}

impl Template {
    fn new(parts: &[Part], escape: impl Fn(&str) -> Vec<u8>) -> Self {
        let mut template = Self::default();
        for part in parts {
            let text = &mut template.text;
            let mut blank = |length: usize| {
                text.resize(text.len() + length, b' ');
                text.len() - length..text.len()
            };
            match part {
                Part::Serial => template.serial = blank(SERIAL_DIGITS),
                Part::Letters(count) => template.blanks.push(blank(*count)),
                Part::Fixed(fixed) => text.extend(escape(fixed)),
            }
        }
        template
    }

    fn write(&self, serial: usize, output: &mut Vec<u8>) {
        let start = output.len();
        let mut random = fastrand::Rng::with_seed(serial as u64);
        output.extend_from_slice(&self.text);
        let body = &mut output[start..];
        let digits = &mut body[self.serial.clone()];
        hex::encode_to_slice((serial as u64).to_be_bytes(), digits).expect("8 bytes are 16 digits");
        for blank in &self.blanks {
            let (words, rest) = body[blank.clone()].as_chunks_mut();
            // Each word is eight of the letters from a to p.
            words.fill_with(|| ((random.u64(..) & 0x0f0f_0f0f_0f0f_0f0f) + 0x6161_6161_6161_6161).to_le_bytes());
            rest.fill(b'z');
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn a_body_has_its_size_and_is_known_only_while_it_is_unchanged() {
        for bytes in [64, 65, 100, 1024, 4097] {
            for &text in Text::value_variants() {
                let bodies = Bodies::new(bytes, text, Protocol::Json);
                let mut json = vec![b'"'];
                bodies.write(77, &mut json);
                json.push(b'"');
                assert_eq!(json.is_ascii(), text != Text::Japanese);
                let mut body: String = serde_json::from_slice(&json).unwrap();
                assert_eq!(body.len(), bytes);
                assert_eq!(bodies.identify(&body, &mut Vec::new()), Some(77));
                body.pop();
                assert_eq!(bodies.identify(&(body + "!"), &mut Vec::new()), None);
            }
        }
    }
}
