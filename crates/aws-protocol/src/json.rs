//! Documents to and from JSON, for AWS JSON and REST-JSON.

use base::Result;
use serde::{Serialize, Serializer, de::DeserializeSeed};
use serde_json::Value;

use crate::{
    Document, Shaped,
    error_table::MALFORMED,
    schema::{Kind, Location, Member, Shape, TimeFormat},
    text::{self, malformed},
    untyped::{self, AnyValue, ValueCount},
};

/// Reads a structure. An empty body counts as one with no members.
pub(crate) fn decode(body: &[u8], shape: &Shape) -> Result<Document> {
    let tree = match body.trim_ascii_start() {
        [] => Document::Map(Vec::new()),
        object @ [b'{', ..] => {
            let mut reader = serde_json::Deserializer::from_slice(object);
            let tree = AnyValue { count: &ValueCount::default(), expected: Some(shape) }
                .deserialize(&mut reader)
                .map_err(malformed)?;
            reader.end().map_err(malformed)?;
            tree
        }
        _ => return Err(MALFORMED.error("The request body must be a JSON object.")),
    };
    untyped::shaped(tree, shape, "the body")
}

pub(crate) fn encode(value: &Document, shape: &Shape) -> Vec<u8> {
    serde_json::to_vec(&Json(value, shape)).expect("a document is plain data")
}

/// Returns a generated struct as its JSON protocol writes it, for use inside some other JSON.
pub fn to_json<T: Shaped>(value: T) -> Value {
    to_value(&value.into_document(), T::shape())
}

pub(crate) fn to_value(value: &Document, shape: &Shape) -> Value {
    serde_json::to_value(Json(value, shape)).expect("a document is plain data")
}

/// Returns the members of a structure that are present and belong in the body.
pub(crate) fn in_body<'a>(value: &'a Document, shape: &Shape) -> impl Iterator<Item = (&'static Member, &'a Document)> {
    let members = shape.members().iter().zip(value.values());
    members.filter(|(member, value)| member.location == Location::Body && !value.is_null())
}

pub(crate) struct Json<'a>(pub &'a Document, pub &'a Shape);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, shape) = *self;
        match (value, shape.kind) {
            (Document::Null, _) => serializer.serialize_unit(),
            (Document::Boolean(value), _) => serializer.serialize_bool(*value),
            (Document::Integer(number), _) => serializer.serialize_i64(*number),
            (Document::Double(number), _) if number.is_finite() => serializer.serialize_f64(*number),
            (Document::Timestamp(time), Kind::Timestamp(None | Some(TimeFormat::EpochSeconds))) => {
                serializer.serialize_f64(text::epoch_secs(*time))
            }
            (Document::List(items), Kind::List(item)) => {
                serializer.collect_seq(items.iter().map(|value| Json(value, item.shape)))
            }
            (Document::Map(entries), Kind::Map(_, item)) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, Json(value, item.shape))))
            }
            (Document::Structure(_), _) => serializer
                .collect_map(in_body(value, shape).map(|(member, value)| (member.name, Json(value, member.shape)))),
            (scalar, _) => serializer.serialize_str(&text::format(scalar, shape, None)),
        }
    }
}
