//! Changes the account and the region in the ARNs of a call and of its reply. Users' data is never changed, since an item's
//! values are objects, and a record's are in base64.

use base::{Arn, Result};
use delivery::stream::StreamArn;
use serde_json::{Value, json};
use service::resource::found;

use super::permissions::can_have_arn;
use crate::{DYNAMODB, Provider};

/// The keys of these maps are tables.
const BY_TABLE: [&str; 5] =
    ["ItemCollectionMetrics", "RequestItems", "Responses", "UnprocessedItems", "UnprocessedKeys"];

/// Shows `change` each text that can be an ARN, also among the tables of a batch.
fn change_all(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| change_all(item, change)),
        Value::Object(members) => {
            for (name, member) in members {
                match member {
                    Value::String(text) if text.starts_with("arn:") && can_have_arn(name) => change(text),
                    Value::Object(tables) if BY_TABLE.contains(&name.as_str()) => {
                        let renamed = std::mem::take(tables).into_iter().map(|(mut table, requests)| {
                            change(&mut table);
                            (table, requests)
                        });
                        *tables = renamed.collect();
                    }
                    _ if name == "ExpressionAttributeNames" => {}
                    _ => change_all(member, change),
                }
            }
        }
        _ => {}
    }
}

/// Returns an ARN of the service in two parts: its start, and its resource.
fn split<'a>(arn: &'a str, service: &str) -> Option<(&'a str, &'a str)> {
    Arn::parse(arn).filter(|it| it.service == service).map(|it| arn.split_at(arn.len() - it.resource.len()))
}

pub fn to_client(output: &mut Value, ours: &str, provider: &Provider, region: &str) {
    change_all(output, &mut |arn| {
        if let Some((start, resource)) = split(arn, &provider.service) {
            // The provider's own ARNs are all of one region, but for those of a table's replicas.
            let known = provider.arn_starts.lock().entry(region.into()).or_insert_with(|| start.into()).clone();
            *arn = if known == start { [ours, resource].concat() } else { return };
        }
    });
    for table in output.as_object_mut().into_iter().flat_map(|members| members.values_mut()) {
        if let Some(Value::String(arn)) = table.get_mut("LatestStreamArn") {
            *arn = [arn.split("/stream/").next().unwrap_or_default(), StreamArn::LATEST].concat();
        }
    }
}

/// Tells whether the input has any ARN.
pub async fn to_provider(input: &mut Value, ours: &str, provider: &Provider, region: &str) -> Result<bool> {
    let mut first = None;
    change_all(input, &mut |arn| first = first.take().or(arn.strip_prefix(ours).map(String::from)));
    let Some(resource) = first else { return Ok(false) };
    let is_of_latest_stream = provider.service == DYNAMODB && resource.ends_with(StreamArn::LATEST);
    let mut latest_stream = None;
    if is_of_latest_stream || !provider.arn_starts.lock().contains_key(region) {
        let name = resource.split('/').nth(1).unwrap_or_default();
        let described = match &*provider.service {
            DYNAMODB => provider.call(region, "DescribeTable", json!({ "TableName": name })).await,
            _ => provider.call(region, "DescribeStream", json!({ "StreamName": name, "Limit": 1 })).await,
        };
        // The provider then tells the client that the table or the stream is missing.
        let mut described = found(described)?.unwrap_or_default();
        let stream = described["Table"]["LatestStreamArn"].as_str().and_then(|arn| split(arn, DYNAMODB));
        latest_stream = stream.map(|(_, resource)| resource.to_owned());
        to_client(&mut described, ours, provider, region);
    }
    let theirs = provider.arn_starts.lock().get(region).cloned().unwrap_or(ours.into());
    change_all(input, &mut |arn| {
        if let Some(own) = arn.strip_prefix(ours) {
            let latest = latest_stream.as_deref().filter(|_| is_of_latest_stream && own == resource);
            *arn = [&theirs, latest.unwrap_or(own)].concat();
        }
    });
    Ok(true)
}
