//! A Kinesis stream.

use async_trait::async_trait;
use base::{Account, Error, Name, Result, Tag, TagChange, Tags};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::resource::{Built, Deploy, PhysicalId, Resource, StackBuilder, found, ignore_keys, return_values, tags};
use template::{Properties, as_list};

use super::{Remote, if_provided};
use crate::KINESIS;

/// A stream on demand starts with this many shards on AWS. Here it keeps them, since not every provider has that mode.
const SHARDS_ON_DEMAND: u64 = 4;
const USUAL_RETENTION_HOURS: u64 = 24;
/// Counting a shard stops after this many pages, once it has found any record.
const COUNTED_PAGES: usize = 5;
/// AWS can give many empty pages before a shard's first record.
const MAX_PAGES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    name: Name,
    shards: u64,
    retention_hours: u64,
    tags: Tags,
}

pub fn stream(stack: &StackBuilder, it: &Properties) -> Built {
    if_provided(stack, it, KINESIS, || {
        it.accept("DesiredShardLevelMetrics MaxRecordSizeInKiB StreamModeDetails WarmThroughputMiBps");
        ignore_keys(stack, it, "StreamEncryption");
        let name = stack.name(it, "Name", 128)?;
        let arn = stack.account().arn(KINESIS, stack.region(), format_args!("stream/{name}"));
        let stream = Stream {
            name: Name::new(stack.region(), &name),
            shards: it.get("ShardCount")?.unwrap_or(SHARDS_ON_DEMAND),
            retention_hours: it.get("RetentionPeriodHours")?.unwrap_or(USUAL_RETENTION_HOURS),
            tags: tags(it)?,
        };
        stack.add(it, stream).map(|()| Ok(return_values(&name, [("Arn", &arn)])))
    })
}

impl Stream {
    fn remote<'a>(&'a self, deploy: &'a Deploy<'a>) -> Remote<'a> {
        Remote { deploy, service: KINESIS, name: &self.name, member: "StreamName", kind: "stream" }
    }

    async fn describe(&self, deploy: &Deploy<'_>) -> Result<Option<Value>> {
        let described = found(self.remote(deploy).read("DescribeStreamSummary", json!({})).await)?;
        Ok(described.map(|mut it| it["StreamDescriptionSummary"].take()))
    }

    async fn settled(&self, deploy: &Deploy<'_>) -> Result<Option<Value>> {
        let is_settled = || async { Ok(self.describe(deploy).await?.is_none_or(|it| it["StreamStatus"] == "ACTIVE")) };
        self.remote(deploy).until(is_settled).await?;
        self.describe(deploy).await
    }

    async fn change(&self, deploy: &Deploy<'_>, operation: &str, input: Value) -> Result<Value> {
        self.remote(deploy).change(operation, input).await?;
        Ok(self.settled(deploy).await?.unwrap_or_default())
    }

    async fn put_tags(&self, remote: &Remote<'_>) -> Result<()> {
        let listed = remote.read("ListTagsForStream", json!({})).await?;
        let old =
            Vec::<Tag>::deserialize(&listed["Tags"]).unwrap_or_default().into_iter().map(<(_, _)>::from).collect();
        for change in TagChange::between(&old, &self.tags) {
            let operation = change.action("AddTagsToStream", "RemoveTagsFromStream");
            let input = match change {
                TagChange::Add(tags) => json!({ "Tags": Value::from_iter(tags.into_iter().map(<(_, _)>::from)) }),
                TagChange::Remove(keys) => json!({ "TagKeys": keys }),
            };
            remote.change(operation, input).await?;
        }
        Ok(())
    }

    /// Returns the times, in seconds since 1970, at which the oldest records of each shard have arrived.
    async fn arrivals(&self, deploy: &Deploy<'_>) -> Result<Vec<f64>> {
        let (remote, mut arrivals) = (self.remote(deploy), Vec::new());
        let mut listed = remote.read("ListShards", json!({})).await?;
        loop {
            for shard in as_list(&listed["Shards"]) {
                arrivals.extend(self.arrivals_in(&remote, &shard["ShardId"]).await?);
            }
            let Some(token) = listed["NextToken"].as_str() else { return Ok(arrivals) };
            listed = remote.call("ListShards", json!({ "NextToken": token })).await?;
        }
    }

    async fn arrivals_in(&self, remote: &Remote<'_>, shard: &Value) -> Result<Vec<f64>> {
        let start = json!({ "ShardId": shard, "ShardIteratorType": "TRIM_HORIZON" });
        let (mut iterator, mut arrivals) =
            (remote.read("GetShardIterator", start).await?["ShardIterator"].take(), Vec::new());
        for page in 1..=MAX_PAGES {
            let mut read = remote.call("GetRecords", json!({ "ShardIterator": iterator })).await?;
            let records = as_list(&read["Records"]);
            arrivals.extend(records.iter().map(|it| it["ApproximateArrivalTimestamp"].as_f64().unwrap_or_default()));
            let is_at_the_end = records.is_empty() && read["MillisBehindLatest"].as_f64().is_none_or(|ms| ms <= 0.0);
            iterator = read["NextShardIterator"].take();
            if is_at_the_end || iterator.is_null() || !arrivals.is_empty() && page >= COUNTED_PAGES {
                return Ok(arrivals);
            }
        }
        Err(Error::invalid(format!(
            "It is not known whether the {} is empty: {MAX_PAGES} pages have no record and no end.",
            self.physical_id()
        )))
    }
}

