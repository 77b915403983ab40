//! Messages in a JSON Lines file: what `yukue peek --export` writes, or lines as plain as `{"body": "…"}`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use broker::PeekedAttribute;
use encoding_rs_io::DecodeReaderBytesBuilder;
use queue::{Draft, RawAttribute, Settings, limits::MESSAGE_BYTES};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

/// A message of 1 MiB, with every character escaped.
const MAX_LINE_BYTES: u64 = 8 << 20;

pub struct Outgoing {
    pub body: String,
    pub attributes: BTreeMap<String, PeekedAttribute>,
    pub group: Option<String>,
    pub deduplication_id: Option<String>,
    pub delay: Option<i64>,
    pub trace_header: Option<String>,
}

#[derive(Deserialize)]
struct Line {
    body: Box<RawValue>,
    attributes: Option<BTreeMap<String, PeekedAttribute>>,
    group: Option<String>,
    deduplication_id: Option<String>,
    delay: Option<i64>,
    trace_header: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// What an export tells of a message's past, which a new message doesn't share.
const PAST: [&str; 10] = [
    "id",
    "status",
    "sent_at",
    "sender",
    "receive_count",
    "hidden_until",
    "expires_at",
    "dead_letter_source",
    "cause",
    "seq",
];

impl Outgoing {
    fn parse(line: &str) -> Result<Self> {
        ensure!(line.starts_with('{'), r#"each line must be a JSON object, such as {{"body": "text"}}"#);
        let Line { body, attributes, group, deduplication_id, delay, trace_header, others } =
            serde_json::from_str(line).map_err(|error| {
                anyhow!(
                    "{}",
                    error.to_string().replace(" line 1 column", " column").replace("i64", "a delay in whole seconds")
                )
            })?;
        if let Some(unknown) = others.keys().find(|name| !PAST.contains(&name.as_str())) {
            anyhow::bail!("unknown field {unknown:?}. Use body, attributes, group, deduplication_id and delay");
        }
        ensure!(body.get() != "null", "the body is null");
        // A body that is no string is sent as the JSON that it is.
        let body = if body.get().starts_with('"') { serde_json::from_str(body.get())? } else { body.get().into() };
        Ok(Self { body, attributes: attributes.unwrap_or_default(), group, deduplication_id, delay, trace_header })
    }

    fn draft(&self) -> Result<Draft> {
        let raw = |(name, it): (&String, &PeekedAttribute)| {
            RawAttribute::decoded(name, &it.data_type, &it.value)
                .with_context(|| format!("the value of attribute {name:?} is not base64"))
        };
        let attributes = self.attributes.iter().map(raw).collect::<Result<_>>()?;
        let (group, deduplication_id) = (self.group.clone(), self.deduplication_id.clone());
        Ok(Draft { attributes, group, deduplication_id, delay_secs: self.delay, ..Draft::text(&self.body) })
    }

    /// The members of `SendMessage` and the message's size, once it has passed the checks that its queue will make.
    pub fn into_entry(self, settings: &Settings) -> Result<(Value, usize)> {
        let draft = self.draft()?;
        let size = check_size(draft.size())?;
        draft.check(&"".into()).refusal(settings).map_or(Ok(()), Err)?;
        let attributes = self.attributes.into_iter().map(|(name, PeekedAttribute { data_type, value })| {
            let member = if data_type.starts_with("Binary") { "BinaryValue" } else { "StringValue" };
            (name, json!({ "DataType": data_type, member: value }))
        });
        let entry = json!({
            "MessageBody": self.body,
            "MessageAttributes": Value::from_iter(attributes),
            "MessageSystemAttributes": self.trace_header.map(|it| json!({ "AWSTraceHeader": { "DataType": "String", "StringValue": it } })),
            "MessageGroupId": self.group,
            "MessageDeduplicationId": self.deduplication_id,
            "DelaySeconds": self.delay,
        });
        Ok((entry, size))
    }
}

pub fn check_size(bytes: usize) -> Result<usize> {
    ensure!(bytes <= MESSAGE_BYTES, "the message is over the limit of {MESSAGE_BYTES} bytes");
    Ok(bytes)
}

/// A copy, so that it can be read twice even if it came from a pipe.
pub struct MessageFile {
    name: String,
    copy: File,
}

impl MessageFile {
    pub fn open(path: &Path) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let copy = || {
            let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
            let mut copy = tempfile::tempfile()?;
            io::copy(
                &mut DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source),
                &mut copy,
            )?;
            Ok::<_, io::Error>(copy)
        };
        Ok(Self { copy: copy().with_context(|| format!("cannot read {name}"))?, name })
    }

    pub fn place(&self, number: usize) -> String {
        format!("{}, line {number}", self.name)
    }

    /// Each message with its line's number. Blank lines are passed over.
    pub fn lines(&self) -> Result<impl Iterator<Item = Result<(usize, Outgoing)>>> {
        (&self.copy).rewind()?;
        let mut reader = BufReader::new(&self.copy);
        let lines = std::iter::from_fn(move || {
            let mut line = String::new();
            match reader.by_ref().take(MAX_LINE_BYTES).read_line(&mut line) {
                Ok(0) => None,
                Ok(length) if length as u64 == MAX_LINE_BYTES => Some(Err(anyhow!("the line is over 8 MiB long"))),
                read => Some(read.map(|_| line).context("save the file as UTF-8")),
            }
        });
        let filled = (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
        Ok(filled.map(|(number, line)| {
            Ok((number, line.and_then(|line| Outgoing::parse(line.trim())).with_context(|| self.place(number))?))
        }))
    }
}
