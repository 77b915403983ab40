//! The flags of `yukue serve` that say how functions run.

use std::{net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use clap::{builder::BoolishValueParser, value_parser};
use ipnet::IpNet;
use lambda::{Debugged, LayerFolder};
use runtime::languages::{self, RuntimeCommand};
use sandbox::{NetworkRules, Requirement, Rules, Sandbox};

use super::Options;
use crate::commands::runtime::RuntimeDir;

/// This folder in the data directory holds functions' unpacked code and temporary files.
const WORK_DIR: &str = "yukue-work";

#[derive(clap::Args)]
pub struct FunctionOptions {
    /// How many processes a function may run at once, unless it has reserved concurrency.
    #[arg(long, env = "YUKUE_FUNCTION_CONCURRENCY", default_value = "32", value_name = "N", value_parser = value_parser!(u16).range(1..=1000))]
    function_concurrency: u16,
    /// How many processes all functions together may run. By default it follows the host's memory.
    #[arg(long, env = "YUKUE_MAX_PROCESSES", value_name = "N", value_parser = value_parser!(u16).range(1..))]
    max_processes: Option<u16>,
    /// How long a stop lets running handlers finish. What it cuts off runs again, and has spent no attempt.
    #[arg(long, env = "YUKUE_STOP_TIMEOUT", default_value = "25s", value_name = "TIME", value_parser = stop_timeout)]
    stop_timeout: Duration,
    /// Run a runtime, or all that start with NAME, through this runtime client. Can be repeated.
    #[arg(long, env = "YUKUE_RUNTIME", value_name = "NAME=COMMAND", value_delimiter = '\n', value_parser = command)]
    runtime: Vec<Arc<RuntimeCommand>>,
    #[command(flatten)]
    runtime_dir: RuntimeDir,
    /// Take a layer's files from this folder. An ARN without a version stands for all. Can be repeated.
    #[arg(long, env = "YUKUE_LAYER", value_name = "ARN=FOLDER", value_delimiter = '\n')]
    layer: Vec<LayerFolder>,
    /// Have this function wait for debugpy on port 5678, or for Node's inspector on 9229. Can be repeated.
    #[arg(long, env = "YUKUE_DEBUG_FUNCTION", value_name = "NAME[:PORT]", value_delimiter = ',')]
    debug_function: Vec<Debugged>,
    /// How much all logs together may take: a share of the disk, or a size such as 20GiB. The largest give way first.
    #[arg(long, env = "YUKUE_LOG_SPACE", default_value = "10%", value_name = "SPACE")]
    pub(super) log_space: logs::LogSpace,
    /// A file or folder that functions may read, beside the system's. Can be repeated.
    #[arg(long, env = "YUKUE_FUNCTION_READ", value_name = "PATH", value_delimiter = ':', value_parser = existing)]
    function_read: Vec<PathBuf>,
    /// A file or folder that functions may read and write. Can be repeated.
    #[arg(long, env = "YUKUE_FUNCTION_WRITE", value_name = "PATH", value_delimiter = ':', value_parser = existing)]
    function_write: Vec<PathBuf>,
    /// An address or network to which functions may not connect, beside the link-local ones. Can be repeated.
    #[arg(long, env = "YUKUE_FUNCTION_DENY", value_name = "NETWORK", value_delimiter = ',', value_parser = network)]
    function_deny: Vec<IpNet>,
    /// An address or network to which functions may connect although it is denied. Can be repeated.
    #[arg(long, env = "YUKUE_FUNCTION_ALLOW", value_name = "NETWORK", value_delimiter = ',', value_parser = network)]
    function_allow: Vec<IpNet>,
    /// Give functions all the permissions of the server's user. Whoever can deploy one then controls the server.
    #[arg(long, env = "YUKUE_UNCONFINED_FUNCTIONS", value_parser = BoolishValueParser::new())]
    pub(super) unconfined_functions: bool,
}

impl Options {
    /// Handlers reach the server at `endpoint`.
    pub(super) fn lambda(&self, endpoint: String) -> lambda::Options {
        let flags = &self.functions;
        let requirement = match (flags.unconfined_functions, self.dev) {
            (true, _) => Requirement::Never,
            (_, true) => Requirement::WherePossible,
            _ => Requirement::Always,
        };
        let rules = Rules {
            secret: self.secrets(),
            readable: flags.function_read.clone(),
            writable: flags.function_write.clone(),
            network: NetworkRules { denied: flags.function_deny.clone(), allowed: flags.function_allow.clone() },
        };
        lambda::Options {
            work_dir: self.data_dir.path.join(WORK_DIR),
            endpoint,
            concurrency: flags.function_concurrency.into(),
            max_processes: flags.max_processes.map_or_else(runtime::default_max_processes, usize::from),
            stop_timeout: flags.stop_timeout,
            sandbox: Sandbox::new(requirement, rules).into(),
            languages: languages::Options { commands: flags.runtime.clone(), packages_dir: flags.runtime_dir.path() },
            layer_folders: flags.layer.clone(),
            debugged: flags.debug_function.clone(),
        }
    }
}

fn command(text: &str) -> Result<Arc<RuntimeCommand>, String> {
    text.parse().map(Arc::new)
}

fn stop_timeout(text: &str) -> Result<Duration, &'static str> {
    let longest = Duration::from_secs(60 * 60);
    base::span(text).filter(|time| *time <= longest).ok_or("expected a time from 0s to 1h, such as 90s")
}

fn existing(text: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(text)
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    network.ok_or("expected an address, or a network such as 10.0.0.0/8")
}
