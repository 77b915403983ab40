//! Changing a bucket's tags, policy and stored settings.

use auth::Caller;
use base::{Error, Result, TagChange, Tags};
use policy::Policy;
use serde_json::Value;

use crate::{
    Bucket, S3,
    definitions::{Setting, bucket_policy, tags},
};

impl S3 {
    /// Changes a bucket, unless it has been deleted since it was looked up.
    pub(crate) async fn update(&self, bucket: &Bucket, change: impl FnOnce(&mut Bucket) -> Result<()>) -> Result<()> {
        let change = |row: &mut Option<Bucket>| {
            change(row.as_mut().filter(|current| current.id == bucket.id).ok_or_else(Bucket::not_found)?)
        };
        self.buckets.update(&bucket.name, change).await
    }

    pub(crate) async fn set_bucket_tags(&self, caller: &Caller, name: &str, new: Tags) -> Result<()> {
        let bucket = self.bucket(caller, "s3:PutBucketTagging", name, None)?;
        self.update(&bucket, |bucket| tags::check_for_bucket(&new).map(|()| bucket.tags = new)).await
    }

    pub(crate) async fn change_bucket_tags(&self, caller: &Caller, name: &str, change: TagChange) -> Result<()> {
        let bucket = self.bucket(caller, change.action("s3:TagResource", "s3:UntagResource"), name, None)?;
        let apply = |bucket: &mut Bucket| {
            match change {
                TagChange::Add(added) => bucket.tags.extend(added.into_iter().map(<(String, String)>::from)),
                removal => removal.apply(&mut bucket.tags)?,
            }
            tags::check_for_bucket(&bucket.tags)
        };
        self.update(&bucket, apply).await
    }

    pub(crate) fn policy(&self, caller: &Caller, action: &str, name: &str) -> Result<Policy> {
        let bucket = self.bucket(caller, action, name, None)?;
        Ok(caller.view_of(bucket.policy.as_ref().ok_or_else(bucket_policy::not_found)?))
    }

    /// `policy` has the error of one that could not be read, which only a caller with the permission is told.
    pub(crate) async fn set_policy(&self, caller: &Caller, name: &str, policy: Result<Policy>) -> Result<()> {
        let bucket = self.bucket(caller, "s3:PutBucketPolicy", name, None)?;
        let policy = policy?.of_generation(caller.policy_generation());
        self.update(&bucket, |bucket| bucket_policy::check(&policy, name).map(|()| bucket.policy = Some(policy))).await
    }

    pub(crate) async fn delete_policy(&self, caller: &Caller, name: &str) -> Result<()> {
        let bucket = self.bucket(caller, "s3:DeleteBucketPolicy", name, None)?;
        let delete = |bucket: &mut Bucket| {
            bucket.policy = None;
            Ok(())
        };
        self.update(&bucket, delete).await
    }

    pub(crate) fn setting(&self, caller: &Caller, name: &str, setting: Setting) -> Result<Value> {
        self.bucket(caller, setting.actions().0, name, None)?.settings.get(setting)
    }

    /// Null deletes the setting.
    pub(crate) async fn set_setting(&self, caller: &Caller, name: &str, setting: Setting, value: Value) -> Result<()> {
        // Only a website has an action of its own for that.
        let deletes_website = setting == Setting::Website && value.is_null();
        let action = if deletes_website { "s3:DeleteBucketWebsite" } else { setting.actions().1 };
        let bucket = self.bucket(caller, action, name, None)?;
        if setting.promises_versions(&value) && !caller.is_on_dev_server() {
            let why =
                "yukue keeps no versions of an object, so versioning cannot be Enabled. Under --dev it is only stored.";
            return Err(Error::coded("NotImplemented", why));
        }
        self.update(&bucket, |bucket| bucket.settings.set(setting, value)).await
    }
}
