//! Turns a failed invocation into an entry for each message's history: the error, the log lines about the message, and
//! whether the failure was its own or only its batch's.
//!
//! A line names a message if it has the message's id or the record's sequence number, or its whole body.

use std::collections::HashMap;

use base::counted;
use queue::{
    Message,
    history::{BatchRole, Failure, FailureKind, Invocation, LogLine},
};
use runtime::{Finished, Outcome, error_type};
use serde_json::Value;
use uuid::Uuid;

use super::batch_result::{BatchItems, BatchResult};

/// Every failed message has its own selection of lines, so a large batch's messages each get less.
const BATCH_BYTES: usize = 256 << 10;
const MESSAGE_BYTES: std::ops::RangeInclusive<usize> = 768..=8192;
const ERROR_TYPE_BYTES: usize = 128;
/// Bodies are looked for only in batches this small, and only if they are long enough to mean something.
const BODY_SEARCH_BATCH: usize = 100;
const BODY_SEARCH_BYTES: std::ops::RangeInclusive<usize> = 8..=4096;
/// An id has at least this many, and so has each of AWS's sequence numbers. A shorter word could be any number.
const NAME_BYTES: usize = 21;
/// A traceback may go on for this many lines after a line that names a message.
const TRACEBACK_LINES: usize = 100;

/// Returns the error of a failed invocation, in the form that a message's history keeps.
pub fn failure_of(outcome: &Outcome) -> Option<Failure> {
    outcome.is_failure().then(|| failure_in(&outcome.json()))
}

fn failure_in(error: &Value) -> Failure {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let error_type = text(&error["errorType"]);
    let message = text(error.get("errorMessage").unwrap_or(error));
    let kind = match error_type.as_str() {
        error_type::TIMEOUT => FailureKind::Timeout,
        error_type::EXIT
        | error_type::EXTENSION_CRASH
        | error_type::OUT_OF_STORAGE
        | error_type::OUT_OF_MEMORY
        | error_type::INVALID_ENTRYPOINT
        | error_type::HOST_FAULT => FailureKind::Crash,
        _ => FailureKind::Exception,
    };
    // The platform's own messages start with the request's id, which a history has anyway.
    let plain =
        message.strip_prefix("RequestId: ").and_then(|rest| rest.split_once(" Error: ")).map(|(_, why)| why.to_owned());
    let frames = ["stackTrace", "trace"].into_iter().filter_map(|member| error[member].as_array()).flatten();
    let stack = frames.filter_map(Value::as_str).flat_map(str::lines).map(Into::into).collect();
    Failure { error_type, message: plain.unwrap_or(message), stack, ..Failure::plain(kind) }
}

pub fn not_invoked(function: &str, why: &str) -> Failure {
    let invocation = Invocation {
        function: function.into(),
        request_id: Uuid::nil(),
        batch_size: 1,
        role: BatchRole::Own,
        log: Vec::new(),
        lines_left_out: 0,
    };
    Failure { invocation: Some(invocation), ..Failure::saying(FailureKind::NotInvoked, why) }
}

/// Says in one line what went wrong in an invocation, if anything did.
pub fn error_line(outcome: &Outcome) -> Option<String> {
    const LISTED: &str = "\"itemIdentifier\"";
    if let Some(failure) = failure_of(outcome) {
        return Some(failure.error().chars().take(200).collect());
    }
    let listed = str::from_utf8(outcome.payload()).map_or(0, |result| result.matches(LISTED).count());
    (listed > 0).then(|| format!("{} in batchItemFailures", counted(listed, "message")))
}

/// Works out what a failed batch's error and log say about each of its messages.
pub struct BatchFailure<'a> {
    function: &'a str,
    finished: &'a Finished,
    batch: &'a [&'a Message],
    /// Holds for each line the messages that it names, by their index in the batch.
    named: Vec<Vec<usize>>,
    /// Holds for each message the lines that name it.
    lines_of: Vec<Vec<usize>>,
    /// The whole batch's error, unless messages were listed one by one.
    shared: Option<Failure>,
    /// The errors of single messages, which a batch processor has caught.
    own: HashMap<Uuid, Failure>,
    /// The index of the message that caused the whole batch's error, if that is known.
    cause: Option<usize>,
}

