//! What the evaluation of a template gets from outside, and what it returns.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Diagnostic, Output, Properties, Result, intrinsics::NOT_EXPORTED};

/// The facts about a stack that its template's values depend on.
#[derive(Clone, Default)]
pub struct StackContext {
    pub stack: String,
    pub stack_id: String,
    pub region: String,
    pub account: String,
    pub parameters: BTreeMap<String, String>,
    /// Every resource that takes tags gets these too.
    pub tags: BTreeMap<String, String>,
    pub notification_arns: Vec<String>,
    /// Without a server, an export that is not found may well exist.
    pub has_all_exports: bool,
    /// If this is set, a value that Parameter Store or Secrets Manager lacks stays its path or its reference, with a note.
    pub allows_unresolved: bool,
}

impl StackContext {
    /// Tells whether a refusal is only for an import that can't be looked up, because there is no server.
    pub fn is_unknown_import(&self, refusal: &Diagnostic) -> bool {
        !self.has_all_exports && refusal.text.starts_with(NOT_EXPORTED)
    }
}

/// The evaluation asks this for all that is not in the template.
pub trait Environment {
    /// It is called once for each resource whose condition holds.
    fn build(&self, properties: &Properties) -> Result<ReturnValues>;

    /// Returns the text of a file for `AWS::Include`, or why it can't be read.
    fn include(&self, location: &str) -> Result<String, String>;

    fn import(&self, _export: &str) -> Option<String> {
        None
    }

    /// Returns a text that has been joined, with this server's addresses in the place of those that AWS would give.
    fn with_local_addresses(&self, text: String) -> String {
        text
    }

    /// It is told what a function has made of a text, which is secret if the text is.
    fn derive(&self, _text: &str, _results: &[&str]) {}

    /// Takes the two parts of `{{resolve:service:key}}`.
    fn look_up(&self, _service: &str, _key: &str) -> Lookup {
        Lookup::Missing
    }
}

pub enum Lookup {
    Found(String),
    Missing,
    /// This deploy has yet to create or change the value.
    Pending,
    Refused(String),
}

/// What `Ref` and `Fn::GetAtt` return for a resource.
#[derive(Clone, Default)]
pub struct ReturnValues {
    pub reference: String,
    pub attributes: Vec<(String, Value)>,
    /// Any other attribute gets the first of these if it is an ARN, and else the second.
    pub placeholders: Option<[String; 2]>,
    pub is_left_out: bool,
    /// The resource refers to one that is left out, directly or through others.
    pub touches_left_out: bool,
    /// The values are known only once the resource has been deployed. Until then, whatever uses them is deferred.
    pub is_pending: bool,
}

#[derive(Default)]
pub struct Evaluation {
    pub resources: Vec<ResourceSummary>,
    /// This lacks the outputs that are pending.
    pub outputs: Vec<Output>,
    pub imports: BTreeSet<String>,
    /// They are sorted by line.
    pub notes: Vec<Diagnostic>,
    /// The template must be evaluated again once what is known has been deployed.
    pub has_pending: bool,
}

/// One of a template's resources, whether it runs here or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceSummary {
    pub logical_id: String,
    pub kind: String,
    /// This is its `Ref`.
    pub reference: String,
    /// These are digests of its properties' values, by which a change set tells what has changed.
    pub properties: BTreeMap<String, String>,
    /// These are the digests of its `Metadata` and its policies.
    pub attributes: BTreeMap<String, String>,
    pub is_left_out: bool,
    /// It needs a value that is pending, so it has not been built.
    pub is_deferred: bool,
}
