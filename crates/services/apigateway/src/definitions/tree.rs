//! A working copy of the items of one API, or of one region. A change edits it, and the difference is then stored.

use std::{collections::BTreeMap, iter::successors, ops::Bound, sync::Arc};

use base::{Error, Result, Timestamp, checks::room};
use serde_json::{Value, json};

use super::{Item, Kind, derived_id, json::text, root_of};

const MAX_ITEMS_OF_AN_API: usize = 10_000;
const MAX_IN_A_REGION: usize = 10_000;
const MAX_PATH_PARTS: usize = 100;

/// These are items that are put together, each as its path and its members. None comes before the one that it needs.
pub type Parts = Vec<(String, Value)>;

#[derive(Clone)]
pub struct Tree {
    pub region: String,
    pub now: Timestamp,
    pub items: BTreeMap<String, Arc<Item>>,
}

/// Returns the items that give an HTTP API one route to one function, on a stage that deploys itself.
pub fn quick_parts(api: &str, target: &Value, route_key: &Value, role: &Value) -> Parts {
    let (id, key) = (derived_id(&["quick"]), route_key.as_str().unwrap_or("$default"));
    let kind = if text(target).starts_with("http") { "HTTP_PROXY" } else { "AWS_PROXY" };
    let integration = json!({ "integrationType": kind, "integrationUri": target, "credentialsArn": role, "payloadFormatVersion": "2.0" });
    vec![
        (format!("{api}/integrations/{id}"), integration),
        (
            format!("{api}/routes/{}", derived_id(&[key])),
            json!({ "routeKey": key, "target": format!("integrations/{id}") }),
        ),
        (format!("{api}/stages/$default"), json!({ "stageName": "$default", "autoDeploy": true })),
    ]
}

impl Tree {
    pub fn new(region: &str, now: Timestamp, items: impl IntoIterator<Item = Arc<Item>>) -> Self {
        let own = items.into_iter().filter(|item| item.region == region);
        Self { region: region.into(), now, items: own.map(|item| (item.path.clone(), item)).collect() }
    }

    pub fn root_resource_id(api: &str) -> String {
        derived_id(&[api])
    }

    /// The error names the outermost part of the path that does not exist.
    pub fn get(&self, path: &str) -> Result<&Arc<Item>> {
        self.items.get(path).ok_or_else(|| {
            let ancestors = successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
            let missing = ancestors.filter(|path| !self.items.contains_key(*path)).filter_map(Kind::of).last();
            missing.map_or_else(Error::no_resource, Kind::not_found)
        })
    }

