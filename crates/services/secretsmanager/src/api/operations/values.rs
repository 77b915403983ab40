//! The operations on values and their versions.

use aws_protocol::generated::Bytes;
use base::{Error, Result, Sensitive};
use service::Call;

use super::{id, page, unless_empty};
use crate::{
    Reading, SecretsManager,
    api::{ERRORS, model::*},
    definitions::{PasswordRules, Secret, Value, Version, sorted},
};

const DEFAULT_BATCH: i64 = 20;
const DEFAULT_PAGE: i64 = 100;

/// Returns `None` if the request has no value.
pub(super) fn new_version(
    manager: &SecretsManager,
    token: Option<String>,
    text: Option<Sensitive>,
    binary: Option<Sensitive<Bytes>>,
) -> Result<Option<Version>> {
    let value = match (text, binary) {
        (None, None) => return Ok(None),
        (Some(text), None) => Value::text(text)?,
        (None, Some(bytes)) => Value::binary(&bytes.0),
        _ => return Err(Error::invalid("You can't specify both a SecretString and a SecretBinary.")),
    };
    let id = token.unwrap_or_else(|| cluster::new_id().to_string());
    Ok(Some(Version { id, value, created: manager.node.clock.now() }))
}

fn reply(reading: Reading) -> GetSecretValueResponse {
    GetSecretValueResponse {
        secret_string: reading.text().ok().map(|text| Sensitive(text.into())),
        secret_binary: reading.value.bytes().map(|bytes| Sensitive(bytes.into())),
        arn: Some(reading.arn),
        name: Some(reading.name),
        version_id: Some(reading.version_id),
        version_stages: unless_empty(reading.stages),
        created_date: Some(reading.created),
    }
}

pub async fn get_secret_value(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: GetSecretValueRequest,
) -> Result<GetSecretValueResponse> {
    let (stage, version_id) = (input.version_stage.as_deref(), input.version_id.as_deref());
    manager.read(&call.caller, call.region, &input.secret_id, stage, version_id).map(reply)
}

pub async fn batch_get_secret_value(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: BatchGetSecretValueRequest,
) -> Result<BatchGetSecretValueResponse> {
    call.caller.authorize("secretsmanager:BatchGetSecretValue", &"*")?;
    let (ids, next_token) = match (input.secret_id_list, input.filters) {
        (Some(_), None) if input.max_results.is_some() => {
            return Err(Error::invalid("MaxResults can be used only with Filters."));
        }
        (Some(ids), None) => (ids, None),
        (None, Some(filters)) => {
            let mut secrets = manager.list_secrets(&call.caller, call.region, &filters)?;
            secrets.retain(|secret| secret.deletion.is_none());
            let page =
                page(sorted(secrets, None, None)?, input.next_token, input.max_results.unwrap_or(DEFAULT_BATCH))?;
            (page.items.iter().map(|secret| secret.name.name.clone()).collect(), page.next_token)
        }
        _ => return Err(Error::invalid("Either SecretIdList or Filters must be provided, but not both.")),
    };
    let (mut values, mut failures) = (Vec::new(), Vec::new());
    for id in ids {
        match manager.read(&call.caller, call.region, &id, None, None) {
            Ok(reading) => values.push(reply(reading)),
            Err(error) => {
                let message = Some(error.to_string());
                let error_code = Some(ERRORS.translate(&[], "GetSecretValue", error).shape.into());
                failures.push(APIErrorType { secret_id: Some(id), error_code, message });
            }
        }
    }
    Ok(BatchGetSecretValueResponse { secret_values: Some(values), next_token, errors: Some(failures) })
}

pub async fn put_secret_value(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: PutSecretValueRequest,
) -> Result<PutSecretValueResponse> {
    let version = new_version(manager, input.client_request_token, input.secret_string, input.secret_binary)?;
    let version_id = version.as_ref().map(|version| version.id.clone());
    let put = |secret: &mut Secret| match version {
        Some(version) => secret.add_version(version, input.version_stages),
        None => Err(errors::INVALID_REQUEST_EXCEPTION.error("You must provide either SecretString or SecretBinary.")),
    };
    let secret = manager.edit(&call.caller, "secretsmanager:PutSecretValue", id(call, &input.secret_id), put).await?;
    Ok(PutSecretValueResponse {
        arn: Some(secret.arn(manager.account())),
        version_stages: version_id.as_ref().and_then(|id| unless_empty(secret.stages_of(id))),
        name: Some(secret.name.name),
        version_id,
    })
}

pub async fn update_secret_version_stage(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: UpdateSecretVersionStageRequest,
) -> Result<UpdateSecretVersionStageResponse> {
    let (from, to) = (input.remove_from_version_id.as_deref(), input.move_to_version_id.as_deref());
    let action = "secretsmanager:UpdateSecretVersionStage";
    let update = |secret: &mut Secret| secret.move_stage(&input.version_stage, from, to);
    let secret = manager.edit(&call.caller, action, id(call, &input.secret_id), update).await?;
    Ok(UpdateSecretVersionStageResponse { arn: Some(secret.arn(manager.account())), name: Some(secret.name.name) })
}

pub async fn list_secret_version_ids(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: ListSecretVersionIdsRequest,
) -> Result<ListSecretVersionIdsResponse> {
    let secret = manager.secret(&call.caller, "secretsmanager:ListSecretVersionIds", id(call, &input.secret_id))?;
    let mut versions = Vec::from_iter(secret.versions.iter().map(|version| {
        let entry = SecretVersionsListEntry {
            version_id: Some(version.id.clone()),
            version_stages: unless_empty(secret.stages_of(&version.id)),
            created_date: Some(version.created),
        };
        (format!("{:020}{}", version.created.0, version.id), entry)
    }));
    versions.retain(|(_, entry)| entry.version_stages.is_some() || input.include_deprecated == Some(true));
    versions.sort_by(|(one, _), (other, _)| one.cmp(other));
    let page = page(versions, input.next_token, input.max_results.unwrap_or(DEFAULT_PAGE))?;
    Ok(ListSecretVersionIdsResponse {
        versions: Some(page.items),
        next_token: page.next_token,
        arn: Some(secret.arn(manager.account())),
        name: Some(secret.name.name.clone()),
    })
}

pub async fn get_random_password(
    _: &SecretsManager,
    call: &Call<'_>,
    input: GetRandomPasswordRequest,
) -> Result<GetRandomPasswordResponse> {
    call.caller.authorize("secretsmanager:GetRandomPassword", &"*")?;
    Ok(GetRandomPasswordResponse { random_password: Some(PasswordRules::from(input).generate()?) })
}
