//! An API destination: an HTTP endpoint that rules and pipes can deliver to.

use base::{Account, Error, Name, Result, Timestamp};
use delivery::Destination;
use http_client::webhook_url;
use queue::QueueName;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Connection;
use crate::api::rules::model::CreateApiDestinationRequest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiDestination {
    pub name: Name,
    pub description: Option<String>,
    pub connection: Name,
    pub endpoint: String,
    pub method: String,
    pub requests_per_second: u32,
    /// A new destination of the same name has another, so it gets none of the old one's requests.
    pub inbox_id: Uuid,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
}

/// Returns a name as an ARN has it. The id comes from the name, so that a stack's plan can know it.
pub(super) fn with_id(name: &Name) -> Name {
    let digest = Sha256::digest(name.key());
    let id = uuid::Builder::from_random_bytes(*digest.first_chunk().expect("a digest has 32 bytes")).into_uuid();
    Name::new(&name.region, &format!("{}/{id}", name.name))
}

pub(super) fn without_id(name: &Name) -> Name {
    Name::new(&name.region, name.name.split('/').next().unwrap_or_default())
}

pub(super) fn check_endpoint(member: &str, text: &str) -> Result<()> {
    let why = match webhook_url::parse(text) {
        Ok(url) if !matches!(url.scheme_str(), Some("http" | "https")) => {
            "It must start with https:// or http://".into()
        }
        Ok(url) if webhook_url::credentials(&url).is_some() => "Its credentials belong in the connection".into(),
        Ok(_) => return Ok(()),
        Err(why) => why,
    };
    Err(Error::invalid(format!("Parameter {member} is not valid. Reason: {why}.")))
}

impl ApiDestination {
    /// This many requests a second are AWS's default quota.
    pub const DEFAULT_RATE: u32 = 300;

    pub fn new(region: &str, input: CreateApiDestinationRequest, account: &Account, now: Timestamp) -> Result<Self> {
        check_endpoint("InvocationEndpoint", &input.invocation_endpoint)?;
        let connection = Connection::name_in(&input.connection_arn, account).filter(|name| name.region == region);
        let rate = input.invocation_rate_limit_per_second.map(|rate| rate.try_into().unwrap_or(u32::MAX));
        Ok(Self {
            name: Name::new(region, &input.name),
            description: input.description,
            connection: connection
                .ok_or_else(|| Error::invalid("The ConnectionArn must be of this account and region."))?,
            endpoint: input.invocation_endpoint,
            method: input.http_method,
            requests_per_second: rate.unwrap_or(Self::DEFAULT_RATE),
            inbox_id: cluster::new_id(),
            created_at: now,
            modified_at: now,
        })
    }

    pub fn destination(name: &Name) -> Destination {
        Destination::Api(with_id(name))
    }

    /// Takes the name in a [`Destination::Api`].
    pub fn name_in(with_id: &Name) -> Name {
        without_id(with_id)
    }

    pub fn arn_of(name: &Name, account: &Account) -> String {
        Self::destination(name).arn(account)
    }

    /// A policy can also name it by this ARN, which has no id.
    pub fn arn_for_policy(name: &Name, account: &Account) -> String {
        Destination::Api(name.clone()).arn(account)
    }

    pub fn inbox(&self) -> QueueName {
        QueueName::inbox(&self.name.region, &format!("api-{}", self.inbox_id))
    }

    pub fn not_found(name: &Name) -> Error {
        Error::NotFound(format!("An api-destination '{}' does not exist.", name.name))
    }
}
