//! Roles in templates.

use async_trait::async_trait;
use auth::identities::Kind;
use base::{Account, Error, Result, TagChange, Tags};
use policy::Policy;
use serde::{Deserialize, Serialize};
use service::resource::{
    Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, policy_document, return_values, tags,
};
use template::Properties;

use super::{identities, policies, sam_policies};
use crate::{
    Iam,
    api::model::CreateRoleRequest,
    definitions::{RoleChanges, document_text, new_tags},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub name: String,
    path: String,
    trust: Policy,
    description: Option<String>,
    max_session_secs: i64,
    tags: Tags,
}

pub fn role(stack: &StackBuilder, it: &Properties) -> Built {
    identities::check_boundary(stack, it, Kind::Role)?;
    let name = stack.global_name(it, "RoleName", 64)?;
    let path = it.get("Path")?.unwrap_or("/".to_owned());
    let arn = stack.account().arn("iam", "", format_args!("role{path}{name}"));
    let role = Role {
        name: name.clone(),
        path,
        trust: policy_document(stack, it, &it.need("AssumeRolePolicyDocument")?, policy::Kind::Trust)?,
        description: it.get("Description")?,
        max_session_secs: it.get("MaxSessionDuration")?.unwrap_or(3600),
        tags: tags(it)?,
    };
    stack.add(it, role)?;

    let holder = (Kind::Role, name.as_str());
    let (inline, managed) = sam_policies::policies(stack, it)?;
    inline.iter().try_for_each(|(policy, document)| policies::add_inline(stack, it, holder, policy, document))?;
    managed.into_iter().try_for_each(|arn| policies::attach(stack, it, holder, arn))?;
    policies::add_listed(stack, it, holder)?;
    Ok(Ok(return_values(&name, [("Arn", &arn), ("RoleId", &name)])))
}

impl Role {
    fn request(&self) -> CreateRoleRequest {
        CreateRoleRequest {
            path: Some(self.path.clone()),
            role_name: self.name.clone(),
            assume_role_policy_document: document_text(&self.trust),
            description: Some(self.description.clone().unwrap_or_default()),
            max_session_duration: Some(self.max_session_secs),
            tags: Some(identities::tag_list(&self.tags)),
        }
    }
}

#[async_trait]
impl Resource for Role {
    fn physical_id(&self) -> PhysicalId {
        identities::physical_id(Kind::Role, &self.name)
    }

    fn grantees(&self) -> Vec<&str> {
        self.trust.grantees().collect()
    }

    fn check(&self, _: &Account) -> Result<()> {
        let mut request = self.request();
        // A value that stands in for a dynamic reference is not held to the pattern of tags.
        for tag in request.tags.iter_mut().flatten().filter(|tag| template::is_unresolved(&tag.value)) {
            tag.value.clear();
        }
        let request = aws_protocol::validated(request)?;
        RoleChanges::from(&request).apply(None, 0)?;
        new_tags(request.tags).map(drop)
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        match plan.deploy.access.role(&self.name).is_some_and(|old| old.path != self.path) {
            true => Err(Error::invalid("A role's Path can't change. Give it a new name too.")),
            false => Ok(()),
        }
    }

    /// The ARN of one of the role's sessions names it too.
    fn is_principal(&self, arn: &str) -> bool {
        arn.ends_with(&format!(":role{}{}", self.path, self.name))
            || arn.contains(&format!(":assumed-role/{}/", self.name))
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.access.role(&self.name).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let iam = deploy.get::<Iam>();
        let Some(old) = deploy.access.role(&self.name) else {
            return iam.create_role(deploy.caller, self.request()).await.map(drop);
        };
        let mut settings = RoleChanges::from(&self.request());
        let trust = RoleChanges { trust: settings.trust.take(), ..RoleChanges::default() };
        // Changing who may assume the role needs a permission of its own, so an unchanged trust policy is not set.
        if old.role.as_ref().is_none_or(|old| deploy.server.view_of(&old.trust).document() != self.trust.document()) {
            iam.update_role(deploy.caller, "UpdateAssumeRolePolicy", &self.name, trust).await?;
        }
        iam.update_role(deploy.caller, "UpdateRole", &self.name, settings).await?;
        for change in TagChange::between(&old.tags, &self.tags) {
            iam.tag(deploy.caller, Kind::Role, &self.name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        identities::remove(deploy, Kind::Role, &self.name).await
    }
}
