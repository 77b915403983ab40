//! Users in templates.

use async_trait::async_trait;
use auth::identities::Kind;
use base::{Account, Error, Result, TagChange, Tags};
use serde::{Deserialize, Serialize};
use service::resource::{
    Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, ignore_if_on, return_values, tags,
};
use template::Properties;

use super::{identities, policies};
use crate::{Iam, api::model::CreateUserRequest, definitions::new_tags};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    name: String,
    path: String,
    tags: Tags,
}

pub fn user(stack: &StackBuilder, it: &Properties) -> Built {
    identities::check_boundary(stack, it, Kind::User)?;
    ignore_if_on(it, "Groups LoginProfile");
    let name = stack.global_name(it, "UserName", 64)?;
    let path = it.get("Path")?.unwrap_or("/".to_owned());
    let arn = stack.account().arn("iam", "", format_args!("user{path}{name}"));
    stack.add(it, User { name: name.clone(), path, tags: tags(it)? })?;
    policies::add_listed(stack, it, (Kind::User, &name))?;
    Ok(Ok(return_values(&name, [("Arn", &arn)])))
}

/// Tells whether a user is in the template or on the server. Without a server, any may exist.
pub fn exists(stack: &StackBuilder, name: &str) -> bool {
    stack.resources(|other| Some(other.downcast::<User>()?.name.eq_ignore_ascii_case(name))).contains(&true)
        || stack.services.is_none_or(|services| services.access.identities.get(Kind::User, name).is_some())
}

impl User {
    fn request(&self) -> CreateUserRequest {
        let tags = Some(identities::tag_list(&self.tags));
        CreateUserRequest { path: Some(self.path.clone()), user_name: self.name.clone(), tags }
    }
}

#[async_trait]
impl Resource for User {
    fn physical_id(&self) -> PhysicalId {
        identities::physical_id(Kind::User, &self.name)
    }

    fn check(&self, _: &Account) -> Result<()> {
        new_tags(aws_protocol::validated(self.request())?.tags).map(drop)
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        match plan.deploy.access.identities.get(Kind::User, &self.name).is_some_and(|old| old.path != self.path) {
            true => Err(Error::invalid("A user's Path can't change. Give it a new name too.")),
            false => Ok(()),
        }
    }

    fn is_principal(&self, arn: &str) -> bool {
        arn.ends_with(&format!(":user{}{}", self.path, self.name))
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.access.identities.get(Kind::User, &self.name).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let iam = deploy.get::<Iam>();
        let Some(old) = deploy.access.identities.get(Kind::User, &self.name) else {
            return iam.create_user(deploy.caller, self.request()).await.map(drop);
        };
        for change in TagChange::between(&old.tags, &self.tags) {
            iam.tag(deploy.caller, Kind::User, &self.name, change).await?;
        }
        Ok(())
    }

    /// The user's access keys go with it.
    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        let iam = deploy.get::<Iam>();
        for key in iam.list_keys(&deploy.server, Some(&self.name))? {
            iam.delete_key(deploy.caller, Some(&self.name), &key.id).await?;
        }
        identities::remove(deploy, Kind::User, &self.name).await
    }
}
