//! Checks a value against a model, which is in draft 4 of JSON Schema. The crates for that would add a fifth to the time of
//! a build, for drafts and formats that API Gateway does not have.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
};

use base::{Error, Result};
use fancy_regex::Regex;
use serde_json::Value;
use template::as_list;

use crate::definitions::{
    Item,
    json::{entries, text},
};

const MAX_DEPTH: usize = 300;
const MAX_STEPS: usize = 5_000_000;

#[derive(Default)]
pub struct Schemas {
    models: HashMap<String, Value>,
    patterns: HashMap<String, Regex>,
}

/// The error says how a value breaks its schema.
type Checked = Result<(), String>;

#[derive(Clone, Copy)]
struct Check<'a> {
    schemas: &'a Schemas,
    /// A `$ref` that starts with `#` points into this model.
    root: &'a Value,
    depth: usize,
    steps: &'a Cell<usize>,
    /// The check could not be finished. That fails it even where a failure would let the value pass, as under `not`.
    obstacle: &'a Cell<Option<&'static str>>,
}

fn must(holds: bool, what: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(what()) }
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "array" => value.is_array(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64() || value.is_u64(),
        "null" => value.is_null(),
        "number" => value.is_number(),
        "object" => value.is_object(),
        _ => value.is_string(),
    }
}

/// Checks a count against a schema's `minItems` and `maxItems`, or the like.
fn check_count(schema: &Value, noun: &str, count: usize) -> Checked {
    let [least, most] = ["min", "max"].map(|end| schema[format!("{end}{noun}")].as_u64().map(|it| it as usize));
    must(least.is_none_or(|it| count >= it), || format!("is under min{noun}"))?;
    must(most.is_none_or(|it| count <= it), || format!("is over max{noun}"))
}

fn check_number(schema: &Value, number: f64) -> Checked {
    for (bound, exclusive, sign) in [("minimum", "exclusiveMinimum", 1.0), ("maximum", "exclusiveMaximum", -1.0)] {
        let is_within = |limit: f64| (number - limit) * sign > 0.0 || number == limit && schema[exclusive] != true;
        must(schema[bound].as_f64().is_none_or(is_within), || format!("is beyond its {bound}"))?;
    }
    // Decimal fractions are not exact in binary.
    let is_whole = |times: f64| (times - times.round()).abs() < 1e-9;
    must(schema["multipleOf"].as_f64().is_none_or(|it| is_whole(number / it)), || "breaks multipleOf".into())
}

impl Schemas {
    pub fn new<'a>(models: impl IntoIterator<Item = &'a Item>) -> Result<Self> {
        let mut all = Self::default();
        for model in models {
            let invalid = |why: String| Error::invalid(format!("Invalid model specified: in {}, {why}.", model.id()));
            let written = Some(model.text("schema")).filter(|it| !it.is_empty()).unwrap_or("{}");
            let schema = serde_json::from_str(written).map_err(|error| invalid(error.to_string()))?;
            all.compile_patterns(&schema).map_err(invalid)?;
            all.models.insert(model.id().into(), schema);
        }
        Ok(all)
    }

    fn compile_patterns(&mut self, schema: &Value) -> Checked {
        for written in
            schema["pattern"].as_str().into_iter().chain(entries(&schema["patternProperties"]).map(|it| it.0))
        {
            let pattern =
                aws_protocol::users_pattern(written).ok_or(format!("{written:.200} is no regular expression"))?;
            self.patterns.insert(written.into(), pattern);
        }
        let inner = entries(schema).filter(|(key, _)| !["default", "example"].contains(key)).map(|(_, inner)| inner);
        inner.chain(schema.as_array().into_iter().flatten()).try_for_each(|inner| self.compile_patterns(inner))
    }

    pub fn check(&self, model: &str, value: &Value) -> Checked {
        let root = self.models.get(model).ok_or_else(|| format!("there is no model {model}"))?;
        let (steps, obstacle) = (&Cell::new(0), &Cell::new(None));
        let checked = Check { schemas: self, root, depth: 0, steps, obstacle }.value(root, value);
        obstacle.get().map_or(checked.map_err(|why| format!("the body {why}")), |why| Err(why.into()))
    }
}

