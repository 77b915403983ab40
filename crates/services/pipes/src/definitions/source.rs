//! A pipe's source, and how its batches are gathered.

use std::time::Duration;

use aws_protocol::{from_stored_properties, to_json};
use base::{Account, Error, Result};
use delivery::{
    Destination,
    stream::{Settings, StartingPosition, StreamArn},
};
use queue::QueueName;

use crate::api::model::{PipeSourceKinesisStreamParameters, PipeSourceParameters};

pub enum Source {
    Queue(QueueName),
    Stream(Stream),
}

pub struct Stream {
    pub arn: StreamArn,
    pub position: StartingPosition,
    pub settings: Settings,
    pub dead_letters: Option<Destination>,
}

/// This is the size of a batch if one is given, and how long a batch waits to be filled.
pub type Batching = (Option<usize>, Duration);

fn batching(size: Option<i64>, window_secs: Option<i64>) -> Batching {
    (size.map(|size| size as usize), Duration::from_secs(window_secs.unwrap_or_default() as u64))
}

impl Source {
    /// Returns `None` if the ARN is of no queue or stream of this account.
    pub fn new(arn: &str, parameters: PipeSourceParameters, account: &Account) -> Result<Option<(Self, Batching)>> {
        let PipeSourceParameters { sqs_queue_parameters: of_queue, kinesis_stream_parameters: of_kinesis, .. } =
            parameters;
        // A table's stream has the parameters of Kinesis, but for the start at a time.
        let of_table =
            parameters.dynamo_db_stream_parameters.map(|it| from_stored_properties(&to_json(it))).transpose()?;
        let missing =
            |member| Err(Error::invalid(format!("This Source needs SourceParameters.{member}, and no other kind.")));
        match (Destination::from_arn(arn, account), StreamArn::parse(arn, account), of_queue, of_kinesis, of_table) {
            (Some(Destination::Queue(queue)), _, given, None, None) => {
                let given = given.unwrap_or_default();
                Ok(Some((Self::Queue(queue), batching(given.batch_size, given.maximum_batching_window_in_seconds))))
            }
            (Some(Destination::Queue(_)), ..) => {
                Err(Error::invalid("A queue as the Source has no stream's parameters."))
            }
            (_, Some(arn), None, Some(given), None) if arn.is_kinesis() => Stream::read(arn, given, account).map(Some),
            (_, Some(arn), None, None, Some(given)) if !arn.is_kinesis() => Stream::read(arn, given, account).map(Some),
            (_, Some(arn), ..) if arn.is_kinesis() => missing("KinesisStreamParameters"),
            (_, Some(_), ..) => missing("DynamoDBStreamParameters"),
            _ => Ok(None),
        }
    }

    pub fn queue(&self) -> Option<&QueueName> {
        if let Self::Queue(queue) = self { Some(queue) } else { None }
    }

    pub fn stream(&self) -> Option<&Stream> {
        if let Self::Stream(stream) = self { Some(stream) } else { None }
    }

    pub fn region(&self) -> &str {
        match self {
            Self::Queue(queue) => queue.region(),
            Self::Stream(stream) => stream.arn.region(),
        }
    }

    /// Tells whether the events of one group or key must reach the target in their order.
    pub fn is_ordered(&self) -> bool {
        self.queue().is_none_or(QueueName::is_fifo)
    }
}

impl Stream {
    fn read(arn: StreamArn, given: PipeSourceKinesisStreamParameters, account: &Account) -> Result<(Source, Batching)> {
        let position =
            StartingPosition::new(given.starting_position.as_str(), given.starting_position_timestamp, &arn)?;
        let settings = Settings {
            parallelism: given.parallelization_factor.map_or(1, |factor| factor as u32),
            bisects: given.on_partial_batch_item_failure.is_some(),
            // The value -1 stands for no limit.
            max_retries: given.maximum_retry_attempts.and_then(|most| most.try_into().ok()),
            max_age_secs: given
                .maximum_record_age_in_seconds
                .and_then(|secs| secs.try_into().ok())
                .filter(|&secs| secs > 0),
            tumbling_secs: 0,
        };
        let destination = |arn: String| match Destination::from_arn(&arn, account) {
            Some(to @ (Destination::Queue(_) | Destination::Topic(_))) if !to.is_fifo() => Ok(to),
            _ => Err(Error::invalid("DeadLetterConfig's Arn must be a standard queue or topic of this account.")),
        };
        let dead_letters = given.dead_letter_config.and_then(|it| it.arn).map(destination).transpose()?;
        let stream = Self { arn, position, settings, dead_letters };
        Ok((Source::Stream(stream), batching(given.batch_size, given.maximum_batching_window_in_seconds)))
    }
}
