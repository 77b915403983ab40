//! What an unquoted scalar means in YAML 1.1, which is what CloudFormation and SAM read: <https://yaml.org/type/>.
//!
//! As in their parsers, `y` and `n` are text, and a float needs a point and a sign in its exponent. A date is text too.

use serde_json::{Number, Value};

pub fn typed(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

/// The settings of SAM's command line are YAML 1.2, in which `no` is text. They need no numbers.
pub fn as_written(text: &str) -> Value {
    match typed(text) {
        Value::Null => Value::Null,
        Value::Bool(is_true) if text.eq_ignore_ascii_case(&is_true.to_string()) => is_true.into(),
        _ => text.into(),
    }
}

/// A number that JSON can't hold, such as `.inf` or an integer of over 64 bits, stays text.
fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    match unsigned.split_once('.') {
        None => Number::from_i128(sign * i128::from(integer(unsigned)?)),
        Some(("", _)) if unsigned != text => None,
        Some((whole, fraction)) => Number::from_f64(sign as f64 * float(whole, fraction)?),
    }
}

fn integer(text: &str) -> Option<u64> {
    match text.as_bytes() {
        [b'0', b'b', ..] => digits(&text[2..], 2),
        [b'0', b'x', ..] => digits(&text[2..], 16),
        [b'0', ..] => digits(text, 8),
        _ => decimal(text),
    }
}

/// Also reads base 60, such as `1:30` for 90.
fn decimal(text: &str) -> Option<u64> {
    let mut parts = text.split(':');
    let first = parts.next().filter(|first| first.starts_with(|c: char| c.is_ascii_digit()))?;
    parts.try_fold(digits(first, 10)?, |sum, part| {
        let sixtieths = digits(part, 10).filter(|&it| it < 60 && part.len() <= 2 && !part.contains('_'))?;
        sum.checked_mul(60)?.checked_add(sixtieths)
    })
}

fn float(whole: &str, fraction: &str) -> Option<f64> {
    let (fraction, exponent) = match fraction.split_once(['e', 'E']) {
        Some((fraction, exponent)) if exponent.starts_with(['-', '+']) && !whole.contains(':') => (fraction, exponent),
        Some(_) => return None,
        None => (fraction, "0"),
    };
    let starts_with_digit = fraction.starts_with(|c: char| c.is_ascii_digit());
    let whole = if whole.is_empty() && starts_with_digit { 0 } else { decimal(whole)? };
    format!("{whole}.{}e{exponent}", fraction.replace('_', "")).parse().ok()
}

fn digits(text: &str, radix: u32) -> Option<u64> {
    let is_valid = text.chars().all(|c| c == '_' || c.is_digit(radix));
    is_valid.then(|| u64::from_str_radix(&text.replace('_', ""), radix).ok())?
}
