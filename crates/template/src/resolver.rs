//! Builds each resource when it is first referred to. So they come in the order of their references, and a cycle shows.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    fmt::Display,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Diagnostic, MAX_BYTES, Properties, Resource, Result, Template, as_list, intrinsics::NOT_EXPORTED, sam, scalar,
    unresolved,
};

/// This bounds the nesting of values and the length of a chain of references, counted together.
const MAX_DEPTH: usize = 300;
const MAX_EVALUATED_BYTES: usize = 16 * MAX_BYTES;

/// Everything outside a template that its values depend on.
pub struct StackContext {
    pub stack: String,
    pub region: String,
    pub account: String,
    pub parameters: BTreeMap<String, String>,
    /// These are the exports of other stacks.
    pub exports: BTreeMap<String, String>,
    /// Without a server, an export that is not in `exports` may well exist.
    pub has_all_exports: bool,
    /// If this is set, a value from Parameter Store or Secrets Manager may stay its path or its reference, with a note.
    pub allows_unresolved: bool,
}

impl StackContext {
    /// Tells whether a refusal is only for an import that can't be looked up, because there is no server.
    pub fn is_unknown_import(&self, refusal: &Diagnostic) -> bool {
        !self.has_all_exports && refusal.text.starts_with(NOT_EXPORTED)
    }
}

/// What `Ref` and `Fn::GetAtt` return for a resource.
#[derive(Clone, Default)]
pub struct ReturnValues {
    pub reference: String,
    pub attributes: Vec<(&'static str, String)>,
    /// Any other attribute gets the first of these if it is an ARN, and else the second.
    pub placeholders: Option<[String; 2]>,
    pub is_left_out: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub value: String,
    pub export: Option<String>,
}

impl Output {
    /// Yields the value under each name by which other stacks can import it.
    pub fn importable_values(&self, stack: &str) -> impl Iterator<Item = (String, String)> {
        self.export.clone().into_iter().chain([output_key(stack, &self.name)]).map(|key| (key, self.value.clone()))
    }
}

/// Returns the name under which `Fn::GetStackOutput` finds an output. No export's name has a space, so none clashes.
pub(crate) fn output_key(stack: &str, output: &str) -> String {
    format!("{output} of {stack}")
}

/// Why a value can't be evaluated.
pub(crate) enum EvaluationError {
    Located(Diagnostic),
    /// The error has no line yet. It holds the word in the template that it is about, and its message.
    Unlocated(String, String),
}

pub(crate) type Evaluated<T = Value> = Result<T, EvaluationError>;

pub(crate) fn fail<T>(word: &str, text: impl Display) -> Evaluated<T> {
    Err(EvaluationError::Unlocated(word.into(), text.to_string()))
}

impl From<Diagnostic> for EvaluationError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Located(diagnostic)
    }
}

pub struct Resolver<'a> {
    pub(crate) template: &'a Template,
    pub(crate) stack_context: &'a StackContext,
    build: &'a dyn Fn(&Properties) -> Result<ReturnValues>,
    by_id: HashMap<&'a str, &'a Resource>,
    built: RefCell<HashMap<String, ReturnValues>>,
    pub(crate) conditions: RefCell<HashMap<String, bool>>,
    pub(crate) parameters: RefCell<HashMap<String, Value>>,
    /// These resources and conditions are being evaluated, each for the one before it.
    in_progress: RefCell<Vec<String>>,
    depth: Cell<usize>,
    bytes: Cell<usize>,
    placeholders_used: Cell<usize>,
    notes: RefCell<Vec<Diagnostic>>,
}

impl<'a> Resolver<'a> {
    /// Calls `build` once for each resource whose condition holds. Returns the outputs, and the notes by line.
    pub fn run(
        template: &'a Template,
        stack_context: &'a StackContext,
        build: &'a dyn Fn(&Properties) -> Result<ReturnValues>,
    ) -> Result<(Vec<Output>, Vec<Diagnostic>)> {
        let by_id = template.resources.iter().map(|resource| (&*resource.id, resource)).collect();
        let resolver = Self {
            template,
            stack_context,
            build,
            by_id,
            built: RefCell::default(),
            conditions: RefCell::default(),
            parameters: RefCell::default(),
            in_progress: RefCell::default(),
            depth: Cell::new(0),
            bytes: Cell::new(0),
            placeholders_used: Cell::new(0),
            notes: template.warnings.clone().into(),
        };
        resolver.check_parameters()?;
        resolver.check_rules()?;
        for resource in &template.resources {
            resolver.locate(&resource.pointer, resolver.build_once(resource))?;
        }
        let outputs = template
            .section("Outputs")
            .map(|(name, entry)| resolver.locate(&format!("/Outputs/{name}"), resolver.output(name, entry)))
            .filter(|output| !output.as_ref().is_err_and(|diagnostic| stack_context.is_unknown_import(diagnostic)));
        let outputs = outputs.filter_map(Result::transpose).collect::<Result<_>>()?;
        let mut notes = resolver.notes.take();
        notes.sort_by_key(|note| note.line);
        Ok((outputs, notes))
    }

