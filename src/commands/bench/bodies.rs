//! Message bodies: JSON text with a serial number and letters that follow from it, so any change to one shows.

use std::ops::Range;

const HEAD: &str = r#"{\"serial\":\"0000000000000000\""#;
/// Where the serial's hexadecimal digits stand in the escaped form.
const SERIAL: Range<usize> = 14..30;
const FIELD_LETTERS: usize = 32;

pub struct Bodies {
    pub bytes: usize,
    /// A body as it stands inside a JSON string, with blanks for the letters.
    template: Vec<u8>,
    blanks: Vec<Range<usize>>,
}

impl Bodies {
    pub fn new(bytes: usize) -> Self {
        const FRAME: usize = r#","k00":"""#.len();
        let (mut template, mut blanks) = (Vec::from(HEAD), Vec::new());
        let mut left = bytes - HEAD.replace('\\', "").len() - 1;
        while left > 0 {
            let letters = if left < 2 * FRAME + FIELD_LETTERS { left - FRAME } else { FIELD_LETTERS };
            template.extend(format!(r#",\"k{:02}\":\""#, blanks.len() % 100).bytes());
            blanks.push(template.len()..template.len() + letters);
            template.extend(std::iter::repeat_n(b' ', letters).chain(*br#"\""#));
            left -= FRAME + letters;
        }
        template.push(b'}');
        Self { bytes, template, blanks }
    }

    /// Appends the body as a JSON string.
    pub fn write(&self, serial: usize, json: &mut Vec<u8>) {
        json.push(b'"');
        let (start, mut random) = (json.len(), fastrand::Rng::with_seed(serial as u64));
        json.extend_from_slice(&self.template);
        let body = &mut json[start..];
        hex::encode_to_slice((serial as u64).to_be_bytes(), &mut body[SERIAL]).expect("8 bytes are 16 digits");
        for blank in &self.blanks {
            let (words, rest) = body[blank.clone()].as_chunks_mut();
            // Eight of the letters from a to p at a time.
            words.fill_with(|| ((random.u64(..) & 0x0f0f_0f0f_0f0f_0f0f) + 0x6161_6161_6161_6161).to_le_bytes());
            rest.fill(b'z');
        }
        json.push(b'"');
    }

    /// The serial number of the body in this JSON string, if it is exactly as it was sent.
    pub fn identify(&self, json: &str, scratch: &mut Vec<u8>) -> Option<usize> {
        let mut exact = |json: &str| {
            let serial = usize::from_str_radix(json.get(1..)?.get(SERIAL)?, 16).ok()?;
            scratch.clear();
            self.write(serial, scratch);
            (json.as_bytes() == scratch).then_some(serial)
        };
        // A server may escape the same text in another way.
        exact(json).or_else(|| exact(&serde_json::to_string(&serde_json::from_str::<String>(json).ok()?).ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_has_its_size_and_is_known_only_while_it_is_unchanged() {
        for bytes in [64, 65, 100, 1024, 4097] {
            let (bodies, mut json) = (Bodies::new(bytes), Vec::new());
            bodies.write(77, &mut json);
            let json = String::from_utf8(json).unwrap();
            assert_eq!(serde_json::from_str::<String>(&json).unwrap().len(), bytes);
            assert_eq!(bodies.identify(&json.replace("\\\"", "\\u0022"), &mut Vec::new()), Some(77));
            assert_eq!(bodies.identify(&json.replace("k00", "k0O"), &mut Vec::new()), None);
        }
    }
}
