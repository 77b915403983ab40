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

impl Resolver<'_> {
    pub(crate) fn with_includes(&self) -> Result<Members> {
        let mut sections = self.template.sections.clone();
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
        read::document(&text).map(|document| document.value).or_else(|wrong| fail("Include", wrong.in_file(&location)))
    }
}