    /// Gives an error that has no line yet the line of `pointer`.
    pub(crate) fn locate<T>(&self, pointer: &str, outcome: Evaluated<T>) -> Result<T> {
        outcome.map_err(|error| match error {
            EvaluationError::Located(diagnostic) => diagnostic,
            EvaluationError::Unlocated(word, text) => {
                self.template.at_word(self.template.diagnostic(pointer, text), &word)
            }
        })
    }

    pub(crate) fn note(&self, note: Diagnostic) {
        if !self.notes.borrow().contains(&note) {
            self.notes.borrow_mut().push(note);
        }
    }

    /// Runs `work` one level deeper, unless that passes the limit.
    pub(crate) fn nested<T>(&self, work: impl FnOnce() -> Evaluated<T>) -> Evaluated<T> {
        if self.depth.replace(self.depth.get() + 1) >= MAX_DEPTH {
            return fail("", format!("Its references and values go over {MAX_DEPTH} levels deep."));
        }
        let outcome = work();
        self.depth.set(self.depth.get() - 1);
        outcome
    }

    /// Counts bytes toward the limit on evaluated values, which substitutions can multiply.
    pub(crate) fn count_bytes(&self, bytes: usize) -> Evaluated<()> {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        match self.bytes.get() > MAX_EVALUATED_BYTES {
            true => fail("", format!("A template's values can come to {MAX_EVALUATED_BYTES} bytes.")),
            false => Ok(()),
        }
    }

    /// Runs `work`, unless the same work is under way, which is a circular dependency.
    pub(crate) fn without_cycle<T>(&self, name: &str, work: impl FnOnce() -> Evaluated<T>) -> Evaluated<T> {
        if let Some(at) = self.in_progress.borrow().iter().position(|other| other == name) {
            return fail(
                name,
                format!("Circular dependency: {} -> {name}.", self.in_progress.borrow()[at..].join(" -> ")),
            );
        }
        self.in_progress.borrow_mut().push(name.into());
        let outcome = self.nested(work);
        self.in_progress.borrow_mut().pop();
        outcome
    }

    /// Builds a resource if it has not been built. Returns `None` if its condition doesn't hold.
    fn build_once(&self, resource: &'a Resource) -> Evaluated<Option<ReturnValues>> {
        if let Some(return_values) = self.built.borrow().get(&*resource.id) {
            return Ok(Some(return_values.clone()));
        }
        let at = |attribute| format!("{}/{attribute}", resource.pointer);
        if !self.locate(&at("Condition"), self.applies(resource.attributes.get("Condition")))? {
            return Ok(None);
        }
        let return_values = self.without_cycle(&resource.id, || {
            for name in resource.attributes.get("DependsOn").map_or(&[][..], as_list) {
                self.locate(&at("DependsOn"), self.text(name).and_then(|name| self.build_once(self.named(&name)?)))?;
            }
            Ok((self.build)(&Properties::new(self, resource))?)
        })?;
        self.built.borrow_mut().insert(resource.id.clone(), return_values.clone());
        Ok(Some(return_values))
    }

    fn named(&self, id: &str) -> Evaluated<&'a Resource> {
        let found = self.by_id.get(id).copied().or_else(|| sam::find_by_sam_name(&self.template.resources, id));
        let word = id.split('.').next().unwrap_or(id);
        found.map_or_else(|| fail(word, format!("It refers to {id}, which is not in the template.")), Ok)
    }

    pub(crate) fn return_values(&self, id: &str) -> Evaluated<ReturnValues> {
        let return_values = self.build_once(self.named(id)?)?;
        self.placeholders_used
            .set(self.placeholders_used.get() + usize::from(return_values.as_ref().is_some_and(|it| it.is_left_out)));
        return_values.map_or_else(|| fail(id, format!("It refers to {id}, whose condition is false.")), Ok)
    }

    /// Returns the work's result, and whether it has referred to a resource that is left out.
    pub(crate) fn tracking_placeholders<T>(&self, work: impl FnOnce() -> Evaluated<T>) -> Evaluated<(T, bool)> {
        let before = self.placeholders_used.get();
        Ok((work()?, self.placeholders_used.get() > before))
    }

    pub(crate) fn text(&self, value: &Value) -> Evaluated<String> {
        let value = self.evaluate(value)?;
        scalar(&value).map_or_else(|| fail("", format!("Text is needed where there is {}.", type_name(&value))), Ok)
    }

    fn output(&self, name: &str, entry: &Value) -> Evaluated<Option<Output>> {
        if !self.applies(entry.get("Condition"))? {
            return Ok(None);
        }
        let export = entry.get("Export").map(|export| self.text(&export["Name"])).transpose()?;
        let value = self.text(&entry["Value"])?;
        if let Some(parameter) = export.iter().chain([&value]).find_map(|text| unresolved::parameter_in(text)) {
            let why = unresolved::explanation(&unresolved::parameter_reference(parameter));
            self.note(self.template.diagnostic(&format!("/Outputs/{name}"), format!("The output is left out. {why}")));
            return Ok(None);
        }
        Ok(Some(Output { name: name.into(), value, export }))
    }
}

pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
        _ => "a single value",
    }
}
