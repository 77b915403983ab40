//! The Query protocol: a form in, and XML out.

use std::collections::BTreeSet;

use base::{Error, Result, checks::unsupported};
use serde::{Serialize, Serializer};
use serde_json::json;
use uuid::Uuid;

use crate::{
    Document, Form, Operation, Protocol,
    error_table::MISSING,
    json::{Json, in_body},
    schema::{Kind, Member, Shape, Structure},
    text::{self, malformed},
    untyped::ValueCount,
    xml::Writer,
};

/// The reply to a send fits in this.
const JSON_BYTES: usize = 320;

/// Reads an input. SQS words the error for a bad integer in a way of its own.
pub(crate) fn decode(mut form: Form, shape: &Shape, protocol: Protocol) -> Result<Document> {
    let is_sqs = matches!(protocol, Protocol::SqsQuery { .. });
    form.parts.retain(|name, _| !["Action", "Version"].contains(&name.as_str()) && !name.starts_with("X-Amz-"));
    Decoder { is_sqs, count: ValueCount::default() }.value(form, shape, "the form", false)
}

struct Decoder {
    is_sqs: bool,
    count: ValueCount,
}

impl Decoder {
    fn value(&self, form: Form, shape: &Shape, name: &str, is_flattened: bool) -> Result<Document> {
        match shape.kind {
            Kind::Structure(structure) => self.structure(form, structure),
            Kind::List(item) => {
                let items = if is_flattened { form.items() } else { wrapped_items(form, item.wire_name, name)? };
                let items = items.into_iter().map(|form| self.value(form, item.shape, name, false));
                Ok(Document::List(items.collect::<Result<_>>()?))
            }
            Kind::Map(key, item) if is_flattened => self.flattened_map(form, key, item, name),
            Kind::Map(key, item) => self.map(form, key, item, name),
            _ => match form.value.filter(|_| form.parts.is_empty()) {
                Some(text) if self.is_sqs && matches!(shape.kind, Kind::Integer) => {
                    let why = || format!("Value {text} for parameter {name} is invalid. Reason: Must be an integer.");
                    text.parse().map(Document::Integer).map_err(|_| Error::invalid(why()))
                }
                Some(text) => text::parse(text, shape, name),
                None => Err(text::wrong_type(shape, name)),
            },
        }
    }

    fn structure(&self, form: Form, structure: &Structure) -> Result<Document> {
        let mut values = self.count.new_values(structure)?;
        for (name, part) in form.parts {
            match structure.members.iter().position(|member| member.wire_name == name || member.has_name(&name)) {
                Some(index) => {
                    let member = &structure.members[index];
                    values[index] = self.value(part, member.shape, &name, member.is_flattened)?;
                }
                None if structure.refuses(&name) && !is_blank(&part) => return Err(unsupported(&name)),
                None => {}
            }
        }
        Ok(Document::Structure(values))
    }

    /// Reads `Name.entry.1.key` and `Name.entry.1.value`. Clients spell those two in either of SNS's ways.
    fn map(&self, mut form: Form, key: &Member, item: &Member, name: &str) -> Result<Document> {
        let mut entries = Vec::new();
        let Some(numbered) = form.parts.remove("entry") else {
            for (key, value) in form.parts {
                entries.push((key.into(), self.value(value, item.shape, name, false)?));
            }
            return Ok(Document::Map(entries));
        };
        for mut entry in numbered.items() {
            let mut take = |names: [&str; 3]| {
                let part = names.iter().find_map(|name| entry.parts.remove(*name));
                part.ok_or_else(|| malformed(format_args!("an entry of {name} has no {}.", names[0])))
            };
            let key = take([key.wire_name, "key", "Name"])?.value.unwrap_or_default();
            entries.push((key, self.value(take([item.wire_name, "value", "Value"])?, item.shape, name, false)?));
        }
        Ok(Document::Map(entries))
    }

