//! Reads and evaluates CloudFormation and SAM templates. It does no I/O, and doesn't know what a resource's type means.
//!
//! - `read`, with `scalars`: YAML or JSON becomes values, with the line of each.
//! - `includes`, `loops`, `sam`: the transforms, which leave only plain resources.
//! - `resolver`: follows references, with `intrinsics`, `conditions`, `parameters`, `rules` and `outputs`.
//! - `environment`: what an evaluation gets from outside, and what it returns.
//! - `dynamic_references`: values that are kept in Parameter Store or Secrets Manager.
//! - `files`: where its functions' code and its nested templates are.
//! - `properties`, with `coercion`: how the builder of a resource reads its properties.

mod cidr;
mod coercion;
mod conditions;
mod dynamic_references;
mod environment;
mod files;
mod includes;
mod intrinsics;
mod leniency;
mod loops;
mod outputs;
mod parameters;
mod properties;
mod read;
mod resolver;
mod rules;
mod sam;
mod scalars;

use std::{collections::HashMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use coercion::coerce;
pub use dynamic_references::is_unresolved;
pub use environment::{Environment, Evaluation, Lookup, ResourceSummary, ReturnValues, StackContext};
pub use files::{LocalFile, NESTED_STACK_TYPES};
pub use includes::is_unreadable;
pub use outputs::Output;
pub use parameters::{Parameter, ParameterValue};
pub use properties::Properties;
pub use read::{read_document, read_settings};
pub use resolver::Resolver;

pub const MAX_BYTES: usize = 4 << 20;
const MAX_RESOURCES: usize = 2000;
const SECTIONS: [&str; 12] = [
    "AWSTemplateFormatVersion",
    "Conditions",
    "Description",
    "Globals",
    "Hooks",
    "Mappings",
    "Metadata",
    "Outputs",
    "Parameters",
    "Resources",
    "Rules",
    "Transform",
];
const ATTRIBUTES: [&str; 11] = [
    "Condition",
    "Connectors",
    "CreationPolicy",
    "DeletionPolicy",
    "DependsOn",
    "IgnoreGlobals",
    "Metadata",
    "Properties",
    "Type",
    "UpdatePolicy",
    "UpdateReplacePolicy",
];

pub type Members = Map<String, Value>;
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// A message about a place in a template. It says why the template is refused, or what of it is left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub line: Option<usize>,
    /// This is the logical id of a resource, or else the name of a section or of its entry.
    pub about: String,
    pub text: String,
}

impl Diagnostic {
    /// Returns the message with the file's name and the line in front, as a compiler prints it. A template that came by
    /// the API has no file's name, and its line is given only if no logical id tells the place.
    pub fn in_file(&self, file: &str) -> String {
        let place = match (file, self.line) {
            ("", Some(line)) if self.about.is_empty() => format!("Line {line}"),
            (_, Some(line)) if !file.is_empty() => format!("{file}:{line}"),
            _ => file.into(),
        };
        Vec::from_iter([&*place, &self.about, &self.text].into_iter().filter(|part| !part.is_empty())).join(": ")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub id: String,
    pub kind: String,
    pub properties: Members,
    /// The attributes are all its keys but `Type` and `Properties`, such as `DependsOn`.
    pub attributes: Members,
    /// This JSON pointer leads to the resource, or to what SAM generated it from.
    pointer: String,
    /// SAM has generated the resource. Only then can it have the properties that are SAM's own.
    pub is_generated: bool,
    /// A reference can also name a generated resource by this, as in `!Ref Api.Stage`.
    sam_name: Option<String>,
}

pub struct Template {
    text: String,
    sections: Members,
    /// This has the line of each key, by the key's JSON pointer.
    lines: HashMap<String, usize>,
    warnings: Vec<Diagnostic>,
    /// This is empty until the template has been expanded. No value is evaluated.
    resources: Vec<Resource>,
}

impl Template {
    /// Reads the sections. [`Self::expand`] must follow before the template is evaluated.
    pub fn parse(text: &str) -> Result<Self> {
        let read::Document { value: document, lines, warnings } = read::document(text)?;
        let mut template = Self { text: text.into(), sections: Members::new(), lines, warnings, resources: Vec::new() };
        let Value::Object(sections) = document else {
            return Err(template.diagnostic("", "A template must be a map with Resources."));
        };
        if let Some(name) = sections.keys().find(|name| !SECTIONS.contains(&name.as_str())) {
            return Err(template.diagnostic(&format!("/{name}"), "A template has no such section."));
        }
        template.sections = sections;
        template.check_count()?;
        Ok(template)
    }

    fn check_count(&self) -> Result<()> {
        match self.section("Resources").count() {
            1..=MAX_RESOURCES => Ok(()),
            _ => Err(self.diagnostic("/Resources", format!("A template needs 1 to {MAX_RESOURCES} resources."))),
        }
    }

