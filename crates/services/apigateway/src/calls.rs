//! Reading and changing items. As on AWS, an action is an HTTP method, and its resource is a path.

use std::collections::BTreeSet;

use auth::{Caller, ServicePrincipal};
use base::{Error, Result};
use serde_json::Value;

use crate::{
    ApiGateway,
    definitions::{Item, Kind, Tree, root_of},
    routes::{self, Credentials, Stage},
};

const SERVICE: &str = "apigateway.amazonaws.com";
const SESSION: &str = "BackplaneAssumeRoleSession";
const ROLES: [&str; 5] =
    ["authorizerCredentials", "authorizerCredentialsArn", "cloudwatchRoleArn", "credentials", "credentialsArn"];

pub type Edit<'a> = Box<dyn FnOnce(&mut Tree) -> Result<Value> + Send + 'a>;

/// This says what a change does with an item that asks for something that yukue lacks.
#[derive(Clone, Copy, PartialEq)]
pub enum OnUnsupported {
    Refuse,
    /// The routes that need the item refuse their requests, and the rest of the API works.
    Store,
}

pub fn arn_of(region: &str, path: &str) -> String {
    format!("arn:aws:apigateway:{region}::{path}")
}

pub fn authorize(caller: &Caller, method: &str, region: &str, path: &str) -> Result<()> {
    Ok(caller.authorize(&format!("apigateway:{method}"), &arn_of(region, path))?)
}

fn principal(source_arn: String) -> ServicePrincipal {
    ServicePrincipal::new(SERVICE, source_arn)
}

impl ApiGateway {
    /// Returns the caller in whose name a stage calls a function or a service, unless that is the request's signer.
    pub(crate) fn caller_for(&self, stage: &Stage, credentials: &Credentials, source_arn: String) -> Option<Caller> {
        match credentials {
            Credentials::Service => Some(self.access.service(principal(source_arn))),
            Credentials::Role(role) => Some(self.access.acting_as(role, SESSION, principal(stage.api_arn.clone()))),
            Credentials::Signer => None,
        }
    }

    /// Returns the items of the API that a path leads into, or else all of the region's.
    pub(crate) fn tree(&self, region: &str, path: &str) -> Tree {
        let prefix = Some(root_of(path)).filter(|root| Kind::of(root).is_some_and(Kind::is_api));
        Tree::new(region, self.node.clock.now(), self.items.list(prefix.unwrap_or_default()))
    }

    /// Stores all that `edit` changes, or nothing. The caller has been authorized for the path.
    pub(crate) async fn change(
        &self,
        caller: &Caller,
        (region, path): (&str, &str),
        on_unsupported: OnUnsupported,
        edit: Edit<'_>,
    ) -> Result<Value> {
        let _alone = self.changing.lock().await;
        let before = self.tree(region, path);
        let mut after = before.clone();
        let result = edit(&mut after)?;
        let paths = BTreeSet::from_iter(before.items.keys().chain(after.items.keys()));
        let changed =
            Vec::from_iter(paths.into_iter().filter(|it| before.items.get(*it) != after.items.get(*it)).cloned());
        for new in changed.iter().filter_map(|path| after.items.get(path)) {
            match routes::check(new, self.account()) {
                Err(Error::Unsupported(_)) if on_unsupported == OnUnsupported::Store => {}
                checked => checked?,
            }
            self.authorize_grants(caller, before.items.get(&new.path).map(|old| &**old), new)?;
        }
        let write = |rows: &mut [Option<Item>]| {
            rows.iter_mut().zip(&changed).for_each(|(row, path)| *row = after.items.get(path).map(|it| (**it).clone()));
            Ok(result)
        };
        self.items.update_all(&changed, write).await
    }

    /// An item can give its API a role, or a log group to write to. The caller must be allowed to give those.
    fn authorize_grants(&self, caller: &Caller, old: Option<&Item>, new: &Item) -> Result<()> {
        for member in ROLES {
            if let Credentials::Role(role) = Credentials::of(new.text(member))
                && !caller.pass_role(&role, &principal(new.site_arn(self.account())))?
            {
                return Err(Error::invalid(format!("The role {role} must exist, and let {SERVICE} assume it.")));
            }
        }
        let log_group = |item: &Item| item.members["accessLogSettings"]["destinationArn"].as_str().map(String::from);
        if log_group(new).is_some() && log_group(new) != old.and_then(log_group) {
            caller.authorize("logs:CreateLogDelivery", &"*")?;
        }
        Ok(())
    }
}