impl<'a> BatchFailure<'a> {
    pub fn new(function: &'a str, finished: &'a Finished, result: &BatchResult, items: BatchItems<'a>) -> Self {
        let (batch, find) = (items.messages, items.finder());
        let bodies = batch.iter().filter(|_| batch.len() <= BODY_SEARCH_BATCH).map(|message| message.body.text());
        let searched = Vec::from_iter(bodies.enumerate().filter(|(_, body)| BODY_SEARCH_BYTES.contains(&body.len())));
        let names = |text: &str| {
            let words =
                text.split(|c: char| !c.is_ascii_hexdigit() && c != '-').filter(|word| word.len() >= NAME_BYTES);
            let by_id = words.filter_map(|word| find(word.trim_matches('-')));
            let by_body = searched.iter().filter(|(_, body)| has_whole(text, body)).map(|(at, _)| *at);
            let mut named = Vec::from_iter(by_id.chain(by_body));
            named.sort_unstable();
            named.dedup();
            named
        };
        let named = Vec::from_iter(finished.log.iter().map(|line| names(line)));
        let mut lines_of = vec![Vec::new(); batch.len()];
        named.iter().enumerate().for_each(|(line, named)| named.iter().for_each(|&at| lines_of[at].push(line)));

        let shared = match result {
            BatchResult::BadReport(why) => {
                Some(Failure { message: (*why).into(), ..Failure::plain(FailureKind::BadReport) })
            }
            _ => failure_of(&finished.outcome),
        };
        let item_errors: Vec<Value> = serde_json::from_slice(&finished.item_errors).unwrap_or_default();
        let kind = if shared.is_some() { FailureKind::Exception } else { FailureKind::Reported };
        let own = item_errors.iter().filter_map(|error| {
            Some((batch[find(error["itemIdentifier"].as_str()?)?].id, Failure { kind, ..failure_in(error) }))
        });
        let mut batch_failure =
            Self { function, finished, batch, named, lines_of, shared, own: own.collect(), cause: None };
        if let Some(error) = batch_failure.shared.as_ref().filter(|_| !matches!(result, BatchResult::BadReport(_))) {
            batch_failure.cause = batch_failure.cause(error, &names(&error.message));
        }
        batch_failure
    }

    /// Returns the failure of an invocation that had no batch, if it has failed.
    pub fn of_call(function: &str, finished: &Finished) -> Option<Failure> {
        let no_message = Message { id: Uuid::max(), ..Message::of_server("") };
        let failure = || {
            BatchFailure::new(function, finished, &BatchResult::AllFailed, BatchItems::of_messages(&[&no_message]))
                .failure(0)
        };
        finished.outcome.is_failure().then(failure)
    }

    /// Returns the one message that the error names, or else the last that the log names, if it was logged with this error.
    /// Being named last proves nothing by itself: handlers log what they have finished, as well as what they take.
    fn cause(&self, error: &Failure, in_error: &[usize]) -> Option<usize> {
        let last_logged = self.named.iter().rfind(|named| !named.is_empty());
        match (in_error, last_logged.map(Vec::as_slice)) {
            (&[only], _) => Some(only),
            ([], Some(&[last])) => {
                let logged = self.reported(&self.lines_about(last)).error_type;
                (!logged.is_empty() && logged.rsplit('.').next() == Some(&error.error_type)).then_some(last)
            }
            _ => None,
        }
    }

    /// After a failure in a FIFO batch, Powertools fails the later messages without running them. For such a one, this
    /// returns the message that did fail.
    fn stopped_by(&self, at: usize) -> Option<Uuid> {
        let is_skipped = |message: &Message| {
            let error_type = &self.own.get(&message.id)?.error_type;
            Some(error_type.ends_with("ShortCircuitError") || error_type.ends_with("CircuitBreakerError"))
        };
        is_skipped(self.batch[at]).filter(|is_skipped| *is_skipped)?;
        let failed = || self.batch[..at].iter().rev().filter(|other| is_skipped(other) == Some(false));
        failed().find(|other| other.group == self.batch[at].group).or(failed().next()).map(|other| other.id)
    }

