//! The calls that find, create and change secrets.

use std::sync::Arc;

use auth::{AuthRequest, Caller};
use base::{Arn, Denied, Name, Result, TagChange, checks::room};
use policy::Policy;

use crate::{
    SecretsManager,
    api::model::{Filter, errors},
    definitions::{Secret, SecretId, check_policy, passes},
};

const MAX_SECRETS: usize = 10_000;

impl SecretsManager {
    /// Looks a secret up for the server itself.
    pub(crate) fn find(&self, id: SecretId) -> Option<Arc<Secret>> {
        if Arn::parse(id.text).is_some_and(|arn| arn.account != self.account().id()) {
            return None;
        }
        id.candidates().into_iter().find_map(|(name, suffix)| {
            let secret = self.secrets.get(&name.key())?;
            (suffix.is_none_or(|suffix| suffix == secret.suffix) && !self.has_expired(&secret)).then_some(secret)
        })
    }

    /// Returns a secret if the caller may take `action` on it. Every call on a secret starts with this.
    pub(crate) fn secret(&self, caller: &Caller, action: &str, id: SecretId) -> Result<Arc<Secret>> {
        // An unsigned request names no region, and reaches all.
        let secret = self.find(id).filter(|it| it.name.region == id.region || caller.region().is_none());
        let arn = match &secret {
            Some(secret) => secret.arn(self.account()),
            None if id.text.starts_with("arn:") => id.text.into(),
            // A policy for any secret of this name lets the caller learn that there is none.
            None => Secret::arn_of(&Name::new(id.region, id.text), "??????", self.account()),
        };
        let request = AuthRequest::new(action, &arn).under(secret.as_ref().and_then(|it| it.policy.as_ref()));
        // The denial has the id as it was given, so that it doesn't tell whether the secret exists.
        caller.authorize_request(request).map_err(|denied| Denied { resource: id.text.into(), ..denied })?;
        secret.ok_or_else(Secret::not_found)
    }

    pub(crate) fn list_secrets(&self, caller: &Caller, region: &str, filters: &[Filter]) -> Result<Vec<Arc<Secret>>> {
        caller.authorize("secretsmanager:ListSecrets", &"*")?;
        let mut secrets = self.secrets.list(&Name::keys_in(Some(region)));
        secrets.retain(|secret| !self.has_expired(secret) && filters.iter().all(|filter| passes(secret, filter)));
        Ok(secrets)
    }

    /// Returns the secret's ARN, which is the first one's if the creation is a repeat.
    pub(crate) async fn create_secret(&self, caller: &Caller, new: Secret) -> Result<String> {
        let (key, arn) = (new.name.key(), new.arn(self.account()));
        caller.authorize("secretsmanager:CreateSecret", &arn)?;
        caller.authorize_tags(!new.tags.is_empty(), "secretsmanager:TagResource", &arn)?;
        let create = |row: &mut Option<Secret>| match row {
            Some(old) if !self.has_expired(old) => {
                // Whether a repeat succeeds tells whether it guessed the value, so the secret's policy has a say.
                let arn = old.arn(self.account());
                caller.check(AuthRequest::new("secretsmanager:CreateSecret", &arn).under(old.policy.as_ref()))?;
                old.check_repeated_creation(&new).map(|()| arn)
            }
            _ => {
                room(self.secrets.count(), MAX_SECRETS, "secrets")
                    .map_err(|error| errors::LIMIT_EXCEEDED_EXCEPTION.error(error.to_string()))?;
                *row = Some(new);
                Ok(arn)
            }
        };
        self.secrets.update(&key, create).await
    }

    /// Changes a secret that is not marked for deletion, and returns it as it is then.
    pub(crate) async fn edit(
        &self,
        caller: &Caller,
        action: &str,
        id: SecretId<'_>,
        edit: impl FnOnce(&mut Secret) -> Result<()>,
    ) -> Result<Secret> {
        let secret = self.secret(caller, action, id)?;
        self.change(&secret, |secret| secret.check_not_deleted().and_then(|()| edit(secret))).await
    }

    /// Changes the secret for which a call was authorized, and not another that has taken its name since.
    pub(super) async fn change(&self, found: &Secret, edit: impl FnOnce(&mut Secret) -> Result<()>) -> Result<Secret> {
        let change = |row: &mut Option<Secret>| {
            let secret = row.as_mut().filter(|it| it.suffix == found.suffix).ok_or_else(Secret::not_found)?;
            let before = secret.clone();
            edit(secret)?;
            if *secret != before {
                secret.changed = self.node.clock.now();
            }
            Ok(secret.clone())
        };
        self.secrets.update(&found.name.key(), change).await
    }

    pub(crate) async fn tag_secret(&self, caller: &Caller, id: SecretId<'_>, change: TagChange) -> Result<()> {
        let action = change.action("secretsmanager:TagResource", "secretsmanager:UntagResource");
        self.edit(caller, action, id, |secret| change.apply(&mut secret.tags)).await.map(drop)
    }

    pub(crate) async fn put_policy(
        &self,
        caller: &Caller,
        id: SecretId<'_>,
        policy: Policy,
        blocks_public: bool,
    ) -> Result<Secret> {
        let put = |secret: &mut Secret| {
            check_policy(&policy, blocks_public)?;
            secret.policy = Some(policy.of_generation(caller.policy_generation()));
            Ok(())
        };
        self.edit(caller, "secretsmanager:PutResourcePolicy", id, put).await
    }

    pub(crate) async fn delete_policy(&self, caller: &Caller, id: SecretId<'_>) -> Result<Secret> {
        let delete = |secret: &mut Secret| {
            secret.policy = None;
            Ok(())
        };
        self.edit(caller, "secretsmanager:DeleteResourcePolicy", id, delete).await
    }
}
