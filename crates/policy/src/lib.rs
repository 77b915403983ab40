//! This crate evaluates the IAM policy language, for identities, queues, topics, functions and roles' trust alike. It
//! does no I/O.
//!
//! A [`Policy`] exists only if every part of it that could apply here can be evaluated. So nothing unknown is ever
//! ignored. See <https://docs.aws.amazon.com/IAM/latest/UserGuide/reference_policies_elements.html>.

mod condition;
mod json;
mod key;
mod pattern;
mod principal;
pub mod shorthand;
mod statement;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use json::{items, read};
pub use key::Key;
use statement::Statement;

/// This text starts the refusal of a variable or a condition key that AWS would take.
pub const CANNOT_EVALUATE: &str = "yukue cannot evaluate";

/// This stands for a value that may be any. A condition on it holds in a `Deny`, and never in an `Allow`.
pub const ANY_VALUE: &str = "\0any";

/// A stored policy has its generation in this member. A client cannot write it.
const GENERATION: &str = "yukue:Generation";

pub type Document = Map<String, Value>;

/// This says what a policy is attached to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The policy is a user's or a role's. Its statements name resources, and no principal.
    Identity,
    /// The policy is a queue's, a topic's or a function's. Its statements name principals.
    Resource,
    /// The policy is a bucket's. Its statements name principals and resources.
    Bucket,
    /// The policy says who may assume a role. Its statements name principals, and no resource.
    Trust,
}

/// Of several decisions, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    #[default]
    ImplicitDeny,
    /// The account is allowed, which leaves it to the principal's own policies.
    Delegated,
    Allow,
    Deny,
}

pub struct Request<'a> {
    /// The action is in lower case.
    action: String,
    resource: &'a str,
    context: &'a dyn Fn(Key) -> Option<String>,
    /// These values come before those of `context`, and a key can have several.
    listed: &'a [(Key, &'a str)],
    /// This is the caller's generation. A policy of an earlier generation grants nothing to its ARN.
    generation: u64,
    stands_for_any: bool,
}

impl<'a> Request<'a> {
    pub fn new(action: &str, resource: &'a str, context: &'a dyn Fn(Key) -> Option<String>) -> Self {
        Self {
            action: action.to_ascii_lowercase(),
            resource,
            context,
            listed: &[],
            generation: 0,
            stands_for_any: false,
        }
    }

    pub fn with_values(self, listed: &'a [(Key, &'a str)]) -> Self {
        Self { listed, ..self }
    }

    pub fn of_generation(self, generation: u64) -> Self {
        Self { generation, ..self }
    }

    /// Lets a final `*` in the action and in the resource stand for any text. An `Allow` must then cover all that they can be,
    /// and a `Deny` holds if it covers any.
    pub fn standing_for_any(self, stands_for_any: bool) -> Self {
        Self { stands_for_any, ..self }
    }

    fn context_value(&self, key: Key) -> Option<String> {
        self.context_values(key).into_iter().next()
    }

    fn context_values(&self, key: Key) -> Vec<String> {
        let listed = Vec::from_iter(self.listed.iter().filter(|it| it.0 == key).map(|it| it.1.into()));
        if listed.is_empty() { Vec::from_iter((self.context)(key)) } else { listed }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Document", into = "Document")]
pub struct Policy {
    parsed: Arc<(Document, Vec<Statement>)>,
    /// This many users and roles had been deleted when the policy was set. That tells which identity of a name it
    /// means.
    generation: u64,
}

/// The error is a sentence without its full stop.
type Parsed<T> = Result<T, String>;

impl Policy {
    pub fn parse(text: &str, kind: Kind) -> Parsed<Self> {
        Self::new(read(text)?, kind)
    }

    pub fn new(document: Document, kind: Kind) -> Parsed<Self> {
        let policy = Self::of_any_kind(document, Statement::parse)?;
        policy.parsed.1.iter().try_for_each(|statement| statement.check_fits(kind)).map(|()| policy.clone())
    }

    pub fn document(&self) -> &Document {
        &self.parsed.0
    }

    /// Returns the statements as they were written.
    pub fn statements(&self) -> &[Value] {
        self.document().get("Statement").map_or(&[], items)
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn of_generation(self, generation: u64) -> Self {
        Self { generation, ..self }
    }

    /// Lets `replace` put another name in the place of each `AWS` principal of each `Allow`.
    pub fn replacing_grantees(&self, replace: impl Fn(&str) -> Option<String>) -> Self {
        let mut document = self.document().clone();
        let statements = document.get_mut("Statement").into_iter().flat_map(json::items_mut);
        let grantees =
            statements.filter(|it| it["Effect"] == "Allow").filter_map(|it| it.pointer_mut("/Principal/AWS"));
        for grantee in grantees.flat_map(json::items_mut) {
            if let Some(name) = grantee.as_str().and_then(&replace) {
                *grantee = name.into();
            }
        }
        Self::of_any_kind(document, Statement::parse_stored)
            .map_or_else(|_| self.clone(), |new| new.of_generation(self.generation))
    }

    /// Returns the ARNs of the users, roles and sessions that the policy grants anything to.
    pub fn grantees(&self) -> impl Iterator<Item = &str> {
        self.parsed.1.iter().flat_map(Statement::grantees)
    }

    pub fn has_condition_on(&self, key: Key) -> bool {
        self.parsed.1.iter().any(|statement| statement.has_condition_on(key))
    }

    pub fn evaluate(&self, request: &Request) -> Decision {
        self.parsed.1.iter().map(|statement| statement.evaluate(request, self.generation)).max().unwrap_or_default()
    }

    /// Returns whether a `Deny` holds for the `aws:TokenIssueTime` of `old`, and not for that of `new`.
    pub fn revokes(&self, old: &Request, new: &Request) -> bool {
        self.parsed.1.iter().any(|statement| statement.revokes(old, new))
    }

    fn of_any_kind(document: Document, parse: fn(&Value, bool) -> Parsed<Statement>) -> Parsed<Self> {
        json::only(&document, &["Version", "Id", "Statement"])?;
        let has_variables = match document.get("Version").map(Value::as_str) {
            Some(Some("2012-10-17")) => true,
            Some(Some("2008-10-17")) | None => false,
            Some(_) => return Err("The Version must be 2012-10-17 or 2008-10-17".into()),
        };
        document.get("Id").map_or(Ok(()), |id| json::text("Id", id).map(drop))?;
        let statements = items(document.get("Statement").ok_or("A policy needs a Statement")?).iter();
        let statements = statements.map(|it| parse(it, has_variables)).collect::<Parsed<_>>()?;
        Ok(Self { parsed: (document, statements).into(), generation: 0 })
    }
}

/// Reads the stored form.
impl TryFrom<Document> for Policy {
    type Error = String;

    fn try_from(mut document: Document) -> Parsed<Self> {
        let generation = document.shift_remove(GENERATION).map_or(Some(0), |number| number.as_u64());
        let policy = Self::of_any_kind(document, Statement::parse_stored)?;
        Ok(policy.of_generation(generation.ok_or("The generation must be a number")?))
    }
}

impl From<Policy> for Document {
    fn from(policy: Policy) -> Self {
        let mut document = policy.document().clone();
        document.extend((policy.generation > 0).then(|| (GENERATION.into(), policy.generation.into())));
        document
    }
}

/// Two policies are equal whatever the order of their members.
impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.document() == other.document() && self.generation == other.generation
    }
}

/// This writes the policy as compact JSON.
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
