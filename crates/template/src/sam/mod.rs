//! The serverless transform, as far as it makes what runs here. Generated resources have the logical ids that SAM gives
//! them: <https://docs.aws.amazon.com/serverless-application-model/latest/developerguide/sam-specification-generated-resources-function.html>
//!
//! It only rearranges. What depends on a value, such as a policy template, goes to the plain resource as it is written.

mod apis;
mod connectors;
mod events;
mod function;

use std::collections::HashSet;

use serde_json::Value;

use crate::{Members, Resource, Result, Template, as_list, intrinsics::as_call};

const SAM: &str = "AWS::Serverless-2016-10-31";
pub const FUNCTION: &str = "AWS::Serverless::Function";
pub const GLOBALS: &str = "/Globals/Function";
/// A reference can name these after the id of a function or an API, as in `!Ref Function.Alias`.
pub const MEMBERS: [&str; 10] = [
    "Alias",
    "ApiKey",
    "Deployment",
    "DestinationQueue",
    "DestinationTopic",
    "DomainName",
    "Stage",
    "UsagePlan",
    "UsagePlanKey",
    "Version",
];

pub fn expand(template: &Template, written: Vec<Resource>) -> Result<Vec<Resource>> {
    let transforms = template.sections.get("Transform").map_or(&[][..], as_list);
    // The transform of Secrets Manager changes only resources that are left out.
    let is_known =
        |name: &str| [SAM, "AWS::LanguageExtensions"].contains(&name) || name.starts_with("AWS::SecretsManager-");
    if let Some(other) = transforms.iter().find(|it| !it.as_str().is_some_and(is_known)) {
        return Err(template.diagnostic("/Transform", format!("yukue does not have the transform {other}.")));
    }
    if template
        .section("Globals")
        .any(|(name, _)| ["functions", "function"].contains(&&*name.to_lowercase()) && name != "Function")
    {
        return Err(template.diagnostic("/Globals", "The defaults of functions go under Function."));
    }
    let mut all = Vec::new();
    for mut resource in written {
        if resource.kind.starts_with("AWS::Serverless::") && !transforms.iter().any(|it| *it == SAM) {
            return Err(template.about(&resource, format!("Its type needs the line `Transform: {SAM}`.")));
        }
        all.extend(connectors::embedded(&resource));
        if resource.kind == FUNCTION {
            resource.properties = with_globals(template, "Function", &resource);
            all.extend(function::expand(template, resource)?);
        } else {
            all.push(resource);
        }
    }
    events::join_buckets(template, &mut all)?;
    apis::expand(template, &mut all);
    let all = Vec::from_iter(all.iter().flat_map(|resource| connectors::expand(resource, &all)));
    let mut ids: HashSet<_> = template.section("Parameters").map(|(name, _)| name.clone()).collect();
    match all.iter().find(|resource| !ids.insert(resource.id.clone())) {
        Some(duplicate) => Err(template.about(
            duplicate,
            format!("The name {} is taken by a parameter, or by a resource that SAM makes.", duplicate.id),
        )),
        None => Ok(all),
    }
}

/// Returns the type by which CloudFormation's API knows a resource whose builder takes SAM's type as it is.
pub fn transformed_type(kind: &str) -> &str {
    match kind {
        "AWS::Serverless::Application" => "AWS::CloudFormation::Stack",
        "AWS::Serverless::LayerVersion" => "AWS::Lambda::LayerVersion",
        other => other,
    }
}

/// Finds a resource by a name that SAM gives it, where that is not its id here.
pub fn find_by_sam_name<'a>(resources: &'a [Resource], name: &str) -> Option<&'a Resource> {
    resources.iter().find(|resource| {
        match (resource.kind.strip_prefix("AWS::").unwrap_or_default(), name.split_once('.')) {
            _ if resource.sam_name.as_deref() == Some(name) => true,
            ("ApiGateway::Deployment", None) => {
                resource.is_generated && name.starts_with(&resource.id.replace('.', ""))
            }
            ("Lambda::Alias", Some((function, "Alias"))) if resource.is_generated => {
                resource.properties["FunctionName"]["Ref"] == function
            }
            // An alias whose name is a parameter's value has no name in its id.
            ("Lambda::Alias", None) => {
                resource.is_generated && resource.id.ends_with("Alias") && name.starts_with(&resource.id)
            }
            (_, Some((function, member @ ("DestinationQueue" | "DestinationTopic")))) => {
                let made = |outcome| format!("{function}EventInvokeConfig{outcome}{}", &member["Destination".len()..]);
                ["OnSuccess", "OnFailure"].map(made).contains(&resource.id)
            }
            // A state machine stands in for all that SAM makes from it.
            (kind, _) if kind.starts_with("Serverless::") => name.strip_prefix(&resource.id).is_some_and(|rest| {
                let parts = ["Alias", "Role", "Version"];
                rest.starts_with('.') || parts.iter().any(|part| rest.contains(part))
            }),
            _ => false,
        }
    })
}

fn with_globals(template: &Template, section: &str, resource: &Resource) -> Members {
    let ignored = resource.attributes.get("IgnoreGlobals").map_or(&[][..], as_list);
    let mut globals = template.entry("Globals", section).and_then(Value::as_object).cloned().unwrap_or_default();
    globals.retain(|name, _| !ignored.iter().any(|it| it == "*" || it == name));
    merge(&mut globals, resource.properties.clone());
    globals
}

/// Maps are merged and lists are joined. Otherwise the resource's own value counts.
fn merge(globals: &mut Members, own: Members) {
    for (name, value) in own {
        let is_call = as_call(&value).is_some() || globals.get(&name).and_then(as_call).is_some();
        match (globals.entry(name).or_insert(Value::Null), value) {
            (Value::Object(global), Value::Object(own)) if !is_call => merge(global, own),
            (Value::Array(global), Value::Array(own)) => global.extend(own),
            (global, own) => *global = own,
        }
    }
}

impl Resource {
    /// Returns a generated resource, which has this one's condition and deletion policies.
    fn child(&self, suffix: &str, kind: &str, properties: Value) -> Self {
        let inherited = ["Condition", "DeletionPolicy", "UpdateReplacePolicy"];
        let attributes = self.attributes.iter().filter(|(name, _)| inherited.contains(&name.as_str()));
        Self {
            id: format!("{}{suffix}", self.id),
            kind: kind.into(),
            properties: properties.as_object().cloned().unwrap_or_default(),
            attributes: attributes.map(|(name, value)| (name.clone(), value.clone())).collect(),
            pointer: self.pointer.clone(),
            is_generated: true,
            sam_name: None,
        }
    }

    fn take(&mut self, name: &str) -> Value {
        self.properties.remove(name).unwrap_or_default()
    }

    fn set(&mut self, name: &str, value: Value) {
        self.properties.insert(name.into(), value);
    }

    /// Gives a property the name that it has in the plain resource.
    fn rename(&mut self, name: &str, plain: &str) {
        if let Some(value) = self.properties.remove(name) {
            self.set(plain, value);
        }
    }

    fn reference(&self) -> Value {
        serde_json::json!({ "Ref": self.id })
    }

    fn arn(&self) -> Value {
        serde_json::json!({ "Fn::GetAtt": [self.id, "Arn"] })
    }
}
