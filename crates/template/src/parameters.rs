//! Evaluates and checks parameters. A parameter needs a value only if something that runs here uses it.

use fancy_regex::RegexBuilder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Resolver, Result, as_list, coerce, dynamic_references,
    resolver::{Evaluated, fail},
    scalar,
};

const IN_PARAMETER_STORE: &str = "AWS::SSM::Parameter::Value<";
/// These bound the work for one `AllowedPattern`. Each use also counts toward the limit of a template's values.
const MAX_PATTERN_BYTES: usize = 4 << 20;
const MAX_BACKTRACKS: usize = 100_000;
const COST_OF_PATTERN: usize = 128 << 10;
const COST_OF_MATCH: usize = 16 << 10;

/// A parameter as the template declares it.
pub struct Parameter<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub default: Option<String>,
    pub description: Option<&'a str>,
    pub is_secret: bool,
    pub allowed_values: Vec<String>,
}

/// A parameter with the value that it has been given, or else its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParameterValue {
    pub name: String,
    pub value: String,
    pub is_secret: bool,
    /// This is what Parameter Store has for a parameter of an SSM type.
    pub resolved: Option<String>,
}

impl<'a> Parameter<'a> {
    fn new(name: &'a str, declared: &'a Value) -> Self {
        let texts = |list| Vec::from_iter(as_list(list).iter().filter_map(scalar));
        Self {
            name,
            kind: declared["Type"].as_str().unwrap_or("String"),
            default: declared.get("Default").map(|default| texts(default).join(",")),
            description: declared["Description"].as_str(),
            is_secret: coerce(&declared["NoEcho"]).unwrap_or(false),
            allowed_values: texts(&declared["AllowedValues"]),
        }
    }

    fn is_in_parameter_store(&self) -> bool {
        self.kind.starts_with(IN_PARAMETER_STORE)
    }

    /// Returns a value as a [`crate::StackContext`] takes it. For an SSM type, AWS is given the value's path, where the
    /// context has the value itself or a dynamic reference.
    pub fn value_for(&self, given_to_aws: &str) -> String {
        match self.is_in_parameter_store() {
            true => format!("{{{{resolve:ssm:{given_to_aws}}}}}"),
            false => given_to_aws.into(),
        }
    }

    /// Returns the path in what [`Self::value_for`] returns for an SSM type.
    fn path_in<'t>(&self, value: &'t str) -> Option<&'t str> {
        value.strip_prefix("{{resolve:ssm:")?.strip_suffix("}}").filter(|_| self.is_in_parameter_store())
    }
}

impl ParameterValue {
    /// Returns the value as AWS shows it.
    pub fn shown(&self) -> &str {
        let path = self.value.strip_prefix("{{resolve:ssm:").and_then(|rest| rest.strip_suffix("}}"));
        if self.is_secret { "****" } else { path.unwrap_or(&self.value) }
    }
}

impl crate::Template {
    pub fn parameters(&self) -> impl Iterator<Item = Parameter<'_>> {
        self.section("Parameters").map(|(name, declared)| Parameter::new(name, declared))
    }

    pub fn parameter<'a>(&'a self, name: &'a str) -> Option<Parameter<'a>> {
        Some(Parameter::new(name, self.entry("Parameters", name)?))
    }
}

