//! A template on the user's disk: finding it, naming its stack, and packing the code of its functions and layers.

mod cdk;
mod pack;
mod samconfig;
mod sources;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use cloudformation::Deployment;
use encoding_rs_io::DecodeReaderBytes;
use template::Template;

pub use pack::files;
use sources::{Code, Sources};

/// The last is what `serverless package` writes.
const USUAL_NAMES: [&str; 4] =
    ["template.yaml", "template.yml", "template.json", "cloudformation-template-update-stack.json"];

#[derive(Clone, clap::Args)]
pub struct StackOptions {
    /// The stack's name. By default it is CDK's own, that in samconfig.toml, or that of the template's folder.
    #[arg(long, env = "YUKUE_STACK", value_name = "NAME")]
    pub stack: Option<String>,
    /// A value for one of the template's Parameters. Can be repeated.
    #[arg(long = "parameter", short, env = "YUKUE_PARAMETER", hide_env_values = true, value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
    /// A value for an export of a stack that is not on this server. Can be repeated.
    #[arg(long = "import", env = "YUKUE_IMPORT", hide_env_values = true, value_name = "NAME=VALUE", value_parser = parameter)]
    imports: Vec<(String, String)>,
    /// The environment to read from samconfig.toml.
    #[arg(long, env = "YUKUE_CONFIG_ENV", default_value = "default", value_name = "NAME")]
    config_env: String,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

/// One stack's template and code.
pub struct Project {
    pub deployment: Deployment,
    /// These are the template, those that are nested in it, and what they include.
    pub files: Vec<PathBuf>,
    pub code: Vec<Code>,
}

/// Returns one project for a template, or one for each stack of a CDK assembly, in the order of their dependencies.
pub fn find(path: &Path, stack_options: &StackOptions) -> Result<Vec<Project>> {
    let mut found = match cdk::stacks(path)? {
        Some(found) => found,
        None if path.is_dir() => {
            let file = USUAL_NAMES.iter().map(|name| path.join(name)).find(|file| file.is_file());
            vec![(
                file.with_context(|| format!("{} has no template.yaml, and is no cdk.out folder", path.display()))?,
                None,
            )]
        }
        None => vec![(path.into(), None)],
    };
    let names = Vec::from_iter(found.iter().filter_map(|(_, name)| name.clone())).join(", ");
    if found.len() > 1 && stack_options.stack.is_some() {
        found.retain(|(_, name)| *name == stack_options.stack);
    }
    if found.is_empty() {
        bail!("{} has no such stack. It has: {}", path.display(), if names.is_empty() { "none" } else { &names });
    }
    let projects =
        found.into_iter().map(|(file, name)| Project::read(file, stack_options.stack.clone().or(name), stack_options));
    let (mut projects, templates): (Vec<_>, Vec<_>) = projects.collect::<Result<_>>()?;
    // A parameter goes to the stacks that have it. One that none has goes to all, to be refused.
    for (project, template) in projects.iter_mut().zip(&templates) {
        let is_for_it =
            |name: &str| template.parameter(name).is_some() || templates.iter().all(|it| it.parameter(name).is_none());
        project.deployment.source.iter_mut().for_each(|source| source.parameters.retain(|name, _| is_for_it(name)));
    }
    Ok(projects)
}

fn read_text(file: &Path, most: usize) -> Result<String> {
    let text = File::open(file).and_then(|file| io::read_to_string(DecodeReaderBytes::new(file).take(most as u64 + 1)));
    text.with_context(|| format!("cannot read {}", file.display()))
}

impl Project {
    fn read(file: PathBuf, name: Option<String>, stack_options: &StackOptions) -> Result<(Self, Template)> {
        let whole = std::path::absolute(&file)?;
        let mut sources = Sources::new(cdk::assets(&file)?);
        let template = sources::parse(&file)?;
        let config = samconfig::read(&file, &stack_options.config_env)?.unwrap_or_default();
        // As SAM does, this passes over the overrides that the template has no parameter for.
        let overrides = config
            .parameters
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), template.parameter(name)?.value_for(value))));
        let parameters = overrides.chain(stack_options.parameters.iter().cloned()).collect();
        let (mut source, template) = sources.read(&file, template, parameters, &[])?;

        let (folder, name) = (whole.parent().unwrap_or(&whole).canonicalize()?, name.or(config.stack_name));
        source.named_after =
            name.is_none().then(|| folder.join(whole.file_name().unwrap_or_default()).display().to_string());
        source.imports = stack_options.imports.iter().cloned().collect();
        source.tags = Some(config.tags).filter(|tags| !tags.is_empty());
        let stack = name.unwrap_or_else(|| named_for(&folder));
        let deployment = Deployment { stack, source: Some(source), drops_messages: false };
        Ok((Self { deployment, files: sources.files, code: sources.code }, template))
    }

    /// Returns the zips by their digests. One that fails matters only if its function runs here.
    pub fn pack(&mut self) -> HashMap<String, Bytes> {
        let mut digests = HashMap::new();
        let mut zips = HashMap::new();
        for Code { source_keys, key, path, .. } in &self.code {
            let digest = digests.entry(path).or_insert_with(|| {
                let zip = pack::zip(path).map_err(|error| format!("Its code can't be packed: {error:#}."))?;
                let digest = service::resource::code_digest(&zip);
                zips.insert(digest.clone(), zip);
                Ok(digest)
            });
            let outermost = self.deployment.source.as_mut();
            let own = source_keys.iter().fold(outermost, |outer, key| outer?.nested.get_mut(key)?.as_mut().ok());
            own.map(|source| source.code.insert(key.clone(), digest.clone()));
        }
        zips
    }
}

/// Names a stack after its project's folder. `sam build`, `serverless package` and `cdk synth` write
/// to a folder of their own inside the project's.
fn named_for(folder: &Path) -> String {
    let output =
        [".aws-sam/build", ".serverless", "cdk.out"].map(Path::new).into_iter().find(|it| folder.ends_with(it));
    let project = folder.ancestors().nth(output.map_or(0, |it| it.components().count()));
    let name = project.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    name.replace(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric(), "-").trim_matches('-').into()
}
