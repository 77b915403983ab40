//! What the operator decides about how functions run.

use std::{path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use crate::LayerFolder;

#[derive(Clone)]
pub struct Options {
    /// The folder for unpacked code. It is emptied at every start, and refused if we did not make it.
    pub work_dir: PathBuf,
    /// The URL at which handlers reach this server.
    pub endpoint: String,
    /// How many processes a function without reserved concurrency may run.
    pub concurrency: usize,
    /// How many processes all functions together may run.
    pub max_processes: usize,
    /// A stop lets running handlers finish for this long.
    pub stop_timeout: Duration,
    pub sandbox: Arc<sandbox::Sandbox>,
    pub languages: runtime::languages::Options,
    pub layer_folders: Vec<LayerFolder>,
    pub debugged: Vec<Debugged>,
}

/// A function whose process waits for a debugger.
#[derive(Clone)]
pub struct Debugged {
    pub name: String,
    /// Without one, it takes the usual port of its language.
    pub port: Option<u16>,
}

impl FromStr for Debugged {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, port) = text.split_once(':').map_or((text, None), |(name, port)| (name, Some(port)));
        let port = port.map(|port| port.parse().ok().filter(|port| *port > 0).ok_or("expected NAME or NAME:PORT"));
        Ok(Self { name: name.into(), port: port.transpose()? })
    }
}
