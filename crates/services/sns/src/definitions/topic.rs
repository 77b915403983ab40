//! A topic, and the rules for its name, attributes and tags.

use std::{collections::HashSet, ops::RangeInclusive, sync::LazyLock};

use base::{Account, Error, Name, Result, TagChange, Tags, checks::is_word};
use policy::{Kind, Policy};
use queue::QueueName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Attributes, Endpoint, SignatureVersion, among_attributes, check_arn_elements, delivery_policy::RetryPolicy,
    invalid, invalid_because, merged,
};
use crate::api::model::errors;

/// These are the values that `MaximumMessageSize` can have, and its default (CreateTopic reference).
const MESSAGE_BYTES: RangeInclusive<usize> = 1 << 10..=1 << 20;
const DEFAULT_MESSAGE_BYTES: usize = 256 << 10;
/// A topic whose messages can be larger than the default has at most this many subscriptions.
const MAX_SUBSCRIPTIONS_FOR_LARGE_MESSAGES: usize = 100;
/// This is AWS's quota.
const MAX_FIFO_SUBSCRIPTIONS: usize = 100;
const FIFO_SUFFIX: &str = ".fifo";
const TYPE_IS_FIXED: &str = "A topic's type can't be changed.";
const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Name,
    pub attributes: Attributes,
    pub tags: Tags,
    /// This is its `Policy` attribute, ready to be evaluated.
    pub policy: Option<Policy>,
    /// This names a FIFO topic's inbox. A topic that is made again gets another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inbox_id: Option<Uuid>,
}

impl Topic {
    /// A topic delivers as this principal.
    pub const SERVICE: &str = "sns.amazonaws.com";

    pub fn new(name: &Name, attributes: Attributes, tags: Vec<base::Tag>, policy_generation: u64) -> Result<Self> {
        check_name(&name.name, attributes.get("FifoTopic").is_some_and(|value| value.eq_ignore_ascii_case("true")))?;
        let mut topic =
            Self { name: name.clone(), attributes: Attributes::new(), tags: Tags::new(), policy: None, inbox_id: None };
        topic.set(attributes, policy_generation).map_err(among_attributes)?;
        topic.change_tags(TagChange::Add(tags))?;
        Ok(topic)
    }

    /// Returns the name in a topic's ARN. An error names `parameter` as where the ARN was given.
    pub fn name_in(parameter: &str, arn: &str, account: &Account) -> Result<Name> {
        check_arn_elements(parameter, arn)?;
        let name = Name::from_arn(account, "sns", "", arn).filter(|name| !name.name.contains([':', '/']));
        name.ok_or_else(|| invalid(parameter).with_hint(format!("'{arn}' is not the ARN of a topic in this account.")))
    }

    pub fn arn_of(name: &Name, account: &Account) -> String {
        name.arn(account, "sns", "")
    }

    /// Returns what a topic without a policy shows, as on AWS. It opens the topic to the services of its own account.
    pub(crate) fn default_policy(name: &Name, account: &Account) -> Value {
        let actions = "GetTopicAttributes SetTopicAttributes AddPermission RemovePermission DeleteTopic Subscribe \
                       ListSubscriptionsByTopic Publish";
        let statement = json!({
            "Sid": "__default_statement_ID",
            "Effect": "Allow",
            "Principal": { "AWS": "*" },
            "Action": Value::from_iter(actions.split(' ').map(|action| format!("SNS:{action}"))),
            "Resource": Self::arn_of(name, account),
            "Condition": { "StringEquals": { "AWS:SourceOwner": account.to_string() } },
        });
        json!({ "Version": "2008-10-17", "Id": "__default_policy_ID", "Statement": [statement] })
    }

    pub(crate) fn effective_policy(&self) -> &Policy {
        /// Where there is one account, this has the same effect as [`Topic::default_policy`].
        static DEFAULT: LazyLock<Policy> = LazyLock::new(|| {
            let from_a_service = json!({ "Null": { "aws:SourceOwner": false } });
            let statement =
                json!({ "Effect": "Allow", "Principal": "*", "Action": "sns:Publish", "Condition": from_a_service });
            Policy::parse(&json!({ "Statement": statement }).to_string(), Kind::Resource).expect("it is valid")
        });
        self.policy.as_ref().unwrap_or(&DEFAULT)
    }

