//! What SNS stores, and the rules for changing it. Nothing here does I/O.

mod delivery_policy;
mod endpoint;
mod fifo_entry;
mod notification;
mod permissions;
mod publication;
mod signing_key;
mod subscription;
mod topic;

use std::{collections::BTreeMap, fmt::Display};

use base::{Error, Result};

pub use delivery_policy::{effective_subscription_policy, effective_topic_policy};
pub use endpoint::Endpoint;
pub use fifo_entry::FifoEntry;
pub use notification::{Filtered, Links, Notification};
pub use permissions::Permission;
pub use publication::{MAX_SUBJECT_CHARS, Publication};
pub use signing_key::{CERTIFICATE_PATH_PREFIX, Signature, SignatureVersion, SigningKey};
pub use subscription::Subscription;
pub use topic::Topic;

/// The settings of a topic or a subscription, under AWS's names.
pub type Attributes = BTreeMap<String, String>;

const MAX_ATTRIBUTE_BYTES: usize = 30 << 10;

/// Returns the attributes after the changes. An empty value removes an attribute.
fn merged(attributes: &Attributes, changes: Attributes) -> Result<Attributes> {
    if let Some((name, _)) = changes.iter().find(|(_, value)| value.len() > MAX_ATTRIBUTE_BYTES) {
        return Err(invalid(format!("{name}: It can have at most {MAX_ATTRIBUTE_BYTES} bytes")));
    }
    let mut merged = attributes.clone();
    merged.extend(changes);
    merged.retain(|_, value| !value.is_empty());
    Ok(merged)
}

const INVALID_PARAMETER: &str = "Invalid parameter: ";

/// Returns SNS's usual error. `what` is a parameter's name, or a short sentence.
pub fn invalid(what: impl Display) -> Error {
    Error::invalid(format!("{INVALID_PARAMETER}{what}"))
}

pub fn invalid_because(parameter: &str, reason: impl Display) -> Error {
    invalid(format_args!("{parameter} Reason: {reason}"))
}

/// Rewords the error of one attribute as AWS does when that came in the `Attributes` of a new topic or subscription.
fn among_attributes(error: Error) -> Error {
    match error {
        Error::Invalid(text) => invalid_because("Attributes", text.trim_start_matches(INVALID_PARAMETER)),
        Error::Hinted { error, hint } => among_attributes(*error).with_hint(hint),
        other => other,
    }
}

/// Gives AWS's errors for a parameter that is too short to be an ARN.
fn check_arn_elements(parameter: &str, arn: &str) -> Result<()> {
    match arn.split(':').count() {
        _ if arn.is_empty() => Err(invalid_because(parameter, "no value for required parameter")),
        count @ ..6 => Err(invalid_because(parameter, format!("An ARN must have at least 6 elements, not {count}"))),
        _ => Ok(()),
    }
}
