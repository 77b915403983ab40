//! Evaluates the intrinsic functions, such as `Ref` and `Fn::Sub`.
//! <https://docs.aws.amazon.com/AWSCloudFormation/latest/TemplateReference/intrinsic-function-reference.html>

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    Members, Resolver, dynamic_references,
    includes::UNREADABLE,
    outputs::output_key,
    resolver::{Evaluated, fail, type_name},
    sam,
};

pub const NOT_EXPORTED: &str = "No stack in this region exports";

/// Returns the function's name and its argument, if the value is a call of an intrinsic function.
pub(crate) fn as_call(value: &Value) -> Option<(&str, &Value)> {
    let (name, argument) = value.as_object().filter(|members| members.len() == 1)?.iter().next()?;
    (name == "Ref" || name.starts_with("Fn::")).then_some((name, argument))
}

impl Resolver<'_> {
    /// `AWS::NoValue` is null, and what is null is left out of lists and maps.
    pub(crate) fn evaluate(&self, value: &Value) -> Evaluated {
        self.count_bytes(32 + value.as_str().map_or(0, str::len))?;
        self.nested(|| match (as_call(value), value) {
            (Some((name, argument)), _) => self.apply(name, argument),
            (_, Value::Array(items)) => {
                items.iter().map(|item| self.evaluate(item)).filter(|item| !matches!(item, Ok(Value::Null))).collect()
            }
            (_, Value::Object(members)) => {
                let members = members.iter().map(|(key, value)| Ok((key, self.evaluate(value)?)));
                members.filter(|member| !matches!(member, Ok((_, Value::Null)))).collect()
            }
            _ => Ok(value.clone()),
        })
    }

    fn apply(&self, name: &str, argument: &Value) -> Evaluated {
        let word = name.trim_start_matches("Fn::");
        let value = match (word, crate::as_list(argument)) {
            ("Ref", [target]) => self.reference(&self.text(target)?)?,
            ("GetAtt", [path]) => self.attribute(&self.text(path)?)?,
            ("GetAtt", [id, attribute]) => self.attribute(&format!("{}.{}", self.text(id)?, self.text(attribute)?))?,
            ("Sub", [Value::String(text)]) => self.substitute(text, &Members::new())?,
            ("Sub", [Value::String(text), Value::Object(variables)]) => self.substitute(text, variables)?,
            ("If", [condition, yes, no]) => {
                self.evaluate(if self.holds(&self.text(condition)?)? { yes } else { no })?
            }
            ("Join", [delimiter, items]) => {
                let delimiter = self.text(delimiter)?;
                let items = self.list(items)?;
                self.count_bytes(delimiter.len() * items.len())?;
                items.iter().map(|item| self.text(item)).collect::<Evaluated<Vec<_>>>()?.join(&delimiter).into()
            }
            ("Split", [delimiter, text]) => {
                let text = self.resolved_text(text)?;
                self.count_bytes(32 * text.len())?;
                let parts = Vec::from_iter(text.split(&self.text(delimiter)?));
                self.environment.derive(&text, &parts);
                parts.into()
            }
            ("Select", [index, items]) => {
                let index = self.resolved_text(index)?;
                let (items, are_placeholders) = self.tracking_placeholders(|| self.list(items))?;
                let item = index.parse().ok().and_then(|index: usize| items.get(index));
                // A list from Parameter Store has one reference in the place of all its items.
                let is_reference = |last: &&Value| last.as_str().and_then(dynamic_references::parameter_in).is_some();
                let item = item.or(items.last().filter(|last| are_placeholders || is_reference(last))).cloned();
                item.map_or_else(
                    || fail(word, format!("{name} has no item {index} in a list of {}.", items.len())),
                    Ok,
                )?
            }
            ("FindInMap", [map, key, inner, rest @ ..]) if rest.len() <= 1 => {
                let [map, key, inner] =
                    [self.resolved_text(map)?, self.resolved_text(key)?, self.resolved_text(inner)?];
                let found = self.template.entry("Mappings", &map).and_then(|map| map.get(&key)?.get(&inner));
                let found = found.or(rest.first().and_then(|rest| rest.get("DefaultValue")));
                found.map_or_else(
                    || fail(&map, format!("The Mappings have no {map}, {key}, {inner}.")),
                    |it| self.evaluate(it),
                )?
            }
            ("ImportValue", [export]) => self.import(word, &self.resolved_text(export)?)?,
            ("GetStackOutput", [output]) => {
                self.import(word, &output_key(&self.text(&output["StackName"])?, &self.text(&output["OutputName"])?))?
            }
            ("Base64", [text]) => {
                let text = self.resolved_text(text)?;
                let encoded = STANDARD.encode(&text);
                self.environment.derive(&text, &[&encoded]);
                encoded.into()
            }
            ("Cidr", [block, count, bits]) => match self.tracking_placeholders(|| self.resolved_text(block))? {
                (placeholder, true) => json!([placeholder]),
                (block, _) => crate::cidr::subnets(&block, &self.resolved_text(count)?, &self.resolved_text(bits)?)
                    .or_else(|why| fail(word, why))?
                    .into(),
            },
            ("GetAZs", _) => {
                ["a", "b", "c"].iter().map(|zone| format!("{}{zone}", self.stack_context.region)).collect()
            }
            ("Length", _) => self.resolved_list(argument)?.len().into(),
            ("ToJsonString", _) => self.evaluate(argument)?.to_string().into(),
            ("And" | "Or" | "Not" | "Equals" | "Contains", _) => {
                self.evaluate_condition(&json!({ name: argument }))?.into()
            }
            (
                "Ref" | "GetAtt" | "Sub" | "If" | "Join" | "Split" | "Select" | "FindInMap" | "ImportValue" | "Base64"
                | "Cidr",
                _,
            ) => {
                return fail(word, format!("{name} has the wrong arguments."));
            }
            (_, [Value::String(why)]) if name == UNREADABLE => return fail("Include", why),
            ("Transform", _) => return fail(word, "yukue runs no macros, and has only the transform AWS::Include."),
            _ => return fail(word, format!("yukue has no function {name}.")),
        };
        let value = match value {
            Value::String(text) if ["Join", "Sub"].contains(&word) => {
                self.environment.with_local_addresses(text).into()
            }
            other => other,
        };
        self.count_bytes(value.as_str().map_or(0, str::len)).map(|()| value)
    }

    fn import(&self, word: &str, export: &str) -> Evaluated {
        let Some(value) = self.environment.import(export) else {
            let fix = format!("Deploy that one first, or pass --import '{export}=VALUE' to `yukue deploy`");
            return fail(word, format!("{NOT_EXPORTED} {export}. {fix}."));
        };
        self.imports.borrow_mut().insert(export.into());
        Ok(value.into())
    }

    /// Evaluates a value that must be a list. A placeholder has no known type, so it counts as a list of one.
    pub(crate) fn list(&self, value: &Value) -> Evaluated<Vec<Value>> {
        match self.tracking_placeholders(|| self.evaluate(value))? {
            (Value::Array(items), _) => Ok(items),
            (placeholder, true) => Ok(vec![placeholder]),
            (other, _) => fail("", format!("A list is needed where there is {}.", type_name(&other))),
        }
    }

    fn reference(&self, name: &str) -> Evaluated {
        let crate::StackContext { stack, stack_id, region, account, notification_arns, .. } = self.stack_context;
        Ok(match name {
            "AWS::AccountId" => json!(account),
            "AWS::NoValue" => Value::Null,
            "AWS::NotificationARNs" => json!(notification_arns),
            "AWS::Partition" => json!("aws"),
            "AWS::Region" => json!(region),
            "AWS::StackId" => json!(stack_id),
            "AWS::StackName" => json!(stack),
            "AWS::URLSuffix" => json!("amazonaws.com"),
            _ => match self.template.entry("Parameters", name) {
                Some(declared) => self.parameter(name, declared)?,
                None => self.return_values(name)?.reference.into(),
            },
        })
    }

    fn attribute(&self, path: &str) -> Evaluated {
        let Some((id, name)) = path.split_once('.') else {
            return fail(path, format!("Write the attribute of {path} after a dot."));
        };
        // SAM has attributes of attributes, as in `Function.Version.Version`.
        let of_version = name.strip_prefix("Version.").filter(|_| self.template.is_serverless_function(id));
        let (id, name) = of_version.map_or((id.into(), name), |name| (format!("{id}.Version"), name));
        let return_values = self.return_values(&id)?;
        match (return_values.attributes.iter().find(|(known, _)| *known == name), return_values.placeholders) {
            (Some((_, value)), _) => Ok(value.clone()),
            _ if sam::MEMBERS.contains(&name) && self.return_values(path).is_ok() => self.reference(path),
            (_, Some([arn, other])) => Ok(if name.to_ascii_lowercase().ends_with("arn") { arn } else { other }.into()),
            _ => {
                let known = Vec::from_iter(return_values.attributes.iter().map(|(known, _)| &**known)).join(", ");
                fail(
                    name,
                    format!(
                        "{id} has no attribute {name}. It has: {}.",
                        if known.is_empty() { "none" } else { &known }
                    ),
                )
            }
        }
    }

    fn substitute(&self, text: &str, variables: &Members) -> Evaluated {
        let mut done = String::new();
        let mut rest = text;
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(before, it)| Some((before, it.split_once('}')?)))
        {
            let value = match (name.strip_prefix('!'), variables.get(name.trim())) {
                (Some(literal), _) => format!("${{{literal}}}"),
                (_, Some(value)) => self.text(value)?,
                _ => self.text(&json!({ if name.contains('.') { "Fn::GetAtt" } else { "Ref" }: name.trim() }))?,
            };
            done.extend([before, &value]);
            rest = after;
        }
        Ok((done + rest).into())
    }
}
