//! The permissions that SAM gives a role: those of its policy templates, and those to deliver to its targets.
//! <https://docs.aws.amazon.com/serverless-application-model/latest/developerguide/serverless-policy-template-list.html>

use serde_json::{Value, json};
use service::resource::{StackBuilder, as_text};
use template::{Properties, Result, as_list};

const S3_READ: &str = "s3:GetObject s3:ListBucket s3:GetBucketLocation s3:GetLifecycleConfiguration";
const S3_WRITE: &str = "s3:PutObject s3:PutLifecycleConfiguration";
const SSM_READ: &str = "ssm:GetParameter ssm:GetParameters ssm:GetParametersByPath";

/// Returns a policy template's actions, its parameter's name, and its resources.
///
/// In the resources, `{}` stands for the parameter's value, and `@` for the region and the account.
fn template(name: &str) -> Option<(Vec<&'static str>, &'static str, &'static str)> {
    let queue = "arn:aws:sqs:@:{}";
    let topic = "arn:aws:sns:@:{}";
    let bucket = "arn:aws:s3:::{} arn:aws:s3:::{}/*";
    Some(match name {
        "SQSSendMessagePolicy" => (vec!["sqs:SendMessage*"], "QueueName", queue),
        "SQSPollerPolicy" => (
            vec!["sqs:ChangeMessageVisibility* sqs:DeleteMessage* sqs:GetQueueAttributes sqs:ReceiveMessage"],
            "QueueName",
            queue,
        ),
        "SNSPublishMessagePolicy" => (vec!["sns:Publish"], "TopicName", topic),
        "SNSCrudPolicy" => (
            vec!["sns:ListSubscriptionsByTopic sns:CreateTopic sns:SetTopicAttributes sns:Subscribe sns:Publish"],
            "TopicName",
            "arn:aws:sns:@:{}*",
        ),
        "LambdaInvokePolicy" => (vec!["lambda:InvokeFunction"], "FunctionName", "arn:aws:lambda:@:function:{}*"),
        "S3ReadPolicy" => (vec![S3_READ], "BucketName", bucket),
        "S3WritePolicy" => (vec![S3_WRITE], "BucketName", bucket),
        "S3CrudPolicy" | "S3FullAccessPolicy" => (vec![S3_READ, S3_WRITE, "s3:DeleteObject"], "BucketName", bucket),
        "FilterLogEventsPolicy" => {
            (vec!["logs:FilterLogEvents"], "LogGroupName", "arn:aws:logs:@:log-group:{}:log-stream:*")
        }
        "SSMParameterReadPolicy" => (vec![SSM_READ], "ParameterName", "arn:aws:ssm:@:parameter/{}"),
        "SSMParameterWithSlashPrefixReadPolicy" => (vec![SSM_READ], "ParameterName", "arn:aws:ssm:@:parameter{}"),
        "AWSSecretsManagerGetSecretValuePolicy" => (vec!["secretsmanager:GetSecretValue"], "SecretArn", "{}"),
        "CloudWatchDashboardPolicy" => (vec!["cloudwatch:ListMetrics"], "", "*"),
        "CloudWatchPutMetricPolicy" => (vec!["cloudwatch:PutMetricData"], "", "*"),
        "CloudWatchDescribeAlarmHistoryPolicy" => (vec!["cloudwatch:DescribeAlarmHistory"], "", "*"),
        _ => return None,
    })
}

fn allowing(actions: Vec<&str>, resources: Vec<String>) -> Value {
    let actions = Vec::from_iter(actions.iter().flat_map(|words| words.split(' ')));
    json!({ "Statement": [{ "Effect": "Allow", "Action": actions, "Resource": resources }] })
}

/// A role's inline policies with their names, and the ARNs of its managed policies.
type Policies = (Vec<(String, Value)>, Vec<String>);

pub fn policies(stack: &StackBuilder, it: &Properties) -> Result<Policies> {
    let mut inline = Vec::new();
    let mut managed = Vec::new();
    let place = format!("{}:{}", stack.region(), stack.account());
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
            (_, Some((name, parameters))) => match template(name) {
                Some((_, parameter, _)) if !parameter.is_empty() && parameters.get(parameter).is_none() => {
                    return Err(it.diagnostic_on("Policies", format!("{name} needs a {parameter}.")));
                }
                Some((actions, parameter, resources)) => {
                    let resources = resources
                        .split(' ')
                        .map(|resource| resource.replace('@', &place).replace("{}", &as_text(&parameters[parameter])));
                    inline.push((policy_name, allowing(actions, resources.collect())));
                }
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
    let arns = Vec::from_iter(arns.filter(|arn| arn.starts_with("arn:")).map(String::from));
    if !arns.is_empty() {
        inline.push(("Deliveries".into(), allowing(vec!["sqs:SendMessage sns:Publish lambda:InvokeFunction"], arns)));
    }
    Ok((inline, managed))
}
