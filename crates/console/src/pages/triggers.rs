//! A function's event source mappings.

use aws_protocol::validated;
use lambda::{
    definitions::{BATCH_SIZE, FunctionName},
    model::{CreateEventSourceMappingRequest, FunctionResponseType, UpdateEventSourceMappingRequest},
};
use maud::{Markup, html};
use queue::QueueName;

use crate::{Context, PageError, Result, links, permissions};

const REPORTS: [FunctionResponseType; 1] = [FunctionResponseType::ReportBatchItemFailures];

pub fn section(ctx: &Context, function: &FunctionName) -> Result<Markup> {
    let link = links::function(function, "");
    let mut mappings = ctx.services.get::<lambda::Lambda>().list_mappings(&ctx.caller, Some(&function.region))?;
    mappings.retain(|mapping| mapping.function.name == function.name);
    let mut queues = super::queue::in_region(ctx, &function.region)?;
    queues.retain(|queue| mappings.iter().all(|mapping| mapping.source.queue() != Some(queue)));
    let add = html! {
        div.pair {
            (ctx.select(("queue", "Queue", "The function's role is given permission to consume it."), "", queues.iter().map(|queue| (queue.name().into(), queue.name().into()))))
            (ctx.number(("batch_size", "Batch size", "Over 10, a batch is gathered for up to a second."), 10, BATCH_SIZE.into_inner()))
        }
        (ctx.checkbox(("reports", "The handler returns batchItemFailures", "Then only the messages that it lists are retried."), true))
        div { button.primary { "Add trigger" } }
    };
    Ok(html! {
        @for mapping in &mappings {
            @let button = |action, label| ctx.button(&link, action, label, &[("mapping", &mapping.id.to_string())]);
            @let missing_permission = ctx.services.get::<lambda::Lambda>().missing_permission(&mapping.function, &mapping.source);
            div.card.split.warn[!mapping.enabled || missing_permission.is_some()] {
                div {
                    h3 { @if let Some(queue) = mapping.source.queue() { a href=(links::queue(queue, "")) { (queue.name()) } } @else { "From " (mapping.source) } @if !mapping.enabled { " " span.flag { "Paused" } } }
                    p.muted {
                        "Batches of up to " (mapping.batch_size) " · "
                        @if mapping.reports_item_failures { "retries the messages that the handler lists" } @else { "retries whole batches" }
                        @if !mapping.filters.is_empty() { " · filtered" }
                    }
                    @if let Some(why) = &missing_permission { p.error { "Stopped. " (why) ". " a href=(links::function(function, "role")) { "Open the role" } } }
                }
                div.toolbar {
                    @if !mapping.reports_item_failures { (button("report", "Honour batchItemFailures")) }
                    @if mapping.enabled { (button("pause", "Pause")) } @else { (button("resume", "Resume")) (button("remove", "Remove")) }
                }
            }
        }
        @if !queues.is_empty() {
            details.card open[mappings.is_empty() || ctx.refused("add")] { summary { "Add a trigger" } (ctx.form(&link, "add", add)) }
        } @else if mappings.is_empty() {
            p.muted { "No queue feeds this function. " a href=(links::page("new-queue")) { "Create one" } " first." }
        }
    })
}

pub async fn add(
    ctx: &Context<'_>,
    function: &FunctionName,
    queue: &QueueName,
    batch_size: i64,
    reports: bool,
) -> Result<()> {
    let mapping = validated(CreateEventSourceMappingRequest {
        event_source_arn: Some(queue.arn(&ctx.services.node.account)),
        function_name: function.name.clone(),
        batch_size: Some(batch_size),
        maximum_batching_window_in_seconds: Some(i64::from(batch_size > 10)),
        function_response_types: reports.then(|| REPORTS.into()),
        ..Default::default()
    })?;
    permissions::allow_consuming(ctx, function, queue).await?;
    Ok(ctx
        .services
        .get::<lambda::Lambda>()
        .create_mapping(&ctx.caller, &function.region, cluster::new_id(), mapping)
        .await
        .map(drop)?)
}

pub async fn act(ctx: &Context<'_>, function: &FunctionName) -> Result<Option<String>> {
    let functions = ctx.services.get::<lambda::Lambda>();
    let fields = &ctx.fields;
    let id = ctx.fields.text("mapping");
    let update = async |enabled, function_response_types| {
        let input =
            UpdateEventSourceMappingRequest { uuid: id.into(), enabled, function_response_types, ..Default::default() };
        functions.update_mapping(&ctx.caller, input).await.map(drop)
    };
    match fields.text("action") {
        "add" => {
            let queue = super::queue_name(&function.region, fields.text("queue"))?;
            add(ctx, function, &queue, fields.parsed("batch_size")?.unwrap_or(10), fields.get("reports").is_some())
                .await?;
        }
        "pause" => update(Some(false), None).await?,
        "resume" => update(Some(true), None).await?,
        "report" => update(None, Some(REPORTS.into())).await?,
        "remove" => drop(functions.delete_mapping(&ctx.caller, id).await?),
        _ => return Err(PageError::no_page()),
    }
    Ok(Some(links::function(function, "")))
}
