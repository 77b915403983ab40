//! The message that tells of a change to an object:
//! <https://docs.aws.amazon.com/AmazonS3/latest/userguide/notification-content-structure.html>

use std::sync::OnceLock;

use auth::Caller;
use base::{Account, Timestamp};
use base64::{Engine, engine::general_purpose::STANDARD};
use delivery::BusEvent;
use serde_json::json;
use uuid::Uuid;

use super::{Bucket, Object};

/// S3 delivers as this principal, and expires objects as it.
pub const S3_PRINCIPAL: &str = "s3.amazonaws.com";

#[derive(Clone, Copy, PartialEq)]
pub enum EventKind {
    Put,
    Copy,
    CompleteUpload,
    Delete,
    PutTags,
    DeleteTags,
    Expire,
}

/// The request that changes an object.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub caller: &'a Caller,
    pub request_id: Uuid,
    /// A request that makes events goes by the id of the first, so that a trace finds it at the cost of no write.
    pub first_event: Option<&'a OnceLock<Uuid>>,
    pub trace_header: Option<&'a str>,
}

/// What is done to an object, and who asks for it. Nobody asks for an expiry.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub kind: EventKind,
    pub by: Option<Requester<'a>>,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "s3:ObjectCreated:Put",
            Self::Copy => "s3:ObjectCreated:Copy",
            Self::CompleteUpload => "s3:ObjectCreated:CompleteMultipartUpload",
            Self::Delete => "s3:ObjectRemoved:Delete",
            Self::PutTags => "s3:ObjectTagging:Put",
            Self::DeleteTags => "s3:ObjectTagging:Delete",
            Self::Expire => "s3:LifecycleExpiration:Delete",
        }
    }
}

impl<'a> Requester<'a> {
    /// This is for a change that no request of S3's API asks for.
    pub fn of(caller: &'a Caller) -> Self {
        Self { caller, request_id: cluster::new_id(), first_event: None, trace_header: None }
    }

    pub fn change(self, kind: EventKind) -> Change<'a> {
        Change { kind, by: Some(self) }
    }
}

impl Change<'_> {
    pub const EXPIRY: Self = Self { kind: EventKind::Expire, by: None };
}

pub struct Event<'a> {
    pub change: Change<'a>,
    pub bucket: &'a Bucket,
    /// This is the new object, or the one that is deleted.
    pub object: &'a Object,
    pub sequencer: u64,
    pub at: Timestamp,
}

/// AWS names the host that took a request. Here that is derived from the request's id.
fn host_id(request_id: Uuid) -> String {
    STANDARD.encode(request_id)
}

impl Event<'_> {
    pub fn message(&self, configuration_id: &str, account: &Account) -> String {
        use EventKind::*;
        let Self { change: Change { kind, by }, bucket, object, .. } = self;
        let key = String::from_iter(form_urlencoded::byte_serialize(object.key.as_bytes())).replace("%2F", "/");
        let (etag, sequencer) = (&object.etag, format!("{:018X}", self.sequencer));
        let described = match kind {
            Put | Copy | CompleteUpload => {
                json!({ "key": key, "size": object.size(), "eTag": etag, "sequencer": sequencer })
            }
            Delete | Expire => json!({ "key": key, "sequencer": sequencer }),
            PutTags | DeleteTags => json!({ "key": key, "eTag": etag }),
        };
        let request_id = by.map_or_else(cluster::new_id, |by| by.request_id);
        let principal = by.map_or(S3_PRINCIPAL.into(), |by| format!("AWS:{}", by.caller.user_id()));
        let address = by.and_then(|by| by.caller.address()).map_or(S3_PRINCIPAL.into(), |address| address.to_string());
        let record = json!({
            "eventVersion": if matches!(kind, PutTags | DeleteTags | Expire) { "2.3" } else { "2.1" },
            "eventSource": "aws:s3",
            "awsRegion": bucket.region,
            "eventTime": iso_time(self.at),
            "eventName": kind.name().trim_start_matches("s3:"),
            "userIdentity": { "principalId": principal },
            "requestParameters": { "sourceIPAddress": address },
            "responseElements": { "x-amz-request-id": request_id, "x-amz-id-2": host_id(request_id) },
            "s3": {
                "s3SchemaVersion": "1.0",
                "configurationId": configuration_id,
                "bucket": { "name": bucket.name, "ownerIdentity": { "principalId": account.id() }, "arn": bucket.arn() },
                "object": described,
            },
        });
        json!({ "Records": [record] }).to_string()
    }

    /// Returns the form that a bus gets: <https://docs.aws.amazon.com/AmazonS3/latest/userguide/ev-events.html>
    pub fn for_bus(&self, account: &Account) -> String {
        use EventKind::*;
        let Self { change: Change { kind, by }, bucket, object, .. } = self;
        let (detail_type, reason) = match kind {
            Put => ("Object Created", Some("PutObject")),
            Copy => ("Object Created", Some("CopyObject")),
            CompleteUpload => ("Object Created", Some("CompleteMultipartUpload")),
            Delete => ("Object Deleted", Some("DeleteObject")),
            Expire => ("Object Deleted", Some("Lifecycle Expiration")),
            PutTags => ("Object Tags Added", None),
            DeleteTags => ("Object Tags Deleted", None),
        };
        let (key, etag, sequencer) = (&object.key, &object.etag, format!("{:018X}", self.sequencer));
        let described = match kind {
            Put | Copy | CompleteUpload => {
                json!({ "key": key, "size": object.size(), "etag": etag, "sequencer": sequencer })
            }
            Delete | Expire => json!({ "key": key, "sequencer": sequencer }),
            PutTags | DeleteTags => json!({ "key": key, "etag": etag }),
        };
        let mut detail = json!({
            "version": "0",
            "bucket": { "name": bucket.name },
            "object": described,
            "request-id": by.map_or_else(cluster::new_id, |by| by.request_id),
            "requester": by.map_or(S3_PRINCIPAL, |_| account.id()),
        });
        let optional = [
            ("source-ip-address", by.and_then(|by| by.caller.address()).map(|address| address.to_string())),
            ("reason", reason.map(Into::into)),
            ("deletion-type", matches!(kind, Delete | Expire).then(|| "Permanently Deleted".into())),
        ];
        for (name, value) in optional {
            value.into_iter().for_each(|value| detail[name] = value.into());
        }
        let (resources, detail) = (&[bucket.arn()], &detail.to_string());
        BusEvent { source: "aws.s3", detail_type, resources, time: self.at, detail }.text()
    }
}

/// Returns the message that a queue or a topic gets when it is made a destination.
pub fn test_message(bucket: &Bucket, request_id: Uuid, at: Timestamp) -> String {
    let message = json!({
        "Service": "Amazon S3",
        "Event": "s3:TestEvent",
        "Time": iso_time(at),
        "Bucket": bucket.name,
        "RequestId": request_id,
        "HostId": host_id(request_id),
    });
    message.to_string()
}

fn iso_time(at: Timestamp) -> String {
    format!("{:.3}", at.calendar())
}
