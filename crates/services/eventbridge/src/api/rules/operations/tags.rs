use base::{Error, Name, Result, TagChange};
use delivery::Destination;
use service::Call;

use super::check_region;
use crate::{EventBridge, ScheduleId, api::rules::model::*};

enum Tagged {
    Bus(Name),
    Rule(ScheduleId),
}

fn tagged_in(call: &Call, arn: &str) -> Result<Tagged> {
    check_region(call, arn)?;
    let account = &call.services.node.account;
    match (Destination::from_arn(arn, account), ScheduleId::of_rule_arn(arn, account)) {
        (Some(Destination::Bus(name)), _) => Ok(Tagged::Bus(name)),
        (_, Some(id)) => Ok(Tagged::Rule(id)),
        _ => Err(Error::NotFound(format!("{arn} does not exist."))),
    }
}

async fn change_tags(events: &EventBridge, call: &Call<'_>, arn: &str, change: TagChange) -> Result<()> {
    match tagged_in(call, arn)? {
        Tagged::Bus(name) => events.tag_bus(&call.caller, &name, change).await,
        Tagged::Rule(id) => events.tag_rule(&call.caller, &id, change).await,
    }
}

pub async fn tag_resource(events: &EventBridge, call: &Call<'_>, input: TagResourceRequest) -> Result<()> {
    let tags = input.tags.into_iter().map(|tag| (tag.key, tag.value).into()).collect();
    change_tags(events, call, &input.resource_arn, TagChange::Add(tags)).await
}

pub async fn untag_resource(events: &EventBridge, call: &Call<'_>, input: UntagResourceRequest) -> Result<()> {
    change_tags(events, call, &input.resource_arn, TagChange::Remove(input.tag_keys)).await
}

pub async fn list_tags_for_resource(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListTagsForResourceRequest,
) -> Result<ListTagsForResourceResponse> {
    const LIST: &str = "events:ListTagsForResource";
    let tags = match tagged_in(call, &input.resource_arn)? {
        Tagged::Bus(name) => events.bus(&call.caller, LIST, &name)?.tags.clone(),
        Tagged::Rule(id) => events.schedule(&call.caller, LIST, &id)?.tags.clone(),
    };
    Ok(ListTagsForResourceResponse { tags: Some(tags.into_iter().map(|(key, value)| Tag { key, value }).collect()) })
}
