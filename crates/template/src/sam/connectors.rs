//! A connector becomes the policy or the permission with which its source reaches its destination.
//! <https://docs.aws.amazon.com/serverless-application-model/latest/developerguide/reference-sam-connector.html>

use serde_json::{Value, json};

use super::events::{permission, queue_policy};
use crate::{Resource, as_list};

const CONNECTOR: &str = "AWS::Serverless::Connector";

const BUCKET: &str = "AWS::S3::Bucket";
const BUS: &str = "AWS::Events::EventBus";
const FUNCTION: &str = "AWS::Lambda::Function";
const PLACE_INDEX: &str = "AWS::Location::PlaceIndex";
const QUEUE: &str = "AWS::SQS::Queue";
const RULE: &str = "AWS::Events::Rule";
const STATE_MACHINE: &str = "AWS::StepFunctions::StateMachine";
const TABLE: &str = "AWS::DynamoDB::Table";
const TOPIC: &str = "AWS::SNS::Topic";

/// Returns the connectors under a resource's `Connectors`, as resources of their own.
pub fn embedded(source: &Resource) -> Vec<Resource> {
    let connectors = source.attributes.get("Connectors").and_then(Value::as_object).into_iter().flatten();
    let standalone = |(name, entry): (&String, &Value)| {
        let mut connector = source.child(name, CONNECTOR, entry["Properties"].clone());
        connector.pointer += &format!("/Connectors/{name}");
        connector.set("Source", json!({ "Id": source.id }));
        connector
    };
    connectors.map(standalone).collect()
}

/// Expands a connector. Any other resource stays. So does a connector whose source doesn't run here, which is then left
/// out.
pub fn expand(resource: &Resource, all: &[Resource]) -> Vec<Resource> {
    if resource.kind != CONNECTOR {
        return vec![without_waiting_for_connectors(resource, all)];
    }
    let property = |name| resource.properties.get(name).unwrap_or_default();
    let made = Vec::from_iter(as_list(property("Destination")).iter().enumerate().map(|(number, destination)| {
        let mut made = grant(resource, &End::new(property("Source"), all)?, &End::new(destination, all)?)?;
        if property("Destination").is_array() {
            made.id += &format!("Destination{number}");
        }
        Some(made)
    }));
    let rest = (made.is_empty() || made.iter().any(Option::is_none)).then(|| resource.clone());
    let rest = rest.map(|connector| without_waiting_for_connectors(&connector, all));
    made.into_iter().flatten().chain(rest).collect()
}

/// A connector's id is gone once it is expanded, and a deploy puts permissions before what needs them anyway.
fn without_waiting_for_connectors(resource: &Resource, all: &[Resource]) -> Resource {
    let mut resource = resource.clone();
    if let Some(ids) = resource.attributes.get_mut("DependsOn") {
        let is_connector = |id: &Value| all.iter().any(|other| other.kind == CONNECTOR && *id == other.id);
        *ids = as_list(ids).iter().filter(|id| !is_connector(id)).cloned().collect();
    }
    resource
}

/// A source or a destination, which a connector gives by its `Id`, or by its `Type` and what is needed of it.
struct End<'a> {
    kind: &'a str,
    written: &'a Value,
    resource: Option<&'a Resource>,
}

impl<'a> End<'a> {
    fn new(written: &'a Value, all: &'a [Resource]) -> Option<Self> {
        let resource = all.iter().find(|it| written["Id"] == it.id);
        let kind = match resource.map(|it| it.kind.as_str()).or(written["Type"].as_str())? {
            super::FUNCTION => FUNCTION,
            "AWS::Serverless::SimpleTable" => TABLE,
            "AWS::Serverless::StateMachine" => STATE_MACHINE,
            plain => plain,
        };
        Some(Self { kind, written, resource })
    }

    fn value(&self, name: &str, of_resource: impl Fn(&Resource) -> Value) -> Option<Value> {
        self.resource.map(of_resource).or_else(|| self.written.get(name).cloned())
    }

    fn arn(&self) -> Option<Value> {
        self.value("Arn", if [TOPIC, STATE_MACHINE].contains(&self.kind) { Resource::reference } else { Resource::arn })
    }

    /// Returns the name of its role. A rule has a role for each target, so that depends on the `other` end.
    fn role(&self, other: &Self) -> Option<Value> {
        let Some(resource) = self.resource else { return self.written.get("RoleName").cloned() };
        let is_other = |arn: &Value| {
            other.resource.map_or(*arn == other.written["Arn"], |other| logical_id(arn) == Some(&other.id))
        };
        let arn = match self.kind {
            RULE => &as_list(resource.properties.get("Targets")?).iter().find(|it| is_other(&it["Arn"]))?["RoleArn"],
            _ => resource.properties.get("Role")?,
        };
        arn.get("Fn::GetAtt").and(logical_id(arn)).map(|id| json!({ "Ref": id }))
    }
}

/// Returns the id in a `Ref` or a `Fn::GetAtt`.
fn logical_id(value: &Value) -> Option<&str> {
    as_list(value.get("Fn::GetAtt").or(value.get("Ref"))?).first()?.as_str()?.split('.').next()
}

