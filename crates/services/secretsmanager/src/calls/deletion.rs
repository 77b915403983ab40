//! The calls that delete and restore secrets, and the sweep of those whose recovery window has ended.

use std::{sync::Arc, time::Duration};

use auth::Caller;
use base::{Error, Result};
use service::resource::found;

use crate::{
    SecretsManager,
    definitions::{Secret, SecretId},
};

const DELETE: &str = "secretsmanager:DeleteSecret";

impl SecretsManager {
    pub(crate) async fn schedule_deletion(&self, caller: &Caller, id: SecretId<'_>, days: i64) -> Result<Secret> {
        self.edit(caller, DELETE, id, |secret| secret.schedule_deletion(days, self.node.clock.now())).await
    }

    /// Returns the secret that was there. As on AWS, a missing one is no error.
    pub(crate) async fn delete_at_once(&self, caller: &Caller, id: SecretId<'_>) -> Result<Option<Secret>> {
        let Some(secret) = found(self.secret(caller, DELETE, id))? else { return Ok(None) };
        let deleted = self.remove_if(&secret, |row| row.suffix == secret.suffix).await?;
        Ok(deleted.map(|mut secret| {
            secret.deletion = None;
            secret
        }))
    }

    pub(crate) async fn restore_secret(&self, caller: &Caller, id: SecretId<'_>) -> Result<Secret> {
        let secret = self.secret(caller, "secretsmanager:RestoreSecret", id)?;
        let restore = |secret: &mut Secret| {
            secret.deletion = None;
            Ok(())
        };
        self.change(&secret, restore).await
    }

    /// Such a secret counts as gone, though it is stored until the next sweep. Downtime is no part of the window, so a
    /// wrong clock deletes nothing.
    pub(super) fn has_expired(&self, secret: &Secret) -> bool {
        let clock = &self.node.clock;
        secret.deletion.is_some_and(|deletion| clock.after(deletion.asked, deletion.window()) <= clock.now())
    }

    pub(crate) async fn sweep_hourly(self: Arc<Self>) {
        let clock = &self.node.clock;
        loop {
            for secret in self.secrets.list("").into_iter().filter(|secret| self.has_expired(secret)) {
                if let Err(error) = self.remove_if(&secret, |row| self.has_expired(row)).await {
                    tracing::warn!("The deleted secret {} stays stored for another hour: {error}", secret.name.name);
                }
            }
            clock.sleep_until(Some(clock.steady() + Duration::from_hours(1))).await;
        }
    }

    async fn remove_if(&self, secret: &Secret, is_meant: impl FnOnce(&mut Secret) -> bool) -> Result<Option<Secret>> {
        self.secrets.update(&secret.name.key(), |row| Ok::<_, Error>(row.take_if(is_meant))).await
    }
}
