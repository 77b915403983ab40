//! A table, and how one that exists is changed into it.

use async_trait::async_trait;
use base::{Account, Error, Name, Result, Tag, TagChange, Tags, counted};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use service::resource::{Deploy, PhysicalId, PlannedState, Resource, found};
use template::as_list;

use super::Remote;
use crate::DYNAMODB;

/// Counting stops after this many pages of a megabyte, once it has found any item.
const COUNTED_PAGES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: Name,
    pub attributes: Vec<Attribute>,
    pub keys: Vec<Key>,
    pub local_indexes: Vec<Index>,
    pub global_indexes: Vec<Index>,
    /// A table without this is billed for each request.
    pub throughput: Option<Throughput>,
    pub stream_view: Option<String>,
    /// Items expire at the time in this attribute.
    pub expires_by: Option<String>,
    pub is_protected: bool,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Attribute {
    pub attribute_name: String,
    pub attribute_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Key {
    pub attribute_name: String,
    pub key_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Index {
    index_name: String,
    key_schema: Vec<Key>,
    projection: Projection,
    #[serde(skip_serializing_if = "Option::is_none")]
    provisioned_throughput: Option<Throughput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Projection {
    #[serde(default = "keys_only")]
    projection_type: String,
    #[serde(default, skip_serializing_if = "std::collections::BTreeSet::is_empty")]
    non_key_attributes: std::collections::BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Throughput {
    read_capacity_units: u64,
    write_capacity_units: u64,
}

fn keys_only() -> String {
    "KEYS_ONLY".into()
}

/// A list that can't be read must not count as empty, since a table would be replaced for the difference.
fn list_in<T: DeserializeOwned>(described: &Value, name: &str) -> Result<Vec<T>> {
    let unreadable =
        |why| Error::invalid(format!("The server for {DYNAMODB} describes a table's {name} wrongly: {why}."));
    Option::<Vec<T>>::deserialize(&described[name]).map(Option::unwrap_or_default).map_err(unreadable)
}

impl Table {
    fn remote<'a>(&'a self, deploy: &'a Deploy<'a>) -> Remote<'a> {
        Remote { deploy, service: DYNAMODB, name: &self.name, member: "TableName", kind: "table" }
    }

    async fn describe(&self, deploy: &Deploy<'_>) -> Result<Option<Value>> {
        Ok(found(self.remote(deploy).read("DescribeTable", json!({})).await)?.map(|mut it| it["Table"].take()))
    }

    /// Waits until the table and its indexes are active, or it is gone. Returns its description.
    async fn settled(&self, deploy: &Deploy<'_>) -> Result<Option<Value>> {
        let is_active = |table: Value| {
            let is_changing = |index: &Value| index.get("IndexStatus").is_some_and(|status| status != "ACTIVE");
            table["TableStatus"] == "ACTIVE" && !as_list(&table["GlobalSecondaryIndexes"]).iter().any(is_changing)
        };
        self.remote(deploy).until(|| async { Ok(self.describe(deploy).await?.is_none_or(is_active)) }).await?;
        self.describe(deploy).await
    }

    async fn change(&self, deploy: &Deploy<'_>, operation: &str, input: Value) -> Result<()> {
        self.remote(deploy).change(operation, input).await?;
        self.settled(deploy).await.map(drop)
    }

    fn has_same_keys(&self, own: &[Key], other: &[Key], described: &Value) -> Result<bool> {
        let theirs: Vec<Attribute> = list_in(described, "AttributeDefinitions")?;
        let is_key = |it: &&Attribute| own.iter().any(|key| key.attribute_name == it.attribute_name);
        Ok(own == other && self.attributes.iter().filter(is_key).all(|it| theirs.contains(it)))
    }

    /// Tells whether the table has this index already, whatever its throughput.
    fn has_index(&self, wanted: &Index, described: &Value, list: &str) -> Result<bool> {
        let old = list_in::<Index>(described, list)?.into_iter().find(|it| it.index_name == wanted.index_name);
        let old = old.filter(|it| it.projection == wanted.projection);
        old.map_or(Ok(false), |old| self.has_same_keys(&wanted.key_schema, &old.key_schema, described))
    }

    /// DynamoDB can change neither a table's keys nor its local indexes.
    fn needs_replacing(&self, described: &Value) -> Result<bool> {
        let mut is_same = self.has_same_keys(&self.keys, &list_in(described, "KeySchema")?, described)?;
        for index in &self.local_indexes {
            is_same &= self.has_index(index, described, "LocalSecondaryIndexes")?;
        }
        Ok(!is_same || as_list(&described["LocalSecondaryIndexes"]).len() != self.local_indexes.len())
    }

    /// A table is replaced under its own name only while it is empty, since no rollback could bring its items back.
    async fn check_is_empty(&self, deploy: &Deploy<'_>) -> Result<()> {
        match self.messages(deploy).await? {
            0 => Ok(()),
            held => Err(Error::invalid(format!(
                "New keys or local indexes need a new table, and the {} holds {}. Give the new one another name.",
                self.physical_id(),
                counted(held, self.unit())
            ))),
        }
    }

    fn billing(&self) -> Value {
        match self.throughput {
            Some(throughput) => json!({ "BillingMode": "PROVISIONED", "ProvisionedThroughput": throughput }),
            None => json!({ "BillingMode": "PAY_PER_REQUEST" }),
        }
    }

    fn global_index(&self, index: &Index) -> Index {
        let provisioned_throughput = self.throughput.map(|usual| index.provisioned_throughput.unwrap_or(usual));
        Index { provisioned_throughput, ..index.clone() }
    }

    async fn create(&self, deploy: &Deploy<'_>) -> Result<()> {
        let mut input = self.billing();
        (input["AttributeDefinitions"], input["KeySchema"]) = (json!(self.attributes), json!(self.keys));
        let global = Vec::from_iter(self.global_indexes.iter().map(|it| self.global_index(it)));
        for (name, indexes) in [("GlobalSecondaryIndexes", &global), ("LocalSecondaryIndexes", &self.local_indexes)] {
            if !indexes.is_empty() {
                input[name] = json!(indexes);
            }
        }
        if let Some(view) = &self.stream_view {
            input["StreamSpecification"] = json!({ "StreamEnabled": true, "StreamViewType": view });
        }
        self.change(deploy, "CreateTable", input).await
    }

    /// Returns the inputs of the calls that make the table as it should be. Each call can change only one thing.
    fn updates(&self, described: &Value) -> Result<Vec<Value>> {
        let (mut updates, mut new_indexes) = (Vec::new(), Vec::new());
        for index in &self.global_indexes {
            if !self.has_index(index, described, "GlobalSecondaryIndexes")? {
                new_indexes.push(self.global_index(index));
            }
        }
        let mut kept = Vec::new();
        for Index { index_name, provisioned_throughput, .. } in list_in(described, "GlobalSecondaryIndexes")? {
            let is_it = |it: &&Index| it.index_name == index_name;
            match self.global_indexes.iter().find(is_it).filter(|_| !new_indexes.iter().any(|it| is_it(&it))) {
                Some(wanted) => kept.push((self.global_index(wanted), provisioned_throughput)),
                None => {
                    updates.push(json!({ "GlobalSecondaryIndexUpdates": [{ "Delete": { "IndexName": index_name } }] }))
                }
            }
        }
        let is_on_demand = described["BillingModeSummary"]["BillingMode"] == "PAY_PER_REQUEST";
        let throughput = Throughput::deserialize(&described["ProvisionedThroughput"]).ok().filter(|_| !is_on_demand);
        let resized =
            kept.iter().filter(|(wanted, old)| wanted.provisioned_throughput.is_some_and(|it| Some(it) != *old));
        let resized = Vec::from_iter(resized.map(|(it, _)| {
            json!({ "Update": { "IndexName": it.index_name, "ProvisionedThroughput": it.provisioned_throughput } })
        }));
        let mut billing = if throughput == self.throughput { json!({}) } else { self.billing() };
        if !resized.is_empty() {
            billing["GlobalSecondaryIndexUpdates"] = resized.into();
        }
        updates.extend((billing != json!({})).then_some(billing));
        let create = |index| json!({ "AttributeDefinitions": self.attributes, "GlobalSecondaryIndexUpdates": [{ "Create": index }] });
        updates.extend(new_indexes.iter().map(create));

        let stream = &described["StreamSpecification"];
        let view = stream["StreamViewType"].as_str().filter(|_| stream["StreamEnabled"] == true);
        if view != self.stream_view.as_deref() {
            let enable = |view| json!({ "StreamSpecification": { "StreamEnabled": true, "StreamViewType": view } });
            updates.extend(view.map(|_| json!({ "StreamSpecification": { "StreamEnabled": false } })));
            updates.extend(self.stream_view.as_ref().map(enable));
        }
        if (described["DeletionProtectionEnabled"] == true) != self.is_protected {
            updates.push(json!({ "DeletionProtectionEnabled": self.is_protected }));
        }
        Ok(updates)
    }

    async fn put_expiry(&self, remote: &Remote<'_>) -> Result<()> {
        let old = &remote.read("DescribeTimeToLive", json!({})).await?["TimeToLiveDescription"];
        let is_on = old["TimeToLiveStatus"].as_str().is_some_and(|status| status.starts_with("ENABL"));
        let (old, new) = (old["AttributeName"].as_str().filter(|_| is_on), self.expires_by.as_deref());
        for (name, is_enabled) in
            [(old, false), (new, true)].into_iter().filter(|(name, _)| name.is_some() && old != new)
        {
            let input = json!({ "TimeToLiveSpecification": { "AttributeName": name, "Enabled": is_enabled } });
            remote.change("UpdateTimeToLive", input).await?;
        }
        Ok(())
    }

    async fn put_tags(&self, remote: &Remote<'_>, arn: &Value) -> Result<()> {
        let old = match remote.call("ListTagsOfResource", json!({ "ResourceArn": arn })).await {
            // DynamoDB Local has no tags.
            Err(Error::Invalid(why)) if why.contains("UnknownOperation") => return Ok(()),
            listed => list_in::<Tag>(&listed?, "Tags")?.into_iter().map(<(_, _)>::from).collect(),
        };
        for change in TagChange::between(&old, &self.tags) {
            let operation = change.action("TagResource", "UntagResource");
            remote.authorize(operation)?;
            let input = match change {
                TagChange::Add(tags) => {
                    json!({ "ResourceArn": arn, "Tags": Value::from_iter(tags.into_iter().map(<(_, _)>::from).map(|(key, value)| json!({ "Key": key, "Value": value }))) })
                }
                TagChange::Remove(keys) => json!({ "ResourceArn": arn, "TagKeys": keys }),
            };
            remote.call(operation, input).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for Table {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("table {}", self.name.name))
    }

    fn check(&self, _: &Account) -> Result<()> {
        Remote::check_name(&self.name, 3..=255)?;
        let of_indexes = self.local_indexes.iter().chain(&self.global_indexes).flat_map(|index| &index.key_schema);
        let used = Vec::from_iter(self.keys.iter().chain(of_indexes).map(|key| &key.attribute_name));
        let defined = Vec::from_iter(self.attributes.iter().map(|it| &it.attribute_name));
        // A provider would refuse these only after the old table of a replacement is gone.
        match (used.iter().find(|name| !defined.contains(name)), defined.iter().find(|name| !used.contains(name))) {
            (Some(name), _) => Err(Error::invalid(format!("The key {name} is not in the AttributeDefinitions."))),
            (_, Some(name)) => Err(Error::invalid(format!("The AttributeDefinitions have {name}, which is no key."))),
            _ => base::tagged(Tags::new(), self.tags.clone()).map(drop),
        }
    }

    async fn check_in_plan(&self, planned: &PlannedState<'_>) -> Result<()> {
        let is_replaced = self.describe(planned.deploy).await?.map_or(Ok(false), |it| self.needs_replacing(&it))?;
        if is_replaced { self.check_is_empty(planned.deploy).await } else { Ok(()) }
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(self.describe(deploy).await?.is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let remote = self.remote(deploy);
        match self.settled(deploy).await? {
            Some(described) if self.needs_replacing(&described)? => {
                // Items may have been written since the plan was made.
                self.check_is_empty(deploy).await?;
                remote.authorize("CreateTable")?;
                self.remove(deploy).await?;
                self.create(deploy).await?;
            }
            Some(_) => {}
            None => self.create(deploy).await?,
        }
        let described = remote.read("DescribeTable", json!({})).await?["Table"].take();
        for update in self.updates(&described)? {
            self.change(deploy, "UpdateTable", update).await?;
        }
        self.put_expiry(&remote).await?;
        self.put_tags(&remote, &described["TableArn"]).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        let remote = self.remote(deploy);
        if self.settled(deploy).await?.is_some() {
            remote.change("DeleteTable", json!({})).await?;
        }
        remote.until(|| async { Ok(!self.exists(deploy).await?) }).await
    }

    /// A table's `ItemCount` can be six hours old, and a page of a scan can be empty before the end.
    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        let (mut input, mut count) = (json!({ "Select": "COUNT", "ConsistentRead": true }), 0);
        for page in 1.. {
            let mut counted = self.remote(deploy).read("Scan", input.clone()).await?;
            count += counted["Count"].as_u64().ok_or_else(|| Error::invalid("A scan of the table gives no Count."))?
                as usize;
            input["ExclusiveStartKey"] = counted["LastEvaluatedKey"].take();
            if input["ExclusiveStartKey"].is_null() || count > 0 && page >= COUNTED_PAGES {
                break;
            }
        }
        Ok(count)
    }

    fn unit(&self) -> &'static str {
        "item"
    }
}
