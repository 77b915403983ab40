//! A subscription, and the rules for its attributes.

use std::time::Duration;

use base::{Account, Arn, Error, Name, Result, Timestamp};
use event_pattern::{Filter, check_filter_policy};
use queue::QueueName;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::{
    Attributes, Endpoint, Topic, among_attributes, check_arn_elements, delivery_policy::RetryPolicy, invalid, merged,
};

const TOKEN_LIFETIME: Duration = Duration::from_secs(2 * 24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: Uuid,
    pub topic: Name,
    pub endpoint: Endpoint,
    pub attributes: Attributes,
    pub is_confirmed: bool,
    /// A webhook confirms with this token, which was made at this time.
    pub(crate) token: Option<(String, Timestamp)>,
    /// The subscriber reached this server at this URL, so the links that it is sent start with it.
    pub(crate) base_url: String,
    /// This is the end of the subscriber's IAM ARN, such as `user/ann`. `None` stands for the root.
    #[serde(default)]
    pub(crate) principal: Option<String>,
}

impl Subscription {
    pub fn new(id: Uuid, topic: &Name, endpoint: Endpoint, attributes: Attributes, account: &Account) -> Result<Self> {
        endpoint.check_fits(topic)?;
        let mut subscription = Self {
            id,
            topic: topic.clone(),
            is_confirmed: !endpoint.is_webhook(),
            endpoint,
            attributes: Attributes::new(),
            token: None,
            base_url: String::new(),
            principal: None,
        };
        subscription.set(attributes, account).map_err(among_attributes)?;
        Ok(subscription)
    }

    pub fn arn(&self, account: &Account) -> String {
        format!("{}:{}", Topic::arn_of(&self.topic, account), self.id)
    }

    /// Returns the topic and the key of the subscription that an ARN names.
    pub(crate) fn named_by(arn: &str, account: &Account) -> Result<(Name, String)> {
        check_arn_elements("SubscriptionArn", arn)?;
        if Arn::parse(arn).is_some_and(|arn| !arn.resource.contains(':')) {
            return Err(invalid("SubscriptionId").with_hint("A subscription's ARN is that of its topic, and an id."));
        }
        let (topic_arn, id) = arn.rsplit_once(':').unwrap_or_default();
        let topic = Topic::name_in("SubscriptionArn", topic_arn, account)?;
        let key = format!("{}{id}", Self::keys_of(&topic));
        Ok((topic, key))
    }

    pub(crate) fn key(&self) -> String {
        format!("{}{}", Self::keys_of(&self.topic), self.id)
    }

    /// Returns what the keys of a topic's subscriptions start with.
    pub(crate) fn keys_of(topic: &Name) -> String {
        format!("{}/", topic.key())
    }

    pub(crate) fn principal_arn(&self, account: &Account) -> String {
        account.arn("iam", "", self.principal.as_deref().unwrap_or("root"))
    }

    pub(crate) fn not_found() -> Error {
        Error::NotFound("Subscription does not exist".into())
    }

    /// Returns the inbox in which its notifications wait.
    pub(crate) fn inbox(&self) -> QueueName {
        QueueName::inbox(&self.topic.region, &self.id.to_string())
    }

