//! `yukue deploy` and `yukue destroy` each show their plan, and then have the server carry that out.

use std::{collections::HashMap, io, path::PathBuf, pin::pin, time::Duration};

use admin::api::model::{ADD_STACK_CODE, DeployStack, GetStackProgress, LoadHandlers, PlanStack};
use anyhow::{Context, Result, ensure};
use base::counted;
use bytes::Bytes;
use cloudformation::{Change, Deployment, Summary, Verb};
use doctor::{Finding, Severity};
use serde_json::{Value, json};
use template::Diagnostic;

use crate::{
    client::Client,
    project::{self, StackOptions},
    terminal::{BOLD, DIM, print_json, print_line, printable, styled},
};

const POLL_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// A SAM or CloudFormation template, its folder, or a cdk.out folder.
    template: PathBuf,
    #[command(flatten)]
    stack_options: StackOptions,
    /// Refuse a template of which anything would be left out, and fail if a handler can't be loaded.
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    shared: SharedOptions,
}

#[derive(clap::Args)]
pub struct DestroyOptions {
    stack: String,
    #[command(flatten)]
    shared: SharedOptions,
}

#[derive(clap::Args)]
struct SharedOptions {
    /// Go ahead even if that loses messages, such as those in a queue that is removed or replaced.
    #[arg(long)]
    drop_messages: bool,
    /// Print the plan, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Print JSON: one object for each stack.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Options { template, stack_options, strict, shared }: Options) -> Result<()> {
    for mut project in project::find(&template, &stack_options)? {
        let zips = project.pack();
        shared.apply(project.deployment, &zips, strict).await?;
    }
    Ok(())
}

pub async fn destroy(DestroyOptions { stack, shared }: DestroyOptions) -> Result<()> {
    shared.apply(Deployment { stack, ..Deployment::default() }, &HashMap::new(), false).await
}

impl SharedOptions {
    async fn apply(&self, deployment: Deployment, zips: &HashMap<String, Bytes>, is_strict: bool) -> Result<()> {
        let input = PlanStack { deployment: Deployment { drops_messages: self.drop_messages, ..deployment } };
        let (client, deployment) = (&self.client, &input.deployment);
        let mut summary = client.call_admin(&input).await?;
        if !self.json {
            print_plan(deployment, &summary)?;
        }
        let is_refused = is_strict && !summary.notes.is_empty();
        if !self.dry_run && !is_refused {
            for digest in &summary.missing_code {
                let zip = zips.get(digest).context("the server asks for code that the template doesn't have")?;
                client.post::<Value>(&format!("{ADD_STACK_CODE}?stack={}", deployment.stack), zip.clone()).await?;
            }
            let planned =
                std::mem::replace(&mut summary, self.follow(&DeployStack { deployment: deployment.clone() }).await?);
            // Some notes come up only during the deploy.
            let new_notes = summary.notes.iter().filter(|note| !self.json && !planned.notes.contains(note));
            print_notes(deployment, &Vec::from_iter(new_notes.cloned()))?;
        }
        let is_deployed = !self.dry_run && !is_refused && deployment.source.is_some();
        let load = LoadHandlers { stack: Some(deployment.stack.clone()) };
        let findings = if is_deployed { client.call_admin(&load).await? } else { Vec::new() };
        if self.json {
            let Summary { changes, deferred, notes, outputs, .. } = &summary;
            let outputs = Value::from_iter(outputs.iter().map(|output| (&*output.name, &*output.value)));
            let mut line = json!({ "stack": deployment.stack, "changes": changes, "left_out": notes, "outputs": outputs, "findings": findings });
            if !deferred.is_empty() {
                line["deferred"] = json!(deferred);
            }
            print_json(&line)?;
        } else if self.dry_run {
            print_line("Nothing was changed (--dry-run).")?;
        } else if !is_refused {
            print_outcome(deployment, &summary)?;
            print_findings(&findings)?;
        }
        if is_strict {
            let (notes, end) =
                (counted(summary.notes.len(), "note"), if is_deployed { "" } else { " Nothing was changed." });
            ensure!(summary.notes.is_empty(), "the plan has {notes}, and --strict allows none.{end}");
            let is_serious = |finding: &Finding| finding.severity == Severity::Serious;
            ensure!(
                !findings.iter().any(is_serious),
                "the stack is deployed, but a handler can't be loaded (--strict)"
            );
        }
        Ok(())
    }

