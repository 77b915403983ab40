//! The inline, managed and attached policies of roles and users in templates.

use async_trait::async_trait;
use auth::identities::{self, key_of, of_aws};
use base::{Account, Result};
use policy::{Kind, Policy};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{
    Built, Deploy, OnDuplicate, PhysicalId, Resource, StackBuilder, as_text, ignore_if_on, policy_document,
    return_values,
};
use template::Properties;

use super::{identities::physical_id, users};
use crate::{
    Iam,
    api::model::{CreatePolicyRequest, PutRolePolicyRequest},
    definitions::document_text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InlinePolicy {
    pub role: String,
    /// `role` names a user instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_user: bool,
    name: String,
    pub policy: Policy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManagedPolicy {
    name: String,
    path: String,
    description: Option<String>,
    pub policy: Policy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub role: String,
    /// `role` names a user instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_user: bool,
    pub arn: String,
}

/// This is the role or the user that gets a policy.
type Holder<'a> = (identities::Kind, &'a str);

fn kind_of_holder(is_for_user: bool) -> identities::Kind {
    if is_for_user { identities::Kind::User } else { identities::Kind::Role }
}

pub fn add_inline(
    stack: &StackBuilder,
    it: &Properties,
    (kind, holder): Holder,
    name: &str,
    written: &Value,
) -> template::Result<()> {
    let policy = policy_document(stack, it, written, Kind::Identity)?;
    let is_for_user = kind == identities::Kind::User;
    stack.add(it, InlinePolicy { role: holder.into(), is_for_user, name: name.into(), policy })
}

pub fn attach(stack: &StackBuilder, it: &Properties, (kind, holder): Holder, arn: String) -> template::Result<()> {
    if arn.contains(":iam::aws:policy/") && of_aws(&arn).is_none() {
        it.note(it.diagnostic(format!("The policy {} is left out.", auth::name_in_arn(&arn))));
        return Ok(());
    }
    stack.add(it, Attachment { role: holder.into(), is_for_user: kind == identities::Kind::User, arn })
}

/// Adds the policies that a role or a user lists itself.
pub fn add_listed(stack: &StackBuilder, it: &Properties, holder: Holder) -> template::Result<()> {
    for policy in it.or_default::<Vec<Value>>("Policies")? {
        add_inline(stack, it, holder, &as_text(&policy["PolicyName"]), &policy["PolicyDocument"])?;
    }
    it.or_default::<Vec<String>>("ManagedPolicyArns")?.into_iter().try_for_each(|arn| attach(stack, it, holder, arn))
}

/// Returns the roles and the users that a policy names. A user who exists only on AWS is left out.
fn holders(stack: &StackBuilder, it: &Properties) -> template::Result<Vec<(identities::Kind, String)>> {
    let (roles, users): (Vec<String>, Vec<String>) = match it.resource.kind.as_str() {
        "AWS::IAM::RolePolicy" => (vec![it.need("RoleName")?], Vec::new()),
        "AWS::IAM::UserPolicy" => (Vec::new(), vec![it.need("UserName")?]),
        _ => {
            ignore_if_on(it, "Groups");
            (it.or_default("Roles")?, it.or_default("Users")?)
        }
    };
    let (users, missing): (Vec<_>, Vec<_>) = users.into_iter().partition(|user| users::exists(stack, user));
    missing.iter().for_each(|user| it.note(it.diagnostic(format!("The user {user} is not here, and is left out."))));
    let roles = roles.into_iter().map(|role| (identities::Kind::Role, role));
    Ok(roles.chain(users.into_iter().map(|user| (identities::Kind::User, user))).collect())
}

pub fn inline(stack: &StackBuilder, it: &Properties) -> Built {
    let name: String = it.need("PolicyName")?;
    let written = it.need("PolicyDocument")?;
    holders(stack, it)?
        .iter()
        .try_for_each(|(kind, holder)| add_inline(stack, it, (*kind, holder), &name, &written))?;
    Ok(Ok(return_values(&name, [("Id", &name)])))
}

pub fn managed(stack: &StackBuilder, it: &Properties) -> Built {
    let policy = ManagedPolicy {
        name: stack.global_name(it, "ManagedPolicyName", 128)?,
        path: it.get("Path")?.unwrap_or("/".into()),
        description: it.get("Description")?,
        policy: policy_document(stack, it, &it.need("PolicyDocument")?, Kind::Identity)?,
    };
    let arn = policy.arn(stack.account());
    stack.add(it, policy)?;
    holders(stack, it)?.iter().try_for_each(|(kind, holder)| attach(stack, it, (*kind, holder), arn.clone()))?;
    Ok(Ok(return_values(&arn, [("PolicyArn", &arn), ("PolicyId", &arn), ("DefaultVersionId", "v1")])))
}

impl InlinePolicy {
    fn kind(&self) -> identities::Kind {
        kind_of_holder(self.is_for_user)
    }
}

#[async_trait]
impl Resource for InlinePolicy {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new("", format!("inline policy {} of {} {}", self.name, self.kind().word(), self.role))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![physical_id(self.kind(), &self.role)]
    }

    fn on_duplicate(&self) -> OnDuplicate {
        OnDuplicate::Replace
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<Iam>().inline(&deploy.server, self.kind(), &self.role, &self.name).is_ok())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        // A user's policy has the same constraints.
        let request = aws_protocol::validated(PutRolePolicyRequest {
            role_name: self.role.clone(),
            policy_name: self.name.clone(),
            policy_document: document_text(&self.policy),
        })?;
        deploy
            .get::<Iam>()
            .put_inline(deploy.caller, self.kind(), &self.role, &self.name, &request.policy_document)
            .await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Iam>().delete_inline(deploy.caller, self.kind(), &self.role, &self.name).await
    }
}