    /// Returns the failure of the message at this index of the batch.
    pub fn failure(&self, at: usize) -> Failure {
        let own_lines = self.lines_about(at);
        let stopped_by = self.stopped_by(at);
        let own = self.own.get(&stopped_by.unwrap_or(self.batch[at].id));
        let mut failure = own.or(self.shared.as_ref()).cloned().unwrap_or_else(|| self.reported(&own_lines));
        let role = match self.cause {
            _ if let Some(other) = stopped_by => BatchRole::Bystander(other),
            _ if own.is_some() || self.shared.is_none() || self.batch.len() == 1 => BatchRole::Own,
            Some(cause) if cause == at => BatchRole::Own,
            Some(cause) => BatchRole::Bystander(self.batch[cause].id),
            None => BatchRole::Unknown,
        };

        let budget = (BATCH_BYTES / self.batch.len()).clamp(*MESSAGE_BYTES.start(), *MESSAGE_BYTES.end());
        failure.error_type = cut(&failure.error_type, ERROR_TYPE_BYTES);
        failure.message = cut(&failure.message, budget / 8);
        failure.stack = self
            .within(budget * 3 / 8, failure.stack.iter().rev().enumerate())
            .into_iter()
            .rev()
            .map(|it| it.1)
            .collect();
        // The message's own lines come first, then the others from the end, where an error would be. Each part is shown in order.
        let log = &self.finished.log;
        let others = (0..log.len()).rev().filter(|line| own_lines.binary_search(line).is_err());
        let mut kept = self.within(budget / 2, own_lines.iter().copied().chain(others).map(|line| (line, &log[line])));
        kept.sort_by_key(|(line, _)| (own_lines.binary_search(line).is_err(), *line));
        let lines = Vec::from_iter(
            kept.into_iter().map(|(line, text)| LogLine { text, about_it: own_lines.binary_search(&line).is_ok() }),
        );
        failure.invocation = Some(Invocation {
            function: self.function.into(),
            request_id: self.finished.id,
            batch_size: self.batch.len(),
            role,
            lines_left_out: log.len() - lines.len(),
            log: lines,
        });
        failure
    }

    /// Returns as many of the first lines as fit in `bytes`, each cut to half of that, with paths relative to the zip.
    fn within<'t>(&self, bytes: usize, lines: impl Iterator<Item = (usize, &'t String)>) -> Vec<(usize, String)> {
        const OVERHEAD_BYTES: usize = 16;
        let fit = |left: &mut usize, (key, line): (usize, &String)| {
            let line = cut(line, bytes / 2).replace(&self.finished.task_root, "");
            *left = left.checked_sub(line.len() + OVERHEAD_BYTES)?;
            Some((key, line))
        };
        lines.scan(bytes, fit).collect()
    }

    /// Returns the lines that name a message, each with the traceback that follows it.
    fn lines_about(&self, at: usize) -> Vec<usize> {
        let log = &self.finished.log;
        let mut lines = Vec::new();
        for &first in &self.lines_of[at] {
            lines.push(first);
            let following =
                (first + 1..log.len()).take(TRACEBACK_LINES).take_while(|&line| self.named[line].is_empty());
            lines.extend(
                following.take_while(|&line| {
                    self.named[first].len() == 1 && continues_traceback(&log[line - 1], &log[line])
                }),
            );
        }
        lines
    }

    /// A listed message has no error but what the handler has logged about it.
    fn reported(&self, own_lines: &[usize]) -> Failure {
        // The log of a batch of one is about that one, even where a sequence number is too short to be looked for.
        let all = Vec::from_iter((0..self.named.len()).filter(|_| self.batch.len() == 1 && own_lines.is_empty()));
        let alone = own_lines.iter().chain(&all).filter(|&&line| self.named[line].len() <= 1);
        let texts = Vec::from_iter(alone.flat_map(|&line| texts_in(&self.finished.log[line])));
        let lines = Vec::from_iter(texts.iter().flat_map(|text| text.split(['\r', '\n'])));
        let (error_type, message) = lines
            .iter()
            .rev()
            .filter(|line| !line.starts_with(' '))
            .find_map(|line| error_in(line))
            .unwrap_or_default();
        let stack = lines.iter().filter(|line| line.starts_with("  ")).map(|line| (*line).into()).collect();
        Failure {
            error_type: error_type.into(),
            message: message.into(),
            stack,
            ..Failure::plain(FailureKind::Reported)
        }
    }
}

