//! Gives a shape to a tree of values that describe themselves, as those of JSON, CBOR and templates do.

use std::{cell::Cell, fmt};

use base::{Error, Result, checks::unsupported};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess};
use serde_json::Value;

use crate::{
    Document, Shaped,
    schema::{Kind, Location, Shape, Structure},
    text::{self, malformed},
    validate,
};

/// A value takes many times more memory than its text. The largest valid input, of metric data, has half as many.
const MAX_VALUES: usize = 1_000_000;

/// Counts the values that one request makes.
#[derive(Default)]
pub(crate) struct ValueCount(Cell<usize>);

impl ValueCount {
    pub fn add(&self, count: usize) -> Result<(), String> {
        self.0.set(self.0.get() + count);
        if self.0.get() > MAX_VALUES { Err(format!("it has more than {MAX_VALUES} values")) } else { Ok(()) }
    }

    /// Returns the values of a structure in which no member is given yet.
    pub fn new_values(&self, structure: &Structure) -> Result<Vec<Document>> {
        self.add(structure.members.len()).map_err(malformed)?;
        Ok(structure.members.iter().map(|_| Document::Null).collect())
    }
}

/// Reads any value into a document, in which each object is a map.
#[derive(Clone, Copy)]
pub(crate) struct AnyValue<'a> {
    pub count: &'a ValueCount,
    /// Where a shape is expected, the members that it ignores are skipped, however large or deep they are.
    pub expected: Option<&'a Shape>,
}

