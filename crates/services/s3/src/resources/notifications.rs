//! A bucket's `NotificationConfiguration`. It is a resource of its own, so that it is put after the permissions it needs.

use async_trait::async_trait;
use aws_protocol::from_properties;
use base::{Account, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::resource::{Deploy, PhysicalId, Resource, StackBuilder};
use template::{Properties, as_list, coerce};

use super::{bucket_id, without_code};
use crate::{
    S3,
    api::notifications_from_wire,
    definitions::{event::Requester, notifications::Notifications},
};

pub const PROPERTY: &str = "NotificationConfiguration";
const EVENT_BUS: &str = "EventBridgeConfiguration";

/// Each kind of destination has a list and a member for its ARN. These are their names in templates, and in the API.
const LISTS: [[(&str, &str); 2]; 3] = [
    [("QueueConfigurations", "QueueConfigurations"), ("Queue", "QueueArn")],
    [("TopicConfigurations", "TopicConfigurations"), ("Topic", "TopicArn")],
    [("LambdaConfigurations", "LambdaFunctionConfigurations"), ("Function", "LambdaFunctionArn")],
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BucketNotifications {
    bucket: String,
    region: String,
    notifications: Notifications,
}

/// Returns `None` if the bucket has none. Those that it gets from elsewhere, as from CDK's handler, are then left alone.
pub fn read(
    stack: &StackBuilder,
    properties: &Properties,
    bucket: &str,
) -> template::Result<Option<BucketNotifications>> {
    let written = properties.value(PROPERTY)?;
    let note = |text: String| properties.note(properties.diagnostic_on(PROPERTY, text));
    let is_known = |name: &&String| *name == EVENT_BUS || LISTS.iter().any(|[(list, _), _]| list == name);
    if let Some(name) = written.as_object().and_then(|members| members.keys().find(|name| !is_known(name))) {
        return Err(properties.diagnostic_on(PROPERTY, format!("A {PROPERTY} has no {name}.")));
    }
    let mut wire = json!({});
    for [(list, list_in_api), (member, member_in_api)] in LISTS {
        let mut entries = Vec::new();
        for entry in as_list(&written[list]).iter().filter(|entry| !entry.is_null()) {
            match entry[member].as_str().filter(|arn| !stack.runs(arn)) {
                Some(arn) => note(format!("The notification to {arn} is left out, as that doesn't run here.")),
                None => entries.push(json!({
                    member_in_api: entry[member],
                    "Events": as_list(&entry["Event"]),
                    "Filter": { "Key": { "FilterRules": entry["Filter"]["S3Key"]["Rules"] } },
                })),
            }
        }
        wire[list_in_api] = entries.into();
    }
    if !written[EVENT_BUS].is_null() && coerce(&written[EVENT_BUS]["EventBridgeEnabled"]).unwrap_or(true) {
        wire[EVENT_BUS] = Value::Object(Default::default());
    }
    let notifications = from_properties(&wire)
        .and_then(|wire| notifications_from_wire(wire, stack.account(), |number| format!("notification-{number}")))
        .map_err(|error| properties.diagnostic_on(PROPERTY, error))?;
    let resource = BucketNotifications { bucket: bucket.into(), region: stack.region().into(), notifications };
    Ok((resource.notifications != Notifications::default()).then_some(resource))
}

impl BucketNotifications {
    async fn set(&self, deploy: &Deploy<'_>, new: Notifications) -> Result<()> {
        // A rollback puts back what was there, even if its destination has been changed since.
        let (by, skips_validation) = (Requester::of(deploy.caller), deploy.is_rollback);
        deploy.get::<S3>().set_notifications(by, &self.bucket, Ok(new), skips_validation).await.map_err(without_code)
    }
}

#[async_trait]
impl Resource for BucketNotifications {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new("", format!("notifications of bucket {}", self.bucket))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![bucket_id(&self.bucket)]
    }

    fn check(&self, _: &Account) -> Result<()> {
        self.notifications.check(&self.region).map_err(without_code)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        let bucket = deploy.get::<S3>().buckets.get(&self.bucket);
        Ok(bucket.is_some_and(|bucket| bucket.notifications != Notifications::default()))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        self.set(deploy, self.notifications.clone()).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        self.set(deploy, Notifications::default()).await
    }
}