impl Resolver<'_> {
    pub(crate) fn check_parameters(&self) -> Result<()> {
        for name in self.stack_context.parameters.keys() {
            let declared = self.template.entry("Parameters", name);
            let value =
                declared.map_or_else(|| fail("", "The template has no such parameter."), |it| self.parameter(name, it));
            if !self.uses.take().pending {
                self.locate(&format!("/Parameters/{name}"), value)?;
            }
        }
        Ok(())
    }

    fn given_or_default(&self, parameter: &Parameter) -> Option<String> {
        let default = || Some(parameter.value_for(parameter.default.as_ref()?));
        self.stack_context.parameters.get(parameter.name).cloned().or_else(default)
    }

    /// Returns what Parameter Store has at the path of a parameter of an SSM type, if it may be read.
    fn stored_value(&self, parameter: &Parameter, value: &str) -> Option<String> {
        self.tracking(|| self.look_up("ssm", parameter.path_in(value)?).ok()?).0
    }

    /// Returns the parameters that have a value.
    pub fn parameter_values(&self) -> Vec<ParameterValue> {
        let with_value = |it: Parameter| {
            let value = self.given_or_default(&it)?;
            let resolved = self.stored_value(&it, &value).filter(|_| !it.is_secret);
            Some(ParameterValue { name: it.name.into(), value, is_secret: it.is_secret, resolved })
        };
        self.template.parameters().filter_map(with_value).collect()
    }

    /// Tells whether `name` is a parameter whose value has not been given, and is nowhere else either.
    pub(crate) fn lacks_value(&self, name: &str) -> bool {
        self.template.parameter(name).is_some_and(|it| {
            let is_missing = |value: String| it.path_in(&value).is_some() && self.stored_value(&it, &value).is_none();
            self.given_or_default(&it).is_none_or(is_missing)
        })
    }

    pub(crate) fn parameter(&self, name: &str, declared: &Value) -> Evaluated {
        if let Some(value) = self.parameters.borrow().get(name) {
            return Ok(value.clone());
        }
        let (parameter, pointer) = (Parameter::new(name, declared), format!("/Parameters/{name}"));
        let refuse = |text: &str| self.template.diagnostic(&pointer, text);
        let text = self.given_or_default(&parameter);
        let mut text = text.ok_or_else(|| refuse(&format!("It has no value. Pass --parameter {name}=VALUE.")))?;
        if let Some(path) = parameter.path_in(&text) {
            let reference = dynamic_references::parameter_reference(name);
            text = match self.look_up("ssm", path)? {
                Some(value) => value,
                None if self.stack_context.allows_unresolved => {
                    self.note(refuse(&format!(
                        "Its value is its path. {}",
                        dynamic_references::explanation(&reference)
                    )));
                    path.into()
                }
                None => reference,
            };
        }
        let is_list = parameter.kind.contains("List");
        let items = if is_list { text.split(',').map(str::trim).collect() } else { vec![&*text] };
        // The constraints of an SSM type are about the path, and this is the value.
        if !parameter.is_in_parameter_store() && !dynamic_references::is_unresolved(&text) {
            let broken = match items.iter().find_map(|item| broken_rule(item, &parameter, declared)) {
                None => self.broken_pattern(&pointer, &items, declared)?,
                broken => broken,
            };
            if let Some(rule) = broken {
                let description = declared["ConstraintDescription"].as_str().unwrap_or_default();
                // The value may be a secret, so it is not quoted.
                return Err(refuse(format!("Its value must {rule}. {description}").trim_end()).into());
            }
        }
        let value: Value = if is_list { items.into() } else { text.into() };
        self.parameters.borrow_mut().insert(name.into(), value.clone());
        Ok(value)
    }

    /// An `AllowedPattern` is one of Java's regular expressions, and must match all of each item.
    fn broken_pattern(&self, pointer: &str, items: &[&str], declared: &Value) -> Evaluated<Option<String>> {
        let Some(pattern) = scalar(&declared["AllowedPattern"]) else { return Ok(None) };
        self.count_bytes(COST_OF_PATTERN + COST_OF_MATCH * items.len())?;
        // In Java a hyphen after a class, as in `[\w-.]`, starts no range.
        let escaped = pattern.replace(r"\w-", r"\w\-").replace(r"\d-", r"\d\-").replace(r"\s-", r"\s\-");
        let regex = RegexBuilder::new(&format!(r"\A(?:{escaped})\z"))
            .backtrack_limit(MAX_BACKTRACKS)
            .delegate_size_limit(MAX_PATTERN_BYTES)
            .build();
        match regex.and_then(|regex| items.iter().try_fold(true, |all, item| Ok(all && regex.is_match(item)?))) {
            Ok(matches) => Ok((!matches).then(|| format!("match the AllowedPattern {pattern}"))),
            Err(_) => {
                let text = "yukue can't evaluate its AllowedPattern, so the value is not checked against it.";
                self.note(self.template.diagnostic(&format!("{pointer}/AllowedPattern"), text));
                Ok(None)
            }
        }
    }
}

/// Returns the constraint that a parameter's value breaks, in words that follow "must".
fn broken_rule(
    value: &str,
    Parameter { kind, allowed_values: allowed, .. }: &Parameter,
    declared: &Value,
) -> Option<String> {
    let number = value.parse::<f64>().ok();
    if !allowed.is_empty() && !allowed.iter().any(|it| it == value) {
        return Some(format!("be one of {}", allowed.join(", ")));
    } else if kind.contains("Number") && number.is_none() {
        return Some("be a number".into());
    }
    let length = Some(value.chars().count() as f64);
    [("MinValue", number), ("MaxValue", number), ("MinLength", length), ("MaxLength", length)].into_iter().find_map(
        |(rule, found)| {
            let (bound, found) = (coerce::<f64>(&declared[rule]).ok()?, found?);
            (if rule.starts_with("Min") { found < bound } else { found > bound })
                .then(|| format!("keep to the {rule} of {bound}"))
        },
    )
}
