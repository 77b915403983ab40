//! The calls on resource policies.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Name, Result, checks::room};

use crate::{Logs, api::model::errors, definitions::ResourcePolicy};

/// AWS allows 10, which a server that many stacks share would soon use up.
const MAX_POLICIES_PER_REGION: usize = 100;

impl Logs {
    pub(crate) async fn put_policy(&self, caller: &Caller, name: &Name, document: &str) -> Result<ResourcePolicy> {
        caller.authorize("logs:PutResourcePolicy", &"*")?;
        let new = ResourcePolicy::new(name, document, self.node.clock.now())?;
        let put = |row: &mut Option<ResourcePolicy>| {
            if row.is_none() {
                room(self.policies_in(&name.region).len(), MAX_POLICIES_PER_REGION, "resource policies in a region")
                    .map_err(|error| errors::LIMIT_EXCEEDED_EXCEPTION.error(error.to_string()))?;
            }
            Ok(row.insert(new).clone())
        };
        self.policies.update(&name.key(), put).await
    }

    pub(crate) async fn delete_policy(&self, caller: &Caller, name: &Name) -> Result<()> {
        caller.authorize("logs:DeleteResourcePolicy", &"*")?;
        let removed = self.policies.remove(&name.key()).await?;
        removed.map(drop).ok_or_else(|| Error::NotFound(format!("Policy with name [{}] does not exist.", name.name)))
    }

    pub(crate) fn list_policies(&self, caller: &Caller, region: &str) -> Result<Vec<Arc<ResourcePolicy>>> {
        caller.authorize("logs:DescribeResourcePolicies", &"*")?;
        Ok(self.policies_in(region))
    }

    pub(super) fn policies_in(&self, region: &str) -> Vec<Arc<ResourcePolicy>> {
        self.policies.list(&Name::keys_in(Some(region)))
    }
}
