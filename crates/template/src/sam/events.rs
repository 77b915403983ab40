//! Expands a serverless function's `Events`.

use serde_json::{Value, json};

use super::function::role;
use crate::{Resource, Result, Template, as_list, coerce, intrinsics::as_call};

const BUCKET_EVENT: &str = "AWS::Serverless::S3Event";

/// Returns the resources that one event stands for. `target` is the ARN of the function, or of its alias.
pub fn expand(
    template: &Template,
    function: &Resource,
    target: &Value,
    name: &str,
    event: &Value,
) -> Result<Vec<Resource>> {
    let mut resource = function.child(name, "", event["Properties"].clone());
    resource.pointer += &format!("/Properties/Events/{name}");
    let mut others = match event["Type"].as_str() {
        Some(kind @ ("SQS" | "Kinesis" | "DynamoDB")) => {
            resource.rename(if kind == "SQS" { "Queue" } else { "Stream" }, "EventSourceArn");
            resource.set("FunctionName", target.clone());
            resource.kind = "AWS::Lambda::EventSourceMapping".into();
            Vec::new()
        }
        Some("SNS") => subscription(&mut resource, target),
        Some("S3") => return Ok(bucket_event(resource, target)),
        Some("Schedule") => rule(&mut resource, target),
        Some("EventBridgeRule" | "CloudWatchEvent") => pattern_rule(&mut resource, target),
        Some("ScheduleV2") => schedule(&mut resource, target),
        Some(other) => {
            resource.kind = format!("AWS::Serverless::{other}Event");
            // SAM makes nothing with the event's own id for these, so another resource may have it.
            if ["AlexaSkill", "Api", "Cognito", "HttpApi"].contains(&other) {
                resource.id += "Permission";
            }
            resource.set("Function", target.clone());
            Vec::new()
        }
        None => return Err(template.about(&resource, format!("The event {name} needs a Type."))),
    };
    others.push(resource);
    Ok(others)
}

pub fn permission(source: &Resource, target: &Value, service: &str, source_arn: Value) -> Resource {
    let properties = json!({ "Action": "lambda:InvokeFunction", "FunctionName": target, "Principal": service, "SourceArn": source_arn });
    source.child("Permission", "AWS::Lambda::Permission", properties)
}

/// Returns the permission, and the event itself, which [`join_buckets`] then moves into its bucket.
///
/// As with SAM, the permission names no bucket, so that nothing but the bucket gains a reference.
fn bucket_event(mut event: Resource, target: &Value) -> Vec<Resource> {
    let mut permission = permission(&event, target, "s3.amazonaws.com", Value::Null);
    permission.set("SourceAccount", json!({ "Ref": "AWS::AccountId" }));
    event.kind = BUCKET_EVENT.into();
    event.set("Function", target.clone());
    vec![permission, event]
}

/// Adds each function's `S3` events to the notifications of their buckets.
pub fn join_buckets(template: &Template, all: &mut Vec<Resource>) -> Result<()> {
    for mut event in Vec::from_iter(all.extract_if(.., |it| it.is_generated && it.kind == BUCKET_EVENT)) {
        let refuse = |event: &Resource, why| template.about(event, why);
        let (named, names) = (event.take("Bucket"), event.take("Events"));
        let bucket = all.iter_mut().find(|it| it.kind == "AWS::S3::Bucket" && named["Ref"] == it.id);
        let bucket =
            bucket.ok_or_else(|| refuse(&event, "Its Bucket must be the Ref of a bucket in this template."))?;
        let list = function_notifications(bucket)
            .ok_or_else(|| refuse(&event, "Its bucket's LambdaConfigurations must be a plain list."))?;
        if names.is_null() {
            return Err(refuse(&event, "It needs the property Events."));
        }
        let (function, filter) = (event.take("Function"), event.take("Filter"));
        list.extend(as_list(&names).iter().map(|name| {
            let entry = json!({ "Function": function, "Event": name, "Filter": filter });
            match event.attributes.get("Condition") {
                Some(condition) => json!({ "Fn::If": [condition, entry, { "Ref": "AWS::NoValue" }] }),
                None => entry,
            }
        }));
    }
    Ok(())
}

fn function_notifications(bucket: &mut Resource) -> Option<&mut Vec<Value>> {
    let configuration = bucket.properties.entry("NotificationConfiguration").or_insert(json!({}));
    if as_call(configuration).is_some() {
        return None;
    }
    configuration.as_object_mut()?.entry("LambdaConfigurations").or_insert(json!([])).as_array_mut()
}

fn new_queue(source: &Resource) -> Resource {
    source.child("Queue", "AWS::SQS::Queue", Value::Null)
}

/// Returns the policy that lets a service send to a new queue, and the queue.
fn queue_with_policy(source: &Resource, queue: Resource, service: &str, source_arn: Value) -> [Resource; 2] {
    [queue_policy(source, service, source_arn, queue.arn(), queue.reference()), queue]
}

