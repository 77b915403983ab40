//! These are the AWS-managed policies that queue applications name, each cut down to the services that yukue has.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use base::Timestamp;
use policy::{Kind, Policy};
use serde_json::json;

use super::Managed;

const WRITE_LOGS: &str = "logs:CreateLogGroup logs:CreateLogStream logs:PutLogEvents";
const READ_ROLES: &str = "iam:GetPolicy iam:GetPolicyVersion iam:GetRole iam:GetRolePolicy iam:ListAttachedRolePolicies \
                          iam:ListRolePolicies iam:ListRoles";
const READ_METRICS: &str = "cloudwatch:GetMetricData cloudwatch:ListMetrics logs:DescribeLogGroups";
const READ_LOGS: &str = "logs:DescribeLogStreams logs:GetLogEvents logs:FilterLogEvents";
const WRITE_TRACES: &str = "xray:PutTraceSegments xray:PutTelemetryRecords";

/// Each entry has a policy's path and name, and the actions that it allows on every resource.
const POLICIES: [(&str, &[&str]); 21] = [
    ("/AdministratorAccess", &["*"]),
    ("/AmazonS3FullAccess", &["s3:*"]),
    ("/AmazonS3ReadOnlyAccess", &["s3:Get* s3:List* s3:Describe*"]),
    ("/AmazonSNSFullAccess", &["sns:*"]),
    ("/AmazonSQSFullAccess", &["sqs:*"]),
    (
        "/AmazonSQSReadOnlyAccess",
        &[
            "sqs:GetQueueAttributes sqs:GetQueueUrl sqs:ListDeadLetterSourceQueues sqs:ListQueues sqs:ListMessageMoveTasks sqs:ListQueueTags",
        ],
    ),
    ("/AmazonSSMFullAccess", &["ssm:*"]),
    ("/AmazonSSMReadOnlyAccess", &["ssm:Describe* ssm:Get* ssm:List*"]),
    ("/AWSLambdaExecute", &["logs:* s3:GetObject s3:PutObject"]),
    ("/AWSLambda_FullAccess", &["lambda:*", READ_METRICS, READ_ROLES]),
    ("/AWSLambda_ReadOnlyAccess", &["lambda:Get* lambda:List*", READ_METRICS, READ_ROLES]),
    ("/AWSXRayDaemonWriteAccess", &[WRITE_TRACES]),
    ("/AWSXrayWriteOnlyAccess", &[WRITE_TRACES]),
    ("/CloudWatchLambdaInsightsExecutionRolePolicy", &[WRITE_LOGS]),
    ("/CloudWatchLogsFullAccess", &["logs:*"]),
    (
        "/CloudWatchReadOnlyAccess",
        &[
            "cloudwatch:Describe* cloudwatch:Get* cloudwatch:List* logs:Describe* logs:Get* logs:List* logs:FilterLogEvents sns:Get* sns:List*",
        ],
    ),
    ("/SecretsManagerReadWrite", &["secretsmanager:*"]),
    ("/service-role/AWSLambdaBasicExecutionRole", &[WRITE_LOGS]),
    ("/service-role/AWSLambdaRole", &["lambda:InvokeFunction"]),
    (
        "/service-role/AWSLambdaSQSQueueExecutionRole",
        &["sqs:ReceiveMessage sqs:DeleteMessage sqs:GetQueueAttributes", WRITE_LOGS],
    ),
    ("/service-role/AWSLambdaVPCAccessExecutionRole", &[WRITE_LOGS]),
];

/// Returns the policies by name.
pub fn all() -> &'static BTreeMap<String, Arc<Managed>> {
    static ALL: LazyLock<BTreeMap<String, Arc<Managed>>> =
        LazyLock::new(|| POLICIES.into_iter().map(managed).map(|it| (it.name.clone(), it.into())).collect());
    &ALL
}

fn managed((full_name, actions): (&str, &[&str])) -> Managed {
    let allow = |actions: &[&str], resource| json!({ "Effect": "Allow", "Action": Vec::from_iter(actions.iter().flat_map(|it| it.split(' '))), "Resource": resource });
    let (path, name) = full_name.split_at(full_name.rfind('/').map_or(0, |at| at + 1));
    let mut statements = vec![allow(actions, "*")];
    if name.starts_with("AWSLambda_") {
        statements.push(allow(&[READ_LOGS], "arn:aws:logs:*:*:log-group:/aws/lambda/*"));
    }
    if name == "AWSLambda_FullAccess" {
        let mut pass_role = allow(&["iam:PassRole"], "*");
        pass_role["Condition"] = json!({ "StringEquals": { "iam:PassedToService": "lambda.amazonaws.com" } });
        statements.push(pass_role);
    }
    let policy =
        Policy::parse(&json!({ "Version": "2012-10-17", "Statement": statements }).to_string(), Kind::Identity);
    Managed {
        name: name.into(),
        path: path.into(),
        id: format!("YKPA{}", name.to_ascii_uppercase()),
        is_by_aws: true,
        description: None,
        created_at: Timestamp(0),
        tags: BTreeMap::new(),
        versions: [(1, (policy.expect("these are valid"), Timestamp(0)))].into(),
        default_version: 1,
        last_version: 1,
    }
}