    pub(crate) fn is_confirmed_by(&self, token: &str, now: Timestamp) -> bool {
        self.token.as_ref().is_some_and(|(own, made_at)| {
            bool::from(own.as_bytes().ct_eq(token.as_bytes())) && now.since(*made_at) < TOKEN_LIFETIME
        })
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    /// Tells whether subscribing again, with the attributes of `again`, would change nothing.
    pub(crate) fn has_attributes_of(&self, again: &Self) -> bool {
        again.attributes.keys().all(|name| match name.as_str() {
            "RawMessageDelivery" => self.is_raw() == again.is_raw(),
            "FilterPolicyScope" => self.filters_body() == again.filters_body(),
            "FilterPolicy" => self.filter_policy() == again.filter_policy(),
            _ => self.attribute(name) == again.attribute(name),
        })
    }

    pub fn is_raw(&self) -> bool {
        self.attribute("RawMessageDelivery").is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The policy is empty if there is none.
    fn filter_policy(&self) -> Map<String, Value> {
        self.attribute("FilterPolicy").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Returns `None` if the subscription takes every message.
    pub(crate) fn filter(&self) -> Option<Filter> {
        Filter::stored(&[self.attribute("FilterPolicy").filter(|_| !self.filter_policy().is_empty())?])
    }

    pub(crate) fn filters_body(&self) -> bool {
        self.attribute("FilterPolicyScope") == Some("MessageBody")
    }

    pub fn dead_letter_queue(&self, account: &Account) -> Option<QueueName> {
        let policy: Value = serde_json::from_str(self.attribute("RedrivePolicy")?).ok()?;
        let queue = QueueName::from_arn(account, policy["deadLetterTargetArn"].as_str()?);
        queue.filter(|queue| !queue.is_fifo() || Topic::is_fifo_name(&self.topic))
    }

    pub(crate) fn delivery_policy(&self) -> Option<&str> {
        self.attribute("DeliveryPolicy")
    }

    /// As on AWS, a delivery policy counts only for a webhook.
    pub(crate) fn retry_policy(&self, topic: Option<&Topic>) -> RetryPolicy {
        let own = self.delivery_policy().and_then(|policy| RetryPolicy::of_subscription(policy).ok()?);
        let of_topic = || RetryPolicy::of_topic(topic?.delivery_policy()?).ok()?;
        own.or_else(of_topic).filter(|_| self.endpoint.is_webhook()).unwrap_or(RetryPolicy::STANDARD)
    }

    /// After an error, the subscription must not be stored.
    pub(crate) fn set(&mut self, changes: Attributes, account: &Account) -> Result<()> {
        let attributes = merged(&self.attributes, changes)?;
        let before = std::mem::replace(&mut self.attributes, attributes);
        // What is stored is not checked again, since a rule may be newer than it.
        for (name, value) in self.attributes.iter().filter(|&(name, value)| before.get(name) != Some(value)) {
            self.check_attribute(name, value, account)?;
        }
        if !self.filters_body() && self.filter_policy().values().any(Value::is_object) {
            return Err(invalid("Filter policy scope MessageAttributes does not support nested filter policy"));
        }
        Ok(())
    }

    fn check_attribute(&self, name: &str, value: &str, account: &Account) -> Result<()> {
        let fault = match name {
            "RawMessageDelivery" if self.is_raw() && self.endpoint.protocol() == "lambda" => {
                return Err(invalid("Delivery protocol [lambda] does not support raw message delivery."));
            }
            "RawMessageDelivery" => (!self.is_raw() && !value.eq_ignore_ascii_case("false"))
                .then(|| format!("Invalid value [{value}]. Must be true or false.")),
            "FilterPolicy" => check_filter_policy(value).err(),
            "FilterPolicyScope" => (!self.filters_body() && value != "MessageAttributes")
                .then(|| format!("Invalid value [{value}]. Please use either MessageBody or MessageAttributes")),
            "RedrivePolicy" => {
                let is_valid = self.dead_letter_queue(account).is_some_and(|queue| queue.region() == self.topic.region);
                let noun = if Topic::is_fifo_name(&self.topic) { "queue" } else { "standard queue" };
                (!is_valid)
                    .then(|| format!("deadLetterTargetArn must be the ARN of a {noun} in this account and region"))
            }
            "ReplayPolicy" => Some("yukue has no archives or replays.".into()),
            "DeliveryPolicy" => return RetryPolicy::of_subscription(value).map(drop),
            _ => {
                let hint = format!("yukue's subscriptions have no attribute {name}.");
                return Err(invalid("AttributeName").with_hint(hint));
            }
        };
        fault.map_or(Ok(()), |fault| Err(invalid(format_args!("{name}: {fault}"))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_filter_policy_that_is_now_too_complex_filters_and_blocks_no_other_change() {
        let policy = json!({ "a": Vec::from_iter(0..151) }).to_string();
        let stored = json!({
            "id": Uuid::nil(),
            "topic": { "region": "r", "name": "t" },
            "endpoint": { "Webhook": "http://127.0.0.1/" },
            "attributes": { "FilterPolicy": policy },
            "is_confirmed": true,
            "token": null,
            "base_url": "",
        });
        let mut subscription: Subscription = serde_json::from_value(stored).unwrap();
        let account = "000000000000".parse().unwrap();
        let changes = [("RawMessageDelivery".into(), "true".into()), ("FilterPolicy".into(), policy.clone())];
        subscription.set(changes.into(), &account).unwrap();
        let filter = subscription.filter().unwrap();
        assert!(filter.matches(&json!({ "a": 150 })) && !filter.matches(&json!({ "a": 151 })));
        assert!(subscription.set([("FilterPolicy".into(), policy.replace('a', "b"))].into(), &account).is_err());
    }
}
