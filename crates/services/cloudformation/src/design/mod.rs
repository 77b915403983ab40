//! Turns a template, with those that are nested in it, into its resources.
//!
//! - `scope`: one template's evaluation, and all that it asks for.
//! - `nested`: nested stacks.
//! - `lookups`: dynamic references, and files in buckets.

mod lookups;
mod nested;
mod scope;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use auth::Caller;
use base::{Account, Error, Name, Timestamp};
use service::{
    Definition, Services,
    resource::{AnyResource, Entry, OnDuplicate, PhysicalId, StackBuilder},
};
use template::{Diagnostic, Output, Result, StackContext};
use tokio::{runtime::Handle, sync::oneshot};

use crate::{
    CloudFormation, Source,
    definitions::{DROP_MESSAGES_TAG, Listing, Options, Secrets, Settings, Stack},
};
pub(crate) use lookups::read_template;
use scope::Scope;

/// References can go deep. This much of a thread's stack is more than an unoptimized build needs for one template.
const STACK_BYTES_PER_TEMPLATE: usize = 32 << 20;

#[derive(Default)]
pub struct Design {
    /// They are in the order in which they must be put, each with its place in the file.
    pub entries: Vec<(Entry, Diagnostic)>,
    pub outputs: Vec<Output>,
    pub notes: Vec<Diagnostic>,
    /// The first is of the outermost template.
    pub(crate) listings: Vec<Listing>,
    pub(crate) imported: BTreeSet<String>,
    pub(crate) secrets: Secrets,
    /// These are the texts that functions have taken apart or encoded, each with what came of it.
    derived: Vec<(String, Vec<String>)>,
    /// The design is not whole, since it needs values that only its deploy will make.
    pub(crate) has_pending: bool,
    /// This is the source with the files that have been read from buckets.
    pub(crate) source: Source,
}

/// A template is read for this stack, on this server.
struct Target<'a> {
    definitions: &'a [&'static Definition],
    account: &'a Account,
    server: Option<Server<'a>>,
    stack: &'a Stack,
    settings: &'a Settings,
    exports: BTreeMap<String, String>,
    /// Its stacks can be nested this deep.
    depth: usize,
    /// Each template adds to this as it is evaluated.
    design: RefCell<Design>,
}

struct Server<'a> {
    services: &'a Services,
    /// Secrets and files are read as this caller.
    caller: &'a Caller,
    reviewed_values: BTreeMap<String, String>,
    runtime: Handle,
}

impl Design {
    /// Reads a template for a new stack with no server, as the doctor does. It can import the `exports`.
    pub fn without_server(
        definitions: &[&'static Definition],
        account: &Account,
        stack: &Name,
        source: &Source,
        exports: BTreeMap<String, String>,
    ) -> Result<Self> {
        let stack = &Stack::new(stack, Default::default(), Timestamp(0));
        let settings = &Settings { imports: source.imports.clone(), ..Settings::default() };
        let work = || {
            let depth = nested::depth_allowed(source);
            Target { definitions, account, server: None, stack, settings, exports, depth, design: Default::default() }
                .run(source)
        };
        std::thread::scope(|scope| thread(source).spawn_scoped(scope, work).ok()?.join().ok()).unwrap_or_else(failed)
    }

    pub fn resources(&self) -> impl Iterator<Item = &AnyResource> {
        self.entries.iter().map(|(entry, _)| &entry.resource)
    }

    /// Yields the logical ids of the resources that can't be built yet.
    pub(crate) fn deferred(&self) -> impl Iterator<Item = String> {
        let all = self.listings.iter().flat_map(|listing| listing.resources.iter().map(move |it| (listing, it)));
        all.filter(|(_, it)| it.is_deferred).map(|(listing, it)| listing.path_of(&it.logical_id))
    }
}

/// A thread's whole stack counts against a limit on the server's memory, so it has room for nested stacks only if needed.
fn thread(source: &Source) -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES_PER_TEMPLATE * (1 + nested::depth_allowed(source)))
}

fn failed() -> Result<Design> {
    Err(Diagnostic { line: None, about: String::new(), text: "The server could not work it out.".into() })
}

