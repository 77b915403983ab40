//! A function's role: what it may do, and giving it a queue.

use auth::{ServicePrincipal, identities::Kind, name_in_arn};
use aws_protocol::Reply;
use lambda::definitions::{FunctionName, Target};
use maud::{Markup, html};
use policy::{Policy, items};
use serde_json::Value;

use super::function as frame;
use crate::{
    Context, PageError, Result, links,
    permissions::{self, QueueAccess},
    view::empty,
};

pub fn show(ctx: &Context<'_>, target: &Target) -> Result<Reply> {
    let services = ctx.services;
    let arn = &target.version.config.role;
    let link = links::function(&target.name, "role");
    let name = name_in_arn(arn);
    let exists = services.access.role(arn).is_some();
    let role = exists
        .then(|| services.get::<iam::Iam>().identity(&ctx.caller, "GetRolePolicy", Kind::Role, name))
        .transpose()?;
    let attached = exists
        .then(|| services.get::<iam::Iam>().attached(&ctx.caller, Kind::Role, name))
        .transpose()?
        .unwrap_or_default();
    let queues = super::queue::in_region(ctx, &target.name.region)?;
    let principal = ServicePrincipal::of_function(target.name.with(None).arn(&services.node.account));
    let form = html! {
        h3 { "Grant a queue" }
        (ctx.select(("queue", "Queue", ""), "", queues.iter().map(|queue| (queue.name().into(), queue.name().into()))))
        (ctx.select(("use", "The function may", ""), "", [("send", "Send to it"), ("consume", "Receive and delete from it")].map(|(value, label)| (value.into(), label.into()))))
        @if !exists { p.muted { "This creates the role, with the queues of the function's triggers too. From then on, every function with this role is held to its policies." } }
        div { button.primary { "Grant" } }
    };
    let content = html! {
        div.columns {
            section #role {
                div.heading { h2 { (name) } p.muted { code { (arn) } } }
                @match &role {
                    None if services.access.is_dev() => (empty("This role does not exist", html! { p { "So under --dev the function may do anything. On AWS it would be refused." } })),
                    None => (empty("This role does not exist", html! { p { "So the function may call nothing." } })),
                    Some(role) => {
                        @if !services.access.trusts(role, &principal) { p.notice.bad { "Its trust policy does not let lambda.amazonaws.com assume it, so the function may call nothing." } }
                        @if role.inline.is_empty() && attached.is_empty() { (empty("It has no policies", html! { p { "The function may use only what a queue's or a topic's own policy opens to it." } })) }
                        @for (name, policy) in &role.inline {
                            article.card.finding { h3 { (name) } (statements(policy)) (ctx.button(&link, "remove", "Remove", &[("policy", name)])) }
                        }
                        @for policy in &attached {
                            article.card.finding { h3 { (policy.name) " " span.tag { "managed" } } @if ctx.caller.may("iam:GetPolicyVersion", &policy.arn(&services.node.account)) { (statements(policy.in_force())) } }
                        }
                    }
                }
            }
            @if !queues.is_empty() { section { div.card { (ctx.form(&link, "grant", form)) } } }
        }
    };
    Ok(frame::page(ctx, target, "Role", content))
}

fn statements(policy: &Policy) -> Markup {
    let listed = |statement: &Value, name: &str| {
        let except = items(&statement[format!("Not{name}")]);
        html! {
            @if !except.is_empty() { "all but " }
            @for (n, item) in items(&statement[name]).iter().chain(except).enumerate() { @if n > 0 { ", " } code { (item.as_str().unwrap_or_default()) } }
        }
    };
    html! {
        @for it in policy.statements() {
            p {
                b { @if it["Effect"] == "Deny" { "Denies " } @else { "Allows " } }
                (listed(it, "Action")) " on " (listed(it, "Resource"))
                @if let Some(condition) = it.get("Condition") { " if " code { (condition) } }
            }
        }
    }
}

pub async fn act(ctx: &Context<'_>, function: &FunctionName) -> Result<Option<String>> {
    let services = ctx.services;
    let caller = &ctx.caller;
    let fields = &ctx.fields;
    let target = services.get::<lambda::Lambda>().read(caller, "lambda:GetFunction", function)?;
    let arn = &target.version.config.role;
    let name = name_in_arn(&target.version.config.role);
    match fields.text("action") {
        "grant" => {
            let queue = super::queue_name(&function.region, fields.text("queue"))?;
            if services.access.role(arn).is_none() {
                let mappings = services.get::<lambda::Lambda>().list_mappings(caller, Some(&function.region))?;
                permissions::create_role(ctx, name).await?;
                for queue in
                    mappings.iter().filter(|it| it.function.name == function.name).filter_map(|it| it.source.queue())
                {
                    permissions::allow_queue(ctx, name, queue, QueueAccess::Consume).await?;
                }
            }
            permissions::allow_queue(
                ctx,
                name,
                &queue,
                if fields.text("use") == "consume" { QueueAccess::Consume } else { QueueAccess::Send },
            )
            .await?;
        }
        "remove" => services.get::<iam::Iam>().delete_inline(caller, Kind::Role, name, fields.text("policy")).await?,
        _ => return Err(PageError::no_page()),
    }
    Ok(links::done(links::function(function, "role"), "saved"))
}
