use base::{Name, Page, Result};
use service::Call;

use super::page;
use crate::{Logs, api::model::*, definitions};

fn described(it: &definitions::ResourcePolicy) -> ResourcePolicy {
    ResourcePolicy {
        policy_name: Some(it.name.name.clone()),
        policy_document: Some(it.policy.to_string()),
        last_updated_time: Some(it.modified_at.0 as i64),
        policy_scope: Some(PolicyScope::Account),
    }
}

pub async fn put_resource_policy(
    logs: &Logs,
    call: &Call<'_>,
    input: PutResourcePolicyRequest,
) -> Result<PutResourcePolicyResponse> {
    let name = Name::new(call.region, &input.policy_name.unwrap_or_default());
    let stored = logs.put_policy(&call.caller, &name, &input.policy_document.unwrap_or_default()).await?;
    Ok(PutResourcePolicyResponse { resource_policy: Some(described(&stored)) })
}

pub async fn delete_resource_policy(logs: &Logs, call: &Call<'_>, input: DeleteResourcePolicyRequest) -> Result<()> {
    logs.delete_policy(&call.caller, &Name::new(call.region, &input.policy_name.unwrap_or_default())).await
}

pub async fn describe_resource_policies(
    logs: &Logs,
    call: &Call<'_>,
    input: DescribeResourcePoliciesRequest,
) -> Result<DescribeResourcePoliciesResponse> {
    let all = logs.list_policies(&call.caller, call.region)?;
    let wanted = all.iter().filter(|_| input.policy_scope != Some(PolicyScope::Resource));
    let Page { items, next_token } =
        page(wanted.map(|it| (it.name.key(), described(it))), input.next_token, input.limit)?;
    Ok(DescribeResourcePoliciesResponse { resource_policies: Some(items), next_token })
}
