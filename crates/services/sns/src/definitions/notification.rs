//! A published message as it waits in a subscription's inbox, and the forms in which it arrives.

use std::{collections::BTreeMap, sync::OnceLock};

use base::{Account, Timestamp};
use event_pattern::{Filter, JsonBody};
use queue::{Attribute, Draft};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Signature, Subscription, Topic};

/// Only what a webhook gets is signed, but the types of other clients need the member too.
const NO_SIGNATURE: &str = "dW5zaWduZWQ=";
/// Clients check that the URL has AWS's form. No certificate has this name.
const NO_CERTIFICATE: &str = "SimpleNotificationService-00000000000000000000000000000000.pem";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notification {
    pub id: Uuid,
    pub at: Timestamp,
    pub subject: Option<String>,
    pub message: String,
    pub attributes: BTreeMap<String, MessageAttribute>,
    pub group: Option<String>,
    /// This is set only in the request that a webhook confirm its subscription.
    pub token: Option<String>,
    /// Only a FIFO topic's message has this and a sequence number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deduplication_id: Option<String>,
    #[serde(skip)]
    pub sequence_number: Option<u64>,
}

/// The ARNs and URLs that all envelopes of one subscription have.
pub struct Links {
    topic: String,
    subscription: String,
    base_url: String,
    certificate: String,
    unsubscribe: String,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope<'a> {
    r#type: &'a str,
    message_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<&'a str>,
    topic_arn: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    message: &'a str,
    #[serde(rename = "SubscribeURL", skip_serializing_if = "Option::is_none")]
    subscribe_url: Option<String>,
    timestamp: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature_version: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<&'a str>,
    #[serde(rename = "SigningCertURL", skip_serializing_if = "Option::is_none")]
    signing_cert_url: Option<&'a str>,
    #[serde(rename = "UnsubscribeURL", skip_serializing_if = "Option::is_none")]
    unsubscribe_url: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    message_attributes: &'a BTreeMap<String, MessageAttribute>,
}

/// The parts of an envelope from which a notification can be made again.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ReadEnvelope {
    message_id: Uuid,
    subject: Option<String>,
    message: String,
    timestamp: String,
    #[serde(default)]
    message_attributes: BTreeMap<String, MessageAttribute>,
}

/// A notification as filters see it. Each form is worked out when a filter first needs it.
pub struct Filtered {
    pub notification: Notification,
    attributes: OnceLock<Value>,
    body: OnceLock<Option<Value>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct MessageAttribute {
    r#type: String,
    /// A binary value is in base64.
    value: String,
}

impl MessageAttribute {
    pub fn named(Attribute { name, data_type, value }: Attribute) -> (String, Self) {
        (name.into(), Self { r#type: data_type.into(), value: value.to_text().into() })
    }

    fn is(&self, base: &str) -> bool {
        self.r#type.starts_with(base)
    }

    pub fn is_broken_array(&self) -> bool {
        self.r#type == "String.Array" && serde_json::from_str::<Vec<Value>>(&self.value).is_err()
    }

    /// A filter doesn't see what is binary.
    fn for_filter(&self) -> Option<Value> {
        if self.is("Number") {
            self.value.parse::<f64>().ok().map(Into::into)
        } else if self.is("String.Array") {
            serde_json::from_str(&self.value).ok()
        } else {
            self.is("String").then(|| self.value.clone().into())
        }
    }
}

impl Links {
    pub fn of(subscription: &Subscription, account: &Account) -> Self {
        let (arn, base_url) = (subscription.arn(account), subscription.base_url.clone());
        Self {
            topic: Topic::arn_of(&subscription.topic, account),
            certificate: format!("https://sns.{}.amazonaws.com/{NO_CERTIFICATE}", subscription.topic.region),
            unsubscribe: format!("{base_url}/?Action=Unsubscribe&SubscriptionArn={arn}"),
            subscription: arn,
            base_url,
        }
    }
}

impl Filtered {
    pub fn new(notification: Notification) -> Self {
        Self { notification, attributes: OnceLock::new(), body: OnceLock::new() }
    }

    /// Returns `None` if the filter is on a body that is no JSON object.
    fn seen_by(&self, subscription: &Subscription) -> Option<&Value> {
        if subscription.filters_body() {
            // A filter can keep one subscriber's messages from another, so it also holds for a body that we read in part.
            let read = || match JsonBody::read(&self.notification.message) {
                JsonBody::Whole(object) | JsonBody::Partial(object) => Some(object),
                JsonBody::NoObject => None,
            };
            return self.body.get_or_init(read).as_ref();
        }
        let visible =
            self.notification.attributes.iter().filter_map(|(name, it)| Some((name.clone(), it.for_filter()?)));
        Some(self.attributes.get_or_init(|| Value::Object(visible.collect())))
    }

    /// Returns the metric that counts why the filter leaves the notification out, if it does.
    pub fn left_out_by(&self, filter: &Filter, subscription: &Subscription) -> Option<&'static str> {
        Some(match self.seen_by(subscription) {
            Some(seen) if filter.matches(seen) => return None,
            None => "NumberOfNotificationsFilteredOut-InvalidMessageBody",
            Some(_) if subscription.filters_body() => "NumberOfNotificationsFilteredOut-MessageBody",
            Some(_) if self.notification.attributes.is_empty() => {
                "NumberOfNotificationsFilteredOut-NoMessageAttributes"
            }
            Some(_) => "NumberOfNotificationsFilteredOut-MessageAttributes",
        })
    }

    /// Says why the filter leaves the notification out.
    pub fn mismatch(&self, filter: &Filter, subscription: &Subscription) -> String {
        let scope = if subscription.filters_body() { "body" } else { "attributes" };
        let why = self.seen_by(subscription).map_or("it is no JSON object".into(), |seen| filter.mismatch(seen));
        format!("its filter policy does not match the {scope}, as {why}")
    }
}

impl Notification {
    pub fn for_inbox(&self) -> Draft {
        Draft::json(json!(self).to_string())
    }