impl ManagedPolicy {
    pub fn arn(&self, account: &Account) -> String {
        account.arn("iam", "", format_args!("policy{}{}", self.path, self.name))
    }

    fn request(&self) -> CreatePolicyRequest {
        CreatePolicyRequest {
            policy_name: self.name.clone(),
            path: Some(self.path.clone()),
            policy_document: document_text(&self.policy),
            description: self.description.clone(),
            tags: None,
        }
    }

    async fn delete_old_versions(&self, deploy: &Deploy<'_>) -> Result<()> {
        let arn = self.arn(deploy.account());
        let stored = deploy.get::<Iam>().policy(&deploy.server, "GetPolicy", &arn)?;
        for number in stored.versions.keys().filter(|&&number| number != stored.default_version) {
            deploy.get::<Iam>().delete_version(deploy.caller, &arn, &format!("v{number}")).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for ManagedPolicy {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new("", format!("managed policy {}", self.name))
    }

    fn check(&self, _: &Account) -> Result<()> {
        aws_protocol::validated(self.request()).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.access.identities.managed(&key_of(&self.name)).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let request = self.request();
        if exists {
            self.delete_old_versions(deploy).await?;
            deploy
                .get::<Iam>()
                .add_version(deploy.caller, &self.arn(deploy.account()), &request.policy_document, true)
                .await
        } else {
            deploy.get::<Iam>().create_policy(deploy.caller, request).await
        }
        .map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        self.delete_old_versions(deploy).await?;
        deploy.get::<Iam>().delete_policy(deploy.caller, &self.arn(deploy.account())).await
    }
}

impl Attachment {
    fn kind(&self) -> identities::Kind {
        kind_of_holder(self.is_for_user)
    }
}

#[async_trait]
impl Resource for Attachment {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(
            "",
            format!("attachment of {} to {} {}", auth::name_in_arn(&self.arn), self.kind().word(), self.role),
        )
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![
            physical_id(self.kind(), &self.role),
            PhysicalId::new("", format!("managed policy {}", auth::name_in_arn(&self.arn))),
        ]
    }

    fn on_duplicate(&self) -> OnDuplicate {
        OnDuplicate::Merge
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        let attached = deploy.get::<Iam>().attached(&deploy.server, self.kind(), &self.role).unwrap_or_default();
        Ok(attached.iter().any(|policy| policy.arn(deploy.account()) == self.arn))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        deploy.get::<Iam>().attach(deploy.caller, self.kind(), &self.role, &self.arn).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Iam>().detach(deploy.caller, self.kind(), &self.role, &self.arn).await
    }
}
