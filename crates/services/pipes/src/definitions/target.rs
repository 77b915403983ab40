//! A pipe's target, and what it is sent for an event.

use std::collections::BTreeMap;

use base::{Arn, Error, FunctionName, Result, Timestamp};
use delivery::{BusEvent, Destination, HttpParameters};
use queue::Draft;

use super::{Event, Variables};
use crate::api::model::{PipeTargetInvocationType, PipeTargetParameters};

pub struct Target {
    pub to: Destination,
    pub parameters: PipeTargetParameters,
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// Reads a time in ISO 8601, or in seconds since 1970.
fn time_in(text: &str) -> Result<Timestamp, String> {
    let time = text.parse().ok().or_else(|| jiff::Timestamp::from_second(text.parse().ok()?).ok());
    let milliseconds = time.and_then(|time: jiff::Timestamp| time.as_millisecond().try_into().ok());
    milliseconds.map(Timestamp).ok_or_else(|| "The event's value for the target's Time is not a time.".into())
}

impl Target {
    pub fn check(&self) -> Result<()> {
        let Self { to, parameters: it } = self;
        let groups = [
            ("SqsQueueParameters", it.sqs_queue_parameters.is_some(), matches!(to, Destination::Queue(_))),
            (
                "LambdaFunctionParameters",
                it.lambda_function_parameters.is_some(),
                matches!(to, Destination::Function(_)),
            ),
            ("HttpParameters", it.http_parameters.is_some(), matches!(to, Destination::Api(_))),
            (
                "EventBridgeEventBusParameters",
                it.event_bridge_event_bus_parameters.is_some(),
                matches!(to, Destination::Bus(_)),
            ),
        ];
        if let Some((name, ..)) = groups.iter().find(|&&(_, is_given, fits)| is_given && !fits) {
            return Err(Error::invalid(format!("{name} is for another kind of target.")));
        }
        let has_group = it.sqs_queue_parameters.as_ref().is_some_and(|it| given(&it.message_group_id).is_some());
        match to {
            Destination::Topic(_) if to.is_fifo() => {
                Err(Error::invalid("As on AWS, the Target can't be a FIFO topic."))
            }
            _ if to.is_fifo() && !has_group => {
                Err(Error::invalid("A FIFO queue as the Target needs SqsQueueParameters.MessageGroupId."))
            }
            _ => Ok(()),
        }
    }

    pub fn template(&self) -> Option<&str> {
        given(&self.parameters.input_template)
    }

    /// Returns the function, if the target is one that is invoked synchronously.
    pub fn awaited_function(&self) -> Option<&FunctionName> {
        let invocation = self.parameters.lambda_function_parameters.as_ref().and_then(|it| it.invocation_type);
        match &self.to {
            Destination::Function(name) if invocation != Some(PipeTargetInvocationType::FireAndForget) => Some(name),
            _ => None,
        }
    }

    /// Returns what any target but a function is sent for one event, or why the event doesn't fit its parameters.
    pub fn draft(&self, event: &Event, variables: &Variables, now: Timestamp) -> Result<Draft, String> {
        let text = event.transformed(self.template(), variables, now);
        let optional = |name, text: &Option<String>| given(text).map(|text| event.parameter(name, text)).transpose();
        let list = |name, texts: Option<Vec<String>>| -> Result<Vec<_>, _> {
            texts.iter().flatten().map(|text| event.parameter(name, text)).collect()
        };
        let map = |texts: Option<BTreeMap<String, String>>| -> Result<BTreeMap<_, _>, _> {
            let entries = texts.into_iter().flatten();
            entries.map(|(name, text)| event.parameter(&name, &text).map(|value| (name, value))).collect()
        };
        if let Destination::Bus(_) = self.to {
            let it = self.parameters.event_bridge_event_bus_parameters.clone().unwrap_or_default();
            let service = Arn::parse(&variables.source).map(|arn| arn.service).unwrap_or_default();
            let event = BusEvent {
                source: &optional("Source", &it.source)?.unwrap_or_else(|| format!("Pipe {}", variables.name)),
                detail_type: &optional("DetailType", &it.detail_type)?
                    .unwrap_or_else(|| format!("Event from aws:{service}")),
                resources: &list("Resources", it.resources)?,
                time: optional("Time", &it.time)?.map_or(Ok(now), |text| time_in(&text))?,
                detail: &text,
            };
            return Ok(event.draft());
        }
        let mut draft = Draft::text(text);
        if let Some(it) = &self.parameters.sqs_queue_parameters {
            draft.group = optional("MessageGroupId", &it.message_group_id)?;
            draft.deduplication_id = optional("MessageDeduplicationId", &it.message_deduplication_id)?;
        }
        if let Some(it) = self.parameters.http_parameters.clone() {
            let path = list("PathParameterValues", it.path_parameter_values)?;
            HttpParameters { path, headers: map(it.header_parameters)?, query: map(it.query_string_parameters)? }
                .add_to(&mut draft);
        }
        Ok(draft)
    }
}