    pub fn is_fifo_name(name: &Name) -> bool {
        name.name.ends_with(FIFO_SUFFIX)
    }

    pub fn is_fifo(&self) -> bool {
        Self::is_fifo_name(&self.name)
    }

    /// Returns the FIFO queue in which a FIFO topic's messages wait.
    pub(crate) fn inbox(&self) -> Option<QueueName> {
        self.inbox_id.map(|id| QueueName::inbox(&self.name.region, &format!("{id}{FIFO_SUFFIX}")))
    }

    fn has(&self, attribute: &str, value: &str) -> bool {
        self.attributes.get(attribute).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }

    pub(crate) fn deduplicates_by_content(&self) -> bool {
        self.has("ContentBasedDeduplication", "true")
    }

    pub(crate) fn deduplicates_by_group(&self) -> bool {
        self.has("FifoThroughputScope", "MessageGroup")
    }

    pub(crate) fn signature_version(&self) -> SignatureVersion {
        if self.has("SignatureVersion", "2") { SignatureVersion::Sha256 } else { SignatureVersion::Sha1 }
    }

    pub(crate) fn delivery_policy(&self) -> Option<&str> {
        self.attributes.get("DeliveryPolicy").map(String::as_str)
    }

    /// Returns the limit for a message with its attributes, which is also that for a batch.
    pub(crate) fn max_message_bytes(&self) -> usize {
        self.attributes.get("MaximumMessageSize").and_then(|text| text.parse().ok()).unwrap_or(DEFAULT_MESSAGE_BYTES)
    }

    /// Checks that the topic can have subscriptions with these endpoints.
    pub(crate) fn check_endpoints(&self, endpoints: &[&Endpoint]) -> Result<()> {
        if self.is_fifo() && endpoints.len() > MAX_FIFO_SUBSCRIPTIONS {
            return Err(errors::SUBSCRIPTION_LIMIT_EXCEEDED_EXCEPTION
                .error(format!("A FIFO topic can have at most {MAX_FIFO_SUBSCRIPTIONS} subscriptions.")));
        }
        let are_allowed = endpoints.len() <= MAX_SUBSCRIPTIONS_FOR_LARGE_MESSAGES
            && !endpoints.iter().any(|endpoint| endpoint.is_webhook());
        if self.max_message_bytes() <= DEFAULT_MESSAGE_BYTES || are_allowed {
            return Ok(());
        }
        Err(invalid(format_args!(
            "A topic with a MaximumMessageSize above {DEFAULT_MESSAGE_BYTES} must have \
             {MAX_SUBSCRIPTIONS_FOR_LARGE_MESSAGES} or fewer subscriptions, each of a queue or a function"
        )))
    }

    /// Checks that creating `again` asks for nothing that this topic lacks.
    pub(crate) fn check_repeated_creation(&self, again: &Self) -> Result<()> {
        let has = |(name, value): (&String, &String)| match name.as_str() {
            // The name settles this.
            "FifoTopic" => true,
            "ContentBasedDeduplication" => self.deduplicates_by_content() == again.deduplicates_by_content(),
            "FifoThroughputScope" => self.deduplicates_by_group() == again.deduplicates_by_group(),
            "MaximumMessageSize" => self.max_message_bytes() == again.max_message_bytes(),
            _ => self.attributes.get(name) == Some(value),
        };
        if !again.attributes.iter().all(has) {
            return Err(invalid_because("Attributes", "Topic already exists with different attributes"));
        }
        if again.tags.iter().any(|(key, value)| self.tags.get(key) != Some(value)) {
            return Err(invalid_because("Tags", "Topic already exists with different tags"));
        }
        Ok(())
    }

    pub(crate) fn not_found() -> Error {
        Error::NotFound("Topic does not exist".into())
    }