fn grant(connector: &Resource, source: &End, destination: &End) -> Option<Resource> {
    let service = match source.kind {
        BUCKET => "s3.amazonaws.com",
        TOPIC => "sns.amazonaws.com",
        _ => "events.amazonaws.com",
    };
    match (source.kind, destination.kind) {
        (FUNCTION, _) => role_policy(connector, source.role(destination)?, access_of_function(destination)?),
        (QUEUE, FUNCTION) => {
            let access = Access::new("sqs", "ReceiveMessage GetQueueAttributes", "DeleteMessage", source.arn()?);
            role_policy(connector, destination.role(source)?, vec![access])
        }
        (TABLE, FUNCTION) => {
            let read = "DescribeStream GetRecords GetShardIterator ListStreams";
            let access = Access::new("dynamodb", read, "", below(&source.arn()?, "stream/*"));
            role_policy(connector, destination.role(source)?, vec![access])
        }
        (RULE, BUS | STATE_MACHINE) => {
            let (service, write) =
                if destination.kind == BUS { ("events", "PutEvents") } else { ("states", "StartExecution") };
            role_policy(connector, source.role(destination)?, vec![Access::new(service, "", write, destination.arn()?)])
        }
        (TOPIC | RULE, QUEUE) => {
            let url = destination.value("QueueUrl", Resource::reference)?;
            Some(queue_policy(connector, service, source.arn()?, destination.arn()?, url))
        }
        (TOPIC | RULE | BUCKET, FUNCTION) => {
            let owner = connector.child("WriteLambda", "", Value::Null);
            let mut permission = permission(&owner, &destination.arn()?, service, source.arn()?);
            if source.kind == BUCKET {
                permission.set("SourceAccount", json!({ "Ref": "AWS::AccountId" }));
            }
            Some(permission)
        }
        (RULE, TOPIC) => {
            let topic = destination.arn()?;
            let statement = json!({
                "Effect": "Allow", "Principal": { "Service": service }, "Action": "sns:Publish", "Resource": topic,
                "Condition": { "ArnEquals": { "aws:SourceArn": source.arn()? } },
            });
            let properties = json!({ "Topics": [topic], "PolicyDocument": { "Statement": [statement] } });
            Some(connector.child("TopicPolicy", "AWS::SNS::TopicPolicy", properties))
        }
        _ => None,
    }
}

/// The actions of one service that `Read` and `Write` allow on some resources.
struct Access {
    service: &'static str,
    read: &'static str,
    write: &'static str,
    resources: Value,
}

impl Access {
    fn new(service: &'static str, read: &'static str, write: &'static str, resources: Value) -> Self {
        Self { service, read, write, resources }
    }
}

fn below(arn: &Value, path: &str) -> Value {
    json!({ "Fn::Join": ["/", [arn, path]] })
}

fn access_of_function(destination: &End) -> Option<Vec<Access>> {
    let arn = destination.arn()?;
    Some(match destination.kind {
        BUS => vec![Access::new("events", "", "PutEvents", arn)],
        FUNCTION => vec![Access::new("lambda", "", "InvokeAsync InvokeFunction", arn)],
        TOPIC => vec![Access::new("sns", "", "Publish", arn)],
        QUEUE => {
            let write = "DeleteMessage SendMessage ChangeMessageVisibility PurgeQueue";
            vec![Access::new("sqs", "ReceiveMessage GetQueueAttributes", write, arn)]
        }
        BUCKET => {
            let read = "GetObject GetObjectAcl GetObjectLegalHold GetObjectRetention GetObjectTorrent GetObjectVersion \
                        GetObjectVersionAcl GetObjectVersionForReplication GetObjectVersionTorrent ListBucket \
                        ListBucketMultipartUploads ListBucketVersions ListMultipartUploadParts";
            let write = "AbortMultipartUpload DeleteObject DeleteObjectVersion PutObject PutObjectLegalHold \
                         PutObjectRetention RestoreObject";
            vec![Access::new("s3", read, write, json!([arn, below(&arn, "*")]))]
        }
        TABLE => {
            let read = "GetItem Query Scan BatchGetItem ConditionCheckItem PartiQLSelect";
            let write = "PutItem UpdateItem DeleteItem BatchWriteItem PartiQLDelete PartiQLInsert PartiQLUpdate";
            vec![Access::new("dynamodb", read, write, json!([arn, below(&arn, "index/*")]))]
        }
        PLACE_INDEX => {
            let read = "DescribePlaceIndex GetPlace SearchPlaceIndexForPosition SearchPlaceIndexForSuggestions \
                        SearchPlaceIndexForText";
            vec![Access::new("geo", read, "", arn)]
        }
        STATE_MACHINE => {
            let name = destination.value("Name", |it| json!({ "Fn::GetAtt": [it.id, "Name"] }))?;
            let executions = "arn:aws:states:${AWS::Region}:${AWS::AccountId}:execution:${Name}:*";
            let read = "DescribeExecution DescribeStateMachineForExecution GetExecutionHistory";
            vec![
                Access::new("states", "DescribeStateMachine ListExecutions", "StartExecution StartSyncExecution", arn),
                Access::new("states", read, "StopExecution", json!({ "Fn::Sub": [executions, { "Name": name }] })),
            ]
        }
        _ => return None,
    })
}

fn role_policy(connector: &Resource, role: Value, access: Vec<Access>) -> Option<Resource> {
    let wanted = as_list(connector.properties.get("Permissions")?);
    let statement = |Access { service, read, write, resources }| {
        let actions = [("Read", read), ("Write", write)].into_iter().filter(|(name, _)| wanted.contains(&json!(name)));
        let actions = actions.flat_map(|(_, actions)| actions.split_whitespace());
        let actions = Vec::from_iter(actions.map(|action| format!("{service}:{action}")));
        (!actions.is_empty()).then(|| json!({ "Effect": "Allow", "Action": actions, "Resource": resources }))
    };
    let statements = access.into_iter().map(statement).collect::<Option<Vec<_>>>()?;
    let properties = json!({ "PolicyDocument": { "Statement": statements }, "Roles": [role] });
    Some(connector.child("Policy", "AWS::IAM::ManagedPolicy", properties))
}
