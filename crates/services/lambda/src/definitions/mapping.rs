//! An event source mapping: which queue or stream feeds which function, and how.

use std::{fmt, ops::RangeInclusive, time::Duration};

use base::{Account, Arn, Error, Result, Tags, Timestamp, checks::within};
use delivery::stream::{DEFAULT_BATCH_SIZE, StreamArn};
use event_pattern::{Filter, check_mapping_patterns};
use queue::{QueueName, Settings};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Config, FunctionName, StreamSource};
use crate::model::{self, CreateEventSourceMappingRequest, ProvisionedPollerConfig, UpdateEventSourceMappingRequest};

/// The console offers this range. The model checks it.
pub const BATCH_SIZE: RangeInclusive<u32> = 1..=10_000;
/// One receive gives at most this many messages, so a larger batch needs a window.
const ONE_RECEIVE: u32 = 10;
const MAX_FILTERS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub id: Uuid,
    #[serde(flatten)]
    pub source: Source,
    pub function: FunctionName,
    pub enabled: bool,
    pub batch_size: u32,
    pub window_secs: u32,
    pub reports_item_failures: bool,
    pub max_concurrency: Option<u32>,
    /// The patterns are kept as they were given.
    pub filters: Vec<String>,
    /// These are the minimum and the maximum of `ProvisionedPollerConfig`.
    pub pollers: Option<(u32, u32)>,
    pub metrics: Option<Vec<String>>,
    pub kms_key: Option<String>,
    pub tags: Tags,
    pub modified_at: Timestamp,
    /// This is when the function first listed failures that this mapping then ignored.
    pub ignored_report_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Queue(QueueName),
    Stream(Box<StreamSource>),
}

impl Source {
    /// Takes the members of a new mapping. A stream's start is yet to be found.
    pub fn new(input: &CreateEventSourceMappingRequest, account: &Account) -> Result<Self> {
        let arn = input.event_source_arn.as_deref().ok_or_else(|| Error::invalid("Unrecognized event source."))?;
        if let Some(stream) = StreamArn::parse(arn, account) {
            return Ok(Self::Stream(StreamSource::new(stream, input)?.into()));
        }
        match Arn::parse(arn).map(|arn| arn.service) {
            Some("sqs") if input.starting_position.is_some() => {
                Err(Error::invalid("StartingPosition is not valid for SQS event sources."))
            }
            Some("sqs") if input.starting_position_timestamp.is_some() => Err(unsupported("StartingPositionTimestamp")),
            Some("sqs") => QueueName::from_arn(account, arn).map(Self::Queue).ok_or_else(no_queue),
            Some("kinesis" | "dynamodb") => Err(Error::invalid(format!("Stream not found: {arn}"))),
            _ => Err(Error::invalid("Unrecognized event source. yukue maps queues, and Kinesis and DynamoDB streams.")),
        }
    }

    pub fn queue(&self) -> Option<&QueueName> {
        if let Self::Queue(queue) = self { Some(queue) } else { None }
    }

    pub fn stream(&self) -> Option<&StreamSource> {
        if let Self::Stream(stream) = self { Some(stream) } else { None }
    }

    pub fn arn(&self, account: &Account) -> String {
        match self {
            Self::Queue(queue) => queue.arn(account),
            Self::Stream(stream) => stream.arn.as_str().into(),
        }
    }

    pub fn region(&self) -> &str {
        match self {
            Self::Queue(queue) => queue.region(),
            Self::Stream(stream) => stream.arn.region(),
        }
    }

    /// Tells whether the two are one queue or one stream, whatever their settings.
    pub fn is_same(&self, other: &Self) -> bool {
        match self.stream().zip(other.stream()) {
            Some((own, other)) => own.arn.is_same(&other.arn),
            None => self == other,
        }
    }
}

/// A queue goes by its bare name.
impl fmt::Display for Source {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(queue) => to.write_str(queue.name()),
            Self::Stream(stream) => stream.arn.fmt(to),
        }
    }
}

