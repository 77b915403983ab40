//! The list of topics, and one topic with its subscriptions.

use aws_protocol::Reply;
use base::{Name, counted, grouped};
use maud::{Markup, html};
use queue::QueueName;
use sns::{Attributes, DeliveryStats, Endpoint, Publication, Subscription, Topic};

use crate::{
    Context, PageError, Result, links, permissions,
    view::{self, empty},
};

const LIST: &str = "sns:ListSubscriptionsByTopic";

pub fn list(ctx: &Context) -> Result<Reply> {
    let sns = ctx.services.get::<sns::Sns>();
    let topics = ctx.services.get::<sns::Sns>().list_topics(&ctx.caller, None)?;
    let form = html! { (ctx.input(("name", "Name", "Letters, digits, hyphens and underscores."), "", true)) div { button.primary { "Create the topic" } } };
    Ok(ctx.page("Topics", html! {
        div.heading { h1 { "Topics" } p.muted { "A topic passes each message on to queues, functions and webhooks." } }
        @if !topics.is_empty() {
            table.spaced {
                thead { tr { th { "Topic" } th.number { "Subscriptions" } } }
                tbody { @for topic in &topics { tr {
                    td.main { a href=(links::topic(&topic.name)) { (topic.name.name) " " (ctx.region_tag(&topic.name.region)) } }
                    td.number { @if let Ok(all) = sns.subscriptions_of(&ctx.caller, LIST, &topic.name) { (all.len()) } }
                } } }
            }
        }
        details.card.narrow open[topics.is_empty() || ctx.refused("create")] { summary { "New topic" } (ctx.form(&links::page("topics"), "create", form)) }
    }))
}

pub async fn create(ctx: &Context<'_>) -> Result<Option<String>> {
    let name = Name::new(&ctx.services.region, ctx.fields.text("name").trim());
    ctx.services.get::<sns::Sns>().create_topic(&ctx.caller, &name, Attributes::new(), Vec::new()).await?;
    Ok(Some(links::topic(&name)))
}

pub async fn show(ctx: &Context<'_>, name: &Name) -> Result<Reply> {
    let link = links::topic(name);
    let mut cards = Vec::new();
    for subscription in ctx.services.get::<sns::Sns>().subscriptions_of(&ctx.caller, LIST, name)? {
        cards.push(card(ctx, &link, &subscription, ctx.services.get::<sns::Sns>().delivery_stats(&subscription).await));
    }
    let subscribe = html! {
        (ctx.input(("endpoint", "Endpoint", "A webhook's URL, or the ARN of a queue or a function. A webhook is asked to confirm. A queue or function is opened to the topic."), "", true))
        (ctx.checkbox(("raw", "Raw delivery", "The message alone, without the envelope."), false))
        div { button.primary { "Subscribe" } }
    };
    let publish = html! {
        (ctx.text_area(("message", "Message", ""), "Hello", 4))
        @if sns::Topic::is_fifo_name(name) { (ctx.input(("group", "Message group", ""), "default", true)) }
        div { button { "Publish" } }
    };
    Ok(ctx.page(&name.name, html! {
        div.heading { p.kind { "Topic" (ctx.region_tag(&name.region)) } h1 { (name.name) } }
        div.columns {
            section #subscriptions data-live {
                @if cards.is_empty() { (empty("No subscriptions", html! { p { "What is published now goes nowhere." } })) }
                @for card in cards { (card) }
            }
            section {
                div.card { (ctx.form(&link, "subscribe", subscribe)) }
                details.card open[ctx.refused("publish")] { summary { "Publish a message" } (ctx.form(&link, "publish", publish)) }
                (ctx.danger(&link, "delete", "Delete the topic", "Its subscriptions go too, with what they have not delivered yet.", &name.name))
            }
        }
    }))
}

fn card(ctx: &Context, link: &str, it: &Subscription, deliveries: DeliveryStats) -> Markup {
    let (account, DeliveryStats { delivered, dead_lettered, undelivered, last_failure, waiting }) =
        (&ctx.services.node.account, deliveries);
    html! {
        article.card.finding {
            h3 {
                @match &it.endpoint { Endpoint::Local(to) => (view::destination(to)), webhook => (webhook.shown(account)) }
                @if !it.is_confirmed { " " span.flag { "Not confirmed yet" } }
            }
            p.muted {
                (grouped(delivered)) " delivered since the server started · " (grouped(waiting as u64)) " waiting"
                @if dead_lettered > 0 { " · " (counted(dead_lettered, "dead letter")) }
                @if undelivered > 0 { " · " a.flag href=(links::queue(&QueueName::undelivered(&it.topic.region), "failures")) { (grouped(undelivered)) " undelivered" } }
                @if it.is_raw() { " · raw" }
            }
            @if let Some(policy) = it.attributes.get("FilterPolicy") { p { "Filter " code { (policy) } } }
            @if let Some(queue) = it.dead_letter_queue(account) { p { "Dead letters go to " a href=(links::queue(&queue, "")) { (queue.name()) } } }
            @if let Some((at, why)) = last_failure { p.error { "Last failed " (ctx.ago(at)) ": " (why) } }
            (ctx.button(link, "unsubscribe", "Unsubscribe", &[("subscription", &it.arn(account))]))
        }
    }
}

pub async fn act(ctx: &Context<'_>, name: &Name) -> Result<Option<String>> {
    let sns = ctx.services.get::<sns::Sns>();
    let caller = &ctx.caller;
    let fields = &ctx.fields;
    let notice = match fields.text("action") {
        "subscribe" => {
            let text = fields.text("endpoint").trim();
            let protocol = base::Arn::parse(text).map(|arn| arn.service).or(text.split(':').next()).unwrap_or_default();
            if !["http", "https", "sqs", "lambda"].contains(&protocol) {
                return Err(PageError::bad(
                    "The endpoint must be a webhook's URL, or the ARN of a queue or a function.",
                ));
            }
            let raw = fields.get("raw").map(|_| ("RawMessageDelivery".into(), "true".into()));
            let endpoint = Endpoint::parse(protocol, text, &ctx.services.node.account)?;
            if let Endpoint::Local(to) = &endpoint {
                sns.topic(caller, "sns:Subscribe", name)?;
                permissions::allow_delivery(ctx, Topic::SERVICE, Topic::arn_of(name, &ctx.services.node.account), to)
                    .await?;
            }
            sns.subscribe(caller, name, endpoint, raw.into_iter().collect(), ctx.services.address.base_url())
                .await
                .map(|_| "saved")
        }
        "unsubscribe" => sns.unsubscribe(caller, fields.text("subscription")).await.map(|()| "saved"),
        "publish" => {
            let group = fields.get("group").map(Into::into);
            let deduplication_id = group.as_ref().map(|_| cluster::new_id().to_string());
            let publication =
                Publication { message: fields.lines("message"), group, deduplication_id, ..Default::default() };
            sns.publish(caller, name, publication).await.map(|_| "published")
        }
        "delete" => {
            ctx.confirm(&name.name)?;
            return Ok(sns.delete_topic(caller, name).await.map(|()| links::done(links::page("topics"), "deleted"))?);
        }
        _ => return Err(PageError::no_page()),
    };
    Ok(links::done(links::topic(name), notice?))
}
