//! The operations on a secret's own policy.

use base::Result;
use policy::{Kind, Policy};
use service::Call;

use super::id;
use crate::{SecretsManager, api::model::*};

pub async fn get_resource_policy(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: GetResourcePolicyRequest,
) -> Result<GetResourcePolicyResponse> {
    let secret = manager.secret(&call.caller, "secretsmanager:GetResourcePolicy", id(call, &input.secret_id))?;
    secret.check_not_deleted()?;
    Ok(GetResourcePolicyResponse {
        arn: Some(secret.arn(manager.account())),
        name: Some(secret.name.name.clone()),
        resource_policy: secret.policy.as_ref().map(|policy| call.caller.view_of(policy).to_string()),
        policy_name: input.policy_name,
    })
}

pub async fn put_resource_policy(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: PutResourcePolicyRequest,
) -> Result<PutResourcePolicyResponse> {
    let policy = Policy::parse(&input.resource_policy, Kind::Resource)
        .map_err(|why| errors::MALFORMED_POLICY_DOCUMENT_EXCEPTION.error(format!("{why}.")))?;
    let blocks_public = input.block_public_policy.unwrap_or_default();
    let secret = manager.put_policy(&call.caller, id(call, &input.secret_id), policy, blocks_public).await?;
    Ok(PutResourcePolicyResponse {
        arn: Some(secret.arn(manager.account())),
        name: Some(secret.name.name),
        policy_name: input.policy_name,
    })
}

pub async fn delete_resource_policy(
    manager: &SecretsManager,
    call: &Call<'_>,
    input: DeleteResourcePolicyRequest,
) -> Result<DeleteResourcePolicyResponse> {
    let secret = manager.delete_policy(&call.caller, id(call, &input.secret_id)).await?;
    Ok(DeleteResourcePolicyResponse {
        arn: Some(secret.arn(manager.account())),
        name: Some(secret.name.name),
        policy_name: input.policy_name,
    })
}
