//! `AWS::S3::Bucket`.

use async_trait::async_trait;
use base::{Account, Result, Tags};
use serde::{Deserialize, Serialize};
use service::resource::{self, Built, Deploy, PhysicalId, Resource, StackBuilder, return_values};
use template::{Properties, ReturnValues};

use super::{bucket_id, lifecycle, notifications, settings, without_code};
use crate::{
    ListOptions, Precondition, Rule, S3,
    definitions::{Settings, arn, event::Requester, tags},
};

/// CDK gives this tag to a bucket that its own handler empties before the bucket is removed.
const AUTO_DELETE_TAG: &str = "aws-cdk:auto-delete-objects";
const KEYS_PER_PAGE: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    name: String,
    rules: Vec<Rule>,
    #[serde(default)]
    tags: Tags,
    #[serde(default)]
    settings: Settings,
}

pub fn build(stack: &StackBuilder, properties: &Properties) -> Built {
    const LIFECYCLE: &str = "LifecycleConfiguration";
    let is_named = properties.get::<String>("BucketName")?.is_some();
    let name = stack.global_name(properties, "BucketName", 63)?;
    let name = if is_named { name } else { name.to_ascii_lowercase().replace('_', "-") };
    let mut rules = Vec::new();
    for (number, rule) in template::as_list(&properties.value(LIFECYCLE)?["Rules"]).iter().enumerate() {
        let rule = lifecycle::rule(number, rule).map_err(|error| properties.diagnostic_on(LIFECYCLE, error))?;
        if rule.is_none() {
            let text = "A lifecycle rule is left out, as yukue's only expire by prefix.";
            properties.note(properties.diagnostic_on(LIFECYCLE, text));
        }
        rules.extend(rule);
    }
    let settings = settings::read(stack, properties)?;
    // A bucket has dozens of properties, and none of the others means anything here.
    let names = properties.resource.properties.keys().map(String::as_str);
    let others = names.filter(|name| {
        !["BucketName", LIFECYCLE, notifications::PROPERTY, "Tags"].contains(name) && !settings::is_read(name)
    });
    properties.ignore(&Vec::from_iter(others).join(" "));
    let return_values = return_values_of(&name, stack.region());
    let notifications = notifications::read(stack, properties, &name)?;
    stack.add(properties, Bucket { name, rules, tags: resource::tags(properties)?, settings })?;
    notifications.map_or(Ok(()), |notifications| stack.add(properties, notifications))?;
    Ok(Ok(return_values))
}

/// The domain names have AWS's forms under `localhost`, so that nothing which uses one dials AWS.
fn return_values_of(name: &str, region: &str) -> ReturnValues {
    let (arn, domain) = (arn(name, None), format!("{name}.s3.localhost"));
    let attributes = [
        ("Arn", &*arn),
        ("DomainName", &domain),
        ("RegionalDomainName", &format!("{name}.s3.{region}.localhost")),
        ("DualStackDomainName", &format!("{name}.s3.dualstack.{region}.localhost")),
        ("WebsiteURL", &format!("http://{name}.s3-website-{region}.localhost")),
    ];
    let known = return_values(name, attributes);
    ReturnValues { placeholders: Some([arn, domain]), ..known }
}

impl Bucket {
    /// Only what differs is set, so a deploy takes no permissions but those of its changes.
    async fn create_or_update(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let (s3, caller, name) = (deploy.get::<S3>(), deploy.caller, &self.name);
        if !exists {
            s3.create_bucket(caller, name, &deploy.stack.region, Tags::new(), Settings::default()).await?;
        }
        let old = s3.bucket(&deploy.server, "s3:ListBucket", name, None)?;
        if old.rules != self.rules {
            s3.set_lifecycle(caller, name, self.rules.clone()).await?;
        }
        if old.tags != self.tags {
            s3.set_bucket_tags(caller, name, self.tags.clone()).await?;
        }
        for (setting, value) in old.settings.changes_to(&self.settings) {
            // The stack may have been stored under `--dev`.
            if caller.is_on_dev_server() || !setting.promises_versions(&value) {
                s3.set_setting(caller, name, setting, value).await?;
            }
        }
        Ok(())
    }

    async fn keys_after(&self, deploy: &Deploy<'_>, after: &str) -> Result<Vec<String>> {
        let options = ListOptions { after, limit: KEYS_PER_PAGE, ..ListOptions::default() };
        let page = deploy.get::<S3>().list_objects(&deploy.server, &self.name, &options).await;
        Ok(page.map_err(without_code)?.objects.into_iter().map(|object| object.key).collect())
    }
}

#[async_trait]
impl Resource for Bucket {
    fn physical_id(&self) -> PhysicalId {
        bucket_id(&self.name)
    }

    fn check(&self, _: &Account) -> Result<()> {
        let rules = self.rules.iter().try_for_each(Rule::check);
        crate::Bucket::check_name(&self.name).and(rules).and(tags::check_for_bucket(&self.tags)).map_err(without_code)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<S3>().has_bucket(&self.name))
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        self.create_or_update(deploy, exists).await.map_err(without_code)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        while let keys @ [_, ..] = &self.keys_after(deploy, "").await?[..]
            && deploy.drops_messages
        {
            for key in keys {
                deploy
                    .get::<S3>()
                    .delete_object(Requester::of(deploy.caller), &self.name, key, Precondition::None)
                    .await
                    .map_err(without_code)?;
            }
        }
        deploy.get::<S3>().delete_bucket(deploy.caller, &self.name).await.map_err(without_code)
    }

    /// Objects count as messages, since they may be the bodies of some.
    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        if self.tags.get(AUTO_DELETE_TAG).is_some_and(|value| value == "true") {
            return Ok(0);
        }
        let mut count = 0;
        let mut last = String::new();
        while let [keys @ .., end] = &self.keys_after(deploy, &last).await?[..] {
            count += keys.len() + 1;
            last.clone_from(end);
        }
        Ok(count)
    }

    fn unit(&self) -> &'static str {
        "object"
    }
}
