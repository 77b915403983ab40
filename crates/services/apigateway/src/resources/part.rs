//! One item of a stack, with the parts that come with it.

use async_trait::async_trait;
use base::{Account, Error, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{Deploy, PhysicalId, PlannedState, Resource, StackBuilder};

use crate::{
    ApiGateway,
    calls::{self, Edit, OnUnsupported},
    definitions::{Item, Kind, Parts, Tree, root_of},
    routes,
};

/// A deploy puts its items in these three steps, so a deployment has all routes even if the template names no order.
pub const DEFINITION: u8 = 0;
pub const DEPLOYMENT: u8 = 1;
pub const USE: u8 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part<const STEP: u8> {
    region: String,
    pub path: String,
    /// They are named as in a template, or as in the API.
    members: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Parts,
    /// A deployment gives these members to a stage.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub stage: Value,
}

fn id_of(region: &str, path: &str) -> PhysicalId {
    let noun = Kind::of(path).map_or("item", Kind::noun);
    PhysicalId::new(
        region,
        format!("{} {path}", if noun.starts_with("API") { noun.into() } else { noun.to_ascii_lowercase() }),
    )
}

impl<const STEP: u8> Part<STEP> {
    pub fn new(stack: &StackBuilder, path: String, members: Value) -> Self {
        Self { region: stack.region().into(), path, members, parts: Vec::new(), stage: Value::Null }
    }

    pub fn with_parts(self, parts: Parts) -> Self {
        Self { parts, ..self }
    }

    /// Yields the path of the item and of each of its parts, and whether that is right by itself.
    pub fn checks(&self, account: &Account) -> impl Iterator<Item = (&str, Result<()>)> {
        let all =
            [(&self.path, &self.members)].into_iter().chain(self.parts.iter().map(|(path, members)| (path, members)));
        all.map(|(path, members)| {
            let kind = Kind::of(path).ok_or_else(|| Error::invalid(format!("A name in {path:.200} is not valid.")));
            let item = |members| Item { region: self.region.clone(), path: path.clone(), members, ..Item::default() };
            (&**path, kind.and_then(|kind| routes::check(&item(kind.completed(path, members)?), account)))
        })
    }

    /// Says what becomes of requests if yukue lacks something of the item with this path.
    pub fn effect_of_lacking(&self, path: &str) -> String {
        let mut tree = Tree::new(&self.region, Timestamp(0), []);
        let is_whole = Kind::of(&self.path) == Some(Kind::RestApi)
            && tree.put_with_parts(&self.path, &self.members, &self.parts).is_ok();
        let method = path.split_once("/methods/").filter(|_| is_whole).and_then(|(resource, rest)| {
            Some(format!("{} {}", rest.split('/').next()?, tree.resource_path(tree.items.get(resource)?)))
        });
        match (Kind::of(path), method) {
            (Some(kind), _) if kind.is_stage() => "So that is left out.".into(),
            (_, Some(method)) => format!("So {method} refuses its requests."),
            _ => "So the requests that need that are refused.".into(),
        }
    }

    /// `verb` is that of a load balancer's action, which has no method.
    async fn change(&self, deploy: &Deploy<'_>, (method, verb): (&str, &str), edit: Edit<'_>) -> Result<()> {
        let (Self { region, path, .. }, gateway) = (self, deploy.get::<ApiGateway>());
        match Kind::of(path).filter(|kind| kind.is_of_balancer()) {
            Some(kind) => {
                let arn = self.members["Arn"].as_str().unwrap_or("*");
                deploy.caller.authorize(&format!("elasticloadbalancing:{verb}{}", kind.noun()), &arn)?;
            }
            None if method == "POST" => {
                calls::authorize(deploy.caller, method, region, path.rsplit_once('/').unwrap_or_default().0)?
            }
            None => calls::authorize(deploy.caller, method, region, path)?,
        }
        gateway.change(deploy.caller, (region, path), OnUnsupported::Store, edit).await.map(drop)
    }
}

#[async_trait]
impl<const STEP: u8> Resource for Part<STEP> {
    fn physical_id(&self) -> PhysicalId {
        id_of(&self.region, &self.path)
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        Vec::from_iter(
            Some(root_of(&self.path)).filter(|root| *root != self.path).map(|root| id_of(&self.region, root)),
        )
    }

    fn check(&self, account: &Account) -> Result<()> {
        self.checks(account).try_for_each(|(_, checked)| match checked {
            Err(Error::Unsupported(_)) => Ok(()),
            other => other,
        })
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        let (root, gateway) = (root_of(&self.path), plan.deploy.get::<ApiGateway>());
        let id = id_of(&self.region, root);
        match plan.planned(&id)?.is_some() || gateway.items.get(root).is_some_and(|it| it.region == self.region) {
            true => Ok(()),
            false => Err(Error::invalid(format!("The {id} is neither in the template nor on the server."))),
        }
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<ApiGateway>().items.get(&self.path).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let edit = |tree: &mut Tree| {
            match STEP {
                DEPLOYMENT => tree.deploy(&self.path, &self.members, &self.stage),
                _ => tree.put_with_parts(&self.path, &self.members, &self.parts),
            }
            .map(|()| Value::Null)
        };
        let is_put = Kind::of(&self.path).is_some_and(Kind::is_named_by_path);
        let action = if exists { ("PATCH", "Modify") } else { (if is_put { "PUT" } else { "POST" }, "Create") };
        self.change(deploy, action, Box::new(edit)).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        let edit = |tree: &mut Tree| {
            tree.withdraw(&self.path);
            Ok(Value::Null)
        };
        self.change(deploy, ("DELETE", "Delete"), Box::new(edit)).await
    }

    fn follows_code(&self) -> bool {
        STEP == DEPLOYMENT
    }
}
