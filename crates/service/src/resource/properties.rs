//! Reads the properties that many types of resource have.

use base::{Tag, Tags};
use serde_json::Value;
use template::{Properties, ReturnValues, scalar};

/// Returns what `Ref` and `Fn::GetAtt` give for a resource.
pub fn return_values<const N: usize>(reference: &str, attributes: [(&'static str, &str); N]) -> ReturnValues {
    ReturnValues {
        reference: reference.into(),
        attributes: attributes.map(|(name, value)| (name.into(), value.into())).into(),
        ..ReturnValues::default()
    }
}

/// Returns a value as an attribute has it, in which a structure is its JSON.
pub fn as_text(value: &Value) -> String {
    scalar(value).unwrap_or_else(|| if value.is_null() { String::new() } else { value.to_string() })
}

/// Returns a value as an attribute of a queue or a topic, in which `30.0` must be `30`.
pub fn as_attribute(value: &Value) -> String {
    let text = as_text(value);
    template::coerce::<i64>(value).ok().filter(|_| text.contains('.')).map_or(text, |whole| whole.to_string())
}

/// Reads `Tags`, which is a list of keys and values, or SAM's map. The stack's own tags count unless it has their keys.
pub fn tags(it: &Properties) -> template::Result<Tags> {
    let mut tags = it.stack_context().tags.clone();
    match it.value("Tags")? {
        Value::Array(_) => tags.extend(it.or_default::<Vec<Tag>>("Tags")?.into_iter().map(<(_, _)>::from)),
        _ => tags.extend(it.or_default::<Tags>("Tags")?),
    }
    Ok(tags)
}