    /// Yields all items whose paths go on after `path`.
    pub fn below(&self, path: &str) -> impl Iterator<Item = &Arc<Item>> + use<'_> {
        // The digit zero is the character after the slash.
        self.items
            .range((Bound::Included(format!("{path}/")), Bound::Excluded(format!("{path}0"))))
            .map(|(_, item)| item)
    }

    /// Yields the items of a collection, such as `/restapis/ID/stages`.
    pub fn list(&self, collection: &str) -> impl Iterator<Item = &Arc<Item>> + use<'_> {
        let start = collection.len() + 1;
        self.below(collection).filter(move |item| !item.path[start..].contains('/'))
    }

    /// Returns the item that one with this path belongs to, if its kind has such.
    pub fn parent(&self, path: &str) -> Result<Option<&Arc<Item>>> {
        let mut ancestors = successors(Some(path), |path| Some(path.rsplit_once('/')?.0)).skip(1);
        ancestors.find(|path| Kind::of(path).is_some()).map(|path| self.get(path)).transpose()
    }

    /// Yields a resource, and then each that it is under.
    fn resources_up_from<'a>(&'a self, resource: &'a Item) -> impl Iterator<Item = &'a Item> {
        let parent =
            |it: &&'a Item| self.items.get(&format!("{}/resources/{}", root_of(&it.path), it.text("parentId")));
        successors(Some(resource), move |it| parent(it).map(|it| &**it)).take(MAX_PATH_PARTS + 1)
    }

    /// Returns the path that requests for a resource have, such as `/orders/{id}`.
    pub fn resource_path(&self, resource: &Item) -> String {
        let mut parts = Vec::from_iter(self.resources_up_from(resource).map(|it| it.text("pathPart")));
        parts.reverse();
        if parts.len() == 1 { "/".into() } else { parts.join("/") }
    }

    /// Creates an item, or gives it other members.
    pub fn put(&mut self, path: &str, members: &Value) -> Result<&mut Item> {
        let kind = Kind::of(path).ok_or_else(|| Error::invalid(format!("A name in {path:.200} is not valid.")))?;
        let members = kind.completed(path, members)?;
        let (is_in_api, old) = (self.parent(path)?.is_some(), self.items.get(path).cloned());
        match (&old, is_in_api) {
            (Some(_), _) => {}
            (None, true) => room(self.below(root_of(path)).count(), MAX_ITEMS_OF_AN_API, "parts in one API")?,
            (None, false) => room(self.siblings(path).count(), MAX_IN_A_REGION, "of those in a region")?,
        }
        let new = Item { region: self.region.clone(), path: path.into(), ..Item::default() };
        let mut item = Item { members, ..old.as_deref().cloned().unwrap_or(new) };
        self.add_own_members(&mut item, old.as_deref());
        self.check_among_others(&item)?;
        self.items.insert(path.into(), item.into());
        if kind == Kind::RestApi && old.is_none() {
            self.put(&format!("{path}/resources/{}", Self::root_resource_id(path)), &json!({}))?;
            for name in ["Empty", "Error"] {
                let model =
                    json!({ "name": name, "contentType": "application/json", "schema": r#"{"type":"object"}"# });
                self.put(&format!("{path}/models/{name}"), &model)?;
            }
        }
        Ok(self.edit(path))
    }

    pub(super) fn edit(&mut self, path: &str) -> &mut Item {
        Arc::make_mut(self.items.get_mut(path).expect("only an item that exists is edited"))
    }

    fn siblings<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Arc<Item>> {
        self.list(path.rsplit_once('/').unwrap_or_default().0).filter(move |other| other.path != path)
    }

    fn add_own_members(&self, item: &mut Item, old: Option<&Item>) {
        let kind = item.kind();
        let now = match kind.is_of_http_api() {
            true => json!(format!("{:.3}", self.now.calendar())),
            false => json!(self.now.0 as f64 / 1e3),
        };
        if kind.is_api() || kind.is_stage() || kind.is_deployment() || kind == Kind::ApiKey {
            item.members["createdDate"] = old.map_or(&now, |old| &old.members["createdDate"]).clone();
        }
        if kind.is_stage() || kind == Kind::ApiKey {
            item.members["lastUpdatedDate"] = now;
        }
        match kind {
            Kind::RestApi => item.members["rootResourceId"] = Self::root_resource_id(&item.path).into(),
            Kind::Model => item.members["id"] = derived_id(&[&item.path]).into(),
            Kind::ApiKey if item.text("value").is_empty() => {
                item.members["value"] =
                    old.map_or_else(cluster::random_hex::<20>, |old| old.text("value").into()).into();
            }
            _ => {}
        }
    }

    fn check_among_others(&self, item: &Item) -> Result<()> {
        let api = root_of(&item.path);
        let unique = |names: &[&str], why: String| {
            let is_same = |other: &Arc<Item>| names.iter().all(|name| other.members[name] == item.members[name]);
            if self.siblings(&item.path).any(is_same) { Err(Error::Conflict(why)) } else { Ok(()) }
        };
        match item.kind() {
            Kind::Resource if item.id() == Self::root_resource_id(api) => match item.members.get("parentId") {
                Some(_) => Err(Error::invalid("The root resource can't be moved.")),
                None => Ok(()),
            },
            Kind::Resource => {
                self.get(&format!("{api}/resources/{}", item.text("parentId")))?;
                let above = Vec::from_iter(self.resources_up_from(item).skip(1));
                if above.len() == MAX_PATH_PARTS || above.iter().any(|it| it.path == item.path) {
                    return Err(Error::invalid(format!(
                        "A resource can't be under itself, or {MAX_PATH_PARTS} others."
                    )));
                }
                let why =
                    format!("Another resource with the same parent already has this name: {}", item.text("pathPart"));
                unique(&["parentId", "pathPart"], why)
            }
            Kind::Route => {
                unique(&["routeKey"], format!("Route with key {} already exists for this API", item.text("routeKey")))
            }
            Kind::ApiKey => unique(&["value"], "API Key already exists".into()),
            Kind::UsagePlanKey => self.get(&format!("/apikeys/{}", item.id())).map(drop),
            Kind::Stage | Kind::HttpStage if !item.text("deploymentId").is_empty() => {
                self.get(&format!("{api}/deployments/{}", item.text("deploymentId"))).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Puts an item with its parts, and removes the parts that it had before and no longer has.
    pub fn put_with_parts(&mut self, path: &str, members: &Value, parts: &Parts) -> Result<()> {
        self.put(path, members)?;
        let is_stale =
            |it: &&Arc<Item>| it.part_of.as_deref() == Some(path) && parts.iter().all(|(new, _)| *new != it.path);
        for stale in Vec::from_iter(self.below(path).filter(is_stale).cloned()) {
            self.remove(&stale.path);
        }
        parts.iter().try_for_each(|(own, members)| self.put(own, members).map(|part| part.part_of = Some(path.into())))
    }

    /// Removes an item with all that can't be without it.
    pub fn remove(&mut self, path: &str) {
        let Some(item) = self.items.remove(path) else { return };
        let mut dependents = Vec::from_iter(self.below(path).cloned());
        match item.kind() {
            Kind::Resource => {
                dependents.extend(self.siblings(path).filter(|it| it.text("parentId") == item.id()).cloned())
            }
            Kind::ApiKey => dependents.extend(self.below("/usageplans").filter(|it| it.id() == item.id()).cloned()),
            _ => {}
        }
        dependents.iter().for_each(|dependent| self.remove(&dependent.path));
    }
}
