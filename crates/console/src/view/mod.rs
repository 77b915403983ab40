//! The frame around every page, and small parts that many pages use.

pub mod chart;
pub mod forms;
pub mod history;

use aws_protocol::Reply;
use base::{Timestamp, brief};
use delivery::Destination;
use hyper::StatusCode;
use maud::{DOCTYPE, Markup, html};
use queue::Status;

use crate::{Context, PageError, links, replies};

/// `?done=` chooses one of these notices. The address never carries the text, so a link can't forge a notice.
const NOTICES: [(&str, &str); 8] = [
    ("alarm", "The alarm is ready. Choose whom it tells."),
    ("published", "Published."),
    ("saved", "Saved."),
    ("sent", "Sent."),
    ("purged", "The queue has been purged."),
    ("deleted", "Deleted."),
    ("queue", "The queue is ready. Send it a message, or give it a function."),
    ("function", "The function is ready."),
];

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · yukue" }
                link rel="icon" href=(links::page("icon.svg"));
                link rel="stylesheet" href=(links::page("console.css"));
                script type="module" src=(links::page("console.mjs")) {}
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src=(links::page("icon.svg")) alt="" width="26" height="26"; "yukue" } }
}

/// Renders a page without navigation, for a user who is not signed in.
pub fn bare_page(title: &str, content: Markup) -> Markup {
    document(title, html! { main.bare { (brand()) div.card { (content) } } })
}

impl Context<'_> {
    pub fn page(&self, title: &str, content: Markup) -> Reply {
        let notice = NOTICES.iter().find(|(code, _)| *code == self.fields.text("done"));
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.top {
                (brand())
                nav aria-label="Main" {
                    a href="/" { "Overview" }
                    a href=(links::page("alarms")) { "Alarms" }
                    a href=(links::page("topics")) { "Topics" }
                    a href=(links::page("schedules")) { "Schedules" }
                    a href=(links::page("buckets")) { "Buckets" }
                    @if self.services.node.cluster.is_some() { a href=(links::page("cluster")) { "Cluster" } }
                    a href=(links::page("doctor")) { "Doctor" }
                    a href=(links::page("new-queue")) { "New queue" }
                    a href=(links::page("new-function")) { "New function" }
                }
                form.find role="search" action=(links::page("trace")) {
                    input type="search" name="id" placeholder="Trace an id" aria-label="Trace a message id" required;
                }
                button.quiet #live hidden aria-pressed="true" { "Live" }
                @if self.is_signed_in {
                    form method="post" action=(links::page("sign-out")) { (self.token()) button.quiet { "Sign out" } }
                }
            }
            main #main {
                @if let Some(refusal) = &self.refusal {
                    p.notice.bad role="alert" {
                        (refusal.message)
                        @if refusal.status == StatusCode::FORBIDDEN && !self.is_signed_in { " " a href=(links::page("sign-in")) { "Sign in" } }
                    }
                }
                @if let Some((_, notice)) = notice { p.notice.good role="status" { (notice) } }
                (content)
            }
        };
        replies::html(StatusCode::OK, document(title, body))
    }

    pub fn error_page(&self, problem: &PageError) -> Reply {
        let title = if problem.status == StatusCode::NOT_FOUND { "Not here" } else { "That didn't work" };
        let mut reply = self
            .page(title, empty(title, html! { p { (problem.message) } a.button href="/" { "Back to the overview" } }));
        *reply.status_mut() = problem.status;
        reply
    }

    pub fn ago(&self, at: Timestamp) -> Markup {
        html! { time datetime=(at.calendar()) title=(at.calendar()) { (brief(self.now.since(at))) " ago" } }
    }

    /// Renders a tag with the region, unless it is the server's own.
    pub fn region_tag(&self, region: &str) -> Markup {
        html! { @if region != self.services.region { span.tag { (region) } } }
    }
}

pub fn empty(title: &str, help: Markup) -> Markup {
    html! { div.empty { h2 { (title) } (help) } }
}

