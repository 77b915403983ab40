//! Buckets, their policies and their notifications in templates.

mod bucket;
mod bucket_policy;
mod lifecycle;
mod notifications;
mod settings;

use base::{Error, Result};
use service::resource::{Kind, Phase, PhysicalId, PlannedState, Resources};

use crate::S3;

pub use {bucket::Bucket, bucket_policy::BucketPolicy, notifications::BucketNotifications};

pub const RESOURCES: Resources = Resources {
    types: &[("AWS::S3::Bucket", bucket::build), ("AWS::S3::BucketPolicy", bucket_policy::build)],
    kinds: &[
        Kind::of::<Bucket>("Bucket", Phase::Storage),
        Kind::of::<BucketPolicy>("BucketPolicy", Phase::ResourcePolicies),
        Kind::of::<BucketNotifications>("BucketNotifications", Phase::Consumers),
    ],
};

fn bucket_id(name: &str) -> PhysicalId {
    PhysicalId::new("", format!("bucket {name}"))
}

fn check_bucket_in_plan(plan: &PlannedState<'_>, name: &str) -> Result<()> {
    let id = bucket_id(name);
    match plan.planned(&id)?.is_some() || plan.deploy.get::<S3>().has_bucket(name) {
        true => Ok(()),
        false => Err(Error::invalid(format!("The {id} is neither in the template nor on the server."))),
    }
}

/// CloudFormation's clients don't know S3's codes, so for them a refusal is an invalid request.
fn without_code(error: Error) -> Error {
    match error {
        Error::Coded { message, .. } => Error::Invalid(message),
        Error::Hinted { error, hint } => without_code(*error).with_hint(hint),
        other => other,
    }
}
