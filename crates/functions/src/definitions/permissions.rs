//! A function's resource policy, as `AddPermission` builds it.

use queue::Account;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{FunctionName, Unknown, checks::is_word};
use crate::{Error, Result};

const MAX_BYTES: usize = 20_480;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub revision: Uuid,
    statements: Vec<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PermissionInput {
    statement_id: String,
    action: String,
    principal: String,
    source_arn: Option<String>,
    source_account: Option<String>,
    #[serde(rename = "PrincipalOrgID")]
    organization: Option<String>,
    pub revision_id: Option<String>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Policy {
    /// Returns the new statement.
    pub fn add(&mut self, input: PermissionInput, function: &FunctionName, account: &Account) -> Result<Value> {
        let PermissionInput {
            statement_id: id,
            action,
            principal,
            source_arn,
            source_account,
            organization,
            unknown,
            ..
        } = input;
        unknown.refuse()?;
        if !is_word(&id, "-_.", 100) {
            return Err(Error::constraint("statementId", id, "be 1 to 100 letters, digits, and - _ ."));
        }
        if action != "*" && !action.strip_prefix("lambda:").is_some_and(|name| is_word(name, "*", 100)) {
            return Err(Error::constraint("action", action, "be * or a Lambda action, such as lambda:InvokeFunction"));
        }
        if self.statements.iter().any(|statement| statement["Sid"] == id) {
            return Err(Error::Conflict(format!(
                "The statement id ({id}) provided already exists. Please provide a new statement id, or remove the existing statement."
            )));
        }
        let principal = match principal.as_str() {
            "*" => json!("*"),
            id if id.parse::<Account>().is_ok() => json!({ "AWS": format!("arn:aws:iam::{id}:root") }),
            arn if arn.starts_with("arn:") => json!({ "AWS": arn }),
            service if service.ends_with(".amazonaws.com") => json!({ "Service": service }),
            _ => {
                return Err(Error::invalid(
                    "The provided principal was invalid. Please check the principal and try again.",
                ));
            }
        };
        let mut statement = json!({ "Sid": id, "Effect": "Allow", "Principal": principal, "Action": action, "Resource": function.arn(account) });
        let conditions = [
            ("StringEquals", "AWS:SourceAccount", source_account),
            ("StringEquals", "aws:PrincipalOrgID", organization),
            ("ArnLike", "AWS:SourceArn", source_arn),
        ];
        for (operator, key, value) in conditions {
            value.into_iter().for_each(|value| statement["Condition"][operator][key] = value.into());
        }
        self.statements.push(statement.clone());
        self.revision = cluster::new_id();
        match self.text().len() {
            size if size > MAX_BYTES => {
                Err(Error::invalid(format!("The final policy size ({size}) is bigger than the limit ({MAX_BYTES}).")))
            }
            _ => Ok(statement),
        }
    }

    pub fn remove(&mut self, id: &str) -> Result<()> {
        let at = self.statements.iter().position(|statement| statement["Sid"] == id);
        self.statements
            .remove(at.ok_or_else(|| Error::NotFound(format!("Statement {id} is not found in resource policy.")))?);
        self.revision = cluster::new_id();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    pub fn text(&self) -> String {
        json!({ "Version": "2012-10-17", "Id": "default", "Statement": self.statements }).to_string()
    }
}
