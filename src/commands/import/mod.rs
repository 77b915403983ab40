//! `yukue import` moves the messages of a queue at another SQS endpoint into one of ours. A message is deleted there only
//! once our server has acknowledged it, so an import that dies loses nothing.

mod source;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base::counted;
use futures_util::future::join_all;
use hyper::Uri;
use indicatif::ProgressBar;
use queue::QueueName;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, timeout},
};

use crate::{
    client::Client,
    message_file::Outgoing,
    sender::{Entry, Outcome, Sender, next_batch},
    terminal::{print_json, print_line, progress},
};
use source::{HIDDEN_FOR, Received, Source};

/// Refused messages come back, so an import with many would never see its source empty.
const MAX_REFUSED: usize = 1000;
const SHOWN_REFUSALS: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "The source's key is YUKUE_IMPORT_ACCESS_KEY_ID, YUKUE_IMPORT_SECRET_ACCESS_KEY and \
                        YUKUE_IMPORT_SESSION_TOKEN. On AWS, the requests are billed.")]
pub struct Options {
    /// The URL of the queue to drain.
    #[arg(value_name = "SOURCE_URL", value_parser = queue_url)]
    source: Uri,
    /// The queue that gets the messages. By default it has the source's name.
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    /// The source's region. By default it is the one in its URL, or else that of this server's queue.
    #[arg(long, value_name = "REGION")]
    source_region: Option<String>,
    /// How long to wait for messages that are in flight or delayed there. AWS's counts can trail by a minute.
    #[arg(long, default_value_t = 70, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(..=43_200))]
    wait: u64,
    /// How many batches are under way at once.
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    connections: u16,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

fn queue_url(text: &str) -> Result<Uri> {
    let is_whole = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.path() != "/";
    text.parse()
        .ok()
        .filter(is_whole)
        .context("expected a queue's URL, such as http://localhost:4566/000000000000/orders")
}

/// The state that the connections share.
struct Import {
    bar: ProgressBar,
    last_moved_at: Cell<Instant>,
    /// The keys are the ids at the source, and the values say why each message stays there.
    refused: RefCell<BTreeMap<String, String>>,
    /// Once this has a cause, each connection ends after its present batch.
    failure: RefCell<Option<anyhow::Error>>,
}

/// A message's id and its receipt handle at the source.
type Label = (String, String);

pub async fn run(options: Options) -> Result<()> {
    let Options { source: url, to, source_region, wait, connections, json, client } = options;
    let name = QueueName::in_path(url.path()).1;
    let (queue, source) = (to.as_deref().unwrap_or(name), Source::new(&url, source_region, client.region()));
    let mut sender = Sender::to(&client, queue)?;
    sender.learn_limit().await?;
    ensure!(
        name.ends_with(".fifo") || !sender.is_fifo(),
        "{queue} needs groups and an order, which {name} does not have"
    );
    let import = Import {
        bar: progress("Importing", Some(source.count().await? as usize)),
        last_moved_at: Instant::now().into(),
        refused: Default::default(),
        failure: Default::default(),
    };

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop_on_signal = async {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            import.fail(anyhow!("interrupted"));
        }
    };
    let clients = Vec::from_iter((0..connections).map(|_| client.with_new_connection()));
    let pairs = Vec::from_iter(clients.iter().map(|client| (source.with_new_connection(), sender.through(client))));
    let outcome = tokio::select! {
        outcome = import.drain(&pairs, Duration::from_secs(wait)) => outcome,
        never = stop_on_signal => never,
    };
    let moved = import.bar.position();
    drop(import);
    if let Err(error) = outcome {
        let first = match source.has_dead_letter_queue().await {
            true => {
                "Remove the source's RedrivePolicy, which could now dead-letter messages out of their order. Then run"
            }
            false => "Run",
        };
        let moved = counted(moved, "message");
        return Err(error.context(format!("imported {moved}, and the rest is still there. {first} it again to go on")));
    }
    Ok(match json {
        true => print_json(&json!({ "imported": moved })),
        false => print_line(format!("Imported {} into {queue}.", counted(moved, "message"))),
    }?)
}

