//! The permissions that SAM gives a role: those of its policy templates, and those to deliver to its targets.
//! <https://docs.aws.amazon.com/serverless-application-model/latest/developerguide/serverless-policy-template-list.html>

use policy::shorthand;
use serde_json::{Value, json};
use service::resource::{StackBuilder, as_text};
use template::{Properties, Result, as_list};

const TEMPLATES: &str = include_str!("sam_policies.txt");

/// Splits a word of a policy template around the name of its first parameter.
fn first_parameter(word: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = word.split_once('{')?;
    rest.split_once('}').map(|(name, after)| (before, name, after))
}

/// Puts the region, the account and the parameters' values into a word of a policy template.
fn filled(word: &str, place: &str, parameters: &Value) -> Vec<String> {
    match first_parameter(word) {
        None => vec![word.replace('@', place)],
        // A parameter that is a whole ARN can be a list of them.
        Some(("", name, "")) => as_list(&parameters[name]).iter().map(as_text).collect(),
        Some((before, name, after)) => {
            vec![before.replace('@', place) + &as_text(&parameters[name]) + &filled(after, place, parameters).concat()]
        }
    }
}

/// Returns the policy that a template stands for, or `None` if SAM has no such template.
fn from_template(stack: &StackBuilder, it: &Properties, name: &str, parameters: &Value) -> Result<Option<Value>> {
    let Some((_, words)) = shorthand::entries(TEMPLATES).find(|(known, _)| *known == name) else { return Ok(None) };
    let in_word = |word| std::iter::successors(first_parameter(word), |(.., after)| first_parameter(after));
    if let Some((_, missing, _)) = words.iter().copied().flat_map(in_word).find(|it| parameters.get(it.1).is_none()) {
        return Err(it.diagnostic_on("Policies", format!("{name} needs a {missing}.")));
    }
    let place = format!("{}:{}", stack.region(), stack.account());
    Ok(Some(json!({ "Statement": shorthand::statements(&words, |word| filled(word, &place, parameters)) })))
}

/// A role's inline policies with their names, and the ARNs of its managed policies.
type Policies = (Vec<(String, Value)>, Vec<String>);

pub fn policies(stack: &StackBuilder, it: &Properties) -> Result<Policies> {
    let mut inline = Vec::new();
    let mut managed = Vec::new();
    for (number, entry) in as_list(&it.get_if_generated("PolicyShorthand")?.unwrap_or_default()).iter().enumerate() {
        let policy_name = format!("{}Policy{number}", it.resource.id);
        match (entry, entry.as_object().and_then(|members| members.iter().next())) {
            (Value::String(arn), _) if arn.starts_with("arn:") => managed.push(arn.clone()),
            (Value::String(name), _) => {
                let known = ["/", "/service-role/"].map(|path| format!("arn:aws:iam::aws:policy{path}{name}"));
                managed.push(
                    known.iter().find(|arn| auth::identities::of_aws(arn).is_some()).unwrap_or(&known[0]).clone(),
                );
            }
            _ if entry.get("Statement").is_some() => inline.push((policy_name, entry.clone())),
            (_, Some((name, parameters))) => match from_template(stack, it, name, parameters)? {
                Some(policy) => inline.push((policy_name, policy)),
                None => it.note(it.diagnostic_on("Policies", format!("The policy template {name} is left out."))),
            },
            _ => {
                return Err(it.diagnostic_on(
                    "Policies",
                    "Each of the Policies must be a name, an ARN, a policy or a policy template.",
                ));
            }
        }
    }
    let outlets: Vec<Value> = it.get_if_generated("Outlets")?.unwrap_or_default();
    let arns = outlets
        .iter()
        .filter_map(|outlet| ["TargetArn", "Destination", "Arn"].iter().find_map(|name| outlet[name].as_str()));
    let is_bucket = |arn: &str| arn.starts_with("arn:aws:s3:");
    let arns = arns.filter(|arn| arn.starts_with("arn:"));
    let arns = Vec::from_iter(arns.map(|arn| if is_bucket(arn) { format!("{arn}/*") } else { arn.into() }));
    if !arns.is_empty() {
        let mut actions = vec!["sqs:SendMessage", "sns:Publish", "lambda:InvokeFunction"];
        actions.extend(arns.iter().any(|arn| arn.contains(":event-bus/")).then_some("events:PutEvents"));
        actions.extend(arns.iter().any(|arn| is_bucket(arn)).then_some("s3:PutObject"));
        let statement = json!({ "Effect": "Allow", "Action": actions, "Resource": arns });
        inline.push(("Deliveries".into(), json!({ "Statement": [statement] })));
    }
    Ok((inline, managed))
}
