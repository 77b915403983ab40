//! The policies of secrets in templates.

use async_trait::async_trait;
use base::{Account, Name, Result};
use policy::{Kind, Policy};
use serde::{Deserialize, Serialize};
use service::resource::{
    Built, Deploy, OnDuplicate, PhysicalId, Resource, StackBuilder, left_out, policy_document, return_values,
};
use template::Properties;

use super::{secret_id, secrets::Secret};
use crate::{
    SecretsManager,
    definitions::{SecretId, check_policy},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretPolicy {
    secret: Name,
    policy: Policy,
    blocks_public: bool,
}

pub fn policy(stack: &StackBuilder, it: &Properties) -> Built {
    let text: String = it.need("SecretId")?;
    if stack.is_left_out(&text) {
        return left_out(None, "its secret is");
    }
    let secret = name_in(stack, SecretId { region: stack.region(), text: &text })
        .ok_or_else(|| it.diagnostic_on("SecretId", format!("{text} is not the name or the ARN of a secret.")))?;
    let policy = policy_document(stack, it, &it.need("ResourcePolicy")?, Kind::Resource)?;
    stack.add(it, SecretPolicy { secret, policy, blocks_public: it.or_default("BlockPublicPolicy")? })?;
    Ok(Ok(return_values(&text, [("Id", &text)])))
}

/// Of the names that an ARN can mean, this picks the template's secret, or else the server's, or else the likelier.
fn name_in(stack: &StackBuilder, id: SecretId) -> Option<Name> {
    let planned = stack.resources(|resource| Some(resource.downcast::<Secret>()?.name.clone()));
    let names = Vec::from_iter(id.candidates().into_iter().map(|(name, _)| name));
    let existing = || Some(stack.services?.get::<SecretsManager>().find(id)?.name.clone());
    names.iter().find(|name| planned.contains(name)).cloned().or_else(existing).or(names.first().cloned())
}

#[async_trait]
impl Resource for SecretPolicy {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.secret.region, format!("policy of secret {}", self.secret.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![secret_id(&self.secret)]
    }

    fn check(&self, _: &Account) -> Result<()> {
        check_policy(&self.policy, self.blocks_public)
    }

    fn grantees(&self) -> Vec<&str> {
        self.policy.grantees().collect()
    }

    fn on_duplicate(&self) -> OnDuplicate {
        OnDuplicate::Replace
    }

    /// The policy of a secret that is marked for deletion can't be changed, and goes with it.
    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        let secret = deploy.get::<SecretsManager>().find(SecretId::of(&self.secret));
        Ok(secret.is_some_and(|secret| secret.policy.is_some() && secret.deletion.is_none()))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let (manager, id) = (deploy.get::<SecretsManager>(), SecretId::of(&self.secret));
        manager.put_policy(deploy.caller, id, self.policy.clone(), self.blocks_public).await.map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<SecretsManager>().delete_policy(deploy.caller, SecretId::of(&self.secret)).await.map(drop)
    }
}
