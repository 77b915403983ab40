//! Reads a policy document in a template, for a role or for a resource.

use policy::{Kind, Policy};
use serde_json::{Value, json};
use template::Properties;

use super::{StackBuilder, is_kept_elsewhere};

/// A statement that allows under a condition that we can't evaluate is left out, which only grants less.
pub fn policy_document(stack: &StackBuilder, it: &Properties, written: &Value, kind: Kind) -> template::Result<Policy> {
    let refuse = |why| it.diagnostic(format!("A policy is not valid. {why}."));
    let mut document = policy::read(&super::as_text(written)).map_err(refuse)?;
    let version = document.get("Version").cloned().unwrap_or(json!("2008-10-17"));
    if let Some(statements) = document.get_mut("Statement") {
        let is_kept = |statement: &&Value| match Policy::parse(
            &json!({ "Version": version, "Statement": statement }).to_string(),
            kind,
        ) {
            Err(why) if statement["Effect"] == "Allow" && why.contains(policy::CANNOT_EVALUATE) => {
                it.note(it.diagnostic(format!("A statement that allows is left out, as {why}.")));
                false
            }
            _ => true,
        };
        *statements = policy::items(statements)
            .iter()
            .filter(is_kept)
            .map(|statement| with_only_arns(stack, it, statement))
            .collect();
    }
    let policy = Policy::new(document, kind).map_err(refuse)?;
    let is_closed_and_plain =
        stack.services.is_some_and(|it| !it.access.is_dev() && it.address.canonical_url.starts_with("http:"));
    let demands_tls =
        |it: &Value| it["Effect"] == "Deny" && it["Condition"]["Bool"].get("aws:SecureTransport").is_some();
    // A bucket's policy takes a client on loopback for secure, and its denial tells any other what to do.
    if is_closed_and_plain && kind != Kind::Bucket && policy.statements().iter().any(demands_tls) {
        it.note(it.diagnostic(
            "It demands TLS, which this server doesn't have. So only functions and deliveries get through.",
        ));
    }
    Ok(policy)
}

/// A resource that is an ARN on AWS, but a stand-in here, becomes an ARN that nothing has.
fn with_only_arns(stack: &StackBuilder, it: &Properties, statement: &Value) -> Value {
    let is_unknown =
        |text: &str| stack.has_placeholder(text) || statement["Effect"] == "Allow" && is_kept_elsewhere(text);
    let as_arn = |resource: &Value| match resource.as_str() {
        // Such a resource is mostly a table or a secret, and leaving it out only grants less.
        Some(text) if statement["Effect"] == "Allow" && it.check_resolved(text).is_err() => {
            it.note(it.diagnostic(format!("The resource {text} of a statement that allows is left out.")));
            json!("arn:aws:left-out:::unresolved")
        }
        Some(text) if !text.starts_with("arn:") && is_unknown(text) => json!(format!("arn:aws:left-out:::{text}")),
        _ => resource.clone(),
    };
    let mut statement = statement.clone();
    match statement.get_mut("Resource") {
        Some(Value::Array(resources)) => resources.iter_mut().for_each(|resource| *resource = as_arn(resource)),
        Some(resource) => *resource = as_arn(resource),
        None => {}
    }
    statement
}
