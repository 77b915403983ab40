//! The operations on a bucket's notifications.

use std::collections::HashSet;

use base::{Account, Result};
use delivery::Destination;

use crate::{
    S3,
    api::{Call, model::*},
    definitions::notifications::{Notification, Notifications, invalid},
};

pub async fn put_bucket_notification_configuration(
    s3: &S3,
    call: &Call<'_>,
    input: PutBucketNotificationConfigurationRequest,
) -> Result<()> {
    let new =
        notifications_from_wire(input.notification_configuration, &s3.node.account, |_| cluster::new_id().to_string());
    s3.set_notifications(call.requester(), &input.bucket, new, input.skip_destination_validation == Some(true)).await
}

pub async fn get_bucket_notification_configuration(
    s3: &S3,
    call: &Call<'_>,
    input: GetBucketNotificationConfigurationRequest,
) -> Result<NotificationConfiguration> {
    let bucket = s3.bucket(&call.caller, "s3:GetBucketNotification", &input.bucket, None)?;
    let (mut queues, mut topics, mut functions) = (Vec::new(), Vec::new(), Vec::new());
    for Notification { id, to, events, prefix, suffix } in bucket.notifications.all.clone() {
        let rule = |(name, value): (&str, Option<_>)| Some(FilterRule { name: Some(name.into()), value: Some(value?) });
        let rules = Vec::from_iter([("Prefix", prefix), ("Suffix", suffix)].into_iter().filter_map(rule));
        let key = (!rules.is_empty()).then_some(S3KeyFilter { filter_rules: Some(rules) });
        let filter = key.map(|key| NotificationConfigurationFilter { key: Some(key) });
        let (id, arn) = (Some(id), to.arn(&s3.node.account));
        match to {
            Destination::Queue(_) => queues.push(QueueConfiguration { id, queue_arn: arn, events, filter }),
            Destination::Topic(_) => topics.push(TopicConfiguration { id, topic_arn: arn, events, filter }),
            Destination::Bus(_) | Destination::LogGroup(_) | Destination::Api(_) | Destination::Bucket(_) => {}
            Destination::Function(_) => {
                functions.push(LambdaFunctionConfiguration { id, lambda_function_arn: arn, events, filter });
            }
        }
    }
    Ok(NotificationConfiguration {
        queue_configurations: Some(queues),
        topic_configurations: Some(topics),
        lambda_function_configurations: Some(functions),
        event_bridge_configuration: bucket.notifications.to_event_bus.then(Default::default),
    })
}

/// `new_id` makes the id of a notification that has none, from its place among all.
pub fn notifications_from_wire(
    wire: NotificationConfiguration,
    account: &Account,
    new_id: fn(usize) -> String,
) -> Result<Notifications> {
    let queues = wire.queue_configurations.into_iter().flatten();
    let topics = wire.topic_configurations.into_iter().flatten();
    let functions = wire.lambda_function_configurations.into_iter().flatten();
    let listed = queues
        .map(|it| (":sqs:", it.id, it.queue_arn, it.events, it.filter))
        .chain(topics.map(|it| (":sns:", it.id, it.topic_arn, it.events, it.filter)))
        .chain(functions.map(|it| (":lambda:", it.id, it.lambda_function_arn, it.events, it.filter)));
    let mut all = Vec::new();
    for (service, id, arn, mut events, filter) in listed {
        let to = Destination::from_arn(&arn, account).filter(|_| arn.contains(service));
        let to =
            to.ok_or_else(|| invalid(format!("The ARN {arn} is not that of such a destination on this server.")))?;
        let id = id.filter(|id| !id.is_empty()).unwrap_or_else(|| new_id(all.len()));
        // Without its repeats, the list is as short as the model's.
        let mut seen = HashSet::new();
        events.retain(|event| seen.insert(event.clone()));
        let (prefix, suffix) = prefix_and_suffix(filter)?;
        all.push(Notification { id, to, events, prefix, suffix });
    }
    Ok(Notifications { all, to_event_bus: wire.event_bridge_configuration.is_some() })
}

fn prefix_and_suffix(filter: Option<NotificationConfigurationFilter>) -> Result<(Option<String>, Option<String>)> {
    let (mut prefix, mut suffix) = (None, None);
    for FilterRule { name, value } in filter.and_then(|filter| filter.key?.filter_rules).unwrap_or_default() {
        let name = name.unwrap_or_default().to_ascii_lowercase();
        let slot = match name.as_str() {
            "prefix" => &mut prefix,
            "suffix" => &mut suffix,
            _ => return Err(invalid("filter rule name must be either prefix or suffix")),
        };
        if slot.replace(value.unwrap_or_default()).is_some() {
            return Err(invalid(format!("Cannot specify more than one {name} rule in a filter.")));
        }
    }
    Ok((prefix, suffix))
}