    /// Prints each step once it is done.
    async fn follow(&self, input: &DeployStack) -> Result<Summary> {
        let watcher = self.client.with_new_connection();
        let mut printed = 0;
        let mut print_new = |done: &[Change]| {
            let new = done.iter().skip(printed).filter(|_| !self.json);
            printed = printed.max(done.len());
            { new }.try_for_each(|change| print_line(format!("  {}", printable(&past_tense(change)))))
        };
        let progress_input =
            GetStackProgress { deployment: Deployment { stack: input.deployment.stack.clone(), ..Default::default() } };
        let mut deploying = pin!(self.client.call_admin(input));
        loop {
            match tokio::time::timeout(POLL_EVERY, &mut deploying).await {
                Ok(summary) => return summary.and_then(|summary| Ok(print_new(&summary.changes).map(|()| summary)?)),
                Err(_) => print_new(&watcher.call_admin(&progress_input).await.unwrap_or_default())?,
            }
        }
    }
}

pub fn past_tense(Change { verb, what, .. }: &Change) -> String {
    match verb {
        Verb::Create => format!("Created {what}"),
        Verb::Update => format!("Updated {what}"),
        Verb::Remove => format!("Removed {what}"),
        Verb::Retain => format!("Retained {what}"),
    }
}

fn print_plan(
    deployment: &Deployment,
    Summary { changes, deferred, unchanged, notes, .. }: &Summary,
) -> io::Result<()> {
    let plan = if changes.is_empty() { "nothing to change".into() } else { counted(changes.len(), "change") };
    let rest = if *unchanged > 0 && !changes.is_empty() {
        format!(", and {unchanged} to leave as they are")
    } else {
        String::new()
    };
    print_line(format!("{}: {plan}{rest}", styled(BOLD, format!("Stack {}", deployment.stack))))?;
    let width = changes.iter().map(|change| &change.resource).chain(deferred).map(String::len).max().unwrap_or(0);
    for Change { verb, resource, what } in changes {
        let (sign, aside) = match verb {
            Verb::Create => ('+', ""),
            Verb::Update => ('~', ""),
            Verb::Remove => ('-', ""),
            Verb::Retain => ('=', " (leaves the stack, and is kept)"),
        };
        print_line(printable(&format!("  {sign} {resource:width$}  {what}{aside}")))?;
    }
    for resource in deferred {
        print_line(printable(&format!("  ? {resource:width$}  needs a value that the deploy makes first")))?;
    }
    print_notes(deployment, notes)?;
    if changes.is_empty() { Ok(()) } else { print_line("") }
}

pub fn print_notes(deployment: &Deployment, notes: &[Diagnostic]) -> io::Result<()> {
    let file = deployment.source.as_ref().map_or("", |source| &source.file);
    notes.iter().try_for_each(|note| print_line(styled(DIM, printable(&format!("  {}", note.in_file(file))))))
}

pub fn print_findings(findings: &[Finding]) -> io::Result<()> {
    findings.first().map(|_| print_line("")).transpose()?;
    findings.iter().try_for_each(|finding| super::doctor::print(finding, None, ""))
}

pub fn print_outcome(deployment: &Deployment, Summary { changes, outputs, .. }: &Summary) -> io::Result<()> {
    match &deployment.source {
        None => print_line(format!("Destroyed {}.", deployment.stack))?,
        Some(_) if changes.is_empty() => {}
        Some(_) => print_line(format!("Deployed {}.", deployment.stack))?,
    }
    outputs.iter().try_for_each(|output| print_line(printable(&format!("  {} = {}", output.name, output.value))))
}
