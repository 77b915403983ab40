//! A template, with all else that a deploy is given.

use std::collections::BTreeMap;

use base::Tags;
use serde::{Deserialize, Serialize};
use service::resource::PackedCode;

/// Every refusal of `yukue deploy` to lose messages ends with this.
pub const DROP_MESSAGES: &str = "pass --drop-messages";
/// While this tag of a stack is `true`, its deploys and its deletion may lose messages.
pub const DROP_MESSAGES_TAG: &str = "yukue:drop-messages";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// Messages name the template by this. It is empty for one that came by the API.
    pub file: String,
    /// This is the file's whole path, if the stack has its name from its folder. Another project's may be named alike.
    pub named_after: Option<String>,
    pub text: String,
    pub parameters: BTreeMap<String, String>,
    /// These stand in for the exports of stacks that are not here.
    pub imports: BTreeMap<String, String>,
    /// Without any, the stack keeps those that it has.
    pub tags: Option<Tags>,
    pub code: PackedCode,
    /// These are the texts for `AWS::Include` by their locations, or why they can't be read.
    pub includes: BTreeMap<String, Result<String, String>>,
    /// These are the templates of nested stacks, by their URLs or the keys of their [`template::LocalFile`]s.
    pub nested: BTreeMap<String, Result<Source, String>>,
}

impl Source {
    /// Returns the digests of its zips, and of those of its nested stacks.
    pub(crate) fn all_code(&self) -> Vec<&String> {
        self.code.values().flatten().chain(self.nested.values().flatten().flat_map(Self::all_code)).collect()
    }
}