    pub fn from_envelope(json: &[u8]) -> Option<Self> {
        let ReadEnvelope { message_id: id, subject, message, timestamp, message_attributes: attributes } =
            serde_json::from_slice(json).ok()?;
        let at = Timestamp(timestamp.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()?);
        Some(Self { id, at, subject, message, attributes, ..Self::default() })
    }

    pub fn is_confirmation(&self) -> bool {
        self.token.is_some()
    }

    fn kind(&self) -> &'static str {
        if self.is_confirmation() { "SubscriptionConfirmation" } else { "Notification" }
    }

    fn fields<'a>(&'a self, links: &'a Links) -> Envelope<'a> {
        let Links { topic, base_url, .. } = links;
        let confirm = |token| format!("{base_url}/?Action=ConfirmSubscription&TopicArn={topic}&Token={token}");
        // As on AWS, a FIFO topic's envelope has no signature.
        let if_standard = |text| self.sequence_number.is_none().then_some(text);
        Envelope {
            r#type: self.kind(),
            message_id: self.id,
            sequence_number: self.sequence_number.map(|number| number.to_string()),
            token: self.token.as_deref(),
            topic_arn: topic,
            subject: self.subject.as_deref(),
            message: &self.message,
            subscribe_url: self.token.as_ref().map(confirm),
            timestamp: format!("{:.3}", self.at.calendar()),
            signature_version: if_standard("1"),
            signature: if_standard(NO_SIGNATURE),
            signing_cert_url: if_standard(&links.certificate),
            unsubscribe_url: self.token.is_none().then_some(&links.unsubscribe),
            message_attributes: &self.attributes,
        }
    }

    /// Returns AWS's canonical string: some of the envelope's members, sorted, with a line for each name and value.
    pub fn text_to_sign(&self, links: &Links) -> String {
        let (envelope, id) = (self.fields(links), self.id.to_string());
        let members = [
            ("Message", Some(envelope.message)),
            ("MessageId", Some(&id)),
            ("Subject", envelope.subject),
            ("SubscribeURL", envelope.subscribe_url.as_deref()),
            ("Timestamp", Some(&envelope.timestamp)),
            ("Token", envelope.token),
            ("TopicArn", Some(envelope.topic_arn)),
            ("Type", Some(envelope.r#type)),
        ];
        members.into_iter().filter_map(|(name, value)| Some(format!("{name}\n{}\n", value?))).collect()
    }

    fn to_json(&self, envelope: Envelope) -> String {
        const MESSAGE: &[u8] = br#","Message":""#;
        // The message is most of the bytes, and our own escaping is several times as fast as serde's.
        let mut rest = Vec::with_capacity(1024);
        serde_json::to_writer(&mut rest, &Envelope { message: "", ..envelope }).expect("it is plain data");
        let at = memchr::memmem::find(&rest, MESSAGE).expect("an envelope has a message") + MESSAGE.len();
        let mut json = Vec::with_capacity(rest.len() + self.message.len() * 5 / 4);
        json.extend(&rest[..at]);
        escaping::json::escape_into(&mut json, self.message.as_bytes());
        json.extend(&rest[at..]);
        String::from_utf8(json).expect("escaping keeps a text whole")
    }

    pub fn for_queue(&self, links: &Links, is_raw: bool, is_fifo: bool) -> Draft {
        let mut draft = if is_raw { Draft::text(&self.message) } else { Draft::json(self.to_json(self.fields(links))) };
        for (name, attribute) in self.attributes.iter().filter(|_| is_raw) {
            draft.attributes.push_decoded(name, &attribute.r#type, &attribute.value);
        }
        Draft {
            group: self.group.clone(),
            deduplication_id: self.deduplication_id.clone().filter(|_| is_fifo),
            ..draft
        }
    }

    /// Returns the headers and the body of the request. A raw delivery is one without a signature.
    pub fn for_webhook(&self, links: &Links, signature: Option<&Signature>) -> (Vec<(&'static str, String)>, String) {
        let mut headers = vec![
            ("x-amz-sns-message-type", self.kind().into()),
            ("x-amz-sns-message-id", self.id.to_string()),
            ("x-amz-sns-topic-arn", links.topic.clone()),
        ];
        if !self.is_confirmation() {
            headers.push(("x-amz-sns-subscription-arn", links.subscription.clone()));
        }
        let Some(Signature { version, base64, certificate_path }) = signature else {
            headers.push(("x-amz-sns-rawdelivery", "true".into()));
            return (headers, self.message.clone());
        };
        let envelope = Envelope {
            signature_version: Some(version.number()),
            signature: Some(base64),
            signing_cert_url: Some(&format!("{}{certificate_path}", links.base_url)),
            ..self.fields(links)
        };
        (headers, self.to_json(envelope))
    }

    pub fn for_function(&self, links: &Links) -> Draft {
        let Value::Object(members) = json!(self.fields(links)) else { unreachable!("an envelope is an object") };
        Draft::json(delivery::notification_event(members, &links.subscription))
    }
}
