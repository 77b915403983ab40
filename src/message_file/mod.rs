//! The files that `yukue send --file` reads.
//!
//! - `text`: a file as lines, or as JSON values.
//! - `envelope`: the objects that have a body and its attributes.
//! - `outgoing`: the message that comes of each.
//!
//! Without `--format` the content decides, and a file that could be read in two ways is refused.

mod envelope;
mod outgoing;
mod text;

use std::{fmt, fs::File, io, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::value::RawValue;

use envelope::{Kind, Object, body_text};
pub use outgoing::{Outgoing, check_size};
use text::Reader;

const AS_LINES: &str = "To send each line as it is, pass --format lines";
const AS_EITHER: &str = "Pass --format json to send each object whole, or --format messages to send its body";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Each line is a body.
    Lines,
    /// Each JSON value, or each item of an array, is a body.
    Json,
    /// Each JSON object has a body in it, as in an export or in what AWS's clients write.
    Messages,
}

/// Reads one message of a receive's reply.
pub fn received(message: &RawValue) -> Result<Outgoing> {
    Object::of(message).message()
}

/// Where a message is in its file.
#[derive(Clone, Copy)]
pub struct Place {
    line: usize,
    /// The message's number in a list, since a whole list can be on one line.
    item: Option<usize>,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}", self.line)?;
        self.item.map_or(Ok(()), |item| write!(formatter, " (item {item})"))
    }
}

/// Holds a copy of the file, so that it can be read twice even if it came from a pipe.
pub struct MessageFile {
    pub name: String,
    copy: File,
    format: Option<Format>,
}

impl MessageFile {
    pub fn open(path: &Path, format: Option<Format>) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let copy = if path == "-" { text::copy(io::stdin()) } else { File::open(path).and_then(text::copy) };
        let copy = copy.with_context(|| format!("cannot read {name}"))?;
        let is_table =
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv") || it.eq_ignore_ascii_case("tsv"));
        ensure!(format.is_some() || !is_table, "{name} may be a table, and yukue reads no columns. {AS_LINES}");
        Ok(Self { name, copy, format })
    }

    pub fn place(&self, place: Place) -> String {
        format!("{}, {place}", self.name)
    }

    /// Reads the messages from the start. The caller must stop at the first error.
    pub fn messages(&self) -> Result<impl Iterator<Item = Result<(Place, Outgoing)>>> {
        let is_json = match self.format {
            Some(format) => format != Format::Lines,
            None => Reader::new(&self.copy)?.next_line().ok().flatten().is_some_and(|line| starts_json(&line)),
        };
        let reader = Reader::new(&self.copy)?;
        let mut parser = Parser { file: self, reader, found: None, values: 0, has_row: false };
        let batches =
            std::iter::from_fn(move || if is_json { parser.next_value() } else { parser.next_line() }.transpose());
        Ok(batches.flat_map(|batch| {
            let (messages, error) = batch.map_or_else(|error| (Vec::new(), Some(error)), |messages| (messages, None));
            messages.into_iter().map(Ok).chain(error.map(Err))
        }))
    }
}

/// A line of a log can start with `[` too.
fn starts_json(line: &str) -> bool {
    let line = line.trim();
    let is_value = || serde_json::from_str::<&RawValue>(line).is_ok();
    match line.strip_prefix('[').map(str::trim_start) {
        Some(rest) => rest.is_empty() || rest.starts_with(['{', '[', '"']) || rest.ends_with(',') || is_value(),
        None => line.starts_with('{') || line == "null" || line.starts_with('"') && is_value(),
    }
}

type Found = Vec<(Place, Outgoing)>;

/// One reading of a file, from its start.
struct Parser<'a> {
    file: &'a MessageFile,
    reader: Reader<'a>,
    /// The format of the JSON so far, if none was given.
    found: Option<Format>,
    /// How many JSON values have been read at the top level.
    values: usize,
    /// Whether one of them was an array of bodies on one line, which may itself be a body.
    has_row: bool,
}

