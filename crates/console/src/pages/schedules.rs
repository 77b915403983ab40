//! The list of schedules and scheduled rules.

use aws_protocol::Reply;
use base::{Name, brief};
use eventbridge::{Kind, Schedule, ScheduleId};
use maud::{Markup, html};

use crate::{
    Context, PageError, Result, links,
    view::{self, empty},
};

const MAX_LISTED: usize = 200;

pub fn list(ctx: &Context) -> Result<Reply> {
    let of = |kind| ctx.services.get::<eventbridge::EventBridge>().list_schedules(&ctx.caller, kind, None);
    let mut all = [of(Kind::Scheduler)?, of(Kind::Rule)?].concat();
    all.retain(|it| it.timing.is_set());
    all.sort_by_key(|it| (it.next_at.is_none(), it.next_at));
    Ok(ctx.page("Schedules", html! {
        div.heading { h1 { "Schedules" } p.muted { "A run that was missed while the server was down happens once." } }
        div #schedules data-live {
            @if all.is_empty() {
                (empty("No schedules yet", html! { p { "Make one with " code { "aws scheduler create-schedule" } " or " code { "aws events put-rule" } "." } }))
            }
            @for schedule in all.iter().take(MAX_LISTED) { (card(ctx, schedule)) }
            @if all.len() > MAX_LISTED { p.muted { "And " (all.len() - MAX_LISTED) " more that run later." } }
        }
    }))
}

fn card(ctx: &Context, it: &Schedule) -> Markup {
    let kind = if it.kind == Kind::Rule { "Rule" } else { "Schedule" };
    let button = |action, label| {
        ctx.button(
            &links::page("schedules"),
            action,
            label,
            &[("kind", kind), ("region", &it.name.region), ("name", &it.name.name), ("group", it.group_name())],
        )
    };
    html! {
        article.card.split {
            div {
                p.kind { (kind) @if let Some(group) = &it.group { " in " (group) } (ctx.region_tag(&it.name.region)) }
                h3 { (it.name.name) @if !it.is_enabled { " " span.flag { "Paused" } } }
                p {
                    code { (it.timing.expression) } " " (it.timing.zone) " → "
                    @if it.targets.is_empty() { span.flag { "No target" } }
                    @for (n, target) in it.targets.iter().enumerate() { @if n > 0 { ", " } (view::destination(&target.to)) }
                }
                p.muted {
                    @if let Some(next) = it.next_at { "Next in " (brief(next.since(ctx.now))) ", " (view::clock(next)) } @else { "No next run" }
                    @if let Some(run) = &it.last_run { " · Last ran " (ctx.ago(run.at)) }
                }
                @if let Some(why) = it.last_run.as_ref().and_then(|run| run.failure.as_ref()) { p.error { (why) } }
            }
            div.toolbar { @if it.is_enabled { (button("pause", "Pause")) } @else { (button("resume", "Resume")) } }
        }
    }
}

pub async fn act(ctx: &Context<'_>) -> Result<Option<String>> {
    let fields = &ctx.fields;
    let name = Name::new(ctx.fields.text("region"), ctx.fields.text("name"));
    let id = match fields.text("kind") {
        "Rule" => ScheduleId::of_rule(name),
        _ => ScheduleId::in_group(name, fields.filled("group")),
    };
    let action @ ("pause" | "resume") = fields.text("action") else { return Err(PageError::no_page()) };
    ctx.services.get::<eventbridge::EventBridge>().enable_schedule(&ctx.caller, &id, action == "resume").await?;
    Ok(Some(links::page("schedules")))
}
