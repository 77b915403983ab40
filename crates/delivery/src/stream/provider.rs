//! What the engine needs of the server that has a stream, and what a role needs in order to read one.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use auth::Caller;
use base::{Account, Arn, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Sequence;
use crate::Engine;

/// The ARN of a Kinesis stream or of one of its registered consumers, or that of a table's stream, in our account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamArn(String);

impl StreamArn {
    /// A table's `StreamArn` ends in this, in place of the time that its provider gives it. So it is known before the deploy.
    pub const LATEST: &str = "/stream/latest";

    pub fn parse(text: &str, account: &Account) -> Option<Self> {
        let arn = Arn::parse(text).filter(|arn| arn.account == account.id())?;
        match (arn.service, &Vec::from_iter(arn.resource.split('/'))[..]) {
            (_, parts) if parts.contains(&"") => None,
            ("kinesis", ["stream", _] | ["stream", _, "consumer", _]) | ("dynamodb", ["table", _, "stream", _]) => {
                Some(Self(text.into()))
            }
            _ => None,
        }
    }

    fn parts(&self) -> Arn<'_> {
        Arn::parse(&self.0).expect("checked when it was made")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn service(&self) -> &str {
        self.parts().service
    }

    pub fn region(&self) -> &str {
        self.parts().region
    }

    pub fn is_kinesis(&self) -> bool {
        self.service() == "kinesis"
    }

    /// Returns the name of the stream, or of its table.
    pub fn name(&self) -> &str {
        self.parts().resource.split('/').nth(1).unwrap_or_default()
    }

    /// Tells whether the two name one stream. A table's present one has two ARNs.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_latest = [self, other].iter().any(|it| it.0.ends_with(Self::LATEST));
        self == other || is_latest && self.0.split('/').take(2).eq(other.0.split('/').take(2))
    }

    /// Tells whether the role has the three permissions that reading needs. The error has AWS's sentence.
    pub fn check_reader(&self, role: &Caller) -> Result<(), String> {
        let whole = Vec::from_iter(self.0.split('/').take(2)).join("/");
        let resource = if self.is_kinesis() { whole } else { whole + Self::LATEST };
        let may = |action| role.may(&format!("{}:{action}", self.service()), &resource);
        if may("GetRecords") && may("GetShardIterator") && (may("DescribeStream") || may("DescribeStreamSummary")) {
            return Ok(());
        }
        Err(format!(
            "Cannot access stream {}. Please ensure the role can perform the GetRecords, GetShardIterator and \
             DescribeStream Actions on your stream in IAM.",
            resource
        ))
    }
}

/// Names it in a sentence, as in `stream clicks`.
impl fmt::Display for StreamArn {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(&base::described(&self.0))
    }
}

pub struct Description {
    /// This differs for a stream that was deleted and made again, whose sequence numbers may start anew.
    pub incarnation: String,
    pub retention: Duration,
    pub shards: Vec<ShardInfo>,
}

pub struct ShardInfo {
    pub id: String,
    pub parents: Vec<String>,
    /// Only a closed shard has this, and none of its records is later.
    pub end: Option<Sequence>,
}

pub enum Position<'a> {
    Oldest,
    After(&'a Sequence),
    /// Only Kinesis has this.
    At(Timestamp),
}

pub struct Page {
    /// The records are in the form that a function gets.
    pub records: Vec<Value>,
    /// There is none at the end of a closed shard.
    pub next: Option<String>,
    /// This tells whether the shard has no later record. DynamoDB does not say, and may have more after an empty page.
    pub is_caught_up: Option<bool>,
}

#[derive(Debug)]
pub enum ReadError {
    ExpiredIterator,
    /// The position is older than the stream's retention.
    Trimmed,
    Throttled(String),
    /// AWS limits a page by its bytes, and the local servers don't.
    TooLarge(String),
    Missing(String),
    Other(String),
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Fails, and says what to start, unless the operator has named a server for the stream's service.
    fn check(&self, stream: &StreamArn) -> Result<()>;

    async fn describe(&self, stream: &StreamArn) -> Result<Description>;

    async fn iterator(
        &self,
        stream: &StreamArn,
        incarnation: &str,
        shard: &str,
        position: Position<'_>,
    ) -> Result<String, ReadError>;

    /// A Kinesis record names its shard, and the role that has read it.
    async fn read(
        &self,
        stream: &StreamArn,
        shard: &str,
        role_arn: &str,
        iterator: &str,
        limit: usize,
    ) -> Result<Page, ReadError>;
}

impl Description {
    pub(super) fn shard(&self, id: &str) -> Option<&ShardInfo> {
        self.shards.iter().find(|shard| shard.id == id)
    }
}

impl Engine {
    pub fn connect_streams(&self, provider: Arc<dyn Provider>) {
        self.streams.provider.get_or_init(|| provider);
    }

    pub fn stream_provider(&self) -> &dyn Provider {
        &**self.streams.provider.get().expect("the provider starts before any consumer")
    }

    /// Tells whether a consumer reads the Kinesis stream with this ARN.
    pub fn reads_stream(&self, arn: &str) -> bool {
        self.find_stream(&|own| own.split("/consumer/").next() == Some(arn)).is_some()
    }

    /// Returns the time by which a provider stamps its records. A test can move our clock, and not the provider's.
    pub(super) fn provider_time(&self) -> Timestamp {
        self.node.clock.now() - self.node.clock.offset().unwrap_or_default()
    }
}
