//! Reads what `sam deploy` would take from a project's `samconfig.toml`.
//! <https://docs.aws.amazon.com/serverless-application-model/latest/developerguide/serverless-sam-cli-config.html>

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::read_text;

const MAX_BYTES: usize = 1 << 20;
/// This bounds how many files one config can include, and so ends a loop of them.
const MAX_INCLUDED_FILES: usize = 100;
/// Of several files, the first counts.
const NAMES: [&str; 3] = ["samconfig.toml", "samconfig.yaml", "samconfig.yml"];
const DEFAULT_ENVIRONMENT: &str = "default";

type Pairs = BTreeMap<String, String>;

#[derive(Debug, Default, PartialEq)]
pub struct SamConfig {
    pub stack_name: Option<String>,
    pub parameters: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
}

/// Returns `None` if the template has no config. An environment other than `default` must exist.
pub fn read(template: &Path, environment: &str) -> Result<Option<SamConfig>> {
    let template = std::path::absolute(template)?;
    let beside = template.parent().unwrap_or(&template);
    let project = beside.ancestors().nth(2).filter(|_| beside.ends_with(".aws-sam/build"));
    let mut files = project.into_iter().chain([beside]).flat_map(|folder| NAMES.map(|name| folder.join(name)));
    match files.find(|file| file.is_file()) {
        Some(file) => read_environment(&file, environment).with_context(|| file.display().to_string()).map(Some),
        None if environment == DEFAULT_ENVIRONMENT => Ok(None),
        None => bail!("{} has no samconfig.toml, so there is no environment {environment}", beside.display()),
    }
}

fn read_environment(file: &Path, environment: &str) -> Result<SamConfig> {
    let document = parse(file)?;
    if environment != DEFAULT_ENVIRONMENT && document.get(environment).is_none() {
        bail!("it has no environment {environment}");
    }
    // A setting of the command replaces the global one as a whole.
    let setting = |name| {
        let found =
            ["deploy", "global"].iter().find_map(|command| document[environment][command]["parameters"].get(name));
        found.unwrap_or_default()
    };
    let mut overrides = Overrides::default();
    overrides.add(setting("parameter_overrides"), file).context("parameter_overrides")?;
    Ok(SamConfig {
        stack_name: template::scalar(setting("stack_name")).filter(|name| !name.is_empty()),
        parameters: overrides.values,
        tags: tags(setting("tags")).context("tags")?,
    })
}

/// An error names the line but doesn't quote it, since a parameter's value may be a secret.
fn parse(file: &Path) -> Result<Value> {
    let text = read_text(file, MAX_BYTES)?;
    if text.len() > MAX_BYTES {
        bail!("it has more than {MAX_BYTES} bytes");
    }
    match file.extension().and_then(|it| it.to_str()) {
        Some("toml") => match text.parse::<toml::Table>() {
            Ok(table) => Ok(from_toml(table.into())),
            Err(error) => {
                let before = text.bytes().take(error.span().map_or(0, |span| span.start));
                bail!("line {}: {}", 1 + before.filter(|&byte| byte == b'\n').count(), error.message())
            }
        },
        Some("yaml" | "yml") => {
            template::read_settings(&text).map_err(|it| anyhow!("line {}: {}", it.line.unwrap_or(1), it.text))
        }
        _ => bail!("its name must end in .toml, .yaml or .yml"),
    }
}

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(is_true) => is_true.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        toml::Value::Table(members) => members.into_iter().map(|(name, value)| (name, from_toml(value))).collect(),
    }
}

#[derive(Default)]
struct Overrides {
    values: Pairs,
    included_files: usize,
}

impl Overrides {
    /// `file` is where `written` is from. Of two values for a name, the later counts.
    fn add(&mut self, written: &Value, file: &Path) -> Result<()> {
        match written {
            Value::Null => {}
            Value::Array(items) => items.iter().try_for_each(|item| self.add(item, file))?,
            Value::Object(members) => {
                for (name, value) in members {
                    match name.as_str() {
                        "$include" => self.add(value, file)?,
                        _ => drop(self.values.insert(name.clone(), unquoted(&text_of(value)))),
                    }
                }
            }
            Value::String(text) => match text.strip_prefix("file://") {
                Some(path) => self.include(&file.with_file_name(path))?,
                None => self.values.extend(parameters_in(text)?),
            },
            _ => bail!("expected text, a list or a table"),
        }
        Ok(())
    }