#[async_trait]
impl Resource for Stream {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("stream {}", self.name.name))
    }

    fn check(&self, _: &Account) -> Result<()> {
        Remote::check_name(&self.name, 1..=128)?;
        if self.shards == 0 {
            return Err(Error::invalid("The ShardCount must be 1 or more."));
        } else if !(24..=8760).contains(&self.retention_hours) {
            return Err(Error::invalid("The RetentionPeriodHours must be from 24 to 8760."));
        }
        base::tagged(Tags::new(), self.tags.clone()).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(self.describe(deploy).await?.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let described = match self.settled(deploy).await? {
            Some(described) => described,
            None => self.change(deploy, "CreateStream", json!({ "ShardCount": self.shards })).await?,
        };
        if described["OpenShardCount"] != self.shards {
            let input = json!({ "TargetShardCount": self.shards, "ScalingType": "UNIFORM_SCALING" });
            self.change(deploy, "UpdateShardCount", input).await?;
        }
        if let Some(hours) = described["RetentionPeriodHours"].as_u64().filter(|&hours| hours != self.retention_hours) {
            let operation = if hours < self.retention_hours {
                "IncreaseStreamRetentionPeriod"
            } else {
                "DecreaseStreamRetentionPeriod"
            };
            self.change(deploy, operation, json!({ "RetentionPeriodHours": self.retention_hours })).await?;
        }
        self.put_tags(&self.remote(deploy)).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        if self.settled(deploy).await?.is_some() {
            self.remote(deploy).change("DeleteStream", json!({})).await?;
        }
        self.remote(deploy).until(|| async { Ok(!self.exists(deploy).await?) }).await
    }

    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        Ok(self.arrivals(deploy).await?.len())
    }

    fn unit(&self) -> &'static str {
        "record"
    }

    async fn loss_if_put(&self, deploy: &Deploy<'_>) -> Result<Option<String>> {
        let old_hours = self.describe(deploy).await?.and_then(|it| it["RetentionPeriodHours"].as_u64());
        if old_hours.is_none_or(|hours| hours <= self.retention_hours) {
            return Ok(None);
        }
        // The provider goes by the real time, also where our clock has been moved.
        let now_secs = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let is_too_old = |arrival: &f64| now_secs - arrival > self.retention_hours as f64 * 3600.0;
        let loses = self.arrivals(deploy).await?.iter().any(is_too_old);
        Ok(loses.then(|| format!("The {} holds records that are older than its new retention", self.physical_id())))
    }
}
