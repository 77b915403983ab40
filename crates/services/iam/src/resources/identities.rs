//! What roles and users in templates have in common.

use auth::identities::Kind;
use base::{Result, Tags};
use service::resource::{Deploy, PhysicalId, StackBuilder, ignore_if_on};
use template::Properties;

use crate::{Iam, api::model::Tag};

pub fn physical_id(kind: Kind, name: &str) -> PhysicalId {
    PhysicalId::new("", format!("{} {name}", kind.word()))
}

pub fn check_boundary(stack: &StackBuilder, it: &Properties, kind: Kind) -> template::Result<()> {
    const BOUNDARY: &str = "PermissionsBoundary";
    let is_closed = stack.services.is_some_and(|services| !services.access.is_dev());
    if is_closed && !it.or_default::<String>(BOUNDARY)?.is_empty() {
        let word = kind.word();
        return Err(it.diagnostic_on(
            BOUNDARY,
            format!("yukue has no {BOUNDARY}, and the {word} would get too much without it. Only --dev leaves it out."),
        ));
    }
    ignore_if_on(it, BOUNDARY);
    Ok(())
}

pub fn tag_list(tags: &Tags) -> Vec<Tag> {
    tags.clone().into_iter().map(|(key, value)| Tag { key, value }).collect()
}

/// The role or user also loses the policies that it has been given outside the stack.
pub async fn remove(deploy: &Deploy<'_>, kind: Kind, name: &str) -> Result<()> {
    let iam = deploy.get::<Iam>();
    for policy in iam.identity(&deploy.server, "Get{}", kind, name)?.inline.keys() {
        iam.delete_inline(deploy.caller, kind, name, policy).await?;
    }
    for policy in iam.attached(&deploy.server, kind, name)? {
        iam.detach(deploy.caller, kind, name, &policy.arn(deploy.account())).await?;
    }
    iam.delete(deploy.caller, kind, name).await
}
