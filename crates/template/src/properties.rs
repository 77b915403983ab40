//! How the builder of a resource reads its properties, and reports on them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Diagnostic, Members, Resolver, Resource, ResourceSummary, Result, ReturnValues, StackContext, as_list, coerce,
    dynamic_references::{self, Secrets},
    sam,
};

/// A change of one of these is a change of the resource.
const SIGNIFICANT_ATTRIBUTES: [&str; 5] =
    ["CreationPolicy", "DeletionPolicy", "Metadata", "UpdatePolicy", "UpdateReplacePolicy"];

/// One resource's properties. A value is evaluated only if it is read, so one that yukue doesn't use can't fail.
pub struct Properties<'a> {
    resolver: &'a Resolver<'a>,
    pub resource: &'a Resource,
    read: RefCell<BTreeSet<String>>,
    /// This has the digest of each value that was read.
    digests: RefCell<BTreeMap<String, String>>,
    /// This has each unresolved reference in a value that was read, with the name of its property.
    unresolved: RefCell<BTreeSet<(String, String)>>,
    /// These properties refer to a resource that is left out.
    with_placeholders: RefCell<BTreeSet<String>>,
}

fn digest(json: &str) -> String {
    hex::encode(&Sha256::digest(json)[..8])
}

impl<'a> Properties<'a> {
    pub(crate) fn new(resolver: &'a Resolver<'a>, resource: &'a Resource) -> Self {
        Self {
            resolver,
            resource,
            read: RefCell::default(),
            digests: RefCell::default(),
            unresolved: RefCell::default(),
            with_placeholders: RefCell::default(),
        }
    }

    pub(crate) fn summary(&self, return_values: &ReturnValues, is_deferred: bool) -> ResourceSummary {
        let Resource { id, kind, properties, attributes, .. } = self.resource;
        let of_written = |(name, value): (&String, &Value)| (name.clone(), digest(&value.to_string()));
        let written = properties.iter().filter(|(_, value)| !value.is_null()).map(of_written);
        let attributes = attributes.iter().filter(|(name, _)| SIGNIFICANT_ATTRIBUTES.contains(&name.as_str()));
        ResourceSummary {
            logical_id: id.clone(),
            kind: if return_values.is_left_out { kind } else { sam::transformed_type(kind) }.into(),
            reference: return_values.reference.clone(),
            properties: written.chain(self.digests.take()).collect(),
            attributes: attributes.map(of_written).collect(),
            is_left_out: return_values.is_left_out,
            is_deferred,
        }
    }

    /// Tells whether a value that was read is not known yet. Nothing that is built from the properties may then be kept.
    pub fn is_deferred(&self) -> bool {
        self.resolver.uses.get().pending
    }

    /// Tells whether a value that was read refers to a resource that is left out, directly or through others.
    pub fn touches_left_out(&self) -> bool {
        self.resolver.uses.get().touches_left_out
    }

    /// Returns the names of the properties that were read, and refer directly to a resource that is left out.
    pub fn with_placeholders(&self) -> BTreeSet<String> {
        self.with_placeholders.borrow().clone()
    }

    fn pointer(&self, name: &str) -> String {
        format!("{}/Properties/{name}", self.resource.pointer)
    }

    /// Returns a diagnostic about the whole resource.
    pub fn diagnostic(&self, text: impl Display) -> Diagnostic {
        self.resolver.template.about(self.resource, text)
    }

    /// Returns a diagnostic about one property.
    pub fn diagnostic_on(&self, name: &str, text: impl Display) -> Diagnostic {
        self.resolver.template.diagnostic(&self.pointer(name), text)
    }

    /// Returns a diagnostic about the first property that the text names, or else about the whole resource.
    pub fn refusal(&self, text: impl Display) -> Diagnostic {
        let text = text.to_string();
        let names = self.resource.properties.keys();
        let words = text.split(|c: char| !c.is_alphanumeric());
        let named = words.filter_map(|word| names.clone().find(|name| name.eq_ignore_ascii_case(word))).next();
        named.map_or_else(|| self.diagnostic(&text), |name| self.diagnostic_on(name, &text))
    }

    pub fn stack_context(&self) -> &StackContext {
        self.resolver.stack_context
    }

    /// Tells the user of something that is left out.
    pub fn note(&self, note: Diagnostic) {
        self.resolver.note(note);
    }

    /// Tells whether a property has a value, without evaluating more than the conditions that may take it away.
    pub fn is_set(&self, name: &str) -> bool {
        let mut value = self.written(name).unwrap_or_default();
        while let [Value::String(condition), yes, no] = as_list(&value["Fn::If"])
            && let Ok(holds) = self.resolver.holds(condition)
        {
            value = if holds { yes } else { no };
        }
        !value.is_null() && value["Ref"] != "AWS::NoValue"
    }

