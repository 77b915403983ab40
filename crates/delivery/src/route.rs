//! Where work is going, and in whose name. These types are stored, in definitions and with undelivered messages.

use std::sync::Arc;

use auth::{Access, Caller, ServicePrincipal};
use base::{Account, Arn, FunctionName, Name};
use queue::QueueName;
use serde::{Deserialize, Serialize};

/// Every region has a bus of this name, which gets the events of AWS's own services.
pub const DEFAULT_BUS: &str = "default";

/// In an ARN, these come before the name.
const BUS: &str = "event-bus/";
const API: &str = "api-destination/";
const LOG_GROUP: &str = "log-group:";

/// Something on this server that takes deliveries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    Queue(QueueName),
    Function(FunctionName),
    Topic(Name),
    /// A draft for a bus is made by [`BusEvent::draft`](crate::BusEvent::draft).
    Bus(Name),
    /// A draft's body becomes one line.
    LogGroup(Name),
    /// This is an API destination, whose name ends in `/` and its id. A draft's body is that of the request, and it can
    /// have [`HttpParameters`](crate::HttpParameters).
    Api(Name),
    /// A draft's body becomes an object, under its [`KEY_ATTRIBUTE`](crate::KEY_ATTRIBUTE). Only the failures of a stream go
    /// to a bucket, so [`Self::from_arn`] makes none.
    Bucket(Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Address {
    Local(Destination),
    /// `subscription` is an ARN, and the URL has no password.
    Webhook {
        subscription: String,
        url: String,
    },
    /// This is the ARN of something in another account. Every delivery to it is refused.
    OtherAccount(String),
    /// This is the ARN of a function or a pipe that reads the route's source, which is a stream.
    Consumer(String),
}

/// Whose permissions a delivery has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sender {
    /// The work goes back to where it had already been let in.
    Server,
    Service(ServicePrincipal),
    Role {
        arn: String,
        session: String,
        service: ServicePrincipal,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    /// The ARN of the topic, function, queue, schedule, alarm, bucket or stream whose work it is.
    pub source: String,
    pub sender: Sender,
    pub to: Address,
    #[serde(skip)]
    pub dead_letters: Option<(Sender, Destination)>,
}

impl Destination {
    pub fn from_arn(arn: &str, account: &Account) -> Option<Self> {
        let Arn { service, resource, .. } = Arn::parse(arn)?;
        match service {
            "sqs" => QueueName::from_arn(account, arn).filter(|queue| !queue.is_built_in()).map(Self::Queue),
            "lambda" if resource.starts_with("function:") => {
                FunctionName::parse(arn, None, "", account).ok().filter(FunctionName::is_valid).map(Self::Function)
            }
            "sns" => Name::from_arn(account, "sns", "", arn).map(Self::Topic),
            "events" => (Name::from_arn(account, service, BUS, arn).map(Self::Bus))
                .or_else(|| Name::from_arn(account, service, API, arn).map(Self::Api)),
            "logs" => Name::from_arn(account, service, LOG_GROUP, arn.trim_end_matches(":*")).map(Self::LogGroup),
            _ => None,
        }
    }

    pub fn region(&self) -> &str {
        match self {
            Self::Queue(queue) => queue.region(),
            Self::Function(function) => &function.region,
            Self::Topic(name) | Self::Bus(name) | Self::LogGroup(name) | Self::Api(name) | Self::Bucket(name) => {
                &name.region
            }
        }
    }

    pub fn arn(&self, account: &Account) -> String {
        match self {
            Self::Queue(queue) => queue.arn(account),
            Self::Function(function) => function.arn(account),
            Self::Topic(topic) => topic.arn(account, "sns", ""),
            Self::Bus(bus) => bus.arn(account, "events", BUS),
            Self::LogGroup(group) => group.arn(account, "logs", LOG_GROUP),
            Self::Api(api) => api.arn(account, "events", API),
            Self::Bucket(bucket) => format!("arn:aws:s3:::{}", bucket.name),
        }
    }

    /// Returns the action that a sender must be allowed.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Queue(_) => "sqs:SendMessage",
            Self::Function(_) => "lambda:InvokeFunction",
            Self::Topic(_) => "sns:Publish",
            Self::Bus(_) => "events:PutEvents",
            Self::LogGroup(_) => "logs:PutLogEvents",
            Self::Api(_) => "events:InvokeApiDestination",
            Self::Bucket(_) => "s3:PutObject",
        }
    }

    pub fn default_bus(region: &str) -> Self {
        Self::Bus(Name::new(region, DEFAULT_BUS))
    }
}

impl Destination {
    pub fn is_fifo(&self) -> bool {
        matches!(self, Self::Queue(queue) if queue.is_fifo())
            || matches!(self, Self::Topic(topic) if topic.name.ends_with(".fifo"))
    }
}

impl Address {
    /// Returns its ARN, or a webhook's URL.
    pub fn shown(&self, account: &Account) -> String {
        match self {
            Self::Local(destination) => destination.arn(account),
            Self::Webhook { url: text, .. } | Self::OtherAccount(text) | Self::Consumer(text) => text.clone(),
        }
    }
}

impl Sender {
    pub fn caller(&self, access: &Arc<Access>) -> Caller {
        match self {
            Self::Server => access.server(),
            Self::Service(service) => access.service(service.clone()),
            Self::Role { arn, session, service } => access.acting_as(arn, session, service.clone()),
        }
    }
}

impl Route {
    pub fn new(source: String, sender: Sender, to: Address) -> Self {
        Self { source, sender, to, dead_letters: None }
    }

    /// Adds a dead-letter queue, to which the same sender delivers.
    pub fn with_dead_letter_queue(self, queue: Option<QueueName>) -> Self {
        Self { dead_letters: queue.map(|queue| (self.sender.clone(), Destination::Queue(queue))), ..self }
    }

    /// A bucket's ARN has no region, and its destinations are in its own.
    pub(crate) fn region(&self) -> &str {
        let of_destination = if let Address::Local(destination) = &self.to { destination.region() } else { "" };
        Arn::region_in(&self.source).unwrap_or(of_destination)
    }
}
