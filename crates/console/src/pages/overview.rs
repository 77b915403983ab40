//! The first screen: each flow from a queue through its consumers to its dead-letter queue, what is stuck first.

use std::collections::HashSet;

use aws_protocol::Reply;
use base::{brief, counted, grouped};
use broker::Summary;
use doctor::{MappingStatus, Snapshot};
use maud::{Markup, html};

use super::{alarms, doctor::banner, queue::counts};
use crate::{Context, Result, links, view::empty};

const MAX_FLOWS: usize = 100;
/// From this many flows on, there is a box to find one.
const MANY_FLOWS: usize = 8;

struct Flow<'a> {
    queue: &'a Summary,
    dead: Option<&'a Summary>,
    has_unconsumed_backlog: bool,
}

impl Flow<'_> {
    fn dead_letters(&self) -> usize {
        self.dead.map_or(0, |dead| dead.stats.counts.total())
    }

    fn is_stuck(&self) -> bool {
        self.dead_letters() > 0 || self.has_unconsumed_backlog || self.queue.failed > 0
    }
}

pub async fn show(ctx: &Context<'_>) -> Result<Reply> {
    let services = ctx.services;
    let wanted = ctx.fields.text("q").trim();
    let snapshot = doctor::Snapshot::take(services, &ctx.caller).await?;
    let is_source = |queue: &&Summary| {
        !queue.holds_dead_letters()
            || queue.settings.redrive.is_some()
            || snapshot.mappings_of(&queue.name).next().is_some()
    };
    let mut flows = Vec::from_iter(snapshot.queues.iter().filter(is_source).map(|queue| Flow {
        queue,
        dead: queue.settings.effective_redrive(&queue.name).and_then(|policy| snapshot.queue(&policy.target)),
        has_unconsumed_backlog: snapshot.has_unconsumed_backlog(queue),
    }));
    let is_many = flows.len() >= MANY_FLOWS;
    flows.retain(|flow| flow.queue.name.name().contains(wanted));
    flows.sort_by_key(|flow| !flow.is_stuck());
    let mut rows = Vec::new();
    for queue in snapshot.queues.iter().filter(|queue| queue.name.is_undelivered()) {
        rows.push(
            html! { section.flow aria-label=(queue.name.name()) { (dead_letters(ctx, &snapshot, queue).await) } },
        );
    }
    for flow in flows.iter().take(MAX_FLOWS) {
        rows.push(row(ctx, &snapshot, flow).await);
    }
    let functions = ctx
        .caller
        .may("lambda:ListFunctions", &"*")
        .then(|| services.get::<lambda::Lambda>().list_functions(&ctx.caller, None));
    let mut loose = functions.transpose()?.unwrap_or_default();
    let fed = snapshot
        .mappings
        .iter()
        .filter(|it| snapshot.queue(&it.queue).is_some())
        .map(|it| it.mapping.function.with(None));
    let fed = HashSet::<_>::from_iter(fed);
    loose.retain(|function| !fed.contains(&function.name));

    Ok(ctx.page("Overview", html! {
        div #top data-live {
            @if !snapshot.queues.is_empty() { (headline(&snapshot)) }
            (alarms::firing(snapshot.alarms.as_deref().unwrap_or_default()))
            @if snapshot.sees_mappings { (banner(&snapshot.findings())) }
        }
        @if is_many { form.toolbar { input type="search" name="q" value=(wanted) placeholder="Find a queue" aria-label="Find a queue"; } }
        div #flows data-live {
            @if snapshot.queues.is_empty() { (welcome(ctx)) }
            @for row in rows { (row) }
            @if flows.len() > MAX_FLOWS { p.muted { "And " (counted(flows.len() - MAX_FLOWS, "more queue")) ". Find one by its name." } }
            @if !loose.is_empty() {
                h2 { "Functions without a queue" }
                div.chips { @for it in &loose { a.button href=(links::function(&it.name, "")) { (it.name) (ctx.region_tag(&it.name.region)) } } }
            }
        }
    }))
}

fn headline(snapshot: &Snapshot) -> Markup {
    let (dead, live): (Vec<_>, Vec<_>) = snapshot.queues.iter().partition(|queue| queue.holds_dead_letters());
    let dead_letters: usize = dead.iter().map(|queue| queue.stats.counts.total()).sum();
    let sum = |count: fn(&Summary) -> usize| live.iter().map(|queue| count(queue)).sum::<usize>();
    let unattended = live.iter().any(|queue| snapshot.has_unconsumed_backlog(queue));
    html! {
        div.heading {
            h1 {
                @if dead_letters > 0 { (counted(dead_letters, "dead letter")) " to look at" }
                @else if sum(|queue| queue.failed) > 0 { (counted(sum(|queue| queue.failed), "message")) " failing" }
                @else if unattended { "Messages are waiting for a consumer" }
                @else if snapshot.sees_mappings { "Nothing is stuck" }
                @else { "Nothing has failed" }
            }
            p.muted {
                (grouped(sum(|it| it.stats.counts.visible) as u64)) " waiting · "
                (grouped(sum(|it| it.stats.counts.in_flight) as u64)) " in flight · "
                (counted(snapshot.queues.len(), "queue"))
            }
        }
    }
}

