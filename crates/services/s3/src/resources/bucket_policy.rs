//! `AWS::S3::BucketPolicy`.

use async_trait::async_trait;
use base::{Account, Result};
use policy::{Kind, Policy};
use serde::{Deserialize, Serialize};
use service::resource::{
    Built, Deploy, OnDuplicate, PhysicalId, PlannedState, Resource, StackBuilder, left_out, policy_document,
    return_values,
};
use template::Properties;

use super::{bucket_id, check_bucket_in_plan, without_code};
use crate::{S3, definitions::bucket_policy};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BucketPolicy {
    bucket: String,
    policy: Policy,
}

pub fn build(stack: &StackBuilder, properties: &Properties) -> Built {
    let bucket: String = properties.need("Bucket")?;
    let return_values = return_values(&bucket, []);
    if stack.is_left_out(&bucket) {
        return left_out(Some(return_values), "its bucket is");
    }
    let policy = match policy_document(stack, properties, &properties.need("PolicyDocument")?, Kind::Bucket) {
        // To keep its grants without its denials would let in those whom it means to keep out.
        Err(refusal) if [policy::CANNOT_EVALUATE, "NotPrincipal"].iter().any(|it| refusal.text.contains(it)) => {
            let why = refusal.text.trim_start_matches("A policy is not valid. ").trim_end_matches('.');
            return left_out(Some(return_values), format!("a part of it is not supported: {why}"));
        }
        outcome => outcome?,
    };
    stack.add(properties, BucketPolicy { bucket, policy }).map(|()| Ok(return_values))
}

#[async_trait]
impl Resource for BucketPolicy {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new("", format!("policy of bucket {}", self.bucket))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![bucket_id(&self.bucket)]
    }

    fn grantees(&self) -> Vec<&str> {
        self.policy.grantees().collect()
    }

    fn check(&self, _: &Account) -> Result<()> {
        bucket_policy::check(&self.policy, &self.bucket).map_err(without_code)
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        check_bucket_in_plan(plan, &self.bucket)
    }

    fn on_duplicate(&self) -> OnDuplicate {
        OnDuplicate::Replace
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<S3>().buckets.get(&self.bucket).is_some_and(|bucket| bucket.policy.is_some()))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        deploy.get::<S3>().set_policy(deploy.caller, &self.bucket, Ok(self.policy.clone())).await.map_err(without_code)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<S3>().delete_policy(deploy.caller, &self.bucket).await.map_err(without_code)
    }
}
