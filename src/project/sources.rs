//! Gathers what a template names on the user's disk: nested templates, included files, and the paths of code.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, btree_map::Entry},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use cloudformation::Source;
use template::{Environment, LocalFile, Properties, ReturnValues, StackContext, Template};

use super::read_text;

/// A template may name itself as a nested one. The server has stricter limits than these.
const MAX_FILES: usize = 1000;
const MAX_DEPTH: usize = 10;

pub struct Code {
    /// These lead from the outermost source to the one whose template names the code.
    pub(super) source_keys: Vec<String>,
    pub(super) key: String,
    pub runtime: Option<String>,
    /// A folder, a zip or one file.
    pub path: PathBuf,
}

pub struct Sources {
    /// This has the path of each of CDK's assets, by the key that it would have in S3.
    assets: HashMap<String, String>,
    pub files: Vec<PathBuf>,
    pub code: Vec<Code>,
}

/// Reads the files that one template includes, and keeps their texts.
struct Includes<'a> {
    folder: &'a Path,
    texts: RefCell<BTreeMap<String, Result<String, String>>>,
}

impl Environment for Includes<'_> {
    fn build(&self, _: &Properties) -> template::Result<ReturnValues> {
        Ok(ReturnValues::default())
    }

    fn include(&self, location: &str) -> Result<String, String> {
        // The server reads what is in a bucket.
        if location.contains("://") {
            return Ok("{}".into());
        }
        let text = read_text(&self.folder.join(location), template::MAX_BYTES).map_err(|error| format!("{error:#}."));
        self.texts.borrow_mut().insert(location.into(), text.clone());
        text
    }
}

pub fn parse(file: &Path) -> Result<Template> {
    Template::parse(&read_text(file, template::MAX_BYTES)?)
        .map_err(|wrong| anyhow!(wrong.in_file(&file.display().to_string())))
}

impl Sources {
    pub fn new(assets: HashMap<String, String>) -> Self {
        Self { assets, files: Vec::new(), code: Vec::new() }
    }

    /// Returns a template's source, whose code is still to be packed, and the template as it has been expanded.
    pub fn read(
        &mut self,
        file: &Path,
        template: Template,
        parameters: BTreeMap<String, String>,
        source_keys: &[String],
    ) -> Result<(Source, Template)> {
        self.files.push(file.into());
        ensure!(self.files.len() <= MAX_FILES, "its templates name over {MAX_FILES} files");
        ensure!(source_keys.len() <= MAX_DEPTH, "its templates are nested over {MAX_DEPTH} deep");
        let shown = file.display().to_string();
        let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let context = StackContext { parameters, allows_unresolved: true, ..StackContext::default() };
        let includes = Includes { folder, texts: RefCell::default() };
        let template = template.expand(&context, &includes).map_err(|wrong| anyhow!(wrong.in_file(&shown)))?;
        let (text, parameters, includes) = (template.text().into(), context.parameters, includes.texts.take());
        self.files.extend(includes.keys().map(|location| folder.join(location)));

        let mut source = Source { file: shown, text, parameters, includes, ..Source::default() };
        for (local, runtime) in template.local_files() {
            let (Some(path), key) = (self.path_of(&local, folder), local.key()) else { continue };
            if !local.is_template {
                self.code.push(Code { source_keys: source_keys.into(), key, runtime: runtime.map(Into::into), path });
            } else if let Entry::Vacant(unread) = source.nested.entry(key.clone()) {
                let source_keys = [source_keys, std::slice::from_ref(&key)].concat();
                // One that is wrong matters only if its condition holds.
                let nested = parse(&path).and_then(|nested| self.read(&path, nested, BTreeMap::new(), &source_keys));
                unread.insert(nested.map(|(nested, _)| nested).map_err(|error| format!("{error:#}")));
            }
        }
        Ok((source, template))
    }

    fn path_of(&self, local: &LocalFile, folder: &Path) -> Option<PathBuf> {
        let path = local.object_key.and_then(|key| self.assets.get(key)).map(String::as_str).or(local.path);
        // The Serverless Framework leaves each zip beside the template, under the last part of its key.
        let beside = || Some(folder.join(local.object_key?.rsplit('/').next()?)).filter(|zip| zip.is_file());
        path.map(|path| folder.join(path.replace('\\', "/"))).or_else(beside)
    }
}
