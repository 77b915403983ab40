//! Log groups in templates. A group also comes with its first line, so a stack adopts one that nobody has created.

use async_trait::async_trait;
use base::{Account, Name, Result, TagChange, Tags};
use serde::{Deserialize, Serialize};
use service::resource::{
    Built, Deploy, PhysicalId, Resource, StackBuilder, ignore_if_on, ignore_keys, return_values, tags,
};
use template::Properties;

use crate::{Logs, Settings, api::model::CreateLogGroupRequest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogGroup {
    name: Name,
    retention_days: Option<i64>,
    tags: Tags,
}

pub fn group(stack: &StackBuilder, it: &Properties) -> Built {
    let name = stack.name(it, "LogGroupName", 512)?;
    // The class and the indexes are about cost, and the policy is for services that yukue lacks.
    it.accept("FieldIndexPolicies LogGroupClass ResourcePolicyDocument");
    ignore_if_on(it, "BearerTokenAuthenticationEnabled DataProtectionPolicy DeletionProtectionEnabled");
    ignore_keys(stack, it, "KmsKeyId");
    let retention_days = it.get("RetentionInDays")?;
    stack.add(it, LogGroup { name: Name::new(stack.region(), &name), retention_days, tags: tags(it)? })?;
    Ok(Ok(return_values(
        &name,
        [("Arn", &stack.account().arn("logs", stack.region(), format_args!("log-group:{name}:*")))],
    )))
}

#[async_trait]
impl Resource for LogGroup {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("log group {}", self.name.name))
    }

    fn check(&self, _: &Account) -> Result<()> {
        // A value that stands in for a dynamic reference is not held to the pattern of tags.
        let mut tags = self.tags.clone();
        tags.retain(|_, value| !template::is_unresolved(value));
        aws_protocol::validated(CreateLogGroupRequest {
            log_group_name: self.name.name.clone(),
            tags: Some(tags).filter(|tags| !tags.is_empty()),
            log_group_class: None,
        })?;
        Settings::new(&self.name, self.tags.clone(), 0)?.set_retention(self.retention_days)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<Logs>().own_settings(&self.name).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let logs = deploy.get::<Logs>();
        if !exists {
            logs.adopt_group(deploy.caller, &self.name, self.tags.clone()).await?;
        }
        let Some(old) = logs.own_settings(&self.name) else { return Ok(()) };
        if old.retention_days.map(i64::from) != self.retention_days {
            logs.set_retention(deploy.caller, &self.name, self.retention_days).await?;
        }
        for change in TagChange::between(&old.tags, &self.tags) {
            logs.tag_group(deploy.caller, &self.name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        let logs = deploy.get::<Logs>();
        if deploy.is_rollback {
            // The group may have had lines before the deploy that failed.
            logs.forget_settings(deploy.caller, &self.name).await
        } else {
            logs.delete_group(deploy.caller, &self.name).await
        }
    }
}
