//! Evaluates one template, and answers what the evaluation asks for.

use std::cell::RefCell;

use service::resource::StackBuilder;
use template::{
    Diagnostic, Environment, Lookup, NESTED_STACK_TYPES, Output, Properties, Resolver, Result, ReturnValues,
    StackContext, Template,
};

use super::Target;
use crate::{Source, definitions::Listing, resources};

pub(super) struct Scope<'a> {
    pub target: &'a Target<'a>,
    pub builder: &'a StackBuilder<'a>,
    /// The files that are read from buckets are added to this.
    pub source: RefCell<Source>,
    pub source_keys: &'a [String],
}

pub(super) struct Evaluated {
    pub outputs: Vec<Output>,
    pub notes: Vec<Diagnostic>,
    pub has_pending: bool,
    pub source: Source,
}

impl Scope<'_> {
    /// Adds a template's resources to the builder, and its listing to the target's design, even if it is refused.
    pub fn evaluate(
        target: &Target,
        builder: &StackBuilder,
        source: &Source,
        context: &StackContext,
        listing: Listing,
    ) -> Result<Evaluated> {
        let scope = Scope { target, builder, source: source.clone().into(), source_keys: &listing.source_keys };
        let template = Template::parse(&source.text)?;
        let description = template.written("Description").as_str().map(Into::into);
        let parameters = Resolver::new(&template, context, &scope).parameter_values();
        let evaluation = template.expand(context, &scope).and_then(|it| Resolver::new(&it, context, &scope).run());
        let source = scope.source.take();

        let design = &mut *target.design.borrow_mut();
        let (name, arn) = (context.stack.clone(), context.stack_id.clone());
        design.listings.push(Listing { name, arn, description, parameters, ..listing });
        let (evaluation, listing) = (evaluation?, design.listings.last_mut().expect("one has just been added"));
        (listing.resources, listing.outputs) = (evaluation.resources, evaluation.outputs.clone());
        design.imported.extend(evaluation.imports);
        design.has_pending |= evaluation.has_pending;
        Ok(Evaluated {
            outputs: evaluation.outputs,
            notes: evaluation.notes,
            has_pending: evaluation.has_pending,
            source,
        })
    }
}

impl Environment for Scope<'_> {
    fn build(&self, it: &Properties) -> Result<ReturnValues> {
        let kind = it.resource.kind.as_str();
        if let Some((_, property)) = NESTED_STACK_TYPES.iter().find(|(nested, _)| *nested == kind) {
            self.builder.accept(it, self.nested_stack(it, property))
        } else if kind == "AWS::CloudFormation::CustomResource" || kind.starts_with("Custom::") {
            let built =
                resources::custom(self.builder, it, &mut |secret| self.target.design.borrow_mut().secrets.add(secret));
            self.builder.accept(it, built)
        } else {
            self.builder.build(it)
        }
    }

    fn include(&self, location: &str) -> Result<String, String> {
        let read = || self.target.read_file(location).map_err(|error| error.to_string());
        self.source.borrow_mut().includes.entry(location.into()).or_insert_with(read).clone()
    }

    fn import(&self, export: &str) -> Option<String> {
        // A nested stack can import from another of the same template.
        let design = self.target.design.borrow();
        let mut of_siblings = design.listings.iter().flat_map(|listing| &listing.outputs);
        let of_sibling = of_siblings.find(|it| it.export.as_deref() == Some(export)).map(|it| &it.value);
        of_sibling.or(self.target.exports.get(export)).or(self.target.settings.imports.get(export)).cloned()
    }

    fn with_local_addresses(&self, text: String) -> String {
        service::with_local_apis(&text, self.builder.region(), self.builder.server_url())
    }

    fn derive(&self, text: &str, results: &[&str]) {
        self.target.design.borrow_mut().derived.push((text.into(), results.iter().map(|&it| it.into()).collect()));
    }

    fn look_up(&self, service: &str, key: &str) -> Lookup {
        self.target.look_up(self.builder, service, key)
    }
}
