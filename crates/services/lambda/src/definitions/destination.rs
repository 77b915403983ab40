//! Where a function may send the records of its asynchronous calls, and its dead letters.

use base::{Account, Arn, Error, Result};
use delivery::Destination;

pub(super) fn for_results(arn: &str, account: &Account) -> Result<Destination> {
    match Destination::from_arn(arn, account) {
        Some(Destination::Queue(queue)) if queue.is_fifo() => Err(invalid(arn)),
        Some(Destination::LogGroup(_) | Destination::Api(_)) => Err(invalid(arn)),
        Some(destination) => Ok(destination),
        None if Arn::parse(arn).is_some_and(|arn| arn.service == "s3") => Err(Error::invalid(format!(
            "yukue delivers to standard queues, topics, functions and buses, so not to {arn}."
        ))),
        None => Err(invalid(arn)),
    }
}

pub(super) fn for_dead_letters(arn: &str, region: &str, account: &Account) -> Result<Destination> {
    match for_results(arn, account)? {
        Destination::Function(_) | Destination::Bus(_) => {
            Err(Error::invalid("DeadLetterConfig's TargetArn must be a standard queue or a topic."))
        }
        other if other.region() != region => {
            Err(Error::invalid("DeadLetterConfig's TargetArn must be in the same region as the function."))
        }
        other => Ok(other),
    }
}

pub(crate) fn invalid(arn: &str) -> Error {
    Error::invalid(format!("The destination ARN {arn} is invalid."))
}
