//! A bucket's stored settings as a template has them, which is not quite as S3's API does.

use aws_protocol::{Shaped, from_properties, to_json};
use base::Result;
use serde_json::{Value, json};
use service::resource::StackBuilder;
use template::Properties;

use super::without_code;
use crate::{
    api::model::*,
    definitions::{Setting, Settings},
};

const ACL: &str = "AccessControl";

/// Gives a property's value, whose members have the API's names, the API's layout, and validates it.
type Convert = fn(Value) -> Result<Value>;

const PROPERTIES: [(&str, Setting, Convert); 8] = [
    ("AccelerateConfiguration", Setting::Acceleration, checked::<AccelerateConfiguration>),
    ("BucketEncryption", Setting::Encryption, checked::<ServerSideEncryptionConfiguration>),
    ("CorsConfiguration", Setting::Cors, checked::<CORSConfiguration>),
    ("LoggingConfiguration", Setting::Logging, logging),
    ("OwnershipControls", Setting::Ownership, checked::<OwnershipControls>),
    ("PublicAccessBlockConfiguration", Setting::PublicAccessBlock, checked::<PublicAccessBlockConfiguration>),
    ("VersioningConfiguration", Setting::Versioning, checked::<VersioningConfiguration>),
    ("WebsiteConfiguration", Setting::Website, website),
];

/// Each pair has a member's name in templates, and its name in the API.
const RENAMED: [(&str, &str); 11] = [
    ("AccelerationStatus", "Status"),
    ("CorsRules", "CORSRules"),
    ("DestinationBucketName", "TargetBucket"),
    ("ExposedHeaders", "ExposeHeaders"),
    ("Id", "ID"),
    ("LogFilePrefix", "TargetPrefix"),
    ("MaxAge", "MaxAgeSeconds"),
    ("RedirectRule", "Redirect"),
    ("RoutingRuleCondition", "Condition"),
    ("ServerSideEncryptionByDefault", "ApplyServerSideEncryptionByDefault"),
    ("ServerSideEncryptionConfiguration", "Rules"),
];

pub fn is_read(property: &str) -> bool {
    property == ACL || PROPERTIES.iter().any(|(name, ..)| *name == property)
}

/// None of these has an effect, so one that can't be stored is left out, and doesn't stop the deploy.
pub fn read(stack: &StackBuilder, properties: &Properties) -> template::Result<Settings> {
    let note = |name, why: &str| properties.note(properties.diagnostic_on(name, format!("{name} is left out{why}")));
    let is_closed = stack.services.is_some_and(|services| !services.access.is_dev());
    let mut settings = Settings::default();
    for (name, setting, convert) in PROPERTIES {
        let written = properties.value(name)?;
        if written.is_null() {
            continue;
        } else if is_closed && setting.promises_versions(&written) {
            note(name, ", as yukue keeps no versions of an object.");
        } else if properties.check_resolved(&written.to_string()).is_err() {
            note(name, ", as it has a reference that is not resolved.");
        } else if let Err(error) = convert(renamed(written)).and_then(|value| settings.set(setting, value)) {
            note(name, &format!(". {}", without_code(error)));
        }
    }
    if properties.get::<String>(ACL)?.is_some_and(|acl| acl != "Private" && !acl.starts_with("BucketOwner")) {
        note(ACL, ", as yukue's buckets are private.");
    }
    Ok(settings)
}

fn renamed(value: Value) -> Value {
    let in_api = |name: String| RENAMED.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| (*new).into());
    match value {
        Value::Object(members) => members.into_iter().map(|(name, value)| (in_api(name), renamed(value))).collect(),
        Value::Array(items) => items.into_iter().map(renamed).collect(),
        other => other,
    }
}

fn checked<T: Shaped>(value: Value) -> Result<Value> {
    from_properties::<T>(&value).map(to_json)
}

fn logging(mut value: Value) -> Result<Value> {
    if let Some(members) = value.as_object_mut() {
        members.entry("TargetPrefix").or_insert("".into());
    }
    checked::<BucketLoggingStatus>(json!({ "LoggingEnabled": value }))
}

fn website(mut value: Value) -> Result<Value> {
    for (name, member) in [("IndexDocument", "Suffix"), ("ErrorDocument", "Key")] {
        if let Some(document) = value.get_mut(name) {
            *document = json!({ member: document });
        }
    }
    checked::<WebsiteConfiguration>(value)
}
