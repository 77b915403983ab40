//! The names of parameters, the paths above them, and the selectors and labels of their versions.

use std::fmt;

use base::{Account, Arn, Error, Name, Result, checks::is_word};
use serde::{Deserialize, Serialize};

/// These are AWS's limits (PutParameter and LabelParameterVersion references).
const MAX_ARN_CHARS: usize = 1011;
const MAX_LEVELS: usize = 15;
const MAX_LABEL_CHARS: usize = 100;

const NAME_RULE: &str = "Parameter name: can't be prefixed with \"aws\" or \"ssm\" (case-insensitive). If formed as a \
                         path, it can consist of sub-paths divided by slash symbol; each sub-path can be formed as a \
                         mix of letters, numbers and the following 3 symbols .-_";

/// A name as it was written. `mode` and `/mode` are one parameter, as they have one ARN.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParameterName(Name);

impl ParameterName {
    pub fn parse(region: &str, text: &str) -> Result<Self> {
        let name = Self(Name::new(region, text.trim_matches(' ')));
        if !are_levels(name.levels()) {
            Err(Error::invalid(NAME_RULE))
        } else if name.levels().contains('/') && !name.0.name.starts_with('/') {
            Err(Error::invalid("Parameter name must be a fully qualified name.").with_hint("Begin it with a slash."))
        } else {
            Ok(name)
        }
    }

    /// Takes an ARN too, whatever its account and region.
    pub fn parse_name_or_arn(region: &str, text: &str) -> Result<Self> {
        let Some(arn) = Arn::parse(text) else { return Self::parse(region, text) };
        match arn.resource.strip_prefix("parameter") {
            Some(name) if arn.service == "ssm" && base::is_region(arn.region) && name.starts_with('/') => {
                Self::parse(arn.region, name)
            }
            _ => Err(Error::invalid(format!("{text} is not the ARN of a parameter."))),
        }
    }

    /// A name that can be asked for may still be one that no parameter can be given.
    pub fn check_for_creation(&self, account: &Account) -> Result<()> {
        if is_reserved(self.levels()) {
            Err(Error::invalid(NAME_RULE))
        } else if self.levels().split('/').count() > MAX_LEVELS {
            let why = format!("A parameter name can have at most {MAX_LEVELS} levels.");
            Err(crate::api::model::errors::HIERARCHY_LEVEL_LIMIT_EXCEEDED_EXCEPTION.error(why))
        } else if self.arn(account).len() > MAX_ARN_CHARS {
            Err(Error::invalid(format!("A parameter name can have at most {MAX_ARN_CHARS} characters, as an ARN.")))
        } else {
            Ok(())
        }
    }

    pub fn region(&self) -> &str {
        &self.0.region
    }

    /// Returns the name without its leading slash.
    pub fn levels(&self) -> &str {
        self.0.name.strip_prefix('/').unwrap_or(&self.0.name)
    }

    pub fn key(&self) -> String {
        Name::new(self.region(), self.levels()).key()
    }

    pub fn arn(&self, account: &Account) -> String {
        account.arn("ssm", self.region(), format_args!("parameter/{}", self.levels()))
    }

    pub fn not_found(&self) -> Error {
        Error::NotFound(format!("Parameter {self} not found."))
    }
}

impl fmt::Display for ParameterName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.name)
    }
}

fn are_levels(text: &str) -> bool {
    text.split('/').all(|level| is_word(level, "_.-", usize::MAX))
}

/// AWS keeps the names and labels that start so for itself.
pub fn is_reserved(text: &str) -> bool {
    text.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("aws") || start.eq_ignore_ascii_case("ssm"))
}

pub fn is_label(text: &str) -> bool {
    is_word(text, "_.-", MAX_LABEL_CHARS) && !is_reserved(text) && !text.starts_with(|it: char| it.is_ascii_digit())
}

/// Splits a name or an ARN from the version or the label that may follow it.
pub fn split_selector(text: &str) -> (&str, Option<&str>) {
    /// A parameter's ARN has this many colons of its own.
    const COLONS_IN_ARN: usize = 5;
    let text = text.trim_matches(' ');
    let colon = text.match_indices(':').nth(if Arn::parse(text).is_some() { COLONS_IN_ARN } else { 0 });
    colon.map_or((text, None), |(at, _)| (&text[..at], Some(&text[at + 1..])))
}

/// A place in the hierarchy, which holds the parameters one level below it or all below it.
pub struct Path {
    pub written: String,
    /// The levels of the names below it start with this.
    pub prefix: String,
    is_recursive: bool,
}

impl Path {
    pub fn parse(text: &str, is_recursive: bool) -> Result<Self> {
        let written = text.trim_matches(' ');
        let prefix = match written.strip_prefix('/').map(|rest| (rest, rest.strip_suffix('/').unwrap_or(rest))) {
            Some(("", _)) => String::new(),
            Some((_, levels)) if are_levels(levels) => format!("{levels}/"),
            _ => {
                let rule =
                    "A path must begin with a slash, and have only letters, numbers and .-_ between its slashes.";
                return Err(Error::invalid(rule));
            }
        };
        Ok(Self { written: written.into(), prefix, is_recursive })
    }

    pub fn holds(&self, name: &ParameterName) -> bool {
        name.levels().strip_prefix(&self.prefix).is_some_and(|rest| self.is_recursive || !rest.contains('/'))
    }
}
