//! Updates an item. A call on an HTTP API gives the members that change, and one on a REST API gives patch operations.
//! <https://docs.aws.amazon.com/apigateway/latest/api/patch-operations.html>

use base::{Error, Result};
use serde_json::{Value, json};

use super::changes::put_checked;
use crate::definitions::{
    Kind, Tree,
    json::{at, entries, members, merged, text},
};

/// The path of a method's setting ends in one of these, and the stage has it under the other name.
const METHOD_SETTINGS: [(&str, &str); 10] = [
    ("caching/dataEncrypted", "cacheDataEncrypted"),
    ("caching/enabled", "cachingEnabled"),
    ("caching/requireAuthorizationForCacheControl", "requireAuthorizationForCacheControl"),
    ("caching/ttlInSeconds", "cacheTtlInSeconds"),
    ("caching/unauthorizedCacheControlHeaderStrategy", "unauthorizedCacheControlHeaderStrategy"),
    ("logging/dataTrace", "dataTraceEnabled"),
    ("logging/loglevel", "loggingLevel"),
    ("metrics/enabled", "metricsEnabled"),
    ("throttling/burstLimit", "throttlingBurstLimit"),
    ("throttling/rateLimit", "throttlingRateLimit"),
];
/// An operation names an item of these lists by the end of its path, or by its value.
const LISTS: [&str; 6] =
    ["authorizationScopes", "binaryMediaTypes", "cacheKeyParameters", "providerARNs", "types", "vpcEndpointIds"];
/// An update of an HTTP API's item keeps the entries of these that it does not name, and removes those that it gives as empty.
const MAPS: [&str; 4] = ["requestParameters", "responseParameters", "routeSettings", "stageVariables"];
const MAX_PATH_PARTS: usize = 8;

pub fn update(tree: &mut Tree, kind: Kind, path: &str, input: &Value) -> Result<()> {
    let old = tree.get(path).map(|item| item.members.clone());
    let mut own = if kind == Kind::Account { old.unwrap_or(json!({})) } else { old? };
    if kind.is_of_http_api() {
        own = with_given_members(own, input);
    }
    for operation in template::as_list(&input["patchOperations"]) {
        let (verb, pointer) = (text(&operation["op"]), text(&operation["path"]));
        let applied =
            pointer.strip_prefix('/').and_then(|pointer| apply(&mut own, kind, verb, pointer, &operation["value"]));
        applied
            .ok_or_else(|| Error::invalid(format!("Invalid patch operation {verb:.20} on the path {pointer:.200}")))?;
    }
    put_checked(tree, path, &own)
}

fn with_given_members(mut own: Value, input: &Value) -> Value {
    for (name, given) in entries(input).filter(|(_, given)| !given.is_null()) {
        own[name] = match name {
            _ if MAPS.contains(&name) && given.is_object() => {
                let mut map = merged(own[name].take(), given);
                members(&mut map).retain(|_, entry| *entry != "" && *entry != json!({}));
                map
            }
            "accessLogSettings" if text(&given["destinationArn"]).is_empty() && text(&given["format"]).is_empty() => {
                Value::Null
            }
            _ => given.clone(),
        };
    }
    own
}

fn apply(own: &mut Value, kind: Kind, verb: &str, pointer: &str, value: &Value) -> Option<()> {
    ["add", "remove", "replace"].contains(&verb).then_some(())?;
    let setting =
        METHOD_SETTINGS.iter().find_map(|(end, member)| Some((pointer.strip_suffix(end)?.strip_suffix('/')?, *member)));
    let parts = Vec::from_iter(pointer.split('/').map(|part| part.replace("~1", "/").replace("~0", "~")));
    let keys = match (kind, setting, &Vec::from_iter(parts.iter().map(String::as_str))[..]) {
        (Kind::Stage, Some((method, member)), _) => vec!["methodSettings", method, member],
        (Kind::Stage, ..) if entries(&own["methodSettings"]).any(|(method, _)| method == pointer) => {
            vec!["methodSettings", pointer]
        }
        (Kind::UsagePlan, _, ["apiStages", rest @ ..]) => {
            return apply_to_stages(at(own, &["apiStages"]), verb, rest, value);
        }
        (_, _, [id, ..]) if *id == kind.id_member() => return None,
        (.., keys) => keys.to_vec(),
    };
    (keys.len() <= MAX_PATH_PARTS).then_some(())?;
    match keys
        .iter()
        .position(|key| LISTS.contains(key))
        .filter(|&place| place == 0 || keys[0] == "endpointConfiguration")
    {
        Some(place) => apply_to_list(at(own, &keys[..=place]), verb, keys.get(place + 1).copied(), value),
        None => set(own, verb, &keys, value),
    }
    Some(())
}

/// An empty text clears a member of the item itself.
fn set(own: &mut Value, verb: &str, keys: &[&str], value: &Value) {
    let [owners @ .., last] = keys else { return };
    match verb == "remove" || owners.is_empty() && text(value).is_empty() {
        true => drop(members(at(own, owners)).shift_remove(*last)),
        false => *at(own, keys) = value.clone(),
    }
}

fn apply_to_list(list: &mut Value, verb: &str, named: Option<&str>, value: &Value) {
    let (mut items, item) = (template::as_list(list).to_vec(), named.unwrap_or(text(value)));
    let place = items.iter().position(|other| other == item).or(item.parse().ok().filter(|&place| place < items.len()));
    place.map(|place| items.remove(place));
    match verb {
        "add" => items.push(item.into()),
        "replace" => items.push(value.clone()),
        _ => {}
    }
    *list = items.into();
}

/// A plan's stage is named as `API:STAGE`, and the limits of its methods are under `throttle`.
fn apply_to_stages(list: &mut Value, verb: &str, keys: &[&str], value: &Value) -> Option<()> {
    let (api, stage) = keys.first().copied().unwrap_or(text(value)).split_once(':')?;
    let (mut stages, is_it) =
        (template::as_list(list).to_vec(), |it: &Value| it["apiId"] == api && it["stage"] == stage);
    match keys {
        [] => {
            stages.retain(|it| !is_it(it));
            stages.extend((verb != "remove").then(|| json!({ "apiId": api, "stage": stage })));
        }
        [_, "throttle", method @ .., limit @ ("burstLimit" | "rateLimit")] => {
            let method = format!("/{}", method.join("/").trim_start_matches('/'));
            set(stages.iter_mut().find(|it| is_it(it))?, verb, &["throttle", &method, limit], value);
        }
        _ => return None,
    }
    *list = stages.into();
    Some(())
}
