//! Values that are kept in Parameter Store or Secrets Manager.
//!
//! One that is missing there travels as the text of its dynamic reference, and is refused only where something that runs
//! here would get it. For a parameter of an SSM type that is a reference of our own, `{{resolve:parameter:NAME}}`.

use serde_json::Value;

use crate::{
    Lookup, Resolver,
    resolver::{Evaluated, fail},
};

const OPENING: &str = "{{resolve:";
const CLOSING: &str = "}}";
const PARAMETER: &str = "{{resolve:parameter:";

/// As on AWS, secrets are not resolved in outputs, or for custom resources and nested stacks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Secrets {
    Resolved,
    Kept,
}

pub fn is_unresolved(text: &str) -> bool {
    text.contains(OPENING)
}

pub(crate) fn parameter_reference(name: &str) -> String {
    format!("{PARAMETER}{name}{CLOSING}")
}

pub(crate) fn references(text: &str) -> impl Iterator<Item = String> {
    text.split(OPENING).skip(1).map(|rest| format!("{OPENING}{}{CLOSING}", rest.split(CLOSING).next().unwrap_or(rest)))
}

/// Returns the name of the first parameter whose value the text lacks.
pub(crate) fn parameter_in(text: &str) -> Option<&str> {
    Some(text.split_once(PARAMETER)?.1.split_once(CLOSING)?.0)
}

/// Returns a message that says what is missing, and what to do.
pub(crate) fn explanation(reference: &str) -> String {
    match parameter_in(reference) {
        Some(name) => format!(
            "Parameter Store lacks the value of {name}. Put it there, or pass --parameter {name}=VALUE to `yukue deploy`."
        ),
        None if reference.starts_with("{{resolve:secretsmanager:") => {
            format!("{reference} can't be resolved, as Secrets Manager has no such secret. Create it first.")
        }
        None => format!("{reference} can't be resolved, as Parameter Store has no such parameter. Put it there first."),
    }
}

impl Resolver<'_> {
    /// Returns `None` if the value is missing.
    pub(crate) fn look_up(&self, service: &str, key: &str) -> Evaluated<Option<String>> {
        match self.environment.look_up(service, key) {
            Lookup::Found(value) => self.count_bytes(value.len()).map(|()| Some(value)),
            Lookup::Missing => Ok(None),
            Lookup::Pending => self.pending(),
            Lookup::Refused(why) => {
                fail("resolve", format!("{OPENING}{service}:{key}{CLOSING} can't be resolved. {why}"))
            }
        }
    }

    /// Replaces each dynamic reference whose value is there. A value is not searched for more references.
    pub(crate) fn with_dynamic_values(&self, text: &str, secrets: Secrets) -> Evaluated<String> {
        let (mut done, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once(OPENING)
            && let Some((reference, after)) = after.split_once(CLOSING)
        {
            let value = match reference.split_once(':') {
                Some((service @ "ssm", key)) => self.look_up(service, key)?,
                Some((service @ ("ssm-secure" | "secretsmanager"), key)) if secrets == Secrets::Resolved => {
                    self.look_up(service, key)?
                }
                _ => None,
            };
            done.extend([before, &value.unwrap_or_else(|| [OPENING, reference, CLOSING].concat())]);
            rest = after;
        }
        Ok(done + rest)
    }

    pub(crate) fn resolve_all_in(&self, value: &mut Value, secrets: Secrets) -> Evaluated<()> {
        match value {
            Value::String(text) if is_unresolved(text) => *text = self.with_dynamic_values(text, secrets)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.resolve_all_in(item, secrets))?,
            Value::Object(members) => members.values_mut().try_for_each(|inner| self.resolve_all_in(inner, secrets))?,
            _ => {}
        }
        Ok(())
    }

    /// Evaluates the argument of a function that looks into it, and so can't work with a reference in its place.
    pub(crate) fn resolved(&self, value: &Value) -> Evaluated {
        let value = self.evaluate(value)?;
        match crate::as_list(&value).iter().find_map(|item| parameter_in(item.as_str()?)) {
            Some(name) => fail(name, explanation(&parameter_reference(name))),
            None => Ok(value),
        }
    }

    pub(crate) fn resolved_list(&self, value: &Value) -> Evaluated<Vec<Value>> {
        self.list(value)?.iter().map(|item| self.resolved(item)).collect()
    }

    pub(crate) fn resolved_text(&self, value: &Value) -> Evaluated<String> {
        self.text(&self.resolved(value)?)
    }
}
