//! Reads Kinesis's streams and those of tables for the delivery engine, and writes their records as Lambda does.

use std::{collections::HashSet, time::Duration};

use async_trait::async_trait;
use base::{Error, Result};
use delivery::stream::{self, Description, Page, Position, ReadError, Sequence, ShardInfo, StreamArn};
use serde_json::{Value, json};

use crate::{KINESIS_API, Providers, TABLE_STREAMS_API, provider::Failure};

/// A table's stream keeps its records this long, and so does a Kinesis stream unless it says otherwise.
const RETENTION_HOURS: u64 = 24;
const MAX_TABLE_PAGE: usize = 1000;
/// This bounds the listing of a provider that always says that it has more.
const MAX_SHARDS: usize = 100_000;

impl From<Failure> for ReadError {
    fn from(Failure { code, error }: Failure) -> Self {
        match &*code {
            "ExpiredIteratorException" => Self::ExpiredIterator,
            "TrimmedDataAccessException" => Self::Trimmed,
            "ProvisionedThroughputExceededException"
            | "LimitExceededException"
            | "ThrottlingException"
            | "KMSThrottlingException" => Self::Throttled(error.to_string()),
            _ if matches!(error, Error::NotFound(_)) => Self::Missing(error.to_string()),
            _ if matches!(error, Error::TooLarge(_)) => Self::TooLarge(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(Into::into)
}

fn shard_in(shard: &Value) -> Option<ShardInfo> {
    Some(ShardInfo {
        id: text(&shard["ShardId"])?,
        parents: ["ParentShardId", "AdjacentParentShardId"].iter().filter_map(|name| text(&shard[name])).collect(),
        end: text(&shard["SequenceNumberRange"]["EndingSequenceNumber"]).map(Sequence),
    })
}

fn for_a_function(mut record: Value, stream: &StreamArn, shard: &str, role_arn: &str) -> Value {
    if !record.is_object() {
        return record;
    }
    if stream.is_kinesis() {
        let event_id = format!("{shard}:{}", record["SequenceNumber"].as_str().unwrap_or_default());
        let mut own = json!({ "kinesisSchemaVersion": "1.0" });
        for (name, theirs) in [
            ("partitionKey", "PartitionKey"),
            ("sequenceNumber", "SequenceNumber"),
            ("data", "Data"),
            ("approximateArrivalTimestamp", "ApproximateArrivalTimestamp"),
        ] {
            own[name] = record[theirs].take();
        }
        record = json!({
            "kinesis": null,
            "eventSource": "aws:kinesis",
            "eventVersion": "1.0",
            "eventID": event_id,
            "eventName": "aws:kinesis:record",
            "invokeIdentityArn": role_arn,
        });
        record["kinesis"] = own;
    } else if let Some(identity) = record.get_mut("userIdentity").filter(|it| it.get("Type").is_some()) {
        // An item that its time to live has removed names the service, and Lambda spells those members in lower case.
        *identity = json!({ "type": identity["Type"], "principalId": identity["PrincipalId"] });
    }
    record["awsRegion"] = stream.region().into();
    record["eventSourceARN"] = stream.as_str().into();
    record
}

impl Providers {
    async fn call(&self, stream: &StreamArn, operation: &str, input: Value) -> Result<Value, Failure> {
        let api = if stream.is_kinesis() { KINESIS_API } else { TABLE_STREAMS_API };
        self.get(stream.service())?.call_api(api, stream.region(), operation, input).await
    }

    /// Returns the provider's own ARN of a table's stream, which has the time at which that stream was made.
    async fn table_stream(&self, stream: &StreamArn) -> Result<String> {
        let input = json!({ "TableName": stream.name() });
        let table = self.get(stream.service())?.call(stream.region(), "DescribeTable", input).await?;
        let latest = text(&table["Table"]["LatestStreamArn"]);
        let latest = latest.ok_or_else(|| Error::NotFound(format!("The table {} has no stream.", stream.name())))?;
        Ok(match (latest.rsplit_once('/'), stream.as_str().rsplit_once('/')) {
            (Some((start, _)), Some((_, label))) if !stream.as_str().ends_with(StreamArn::LATEST) => {
                format!("{start}/{label}")
            }
            _ => latest,
        })
    }
}

#[async_trait]
impl stream::Provider for Providers {
    fn check(&self, stream: &StreamArn) -> Result<()> {
        self.get(stream.service()).map(drop)
    }

    async fn describe(&self, stream: &StreamArn) -> Result<Description> {
        let table_stream = if stream.is_kinesis() { None } else { Some(self.table_stream(stream).await?) };
        let mut input =
            table_stream.as_ref().map_or(json!({ "StreamName": stream.name() }), |arn| json!({ "StreamArn": arn }));
        let mut shards = Vec::<ShardInfo>::new();
        for _ in 0..MAX_SHARDS {
            let output = self.call(stream, "DescribeStream", input.clone()).await.map_err(|failure| failure.error)?;
            let page = &output["StreamDescription"];
            shards.extend(page["Shards"].as_array().into_iter().flatten().filter_map(shard_in));
            let last = shards.last().filter(|_| page["HasMoreShards"] == true).map(|shard| shard.id.clone());
            match text(&page["LastEvaluatedShardId"]).or(last) {
                Some(last) if input["ExclusiveStartShardId"] != last => input["ExclusiveStartShardId"] = last.into(),
                _ => {
                    // dynoxide gives an open shard its latest record as its end. A closed one without a child ends its iterator.
                    let parents = HashSet::<String>::from_iter(shards.iter().flat_map(|it| it.parents.clone()));
                    shards.iter_mut().filter(|it| !parents.contains(&it.id)).for_each(|it| it.end = None);
                    let hours = page["RetentionPeriodHours"].as_u64().unwrap_or(RETENTION_HOURS);
                    let incarnation = table_stream.unwrap_or_else(|| page["StreamCreationTimestamp"].to_string());
                    return Ok(Description {
                        incarnation,
                        retention: Duration::from_secs(hours.saturating_mul(3600)),
                        shards,
                    });
                }
            }
        }
        Err(Error::invalid(format!("The list of the shards of {stream} has no end.")))
    }

    async fn iterator(
        &self,
        stream: &StreamArn,
        incarnation: &str,
        shard: &str,
        position: Position<'_>,
    ) -> Result<String, ReadError> {
        let (mut input, sequence_member) = match stream.is_kinesis() {
            true => (json!({ "StreamName": stream.name() }), "StartingSequenceNumber"),
            false => (json!({ "StreamArn": incarnation }), "SequenceNumber"),
        };
        let (kind, place) = match position {
            Position::Oldest => ("TRIM_HORIZON", None),
            Position::After(sequence) => ("AFTER_SEQUENCE_NUMBER", Some((sequence_member, json!(sequence)))),
            Position::At(time) => ("AT_TIMESTAMP", Some(("Timestamp", json!(time.0 as f64 / 1e3)))),
        };
        for (name, value) in [("ShardId", json!(shard)), ("ShardIteratorType", json!(kind))].into_iter().chain(place) {
            input[name] = value;
        }
        let output = self.call(stream, "GetShardIterator", input).await?;
        text(&output["ShardIterator"])
            .ok_or_else(|| ReadError::Other(format!("The provider gives no iterator for {shard}.")))
    }

    async fn read(
        &self,
        stream: &StreamArn,
        shard: &str,
        role_arn: &str,
        iterator: &str,
        limit: usize,
    ) -> Result<Page, ReadError> {
        let limit = if stream.is_kinesis() { limit } else { limit.min(MAX_TABLE_PAGE) };
        let mut output = self.call(stream, "GetRecords", json!({ "ShardIterator": iterator, "Limit": limit })).await?;
        // An answer that is no page must not pass for the end of the shard.
        let Some(Value::Array(records)) = output.get_mut("Records").map(Value::take) else {
            return Err(ReadError::Other("The provider's answer to GetRecords has no Records.".into()));
        };
        Ok(Page {
            records: records.into_iter().map(|record| for_a_function(record, stream, shard, role_arn)).collect(),
            next: text(&output["NextShardIterator"]),
            is_caught_up: output["MillisBehindLatest"].as_f64().map(|behind| behind == 0.0),
        })
    }
}
