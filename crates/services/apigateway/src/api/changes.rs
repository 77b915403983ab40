//! Creates and deletes items, with the checks that AWS makes for a client and not for a stack.

use base::{Error, Result};
use serde_json::{Value, json};

use crate::definitions::{
    Item, Kind, Tree,
    json::{take, text},
    new_id, quick_parts, root_of,
};

/// Returns the path of the new item.
pub fn create(tree: &mut Tree, kind: Kind, collection: &str, mut input: Value) -> Result<String> {
    let id = match kind {
        Kind::Model | Kind::Stage | Kind::HttpStage | Kind::UsagePlanKey => {
            kind.completed("", &input)?;
            text(input.get(kind.id_member()).unwrap_or(&input["keyId"])).into()
        }
        _ => new_id(kind),
    };
    let path = format!("{collection}/{id}");
    tree.parent(&path)?;
    check_is_new(tree, kind, &path)?;
    match kind {
        Kind::Deployment | Kind::HttpDeployment => deploy(tree, kind, &path, input)?,
        Kind::HttpApi => {
            let [target, route_key, role] = ["target", "routeKey", "credentialsArn"].map(|name| take(&mut input, name));
            tree.put(&path, &input)?;
            for (path, members) in
                quick_parts(&path, &target, &route_key, &role).iter().filter(|_| !text(&target).is_empty())
            {
                tree.put(path, members)?;
            }
        }
        _ => {
            take(&mut input, "generateDistinctId");
            put_checked(tree, &path, &input)?;
        }
    }
    Ok(path)
}

fn check_is_new(tree: &Tree, kind: Kind, path: &str) -> Result<()> {
    match tree.items.contains_key(path) {
        true => Err(Error::Conflict(format!("{} already exists", kind.noun()))),
        false => Ok(()),
    }
}

fn deploy(tree: &mut Tree, kind: Kind, path: &str, mut input: Value) -> Result<()> {
    let mut stage = json!({ "description": take(&mut input, "stageDescription") });
    for name in ["stageName", "variables", "tracingEnabled", "cacheClusterEnabled", "cacheClusterSize"] {
        stage[name] = take(&mut input, name);
    }
    let api = root_of(path);
    let methods = Vec::from_iter(tree.below(api).filter(|item| item.kind() == Kind::Method));
    if kind == Kind::Deployment && methods.is_empty() {
        return Err(Error::invalid("The REST API doesn't contain any methods"));
    } else if methods.iter().any(|method| !tree.items.contains_key(&format!("{}/integration", method.path))) {
        return Err(Error::invalid("No integration defined for method"));
    }
    tree.deploy(path, &input, &stage)
}

pub fn put(tree: &mut Tree, kind: Kind, path: &str, input: &Value) -> Result<()> {
    if matches!(kind, Kind::Method | Kind::MethodResponse) {
        check_is_new(tree, kind, path)?;
    }
    put_checked(tree, path, input)
}

/// Returns the paths of the items that one names.
fn references(item: &Item) -> impl Iterator<Item = String> {
    let is_route = matches!(item.kind(), Kind::Method | Kind::Route);
    let uses_authorizer = !["NONE", "AWS_IAM"].contains(&item.text("authorizationType"));
    let named = [
        ("authorizers/", "authorizerId", uses_authorizer),
        ("requestvalidators/", "requestValidatorId", true),
        ("", "target", true),
    ];
    let given =
        named.into_iter().filter(move |(_, member, is_used)| is_route && *is_used && !item.text(member).is_empty());
    given.map(|(collection, member, _)| format!("{}/{collection}{}", root_of(&item.path), item.text(member)))
}

/// Puts an item, if all that it names exists.
pub fn put_checked(tree: &mut Tree, path: &str, members: &Value) -> Result<()> {
    let named = Vec::from_iter(references(tree.put(path, members)?));
    named.iter().try_for_each(|path| tree.get(path).map(drop).map_err(|missing| Error::invalid(missing.to_string())))
}

pub fn delete(tree: &mut Tree, path: &str) -> Result<()> {
    let item = tree.get(path)?.clone();
    if item.kind().is_deployment() && tree.stages_with(&item).next().is_some() {
        return Err(Error::invalid("Active stages pointing to this deployment must be moved or deleted"));
    } else if item.kind() == Kind::Resource && item.text("parentId").is_empty() {
        return Err(Error::invalid("The root resource can't be deleted."));
    } else if tree.below(root_of(path)).any(|other| references(other).any(|named| named == path)) {
        return Err(Error::Conflict(format!(
            "Cannot delete the {}, since a method or a route uses it.",
            item.kind().noun()
        )));
    }
    tree.remove(path);
    Ok(())
}
