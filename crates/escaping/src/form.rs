//! A name or a value in a form, as `application/x-www-form-urlencoded` spells it.

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x64};

use crate::{
    compact::append_kept,
    rewrite::{BLOCK_BYTES, padded},
};

/// An escape that starts in a block can end two bytes after it.
const WINDOW_BYTES: usize = BLOCK_BYTES + 2;

/// Each byte's escaped form is padded to three bytes, and the fourth is its length.
const ESCAPED: [[u8; 4]; 256] = {
    let (mut all, mut at, digits) = ([[0; 4]; 256], 0, b"0123456789ABCDEF");
    while at < all.len() {
        all[at] = match at as u8 {
            b' ' => [b'+', 0, 0, 1],
            byte @ (b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'*' | b'-' | b'.' | b'_') => [byte, 0, 0, 1],
            _ => [b'%', digits[at / 16], digits[at % 16], 3],
        };
        at += 1;
    }
    all
};

/// Appends the text, escaped as browsers and Java's `URLEncoder` do it.
pub fn escape_into(form: &mut Vec<u8>, text: &[u8]) {
    form.reserve(text.len() + text.len() / 2);
    let mut staged = [0; 256 + 4];
    for block in text.chunks(BLOCK_BYTES) {
        let mut length = 0u8;
        for &byte in block {
            let escaped = ESCAPED[usize::from(byte)];
            staged[length.into()..][..4].copy_from_slice(&escaped);
            length = length.wrapping_add(escaped[3]);
        }
        form.extend_from_slice(&staged[..length.into()]);
    }
}

/// Returns the bytes that the text stands for. A percent sign that starts no escape stands for itself.
pub fn unescape(escaped: &[u8]) -> Vec<u8> {
    dispatch!(Level::new(), simd => unescape_with(simd, escaped))
}

#[inline(always)]
fn unescape_with<S: Simd>(simd: S, escaped: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(escaped.len() + BLOCK_BYTES);
    let mut carried = 0;
    for start in (0..escaped.len()).step_by(BLOCK_BYTES) {
        let rest = &escaped[start..];
        let (bytes, escapes) = match rest.first_chunk() {
            Some(window) => decode_block(simd, window),
            None => decode_block(simd, &padded(rest)),
        };
        let padding = u64::MAX.unbounded_shl(rest.len().min(BLOCK_BYTES) as u32);
        append_kept(simd, &bytes, escapes << 1 | escapes << 2 | carried | padding, &mut text);
        carried = escapes >> 63 | escapes >> 62;
    }
    text
}

/// Returns the block with each escape's byte in the place of its percent sign, and the mask of those places.
#[inline(always)]
fn decode_block<S: Simd>(simd: S, window: &[u8; WINDOW_BYTES]) -> ([u8; BLOCK_BYTES], u64) {
    let bytes = u8x64::from_slice(simd, &window[..BLOCK_BYTES]);
    let (high, has_high) = digits(u8x64::from_slice(simd, &window[1..=BLOCK_BYTES]));
    let (low, has_low) = digits(u8x64::from_slice(simd, &window[2..]));
    let is_escape = bytes.simd_eq(b'%') & has_high & has_low;
    let plain = bytes.simd_eq(b'+').select(u8x64::splat(simd, b' '), bytes);
    (is_escape.select(high << 4 | low, plain).into(), is_escape.to_bitmask())
}

/// Returns the bytes' values as hexadecimal digits of either case, and which of them are such digits.
#[inline(always)]
fn digits<S: Simd>(bytes: u8x64<S>) -> (u8x64<S>, mask8x64<S>) {
    let (number, letter) = (bytes - b'0', (bytes | 0x20) - b'a');
    let is_number = number.simd_le(9);
    (is_number.select(number, letter + 10), is_number | letter.simd_le(5))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::random_text;

    #[test]
    fn text_is_read_as_by_percent_encoding_with_a_space_for_each_plus() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let escaped = random_text(&mut random, &["%", "+", "%2B", "%25", "%c3%A9", "%f", "%+1", "%g0", "é", "0"]);
            let expected = Vec::from_iter(percent_encoding::percent_decode_str(&escaped.replace('+', " ")));
            assert_eq!(unescape(escaped.as_bytes()), expected, "{escaped}");
        }
    }

    #[test]
    fn text_is_written_as_by_form_urlencoded() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..1000 {
            let (text, mut form) = (Vec::from_iter((0..length).map(|_| random.u8(..))), Vec::new());
            escape_into(&mut form, &text);
            assert_eq!(form, String::from_iter(form_urlencoded::byte_serialize(&text)).as_bytes());
        }
    }
}
