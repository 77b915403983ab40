//! Deploys the `--template` at the start, and under `--dev` again whenever it or its code is saved.
//!
//! It looks at the files' times and sizes. Unlike notifications from the kernel, that also works in a container whose files
//! are the host's.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, anyhow, bail};
use base::Name;
use cloudformation::DROP_MESSAGES;
use doctor::Severity;
use lambda::definitions::Runtime;
use service::Services;
use tokio::task::spawn_blocking;

use crate::{
    commands::deploy::{past_tense, print_findings, print_notes, print_outcome},
    project::{self, Project, StackOptions},
    terminal::{RED, print_line, printable, styled},
};

const CHECK_EVERY: Duration = Duration::from_millis(150);
/// An editor may save in several steps.
const QUIET_FOR: Duration = Duration::from_millis(40);
/// More saved files than this at once come from an installer or from version control, and not from typing.
const MAX_FILES_CHECKED: usize = 20;

/// Holds each file's time, size and mode.
type Stamps = BTreeMap<PathBuf, (Option<SystemTime>, u64, u32)>;

pub struct Watch {
    services: Arc<Services>,
    path: PathBuf,
    stack_options: StackOptions,
    /// The paths of the templates, and of their functions' code.
    roots: BTreeSet<PathBuf>,
    /// The files as they were at the last attempt to deploy.
    seen: Stamps,
    /// The files as they were at the last deploy that succeeded.
    deployed: Option<Stamps>,
}

impl Watch {
    pub fn new(services: Arc<Services>, path: PathBuf, stack_options: StackOptions) -> Self {
        Self { services, roots: [path.clone()].into(), path, stack_options, seen: Stamps::new(), deployed: None }
    }

    pub async fn keep_watching(mut self) {
        let mut pause = CHECK_EVERY;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            let mut stamps = self.stamps().await;
            pause = CHECK_EVERY.max(4 * began.elapsed());
            if stamps == self.seen {
                continue;
            }
            while stamps != self.seen {
                tokio::time::sleep(QUIET_FOR).await;
                self.seen = std::mem::replace(&mut stamps, self.stamps().await);
            }
            if let Err(error) = self.deploy().await {
                let _ = print_line(format!(
                    "{} {}\nThe last good stack is still running.",
                    styled(RED, "Not deployed:"),
                    printable(&format!("{error:#}"))
                ));
            }
        }
    }

    async fn stamps(&self) -> Stamps {
        let roots = self.roots.clone();
        let look = move || {
            let files = roots.iter().flat_map(|root| project::files(root).unwrap_or_default());
            files.map(|(path, metadata)| (path, (metadata.modified().ok(), metadata.len(), metadata.mode()))).collect()
        };
        spawn_blocking(look).await.unwrap_or_default()
    }

    pub async fn deploy(&mut self) -> Result<()> {
        let path = self.path.clone();
        let stack_options = self.stack_options.clone();
        let projects = spawn_blocking(move || project::find(&path, &stack_options)).await??;
        let roots = projects.iter().flat_map(|it| it.code.iter().map(|code| &code.path).chain(&it.files));
        self.roots = roots.cloned().collect();
        // The files are looked at before they are packed, so that a save during it is not missed.
        self.seen = self.stamps().await;
        for project in &projects {
            self.check_syntax(project).await?;
        }
        for project in projects {
            self.deploy_one(project).await.map_err(|error| self.with_own_advice(&error))?;
        }
        self.deployed = Some(self.seen.clone());
        Ok(())
    }

    /// Rewrites an error's advice, since `yukue serve` has no `--drop-messages`, which would hold for every later save.
    fn with_own_advice(&self, error: &anyhow::Error) -> anyhow::Error {
        let stack = self.stack_options.stack.as_ref().map(|name| format!(" --stack {name}")).unwrap_or_default();
        let first = if self.deployed.is_none() { "start without --template and " } else { "" };
        let advice = format!("{first}run `yukue deploy {}{stack} --drop-messages`", self.path.display());
        anyhow!(format!("{error:#}").replace(DROP_MESSAGES, &advice))
    }

    /// Code that can't even be loaded would fail every message into the dead-letter queue.
    async fn check_syntax(&self, project: &Project) -> Result<()> {
        let Some(deployed) = &self.deployed else { return Ok(()) };
        let saved = self.seen.iter().filter(|(file, stamp)| deployed.get(*file) != Some(stamp));
        let saved = Vec::from_iter(saved.map(|(file, _)| file));
        for file in saved.iter().filter(|_| saved.len() <= MAX_FILES_CHECKED) {
            let runtimes =
                project.code.iter().filter(|code| file.starts_with(&code.path)).filter_map(|code| code.runtime.clone());
            for runtime in BTreeSet::from_iter(runtimes).into_iter().flat_map(Runtime::parse) {
                if let Some(error) = self.services.get::<lambda::Lambda>().syntax_error(&runtime, file).await {
                    bail!(error);
                }
            }
        }
        Ok(())
    }

    async fn deploy_one(&self, mut project: Project) -> Result<()> {
        let (zips, deployment) = spawn_blocking(move || (project.pack(), project.deployment)).await?;
        let stacks = self.services.get::<cloudformation::CloudFormation>();
        let root = self.services.access.root();
        let region = &self.services.region;
        for zip in
            stacks.preview(&root, region, &deployment).await?.missing_code.iter().filter_map(|digest| zips.get(digest))
        {
            stacks.add_code(&root, &Name::new(region, &deployment.stack), zip.clone()).await?;
        }
        let summary = stacks.deploy(&root, region, &deployment).await?;
        // Nobody may be reading, which is no reason not to serve.
        let _ = match self.deployed {
            None => print_outcome(&deployment, &summary).and(print_notes(&deployment, &summary.notes)),
            Some(_) if summary.changes.is_empty() => print_line(format!("{} is up to date.", deployment.stack)),
            Some(_) => summary.changes.iter().try_for_each(|change| print_line(printable(&past_tense(change)))),
        };
        // A handler's imports may call the server, which at its start takes no requests yet.
        let (services, stack) = (self.services.clone(), Name::new(region, &deployment.stack));
        let is_first = self.deployed.is_none();
        self.services.node.spawn(async move {
            let findings = doctor::load_handlers(&services, &services.access.root(), Some(&stack)).await;
            let mut findings = findings.unwrap_or_default();
            findings.retain(|finding| is_first || finding.severity == Severity::Serious);
            let _ = print_findings(&findings);
        });
        Ok(())
    }
}
