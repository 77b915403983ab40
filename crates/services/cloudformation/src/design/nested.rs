//! A nested stack's resources become those of the outermost stack, so all are planned and rolled back together.

use std::collections::BTreeMap;

use base::{Error, Name};
use serde_json::Value;
use service::resource::{Built, as_text, left_out, retains, tags};
use template::{Diagnostic, Members, NESTED_STACK_TYPES, Properties, ReturnValues, StackContext, Template, as_list};

use super::scope::Scope;
use crate::{
    Source,
    definitions::{Listing, derived_id, stack_arn},
};

const MAX_DEPTH: usize = 7;
const MAX_NESTED_STACKS: usize = 200;

/// Returns 0 for a template that neither names a nested stack's type, nor includes a file that could.
pub fn depth_allowed(source: &Source) -> usize {
    let mut signs = NESTED_STACK_TYPES.iter().map(|(kind, _)| *kind).chain(["AWS::Include"]);
    if signs.any(|sign| source.text.contains(sign)) { MAX_DEPTH } else { 0 }
}

impl Scope<'_> {
    /// `property` names the nested stack's template.
    pub(super) fn nested_stack(&self, it: &Properties, property: &str) -> Built {
        let (target, context, logical_id) = (self.target, it.stack_context(), self.builder.logical_id(it));
        if self.source_keys.len() == target.depth || target.design.borrow().listings.len() >= MAX_NESTED_STACKS {
            let limits = format!("A stack can have {MAX_NESTED_STACKS} nested stacks, {MAX_DEPTH} levels deep.");
            return Err(it.diagnostic(limits));
        }
        let (key, source) = match self.nested_source(it, property)? {
            Ok(found) => found,
            Err(why) if self.builder.has_previous(it) => return Err(it.diagnostic_on(property, format!("{why}."))),
            Err(why) => return left_out(None, why),
        };
        let in_outer = |inner: Diagnostic| it.diagnostic(inner.in_file(&source.file));
        it.accept("TimeoutInMinutes");
        it.ignore("NotificationARNs");
        let name = Name::new(&context.region, &format!("{}-{}", context.stack, it.resource.id));
        let context = StackContext {
            stack: name.name.clone(),
            stack_id: stack_arn(target.account, &name, derived_id(&format!("{} {logical_id}", target.stack.id))),
            parameters: parameters(it, &Template::parse(&source.text).map_err(in_outer)?)?,
            tags: tags(it)?,
            ..context.clone()
        };

        let source_keys = self.source_keys.iter().chain([&key]).cloned().collect();
        let listing =
            Listing { logical_id, source_keys, is_retained: retains(it, "DeletionPolicy")?, ..Listing::default() };
        let builder = self.builder.nested(it, &name, &source.code);
        let evaluated = Scope::evaluate(target, &builder, &source, &context, listing).map_err(in_outer)?;
        evaluated.notes.into_iter().for_each(|note| it.note(in_outer(note)));
        self.source.borrow_mut().nested.insert(key, Ok(evaluated.source));
        let outputs =
            evaluated.outputs.into_iter().map(|output| (format!("Outputs.{}", output.name), output.value.into()));
        Ok(Ok(ReturnValues {
            attributes: outputs.chain([("StackId".into(), context.stack_id.clone().into())]).collect(),
            reference: context.stack_id,
            is_pending: evaluated.has_pending,
            ..ReturnValues::default()
        }))
    }

    /// Returns the template with its key among the sources, or why it is left out.
    fn nested_source(&self, it: &Properties, property: &str) -> template::Result<Result<(String, Source), String>> {
        let known = |key: String| Some((self.source.borrow().nested.get(&key)?.clone(), key));
        if let Some((sent, key)) = it.resource.local_file().and_then(|file| known(file.key())) {
            it.accept(property);
            return Ok(Ok((key, sent.map_err(|why| it.diagnostic_on(property, why))?)));
        }
        let Value::String(url) = it.need(property)? else {
            return Ok(Err("yukue has no Serverless Application Repository".into()));
        };
        if let Some((Ok(source), url)) = known(url.clone()) {
            return Ok(Ok((url, source)));
        }
        match self.target.read_file(&url) {
            Ok(text) => Ok(Ok((url, Source { text, ..Source::default() }))),
            Err(Error::NotFound(_)) => Ok(Err(format!("its template {url} is in no bucket of this server"))),
            Err(error) => Err(it.diagnostic_on(property, error)),
        }
    }
}

fn parameters(it: &Properties, template: &Template) -> template::Result<BTreeMap<String, String>> {
    let given = match it.value_without_secrets("Parameters")? {
        Value::Null => Members::new(),
        Value::Object(given) => given,
        _ => return Err(it.diagnostic_on("Parameters", "Parameters must be a map.")),
    };
    let as_given = |(name, value): (String, Value)| {
        let text = Vec::from_iter(as_list(&value).iter().map(as_text)).join(",");
        let text = template.parameter(&name).map_or_else(|| text.clone(), |parameter| parameter.value_for(&text));
        (name, text)
    };
    Ok(given.into_iter().map(as_given).collect())
}
