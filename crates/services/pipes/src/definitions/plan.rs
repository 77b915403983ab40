//! A pipe's settings, checked and ready to run.

use std::time::Duration;

use base::{Account, Error, FunctionName, Name, Result};
use delivery::{Destination, stream::DEFAULT_BATCH_SIZE};
use event_pattern::{Filter, check_mapping_patterns};

use super::{Pipe, Source, Target, Variables};
use crate::api::model::CreatePipeRequest;

/// One receive gives at most this many messages, so a larger batch needs a window.
const ONE_RECEIVE: usize = 10;

pub struct Plan {
    pub source: Source,
    pub batch_size: usize,
    pub window: Duration,
    patterns: Vec<String>,
    pub enrichment: Option<FunctionName>,
    pub enrichment_template: Option<String>,
    pub target: Target,
    pub variables: Variables,
}

fn lacks(member: &str, arn: &str, what: &str) -> Error {
    Error::Unsupported(format!("yukue does not support the {member} {arn}. It must be {what} of this account."))
}

fn takes_large_batches(to: &Destination) -> bool {
    matches!(to, Destination::Function(_) | Destination::LogGroup(_))
}

impl Plan {
    pub fn new(name: &Name, input: CreatePipeRequest, account: &Account) -> Result<Self> {
        let mut from_source = input.source_parameters.unwrap_or_default();
        let filters = from_source.filter_criteria.take().and_then(|criteria| criteria.filters).unwrap_or_default();
        let (source, (batch_size, window)) = Source::new(&input.source, from_source, account)?
            .ok_or_else(|| lacks("Source", &input.source, "a queue, or a stream of Kinesis or DynamoDB,"))?;
        let enrichment_arn = input.enrichment.unwrap_or_default();
        let enrichment = match Destination::from_arn(&enrichment_arn, account) {
            Some(Destination::Function(function)) => Some(function),
            _ if enrichment_arn.is_empty() => None,
            _ => return Err(lacks("Enrichment", &enrichment_arn, "a function")),
        };
        let to = Destination::from_arn(&input.target, account).ok_or_else(|| {
            lacks("Target", &input.target, "a queue, topic, function, log group, bus or API destination")
        })?;
        let is_large = source.stream().is_some() && takes_large_batches(&to);
        Ok(Self {
            source,
            batch_size: batch_size.unwrap_or(if is_large { DEFAULT_BATCH_SIZE as usize } else { ONE_RECEIVE }),
            window,
            patterns: filters.into_iter().filter_map(|filter| filter.pattern).filter(|it| !it.is_empty()).collect(),
            enrichment,
            enrichment_template: input
                .enrichment_parameters
                .and_then(|it| it.input_template)
                .filter(|it| !it.is_empty()),
            target: Target { to, parameters: input.target_parameters.unwrap_or_default() },
            variables: Variables {
                name: name.name.clone(),
                arn: Pipe::arn_of(name, account),
                source: input.source,
                enrichment: enrichment_arn,
                target: input.target,
            },
        })
    }

    /// Applies the rules for new settings. What is stored is not checked again, since a rule may be newer than it.
    pub fn check(&self, region: &str) -> Result<()> {
        check_mapping_patterns(&self.patterns)?;
        self.target.check()?;
        let (is_large, queue) = (self.batch_size > ONE_RECEIVE, self.source.queue());
        Err(Error::invalid(if self.source.region() != region {
            "The Source must be in the pipe's region."
        } else if queue.is_some_and(|queue| queue.is_fifo()) && (is_large || !self.window.is_zero()) {
            "A FIFO queue allows a BatchSize of at most 10, and no MaximumBatchingWindowInSeconds."
        } else if queue.is_some() && is_large && self.window.is_zero() {
            "A BatchSize above 10 needs a MaximumBatchingWindowInSeconds of at least 1."
        } else if is_large && !takes_large_batches(&self.target.to) {
            "The Target takes a BatchSize of at most 10."
        } else if matches!(&self.target.to, Destination::Queue(target) if Some(target) == queue) {
            "The Target can't be the Source, since every message would go round without end."
        } else {
            return Ok(());
        }))
    }

    /// Returns `None` if the pipe takes every message.
    pub fn filter(&self) -> Option<Filter> {
        (!self.patterns.is_empty()).then(|| Filter::stored(&self.patterns).expect("checked when it was stored"))
    }

    /// Yields the functions for whose results the pipe waits.
    pub fn awaited_functions(&self) -> impl Iterator<Item = &FunctionName> {
        self.enrichment.iter().chain(self.target.awaited_function())
    }
}