impl<'de> DeserializeSeed<'de> for AnyValue<'_> {
    type Value = Document;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Document, D::Error> {
        self.count.add(1).map_err(de::Error::custom)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for AnyValue<'_> {
    type Value = Document;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Document, E> {
        Ok(Document::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Document, E> {
        Ok(Document::Boolean(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Document, E> {
        Ok(Document::Integer(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Document, E> {
        Ok(number.try_into().map_or(Document::Double(number as f64), Document::Integer))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Document, E> {
        Ok(Document::Double(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Document, E> {
        Ok(Document::String(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Document, A::Error> {
        let expected =
            if let Some(Kind::List(item)) = self.expected.map(|shape| shape.kind) { Some(item.shape) } else { None };
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(Self { expected, ..self })? {
            items.push(item);
        }
        Ok(Document::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Document, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key::<String>()? {
            let expected = match self.expected.map(|shape| shape.kind) {
                Some(Kind::Map(_, item)) => Some(item.shape),
                Some(Kind::Structure(structure)) => {
                    let member = structure.members.iter().find(|member| member.has_name(&key));
                    if member.is_none() && !structure.refuses(&key) {
                        access.next_value::<IgnoredAny>()?;
                        continue;
                    }
                    member.map(|member| member.shape)
                }
                _ => None,
            };
            entries.push((key, access.next_value_seed(Self { expected, ..self })?));
        }
        Ok(Document::Map(entries))
    }
}

/// Reads and validates an input from a template's properties, which have the names of its members.
///
/// Numbers and booleans may be strings there, and the reverse. A property that the model does not have is refused
/// unless it is blank, so the caller first removes those that it reads itself.
pub fn from_properties<T: Shaped>(properties: &Value) -> Result<T> {
    read_properties(properties, T::shape(), Source::Template).map(T::from_document)
}

/// Reads an input from the properties that a stack has stored. They were accepted once, so they are not validated
/// again: a rule that has been added since must not keep the stack from rolling back to them.
pub fn from_stored_properties<T: Shaped>(properties: &Value) -> Result<T> {
    read_properties(properties, T::shape(), Source::StoredStack).map(T::from_document)
}

/// Checks JSON against a shape as [`from_properties`] does, and returns it with the names and the types of the wire format.
pub fn conformed(value: &Value, shape: &Shape) -> Result<Value> {
    read_properties(value, shape, Source::Template).map(|document| crate::json::to_value(&document, shape))
}

fn read_properties(properties: &Value, shape: &Shape, source: Source) -> Result<Document> {
    let reader = AnyValue { count: &ValueCount::default(), expected: None };
    let tree = match reader.deserialize(properties) {
        Ok(Document::Null) => Document::Map(Vec::new()),
        Ok(tree) => tree,
        Err(error) => return Err(Error::invalid(format!("Its properties are not valid: {error}."))),
    };
    let input = Shaper { source, count: ValueCount::default() }.shaped(tree, shape, "Properties")?;
    if source == Source::Template {
        validate(&input, shape)?;
    }
    Ok(input)
}

/// Gives a request's body the shape of `name`. Members that belong elsewhere in the request stay null.
pub(crate) fn shaped(tree: Document, shape: &Shape, name: &str) -> Result<Document> {
    Shaper { source: Source::Request, count: ValueCount::default() }.shaped(tree, shape, name)
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Request,
    Template,
    StoredStack,
}

struct Shaper {
    source: Source,
    count: ValueCount,
}

impl Shaper {
    fn reads_properties(&self) -> bool {
        self.source != Source::Request
    }

    fn shaped(&self, tree: Document, shape: &Shape, name: &str) -> Result<Document> {
        let value = match (shape.kind, tree) {
            (Kind::Structure(structure), Document::Map(entries)) => Some(self.structure(entries, structure)?),
            (Kind::List(item), Document::List(mut items)) => {
                for value in &mut items {
                    *value = self.shaped(std::mem::take(value), item.shape, name)?;
                }
                Some(Document::List(items))
            }
            (Kind::Map(_, item), Document::Map(mut entries)) => {
                for (_, value) in &mut entries {
                    *value = self.shaped(std::mem::take(value), item.shape, name)?;
                }
                Some(Document::Map(entries))
            }
            (_, scalar) => self.scalar(scalar, shape, name),
        };
        value.ok_or_else(|| match self.reads_properties() {
            true => Error::invalid(format!("{name} is not valid: expected {}.", text::expected(shape))),
            false => text::wrong_type(shape, name),
        })
    }

    fn scalar(&self, value: Document, shape: &Shape, name: &str) -> Option<Document> {
        match (shape.kind, value) {
            (_, value @ Document::Null)
            | (Kind::Boolean, value @ Document::Boolean(_))
            | (Kind::Integer, value @ Document::Integer(_))
            | (Kind::Double, value @ Document::Double(_))
            | (Kind::String, value @ Document::String(_))
            | (Kind::Blob, value @ Document::Blob(_)) => Some(value),
            (Kind::Double, Document::Integer(number)) => Some(Document::Double(number as f64)),
            (Kind::Timestamp(_), Document::Integer(secs)) => text::time_from_secs(secs as f64),
            (Kind::Timestamp(_), Document::Double(secs)) => text::time_from_secs(secs),
            (Kind::Blob | Kind::Timestamp(_), Document::String(text)) => text::parse(text, shape, name).ok(),
            (Kind::Double, Document::String(text)) if ["NaN", "Infinity", "-Infinity"].contains(&&*text) => {
                text::parse(text, shape, name).ok()
            }
            _ if !self.reads_properties() => None,
            (Kind::String, value @ (Document::Boolean(_) | Document::Integer(_) | Document::Double(_))) => {
                Some(Document::String(text::format(&value, shape, None).into()))
            }
            // A parameter's value is text, and may be one of YAML 1.1's words.
            (Kind::Boolean, Document::String(text)) => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" => Some(Document::Boolean(true)),
                "false" | "no" | "off" => Some(Document::Boolean(false)),
                _ => None,
            },
            (Kind::Double, Document::String(text)) => text::parse(text.trim().into(), shape, name).ok(),
            // CloudFormation takes `30.0` for a whole number.
            (Kind::Integer, Document::Double(number)) => text::parse(number.to_string(), shape, name).ok(),
            (Kind::Integer, Document::String(text)) => {
                let whole = text.trim().split_once('.').filter(|(_, fraction)| fraction.bytes().all(|it| it == b'0'));
                text::parse(whole.map_or(text.trim(), |(whole, _)| whole).into(), shape, name).ok()
            }
            _ => None,
        }
    }

    fn structure(&self, entries: Vec<(String, Document)>, structure: &Structure) -> Result<Document> {
        let mut values = self.count.new_values(structure)?;
        for (name, value) in entries {
            let Some(index) = structure.members.iter().position(|member| member.has_name(&name)) else {
                let is_refused = match self.source {
                    Source::Request => structure.refuses(&name),
                    Source::Template => structure.refuses(&name) || !structure.ignored.contains(&&*name),
                    Source::StoredStack => false,
                };
                if is_refused && !value.is_blank() {
                    return Err(unsupported(&name));
                }
                continue;
            };
            let member = &structure.members[index];
            if !values[index].is_null() {
                return Err(malformed(format_args!("{name} is given twice.")));
            }
            if self.reads_properties() || member.location == Location::Body {
                values[index] = self.shaped(value, member.shape, member.name)?;
            }
        }
        Ok(Document::Structure(values))
    }
}