impl<'a> Check<'a> {
    fn give_up(self, why: &'static str) -> Checked {
        self.obstacle.set(Some(why));
        Err(why.into())
    }

    fn matches(self, pattern: &str, text: &str) -> bool {
        let found = self.schemas.patterns.get(pattern).and_then(|it| it.is_match(text).ok());
        found.unwrap_or_else(|| self.give_up("a pattern takes too long on it").is_ok())
    }

    /// A reference is a pointer into its own model, or ends in the name of another.
    fn follow(self, reference: &str, value: &Value) -> Checked {
        let name = String::from_iter(
            reference.rsplit('/').next().unwrap_or_default().chars().filter(char::is_ascii_alphanumeric),
        );
        match (reference.strip_prefix('#').and_then(|it| self.root.pointer(it)), self.schemas.models.get(&name)) {
            (Some(schema), _) => self.value(schema, value),
            (_, Some(root)) => Self { root, ..self }.value(root, value),
            _ => self.give_up("its model refers to one that does not exist"),
        }
    }

    fn value(mut self, schema: &'a Value, value: &Value) -> Checked {
        self.depth += 1;
        if self.depth > MAX_DEPTH
            || self.steps.replace(self.steps.get() + 1) > MAX_STEPS
            || self.obstacle.get().is_some()
        {
            return self.give_up(self.obstacle.get().unwrap_or("it takes too long to check"));
        } else if let Some(reference) = schema["$ref"].as_str() {
            return self.follow(reference, value);
        }
        let types = as_list(&schema["type"]);
        must(types.is_empty() || types.iter().any(|it| has_type(value, text(it))), || {
            format!("must be of the type {}", schema["type"])
        })?;
        let equals = |other: &Value| other == value || other.as_f64().is_some_and(|it| Some(it) == value.as_f64());
        must(schema["enum"].as_array().is_none_or(|all| all.iter().any(equals)), || "is not in its enum".into())?;
        as_list(&schema["allOf"]).iter().try_for_each(|inner| self.value(inner, value))?;
        let fitting =
            |key| schema.get(key).map(|all| as_list(all).iter().filter(|it| self.value(it, value).is_ok()).count());
        must(fitting("anyOf") != Some(0), || "fits none of anyOf".into())?;
        must(fitting("oneOf").is_none_or(|count| count == 1), || "must fit exactly one of oneOf".into())?;
        must(fitting("not").is_none_or(|count| count == 0), || "fits what it must not".into())?;
        match value {
            Value::Number(number) => check_number(schema, number.as_f64().unwrap_or_default()),
            Value::String(own) => {
                check_count(schema, "Length", own.chars().count())?;
                must(schema["pattern"].as_str().is_none_or(|it| self.matches(it, own)), || {
                    "does not match its pattern".into()
                })
            }
            Value::Array(items) => self.items(schema, items),
            Value::Object(members) => {
                check_count(schema, "Properties", members.len()).and_then(|()| self.members(schema, value))
            }
            _ => Ok(()),
        }
    }

    /// Checks an item or a member that a schema does not name, against `false` or another schema.
    fn additional(self, schema: &'a Value, value: &Value) -> Checked {
        if *schema == false { Err("is not allowed".into()) } else { self.value(schema, value) }
    }

    fn items(self, schema: &'a Value, items: &[Value]) -> Checked {
        check_count(schema, "Items", items.len())?;
        must(schema["uniqueItems"] != true || HashSet::<_>::from_iter(items).len() == items.len(), || {
            "has an item twice".into()
        })?;
        items.iter().enumerate().try_for_each(|(at, item)| {
            let checked = match schema["items"].as_array().map(|all| all.get(at)) {
                Some(None) => self.additional(&schema["additionalItems"], item),
                own => self.value(own.flatten().unwrap_or(&schema["items"]), item),
            };
            checked.map_err(|why| format!("has the item {at}, which {why}"))
        })
    }

