//! The operations that read stacks, and their resources and exports.

use std::collections::BTreeMap;

use base::{Error, Page, Result, page};
use service::Call;

use super::{
    Service,
    submission::{wire_parameters, wire_tags},
};
use crate::{
    api::model::*,
    calls::{ResourceStatus, View},
    definitions::{OnFailure, Status},
};

pub(super) const PAGE: usize = 100;
const LEFT_OUT: &str = "It is left out, and does not run here.";

/// Returns the stacks of the request's region, nested ones included.
fn all(service: &Service, call: &Call, operation: &str) -> Result<Vec<View>> {
    call.caller.authorize(&format!("cloudformation:{operation}"), &"*")?;
    let deleted =
        service.deleted.list("").into_iter().filter(|it| operation == "ListStacks" && it.name.region == call.region);
    let stacks = Vec::from_iter(service.stacks_in(Some(call.region)).chain(deleted));
    Ok(stacks.iter().flat_map(|stack| View::all_of(stack, call.services)).collect())
}

fn page_of(mut views: Vec<View>, token: Option<String>) -> Result<Page<View>> {
    views.sort_by(|a, b| a.listing.arn.cmp(&b.listing.arn));
    page(views.into_iter().map(|view| (view.listing.arn.clone(), view)), token.as_deref(), PAGE)
}

fn summary(view: &View) -> StackSummary {
    let View { stack, listing } = view;
    StackSummary {
        stack_id: Some(listing.arn.clone()),
        stack_name: listing.name.clone(),
        template_description: listing.description.clone(),
        creation_time: stack.created_at,
        last_updated_time: stack.updated_at,
        deletion_time: stack.deleted_at,
        stack_status: view.status().to_string(),
        stack_status_reason: stack.reason.clone().filter(|_| !view.is_nested()),
        parent_id: view.parent().map(|parent| parent.arn.clone()),
        root_id: view.parent().map(|_| stack.listings[0].arn.clone()),
    }
}

fn described(view: &View) -> Stack {
    let (summary, settings) = (summary(view), &view.stack.settings);
    let options = view.stack.operation.as_ref().map(|operation| &operation.options);
    let output = |it: &template::Output| Output {
        output_key: Some(it.name.clone()),
        output_value: Some(it.value.clone()),
        description: it.description.clone(),
        export_name: it.export.clone(),
    };
    Stack {
        stack_id: summary.stack_id,
        stack_name: summary.stack_name,
        description: summary.template_description,
        creation_time: summary.creation_time,
        last_updated_time: summary.last_updated_time,
        deletion_time: summary.deletion_time,
        stack_status: summary.stack_status,
        stack_status_reason: summary.stack_status_reason,
        parent_id: summary.parent_id,
        root_id: summary.root_id,
        change_set_id: options.and_then(|options| options.change_set_arn.clone()),
        disable_rollback: Some(options.is_some_and(|options| options.on_failure == OnFailure::DoNothing)),
        parameters: Some(wire_parameters(&view.listing.parameters)).filter(|all| !all.is_empty()),
        outputs: Some(Vec::from_iter(view.outputs().iter().map(output))).filter(|all| !all.is_empty()),
        notification_arns: Some(settings.notification_arns.clone()),
        capabilities: Some(settings.capabilities.clone()).filter(|all| !all.is_empty()),
        role_arn: settings.role_arn.clone(),
        tags: Some(wire_tags(&settings.tags)),
        enable_termination_protection: Some(view.stack.is_protected),
    }
}

pub async fn describe_stacks(
    service: &Service,
    call: &Call<'_>,
    input: DescribeStacksInput,
) -> Result<DescribeStacksOutput> {
    let mut views = match &input.stack_name {
        Some(name) => vec![service.view(&call.caller, "DescribeStacks", call.region, name)?],
        None => all(service, call, "DescribeStacks")?,
    };
    views.retain(|view| input.stack_name.is_some() || view.status() != Status::DeleteComplete);
    let Page { items, next_token } = page_of(views, input.next_token)?;
    Ok(DescribeStacksOutput { stacks: Some(items.iter().map(described).collect()), next_token })
}

pub async fn list_stacks(service: &Service, call: &Call<'_>, input: ListStacksInput) -> Result<ListStacksOutput> {
    let (mut views, wanted) = (all(service, call, "ListStacks")?, input.stack_status_filter.unwrap_or_default());
    views.retain(|view| wanted.is_empty() || wanted.contains(&view.status().to_string()));
    let Page { items, next_token } = page_of(views, input.next_token)?;
    Ok(ListStacksOutput { stack_summaries: Some(items.iter().map(summary).collect()), next_token })
}

fn resource(view: &View, it: ResourceStatus) -> StackResource {
    StackResource {
        stack_name: Some(view.listing.name.clone()),
        stack_id: Some(view.listing.arn.clone()),
        logical_resource_id: it.logical_id,
        physical_resource_id: it.physical_id,
        resource_type: it.kind,
        timestamp: it.changed_at,
        resource_status: it.status,
        resource_status_reason: it.is_left_out.then(|| LEFT_OUT.into()),
    }
}

