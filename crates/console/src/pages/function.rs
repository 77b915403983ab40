//! A function's front page and its test call, and what all its pages share.

use aws_protocol::Reply;
use lambda::{Invocation, definitions::Target};
use logs::{Event, Query};
use maud::{Markup, html};

use super::{function_logs::events, triggers};
use crate::{
    Context, Result, links,
    view::{self, empty, indented, verbatim},
};

const INVOCATIONS: usize = 25;
const RESULT_CHARS: usize = 100_000;
const SAMPLE_EVENT: &str = r#"{"Records": [{"messageId": "059f36b4-87a3-44ab-83d2-661975830a7d", "body": "{\"order\": 1, \"item\": \"tea\"}"}]}"#;

pub fn page(ctx: &Context, target: &Target, tab: &str, content: Markup) -> Reply {
    let (name, config) = (&target.name, &target.version.config);
    let tabs = [
        ("Activity", ""),
        ("Logs", "logs"),
        ("Metrics", "metrics"),
        ("Test", "test"),
        ("Role", "role"),
        ("Code and settings", "code"),
    ];
    ctx.page(&format!("{name} · {tab}"), html! {
        div.heading {
            p.kind { "Function" (ctx.region_tag(&name.region)) }
            h1 { (name) }
            p.muted { (config.runtime.name()) " · " (config.handler) " · times out after " (config.timeout_secs) " s" }
        }
        (view::tabs(&tabs.map(|(label, tab)| (label, links::function(name, tab))), tab))
        (content)
    })
}

pub async fn show(ctx: &Context<'_>, target: &Target) -> Result<Reply> {
    let recent = events(
        ctx,
        target,
        Query { summaries: true, newest_first: true, limit: Some(INVOCATIONS), ..Query::default() },
    )
    .await?;
    Ok(page(
        ctx,
        target,
        "Activity",
        html! {
            h2 { "Triggers" }
            (triggers::section(ctx, &target.name)?)
            h2 { "Latest invocations" }
            div #invocations data-live {
                @if recent.events.is_empty() {
                    (empty("It has not run yet", html! { a.button href=(links::function(&target.name, "test")) { "Make a test call" } }))
                } @else {
                    table {
                        thead { tr { th { "Outcome" } th.number.wide { "Took" } th.number { "When" } } }
                        tbody { @for event in &recent.events { (invocation(ctx, target, event)) } }
                    }
                }
            }
        },
    ))
}

fn invocation(ctx: &Context, target: &Target, event: &Event) -> Markup {
    let log =
        links::with(links::function(&target.name, "logs"), [("invocation", event.invocation.map(|id| id.to_string()))]);
    html! {
        @if let Some(summary) = &event.summary {
            tr {
                td.main {
                    a.outcome.bad[summary.error.is_some()] href=(log) { (summary.error.as_deref().unwrap_or("Succeeded")) }
                    small { (summary.source) }
                }
                td.number.wide { (format!("{:.1} ms", summary.duration_ms)) }
                td.number { (ctx.ago(base::Timestamp(event.timestamp_ms))) }
            }
        }
    }
}

pub async fn test(ctx: &Context<'_>, target: &Target, posted: bool) -> Result<Reply> {
    let invocation =
        Invocation { id: cluster::new_id(), payload: ctx.fields.lines("event").into(), ..Invocation::default() };
    let finished = if posted {
        Some(ctx.services.get::<lambda::Lambda>().invoke(&ctx.caller, &target.name, invocation).await)
    } else {
        None
    };
    if let Some(Err(error @ base::Error::Denied(_))) = finished {
        return Err(error.into());
    }
    let form = html! {
        (ctx.text_area(("event", "Event", "Any JSON. This one is shaped like a batch from a queue."), &indented(SAMPLE_EVENT).unwrap_or_default(), 10))
        div { button.primary { "Call the function" } }
    };
    Ok(page(
        ctx,
        target,
        "Test",
        html! {
            div.columns {
                div.card { (ctx.form(&links::function(&target.name, "test"), "test", form)) }
                section {
                    @match &finished {
                        None => (empty("The result shows here", html! { p { "The call is real, but touches no queue." } })),
                        Some(Err(error)) => p.notice.bad role="alert" { (error) },
                        Some(Ok(finished)) => {
                            @let (result, failed) = (String::from_utf8_lossy(finished.outcome.payload()), lambda::failure_of(&finished.outcome));
                            p.notice.good[failed.is_none()].bad[failed.is_some()] role="status" { (failed.map_or("It succeeded.".into(), |it| it.error())) }
                            h2 { "Result" }
                            (verbatim(&indented(&result).unwrap_or_else(|| result.chars().take(RESULT_CHARS).collect())))
                            h2 { "Log" }
                            div.log tabindex="0" { @for line in &finished.log { div { (line.replace('\r', "\n")) } } }
                        }
                    }
                }
            }
        },
    ))
}
