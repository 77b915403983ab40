//! The patterns by which rules, mappings and subscriptions filter messages, in the language of EventBridge. Its
//! [`JsonPath`]s and [input templates](fill_template) are here too.
//!
//! A new pattern must pass [`check_rule_pattern`], [`check_mapping_patterns`] or [`check_filter_policy`].
//! [`Filter::stored`] makes a filter of it later, and applies none of the limits, so a pattern that was stored before a
//! limit came keeps working. An [`Index`] finds the filters that match among many.

mod filter;
mod index;
mod input_template;
mod json_body;
mod json_path;
mod json_text;
mod limits;
mod parser;

use base::{Error, Result};

pub use filter::Filter;
pub use index::Index;
pub use input_template::{fill_template, placeholders};
pub use json_body::JsonBody;
pub use json_path::JsonPath;
pub use json_text::{compact, plain_text};
use parser::Parser;

impl Filter {
    /// Returns a filter that passes what any of the patterns matches, or `None` if one of them has no meaning.
    pub fn stored(patterns: &[impl AsRef<str>]) -> Option<Self> {
        let parsed = patterns.iter().map(|text| Parser::Stored.parse(text.as_ref()).ok());
        parsed.collect::<Option<_>>().map(Self::Any)
    }
}

/// Checks the patterns that are given to an event source mapping.
pub fn check_mapping_patterns(patterns: &[impl AsRef<str>]) -> Result<()> {
    patterns.iter().try_for_each(|text| Parser::Mapping.parse(text.as_ref()).map(drop)).map_err(|fault| {
        Error::invalid("Invalid filter pattern definition.").with_hint(format!("{}.", fault.trim_end_matches('.')))
    })
}

/// Checks the pattern that is given to a rule. The error is AWS's text for the fault.
pub fn check_rule_pattern(pattern: &str) -> Result<(), String> {
    match Parser::Mapping.parse(pattern)? {
        Filter::All(members) if members.is_empty() => Err("Empty objects are not allowed".into()),
        _ => Ok(()),
    }
}

/// Checks the filter policy that is given to an SNS subscription. The error is AWS's text for the fault.
pub fn check_filter_policy(policy: &str) -> Result<(), String> {
    limits::check_policy_size(&Parser::FilterPolicy.parse(policy)?)
}