    fn include(&mut self, file: &Path) -> Result<()> {
        self.included_files += 1;
        if self.included_files > MAX_INCLUDED_FILES {
            bail!("{} includes itself, or is one of more than {MAX_INCLUDED_FILES} files", file.display());
        }
        self.add(&parse(file).with_context(|| file.display().to_string())?, file)
    }
}

/// Writes a table's value as SAM passes it on, which spells a boolean as Python does.
fn text_of(value: &Value) -> String {
    match value {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Array(items) => {
            let items = items.iter().map(text_of).filter(|item| !item.is_empty());
            Vec::from_iter(items.map(|item| item.trim().to_owned())).join(",")
        }
        other => service::resource::as_text(other),
    }
}

/// Reads `A=1 B="two words"`, or `ParameterKey=A,ParameterValue=1`. Like SAM, it passes over other words, and over a
/// name with nothing after its `=`.
fn parameters_in(text: &str) -> Result<Pairs> {
    let words = words(text);
    let pairs = words.iter().filter_map(|word| match word.strip_prefix("ParameterKey=") {
        Some(rest) => rest.split_once(",ParameterValue="),
        None => word.split_once('='),
    });
    let pairs = pairs.filter(|(_, value)| !value.is_empty());
    let pairs = Pairs::from_iter(pairs.map(|(name, value)| (unquoted(name), unquoted(value))));
    if pairs.is_empty() && !words.is_empty() {
        bail!("expected NAME=VALUE, ParameterKey=NAME,ParameterValue=VALUE or file://PATH");
    }
    Ok(pairs)
}

fn tags(written: &Value) -> Result<Pairs> {
    if let Value::Object(members) = written {
        return Ok(members.iter().map(|(key, value)| (key.clone(), text_of(value))).collect());
    }
    let mut tags = Pairs::new();
    for item in template::as_list(written) {
        let text = item.as_str().context("expected text or a list of texts")?;
        // A single tag needs no quotes around its spaces.
        for word in if text.matches('=').count() == 1 { vec![text] } else { words(text) } {
            let (key, value) = word.split_once('=').context("expected KEY=VALUE")?;
            tags.insert(unquoted(key), unquoted(value));
        }
    }
    Ok(tags)
}

/// Splits at the spaces that are neither escaped nor in quotes. A quote opens only at the start of a name or a value.
fn words(text: &str) -> Vec<&str> {
    let mut quote = None;
    let mut previous = ' ';
    let mut is_escaped = false;
    let separates = |character: char| {
        let was_escaped = std::mem::take(&mut is_escaped);
        let before = std::mem::replace(&mut previous, character);
        match character {
            _ if was_escaped => {}
            '\\' => is_escaped = true,
            _ if quote.is_some() => quote = quote.filter(|&open| open != character),
            '"' | '\'' if before == '=' || before.is_whitespace() => quote = Some(character),
            _ => return character.is_whitespace(),
        }
        false
    };
    text.split(separates).filter(|word| !word.is_empty()).collect()
}

