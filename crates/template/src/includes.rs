//! The transform `AWS::Include`, which puts another file's content in its own place.

use serde_json::{Value, json};

use crate::{
    Members, Resolver, Result, as_list, read,
    resolver::{Evaluated, fail},
};

const TRANSFORM: &str = "Fn::Transform";
/// A call of this function stands for a file that can't be read, and has the reason as its argument.
pub(crate) const UNREADABLE: &str = "Fn::UnreadableInclude";
/// This is how deep a resource's `Properties` are.
const PROPERTIES_DEPTH: usize = 3;

/// Each of these types can name the file that has its OpenAPI document, in place of the property that has that itself.
const DEFINITION_FILES: [(&str, &str, &str); 4] = [
    ("AWS::ApiGateway::RestApi", "BodyS3Location", "Body"),
    ("AWS::ApiGatewayV2::Api", "BodyS3Location", "Body"),
    ("AWS::Serverless::Api", "DefinitionUri", "DefinitionBody"),
    ("AWS::Serverless::HttpApi", "DefinitionUri", "DefinitionBody"),
];

/// Tells whether a property stands for a file that can't be read.
pub fn is_unreadable(property: Option<&Value>) -> bool {
    property.is_some_and(|it| !it[UNREADABLE].is_null())
}

fn include_definition_file(entry: &mut Value) -> Option<()> {
    let (_, file, body) = DEFINITION_FILES.into_iter().find(|(kind, ..)| entry["Type"] == *kind)?;
    let properties = entry.get_mut("Properties")?.as_object_mut()?;
    let named = properties.shift_remove(file)?;
    let in_bucket = named.get("Bucket").map(|bucket| json!({ "Fn::Join": ["/", ["s3:/", bucket, named["Key"]]] }));
    let call = json!({ "Name": "AWS::Include", "Parameters": { "Location": in_bucket.unwrap_or(named) } });
    properties.insert(body.into(), json!({ TRANSFORM: call })).map(drop)
}

impl Resolver<'_> {
    pub(crate) fn with_includes(&self) -> Result<Members> {
        let mut sections = self.template.sections.clone();
        for entry in
            sections.get_mut("Resources").and_then(Value::as_object_mut).into_iter().flat_map(Members::values_mut)
        {
            include_definition_file(entry);
        }
        for (name, section) in sections.iter_mut().filter(|(name, _)| *name != "Parameters") {
            self.locate(&format!("/{name}"), self.include_in(section, 1))?;
        }
        Ok(sections)
    }

    fn include_in(&self, value: &mut Value, depth: usize) -> Evaluated<()> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.include_in(item, depth + 1))?,
            Value::Object(members) => members.values_mut().try_for_each(|inner| self.include_in(inner, depth + 1))?,
            _ => {}
        }
        let calls = as_list(&value[TRANSFORM]).to_vec();
        if calls.is_empty() || calls.iter().any(|call| call["Name"] != "AWS::Include") {
            return Ok(());
        }
        value.as_object_mut().map(|members| members.shift_remove(TRANSFORM));
        for call in calls {
            match (self.included(&call["Parameters"]["Location"]), &mut *value) {
                (Ok(Value::Object(included)), Value::Object(members)) => members.extend(included),
                (Ok(included), Value::Object(members)) if members.is_empty() => *value = included,
                (Ok(_), _) => return fail("Include", "A file that is included among other keys must be a map."),
                // The property may be one that nothing here reads.
                (Err(error), _) if depth > PROPERTIES_DEPTH => *value = json!({ UNREADABLE: error.into_text() }),
                (Err(error), _) => return Err(error),
            }
        }
        Ok(())
    }

    fn included(&self, location: &Value) -> Evaluated {
        let location = self.resolved_text(location)?;
        let text = self.environment.include(&location).or_else(|why| fail("Include", why))?;
        self.count_bytes(text.len())?;
        match read::document(&text).map(|document| document.value) {
            Ok(Value::Null) => fail("Include", format!("{location} is empty")),
            read => read.or_else(|wrong| fail("Include", wrong.in_file(&location))),
        }
    }
}