impl CloudFormation {
    /// Evaluates a template on a thread of its own, so that a large one keeps no request waiting.
    pub(crate) async fn design(
        &self,
        caller: &Caller,
        stack: &Stack,
        source: &Source,
        settings: &Settings,
        options: &Options,
    ) -> base::Result<Result<Design>> {
        let _turn = self.designs.acquire().await.map_err(|error| Error::Unavailable(error.to_string()))?;
        let (services, runtime, exports) = (self.services.clone(), Handle::current(), self.exports_for(&stack.name));
        let thread = thread(source);
        let (caller, stack, source, settings) = (caller.clone(), stack.clone(), source.clone(), settings.clone());
        let (reviewed_values, (sender, design)) = (options.reviewed_values.clone(), oneshot::channel());
        let work = move || {
            let target = Target {
                definitions: services.definitions,
                account: &services.node.account,
                server: Some(Server { services: &services, caller: &caller, reviewed_values, runtime }),
                stack: &stack,
                settings: &settings,
                exports,
                depth: nested::depth_allowed(&source),
                design: Default::default(),
            };
            let _ = sender.send(target.run(&source));
        };
        thread.spawn(work).map_err(|error| Error::Unavailable(format!("no thread can be started: {error}")))?;
        Ok(design.await.unwrap_or_else(|_| failed()))
    }
}

impl Target<'_> {
    fn run(self, source: &Source) -> Result<Design> {
        let Self { definitions, account, stack, settings, .. } = self;
        let services = self.server.as_ref().map(|server| server.services);
        let builder = StackBuilder::new(definitions, &stack.name, account, services, &stack.entries, &source.code);
        let mut tags = settings.tags.clone();
        tags.remove(DROP_MESSAGES_TAG);
        let context = StackContext {
            stack: stack.name.name.clone(),
            stack_id: stack.arn(account),
            region: stack.name.region.clone(),
            account: account.to_string(),
            parameters: source.parameters.clone(),
            tags,
            notification_arns: settings.notification_arns.clone(),
            has_all_exports: services.is_some(),
            allows_unresolved: builder.allows_unresolved(),
        };
        let evaluated = Scope::evaluate(&self, &builder, source, &context, Listing::default());
        let mut design = self.design.take();
        design.listings.reverse();
        let completed = evaluated.and_then(|evaluated| {
            (design.notes, design.source) = (evaluated.notes, evaluated.source);
            without_duplicates(builder.finish(), &mut design.notes)
        });

        for output in design.listings.iter_mut().flat_map(|listing| &mut listing.outputs) {
            output.value = design.secrets.mask_value(&output.value);
        }
        // As on AWS, an output may show a parameter that is marked `NoEcho`.
        let parameters = design.listings.iter().flat_map(|listing| &listing.parameters);
        parameters.filter(|it| it.is_secret).for_each(|it| design.secrets.add(&it.value));
        for (text, results) in std::mem::take(&mut design.derived) {
            design.secrets.add_derived(&text, &results);
        }
        let masked = |it: Diagnostic| Diagnostic { text: design.secrets.mask(&it.text), ..it };
        design.entries = completed.map_err(masked)?;
        design.notes = std::mem::take(&mut design.notes).into_iter().map(masked).collect();
        design.entries.sort_by_key(|(entry, _)| entry.resource.order());
        design.outputs = std::mem::take(&mut design.listings[0].outputs);
        Ok(design)
    }
}

/// Keeps the last entry of each physical id, where its resource allows duplicates.
fn without_duplicates(
    entries: Vec<(Entry, Diagnostic)>,
    notes: &mut Vec<Diagnostic>,
) -> Result<Vec<(Entry, Diagnostic)>> {
    let mut last = HashMap::<PhysicalId, usize>::new();
    for (at, (entry, place)) in entries.iter().enumerate() {
        let id = entry.resource.physical_id();
        let Some((earlier, its_place)) = last.insert(id.clone(), at).map(|earlier| &entries[earlier]) else { continue };
        match entry.resource.on_duplicate() {
            OnDuplicate::Merge | OnDuplicate::Replace if entry.resource == earlier.resource => {}
            OnDuplicate::Replace => {
                let text = format!("{} replaces it as the {id}, as on AWS. Merge the two.", entry.logical_id);
                notes.push(Diagnostic { text, ..its_place.clone() });
            }
            _ => return Err(Diagnostic { text: format!("{} is the {id} too.", earlier.logical_id), ..place.clone() }),
        }
    }
    let kept = entries.into_iter().enumerate().filter(|(at, (entry, _))| last[&entry.resource.physical_id()] == *at);
    Ok(kept.map(|(_, placed)| placed).collect())
}