    /// Runs the transforms in the order in which AWS does.
    pub fn expand(mut self, stack_context: &StackContext, environment: &dyn Environment) -> Result<Self> {
        self.sections = Resolver::new(&self, stack_context, environment).with_includes()?;
        let (sections, lines) = Resolver::new(&self, stack_context, environment).with_loops_unrolled()?;
        self.sections = sections;
        self.lines.extend(lines);
        self.check_count()?;
        let mut warnings = Vec::new();
        let written = self.section("Resources").map(|(id, entry)| self.resource(id, entry, &mut warnings));
        self.resources = sam::expand(&self, written.collect::<Result<_>>()?)?;
        self.warnings.extend(warnings);
        Ok(self)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns a section as it is written, or null.
    pub fn written(&self, section: &str) -> &Value {
        self.sections.get(section).unwrap_or_default()
    }

    /// Returns the resources of a template that has been expanded.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    fn resource(&self, id: &str, entry: &Value, warnings: &mut Vec<Diagnostic>) -> Result<Resource> {
        let pointer = format!("/Resources/{id}");
        let mut attributes = entry.as_object().cloned().unwrap_or_default();
        if id.starts_with("Fn::") {
            return Err(self.diagnostic(&pointer, "yukue runs no macros, and has only the transform AWS::Include."));
        } else if !(1..=255).contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(self.diagnostic(&pointer, "A logical id is 1 to 255 letters and digits."));
        }
        let is_of_sam = entry["Type"].as_str().is_some_and(|kind| kind.starts_with("AWS::Serverless::"));
        for name in attributes.keys().filter(|name| !ATTRIBUTES.contains(&name.as_str())) {
            let at_key = |what| {
                self.diagnostic(
                    &format!("{pointer}/{name}"),
                    format!("{name} {what}. Does it belong under Properties?"),
                )
            };
            // SAM passes over any other key, and CloudFormation over these two.
            if !is_of_sam && !["Description", "Version"].contains(&name.as_str()) {
                return Err(at_key("can't stand here"));
            }
            warnings.push(at_key("has no effect here"));
        }
        let Some(Value::String(kind)) = attributes.remove("Type") else {
            return Err(self.diagnostic(&pointer, "It needs a Type."));
        };
        let properties = match attributes.remove("Properties") {
            Some(Value::Object(properties)) => properties,
            None | Some(Value::Null) => Members::new(),
            Some(_) => return Err(self.diagnostic(&format!("{pointer}/Properties"), "Its Properties must be a map.")),
        };
        Ok(Resource { id: id.into(), kind, properties, attributes, pointer, ..Resource::default() })
    }

    fn section(&self, name: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.sections.get(name).and_then(Value::as_object).into_iter().flatten()
    }

    fn entry(&self, section: &str, name: &str) -> Option<&Value> {
        self.sections.get(section)?.get(name)
    }

    /// Returns a diagnostic at the line of `pointer`, or else at that of its nearest ancestor.
    fn diagnostic(&self, pointer: &str, text: impl fmt::Display) -> Diagnostic {
        let ancestors = std::iter::successors(Some(pointer), |pointer| Some(pointer.rsplit_once('/')?.0));
        let global = self.in_globals(pointer);
        let mut places = [pointer].into_iter().chain(global.as_deref()).chain(ancestors);
        let about = pointer.split('/').take(3).last().unwrap_or_default().into();
        Diagnostic { line: places.find_map(|pointer| self.lines.get(pointer).copied()), about, text: text.to_string() }
    }

    /// Returns the pointer into `Globals` at which a serverless function's property can also be written.
    fn in_globals(&self, pointer: &str) -> Option<String> {
        let (id, property) = pointer.strip_prefix("/Resources/")?.split_once("/Properties/")?;
        self.is_serverless_function(id).then(|| format!("{}/{property}", sam::GLOBALS))
    }

    fn is_serverless_function(&self, id: &str) -> bool {
        self.entry("Resources", id).is_some_and(|entry| entry["Type"] == sam::FUNCTION)
    }

    /// Moves a diagnostic down to the first line that has the word, within its resource or else the `Globals`.
    fn at_word(&self, diagnostic: Diagnostic, word: &str) -> Diagnostic {
        let search = |first: usize| {
            let entries =
                self.lines.iter().filter(|(pointer, line)| pointer.matches('/').count() <= 2 && **line > first);
            let lines = (1..entries.map(|(_, &line)| line).min().unwrap_or(usize::MAX)).zip(self.text.lines());
            let has_word = |text: &str| text.split(|c: char| !c.is_alphanumeric()).any(|it| it == word);
            lines.skip(first - 1).find(|(_, text)| !word.is_empty() && has_word(text)).map(|(line, _)| line)
        };
        let found = diagnostic.line.and_then(search).or_else(|| search(*self.lines.get(sam::GLOBALS)?));
        Diagnostic { line: found.or(diagnostic.line), ..diagnostic }
    }

    pub fn about(&self, resource: &Resource, text: impl fmt::Display) -> Diagnostic {
        self.diagnostic(&resource.pointer, text)
    }
}

/// Returns a list's items. Null counts as an empty list, and any other value as a list of one.
pub fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or_else(|| if value.is_null() { &[][..] } else { std::slice::from_ref(value) }, Vec::as_slice)
}

/// Returns a scalar as text, since CloudFormation takes any scalar where it wants text.
pub fn scalar(value: &Value) -> Option<String> {
    value.as_str().map(Into::into).or_else(|| (value.is_number() || value.is_boolean()).then(|| value.to_string()))
}