/// Each tab is its label and its link.
pub fn tabs(all: &[(&str, String)], current: &str) -> Markup {
    html! {
        nav.tabs aria-label="Sections" {
            @for (label, link) in all { a href=(link) aria-current=[(*label == current).then_some("page")] { (label) } }
        }
    }
}

pub fn clock(at: Timestamp) -> Markup {
    html! { time datetime=(at.calendar()) title=(at.calendar()) { (at.calendar().strftime("%b %-d, %H:%M:%S UTC")) } }
}

/// Renders a destination, with a link if it has a page.
pub fn destination(to: &Destination) -> Markup {
    let (kind, name, link) = match to {
        Destination::Queue(queue) => ("Queue", queue.name().to_owned(), links::queue(queue, "")),
        Destination::Function(function) => ("Function", function.to_string(), links::function(function, "")),
        Destination::Topic(topic) => ("Topic", topic.name.clone(), links::topic(topic)),
        Destination::Bus(bus) => return html! { span { "Bus " (bus.name) } },
        Destination::LogGroup(group) => return html! { span { "Log group " (group.name) } },
        Destination::Bucket(bucket) => return html! { span { "Bucket " (bucket.name) } },
        Destination::Api(api) => return html! { span { "API destination " (api.name) } },
    };
    html! { span { (kind) " " a href=(link) { (name) } } }
}

pub fn size(bytes: u64) -> String {
    let unit = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")].into_iter().find(|(least, _)| bytes >= *least);
    unit.map_or(format!("{bytes} B"), |(least, unit)| format!("{:.1} {unit}", bytes as f64 / least as f64))
}

pub fn status_name(status: Status) -> &'static str {
    match status {
        Status::Visible => "Waiting",
        Status::InFlight => "In flight",
        Status::Delayed => "Delayed",
        Status::SetAside => "Set aside",
    }
}

/// Renders a block of a user's text. HTML drops a line break that comes right after the tag, so one is added there.
pub fn verbatim(text: &str) -> Markup {
    html! { pre tabindex="0" { "\n" (text) } }
}

/// Lays JSON out over lines, with every token as it was written, so that large numbers stay exact.
pub fn indented(json: &str) -> Option<String> {
    const MAX_BYTES: usize = 256 << 10;
    const MAX_INDENT: usize = 20;
    let is_structure = json.trim_start().starts_with(['{', '[']) && json.len() <= MAX_BYTES;
    serde_json::from_str::<&serde_json::value::RawValue>(json).ok().filter(|_| is_structure)?;
    let mut text = String::new();
    let mut depth = 0;
    let mut in_string = false;
    let mut escaped = false;
    let new_line = |text: &mut String, depth: usize| text.extend(["\n", &"  ".repeat(depth.min(MAX_INDENT))]);
    for character in json.chars() {
        let opened = !in_string && text.ends_with(['{', '[']);
        match character {
            _ if in_string => (in_string, escaped) = (escaped || character != '"', !escaped && character == '\\'),
            ' ' | '\t' | '\r' | '\n' => continue,
            '}' | ']' => {
                depth -= 1;
                if !opened {
                    new_line(&mut text, depth);
                }
            }
            _ => {
                if opened || text.ends_with(',') {
                    new_line(&mut text, depth);
                }
                (in_string, depth) = (character == '"', depth + usize::from(matches!(character, '{' | '[')));
            }
        }
        text.push(character);
        text.extend((character == ':' && !in_string).then_some(' '));
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::indented;

    #[test]
    fn json_is_laid_out_with_its_tokens_untouched() {
        let text = r#"{"n":12345678901234567890.10, "s":"a,{\":[" ,"e":[],"l":[1,{}]}"#;
        let laid_out = "{\n  \"n\": 12345678901234567890.10,\n  \"s\": \"a,{\\\":[\",\n  \"e\": [],\n  \"l\": [\n    1,\n    {}\n  ]\n}";
        assert_eq!(indented(text).as_deref(), Some(laid_out));
        assert_eq!((indented("{broken"), indented("42")), (None, None));
    }
}
