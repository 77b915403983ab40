//! Creating, listing and deleting buckets, and setting their lifecycle rules.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Result, Tags};

use crate::{
    Bucket, ListOptions, Rule, S3,
    definitions::{Settings, arn, notifications::Notifications, tags},
};

const MAX_BUCKETS: usize = 10_000;
const MAX_RULES: usize = 1000;

impl S3 {
    pub fn has_bucket(&self, name: &str) -> bool {
        self.buckets.get(name).is_some()
    }

    pub fn list_buckets(&self, caller: &Caller) -> Result<Vec<Arc<Bucket>>> {
        caller.authorize("s3:ListAllMyBuckets", &"*")?;
        Ok(self.buckets.list(""))
    }

    /// As on AWS, creating a bucket a second time is an error in every region but us-east-1.
    pub(crate) async fn create_bucket(
        &self,
        caller: &Caller,
        name: &str,
        region: &str,
        tags: Tags,
        settings: Settings,
    ) -> Result<()> {
        caller.authorize("s3:CreateBucket", &arn(name, None))?;
        caller.authorize_tags(!tags.is_empty(), "s3:TagResource", &arn(name, None))?;
        tags::check_for_bucket(&tags)?;
        let create = |row: &mut Option<Bucket>| match row {
            Some(old) if old.region == region && region == "us-east-1" => Ok(()),
            Some(_) => Err(Error::coded("BucketAlreadyOwnedByYou", "The bucket exists already, and you own it.")),
            None if self.buckets.count() >= MAX_BUCKETS => {
                Err(Error::coded("TooManyBuckets", format!("There can be {MAX_BUCKETS} buckets.")))
            }
            None if !base::is_region(region) => {
                Err(Error::coded("InvalidLocationConstraint", "That is not the name of a region."))
            }
            None => {
                *row = Some(Bucket {
                    name: name.into(),
                    id: cluster::new_id(),
                    region: region.into(),
                    created_at: self.node.clock.now(),
                    rules: Vec::new(),
                    tags,
                    policy: None,
                    notifications: Notifications::default(),
                    settings,
                });
                Ok(())
            }
        };
        self.buckets.update(name, create).await
    }

    /// Deletes an empty bucket, and its unfinished uploads with it.
    pub async fn delete_bucket(&self, caller: &Caller, name: &str) -> Result<()> {
        let bucket = self.bucket(caller, "s3:DeleteBucket", name, None)?;
        if !bucket.notifications.all.is_empty() {
            // The objects that have expired since the last cleanup still owe their events.
            self.expire_objects(&bucket).await?;
        }
        let _no_writes = self.bucket_deletion.write().await;
        let bucket = self.buckets.get(name).ok_or_else(Bucket::not_found)?;
        if !self.page(&bucket, &ListOptions { limit: 1, ..ListOptions::default() }).await?.objects.is_empty() {
            return Err(Error::coded("BucketNotEmpty", "The bucket you tried to delete is not empty"));
        }
        self.buckets.remove(name).await?;
        self.clean_up_now.notify_one();
        Ok(())
    }

    pub async fn set_lifecycle(&self, caller: &Caller, name: &str, rules: Vec<Rule>) -> Result<()> {
        let bucket = self.bucket(caller, "s3:PutLifecycleConfiguration", name, None)?;
        if rules.len() > MAX_RULES {
            return Err(Error::coded("InvalidRequest", format!("A bucket can have {MAX_RULES} rules.")));
        }
        rules.iter().try_for_each(Rule::check)?;
        // What has expired under the old rules must not come back under the new ones.
        self.expire_objects(&bucket).await?;
        let set = |bucket: &mut Bucket| {
            bucket.rules = rules;
            Ok(())
        };
        self.update(&bucket, set).await?;
        self.clean_up_now.notify_one();
        Ok(())
    }
}
