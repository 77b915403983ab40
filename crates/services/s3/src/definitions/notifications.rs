//! Which of a bucket's events go where.

use base::{Error, Result};
use delivery::Destination;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

const MAX_NOTIFICATIONS: usize = 100;
const MAX_ID_BYTES: usize = 255;
const MAX_FILTER_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notifications {
    pub all: Vec<Notification>,
    /// Every event also goes to the default bus of the bucket's region.
    pub to_event_bus: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub id: String,
    pub to: Destination,
    /// Each is a name such as `s3:ObjectCreated:Put`, or a group such as `s3:ObjectCreated:*`.
    pub events: Vec<String>,
    /// The filters are as they were written, which is URL-encoded.
    pub prefix: Option<String>,
    pub suffix: Option<String>,
}

pub fn invalid(why: impl Into<String>) -> Error {
    Error::coded("InvalidArgument", why)
}

fn decoded(filter: &Option<String>) -> String {
    percent_decode_str(&filter.as_deref().unwrap_or_default().replace('+', " ")).decode_utf8_lossy().into()
}

fn includes(name_or_group: &str, event: &str) -> bool {
    name_or_group.strip_suffix('*').map_or(name_or_group == event, |group| event.starts_with(group))
}

impl Notification {
    fn is_for(&self, event: &str, key: &str) -> bool {
        self.events.iter().any(|it| includes(it, event))
            && key.starts_with(&decoded(&self.prefix))
            && key.ends_with(&decoded(&self.suffix))
    }

    /// Tells whether some event on some key would be for both.
    fn overlaps(&self, other: &Self) -> bool {
        let [prefix, other_prefix, suffix, other_suffix] =
            [&self.prefix, &other.prefix, &self.suffix, &other.suffix].map(decoded);
        self.events.iter().any(|a| other.events.iter().any(|b| includes(a, b) || includes(b, a)))
            && (prefix.starts_with(&other_prefix) || other_prefix.starts_with(&prefix))
            && (suffix.ends_with(&other_suffix) || other_suffix.ends_with(&suffix))
    }

    fn check(&self, region: &str) -> Result<()> {
        let longest_filter = self.prefix.iter().chain(&self.suffix).map(String::len).max();
        if self.id.len() > MAX_ID_BYTES || longest_filter > Some(MAX_FILTER_BYTES) {
            Err(invalid(format!("An Id can have {MAX_ID_BYTES} bytes, and a filter's value {MAX_FILTER_BYTES}.")))
        } else if self.events.iter().any(|event| event.starts_with("s3:MultipartUpload:")) {
            Err(Error::coded("NotImplemented", "yukue does not send the events of s3:MultipartUpload."))
        } else if matches!(&self.to, Destination::Queue(queue) if queue.is_fifo()) {
            Err(invalid("FIFO SQS queues are not supported."))
        } else if self.to.region() != region {
            Err(invalid("The notification destination service region is not valid for the bucket location constraint"))
        } else {
            Ok(())
        }
    }
}

impl Notifications {
    /// Checks them for a bucket in this region.
    pub fn check(&self, region: &str) -> Result<()> {
        if self.all.len() > MAX_NOTIFICATIONS {
            return Err(invalid(format!("A bucket can have {MAX_NOTIFICATIONS} notifications.")));
        }
        for (index, notification) in self.all.iter().enumerate() {
            notification.check(region)?;
            let earlier = &self.all[..index];
            if earlier.iter().any(|other| other.id == notification.id) {
                return Err(invalid("Same ID used for multiple configurations. IDs must be unique."));
            } else if earlier.iter().any(|other| other.overlaps(notification)) {
                return Err(invalid(
                    "Configuration is ambiguously defined. Cannot have overlapping suffixes in two rules if the \
                     prefixes are overlapping for the same event type.",
                ));
            }
        }
        Ok(())
    }

    /// No two notifications overlap, so an event has at most one.
    pub fn find(&self, event: &str, key: &str) -> Option<&Notification> {
        self.all.iter().find(|notification| notification.is_for(event, key))
    }
}