/// One queue can have many URLs, but only it knows its receipt handles. If it does, it gets the messages back at once.
async fn is_of_target(batch: &[Received], sender: &Sender<'_>) -> bool {
    let entry = |(id, it): (usize, &Received)| json!({ "Id": id.to_string(), "ReceiptHandle": it.handle, "VisibilityTimeout": 0 });
    let input = json!({ "Entries": Vec::from_iter(batch.iter().enumerate().map(entry)) });
    let reply = timeout(HIDDEN_FOR, sender.call("ChangeMessageVisibilityBatch", input)).await;
    reply.is_ok_and(|reply| reply.is_ok_and(|reply| !reply["Successful"][0].is_null()))
}

impl Import {
    fn fail(&self, error: anyhow::Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    async fn drain(&self, pairs: &[(Source, Sender<'_>)], wait: Duration) -> Result<()> {
        loop {
            join_all(pairs.iter().map(|(source, sender)| self.move_visible(source, sender))).await;
            self.failure.take().map_or(Ok(()), Err)?;
            self.check_none_refused()?;
            let left = pairs[0].0.count().await?;
            if left == 0 {
                return Ok(());
            }
            let how = "in flight or delayed at the source. Stop its consumers, or pass a longer --wait";
            ensure!(self.last_moved_at.get().elapsed() < wait, "{} still {how}", counted(left, "message"));
            self.bar.set_length(self.bar.position().saturating_add(left));
            // A server that has no long polls would be asked without a pause.
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    fn check_none_refused(&self) -> Result<()> {
        let refused = self.refused.borrow();
        let lines = refused.iter().take(SHOWN_REFUSALS).map(|(id, why)| format!("\n  {id}: {why}"));
        ensure!(
            refused.is_empty(),
            "the queue has refused {}:{}",
            counted(refused.len(), "message"),
            String::from_iter(lines)
        );
        Ok(())
    }

    /// Moves batches until the source has none to give.
    async fn move_visible(&self, source: &Source, sender: &Sender<'_>) {
        let mut is_first = true;
        while self.failure.borrow().is_none() && self.refused.borrow().len() < MAX_REFUSED {
            let moved = match source.receive().await {
                Ok(batch) if batch.is_empty() => return,
                Ok(batch) if std::mem::take(&mut is_first) && is_of_target(&batch, sender).await => {
                    Err(anyhow!("the source is the very queue that is to get its messages"))
                }
                Ok(batch) => self.move_batch(batch, source, sender).await,
                Err(error) => Err(error),
            };
            moved.unwrap_or_else(|error| self.fail(error));
        }
    }

    async fn move_batch(&self, received: Vec<Received>, source: &Source, sender: &Sender<'_>) -> Result<()> {
        let mut entries = self.accepted_of(received, sender).into_iter().map(Ok).peekable();
        while entries.peek().is_some() {
            let sending = timeout(HIDDEN_FOR, sender.send(next_batch(&mut entries)?));
            let Outcome { sent, refused } = sending.await.context("this server does not answer")??;
            self.bar.inc(sent.len() as u64);
            self.last_moved_at.set(Instant::now());
            let handles = Vec::from_iter(sent.into_iter().map(|(_, handle)| handle));
            if !handles.is_empty() {
                source.delete(&handles).await?;
            }
            if let Some(((id, _), why)) = refused.first() {
                bail!("the queue has refused message {id}: {why}");
            }
        }
        Ok(())
    }

    /// In a FIFO queue, no message passes one of its group that is refused.
    fn accepted_of(&self, received: Vec<Received>, sender: &Sender) -> Vec<Entry<Label>> {
        let (mut entries, mut stuck_groups) = (Vec::new(), HashSet::new());
        for Received { id, handle, group, message } in received {
            if sender.is_fifo() && stuck_groups.contains(&group) {
                continue;
            }
            // Two waiting messages can share their first deduplication id. The source's id drops only a repeat of ours.
            let (deduplication_id, delay) = if sender.is_fifo() { (Some(id.clone()), None) } else { (None, Some(0)) };
            match message.and_then(|it| sender.entry((id.clone(), handle), Outgoing { deduplication_id, delay, ..it }))
            {
                Ok(entry) => entries.push(entry),
                Err(why) => {
                    self.refused.borrow_mut().insert(id, format!("{why:#}"));
                    stuck_groups.insert(group);
                }
            }
        }
        entries
    }
}