fn resources(call: &Call, view: &View) -> Vec<StackResource> {
    view.resources(call.services).into_iter().map(|it| resource(view, it)).collect()
}

pub async fn describe_stack_resources(
    service: &Service,
    call: &Call<'_>,
    input: DescribeStackResourcesInput,
) -> Result<DescribeStackResourcesOutput> {
    let name = match (input.stack_name, input.physical_resource_id) {
        (Some(name), None) => name,
        (None, Some(id)) => {
            let stacks = Vec::from_iter(service.stacks_in(Some(call.region)));
            let mut listings = stacks.iter().flat_map(|stack| &stack.listings);
            let holder = listings.find(|listing| listing.resources.iter().any(|it| it.reference == id));
            holder.map_or(id, |listing| listing.arn.clone())
        }
        _ => return Err(Error::invalid("Either StackName or PhysicalResourceId must be specified.")),
    };
    let mut found = resources(call, &service.view(&call.caller, "DescribeStackResources", call.region, &name)?);
    found.retain(|it| input.logical_resource_id.as_ref().is_none_or(|wanted| *wanted == it.logical_resource_id));
    Ok(DescribeStackResourcesOutput { stack_resources: Some(found) })
}

pub async fn describe_stack_resource(
    service: &Service,
    call: &Call<'_>,
    DescribeStackResourceInput { stack_name, logical_resource_id }: DescribeStackResourceInput,
) -> Result<DescribeStackResourceOutput> {
    let view = service.view(&call.caller, "DescribeStackResource", call.region, &stack_name)?;
    let Some(it) = resources(call, &view).into_iter().find(|it| it.logical_resource_id == logical_resource_id) else {
        return Err(Error::NotFound(format!("Resource {logical_resource_id} does not exist for stack {stack_name}")));
    };
    let detail = StackResourceDetail {
        stack_name: it.stack_name,
        stack_id: it.stack_id,
        logical_resource_id,
        physical_resource_id: it.physical_resource_id,
        resource_type: it.resource_type,
        last_updated_timestamp: it.timestamp,
        resource_status: it.resource_status,
        resource_status_reason: it.resource_status_reason,
    };
    Ok(DescribeStackResourceOutput { stack_resource_detail: Some(detail) })
}

pub async fn list_stack_resources(
    service: &Service,
    call: &Call<'_>,
    input: ListStackResourcesInput,
) -> Result<ListStackResourcesOutput> {
    let mut all = resources(call, &service.view(&call.caller, "ListStackResources", call.region, &input.stack_name)?);
    all.sort_by(|a, b| a.logical_resource_id.cmp(&b.logical_resource_id));
    let keyed = all.into_iter().map(|it| (it.logical_resource_id.clone(), it));
    let Page { items, next_token } = page(keyed, input.next_token.as_deref(), PAGE)?;
    let summaries = items.into_iter().map(|it| StackResourceSummary {
        logical_resource_id: it.logical_resource_id,
        physical_resource_id: it.physical_resource_id,
        resource_type: it.resource_type,
        last_updated_timestamp: it.timestamp,
        resource_status: it.resource_status,
        resource_status_reason: it.resource_status_reason,
    });
    Ok(ListStackResourcesOutput { stack_resource_summaries: Some(summaries.collect()), next_token })
}

/// No stack has a policy, since none can be set.
pub async fn get_stack_policy(
    service: &Service,
    call: &Call<'_>,
    input: GetStackPolicyInput,
) -> Result<GetStackPolicyOutput> {
    service
        .view(&call.caller, "GetStackPolicy", call.region, &input.stack_name)
        .map(|_| GetStackPolicyOutput::default())
}

pub async fn list_exports(service: &Service, call: &Call<'_>, input: ListExportsInput) -> Result<ListExportsOutput> {
    let mut exports = BTreeMap::new();
    for view in all(service, call, "ListExports")? {
        for (output, name) in view.outputs().iter().filter_map(|output| Some((output, output.export.clone()?))) {
            let (exporting_stack_id, value) = (Some(view.listing.arn.clone()), Some(output.value.clone()));
            exports.insert(name.clone(), Export { exporting_stack_id, name: Some(name), value });
        }
    }
    let Page { items, next_token } = page(exports, input.next_token.as_deref(), PAGE)?;
    Ok(ListExportsOutput { exports: Some(items), next_token })
}

pub async fn list_imports(service: &Service, call: &Call<'_>, input: ListImportsInput) -> Result<ListImportsOutput> {
    call.caller.authorize("cloudformation:ListImports", &"*")?;
    let users = service.stacks_in(Some(call.region)).filter(|stack| stack.imported.contains(&input.export_name));
    let names = users.map(|stack| (stack.name.name.clone(), stack.name.name.clone()));
    match page(names, input.next_token.as_deref(), PAGE)? {
        Page { items, .. } if items.is_empty() => {
            Err(Error::invalid(format!("Export '{}' is not imported by any stack.", input.export_name)))
        }
        Page { items, next_token } => Ok(ListImportsOutput { imports: Some(items), next_token }),
    }
}
