use base::{Name, Page, Result, TagChange};
use service::Call;

use super::{page, topic_in};
use crate::{
    Sns,
    api::model::{self, *},
    definitions::{Attributes, Permission, Topic, effective_topic_policy},
};

pub async fn create_topic(sns: &Sns, call: &Call<'_>, input: CreateTopicInput) -> Result<CreateTopicResponse> {
    let name = Name::new(call.region, &input.name);
    let tags = tags_in(input.tags.unwrap_or_default());
    sns.create_topic(&call.caller, &name, input.attributes.unwrap_or_default(), tags).await?;
    Ok(CreateTopicResponse { topic_arn: Some(Topic::arn_of(&name, sns.account())) })
}

pub async fn list_topics(sns: &Sns, call: &Call<'_>, input: ListTopicsInput) -> Result<ListTopicsResponse> {
    let topics = sns.list_topics(&call.caller, Some(call.region))?;
    let Page { items, next_token } = page(topics.iter().map(|topic| (topic.name.key(), topic)), input.next_token)?;
    let arns = items.into_iter().map(|topic| Topic::arn_of(&topic.name, sns.account()));
    Ok(ListTopicsResponse { topics: Some(arns.map(|arn| model::Topic { topic_arn: Some(arn) }).collect()), next_token })
}

pub async fn get_topic_attributes(
    sns: &Sns,
    call: &Call<'_>,
    input: GetTopicAttributesInput,
) -> Result<GetTopicAttributesResponse> {
    let name = topic_in(call, "TopicArn", &input.topic_arn)?;
    let topic = sns.topic(&call.caller, "sns:GetTopicAttributes", &name)?;
    let subscriptions = sns.subscriptions_to(&name);
    let confirmed = subscriptions.iter().filter(|subscription| subscription.is_confirmed).count();
    let defaults = [
        ("TopicArn", Topic::arn_of(&name, sns.account())),
        ("Owner", sns.account().to_string()),
        ("DisplayName", String::new()),
        ("Policy", Topic::default_policy(&name, sns.account()).to_string()),
        ("EffectiveDeliveryPolicy", effective_topic_policy(topic.delivery_policy())),
        ("SubscriptionsConfirmed", confirmed.to_string()),
        ("SubscriptionsPending", (subscriptions.len() - confirmed).to_string()),
        ("SubscriptionsDeleted", "0".into()),
    ];
    let mut attributes = Attributes::from(defaults.map(|(name, value)| (name.into(), value)));
    attributes.extend(topic.is_fifo().then(|| ("ContentBasedDeduplication".into(), "false".into())));
    attributes.extend(topic.attributes.clone());
    // A policy is shown as it was written, unless it names a user or role that has been deleted.
    let view = topic.policy.as_ref().map(|policy| call.caller.view_of(policy));
    if let Some(view) = view.filter(|view| Some(view) != topic.policy.as_ref()) {
        attributes.insert("Policy".into(), view.to_string());
    }
    Ok(GetTopicAttributesResponse { attributes: Some(attributes) })
}

pub async fn set_topic_attributes(sns: &Sns, call: &Call<'_>, input: SetTopicAttributesInput) -> Result<()> {
    let name = topic_in(call, "TopicArn", &input.topic_arn)?;
    let change = (input.attribute_name, input.attribute_value.unwrap_or_default());
    sns.set_topic_attributes(&call.caller, &name, [change].into()).await
}

pub async fn delete_topic(sns: &Sns, call: &Call<'_>, input: DeleteTopicInput) -> Result<()> {
    sns.delete_topic(&call.caller, &topic_in(call, "TopicArn", &input.topic_arn)?).await
}

pub async fn add_permission(sns: &Sns, call: &Call<'_>, input: AddPermissionInput) -> Result<()> {
    let name = topic_in(call, "TopicArn", &input.topic_arn)?;
    let permission = Permission { label: input.label, accounts: input.aws_account_id, actions: input.action_name };
    sns.add_permission(&call.caller, &name, permission).await
}

pub async fn remove_permission(sns: &Sns, call: &Call<'_>, input: RemovePermissionInput) -> Result<()> {
    sns.remove_permission(&call.caller, &topic_in(call, "TopicArn", &input.topic_arn)?, &input.label).await
}

pub async fn tag_resource(sns: &Sns, call: &Call<'_>, input: TagResourceRequest) -> Result<()> {
    let name = topic_in(call, "ResourceArn", &input.resource_arn)?;
    sns.tag_topic(&call.caller, &name, TagChange::Add(tags_in(input.tags))).await
}

pub async fn untag_resource(sns: &Sns, call: &Call<'_>, input: UntagResourceRequest) -> Result<()> {
    let name = topic_in(call, "ResourceArn", &input.resource_arn)?;
    sns.tag_topic(&call.caller, &name, TagChange::Remove(input.tag_keys)).await
}

pub async fn list_tags_for_resource(
    sns: &Sns,
    call: &Call<'_>,
    input: ListTagsForResourceRequest,
) -> Result<ListTagsForResourceResponse> {
    let name = topic_in(call, "ResourceArn", &input.resource_arn)?;
    let tags = sns.topic(&call.caller, "sns:ListTagsForResource", &name)?.tags.clone();
    Ok(ListTagsForResourceResponse { tags: Some(tags.into_iter().map(|(key, value)| Tag { key, value }).collect()) })
}

fn tags_in(tags: Vec<Tag>) -> Vec<base::Tag> {
    tags.into_iter().map(|tag| (tag.key, tag.value).into()).collect()
}