/// Returns a queue policy that lets a service send on behalf of `source_arn`.
pub fn queue_policy(source: &Resource, service: &str, source_arn: Value, queue_arn: Value, queue: Value) -> Resource {
    let statement = json!({
        "Effect": "Allow", "Principal": { "Service": service }, "Action": "sqs:SendMessage", "Resource": queue_arn,
        "Condition": { "ArnEquals": { "aws:SourceArn": source_arn } },
    });
    source.child(
        "QueuePolicy",
        "AWS::SQS::QueuePolicy",
        json!({ "Queues": [queue], "PolicyDocument": { "Statement": [statement] } }),
    )
}

fn subscription(resource: &mut Resource, target: &Value) -> Vec<Resource> {
    const SNS: &str = "sns.amazonaws.com";
    let topic = resource.take("Topic");
    let sqs_subscription = resource.take("SqsSubscription");
    let (protocol, endpoint, others) = if sqs_subscription.is_object() || coerce(&sqs_subscription).unwrap_or(false) {
        let (queue, mut others) = match sqs_subscription.get("QueueArn") {
            Some(arn) => (
                arn.clone(),
                vec![queue_policy(resource, SNS, topic.clone(), arn.clone(), sqs_subscription["QueueUrl"].clone())],
            ),
            None => {
                let [policy, queue] = queue_with_policy(resource, new_queue(resource), SNS, topic.clone());
                (queue.arn(), vec![policy, queue])
            }
        };
        let mapping = json!({ "EventSourceArn": queue, "FunctionName": target, "BatchSize": sqs_subscription["BatchSize"], "Enabled": sqs_subscription["Enabled"] });
        others.push(resource.child("EventSourceMapping", "AWS::Lambda::EventSourceMapping", mapping));
        ("sqs", queue, others)
    } else {
        ("lambda", target.clone(), vec![permission(resource, target, SNS, topic.clone())])
    };
    resource.kind = "AWS::SNS::Subscription".into();
    [("TopicArn", topic), ("Protocol", json!(protocol)), ("Endpoint", endpoint)]
        .into_iter()
        .for_each(|(name, value)| resource.set(name, value));
    others
}

/// Returns the target of a rule or a schedule, and its dead-letter queue if that is still to be made.
fn scheduled_target(resource: &mut Resource, function: &Value) -> (Value, Option<Resource>) {
    let dead_letters = resource.take("DeadLetterConfig");
    let queue = (dead_letters["Type"] == "SQS").then(|| match dead_letters["QueueLogicalId"].as_str() {
        Some(id) => Resource { id: id.into(), ..new_queue(resource) },
        None => new_queue(resource),
    });
    let dead_letters = queue.as_ref().map_or(dead_letters, |queue| json!({ "Arn": queue.arn() }));
    (
        json!({ "Arn": function, "Input": resource.take("Input"), "RetryPolicy": resource.take("RetryPolicy"), "DeadLetterConfig": dead_letters }),
        queue,
    )
}

fn rule(resource: &mut Resource, function: &Value) -> Vec<Resource> {
    const EVENTS: &str = "events.amazonaws.com";
    let (mut target, queue) = scheduled_target(resource, function);
    target["Id"] = json!(format!("{:.52}LambdaTarget", resource.id));
    resource.kind = "AWS::Events::Rule".into();
    resource.take("RuleName");
    resource.rename("Schedule", "ScheduleExpression");
    resource.set("Targets", json!([target]));
    let queue = queue.map(|queue| queue_with_policy(resource, queue, EVENTS, resource.arn()));
    queue.into_iter().flatten().chain([permission(resource, function, EVENTS, resource.arn())]).collect()
}

fn pattern_rule(resource: &mut Resource, function: &Value) -> Vec<Resource> {
    let id = resource.take("Target")["Id"].clone();
    let settings = [
        ("Id", id),
        ("InputPath", resource.take("InputPath")),
        ("InputTransformer", resource.take("InputTransformer")),
    ];
    resource.rename("Pattern", "EventPattern");
    resource.rename("RuleName", "Name");
    let others = rule(resource, function);
    for (name, value) in settings.into_iter().filter(|(_, value)| !value.is_null()) {
        resource.properties["Targets"][0][name] = value;
    }
    others
}

fn schedule(resource: &mut Resource, function: &Value) -> Vec<Resource> {
    let (mut target, queue) = scheduled_target(resource, function);
    let given_role = resource.take("RoleArn");
    let role =
        role(resource, "scheduler.amazonaws.com", vec![json!({ "Arn": function }), target["DeadLetterConfig"].clone()]);
    let role = given_role.is_null().then_some(role);
    target["RoleArn"] = role.as_ref().map_or(given_role, Resource::arn);
    resource.kind = "AWS::Scheduler::Schedule".into();
    resource.take("OmitName");
    resource.set("Target", target);
    resource.properties.entry("FlexibleTimeWindow").or_insert(json!({ "Mode": "OFF" }));
    role.into_iter().chain(queue).collect()
}