pub(crate) fn no_queue() -> Error {
    Error::invalid(
        "Error occurred while ReceiveMessage. SQS Error Code: AWS.SimpleQueueService.NonExistentQueue. SQS Error Message: \
         The specified queue does not exist.",
    )
}

/// Returns the members that a new mapping shares with an update.
pub(crate) fn mapping_settings(input: CreateEventSourceMappingRequest) -> UpdateEventSourceMappingRequest {
    UpdateEventSourceMappingRequest {
        uuid: String::new(),
        function_name: Some(input.function_name),
        enabled: input.enabled,
        batch_size: input.batch_size,
        filter_criteria: input.filter_criteria,
        kms_key_arn: input.kms_key_arn,
        metrics_config: input.metrics_config,
        scaling_config: input.scaling_config,
        maximum_batching_window_in_seconds: input.maximum_batching_window_in_seconds,
        parallelization_factor: input.parallelization_factor,
        destination_config: input.destination_config,
        maximum_record_age_in_seconds: input.maximum_record_age_in_seconds,
        bisect_batch_on_function_error: input.bisect_batch_on_function_error,
        maximum_retry_attempts: input.maximum_retry_attempts,
        tumbling_window_in_seconds: input.tumbling_window_in_seconds,
        function_response_types: input.function_response_types,
        provisioned_poller_config: input.provisioned_poller_config,
    }
}

/// Refuses the settings that only streams have. Tools send blank ones, which pass.
pub(crate) fn check_fits_a_queue(input: &UpdateEventSourceMappingRequest) -> Result<()> {
    let destinations = input.destination_config.clone().unwrap_or_default();
    let arns =
        [destinations.on_success.and_then(|it| it.destination), destinations.on_failure.and_then(|it| it.destination)];
    let given = [
        ("DestinationConfig", arns.iter().flatten().any(|arn| !arn.is_empty())),
        ("BisectBatchOnFunctionError", input.bisect_batch_on_function_error == Some(true)),
        ("MaximumRecordAgeInSeconds", input.maximum_record_age_in_seconds.is_some()),
        ("MaximumRetryAttempts", input.maximum_retry_attempts.is_some()),
        ("ParallelizationFactor", input.parallelization_factor.is_some()),
        ("TumblingWindowInSeconds", input.tumbling_window_in_seconds.is_some()),
    ];
    given.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(member, _)| Err(unsupported(member)))
}

fn unsupported(member: &str) -> Error {
    Error::invalid(format!("Unsupported {member} parameter for given event source mapping type."))
}

impl Mapping {
    pub fn new(id: Uuid, source: Source, function: FunctionName, tags: Tags) -> Self {
        let (source, batch_size) = match source {
            Source::Stream(stream) => (Source::Stream(stream.with_defaults().into()), DEFAULT_BATCH_SIZE),
            queue => (queue, ONE_RECEIVE),
        };
        Self {
            id,
            source,
            function,
            enabled: true,
            batch_size,
            window_secs: 0,
            reports_item_failures: false,
            max_concurrency: None,
            filters: Vec::new(),
            pollers: None,
            metrics: None,
            kms_key: None,
            tags,
            modified_at: Timestamp::default(),
            ignored_report_at: None,
        }
    }

