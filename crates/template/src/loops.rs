//! `Fn::ForEach`, which repeats the entries of a map for each item of a list.
//! <https://docs.aws.amazon.com/AWSCloudFormation/latest/TemplateReference/intrinsic-function-reference-foreach.html>

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    Members, Resolver, Result, as_list,
    intrinsics::as_call,
    resolver::{Evaluated, fail},
    scalar,
};

const LOOP: &str = "Fn::ForEach::";

impl Resolver<'_> {
    /// Returns the sections, and the line of each entry that a loop has made.
    pub(crate) fn with_loops_unrolled(&self) -> Result<(Members, HashMap<String, usize>)> {
        let (mut sections, mut lines) = (self.template.sections.clone(), HashMap::new());
        for name in ["Conditions", "Resources", "Outputs"] {
            let Some(Value::Object(section)) = sections.get_mut(name) else { continue };
            for (key, value) in std::mem::take(section) {
                let (pointer, before) = (format!("/{name}/{key}"), section.len());
                self.locate(&pointer, self.add_unrolled(section, key, value))?;
                for (made, line) in
                    section.keys().skip(before).zip(self.template.lines.get(&pointer).into_iter().cycle())
                {
                    lines.insert(format!("/{name}/{made}"), *line);
                }
            }
        }
        Ok((sections, lines))
    }

    /// Adds an entry to a map, or all those that it stands for if it is a loop.
    fn add_unrolled(&self, map: &mut Members, key: String, value: Value) -> Evaluated<()> {
        if !key.starts_with(LOOP) {
            let value = self.unrolled(value)?;
            return map.insert(key.clone(), value).map_or(Ok(()), |_| fail(&key, format!("A loop makes {key} twice.")));
        }
        let [Value::String(name), collection, Value::Object(body)] = as_list(&value) else {
            return fail("", "Fn::ForEach takes a name, a list, and a map to repeat.");
        };
        let items = match self.resolved_list(collection) {
            // A server may remember the value from an earlier deploy. One turn shows the files that the loop needs.
            Err(_) if !self.stack_context.has_all_exports => vec![json!("Item")],
            items => items?,
        };
        let size = value.to_string().len();
        for item in items {
            let Some(item) = scalar(&item) else { return fail("", "The items of a loop's list must be text.") };
            self.count_bytes(size.saturating_mul(1 + item.len() / 16))?;
            for (key, value) in body {
                self.add_unrolled(map, with_item_in_key(key, name, &item), with_item(value, name, &item))?;
            }
        }
        Ok(())
    }

    fn unrolled(&self, value: Value) -> Evaluated {
        match value {
            Value::Array(items) => items.into_iter().map(|item| self.unrolled(item)).collect(),
            Value::Object(members) => {
                let mut map = Members::new();
                members.into_iter().try_for_each(|(key, value)| self.add_unrolled(&mut map, key, value))?;
                Ok(map.into())
            }
            other => Ok(other),
        }
    }
}

/// `&{Name}` stands for the item's letters and digits alone.
fn with_item_in_key(key: &str, name: &str, item: &str) -> String {
    let alphanumeric = item.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    key.replace(&format!("&{{{name}}}"), &alphanumeric).replace(&format!("${{{name}}}"), item)
}

fn with_item(value: &Value, name: &str, item: &str) -> Value {
    let in_sub = |text: &str| with_item_in_key(text, name, &item.replace("${", "${!"));
    match (as_call(value).map(|(function, arguments)| (function, as_list(arguments))), value) {
        (Some(("Ref", [target])), _) if target == name => item.into(),
        // What has no other variable becomes plain text, as the path of a function's code must be.
        (Some(("Fn::Sub", [Value::String(text)])), _) => match in_sub(text) {
            text if text.contains("${") => json!({ "Fn::Sub": text }),
            text => text.into(),
        },
        (Some(("Fn::Sub", [Value::String(text), variables])), _) if variables.get(name).is_none() => {
            json!({ "Fn::Sub": [in_sub(text), with_item(variables, name, item)] })
        }
        (_, Value::Array(items)) => items.iter().map(|inner| with_item(inner, name, item)).collect(),
        (_, Value::Object(members)) => members
            .iter()
            .map(|(key, inner)| (with_item_in_key(key, name, item), with_item(inner, name, item)))
            .collect(),
        _ => value.clone(),
    }
}
