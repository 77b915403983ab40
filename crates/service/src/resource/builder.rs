//! Collects a template's resources. Every name is settled here, so nothing is worked out during a deploy.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use base::{Account, Arn, Name};
use queue::QueueName;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use template::{Diagnostic, Properties, Result, ReturnValues};

use super::{AnyResource, Resource};
use crate::{Definition, Services};

/// The `Ref` of these types is an ARN on AWS. Only those that a handler is likely to be given are listed.
const REFERRED_TO_BY_ARN: [&str; 5] = ["Certificate", "LayerVersion", "Stack", "StateMachine", "TaskDefinition"];

/// A resource in its stack. `R` is the form of the resource, which is another while it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry<R = AnyResource> {
    /// In a nested stack, the logical ids of the stacks around it come first, as in `Orders/Queue`.
    #[serde(rename = "resource")]
    pub logical_id: String,
    #[serde(rename = "piece")]
    pub resource: R,
    /// The resource stays on the server when its logical id leaves the template.
    pub outlasts_removal: bool,
    /// The resource stays on the server when its logical id gets another in its place.
    pub outlasts_replacement: bool,
    pub state: State,
}

impl<R> Entry<R> {
    pub fn with<T>(&self, resource: T) -> Entry<T> {
        let Self { outlasts_removal, outlasts_replacement, state, .. } = *self;
        Entry { logical_id: self.logical_id.clone(), resource, outlasts_removal, outlasts_replacement, state }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    /// A deploy has set out to create or change it. It is written before that, so the work can be finished or undone.
    InDoubt,
    Settled,
    /// All that is new is in place, and this is still to be removed.
    Leaving,
    /// It was retained. It is the stack's again if a template asks for it.
    Released,
}

/// A type's function returns this for an entry that doesn't run here, with the reason.
pub struct LeftOut(Option<Box<ReturnValues>>, String);

/// The outer error refuses the template.
pub type Built = Result<std::result::Result<ReturnValues, LeftOut>>;

pub fn left_out(return_values: Option<ReturnValues>, why: impl Into<String>) -> Built {
    Ok(Err(LeftOut(return_values.map(Box::new), why.into())))
}

/// For the key of each [`template::LocalFile`] with code, this has its zip's digest or why there is none.
pub type PackedCode = BTreeMap<String, Result<String, String>>;

pub struct StackBuilder<'a> {
    definitions: &'a [&'static Definition],
    stack: &'a Name,
    account: &'a Account,
    /// The doctor reads a template without a server.
    pub services: Option<&'a Services>,
    /// These are the entries that the stack has on the server, those of its nested stacks included.
    previous: &'a [Entry],
    code: &'a PackedCode,
    /// For a nested stack, this has its logical id and the line that it comes from in the outermost template.
    nested_at: Option<Diagnostic>,
    collected: Rc<Collected>,
}

/// A stack shares this with its nested stacks.
#[derive(Default)]
struct Collected {
    entries: RefCell<Vec<(Entry, Diagnostic)>>,
    /// These are the ARNs and the names of what doesn't run here.
    left_out: RefCell<HashSet<String>>,
}

