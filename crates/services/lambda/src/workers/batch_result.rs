//! What a function's result means for the messages of its batch.

use std::collections::{HashMap, HashSet};

use queue::Message;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use uuid::Uuid;

use crate::Outcome;

/// The messages of a batch, or those that stand for a stream's records.
#[derive(Clone, Copy)]
pub struct BatchItems<'a> {
    pub messages: &'a [&'a Message],
    /// A function names a record by this, and a message by its id. A queue's batch has none.
    pub sequence_numbers: &'a [&'a str],
}

impl<'a> BatchItems<'a> {
    pub fn of_messages(messages: &'a [&'a Message]) -> Self {
        Self { messages, sequence_numbers: &[] }
    }

    /// Returns a function that finds the index of the item which an `itemIdentifier` names.
    pub(super) fn finder(self) -> impl Fn(&str) -> Option<usize> + 'a {
        let by_id = HashMap::<_, _>::from_iter(self.messages.iter().map(|message| message.id).zip(0..));
        let by_number = HashMap::<_, _>::from_iter(self.sequence_numbers.iter().copied().zip(0..));
        move |text| if by_number.is_empty() { by_id.get(&text.parse().ok()?) } else { by_number.get(text) }.copied()
    }
}

#[derive(Debug, PartialEq)]
pub enum BatchResult {
    AllDone,
    /// The function threw, timed out or exited.
    AllFailed,
    SomeFailed(HashSet<Uuid>),
    /// The report can't be used, so the whole batch returns.
    BadReport(&'static str),
    /// The function listed failures, but the mapping lacks `ReportBatchItemFailures`, so the whole batch is deleted.
    ReportIgnored(HashSet<Uuid>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    batch_item_failures: Option<Value>,
}

impl BatchResult {
    pub fn of(outcome: &Outcome, batch: BatchItems, reports_item_failures: bool) -> Self {
        let Outcome::Returned(result) = outcome else { return Self::AllFailed };
        match (
            Self::listed(result).map(|items| Self::read(&items, batch)).unwrap_or_else(Self::BadReport),
            reports_item_failures,
        ) {
            (result, true) => result,
            (Self::SomeFailed(listed), false) => Self::ReportIgnored(listed),
            (_, false) => Self::AllDone,
        }
    }

    /// Tells whether a function has succeeded with all items, whichever they are.
    pub fn is_all_done(outcome: &Outcome) -> bool {
        matches!(outcome, Outcome::Returned(result) if Self::listed(result).is_ok_and(|items| items.is_empty()))
    }

    fn listed(result: &[u8]) -> Result<Vec<Value>, &'static str> {
        let failures = match result.trim_ascii() {
            [] => Ok(None),
            object @ [b'{', ..] => serde_json::from_slice(object).map(|report: Report| report.batch_item_failures),
            other => serde_json::from_slice::<&RawValue>(other).map(|_| None),
        };
        match failures.map_err(|_| "the result is not valid JSON")? {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err("batchItemFailures is not a list"),
        }
    }

    fn read(items: &[Value], batch: BatchItems) -> Self {
        if items.is_empty() {
            return Self::AllDone;
        }
        let find = batch.finder();
        let id = |item: &Value| Some(batch.messages[find(item["itemIdentifier"].as_str()?)?].id);
        items.iter().map(id).collect::<Option<_>>().map(Self::SomeFailed).unwrap_or(Self::BadReport(
            match batch.sequence_numbers {
                [] => "an item of batchItemFailures has no itemIdentifier that is a messageId of this batch",
                _ => "an item of batchItemFailures has no itemIdentifier that is a sequence number of this batch",
            },
        ))
    }

    pub fn fails(&self, id: Uuid) -> bool {
        match self {
            Self::AllDone => false,
            Self::AllFailed | Self::BadReport(_) => true,
            Self::SomeFailed(failed) | Self::ReportIgnored(failed) => failed.contains(&id),
        }
    }
}