impl Parser<'_> {
    fn place(&self) -> Place {
        Place { line: self.reader.line, item: None }
    }

    fn next_line(&mut self) -> Result<Option<Found>> {
        let line = self.reader.next_line();
        let place = self.place();
        let at = || self.file.place(self.place());
        let Some(line) = line.with_context(at)? else { return Ok(None) };
        if self.file.format.is_none() {
            check_plain(&line).with_context(at)?;
        }
        Ok(Some(vec![(place, Outgoing::with_body(line))]))
    }

    fn next_value(&mut self) -> Result<Option<Found>> {
        let value = self.reader.next_value().map_err(|error| anyhow!("{error:#}. {AS_LINES}"));
        let file = self.file;
        let start = self.place();
        let Some(value) = value.with_context(|| file.place(start))? else { return Ok(None) };
        let array = serde_json::from_str::<Vec<&RawValue>>(value.get()).ok();
        let is_array = array.is_some();
        // AWS's CLI prints null for a `--query` of a receive that found nothing.
        let parts = array.unwrap_or_else(|| if value.get() == "null" { Vec::new() } else { vec![&value] });

        let mut found = Vec::new();
        let mut place = start;
        let mut counted_to = 0;
        for part in parts {
            let list = (file.format != Some(Format::Json)).then(|| Object::of(part).list()).flatten();
            let is_listed = list.is_some();
            if is_listed {
                self.require_format(Format::Messages).with_context(|| file.place(place))?;
            }
            for item in list.unwrap_or(vec![part]) {
                let offset = item.get().as_ptr().addr() - value.get().as_ptr().addr();
                place.line += text::line_ends(&value.get()[counted_to..offset]);
                place.item = (is_array || is_listed).then_some(found.len() + 1);
                counted_to = offset;
                found.push((place, self.message(item, is_listed).with_context(|| file.place(place))?));
            }
        }
        if file.format.is_none() {
            self.check_unambiguous(value.get()).with_context(|| file.place(start))?;
        }
        Ok(Some(found))
    }

    fn message(&mut self, value: &RawValue, is_listed: bool) -> Result<Outgoing> {
        let object = Object::of(value);
        let format = match (self.file.format, object.kind(is_listed)) {
            (Some(format), _) => format,
            (_, Kind::Body) => self.require_format(Format::Json)?,
            (_, Kind::Message) => self.require_format(Format::Messages)?,
            (_, Kind::Either(field)) => {
                bail!("this object has a body, but its field {field:?} may make it one of your own. {AS_EITHER}")
            }
        };
        match format {
            Format::Messages => {
                object.message().map_err(|error| anyhow!("{error:#}. To send each object whole, pass --format json"))
            }
            _ => body_text(value).map(Outgoing::with_body),
        }
    }

    fn require_format(&mut self, format: Format) -> Result<Format> {
        ensure!(
            *self.found.get_or_insert(format) == format,
            "some of the file's objects have a body in them, and some don't. {AS_EITHER}"
        );
        Ok(format)
    }

    /// Refuses a value at the top level that reads otherwise as a line.
    fn check_unambiguous(&mut self, value: &str) -> Result<()> {
        self.values += 1;
        self.has_row |= self.found == Some(Format::Json) && value.starts_with('[') && !value.contains('\n');
        ensure!(
            !self.has_row || self.values == 1,
            "an array on a line of its own may be one body or several. Pass --format lines for one, or --format json"
        );
        ensure!(
            !value.starts_with('"'),
            "the quotes may belong to the body. Pass --format lines to keep them, or --format json to read a JSON string"
        );
        Ok(())
    }
}

/// Refuses a line which shows that a file is more than one body a line.
fn check_plain(line: &str) -> Result<()> {
    let is_message = |value: &RawValue| {
        let first = serde_json::from_str::<Vec<&RawValue>>(value.get()).ok().and_then(|items| items.first().copied());
        let object = Object::of(first.unwrap_or(value));
        object.list().is_some() || !matches!(object.kind(false), Kind::Body)
    };
    ensure!(
        !["{", "["].contains(&line.trim()) && !serde_json::from_str(line).is_ok_and(is_message),
        "this is JSON with messages in it, but the file starts with plain text. Remove that text. {AS_LINES}"
    );
    ensure!(
        line != "Messages:" && !line.starts_with("MESSAGES\t"),
        "this looks like the AWS CLI's text or YAML. Save it with --output json. {AS_LINES}"
    );
    Ok(())
}