/// Returns the line itself or, of a JSON object, the strings in it. Those with a stack come last, and so count most.
fn texts_in(line: &str) -> Vec<String> {
    fn strings(value: Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text],
            Value::Array(items) => items.into_iter().flat_map(strings).collect(),
            Value::Object(members) => members.into_values().flat_map(strings).collect(),
            _ => Vec::new(),
        }
    }
    let object = line.find('{').and_then(|start| serde_json::from_str(&line[start..]).ok().map(|it| (start, it)));
    let Some((start, object)) = object else { return vec![line.into()] };
    if error_in(&line[..start]).is_some() {
        return vec![line.into()];
    }
    let mut texts = strings(object);
    texts.sort_by_key(|text| (text.contains('\n'), text.contains(": ")));
    texts
}

/// Returns whether `body` stands in `text` as more than the start or end of a longer word.
fn has_whole(text: &str, body: &str) -> bool {
    text.match_indices(body).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric) && !text[at + body.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Python's tracebacks are a heading, indented lines, and the error.
fn continues_traceback(previous: &str, line: &str) -> bool {
    let joins_two = line.starts_with("During handling of") || line.starts_with("The above exception");
    line.is_empty()
        || joins_two
        || line.starts_with("Traceback (")
        || line.starts_with("  ")
        || previous.starts_with("  ")
}

/// Finds an error's type and message in a line such as `order 7 failed: KeyError: 'price'` or `… ValueError('no price')`.
fn error_in(line: &str) -> Option<(&str, &str)> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    let ends = ["Error", "Exception"]
        .into_iter()
        .flat_map(|suffix| line.match_indices(suffix))
        .map(|(at, suffix)| at + suffix.len());
    let found = ends.filter(|&end| line[end..].starts_with([':', '(']) || end == line.len()).min();
    // The last line of a traceback has the type first, whatever that is called.
    let bare =
        line.find(": ").filter(|&end| line[..end].chars().all(in_name) && line[..end].contains(char::is_uppercase));
    let end = found.or(bare)?;
    let start = line[..end].trim_end_matches(in_name).len();
    let message = match line[end..].strip_prefix('(') {
        Some(arguments) => arguments.rsplit_once(')').map_or(arguments, |(inside, _)| inside),
        None => line[end..].trim_start_matches(':').trim(),
    };
    Some((&line[start..end], message))
}

fn cut(text: &str, bytes: usize) -> String {
    if text.len() > bytes { format!("{}…", &text[..text.floor_char_boundary(bytes)]) } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::error_in;

    #[test]
    fn an_error_is_found_in_the_ways_that_handlers_log_it() {
        for (line, error) in [
            ("KeyError: 'price'", Some(("KeyError", "'price'"))),
            ("order 7 failed: decimal.ConversionError: bad sum", Some(("decimal.ConversionError", "bad sum"))),
            ("2026-01-01T00:00:00.000Z\tid\tERROR\tm-1 Error: no stock", Some(("Error", "no stock"))),
            ("failed with ValueError('no (price)')", Some(("ValueError", "'no (price)'"))),
            ("app.OutOfStock: 品切れ", Some(("app.OutOfStock", "品切れ"))),
            ("注文ValueError", Some(("ValueError", ""))),
            ("handling: order 7", None),
        ] {
            assert_eq!(error_in(line), error, "{line}");
        }
    }
}