    /// Reads `Attribute.1.Name` and `Attribute.1.Value`.
    fn flattened_map(&self, form: Form, key: &Member, item: &Member, name: &str) -> Result<Document> {
        let missing =
            |part: &Member| MISSING.error(format!("The request must contain the parameter {name}.{}.", part.wire_name));
        let mut entries = Vec::new();
        let mut keys = BTreeSet::new();
        for mut entry in form.items() {
            let key = entry.parts.remove(key.wire_name).and_then(|part| part.value).ok_or_else(|| missing(key))?;
            let value = entry.parts.remove(item.wire_name).ok_or_else(|| missing(item))?;
            if !keys.insert(key.clone()) {
                return Err(Error::invalid(format!("The {name} named '{key}' is given twice.")));
            }
            entries.push((key, self.value(value, item.shape, item.wire_name, false)?));
        }
        Ok(Document::Map(entries))
    }
}

/// Returns the parts `Name.member.1`, `Name.member.2` and so on. An empty list is its bare name.
fn wrapped_items(mut form: Form, wrapper: &str, name: &str) -> Result<Vec<Form>> {
    let items = form.parts.remove(wrapper).map(Form::items).unwrap_or_default();
    if !form.parts.is_empty() || form.value.is_some_and(|text| !text.is_empty()) {
        return Err(malformed(format_args!("the items of {name} must be named {wrapper}.1, {wrapper}.2 and so on.")));
    }
    Ok(items)
}

/// A list that has items is not blank, whatever they are.
fn is_blank(form: &Form) -> bool {
    form.value.as_deref().is_none_or(text::is_blank)
        && form.parts.iter().all(|(name, part)| name != "member" && is_blank(part))
}

pub(crate) fn encode(operation: &Operation, output: &Document, namespace: &str, id: Uuid) -> Vec<u8> {
    let root = [operation.name, "Response"].concat();
    let mut xml = Writer::start(Writer::QUERY_DECLARATION, &root, namespace);
    if let Some(shape) = operation.output {
        xml.element(&[operation.name, "Result"].concat(), output, shape);
    }
    xml.open("ResponseMetadata");
    xml.text_element("RequestId", id.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
    xml.close("ResponseMetadata");
    xml.finish(&root)
}

/// Writes SQS's reply to a form that asks for JSON. It has the layout of the XML.
pub(crate) fn encode_as_json(operation: &Operation, output: &Document, id: Uuid) -> Vec<u8> {
    let mut json = Vec::with_capacity(JSON_BYTES);
    let add = |json: &mut Vec<u8>, parts: &[&str]| parts.iter().for_each(|part| json.extend(part.as_bytes()));
    add(&mut json, &[r#"{""#, operation.name, r#"Response":{"#]);
    if let Some(shape) = operation.output {
        add(&mut json, &["\"", operation.name, r#"Result":"#]);
        serde_json::to_writer(&mut json, &LikeXml(output, shape)).expect("a document is plain data");
        json.push(b',');
    }
    add(
        &mut json,
        &[r#""ResponseMetadata":{"RequestId":""#, id.hyphenated().encode_lower(&mut Uuid::encode_buffer()), r#""}}}"#],
    );
    json
}

struct LikeXml<'a>(&'a Document, &'a Shape);

impl Serialize for LikeXml<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, shape) = *self;
        let name = |member: &Member| match member.name {
            "Messages" => "messages",
            "QueueUrls" => "queueUrls",
            name => name,
        };
        match (value, shape.kind) {
            (Document::Structure(_), _) => {
                serializer.collect_map(in_body(value, shape).map(|(member, it)| (name(member), Self(it, member.shape))))
            }
            (Document::List(items), Kind::List(item)) => {
                serializer.collect_seq(items.iter().map(|it| Self(it, item.shape)))
            }
            (Document::Map(entries), Kind::Map(key, item)) => serializer.collect_seq(
                entries.iter().map(|(name, it)| json!({ key.wire_name: name, item.wire_name: Self(it, item.shape) })),
            ),
            _ => Json(value, shape).serialize(serializer),
        }
    }
}
