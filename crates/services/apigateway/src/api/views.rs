//! Shows items and collections as AWS does.

use base::{Error, Page, Result};
use serde_json::{Value, json};
use service::{Call, SiteKind};

use super::Target;
use crate::definitions::{Item, Kind, Tree, json::take};

const USUAL_PAGE_SIZE: usize = 25;
const MAX_PAGE_SIZE: usize = 500;

/// Returns `None` for an operation that yukue lacks.
pub fn get(tree: &Tree, call: &Call, target: &Target, path: &str) -> Option<Result<Value>> {
    let shows_key =
        ["includeValue", "includeValues"].iter().any(|name| call.parameter(name).is_some_and(|it| it == "true"));
    Some(match *target {
        Target::Item(Kind::Account) => Ok(account(tree.items.get(path).map(|item| &**item))),
        Target::Item(_) => tree.get(path).map(|found| item(tree, call, found, shows_key)),
        Target::Collection(kind) => list(tree, call, kind, path, shows_key),
        Target::Within(kind, path, "tags") if kind.has_tags() => {
            tree.get(path).map(|it| json!({ "tags": it.members.get("tags").unwrap_or(&json!({})) }))
        }
        Target::Within(..) => return None,
    })
}

fn account(item: Option<&Item>) -> Value {
    json!({
        "apiKeyVersion": "4",
        "cloudwatchRoleArn": item.map(|item| &item.members["cloudwatchRoleArn"]),
        "features": ["UsagePlans"],
        "throttleSettings": { "burstLimit": 5000, "rateLimit": 10_000.0 },
    })
}

pub fn item(tree: &Tree, call: &Call, own: &Item, shows_key: bool) -> Value {
    let (mut view, path) = (own.members.clone(), &own.path);
    let mut embed = |member: &str, collection: &str| {
        let children = tree.list(&format!("{path}/{collection}")).map(|it| (it.id(), item(tree, call, it, false)));
        if let Some(all) = Some(Value::from_iter(children)).filter(|all| *all != json!({})) {
            view[member] = all;
        }
    };
    match own.kind() {
        Kind::Resource => {
            embed("resourceMethods", "methods");
            view["path"] = tree.resource_path(own).into();
        }
        Kind::Method => {
            embed("methodResponses", "responses");
            view["methodIntegration"] =
                tree.items.get(&format!("{path}/integration")).map(|it| item(tree, call, it, false)).into();
        }
        Kind::Integration => embed("integrationResponses", "responses"),
        // AWS escapes a policy's text once more than JSON needs.
        Kind::RestApi if !own.text("policy").is_empty() => {
            let quoted = view["policy"].to_string();
            view["policy"] = quoted[1..quoted.len() - 1].into();
        }
        Kind::HttpApi => view["apiEndpoint"] = SiteKind::Api.url(&call.base_url(), own.id()).into(),
        Kind::ApiKey if !shows_key => drop(take(&mut view, "value")),
        Kind::UsagePlanKey => {
            let key = tree.items.get(&format!("/apikeys/{}", own.id()));
            ["name", "value"].iter().for_each(|name| view[name] = key.map(|key| key.members[name].clone()).into());
        }
        Kind::Account => return account(Some(own)),
        _ => {}
    }
    view
}

fn list(tree: &Tree, call: &Call, kind: Kind, collection: &str, shows_keys: bool) -> Result<Value> {
    tree.parent(&format!("{collection}/*"))?;
    let [items, token, size] =
        if kind.is_of_http_api() { ["items", "nextToken", "maxResults"] } else { ["item", "position", "limit"] };
    let size = match call.parameter(size).map(|it| it.parse::<usize>()) {
        Some(size) => size.map_err(|_| Error::invalid("The size of a page must be a number."))?.min(MAX_PAGE_SIZE),
        None if kind == Kind::Stage => usize::MAX,
        None => USUAL_PAGE_SIZE,
    };
    let [name, key, deployment, customer] =
        ["name", "keyId", "deploymentId", "customerId"].map(|it| call.parameter(it));
    let is_wanted = |own: &Item| {
        name.as_ref()
            .is_none_or(|name| item(tree, call, own, false)["name"].as_str().is_some_and(|it| it.starts_with(name)))
            && key.as_ref().is_none_or(|key| tree.items.contains_key(&format!("{}/keys/{key}", own.path)))
            && deployment.as_ref().is_none_or(|id| own.text("deploymentId") == id)
            && customer.as_ref().is_none_or(|id| own.text("customerId") == id)
    };
    let wanted = tree.list(collection).filter(|own| is_wanted(own)).map(|own| (own.path.clone(), own));
    let Page { items: page, next_token } = base::page(wanted, call.parameter(token).as_deref(), size)?;
    let mut view = json!({ items: Value::from_iter(page.into_iter().map(|own| item(tree, call, own, shows_keys))) });
    next_token.into_iter().for_each(|next| view[token] = next.into());
    Ok(view)
}
