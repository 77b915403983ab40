//! Accounts, regions and ARNs.

use std::{
    fmt::{self, Write},
    str::FromStr,
    sync::Arc,
};

use crate::checks::is_word;

/// The parts of `arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE`. The region and the account can be empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arn<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix("arn:")?.splitn(5, ':').skip(1);
        Some(Self { service: parts.next()?, region: parts.next()?, account: parts.next()?, resource: parts.next()? })
    }

    /// Returns the region of `text`, if it is an ARN that has one.
    pub fn region_in(text: &'a str) -> Option<&'a str> {
        Self::parse(text).map(|arn| arn.region).filter(|region| !region.is_empty())
    }
}

/// The server's one account. It is shown in ARNs and never stored, so it can change between starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Account(Arc<str>);

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let valid = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
        valid.then(|| Self(text.into())).ok_or("an account id is 12 digits")
    }
}

impl Account {
    pub fn id(&self) -> &str {
        &self.0
    }

    pub fn arn(&self, service: &str, region: &str, resource: impl fmt::Display) -> String {
        let mut arn = String::with_capacity(128);
        arn.extend(["arn:aws:", service, ":", region, ":", &self.0, ":"]);
        write!(arn, "{resource}").expect("a string takes any text");
        arn
    }

    /// Returns the region and resource of an ARN, if it is one of this account's in `service`.
    pub fn parse_arn<'a>(&self, service: &str, arn: &'a str) -> Option<(&'a str, &'a str)> {
        let arn = Arn::parse(arn).filter(|arn| arn.service == service && arn.account == &*self.0)?;
        Some((arn.region, arn.resource))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Returns the ARN by which a policy names a whole account.
pub fn root_arn(account_id: &str) -> String {
    format!("arn:aws:iam::{account_id}:root")
}

/// The rule is wider than AWS's list, as local set-ups use names such as `local`.
pub fn is_region(text: &str) -> bool {
    is_word(text, "-_", 80)
}

/// Names what an ARN stands for in a few words, such as `queue orders`. Any other text is returned as it is.
pub fn described(arn: &str) -> String {
    match Arn::parse(arn) {
        Some(Arn { service: "sqs", resource, .. }) => format!("queue {resource}"),
        Some(Arn { service: "s3", resource, .. }) if !resource.contains('/') => format!("bucket {resource}"),
        Some(Arn { service: "sns", resource, .. }) if !resource.contains(':') => format!("topic {resource}"),
        Some(Arn { service: "kinesis", resource, .. }) => {
            format!("stream {}", resource.split('/').nth(1).unwrap_or_default())
        }
        Some(Arn { service: "dynamodb", resource, .. }) if resource.contains("/stream/") => {
            format!("the stream of table {}", resource.split('/').nth(1).unwrap_or_default())
        }
        Some(Arn { service: "execute-api", resource, .. }) => format!("API {resource}"),
        Some(Arn { service: "elasticloadbalancing", resource, .. }) => {
            format!("load balancer {}", resource.split('/').nth(2).unwrap_or_default())
        }
        Some(Arn { service: "logs", resource, .. }) => resource.replacen("log-group:", "log group ", 1),
        Some(Arn { service: "events", resource, .. }) if resource.starts_with("event-bus/") => {
            resource.replacen("event-bus/", "bus ", 1)
        }
        Some(Arn { service: "events", resource, .. }) if resource.starts_with("api-destination/") => {
            format!("API destination {}", resource.split('/').nth(1).unwrap_or_default())
        }
        Some(Arn { service: "lambda" | "events" | "scheduler" | "pipes" | "cloudwatch", resource, .. }) => {
            resource.replacen([':', '/'], " ", 1)
        }
        _ => arn.into(),
    }
}