    /// Returns a property unevaluated, and doesn't mark it as read.
    pub fn written(&self, name: &str) -> Option<&'a Value> {
        self.resource.properties.get(name).filter(|value| !value.is_null())
    }

    pub fn value(&self, name: &str) -> Result<Value> {
        self.evaluate(name, Secrets::Resolved)
    }

    /// Returns a value in which the references to secrets stay as they are written.
    pub fn value_without_secrets(&self, name: &str) -> Result<Value> {
        self.evaluate(name, Secrets::Kept)
    }

    fn evaluate(&self, name: &str, secrets: Secrets) -> Result<Value> {
        self.read.borrow_mut().insert(name.into());
        let Some(written) = self.written(name) else { return Ok(Value::Null) };
        let evaluated = self.resolver.tracking_placeholders(|| {
            let mut value = self.resolver.evaluate(written)?;
            self.resolver.resolve_all_in(&mut value, secrets).map(|()| value)
        });
        let (value, has_placeholder) = self.resolver.locate(&self.pointer(name), evaluated)?;
        let text = value.to_string();
        self.digests.borrow_mut().insert(name.into(), digest(&text));
        self.with_placeholders.borrow_mut().extend(has_placeholder.then(|| name.into()));
        for reference in dynamic_references::references(&text).filter(|_| secrets == Secrets::Resolved) {
            if self.stack_context().allows_unresolved {
                let why = dynamic_references::explanation(&reference);
                self.note(self.diagnostic_on(name, format!("A reference in {name} stays as it is written. {why}")));
            } else {
                self.unresolved.borrow_mut().insert((reference, name.into()));
            }
        }
        Ok(value)
    }

    /// Refuses a text that is about to be used, if it has a reference where its value should be.
    pub fn check_resolved(&self, text: &str) -> Result<()> {
        let first = dynamic_references::references(text).next().filter(|_| !self.stack_context().allows_unresolved);
        let Some(reference) = first else { return Ok(()) };
        let why = dynamic_references::explanation(&reference);
        let known = self.unresolved.borrow();
        Err(match known.iter().find(|(it, _)| *it == reference) {
            Some((_, property)) => self.diagnostic_on(property, why),
            None => self.diagnostic(why),
        })
    }

    /// If the refusal is of a property that has an unresolved reference, returns one that names that as the cause.
    pub fn with_cause(&self, refusal: Diagnostic) -> Diagnostic {
        let is_cause = |(reference, property): &&(String, String)| {
            refusal.text.contains(reference) || refusal.text.contains(property)
        };
        let known = self.unresolved.borrow();
        match known.iter().find(is_cause).filter(|_| refusal.about == self.diagnostic("").about) {
            Some((reference, property)) => self.diagnostic_on(property, dynamic_references::explanation(reference)),
            None => refusal,
        }
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        coerce(&self.value(name)?).map_err(|error| self.diagnostic_on(name, format!("{name} is not valid: {error}.")))
    }

    pub fn or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        self.get(name).map(Option::unwrap_or_default)
    }

    pub fn need<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| self.diagnostic(format!("It needs the property {name}.")))
    }

    /// Reads a property that only the SAM transform may give to a resource.
    pub fn get_if_generated<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        if self.resource.is_generated { self.get(name) } else { Ok(None) }
    }

    /// Returns a map of those of the named properties that have a value. Spaces separate the names.
    pub fn pick(&self, names: &str) -> Result<Value> {
        let members = names.split_whitespace().map(|name| Ok((name.to_owned(), self.value(name)?)));
        members.filter(|member| !matches!(member, Ok((_, Value::Null)))).collect::<Result<Members>>().map(Into::into)
    }

    /// Accepts properties silently. It is for those that are handled elsewhere, or mean nothing on AWS either.
    pub fn accept(&self, names: &str) {
        self.read.borrow_mut().extend(names.split_whitespace().map(Into::into));
    }

    /// Accepts properties with a note. It is for those that are valid on AWS, but have no effect here.
    pub fn ignore(&self, names: &str) {
        self.accept(names);
        for name in names.split_whitespace().filter(|name| self.is_set(name)) {
            self.note(self.diagnostic_on(name, format!("{name} is left out.")));
        }
    }

    /// Evaluates one of the resource's attributes, such as `DeletionPolicy`.
    pub fn attribute(&self, name: &str) -> Result<Option<String>> {
        let text = self.resource.attributes.get(name).map(|value| self.resolver.text(value)).transpose();
        self.resolver.locate(&format!("{}/{name}", self.resource.pointer), text)
    }

    /// Refuses a property that nothing has read or accepted, as that is most likely misspelled.
    pub fn finish(&self) -> Result<()> {
        let unknown = self
            .resource
            .properties
            .keys()
            .find(|name| !self.read.borrow().contains(*name) && self.written(name).is_some());
        let owner = if self.resource.is_generated { "it" } else { &self.resource.kind };
        unknown.map_or(Ok(()), |name| {
            Err(self.diagnostic_on(name, format!("yukue knows no property {name} for {owner}.")))
        })
    }
}
