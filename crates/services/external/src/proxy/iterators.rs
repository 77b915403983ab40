//! Puts a stream's ARN, and our signature, before each iterator that a client gets for it.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

const TAG_BYTES: usize = 16;

/// Returns the members by which an operation's input and output carry a place in a stream.
fn members_of(operation: &str) -> &'static [&'static str] {
    match operation {
        "GetShardIterator" | "GetRecords" => &["NextShardIterator", "ShardIterator"],
        "ListShards" | "ListStreamConsumers" => &["NextToken"],
        _ => &[],
    }
}

fn is_iterator(member: &str, operation: &str) -> bool {
    members_of(operation).iter().any(|it| it.eq_ignore_ascii_case(member))
}

fn mac(stream: &str, iterator: &str, secret: &[u8]) -> Hmac<Sha256> {
    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("any key will do");
    mac.chain_update("iterator|").chain_update(stream).chain_update("|").chain_update(iterator)
}

pub fn is_in(input: &Value, operation: &str) -> bool {
    input.as_object().into_iter().flatten().any(|(name, _)| is_iterator(name, operation))
}

pub fn seal(output: &mut Value, operation: &str, stream: &str, secret: &[u8]) {
    for name in members_of(operation) {
        if let Some(Value::String(iterator)) = output.get_mut(name) {
            let tag = mac(stream, iterator, secret).finalize().into_bytes();
            *iterator = format!("{}|{stream}|{iterator}", hex::encode(&tag[..TAG_BYTES]));
        }
    }
}

/// Puts the provider's iterator in the place of ours, and returns its stream. Any other stays as it is.
pub fn open(input: &mut Value, operation: &str, secret: &[u8]) -> Option<String> {
    let mut found =
        input.as_object_mut()?.iter_mut().filter(|(name, _)| is_iterator(name, operation)).map(|(_, it)| it);
    let (Some(Value::String(sealed)), None) = (found.next(), found.next()) else { return None };
    let (tag, rest) = sealed.split_once('|')?;
    let (stream, iterator) = rest.split_once('|')?;
    let tag = hex::decode(tag).ok().filter(|tag| tag.len() == TAG_BYTES)?;
    mac(stream, iterator, secret).verify_truncated_left(&tag).ok()?;
    let stream = stream.into();
    *sealed = iterator.into();
    Some(stream)
}
