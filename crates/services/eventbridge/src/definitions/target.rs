//! What a run or an event is delivered to, and the rules that both APIs have for it.

use base::{Account, Error, Result};
use delivery::{Destination, HttpParameters};
use queue::{Message, QueueName, limits::check_token};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Kind, Transformer};
use crate::api::{rules, scheduler};

/// The model of rules has a lower limit.
const MAX_INPUT_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// It is empty for the one target of a schedule.
    pub id: String,
    pub to: Destination,
    pub role_arn: Option<String>,
    /// At most one of this, `input_path` and `transformer` is set.
    pub input: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transformer: Option<Transformer>,
    /// Any of these values can be a JSON path into the event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpParameters>,
    /// This has the source and the detail type of the events that a schedule puts on a bus.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_names: Option<[String; 2]>,
    #[serde(rename = "group")]
    pub message_group: Option<String>,
    #[serde(rename = "dead_letters")]
    pub dead_letter_queue: Option<QueueName>,
    /// This has the most attempts and the greatest age in seconds. Only an API destination needs it: any other
    /// target takes a delivery at once, or refuses it for good.
    pub retry_policy: Option<[Option<u32>; 2]>,
}

impl Target {
    /// A target that has no retry policy has these.
    pub(crate) const DEFAULT_RETRIES: u32 = 185;
    pub(crate) const DEFAULT_AGE_SECS: u32 = 86_400;

    pub(crate) fn of_rule(input: rules::model::Target, region: &str, account: &Account) -> Result<Self> {
        let target = Self {
            id: input.id,
            to: destination(&input.arn, Kind::Rule, region, account)?,
            role_arn: input.role_arn,
            input: input.input.filter(|text| !text.is_empty()),
            input_path: input.input_path.filter(|text| !text.is_empty()),
            transformer: input
                .input_transformer
                .map(|it| Transformer { paths: it.input_paths_map.unwrap_or_default(), template: it.input_template }),
            http: input.http_parameters.map(|it| HttpParameters {
                path: it.path_parameter_values.unwrap_or_default(),
                headers: it.header_parameters.unwrap_or_default(),
                query: it.query_string_parameters.unwrap_or_default(),
            }),
            event_names: None,
            message_group: input.sqs_parameters.and_then(|parameters| parameters.message_group_id),
            dead_letter_queue: dead_letter_queue(input.dead_letter_config.and_then(|it| it.arn), region, account)?,
            retry_policy: input
                .retry_policy
                .map(|it| retry_policy(it.maximum_retry_attempts, it.maximum_event_age_in_seconds)),
        };
        target.check(Kind::Rule).map(|()| target)
    }

    pub(crate) fn of_schedule(input: scheduler::model::Target, region: &str, account: &Account) -> Result<Self> {
        let target = Self {
            id: String::new(),
            to: destination(&input.arn, Kind::Scheduler, region, account)?,
            role_arn: Some(input.role_arn),
            input: input.input,
            input_path: None,
            transformer: None,
            http: None,
            event_names: input.event_bridge_parameters.map(|it| [it.source, it.detail_type]),
            message_group: input.sqs_parameters.and_then(|parameters| parameters.message_group_id),
            dead_letter_queue: dead_letter_queue(input.dead_letter_config.and_then(|it| it.arn), region, account)?,
            retry_policy: input
                .retry_policy
                .map(|it| retry_policy(it.maximum_retry_attempts, it.maximum_event_age_in_seconds)),
        };
        target.check(Kind::Scheduler).map(|()| target)
    }

    pub(crate) fn is_fifo_queue(&self) -> bool {
        matches!(&self.to, Destination::Queue(queue) if queue.is_fifo())
    }

    /// As on AWS, a rule reaches a bus or an API destination only in a role.
    pub(crate) fn needs_role(&self) -> bool {
        matches!(self.to, Destination::Bus(_) | Destination::Api(_))
    }

    fn check_for_schedule(&self) -> Result<()> {
        let is_object = |text: &String| serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok();
        Err(Error::invalid(match (&self.to, &self.event_names) {
            (Destination::Bus(_), Some([source, _])) if source.starts_with("aws.") => {
                "The Source of EventBridgeParameters can't start with aws."
            }
            (Destination::Bus(_), Some(_)) if self.input.iter().all(is_object) => return Ok(()),
            (Destination::Bus(_), Some(_)) => "The Input must be a JSON object for a bus.",
            (Destination::Bus(_), None) | (_, Some(_)) => "EventBridgeParameters go with a bus, and only with that.",
            (_, None) => return Ok(()),
        }))
    }

    fn check(&self, kind: Kind) -> Result<()> {
        match kind {
            Kind::Rule => self.check_input()?,
            Kind::Scheduler => self.check_for_schedule()?,
        }
        match &self.message_group {
            Some(group) => check_token("MessageGroupId", group).map_err(broker::Error::from)?,
            None if self.is_fifo_queue() => {
                return Err(Error::invalid("A FIFO queue as a target needs SqsParameters with a MessageGroupId."));
            }
            None => {}
        }
        let Some(text) = &self.input else { return Ok(()) };
        if text.len() > MAX_INPUT_BYTES {
            return Err(Error::invalid("The Input must be at most 256 KiB."));
        }
        let needs_json = kind == Kind::Rule || matches!(self.to, Destination::Function(_));
        if needs_json && serde_json::from_str::<IgnoredAny>(text).is_err() {
            return Err(Error::invalid("The Input must be JSON for a function or in a rule."));
        }
        Message::checked_body(text.clone()).map_err(broker::Error::from)?;
        Ok(())
    }
}

fn destination(arn: &str, kind: Kind, region: &str, account: &Account) -> Result<Destination> {
    let is_served =
        |to: &Destination| kind == Kind::Rule || !matches!(to, Destination::LogGroup(_) | Destination::Api(_));
    match Destination::from_arn(arn, account).filter(is_served) {
        Some(to @ Destination::Topic(_)) if to.is_fifo() => {
            Err(Error::invalid(format!("As on AWS, a target can't be a FIFO topic, and {arn} is one.")))
        }
        Some(to) if to.region() == region || matches!(to, Destination::Bus(_)) => Ok(to),
        Some(_) => Err(Error::invalid(format!("A target must be in the region {region}, and {arn} is not."))),
        None => {
            let kinds = kind.choose("topic or bus", "topic, bus, log group or API destination");
            Err(Error::invalid(format!(
                "A target must be a queue, function, {kinds} of this account, and {arn} is none."
            )))
        }
    }
}

fn dead_letter_queue(arn: Option<String>, region: &str, account: &Account) -> Result<Option<QueueName>> {
    let Some(arn) = arn else { return Ok(None) };
    match QueueName::from_arn(account, &arn) {
        Some(queue) if !queue.is_fifo() && queue.region() == region => Ok(Some(queue)),
        _ => Err(Error::invalid("The DeadLetterConfig must name a standard queue of this account and region.")),
    }
}

/// The models bound both numbers.
fn retry_policy(attempts: Option<i64>, age_secs: Option<i64>) -> [Option<u32>; 2] {
    [attempts, age_secs].map(|number| number.map(|number| number as u32))
}
