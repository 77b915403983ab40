//! Where a subscription delivers to.

use base::{Account, Name, Result};
use delivery::Destination;
use http_client::webhook_url;
use serde::{Deserialize, Serialize};

use super::{Topic, invalid, invalid_because};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Endpoint {
    /// This is a queue or a function on this server.
    #[serde(rename = "Inside")]
    Local(Destination),
    Webhook(String),
}

impl Endpoint {
    /// AWS has these protocols, and yukue doesn't.
    pub(crate) const UNSUPPORTED_PROTOCOLS: [&str; 5] = ["email", "email-json", "sms", "application", "firehose"];

    pub fn parse(protocol: &str, text: &str, account: &Account) -> Result<Self> {
        let not_an_arn =
            |what, noun| invalid(what).with_hint(format!("The endpoint must be a {noun}'s ARN of this account."));
        match (protocol, Destination::from_arn(text, account)) {
            ("sqs", Some(to @ Destination::Queue(_))) | ("lambda", Some(to @ Destination::Function(_))) => {
                Ok(Self::Local(to))
            }
            ("sqs", _) => Err(not_an_arn("SQS endpoint ARN", "queue")),
            ("lambda", _) => Err(not_an_arn("Lambda endpoint ARN", "function")),
            ("http" | "https", _) if text.starts_with(&format!("{protocol}://")) => {
                webhook_url::parse(text).map_err(|why| invalid_because("Endpoint", why))?;
                Ok(Self::Webhook(text.into()))
            }
            ("http" | "https", _) => Err(invalid("Endpoint must match the specified protocol")),
            _ if Self::UNSUPPORTED_PROTOCOLS.contains(&protocol) => Err(invalid_because(
                "Protocol",
                format!("yukue delivers by sqs, lambda, http and https, not by {protocol}"),
            )),
            _ => Err(invalid(format_args!("Amazon SNS does not support this protocol string: {protocol}"))
                .with_hint("yukue delivers by sqs, lambda, http and https.")),
        }
    }

    pub(crate) fn check_fits(&self, topic: &Name) -> Result<()> {
        match (self, Topic::is_fifo_name(topic)) {
            (Self::Local(Destination::Queue(queue)), false) if queue.is_fifo() => {
                Err(invalid_because("Endpoint", "FIFO SQS Queues can not be subscribed to standard SNS topics"))
            }
            (Self::Local(Destination::Queue(_)), _) | (_, false) => Ok(()),
            (_, true) => Err(invalid(format_args!("Invalid protocol type: {}", self.protocol()))
                .with_hint("A FIFO topic delivers only to queues.")),
        }
    }

    pub fn protocol(&self) -> &str {
        match self {
            Self::Local(Destination::Queue(_)) => "sqs",
            Self::Local(_) => "lambda",
            Self::Webhook(url) => url.split(':').next().unwrap_or_default(),
        }
    }

    pub fn is_webhook(&self) -> bool {
        matches!(self, Self::Webhook(_))
    }

    /// Returns its ARN, or its URL without the password.
    pub fn shown(&self, account: &Account) -> String {
        match self {
            Self::Local(destination) => destination.arn(account),
            Self::Webhook(url) => webhook_url::masked(url),
        }
    }
}
