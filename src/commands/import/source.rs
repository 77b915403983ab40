//! The queue that an import drains, at a server that is not ours.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::Uri;
use queue::{QueueName, batch::MAX_ENTRIES};
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    client::{Client, NotJson, key_for_other_server},
    message_file::{self, Outgoing},
};

/// A message stays hidden for this long, and comes back if the import has died meanwhile.
pub const HIDDEN_FOR: Duration = Duration::from_secs(30);
const CALL_TIME: Duration = Duration::from_secs(20);

pub struct Source {
    client: Client,
    url: String,
}

pub struct Received {
    pub id: String,
    pub handle: String,
    pub group: Option<String>,
    pub message: Result<Outgoing>,
}

/// Returns the region in the URL of a queue of AWS, LocalStack or yukue.
fn region_in(url: &Uri) -> Option<&str> {
    match Vec::from_iter(url.host()?.split('.'))[..] {
        ["sqs" | "sqs-fips", region, _, ..] | [region, "queue", _, ..] | [_, "sqs", region, "vpce", ..]
            if region.contains('-') =>
        {
            Some(region)
        }
        _ => QueueName::in_path(url.path()).0,
    }
}

impl Source {
    /// Our own key is never used for it.
    pub fn new(url: &Uri, region: Option<String>, usual_region: String) -> Self {
        let key = key_for_other_server("IMPORT");
        let region = region.or(region_in(url).map(Into::into)).unwrap_or(usual_region);
        Self { client: Client::of_other_server(url.clone(), region, key), url: url.to_string() }
    }

    pub fn with_new_connection(&self) -> Self {
        Self { client: self.client.with_new_connection(), url: self.url.clone() }
    }

    async fn call(&self, operation: &str, mut input: Value) -> Result<Value> {
        input["QueueUrl"] = self.url.as_str().into();
        let target = format!("AmazonSQS.{operation}");
        let reply = tokio::time::timeout(CALL_TIME, self.client.call("sqs", &target, &input)).await;
        let reply = reply.unwrap_or_else(|_| Err(anyhow!("no answer within {} seconds", CALL_TIME.as_secs())));
        let explained = |error: anyhow::Error| match error.is::<NotJson>() || error.is::<serde_json::Error>() {
            true => anyhow!("its server does not answer in SQS's JSON protocol. A release from 2024 or later does"),
            false => error,
        };
        reply.map_err(explained).with_context(|| format!("{operation} has failed at {}", self.url))
    }

    /// Returns how many messages it has, also in flight or delayed.
    pub async fn count(&self) -> Result<u64> {
        let names = ["", "NotVisible", "Delayed"].map(|state| format!("ApproximateNumberOfMessages{state}"));
        let reply = self.call("GetQueueAttributes", json!({ "AttributeNames": names })).await?;
        let counts = Vec::from_iter(names.iter().filter_map(|name| reply["Attributes"][name].as_str()?.parse().ok()));
        ensure!(!counts.is_empty(), "{} tells no number of messages. Is it a queue?", self.url);
        Ok(counts.into_iter().fold(0, u64::saturating_add))
    }

    /// A source that can't be asked counts as having none.
    pub async fn has_dead_letter_queue(&self) -> bool {
        let reply = self.call("GetQueueAttributes", json!({ "AttributeNames": ["RedrivePolicy"] })).await;
        reply.is_ok_and(|reply| reply["Attributes"]["RedrivePolicy"].as_str().is_some_and(|it| !it.is_empty()))
    }

    /// A short poll of AWS's can miss messages, so this waits for a second.
    pub async fn receive(&self) -> Result<Vec<Received>> {
        let input = json!({
            "MaxNumberOfMessages": MAX_ENTRIES,
            "VisibilityTimeout": HIDDEN_FOR.as_secs(),
            "WaitTimeSeconds": 1,
            "AttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
        });
        let read = |found: &Value| {
            let text =
                |name| found[name].as_str().map(String::from).with_context(|| format!("a message has no {name}"));
            let message = message_file::received(&to_raw_value(found)?);
            let group = found["Attributes"]["MessageGroupId"].as_str().map(String::from);
            Ok(Received { id: text("MessageId")?, handle: text("ReceiptHandle")?, group, message })
        };
        self.call("ReceiveMessage", input).await?["Messages"].as_array().into_iter().flatten().map(read).collect()
    }

    pub async fn delete(&self, handles: &[String]) -> Result<()> {
        let entry = |(id, handle): (usize, &String)| json!({ "Id": id.to_string(), "ReceiptHandle": handle });
        let entries = Value::from_iter(handles.iter().enumerate().map(entry));
        let reply = self.call("DeleteMessageBatch", json!({ "Entries": entries })).await?;
        let failed = &reply["Failed"][0];
        let why = failed["Message"].as_str().or(failed["Code"].as_str()).unwrap_or_default();
        ensure!(failed.is_null(), "{} has refused a delete: {why}", self.url);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_is_read_from_the_urls_that_have_one() {
        for (url, region) in [
            ("https://sqs.eu-west-1.amazonaws.com/111122223333/q", Some("eu-west-1")),
            ("https://eu-west-1.queue.amazonaws.com/111122223333/q", Some("eu-west-1")),
            ("https://vpce-1a2b.sqs.eu-west-1.vpce.amazonaws.com/111122223333/q", Some("eu-west-1")),
            ("http://sqs.eu-west-1.localhost.localstack.cloud:4566/000000000000/q", Some("eu-west-1")),
            ("http://localhost:4566/queue/eu-west-1/000000000000/q", Some("eu-west-1")),
            ("http://sqs.example.com/000000000000/q", None),
            ("http://localhost:9324/queue/q", None),
        ] {
            assert_eq!(region_in(&url.parse().unwrap()), region, "{url}");
        }
    }
}
