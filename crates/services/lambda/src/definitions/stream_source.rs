//! The part of a mapping that only one from a stream has.

use base::{Account, Arn, Error, Name, Result};
use delivery::{
    Destination,
    stream::{Settings, Start, StartingPosition, StreamArn},
};
use serde::{Deserialize, Serialize};

use super::destination;
use crate::model::{CreateEventSourceMappingRequest, UpdateEventSourceMappingRequest};

const LEAST_MAX_AGE_SECS: u32 = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamSource {
    pub arn: StreamArn,
    pub start: Start,
    pub settings: Settings,
    pub on_failure: Option<Destination>,
}

impl StreamSource {
    pub(super) fn new(arn: StreamArn, input: &CreateEventSourceMappingRequest) -> Result<Self> {
        let position = input.starting_position.ok_or_else(|| {
            Error::invalid(
                "1 validation error detected: Value null at 'startingPosition' failed to satisfy constraint: Member must \
                 not be null.",
            )
        })?;
        let position = StartingPosition::new(position.as_str(), input.starting_position_timestamp, &arn)?;
        Ok(Self { arn, start: Start::new(position), settings: Settings::default(), on_failure: None })
    }

    pub(super) fn with_defaults(self) -> Self {
        Self { settings: Settings::default(), on_failure: None, ..self }
    }

    pub(super) fn apply(&mut self, input: &UpdateEventSourceMappingRequest, account: &Account) -> Result<()> {
        let it = &mut self.settings;
        it.parallelism = input.parallelization_factor.map_or(it.parallelism, |factor| factor as u32);
        it.bisects = input.bisect_batch_on_function_error.unwrap_or(it.bisects);
        // The value -1 stands for no limit.
        it.max_retries = input.maximum_retry_attempts.map_or(it.max_retries, |most| most.try_into().ok());
        it.max_age_secs = input.maximum_record_age_in_seconds.map_or(it.max_age_secs, |secs| secs.try_into().ok());
        it.tumbling_secs = input.tumbling_window_in_seconds.map_or(it.tumbling_secs, |secs| secs as u32);
        if it.max_age_secs.is_some_and(|secs| secs < LEAST_MAX_AGE_SECS) {
            return Err(Error::invalid(format!(
                "MaximumRecordAgeInSeconds must be -1, or at least {LEAST_MAX_AGE_SECS}."
            )));
        }
        let Some(config) = input.destination_config.clone() else { return Ok(()) };
        if config.on_success.and_then(|it| it.destination).is_some_and(|arn| !arn.is_empty()) {
            return Err(Error::invalid("A mapping has no OnSuccess destination."));
        }
        let arn = config.on_failure.and_then(|it| it.destination).filter(|arn| !arn.is_empty());
        self.on_failure = arn.map(|arn| self.destination(&arn, account)).transpose()?;
        Ok(())
    }

    fn destination(&self, arn: &str, account: &Account) -> Result<Destination> {
        match (Destination::from_arn(arn, account), Arn::parse(arn)) {
            (Some(to @ (Destination::Queue(_) | Destination::Topic(_))), _) if !to.is_fifo() => Ok(to),
            (_, Some(Arn { service: "s3", resource, .. })) if !resource.contains('/') => {
                Ok(Destination::Bucket(Name::new(self.arn.region(), resource)))
            }
            _ => Err(destination::invalid(arn).with_hint("It must be a standard queue, a standard topic or a bucket.")),
        }
    }
}
