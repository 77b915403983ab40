//! An event on a bus, and the checks on one that is put there.

use base::{Account, Error, Result, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use uuid::Uuid;

use crate::api::rules::model::PutEventsRequestEntry;

const MAX_SOURCE_CHARS: usize = 256;
const MAX_DETAIL_TYPE_CHARS: usize = 128;
/// AWS counts this for an entry that has a `Time`.
const TIME_BYTES: usize = 14;

/// What the sender of an event gives.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    pub source: String,
    pub detail_type: String,
    #[serde(default)]
    pub resources: Vec<String>,
    pub time: Option<String>,
    /// An event that comes from another bus keeps its region.
    pub region: Option<String>,
    /// It stays as it was written, so that large numbers stay exact.
    pub detail: Box<RawValue>,
}

pub struct Event {
    pub id: Uuid,
    pub accepted_at: Timestamp,
    pub value: Value,
    pub text: String,
    pub trace_header: Option<String>,
    /// A rule has sent it here, so no rule may send it to a further bus.
    pub is_forwarded: bool,
}

fn malformed_detail() -> Error {
    Error::coded("MalformedDetail", "Detail is malformed.")
}

impl Entry {
    /// See <https://docs.aws.amazon.com/eventbridge/latest/userguide/eb-putevents.html#eb-putevent-size>.
    pub fn size_of(it: &PutEventsRequestEntry) -> usize {
        let texts = [&it.source, &it.detail_type, &it.detail].into_iter().flatten();
        texts.chain(it.resources.iter().flatten()).map(String::len).sum::<usize>() + it.time.map_or(0, |_| TIME_BYTES)
    }

    /// The error has the code that the entry's result is to have.
    pub fn of_client(it: PutEventsRequestEntry) -> Result<Self> {
        let required = |name: &str, value: Option<String>, most: usize| {
            let why = match value.filter(|text| !text.is_empty()) {
                Some(text) if text.len() <= most || text.chars().count() <= most => return Ok(text),
                Some(_) => format!("{name} can have {most} characters"),
                None => format!("{name} is a required argument"),
            };
            Err(Error::coded("InvalidArgument", format!("Parameter {name} is not valid. Reason: {why}.")))
        };
        let source = required("Source", it.source, MAX_SOURCE_CHARS)?;
        if source.starts_with("aws.") {
            return Err(Error::coded("NotAuthorizedForSourceException", "Not authorized for the source."));
        }
        Ok(Self {
            source,
            detail_type: required("DetailType", it.detail_type, MAX_DETAIL_TYPE_CHARS)?,
            detail: RawValue::from_string(required("Detail", it.detail, usize::MAX)?)
                .map_err(|_| malformed_detail())?,
            resources: it.resources.unwrap_or_default(),
            time: it.time.map(time_of),
            region: None,
        })
    }

    pub fn of_scheduled_rule(rule_arn: &str, due: Timestamp) -> Self {
        Self {
            source: "aws.events".into(),
            detail_type: "Scheduled Event".into(),
            resources: vec![rule_arn.into()],
            time: Some(time_of(due)),
            region: None,
            detail: RawValue::from_string("{}".into()).expect("that is JSON"),
        }
    }
}

fn time_of(at: Timestamp) -> String {
    format!("{:.0}", at.calendar())
}

impl Event {
    pub fn new(id: Uuid, entry: Entry, region: &str, account: &Account, now: Timestamp) -> Result<Self> {
        let detail: Map<String, Value> = serde_json::from_str(entry.detail.get()).map_err(|_| malformed_detail())?;
        let mut value = json!({
            "version": "0",
            "id": id,
            "detail-type": entry.detail_type,
            "source": entry.source,
            "account": account.id(),
            "time": entry.time.unwrap_or_else(|| time_of(now)),
            "region": entry.region.as_deref().unwrap_or(region),
            "resources": entry.resources,
        });
        let mut text = value.to_string();
        text.pop();
        text.extend([r#","detail":"#, entry.detail.get(), "}"]);
        value["detail"] = detail.into();
        Ok(Self { id, accepted_at: now, value, text, trace_header: None, is_forwarded: false })
    }
}
