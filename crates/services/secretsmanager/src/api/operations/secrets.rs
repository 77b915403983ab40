//! The operations that create, describe, list and delete secrets.

use std::collections::BTreeMap;

use base::{Error, Name, Result, TagChange};
use service::Call;

use super::{id, page, unless_empty, values::new_version};
use crate::{
    SecretsManager,
    api::model::*,
    definitions::{Secret, random_suffix, sorted},
};

const DEFAULT_RECOVERY_DAYS: i64 = 30;
const DEFAULT_PAGE: i64 = 100;

fn added(tags: Vec<Tag>) -> TagChange {
    TagChange::Add(tags.into_iter().map(|tag| (tag.key, tag.value.unwrap_or_default()).into()).collect())
}

pub async fn create_secret(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: CreateSecretRequest,
) -> Result<CreateSecretResponse> {
    let now = manager.node.clock.now();
    let mut secret = Secret::new(Name::new(call.region, &input.name), random_suffix(), now)?;
    secret.describe(input.description, input.kms_key_id);
    added(input.tags.unwrap_or_default()).apply(&mut secret.tags)?;
    let version = new_version(manager, input.client_request_token, input.secret_string, input.secret_binary)?;
    let version_id = version.as_ref().map(|version| version.id.clone());
    if let Some(version) = version {
        secret.add_version(version, None)?;
    }
    let arn = manager.create_secret(&call.caller, secret).await?;
    Ok(CreateSecretResponse { arn: Some(arn), name: Some(input.name), version_id })
}

pub async fn update_secret(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: UpdateSecretRequest,
) -> Result<UpdateSecretResponse> {
    let version = new_version(manager, input.client_request_token, input.secret_string, input.secret_binary)?;
    let version_id = version.as_ref().map(|version| version.id.clone());
    let update = |secret: &mut Secret| {
        secret.describe(input.description, input.kms_key_id);
        version.map_or(Ok(()), |version| secret.add_version(version, None))
    };
    let secret = manager.edit(&call.caller, "secretsmanager:UpdateSecret", id(call, &input.secret_id), update).await?;
    Ok(UpdateSecretResponse { arn: Some(secret.arn(manager.account())), name: Some(secret.name.name), version_id })
}

fn entry(manager: &SecretsManager, secret: &Secret) -> SecretListEntry {
    let stages = secret.stages.values().map(|version| (version.clone(), secret.stages_of(version)));
    let tags = secret.tags.clone().into_iter().map(|(key, value)| Tag { key, value: Some(value) });
    SecretListEntry {
        arn: Some(secret.arn(manager.account())),
        name: Some(secret.name.name.clone()),
        description: secret.description.clone(),
        kms_key_id: secret.kms_key_id.clone(),
        last_changed_date: Some(secret.changed),
        deleted_date: secret.deletion.map(|deletion| deletion.asked),
        tags: unless_empty(tags.collect()),
        secret_versions_to_stages: Some(BTreeMap::from_iter(stages)).filter(|stages| !stages.is_empty()),
        created_date: Some(secret.created),
    }
}

pub async fn describe_secret(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: DescribeSecretRequest,
) -> Result<DescribeSecretResponse> {
    let secret = manager.secret(&call.caller, "secretsmanager:DescribeSecret", id(call, &input.secret_id))?;
    let entry = entry(manager, &secret);
    Ok(DescribeSecretResponse {
        arn: entry.arn,
        name: entry.name,
        description: entry.description,
        kms_key_id: entry.kms_key_id,
        last_changed_date: entry.last_changed_date,
        deleted_date: entry.deleted_date,
        tags: entry.tags,
        version_ids_to_stages: entry.secret_versions_to_stages,
        created_date: entry.created_date,
    })
}

pub async fn list_secrets(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: ListSecretsRequest,
) -> Result<ListSecretsResponse> {
    let mut secrets = manager.list_secrets(&call.caller, call.region, &input.filters.unwrap_or_default())?;
    secrets.retain(|secret| secret.deletion.is_none() || input.include_planned_deletion == Some(true));
    let secrets = sorted(secrets, input.sort_by, input.sort_order)?;
    let page = page(secrets, input.next_token, input.max_results.unwrap_or(DEFAULT_PAGE))?;
    let entries = page.items.iter().map(|secret| entry(manager, secret));
    Ok(ListSecretsResponse { secret_list: Some(entries.collect()), next_token: page.next_token })
}

pub async fn delete_secret(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: DeleteSecretRequest,
) -> Result<DeleteSecretResponse> {
    let id = id(call, &input.secret_id);
    let secret = match (input.force_delete_without_recovery, input.recovery_window_in_days) {
        (Some(true), Some(_)) => {
            return Err(Error::invalid("You can't use ForceDeleteWithoutRecovery together with RecoveryWindowInDays."));
        }
        (Some(true), None) => manager.delete_at_once(&call.caller, id).await?,
        (_, days) => Some(manager.schedule_deletion(&call.caller, id, days.unwrap_or(DEFAULT_RECOVERY_DAYS)).await?),
    };
    let scheduled = secret.as_ref().and_then(|secret| secret.deletion);
    Ok(DeleteSecretResponse {
        arn: secret.as_ref().map(|secret| secret.arn(manager.account())),
        name: Some(secret.map_or(input.secret_id, |secret| secret.name.name)),
        deletion_date: Some(scheduled.map_or_else(|| manager.node.clock.now(), |it| it.asked + it.window())),
    })
}

pub async fn restore_secret(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: RestoreSecretRequest,
) -> Result<RestoreSecretResponse> {
    let secret = manager.restore_secret(&call.caller, id(call, &input.secret_id)).await?;
    Ok(RestoreSecretResponse { arn: Some(secret.arn(manager.account())), name: Some(secret.name.name) })
}

pub async fn tag_resource(manager: &SecretsManager, call: &Call<'_>, input: TagResourceRequest) -> Result<()> {
    manager.tag_secret(&call.caller, id(call, &input.secret_id), added(input.tags)).await
}

pub async fn untag_resource(manager: &SecretsManager, call: &Call<'_>, input: UntagResourceRequest) -> Result<()> {
    manager.tag_secret(&call.caller, id(call, &input.secret_id), TagChange::Remove(input.tag_keys)).await
}
