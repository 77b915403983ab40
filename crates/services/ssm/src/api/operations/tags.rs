//! The operations on tags. Of all that Systems Manager can tag, there are only parameters.

use base::{Result, TagChange};
use service::Call;

use crate::{ParameterStore, api::model::*, definitions::ParameterName};

fn name_in(store: &ParameterStore, call: &Call, kind: ResourceTypeForTagging, id: &str) -> Result<ParameterName> {
    match kind {
        ResourceTypeForTagging::Parameter => store.name_in(&call.caller, call.region, id),
        other => Err(errors::INVALID_RESOURCE_TYPE.error(format!("yukue has no resources of the type {other}."))),
    }
}

pub async fn add_tags_to_resource(
    store: &ParameterStore,
    call: &Call<'_>,
    input: AddTagsToResourceRequest,
) -> Result<()> {
    let name = name_in(store, call, input.resource_type, &input.resource_id)?;
    let tags = input.tags.into_iter().map(|tag| (tag.key, tag.value).into());
    store.tag_parameter(&call.caller, &name, TagChange::Add(tags.collect())).await
}

pub async fn remove_tags_from_resource(
    store: &ParameterStore,
    call: &Call<'_>,
    input: RemoveTagsFromResourceRequest,
) -> Result<()> {
    let name = name_in(store, call, input.resource_type, &input.resource_id)?;
    store.tag_parameter(&call.caller, &name, TagChange::Remove(input.tag_keys)).await
}

pub async fn list_tags_for_resource(
    store: &ParameterStore,
    call: &Call<'_>,
    input: ListTagsForResourceRequest,
) -> Result<ListTagsForResourceResult> {
    let name = name_in(store, call, input.resource_type, &input.resource_id)?;
    let tags = store.parameter(&call.caller, "ssm:ListTagsForResource", &name)?.tags.clone();
    Ok(ListTagsForResourceResult { tag_list: Some(tags.into_iter().map(|(key, value)| Tag { key, value }).collect()) })
}