    /// Makes the changes that the input names, except that of the function.
    pub fn apply(&mut self, input: UpdateEventSourceMappingRequest, account: &Account, now: Timestamp) -> Result<()> {
        match &mut self.source {
            Source::Queue(_) => check_fits_a_queue(&input)?,
            Source::Stream(stream) => stream.apply(&input, account)?,
        }
        self.modified_at = now;
        self.enabled = input.enabled.unwrap_or(self.enabled);
        self.batch_size = input.batch_size.map_or(self.batch_size, |size| size as u32);
        self.window_secs = input.maximum_batching_window_in_seconds.map_or(self.window_secs, |secs| secs as u32);
        if let Some(types) = input.function_response_types {
            self.reports_item_failures = !types.is_empty();
        }
        if let Some(scaling) = input.scaling_config {
            self.max_concurrency = scaling.maximum_concurrency.map(|most| most as u32);
        }
        if let Some(criteria) = input.filter_criteria {
            self.filters = patterns(criteria.filters.unwrap_or_default())?;
        }
        if let Some(config) = input.provisioned_poller_config {
            self.pollers = poller_range(&config)?;
        }
        if let Some(config) = input.metrics_config {
            self.metrics.insert(config.metrics.unwrap_or_default()).dedup();
        }
        if let Some(arn) = input.kms_key_arn {
            self.kms_key = Some(arn).filter(|arn| !arn.is_empty());
        }
        self.ignored_report_at.take_if(|_| self.reports_item_failures);
        self.check_combination()
    }

    fn check_combination(&self) -> Result<()> {
        let Source::Queue(queue) = &self.source else {
            let given = [
                ("ScalingConfig", self.max_concurrency.is_some()),
                ("ProvisionedPollerConfig", self.pollers.is_some()),
            ];
            return given.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(member, _)| Err(unsupported(member)));
        };
        let plain_fifo = queue.is_fifo() && self.pollers.is_none();
        Err(Error::invalid(if plain_fifo && self.window_secs > 0 {
            "Batching window is not supported for FIFO queues"
        } else if plain_fifo && self.batch_size > ONE_RECEIVE {
            "Batch size cannot be greater than 10 for FIFO queues"
        } else if self.batch_size > ONE_RECEIVE && self.window_secs == 0 {
            "Maximum batch window in seconds must be greater than 0 if maximum batch size is greater than 10"
        } else if self.pollers.is_some() && self.max_concurrency.is_some() {
            "ScalingConfig and ProvisionedPollerConfig cannot be used together."
        } else {
            return Ok(());
        }))
    }

    pub fn check_timeouts(queue: &Settings, function: &Config) -> Result<()> {
        match (queue.visibility_timeout.get(), function.timeout_secs) {
            (visibility, timeout) if visibility < timeout => Err(Error::invalid(format!(
                "Queue visibility timeout: {visibility} seconds is less than Function timeout: {timeout} seconds"
            ))),
            _ => Ok(()),
        }
    }

    /// Tells whether the two would receive and invoke alike.
    pub fn runs_like(&self, other: &Self) -> bool {
        let Self { tags, modified_at, ignored_report_at, .. } = self.clone();
        *self == Self { tags, modified_at, ignored_report_at, ..other.clone() }
    }

    pub fn arn(&self, account: &Account) -> String {
        account.arn("lambda", &self.function.region, format_args!("event-source-mapping:{}", self.id))
    }

    /// Returns `None` if it takes every message.
    pub fn filter(&self) -> Option<Filter> {
        (!self.filters.is_empty()).then(|| Filter::stored(&self.filters).expect("checked when it was stored"))
    }

    pub fn window(&self) -> Duration {
        Duration::from_secs(self.window_secs.into())
    }
}

fn poller_range(config: &ProvisionedPollerConfig) -> Result<Option<(u32, u32)>> {
    if config.minimum_pollers.is_none() && config.maximum_pollers.is_none() {
        return Ok(None);
    }
    let fewest = config.minimum_pollers.unwrap_or(2) as u32;
    let most = config.maximum_pollers.unwrap_or(200);
    Ok(Some((fewest, within("provisionedPollerConfig.maximumPollers", most, fewest..=u32::MAX)?)))
}

fn patterns(filters: Vec<model::Filter>) -> Result<Vec<String>> {
    if filters.len() > MAX_FILTERS {
        return Err(Error::invalid(format!("A mapping can have at most {MAX_FILTERS} filters.")));
    }
    let patterns = Vec::from_iter(filters.into_iter().map(|filter| filter.pattern.unwrap_or_default()));
    check_mapping_patterns(&patterns).map(|()| patterns)
}
