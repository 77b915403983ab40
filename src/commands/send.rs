//! `yukue send` sends one message, or a file of them.

use std::{
    io::{self, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use base::counted;
use broker::PeekedAttribute;
use queue::limits::MESSAGE_BYTES;
use serde_json::json;

use crate::{
    client::Client,
    message_file::{Format, MessageFile, Outgoing, check_size},
    sender::{Outcome, Sender, next_batch},
    terminal::{print_json, print_line, progress},
};

#[derive(clap::Args)]
pub struct Options {
    queue: String,
    /// The body, or - to read it from standard input. Put -- before one that starts with a hyphen.
    #[arg(required_unless_present = "file", allow_negative_numbers = true)]
    body: Option<String>,
    /// Send the messages in a file: one body a line, JSON, an export, or what AWS's CLI wrote. - is standard input.
    #[arg(long, conflicts_with_all = ["body", "attribute", "deduplication_id"])]
    file: Option<PathBuf>,
    /// How to read the file. By default its content decides.
    #[arg(long, value_enum, requires = "file", conflicts_with = "body")]
    format: Option<Format>,
    /// A string attribute. Can be repeated.
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = attribute)]
    attribute: Vec<(String, PeekedAttribute)>,
    /// The message group. With --file, for the messages that name none.
    #[arg(long)]
    group: Option<String>,
    /// For a FIFO queue. By default each message gets a new one, so none is dropped as a duplicate.
    #[arg(long, value_name = "ID")]
    deduplication_id: Option<String>,
    /// Hide it for this many seconds first.
    #[arg(long, value_name = "SECONDS")]
    delay: Option<i64>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

fn attribute(text: &str) -> Result<(String, PeekedAttribute), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), PeekedAttribute { data_type: "String".into(), value: value.into() }))
}

pub async fn run(options: Options) -> Result<()> {
    let Options { queue, body, file, format, attribute, group, deduplication_id, delay, json, client } = options;
    let mut sender = Sender::to(&client, &queue)?;
    if let Some(path) = file {
        sender.learn_limit().await?;
        let complete =
            |line: Outgoing| Outgoing { group: line.group.or(group.clone()), delay: line.delay.or(delay), ..line };
        let file = MessageFile::open(&path, format)?;
        let count = send_file(&sender, &file, complete).await?;
        if count == 0 {
            eprintln!("There are no messages in {}: it is empty.", file.name);
        }
        return Ok(if json {
            print_json(&json!({ "sent": count }))
        } else {
            print_line(format!("Sent {} to {queue}.", counted(count, "message")))
        }?);
    }
    let body = match body.unwrap_or_default() {
        dash if dash == "-" => {
            let mut bytes = Vec::new();
            io::stdin().take(MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).context("cannot read the body")?;
            check_size(bytes.len())?;
            String::from_utf8(bytes).context("the body is not UTF-8")?
        }
        body => body,
    };
    let message = Outgoing {
        body,
        attributes: attribute.into_iter().collect(),
        group,
        deduplication_id,
        delay,
        trace_header: None,
    };
    let id = sender.call("SendMessage", sender.entry((), message)?.members).await?["MessageId"].take();
    Ok(if json {
        print_json(&json!({ "id": id }))
    } else {
        print_line(crate::terminal::printable(id.as_str().unwrap_or_default()))
    }?)
}

/// Checks the whole file before it sends any of it. Batches go one after another, which keeps their order.
async fn send_file(sender: &Sender<'_>, file: &MessageFile, complete: impl Fn(Outgoing) -> Outgoing) -> Result<usize> {
    let entries = || {
        Ok::<_, anyhow::Error>(file.messages()?.map(|found| {
            let (place, message) = found?;
            sender.entry(place, complete(message)).with_context(|| file.place(place))
        }))
    };
    let total = entries()?.try_fold(0, |count, entry| entry.map(|_| count + 1)).context("nothing was sent")?;

    let bar = progress("Sending", Some(total));
    let mut entries = entries()?.peekable();
    while entries.peek().is_some() {
        let batch = next_batch(&mut entries)?;
        let (first, last) = (batch[0].label, batch[batch.len() - 1].label);
        let Outcome { sent, refused } = sender.send(batch).await.with_context(|| {
            format!("stopped at {first}, with the {} before it sent", counted(bar.position(), "message"))
        })?;
        if let Some((_, why)) = refused.first() {
            let places = Vec::from_iter(refused.iter().map(|(place, _)| place.to_string())).join(", ");
            bail!("sent through {last}, except for {places}: {why}");
        }
        bar.inc(sent.len() as u64);
    }
    Ok(total)
}