fn unquoted(text: &str) -> String {
    let inner = ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inner.unwrap_or(text).replace("\\ ", " ").replace("\\\"", "\"").replace("\\'", "'")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_from(files: &[(&str, &str)], template: &str, environment: &str) -> Result<Option<SamConfig>> {
        let folder = tempfile::tempdir()?;
        for (name, text) in files {
            let file = folder.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap())?;
            std::fs::write(file, text)?;
        }
        read(&folder.path().join(template), environment)
    }

    fn deploying_with(settings: &str, others: &[(&str, &str)]) -> Result<SamConfig> {
        let text = format!("version = 0.1\n[default.deploy.parameters]\n{settings}");
        read_from(&[&[("samconfig.toml", &*text)], others].concat(), "template.yaml", "default").map(Option::unwrap)
    }

    fn shown(pairs: &Pairs) -> String {
        Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}={value}"))).join("|")
    }

    #[test]
    fn overrides_are_read_in_every_form() {
        for (written, expected) in [
            (r#""A=\"two words\" B=\"\" C=x=y""#, "A=two words|B=|C=x=y"),
            (r#"'''A='it is' B=it's C=a\ b D="{\"k\": 1}" E='''"#, r#"A=it is|B=it's|C=a b|D={"k": 1}"#),
            (r#""ParameterKey=A,ParameterValue=1,2 ParameterKey=B,ParameterValue='b c'""#, "A=1,2|B=b c"),
            ("\"\"\"\n  A=1\n  B=2\n\"\"\"", "A=1|B=2"),
            (r#"["A=1", ["B=2 A=3"], { C = 4 }]"#, "A=3|B=2|C=4"),
            (r#"{ A = ["x ", "", 2], B = true, C = 1.5, D = 2027-01-04 }"#, "A=x,2|B=True|C=1.5|D=2027-01-04"),
            (r#""""#, ""),
        ] {
            let config = deploying_with(&format!("parameter_overrides = {written}"), &[]).unwrap();
            assert_eq!(shown(&config.parameters), expected, "{written}");
        }
    }

    #[test]
    fn tags_are_read_in_every_form() {
        for (written, expected) in [
            (r#""team=\"the shop\" \"cost center\"=7 empty=""#, "cost center=7|empty=|team=the shop"),
            (r#"["team=the shop", "a=1 b=2"]"#, "a=1|b=2|team=the shop"),
            ("{ a = 1 }", "a=1"),
        ] {
            assert_eq!(shown(&deploying_with(&format!("tags = {written}"), &[]).unwrap().tags), expected, "{written}");
        }
    }

    #[test]
    fn a_file_of_overrides_includes_others_from_its_own_folder() {
        let files = [("in/a.yaml", "$include: file://b.toml\nA: no\nC:"), ("in/b.toml", "A = 1\nB = 2\nC = 3")];
        let config = deploying_with(r#"parameter_overrides = ["file://in/a.yaml", "D=4"]"#, &files).unwrap();
        assert_eq!(shown(&config.parameters), "A=no|B=2|C=|D=4");
    }

    #[test]
    fn the_settings_of_deploy_replace_the_global_ones_of_their_environment() {
        let text = "default: {deploy: {parameters: {tags: a=1}}}\nlive:\n  global: {parameters: {stack_name: shop, \
                    parameter_overrides: A=1}}\n  deploy: {parameters: {parameter_overrides: [B: 012345670123]}}";
        let config = read_from(&[("samconfig.yml", text)], "template.yaml", "live").unwrap().unwrap();
        let parameters = [("B".into(), "012345670123".into())].into();
        assert_eq!(config, SamConfig { stack_name: Some("shop".into()), parameters, tags: Pairs::new() });
    }

    #[test]
    fn a_built_template_has_the_config_of_its_project_and_toml_comes_first() {
        let files = [("samconfig.toml", "default.global.parameters.stack_name = 'shop'"), ("samconfig.yaml", "[")];
        let config = read_from(&files, ".aws-sam/build/template.yaml", "default").unwrap().unwrap();
        assert_eq!(config.stack_name.as_deref(), Some("shop"));
        assert_eq!(read_from(&files, "other/template.yaml", "default").unwrap(), None);
    }

    #[test]
    fn a_mistake_is_named_without_quoting_a_value() {
        let looping = [("a.yaml", "- file://a.yaml")];
        for (outcome, why) in [
            (deploying_with("parameter_overrides = \"A=secret", &[]).map(drop), "samconfig.toml: line 3"),
            (deploying_with("parameter_overrides = 'secret'", &[]).map(drop), "expected NAME=VALUE"),
            (deploying_with("parameter_overrides = 'file://a.yaml'", &looping).map(drop), "includes itself"),
            (deploying_with("parameter_overrides = 'file://a.yaml'", &[]).map(drop), "cannot read"),
            (read_from(&[("samconfig.toml", "")], "template.yaml", "live").map(drop), "no environment live"),
            (read_from(&[], "template.yaml", "live").map(drop), "no environment live"),
        ] {
            let error = format!("{:#}", outcome.unwrap_err());
            assert!(error.contains(why) && !error.contains("secret"), "{error}");
        }
    }
}
