//! What runs each of AWS's runtimes on this host.
//!
//! - `interpreter`: a Python or Node, which runs one of our bootstraps. `search` lists where one may be.
//! - `command`: a runtime client that the operator has named.
//! - [`packages`]: what AWS preinstalls, and what its public layers hold.

mod command;
mod interpreter;
pub mod packages;
mod search;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use command::RuntimeCommand;
pub use interpreter::Interpreter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language<'a> {
    /// Holds the minor version.
    Python(&'a str),
    /// Holds the major version.
    Node(&'a str),
    /// The code brings its own `bootstrap`.
    Provided,
    /// It runs only through a command.
    Other,
}

#[derive(Clone, Default)]
pub struct Options {
    pub commands: Vec<Arc<RuntimeCommand>>,
    /// `yukue runtime install` fills this folder.
    pub packages_dir: PathBuf,
}

impl Options {
    /// Counts the sets of packages that have been installed, for all languages together.
    pub fn installed_sets(&self) -> usize {
        let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries(&self.packages_dir).map(|language| entries(&language.path()).count()).sum()
    }
}

#[derive(Clone)]
pub enum Runner {
    Interpreter(Arc<Interpreter>),
    Command(Arc<RuntimeCommand>),
    Provided,
}

pub struct Languages {
    pub options: Options,
    /// Python compiles our bootstrap in this folder, since a handler could not store the result.
    bootstraps: Option<PathBuf>,
    /// Only what was found is remembered, so that installing a missing one needs no restart.
    found: Mutex<HashMap<String, Arc<OnceCell<Arc<Interpreter>>>>>,
}

impl<'a> Language<'a> {
    /// Reads one of AWS's runtime names.
    pub fn of(runtime: &'a str) -> Self {
        let node = runtime.strip_prefix("nodejs").and_then(|rest| rest.strip_suffix(".x")).map(Self::Node);
        let other = if runtime.starts_with("provided") { Self::Provided } else { Self::Other };
        runtime.strip_prefix("python3.").map(Self::Python).or(node).unwrap_or(other)
    }
}

impl Runner {
    pub fn interpreter(&self) -> Option<&Interpreter> {
        if let Self::Interpreter(interpreter) = self { Some(interpreter) } else { None }
    }
}

impl Languages {
    pub fn new(options: Options, bootstraps: Option<PathBuf>) -> Self {
        Self { options, bootstraps, found: Mutex::default() }
    }

    fn command(&self, runtime: &str) -> Option<&Arc<RuntimeCommand>> {
        self.options.commands.iter().filter(|it| it.runs(runtime)).max_by_key(|it| it.name.len())
    }

    /// Checks that the runtime is one that we have a bootstrap for, or that needs none, or that has a command.
    pub fn check_known(&self, runtime: &str) -> Result<(), String> {
        match Language::of(runtime) == Language::Other && self.command(runtime).is_none() {
            true => Err(format!("{runtime} needs its runtime client, as in `yukue serve --runtime {runtime}=COMMAND`")),
            false => Ok(()),
        }
    }

    /// Returns the folder of a set of packages, if that is installed for the runtime.
    pub async fn installed(&self, runtime: &str, set: &packages::PackageSet) -> Option<PathBuf> {
        let runner = self.runner(runtime).await.ok()?;
        Some(set.folder(&self.options.packages_dir, runner.interpreter()?)).filter(|folder| folder.is_dir())
    }

    /// The error says what to install.
    pub async fn runner(&self, runtime: &str) -> Result<Runner, String> {
        self.check_known(runtime).map_err(|why| format!("The runtime {why}."))?;
        if let Some(command) = self.command(runtime) {
            return Ok(Runner::Command(command.clone()));
        } else if Language::of(runtime) == Language::Provided {
            return Ok(Runner::Provided);
        }
        let found = self.found.lock().entry(runtime.into()).or_default().clone();
        let find = async || Interpreter::find(runtime, self.bootstraps.as_deref()).await.map(Arc::new);
        found.get_or_try_init(find).await.cloned().map(Runner::Interpreter)
    }
}
