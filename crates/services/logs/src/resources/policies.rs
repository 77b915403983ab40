//! `AWS::Logs::ResourcePolicy`.

use async_trait::async_trait;
use base::{Account, Name, Result, Timestamp};
use policy::Kind;
use serde::{Deserialize, Serialize};
use service::resource::{Built, Deploy, PhysicalId, Resource, StackBuilder, policy_document, return_values};
use template::Properties;

use crate::{Logs, definitions::ResourcePolicy};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogsPolicy {
    name: Name,
    document: String,
}

pub fn resource_policy(stack: &StackBuilder, it: &Properties) -> Built {
    let name: String = it.need("PolicyName")?;
    let document = policy_document(stack, it, &it.value("PolicyDocument")?, Kind::Resource)?.to_string();
    stack.add(it, LogsPolicy { name: Name::new(stack.region(), &name), document })?;
    Ok(Ok(return_values(&name, [])))
}

#[async_trait]
impl Resource for LogsPolicy {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("logs policy {}", self.name.name))
    }

    fn check(&self, _: &Account) -> Result<()> {
        ResourcePolicy::new(&self.name, &self.document, Timestamp(0)).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<Logs>().policies.get(&self.name.key()).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        deploy.get::<Logs>().put_policy(deploy.caller, &self.name, &self.document).await.map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Logs>().delete_policy(deploy.caller, &self.name).await
    }
}
