//! Sends messages to one of the server's queues, for `yukue send` and `yukue import`.

use std::iter::Peekable;

use anyhow::{Context, Result, anyhow};
use queue::{
    QueueName, Settings,
    batch::MAX_ENTRIES,
    limits::{MESSAGE_BYTES, MessageSize},
};
use serde_json::{Value, json};

use crate::{
    client::{Client, ServerError},
    message_file::Outgoing,
};

/// This is a message that its queue will accept. `label` is the caller's name for it.
pub struct Entry<T> {
    pub label: T,
    pub members: Value,
    size: usize,
}

/// A batch's labels, by whether their messages were sent. A refusal comes with its reason.
pub struct Outcome<T> {
    pub sent: Vec<T>,
    pub refused: Vec<(T, String)>,
}

/// Takes as many entries as fit in one batch. The result is empty at their end.
pub fn next_batch<T>(entries: &mut Peekable<impl Iterator<Item = Result<Entry<T>>>>) -> Result<Vec<Entry<T>>> {
    let (mut batch, mut room) = (Vec::new(), MESSAGE_BYTES);
    while let Some(entry) =
        entries.next_if(|next| batch.len() < MAX_ENTRIES && !next.as_ref().is_ok_and(|it| it.size > room))
    {
        room -= batch.push_mut(entry?).size;
    }
    Ok(batch)
}

pub struct Sender<'a> {
    client: &'a Client,
    queue: &'a str,
    /// The queue's settings, as far as they decide which messages it accepts.
    settings: Settings,
}

impl<'a> Sender<'a> {
    pub fn to(client: &'a Client, queue: &'a str) -> Result<Self> {
        let region = client.region();
        let name = QueueName::new(&region, queue).with_context(|| admin::api::no_such_queue(queue, &region))?;
        Ok(Self { client, queue, settings: Settings::defaults(&name) })
    }

    /// Reads the queue's size limit. A key that may only send can't, and finds out from the first message that is too large.
    pub async fn learn_limit(&mut self) -> Result<()> {
        let reply = match self.call("GetQueueAttributes", json!({ "AttributeNames": ["MaximumMessageSize"] })).await {
            Err(error) if error.downcast_ref().is_some_and(|it: &ServerError| it.kind == "AccessDeniedException") => {
                return Ok(());
            }
            reply => reply?,
        };
        let limit = reply["Attributes"]["MaximumMessageSize"].as_str().and_then(|limit| limit.parse().ok());
        self.settings.max_message_size =
            MessageSize::optional("MaximumMessageSize", limit)?.unwrap_or(MessageSize::MAX);
        Ok(())
    }

    pub async fn call(&self, operation: &str, mut input: Value) -> Result<Value> {
        input["QueueUrl"] = self.queue.into();
        self.client.call("sqs", &format!("AmazonSQS.{operation}"), &input).await.map_err(|error| {
            match error.downcast_ref() {
                Some(ServerError { kind, .. }) if kind == "QueueDoesNotExist" => {
                    anyhow!(admin::api::no_such_queue(self.queue, &self.client.region()))
                }
                _ => error,
            }
        })
    }

    pub fn through(&self, client: &'a Client) -> Self {
        Self { client, queue: self.queue, settings: self.settings.clone() }
    }

    pub fn is_fifo(&self) -> bool {
        self.queue.ends_with(".fifo")
    }

    pub fn entry<T>(&self, label: T, mut message: Outgoing) -> Result<Entry<T>> {
        if self.is_fifo() {
            message.group.as_ref().context("a FIFO queue needs a message group. Pass --group")?;
            message.deduplication_id.get_or_insert_with(|| cluster::new_id().to_string());
        }
        message.into_entry(&self.settings).map(|(members, size)| Entry { label, members, size })
    }

    pub async fn send<T>(&self, batch: Vec<Entry<T>>) -> Result<Outcome<T>> {
        let (labels, mut entries): (Vec<_>, Vec<_>) = batch.into_iter().map(|it| (it.label, it.members)).unzip();
        entries.iter_mut().enumerate().for_each(|(id, entry)| entry["Id"] = id.to_string().into());
        let reply = self.call("SendMessageBatch", json!({ "Entries": entries })).await?;
        let mut outcome = Outcome { sent: Vec::new(), refused: Vec::new() };
        for (id, label) in labels.into_iter().enumerate() {
            let among = |list: &str| reply[list].as_array()?.iter().find(|it| it["Id"] == id.to_string().as_str());
            let why =
                || among("Failed").and_then(|it| it["Message"].as_str()).unwrap_or("the reply leaves it out").into();
            match among("Successful") {
                Some(_) => outcome.sent.push(label),
                None => outcome.refused.push((label, why())),
            }
        }
        Ok(outcome)
    }
}