    pub(crate) fn set(&mut self, changes: Attributes, policy_generation: u64) -> Result<()> {
        let sets_policy = changes.contains_key("Policy");
        let attributes = merged(&self.attributes, changes)?;
        // What is stored is not checked again, since a rule may be newer than it.
        for (name, value) in attributes.iter().filter(|&(name, value)| self.attributes.get(name) != Some(value)) {
            check_attribute(name, value, self.is_fifo())?;
        }
        if self.is_fifo() && !attributes.contains_key("FifoTopic") {
            return Err(invalid(format_args!("FifoTopic: {TYPE_IS_FIXED}")));
        }
        if sets_policy {
            let policy = attributes.get("Policy").map(|text| Policy::parse(text, Kind::Resource)).transpose();
            let policy = policy.map_err(|why| invalid(format_args!("Policy Error: {why}")))?;
            self.policy = policy.map(|policy| policy.of_generation(policy_generation));
        }
        self.attributes = attributes;
        Ok(())
    }

    pub(crate) fn change_tags(&mut self, change: TagChange) -> Result<()> {
        if let TagChange::Add(tags) = &change {
            let keys = HashSet::<String>::from_iter(tags.iter().map(|tag| <(String, String)>::from(tag.clone()).0));
            if keys.len() < tags.len() {
                return Err(invalid("Duplicated keys are not allowed."));
            }
        }
        change.apply(&mut self.tags).map_err(|error| match error {
            Error::Invalid(_) => errors::TAG_LIMIT_EXCEEDED_EXCEPTION
                .error("Could not complete request: tag quota of per resource exceeded"),
            other => other,
        })
    }
}

fn check_name(name: &str, is_fifo: bool) -> Result<()> {
    let hint = match name.strip_suffix(FIFO_SUFFIX) {
        Some(_) if !is_fifo => "Only a FIFO topic's name ends in .fifo. Set the attribute FifoTopic to true.".into(),
        None if is_fifo => "A FIFO topic's name ends in .fifo.".into(),
        stem if name.len() <= MAX_NAME_BYTES && is_word(stem.unwrap_or(name), "-_", MAX_NAME_BYTES) => return Ok(()),
        _ => format!("Topic names are 1 to {MAX_NAME_BYTES} letters, digits, hyphens and underscores."),
    };
    Err(invalid("Topic Name").with_hint(hint))
}

fn check_attribute(name: &str, value: &str, is_fifo: bool) -> Result<()> {
    let require = |holds: bool, rule: &str| match holds {
        true => Ok(()),
        false => Err(invalid(format_args!("{name}: Invalid value [{value}]. {rule}"))),
    };
    match name {
        "Policy" | "DisplayName" | "KmsMasterKeyId" => Ok(()),
        "DeliveryPolicy" => RetryPolicy::of_topic(value).map(drop),
        "FifoTopic" => require(value.eq_ignore_ascii_case(&is_fifo.to_string()), TYPE_IS_FIXED),
        "ContentBasedDeduplication" if value.eq_ignore_ascii_case("false") => Ok(()),
        "ContentBasedDeduplication" | "FifoThroughputScope" if !is_fifo => {
            require(false, "It is only for FIFO topics.")
        }
        "ContentBasedDeduplication" => require(value.eq_ignore_ascii_case("true"), "Must be true or false."),
        "FifoThroughputScope" => require(["Topic", "MessageGroup"].contains(&value), "Must be Topic or MessageGroup."),
        // Tools turn an archive off with an empty policy.
        "ArchivePolicy" => require(value == "{}", "yukue has no archives or replays."),
        "MaximumMessageSize" => require(
            value.parse().is_ok_and(|bytes| MESSAGE_BYTES.contains(&bytes)),
            &format!("Must be an integer from {} to {}.", MESSAGE_BYTES.start(), MESSAGE_BYTES.end()),
        ),
        "SignatureVersion" => require(["1", "2"].contains(&value), "Must be 1 or 2."),
        "TracingConfig" => require(["PassThrough", "Active"].contains(&value), "Must be PassThrough or Active."),
        _ if name.ends_with("FeedbackSampleRate") || name.ends_with("FeedbackRoleArn") => Ok(()),
        _ => Err(invalid("AttributeName").with_hint(format!("yukue's topics have no attribute {name}."))),
    }
}