    fn members(self, schema: &'a Value, value: &Value) -> Checked {
        let has_all = |names: &Value| {
            let mut names = names.as_array().into_iter().flatten().map(text);
            names.try_for_each(|name| must(value.get(name).is_some(), || format!("lacks {name}")))
        };
        has_all(&schema["required"])?;
        for (_, needed) in entries(&schema["dependencies"]).filter(|(name, _)| value.get(name).is_some()) {
            if needed.is_array() { has_all(needed) } else { self.value(needed, value) }?;
        }
        entries(value).try_for_each(|(name, member)| {
            let by_pattern = entries(&schema["patternProperties"]).filter(|(pattern, _)| self.matches(pattern, name));
            let own = Vec::from_iter(schema["properties"].get(name).into_iter().chain(by_pattern.map(|(_, own)| own)));
            let checked = match own.is_empty() {
                true => self.additional(&schema["additionalProperties"], member),
                false => own.iter().try_for_each(|own| self.value(own, member)),
            };
            checked.map_err(|why| format!("has {name:.100}, which {why}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(schema: &Value, value: &Value) -> Checked {
        let model = |name: &str, schema: &Value| Item {
            path: format!("/restapis/a/models/{name}"),
            members: json!({ "schema": schema.to_string() }),
            ..Item::default()
        };
        Schemas::new(&[model("Own", schema), model("Id", &json!({ "type": "integer" }))]).unwrap().check("Own", value)
    }

    #[test]
    fn each_keyword_takes_what_it_allows_and_no_more() {
        let cases = json!([
            [{ "type": ["integer", "null"] }, null, 1.5],
            [{ "enum": [1, "a"] }, 1.0, "b"],
            [{ "minimum": 1, "maximum": 3, "exclusiveMaximum": true }, 1, 3],
            [{ "multipleOf": 0.01 }, 19.99, 0.015],
            [{ "minLength": 1, "maxLength": 2 }, "éé", "abc"],
            [{ "pattern": "^\\d+x" }, "12xy", "x12"],
            [{ "items": { "type": "string" }, "minItems": 1 }, ["a"], ["a", 1]],
            [{ "items": [{}], "additionalItems": false }, [1], [1, 2]],
            [{ "uniqueItems": true }, [1, 2], [{ "a": 1, "b": 2 }, { "b": 2, "a": 1 }]],
            [{ "required": ["a"], "maxProperties": 1 }, { "a": null }, { "b": 1 }],
            [{ "properties": { "a": {} }, "patternProperties": { "^x": {} }, "additionalProperties": false }, { "a": 1, "xy": 2 }, { "b": 1 }],
            [{ "dependencies": { "a": ["b"] } }, { "b": 1 }, { "a": 1 }],
            [{ "allOf": [{ "minimum": 1 }, { "maximum": 2 }] }, 2, 3],
            [{ "anyOf": [{ "type": "string" }, { "minimum": 2 }] }, 2, 1],
            [{ "oneOf": [{ "minimum": 1 }, { "minimum": 2 }] }, 1, 2],
            [{ "not": { "type": "string" } }, 1, "a"],
            [{ "items": { "$ref": "https://apigateway.amazonaws.com/restapis/a/models/Id" } }, [1], ["1"]],
            [{ "definitions": { "n": { "type": "null" } }, "items": { "$ref": "#/definitions/n" } }, [null], [1]],
        ]);
        for case in as_list(&cases) {
            assert_eq!((check(&case[0], &case[1]), check(&case[0], &case[2]).is_err()), (Ok(()), true), "{case}");
        }
    }

    #[test]
    fn a_check_that_cannot_end_fails_even_under_not() {
        assert_eq!(check(&json!({ "not": { "$ref": "#" } }), &json!(1)).unwrap_err(), "it takes too long to check");
        assert!(check(&json!({ "not": { "$ref": "#/definitions/Gone" } }), &json!(1)).is_err());
    }
}
