//! Permissions that the console adds on a user's behalf. It acts with that user's own permissions.

use auth::ServicePrincipal;
use broker::Broker;
use delivery::{Address, Destination};
use iam::{CreateRoleRequest, PutRolePolicyRequest};
use lambda::definitions::FunctionName;
use queue::QueueName;
use serde_json::{Value, json};

use crate::{Context, Result};

#[derive(Clone, Copy)]
pub enum QueueAccess {
    Send,
    Consume,
}

fn document(statements: Value) -> String {
    json!({ "Version": "2012-10-17", "Statement": statements }).to_string()
}

/// Creates an execution role for functions, with no permissions yet.
pub async fn create_role(ctx: &Context<'_>, name: &str) -> Result<()> {
    let trust =
        json!([{ "Effect": "Allow", "Principal": { "Service": "lambda.amazonaws.com" }, "Action": "sts:AssumeRole" }]);
    let request = aws_protocol::validated(CreateRoleRequest {
        role_name: name.into(),
        assume_role_policy_document: document(trust),
        ..CreateRoleRequest::default()
    })?;
    Ok(ctx.services.get::<iam::Iam>().create_role(&ctx.caller, request).await.map(drop)?)
}

/// Lets a role use a queue, in an inline policy of its own.
pub async fn allow_queue(ctx: &Context<'_>, role: &str, queue: &QueueName, purpose: QueueAccess) -> Result<()> {
    let (verb, actions) = match purpose {
        QueueAccess::Send => ("send-to", vec!["sqs:SendMessage", "sqs:GetQueueAttributes"]),
        QueueAccess::Consume => ("consume", [&Broker::CONSUMING[..], &["sqs:ChangeMessageVisibility"]].concat()),
    };
    let actions = [actions, vec!["sqs:GetQueueUrl"]].concat();
    let policy =
        document(json!([{ "Effect": "Allow", "Action": actions, "Resource": queue.arn(&ctx.services.node.account) }]));
    let request = aws_protocol::validated(PutRolePolicyRequest {
        role_name: role.into(),
        policy_name: format!("{verb}-{}@{}", queue.name(), queue.region()),
        policy_document: policy,
    })?;
    Ok(ctx.services.get::<iam::Iam>().put_role_policy(&ctx.caller, request).await?)
}

/// Lets a function's role consume a queue, unless it already may.
pub async fn allow_consuming(ctx: &Context<'_>, function: &FunctionName, queue: &QueueName) -> Result<()> {
    let functions = ctx.services.get::<lambda::Lambda>();
    if functions.missing_permission(function, &lambda::definitions::Source::Queue(queue.clone())).is_none() {
        return Ok(());
    }
    let target = functions.read(&ctx.caller, "lambda:GetFunction", function)?;
    allow_queue(ctx, auth::name_in_arn(&target.version.config.role), queue, QueueAccess::Consume).await
}

/// Adds to a queue's or a function's policy that a service may deliver for `source_arn`, unless it already may.
pub async fn allow_delivery(
    ctx: &Context<'_>,
    service: &'static str,
    source_arn: String,
    to: &Destination,
) -> Result<()> {
    let services = ctx.services;
    let caller = &ctx.caller;
    let id = format!("console-{}", cluster::new_id().simple());
    match to {
        _ if services.get::<delivery::Engine>().may_deliver(
            &services.access.service(ServicePrincipal::new(service, source_arn.clone())),
            &Address::Local(to.clone()),
        ) => {}
        Destination::Queue(queue) => {
            let old = services.broker.describe(caller, queue).await?.0.settings.policy.map(|old| caller.view_of(&old));
            let new = json!({
                "Sid": id, "Effect": "Allow", "Principal": { "Service": service }, "Action": "sqs:SendMessage",
                "Resource": queue.arn(&services.node.account), "Condition": { "ArnEquals": { "aws:SourceArn": source_arn } },
            });
            let statements = old.iter().flat_map(|old| old.statements()).cloned().chain([new]).collect();
            services.broker.set_attributes(caller, queue, &[("Policy".into(), document(statements))].into()).await?;
        }
        Destination::Function(function) => {
            let input = aws_protocol::validated(lambda::model::AddPermissionRequest {
                function_name: function.name.clone(),
                statement_id: id,
                action: "lambda:InvokeFunction".into(),
                principal: service.into(),
                source_arn: Some(source_arn),
                ..Default::default()
            })?;
            services.get::<lambda::Lambda>().add_permission(caller, function, input).await?;
        }
        Destination::Topic(topic) => {
            return Err(crate::PageError::bad(format!(
                "The policy of topic {} must allow {service} to publish.",
                topic.name
            )));
        }
        other => return Err(crate::PageError::bad(format!("A policy must allow {service} {}.", other.action()))),
    }
    Ok(())
}