impl<'a> StackBuilder<'a> {
    pub fn new(
        definitions: &'a [&'static Definition],
        stack: &'a Name,
        account: &'a Account,
        services: Option<&'a Services>,
        previous: &'a [Entry],
        code: &'a PackedCode,
    ) -> Self {
        Self { definitions, stack, account, services, previous, code, nested_at: None, collected: Rc::default() }
    }

    /// Returns the builder of a nested stack, whose resources become this stack's.
    pub fn nested<'b>(&'b self, it: &Properties, stack: &'b Name, code: &'b PackedCode) -> StackBuilder<'b> {
        StackBuilder { stack, code, nested_at: Some(self.place(it)), collected: self.collected.clone(), ..*self }
    }

    fn within(&self, id: &str) -> String {
        self.nested_at.as_ref().map_or_else(|| id.into(), |stack| format!("{}/{id}", stack.about))
    }

    /// Returns the logical id that an entry's resources have in the outermost stack.
    pub fn logical_id(&self, it: &Properties) -> String {
        self.within(&it.resource.id)
    }

    fn place(&self, it: &Properties) -> Diagnostic {
        let own = it.diagnostic("");
        Diagnostic { about: self.within(&own.about), ..self.nested_at.clone().unwrap_or(own) }
    }

    /// Adds the resources of one of the template's entries.
    pub fn build(&self, it: &Properties) -> Result<ReturnValues> {
        let kind = it.resource.kind.as_str();
        let mut types = self.definitions.iter().flat_map(|service| service.resources.types);
        match types.find(|(name, _)| *name == kind) {
            Some((_, build)) => self.accept(it, build(self, it)),
            None if kind == "AWS::CDK::Metadata" => {
                Ok(ReturnValues { reference: self.generated_name(&it.resource.id, 128), ..ReturnValues::default() })
            }
            // We have all of SQS's types, so this one is misspelled.
            None if kind.to_ascii_lowercase().starts_with("aws::sqs:") || !kind.contains("::") => {
                Err(it.diagnostic(format!("There is no type {kind}.")))
            }
            None => Ok(self.leave_out(it, None, "")),
        }
    }

    /// Takes what a type's function has made of an entry.
    pub fn accept(&self, it: &Properties, built: Built) -> Result<ReturnValues> {
        if built.is_err() || it.is_deferred() {
            let logical_id = self.logical_id(it);
            self.collected.entries.borrow_mut().retain(|(entry, _)| entry.logical_id != logical_id);
        }
        match built {
            _ if it.is_deferred() => Ok(ReturnValues::default()),
            Ok(Ok(return_values)) => it.finish().map(|()| return_values),
            Ok(Err(LeftOut(return_values, why))) => Ok(self.leave_out(it, return_values.map(|it| *it), &why)),
            // The doctor has no server to ask, and examines the rest.
            Err(refusal) if it.stack_context().is_unknown_import(&refusal) => {
                Ok(self.leave_out(it, None, "it imports from another stack"))
            }
            Err(refusal) if self.is_for_a_placeholder(it, &refusal) => {
                Ok(self.leave_out(it, None, "it needs a resource that is left out"))
            }
            Err(refusal) => match it.with_cause(refusal) {
                refusal if refusal.text.contains("{{resolve:ssm:/aws/service/") && !self.has_previous(it) => {
                    Ok(self.leave_out(it, None, "it needs one of AWS's public parameters"))
                }
                refusal => Err(refusal),
            },
        }
    }

    /// Tells whether an entry is refused for the stand-in that it has got for a resource that is left out. An entry that
    /// runs here already stays refused, since leaving it out would remove it.
    fn is_for_a_placeholder(&self, it: &Properties, refusal: &Diagnostic) -> bool {
        let properties = it.with_placeholders();
        let is_at = |name: &str| it.diagnostic_on(name, "").line != it.diagnostic("").line;
        let is_about = |name: &String| {
            refusal.text.contains(name) || is_at(name) && refusal.line == it.diagnostic_on(name, "").line
        };
        !properties.is_empty()
            && refusal.about == it.diagnostic("").about
            && !self.has_previous(it)
            && (properties.iter().any(is_about) || self.has_placeholder(&refusal.text))
    }

    /// Returns the entries in the order in which they were added, each with its place in the file.
    pub fn finish(self) -> Vec<(Entry, Diagnostic)> {
        self.collected.entries.take()
    }

    /// Under `--dev`, and for the doctor, a value that Parameter Store or Secrets Manager lacks stays as it is written.
    pub fn allows_unresolved(&self) -> bool {
        self.services.is_none_or(|services| services.access.is_dev())
    }

    /// Yields the resources of one type that an entry has on the server, each with its state.
    pub fn previous<T: Resource>(&self, it: &Properties) -> impl Iterator<Item = (&'a T, State)> {
        let logical_id = self.logical_id(it);
        let own = self.previous.iter().filter(move |entry| entry.logical_id == logical_id);
        own.filter_map(|entry| Some((entry.resource.downcast()?, entry.state)))
    }

    /// Tells whether the stack holds anything for an entry, or for what is nested in it.
    pub fn has_previous(&self, it: &Properties) -> bool {
        let logical_id = self.logical_id(it);
        self.previous.iter().any(|entry| entry.state != State::Released && is_within(&entry.logical_id, &logical_id))
    }

    /// Tells whether the server has a resource just as it has been added.
    pub fn is_settled(&self, resource: &AnyResource) -> bool {
        self.previous.iter().any(|entry| entry.state == State::Settled && entry.resource == *resource)
    }

    /// Returns the digest of the zip that was packed for an entry, or why its files could not be packed.
    pub fn packed_code(&self, it: &Properties) -> Option<Result<String, String>> {
        self.code.get(&it.resource.local_file()?.key()).cloned()
    }

    pub fn region(&self) -> &str {
        &self.stack.region
    }

    pub fn account(&self) -> &Account {
        self.account
    }

    pub fn server_url(&self) -> &str {
        self.services.map_or("http://127.0.0.1:9324", |services| &services.address.canonical_url)
    }

    pub fn queue_url(&self, queue: &QueueName) -> String {
        queue.url(self.server_url(), self.account(), self.services.map_or(self.region(), |services| &services.region))
    }

    /// Returns the name in `property`, or else one that is the same at every deploy.
    pub fn name(&self, it: &Properties, property: &str, most: usize) -> Result<String> {
        Ok(it.get(property)?.unwrap_or_else(|| self.generated_name(&it.resource.id, most)))
    }

    /// Names a resource that is in no region. A generated name has the region, so a stack can be deployed to several.
    pub fn global_name(&self, it: &Properties, property: &str, most: usize) -> Result<String> {
        Ok(it
            .get(property)?
            .unwrap_or_else(|| self.generated_name(&format!("{}-{}", it.resource.id, self.region()), most)))
    }

    pub fn generated_name(&self, id: &str, most: usize) -> String {
        let name = format!("{}-{id}", self.stack.name);
        if name.len() <= most {
            name
        } else {
            format!("{name:.*}-{}", most - 9, hex::encode(&Sha256::digest(&name)[..4]))
        }
    }

    /// The first resource of an entry is the entry itself. The others are settings of it, such as a role's policies.
    pub fn add(&self, it: &Properties, resource: impl Resource) -> Result<()> {
        self.add_any(it, AnyResource::new(self.definitions, resource))
    }

    fn add_any(&self, it: &Properties, resource: AnyResource) -> Result<()> {
        it.check_resolved(&resource.stored_text())?;
        resource.check(self.account()).map_err(|error| it.refusal(error))?;
        let (id, logical_id) = (resource.physical_id(), self.logical_id(it));
        if !["", self.region()].contains(&&*id.region) && !resource.may_cross_regions() {
            let (other, region) = (&id.region, self.region());
            return Err(it.diagnostic(format!("The {id} would be in {other}, and this stack is in {region}.")));
        }
        let is_first = self.collected.entries.borrow().iter().all(|(entry, _)| entry.logical_id != logical_id);
        let (outlasts_removal, outlasts_replacement) =
            (retains(it, "DeletionPolicy")?, is_first && retains(it, "UpdateReplacePolicy")?);
        let entry = Entry { logical_id, resource, outlasts_removal, outlasts_replacement, state: State::Settled };
        self.collected.entries.borrow_mut().push((entry, self.place(it)));
        Ok(())
    }

    /// Picks among the resources that have been added so far.
    pub fn resources<T>(&self, pick: impl Fn(&AnyResource) -> Option<T>) -> Vec<T> {
        self.collected.entries.borrow().iter().filter_map(|(entry, _)| pick(&entry.resource)).collect()
    }

    /// Leaves an entry out. Its names still resolve, to what `return_values` has or else to placeholders.
    fn leave_out(&self, it: &Properties, return_values: Option<ReturnValues>, why: &str) -> ReturnValues {
        let kind = &it.resource.kind;
        it.note(it.diagnostic(format!("{kind} is left out{}{why}.", if why.is_empty() { "" } else { ", as " })));
        let noun = kind.rsplit("::").next().unwrap_or_default();
        let noun = noun.strip_prefix("Simple").unwrap_or(noun);
        let given = [format!("{noun}Name"), "Name".into()].iter().find_map(|name| it.get::<String>(name).ok()?);
        let name = given.unwrap_or_else(|| self.generated_name(&it.resource.id, 128));
        let (service, path) = match noun {
            "Table" if kind.starts_with("AWS::Serverless::") => ("dynamodb".into(), "table/".into()),
            "StateMachine" => ("states".into(), "stateMachine:".into()),
            _ => (kind.split("::").nth(1).unwrap_or_default().to_ascii_lowercase(), noun.to_ascii_lowercase() + "/"),
        };
        let region = if service == "iam" { "" } else { self.region() };
        let arn = self.account().arn(&service, region, format_args!("{path}{name}"));
        let reference = if REFERRED_TO_BY_ARN.contains(&noun) { &arn } else { &name }.clone();
        let return_values = return_values.unwrap_or(ReturnValues { reference, ..ReturnValues::default() });
        let attributes = return_values.attributes.iter().filter_map(|(_, value)| value.as_str());
        let known = attributes.chain([&*return_values.reference, &arn, &name]);
        self.collected.left_out.borrow_mut().extend(known.map(String::from));
        ReturnValues { placeholders: Some([arn, name]), is_left_out: true, ..return_values }
    }

    /// Tells whether a text has the name or the ARN of a resource that is left out.
    pub fn has_placeholder(&self, text: &str) -> bool {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let stands_alone = |(at, found): (usize, &str)| {
            !text[..at].ends_with(is_in_name) && !text[at + found.len()..].starts_with(is_in_name)
        };
        self.collected.left_out.borrow().iter().any(|name| text.match_indices(name.as_str()).any(stands_alone))
    }

    /// Takes an ARN, or a placeholder for one. The versions and aliases of a function are left out with it.
    pub fn is_left_out(&self, arn: &str) -> bool {
        let left_out = self.collected.left_out.borrow();
        left_out.contains(arn) || arn.rsplit_once(':').is_some_and(|(function, _)| left_out.contains(function))
    }

    /// Tells whether an ARN is of a service that takes messages here.
    pub fn has_service_of(&self, arn: &str) -> bool {
        const SERVICES: [&str; 5] = ["sqs", "sns", "lambda", "events", "logs"];
        let is_of_other = Arn::parse(arn).is_some_and(|arn| !SERVICES.contains(&arn.service));
        !is_of_other && !self.is_left_out(arn)
    }

    /// Tells whether something can be delivered to an ARN here. An unresolved one may be here, so it is kept, to be refused.
    pub fn runs(&self, arn: &str) -> bool {
        if template::is_unresolved(arn) && !self.allows_unresolved() {
            return self.has_service_of(arn);
        }
        let is_in_other_account = Arn::parse(arn).is_some_and(|arn| arn.account != self.account().to_string());
        self.has_service_of(arn) && !is_in_other_account && !is_kept_elsewhere(arn)
    }
}

/// Tells whether an entry's `DeletionPolicy` or `UpdateReplacePolicy` keeps its resource.
pub fn retains(it: &Properties, policy: &str) -> Result<bool> {
    Ok(it.attribute(policy)?.is_some_and(|policy| policy.starts_with("Retain")))
}

/// Tells whether a value is a dynamic reference, or the path that stands for a value in Parameter Store.
pub fn is_kept_elsewhere(value: &str) -> bool {
    value.starts_with("{{resolve:") || value.starts_with('/')
}

/// Tells whether a logical id is `outer`, or is in the nested stack of that id.
pub fn is_within(logical_id: &str, outer: &str) -> bool {
    logical_id.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
