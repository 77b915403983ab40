//! The `Policy` attribute, and the statements that `AddPermission` writes into it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Account, Refusal, limits::is_plain_name};

const MAX_BYTES: usize = 8192;
const MAX_STATEMENTS: usize = 20;
const MAX_PRINCIPALS: usize = 50;
const MAX_CONDITIONS: usize = 10;
const MAX_ACTIONS: usize = 7;
/// Ours. A real policy has six levels, and one that a parser only just takes could not be read back inside its record.
const MAX_DEPTH: usize = 16;

/// The actions that can be granted to another account.
const SHAREABLE: [&str; 9] = [
    "*",
    "ChangeMessageVisibility",
    "DeleteMessage",
    "GetQueueAttributes",
    "GetQueueUrl",
    "ListDeadLetterSourceQueues",
    "PurgeQueue",
    "ReceiveMessage",
    "SendMessage",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policy(Map<String, Value>);

pub struct Permission {
    pub label: String,
    pub accounts: Vec<String>,
    pub actions: Vec<String>,
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        serde_json::from_str(text).map(Self).map_err(|_| Refusal::AttributeValue("Policy".into()))?.within_limits()
    }

    pub fn text(&self) -> String {
        json!(self.0).to_string()
    }

    fn statements(&self) -> &[Value] {
        items(self.0.get("Statement").unwrap_or(&Value::Null))
    }

    fn within_limits(self) -> Result<Self, Refusal> {
        let members =
            |value: &Value, size: fn(&Value) -> usize| value.as_object().map_or(0, |map| map.values().map(size).sum());
        let principals =
            self.statements().iter().map(|statement| members(&statement["Principal"], |ids| items(ids).len()));
        let keys = |operator: &Value| operator.as_object().map_or(0, Map::len);
        let conditions = self.statements().iter().map(|statement| members(&statement["Condition"], keys));
        over_limit(self.text().len(), MAX_BYTES, "bytes")?;
        over_limit(1 + self.0.values().map(depth).max().unwrap_or(0), MAX_DEPTH, "levels")?;
        over_limit(self.statements().len(), MAX_STATEMENTS, "statements")?;
        over_limit(principals.sum(), MAX_PRINCIPALS, "principals")?;
        over_limit(conditions.max().unwrap_or(0), MAX_CONDITIONS, "conditions")?;
        Ok(self)
    }

    pub fn adding(policy: Option<&Self>, permission: Permission, queue_arn: &str) -> Result<Self, Refusal> {
        permission.check()?;
        let Permission { label, accounts, actions } = permission;
        let mut statements = policy.map(Self::statements).unwrap_or_default().to_vec();
        if statements.iter().any(|statement| statement["Sid"] == label) {
            return Err(Refusal::value("Label", label, "Already exists."));
        }
        statements.push(json!({
            "Sid": label,
            "Effect": "Allow",
            "Principal": { "AWS": one_or_many(accounts.iter().map(|id| format!("arn:aws:iam::{id}:root"))) },
            "Action": one_or_many(actions.iter().map(|action| format!("SQS:{action}"))),
            "Resource": queue_arn,
        }));
        let fresh = [("Version", "2008-10-17".into()), ("Id", format!("{queue_arn}/SQSDefaultPolicy"))];
        let fresh = || Self(fresh.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
        policy.cloned().unwrap_or_else(fresh).holding(statements).within_limits()
    }

    /// `None` once the last statement is gone.
    pub fn removing(policy: Option<&Self>, label: &str) -> Result<Option<Self>, Refusal> {
        let policy = policy.filter(|policy| policy.statements().iter().any(|statement| statement["Sid"] == label));
        let policy = policy.ok_or_else(|| Refusal::value("Label", label, "can't find label."))?;
        let kept: Vec<_> = policy.statements().iter().filter(|statement| statement["Sid"] != label).cloned().collect();
        Ok((!kept.is_empty()).then(|| policy.clone().holding(kept)))
    }

    fn holding(mut self, statements: Vec<Value>) -> Self {
        self.0.insert("Statement".into(), statements.into());
        self
    }
}

impl Permission {
    fn check(&self) -> Result<(), Refusal> {
        if !is_plain_name(&self.label) {
            return Err(Refusal::value(
                "Label",
                &self.label,
                "Must be 1 to 80 letters, digits, hyphens or underscores.",
            ));
        }
        self.accounts.first().ok_or(Refusal::Missing("AWSAccountIds"))?;
        self.actions.first().ok_or(Refusal::Missing("Actions"))?;
        over_limit(self.actions.len(), MAX_ACTIONS, "actions")?;
        if let Some(id) = self.accounts.iter().find(|id| id.parse::<Account>().is_err()) {
            return Err(Refusal::value("PrincipalId", id, "Unable to verify."));
        }
        match self.actions.iter().find(|action| !SHAREABLE.contains(&action.as_str())) {
            Some(action) => {
                Err(Refusal::value("ActionName", format!("SQS:{action}"), "Not an action that can be shared."))
            }
            None => Ok(()),
        }
    }
}

fn over_limit(found: usize, most: usize, things: &str) -> Result<(), Refusal> {
    if found > most {
        Err(Refusal::OverLimit(format!("{found} {things} were found, maximum allowed is {most}.")))
    } else {
        Ok(())
    }
}

/// Policies write a list of one without its brackets.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn one_or_many(items: impl Iterator<Item = String>) -> Value {
    <[String; 1]>::try_from(Vec::from_iter(items)).map_or_else(Value::from, |[one]| one.into())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
