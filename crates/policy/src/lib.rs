//! The IAM policy language, for identities, queues, topics, functions and roles' trust alike. No I/O.
//!
//! A [`Policy`] exists only if every part of it that could apply here can be evaluated. So nothing unknown is ever
//! passed over. See <https://docs.aws.amazon.com/IAM/latest/UserGuide/reference_policies_elements.html>.

mod condition;
mod json;
mod key;
mod pattern;
mod principal;
mod statement;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use json::{items, read};
pub use key::Key;
use statement::Statement;

/// Starts the refusal of a variable or a condition key that AWS would take.
pub const CANNOT_EVALUATE: &str = "yukue cannot evaluate";

pub type Document = Map<String, Value>;

/// What a policy is attached to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A user or a role. Its statements name resources, and no principal.
    Identity,
    /// A queue, a topic or a function. Its statements name principals.
    Resource,
    /// Who may assume a role. Its statements name principals, and no resource.
    Trust,
}

/// Of several, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    #[default]
    Silent,
    /// The account is allowed, which leaves it to the principal's own policies.
    Delegated,
    Allow,
    Deny,
}

pub struct Request<'a> {
    /// In lower case.
    action: String,
    resource: &'a str,
    facts: &'a dyn Fn(Key) -> Option<String>,
}

impl<'a> Request<'a> {
    pub fn new(action: &str, resource: &'a str, facts: &'a dyn Fn(Key) -> Option<String>) -> Self {
        Self { action: action.to_ascii_lowercase(), resource, facts }
    }

    fn fact(&self, key: Key) -> Option<String> {
        (self.facts)(key)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Document", into = "Document")]
pub struct Policy(Arc<(Document, Vec<Statement>)>);

/// The error is a sentence without its full stop.
type Parsed<T> = Result<T, String>;

impl Policy {
    pub fn parse(text: &str, kind: Kind) -> Parsed<Self> {
        Self::new(read(text)?, kind)
    }

    pub fn new(document: Document, kind: Kind) -> Parsed<Self> {
        let policy = Self::try_from(document)?;
        policy.0.1.iter().try_for_each(|statement| statement.check_fits(kind)).map(|()| policy.clone())
    }

    pub fn document(&self) -> &Document {
        &self.0.0
    }

    /// As they were written.
    pub fn statements(&self) -> &[Value] {
        self.document().get("Statement").map_or(&[], items)
    }

    pub fn judge(&self, request: &Request) -> Verdict {
        self.0.1.iter().map(|statement| statement.judge(request)).max().unwrap_or_default()
    }
}

impl TryFrom<Document> for Policy {
    type Error = String;

    fn try_from(document: Document) -> Parsed<Self> {
        json::only(&document, &["Version", "Id", "Statement"])?;
        let has_variables = match document.get("Version").map(Value::as_str) {
            Some(Some("2012-10-17")) => true,
            Some(Some("2008-10-17")) | None => false,
            Some(_) => return Err("The Version must be 2012-10-17 or 2008-10-17".into()),
        };
        document.get("Id").map_or(Ok(()), |id| json::text("Id", id).map(drop))?;
        let statements = items(document.get("Statement").ok_or("A policy needs a Statement")?).iter();
        let statements = statements.map(|it| Statement::parse(it, has_variables)).collect::<Parsed<_>>()?;
        Ok(Self((document, statements).into()))
    }
}

impl From<Policy> for Document {
    fn from(policy: Policy) -> Self {
        policy.document().clone()
    }
}

/// Whatever the order of their members.
impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.document() == other.document()
    }
}

/// Compact JSON.
impl fmt::Display for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self.document()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
