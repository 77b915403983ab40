//! The topics and functions that an alarm notifies.

use base::{Account, Arn, Error, Result};
use delivery::Destination;
use serde::{Deserialize, Serialize};

use crate::api::model::errors;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// AWS accepts the ARN of a topic or a function in another account, so we keep it. Every delivery to it fails.
    OtherAccount(String),
    /// This is a topic or a function, or the default bus, which is no action that a user can set.
    #[serde(untagged)]
    Local(Destination),
}

impl Target {
    /// Reads an action of an alarm in `region`.
    pub fn parse(text: &str, region: &str, account: &Account) -> Result<Self> {
        let unsupported = || Error::constraint("actions", text, "be the ARN of a topic or a function");
        let arn = Arn::parse(text).filter(|arn| ["sns", "lambda"].contains(&arn.service)).ok_or_else(unsupported)?;
        if arn.region != region {
            let why = format!("Invalid region {} specified. Only {region} is supported.", arn.region);
            return Err(errors::VALIDATION_EXCEPTION.error(why));
        }
        match arn.account.parse::<Account>() {
            Ok(owner) if owner != *account => Ok(Self::OtherAccount(text.into())),
            _ => Destination::from_arn(text, account).map(Self::Local).ok_or_else(unsupported),
        }
    }

    pub fn is_bus(&self) -> bool {
        matches!(self, Self::Local(Destination::Bus(_)))
    }

    pub fn arn(&self, account: &Account) -> String {
        match self {
            Self::OtherAccount(arn) => arn.clone(),
            Self::Local(destination) => destination.arn(account),
        }
    }
}

#[cfg(test)]
mod tests {
    use base::Name;

    use super::*;

    #[test]
    fn a_local_target_is_stored_as_its_bare_destination() {
        let topic = Destination::Topic(Name::new("local", "pager"));
        let stored = serde_json::to_string(&topic).unwrap();
        assert_eq!(serde_json::from_str::<Target>(&stored).unwrap(), Target::Local(topic.clone()));
        assert_eq!(serde_json::to_string(&Target::Local(topic)).unwrap(), stored);
    }
}