fn welcome(ctx: &Context) -> Markup {
    let endpoint = ctx.services.address.base_url();
    empty(
        "No queues yet",
        html! {
            p { "Put work on a queue, let a function consume it, and find what failed in its dead-letter queue. You can build all three here." }
            a.button.primary href=(links::page("new-queue")) { "Create a queue" }
            p.muted { "Or point any AWS SDK at " code { (endpoint) } "." }
        },
    )
}

async fn row(ctx: &Context<'_>, snapshot: &Snapshot, flow: &Flow<'_>) -> Markup {
    let Flow { queue, dead, has_unconsumed_backlog } = *flow;
    let (name, stats) = (&queue.name, &queue.stats);
    let dead = match dead {
        Some(dead) => Some(dead_letters(ctx, snapshot, dead).await),
        None => None,
    };
    html! {
        section.flow aria-label=(name.name()) {
            div.node.warn[has_unconsumed_backlog || queue.failed > 0] {
                p.kind { "Queue" (ctx.region_tag(name.region())) }
                h3 { a href=(links::queue(name, "")) { (name.name()) } }
                (counts(queue))
                p.muted {
                    @if let Some(oldest) = stats.oldest_at { "Oldest " (brief(ctx.now.since(oldest))) " · " }
                    (rate(stats.in_per_second)) " in"
                }
                @if queue.failed > 0 { a.flag href=(links::queue(name, "failures")) { (grouped(queue.failed as u64)) " retrying after a failure" } }
            }
            div.arrow { span { (rate(stats.done_per_second)) " done" } }
            div.consumers {
                @for status in snapshot.mappings_of(name) { (consumer(status)) }
                @if snapshot.mappings_of(name).next().is_none() { (client(ctx, snapshot, flow)) }
            }
            div.arrow.dashed {
                span { @if let Some(policy) = queue.settings.effective_redrive(name) { "after " (counted(policy.max_receive_count.get(), "attempt")) } }
            }
            @if let Some(dead) = dead { (dead) } @else {
                div.node.absent { p.kind { "No dead-letter queue" } a href=(links::queue(name, "settings")) { "Choose one" } }
            }
        }
    }
}

async fn dead_letters(ctx: &Context<'_>, snapshot: &Snapshot, Summary { name, stats, .. }: &Summary) -> Markup {
    let (broker, count) = (&ctx.services.broker, stats.counts.total());
    let mut top_cause = None;
    if count > 0 && broker.check(&ctx.caller, "sqs:ReceiveMessage", name).is_ok() {
        top_cause = broker.failures(&ctx.caller, name, 1).await.ok().and_then(|it| it.groups.into_iter().next());
    }
    html! {
        div.node.bad[count > 0] {
            p.kind { @if name.is_undelivered() { "Could not be delivered" (ctx.region_tag(name.region())) } @else { "Dead-letter queue" } }
            h3 { a href=(links::queue(name, "failures")) { (name.name()) } }
            @if let Some(oldest) = stats.oldest_at {
                div.counts { a href=(links::queue(name, "failures")) { b { (grouped(count as u64)) } "oldest " (brief(ctx.now.since(oldest))) } }
                @if let Some(cause) = top_cause { p.cause title=(cause.label) { (cause.label) } }
            } @else { p.muted { "Empty" } }
            (alarms::of_dead_letters(ctx, snapshot, name))
        }
    }
}

fn consumer(MappingStatus { mapping, timeout_secs, is_working, missing_permission, .. }: &MappingStatus) -> Markup {
    html! {
        div.node.warn[!is_working] {
            p.kind { "Function" }
            h3 { a href=(links::function(&mapping.function, "")) { (mapping.function) } }
            p.muted { "Batches of up to " (grouped(mapping.batch_size.into())) }
            @if timeout_secs.is_none() { span.flag { "The function has been deleted" } } @else if missing_permission.is_some() { span.flag { "Stopped: its role lacks a permission" } } @else if !is_working { span.flag { "Paused" } }
        }
    }
}

fn client(ctx: &Context, snapshot: &Snapshot, flow: &Flow) -> Markup {
    html! {
        @if let Some(at) = flow.queue.stats.last_receive_at.filter(|_| snapshot.is_consumed(flow.queue)) {
            div.node { p.kind { "Consumer" } h3 { "An SQS client" } p.muted { "Last asked " (ctx.ago(at)) } }
        } @else if !snapshot.sees_mappings {
            div.node.absent { p.kind { "Consumer unknown" } p.muted { "No client has asked lately, and this key may not see functions." } }
        } @else {
            div.node.absent {
                p.kind { "No consumer" }
                a href=(links::with(links::page("new-function"), [("queue", Some(flow.queue.name.to_string()))])) { "Add a function" }
            }
        }
    }
}

fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 9.95 {
        format!("{per_second:.1}/s")
    } else {
        format!("{}/s", grouped(per_second.round() as u64))
    }
}
