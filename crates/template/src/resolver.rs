//! Builds each resource when it is first referred to. So they come in the order of their references, and a cycle shows.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
    fmt::Display,
};

use serde_json::Value;

use crate::{
    Diagnostic, Environment, Evaluation, MAX_BYTES, Properties, Resource, ResourceSummary, Result, ReturnValues,
    StackContext, Template, as_list, sam, scalar,
};

/// This bounds the nesting of values and the length of a chain of references, counted together.
const MAX_DEPTH: usize = 300;
const MAX_EVALUATED_BYTES: usize = 16 * MAX_BYTES;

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

impl EvaluationError {
    pub(crate) fn into_text(self) -> String {
        match self {
            Self::Located(Diagnostic { text, .. }) | Self::Unlocated(_, text) => text,
        }
    }
}

/// What the resource or the output that is being evaluated has referred to so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    /// It has referred this often to resources that are left out.
    pub placeholders: usize,
    pub touches_left_out: bool,
    pub pending: bool,
}

pub struct Resolver<'a> {
    pub(crate) template: &'a Template,
    pub(crate) stack_context: &'a StackContext,
    pub(crate) environment: &'a dyn Environment,
    by_id: HashMap<&'a str, &'a Resource>,
    built: RefCell<HashMap<String, ReturnValues>>,
    summaries: RefCell<Vec<ResourceSummary>>,
    pub(crate) conditions: RefCell<HashMap<String, bool>>,
    pub(crate) parameters: RefCell<HashMap<String, Value>>,
    pub(crate) imports: RefCell<BTreeSet<String>>,
    /// These resources and conditions are being evaluated, each for the one before it.
    in_progress: RefCell<Vec<String>>,
    depth: Cell<usize>,
    bytes: Cell<usize>,
    pub(crate) uses: Cell<Uses>,
    notes: RefCell<Vec<Diagnostic>>,
}

impl<'a> Resolver<'a> {
    pub fn new(template: &'a Template, stack_context: &'a StackContext, environment: &'a dyn Environment) -> Self {
        Self {
            template,
            stack_context,
            environment,
            by_id: template.resources.iter().map(|resource| (&*resource.id, resource)).collect(),
            built: RefCell::default(),
            summaries: RefCell::default(),
            conditions: RefCell::default(),
            parameters: RefCell::default(),
            imports: RefCell::default(),
            in_progress: RefCell::default(),
            depth: Cell::new(0),
            bytes: Cell::new(0),
            uses: Cell::default(),
            notes: template.warnings.clone().into(),
        }
    }

    /// Builds every resource of a template that has been expanded.
    pub fn run(self) -> Result<Evaluation> {
        self.check_parameters()?;
        self.check_rules()?;
        for resource in &self.template.resources {
            self.locate(&resource.pointer, self.build_once(resource))?;
        }
        let (outputs, has_pending_outputs) = self.outputs()?;
        let mut notes = self.notes.take();
        notes.sort_by_key(|note| note.line);
        Ok(Evaluation {
            has_pending: has_pending_outputs || self.built.borrow().values().any(|it| it.is_pending),
            resources: self.summaries.take(),
            imports: self.imports.take(),
            outputs,
            notes,
        })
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
        let (properties, notes_before) = (Properties::new(self, resource), self.notes.borrow().len());
        let build = || {
            for name in resource.attributes.get("DependsOn").map_or(&[][..], as_list) {
                let needed = self.text(name).and_then(|name| self.build_once(self.named(&name)?));
                if self.locate(&at("DependsOn"), needed)?.is_some_and(|it| it.is_pending) {
                    return self.pending();
                }
            }
            Ok(self.environment.build(&properties)?)
        };
        let (built, uses) = self.tracking(|| self.without_cycle(&resource.id, build));
        let mut return_values = if uses.pending {
            // What its builder has made of the missing value means nothing.
            let about = self.template.about(resource, "").about;
            self.notes.borrow_mut().extract_if(notes_before.., |note| note.about == about).for_each(drop);
            ReturnValues { is_pending: true, ..ReturnValues::default() }
        } else {
            built?
        };
        return_values.touches_left_out = uses.touches_left_out;
        self.summaries.borrow_mut().push(properties.summary(&return_values, uses.pending));
        self.built.borrow_mut().insert(resource.id.clone(), return_values.clone());
        Ok(Some(return_values))
    }

    /// Returns the work's result and what it has referred to, which doesn't count for the work that is around it.
    pub(crate) fn tracking<T>(&self, work: impl FnOnce() -> T) -> (T, Uses) {
        let outer = self.uses.take();
        (work(), self.uses.replace(outer))
    }

    /// Defers the resource or the output that is being evaluated.
    pub(crate) fn pending<T>(&self) -> Evaluated<T> {
        self.uses.update(|uses| Uses { pending: true, ..uses });
        fail("", "It needs a value that is known only during the deploy.")
    }

    fn named(&self, id: &str) -> Evaluated<&'a Resource> {
        let found = self.by_id.get(id).copied().or_else(|| sam::find_by_sam_name(&self.template.resources, id));
        let word = id.split('.').next().unwrap_or(id);
        found.map_or_else(|| fail(word, format!("It refers to {id}, which is not in the template.")), Ok)
    }

    pub(crate) fn return_values(&self, id: &str) -> Evaluated<ReturnValues> {
        let Some(return_values) = self.build_once(self.named(id)?)? else {
            return fail(id, format!("It refers to {id}, whose condition is false."));
        };
        self.uses.update(|uses| Uses {
            placeholders: uses.placeholders + usize::from(return_values.is_left_out),
            touches_left_out: uses.touches_left_out || return_values.is_left_out || return_values.touches_left_out,
            ..uses
        });
        if return_values.is_pending { self.pending() } else { Ok(return_values) }
    }

    /// Returns the work's result, and whether it has referred to a resource that is left out.
    pub(crate) fn tracking_placeholders<T>(&self, work: impl FnOnce() -> Evaluated<T>) -> Evaluated<(T, bool)> {
        let before = self.uses.get().placeholders;
        Ok((work()?, self.uses.get().placeholders > before))
    }

    pub(crate) fn text(&self, value: &Value) -> Evaluated<String> {
        let value = self.evaluate(value)?;
        scalar(&value).map_or_else(|| fail("", format!("Text is needed where there is {}.", type_name(&value))), Ok)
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
