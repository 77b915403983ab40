//! The resource policy of a function or a layer, as `AddPermission` builds it.

use base::{Account, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::model::{AddPermissionRequest, errors};

const MAX_BYTES: usize = 20_480;

/// A resource policy. It has at least one statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub revision: Uuid,
    pub document: policy::Policy,
}

impl Policy {
    fn of(statements: Vec<Value>, generation: u64) -> Result<Self> {
        let text = json!({ "Version": "2012-10-17", "Id": "default", "Statement": statements }).to_string();
        if text.len() > MAX_BYTES {
            return Err(errors::POLICY_LENGTH_EXCEEDED_EXCEPTION
                .error(format!("The final policy size ({}) is bigger than the limit ({MAX_BYTES}).", text.len())));
        }
        let document = policy::Policy::parse(&text, policy::Kind::Resource).map_err(|why| Error::invalid(why + "."))?;
        Ok(Self { revision: cluster::new_id(), document: document.of_generation(generation) })
    }

    /// Returns the policy of `statements` with a new one at its end.
    ///
    /// All of it gets `generation`, so the old statements must show deleted principals by their ids.
    pub fn adding(
        mut statements: Vec<Value>,
        generation: u64,
        input: AddPermissionRequest,
        resource: &str,
    ) -> Result<Self> {
        let AddPermissionRequest {
            statement_id: id,
            action,
            principal,
            source_arn,
            source_account,
            principal_org_id,
            function_url_auth_type: auth_type,
            invoked_via_function_url: via_url,
            ..
        } = input;
        if statements.iter().any(|statement| statement["Sid"] == id) {
            return Err(Error::Conflict(format!(
                "The statement id ({id}) provided already exists. Please provide a new statement id, or remove the existing statement."
            )));
        }
        if auth_type.is_some() && action != "lambda:InvokeFunctionUrl" {
            return Err(Error::invalid("FunctionUrlAuthType is only supported for lambda:InvokeFunctionUrl action"));
        }
        let principal = match principal.as_str() {
            "*" => json!("*"),
            id if id.parse::<Account>().is_ok() => json!({ "AWS": base::root_arn(id) }),
            arn if arn.starts_with("arn:") => json!({ "AWS": arn }),
            service if service.ends_with(".amazonaws.com") => json!({ "Service": service }),
            _ => {
                return Err(Error::invalid(
                    "The provided principal was invalid. Please check the principal and try again.",
                ));
            }
        };
        let mut statement =
            json!({ "Sid": id, "Effect": "Allow", "Principal": principal, "Action": action, "Resource": resource });
        let conditions = [
            ("StringEquals", "AWS:SourceAccount", source_account),
            ("StringEquals", "aws:PrincipalOrgID", principal_org_id),
            ("StringEquals", "lambda:FunctionUrlAuthType", auth_type.map(|it| it.to_string())),
            ("Bool", "lambda:InvokedViaFunctionUrl", via_url.map(|it| it.to_string())),
            ("ArnLike", "AWS:SourceArn", source_arn),
        ];
        for (operator, key, value) in conditions {
            value.into_iter().for_each(|value| statement["Condition"][operator][key] = value.into());
        }
        statements.push(statement);
        Self::of(statements, generation)
    }

    /// Returns the policy without a statement, or `None` if that was its only one.
    pub fn removing(&self, id: &str) -> Result<Option<Self>> {
        let mut statements = self.document.statements().to_vec();
        let index = statements.iter().position(|statement| statement["Sid"] == id);
        let missing = || Error::NotFound(format!("Statement {id} is not found in resource policy."));
        statements.remove(index.ok_or_else(missing)?);
        (!statements.is_empty()).then(|| Self::of(statements, self.document.generation())).transpose()
    }
}
