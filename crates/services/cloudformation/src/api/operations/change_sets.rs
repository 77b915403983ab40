//! The operations on change sets. One is planned within its request, and again when it is executed.

use std::sync::Arc;

use base::{Error, Name, Result, name_of};
use service::Call;

use super::{
    Service,
    stacks::{lock_in, options, repeated},
    submission::{lock, no_stack, submission, wire_parameters, wire_tags},
};
use crate::{
    CloudFormation, Source,
    api::model::{self, *},
    calls::shown_id,
    definitions::{self, Action, ChangeSet, ExecutionStatus, OnFailure, Options, Status},
    plan::Request,
    workers::stack_event,
};

const MAX_PER_STACK: usize = 1000;
/// Deploy tools compare the reason to this text of AWS's.
const NO_CHANGES: &str =
    "The submitted information didn't contain changes. Submit different information to create a change set.";

/// Authorizes an operation on a change set's stack, and returns the change set.
pub(super) fn find(
    service: &Service,
    call: &Call,
    operation: &str,
    name: &str,
    stack: Option<&str>,
) -> Result<Arc<ChangeSet>> {
    let account = &service.services.node.account;
    let found = match stack.filter(|_| !name.starts_with("arn:")) {
        Some(stack) => {
            let view = service.view(&call.caller, operation, call.region, stack);
            let view = view.map_err(|error| if let Error::NotFound(_) = error { no_stack(stack) } else { error })?;
            service.change_sets.get(&ChangeSet::key_of(&Name::new(call.region, &view.listing.name), name))
        }
        None if name.starts_with("arn:") => {
            let in_region = service.change_sets.list(&Name::keys_in(Some(call.region)));
            let found = in_region.into_iter().find(|it| name.ends_with(&it.id.to_string()) && it.arn(account) == name);
            let named = || CloudFormation::name_in(call.region, stack.unwrap_or("*"));
            service.authorize(&call.caller, operation, &found.as_ref().map_or_else(named, |it| it.stack.clone()))?;
            found
        }
        None => return Err(Error::invalid("StackName must be specified if ChangeSetName is not specified as an ARN.")),
    };
    found.ok_or_else(|| errors::CHANGE_SET_NOT_FOUND_EXCEPTION.error(format!("ChangeSet [{name}] does not exist")))
}

pub async fn create_change_set(
    service: &Service,
    call: &Call<'_>,
    input: CreateChangeSetInput,
) -> Result<CreateChangeSetOutput> {
    let (account, name) = (&service.services.node.account, &input.stack_name);
    let (_lock, mut stack) = match input.change_set_type {
        Some(ChangeSetType::Import) => {
            return Err(Error::invalid("yukue does not support importing resources into a stack."));
        }
        Some(ChangeSetType::Create) => lock(service, call, "CreateChangeSet", name).await?,
        _ => lock_in(service, call, "CreateChangeSet", name, Status::can_be_updated).await?,
    };
    if input.change_set_type == Some(ChangeSetType::Create)
        && stack.exists()
        && stack.status() != Status::ReviewInProgress
    {
        let set = &input.change_set_name;
        return Err(Error::invalid(format!(
            "Stack [{name}] already exists and cannot be created again with the changeSet [{set}]."
        )));
    }
    let output =
        |it: &ChangeSet| CreateChangeSetOutput { id: Some(it.arn(account)), stack_id: Some(it.stack_arn.clone()) };
    match service.change_sets.get(&ChangeSet::key_of(&stack.name, &input.change_set_name)) {
        Some(old) if old.client_token.is_some() && old.client_token == input.client_token => return Ok(output(&old)),
        Some(old) => {
            return Err(errors::ALREADY_EXISTS_EXCEPTION.error(format!("ChangeSet {} already exists", old.name)));
        }
        None => {}
    }
    base::checks::room(
        service.change_sets.list(&ChangeSet::key_of(&stack.name, "")).len(),
        MAX_PER_STACK,
        "change sets of a stack",
    )?;
    service.check_room_for(&stack)?;

    let (source, settings) = submission!(input, input.use_previous_template).read(service, call, &stack).await?;
    let options = &options(None, None, None)?;
    let plan = service
        .plan(&stack, Request { caller: &call.caller, source: Some(&source), settings: &settings, options })
        .await;
    let (plan, failure) = match plan {
        Ok(plan) if plan.changes_anything(&stack, &settings) => (Some(plan), None),
        Ok(_) => (None, Some(NO_CHANGES.into())),
        Err(failure) if matches!(failure.error, Error::Unavailable(_)) => return Err(failure.error),
        Err(failure) => (None, Some(failure.error.to_string())),
    };
    let change_set = ChangeSet {
        stack: stack.name.clone(),
        stack_arn: stack.arn(account),
        name: input.change_set_name,
        id: cluster::new_id(),
        created_at: stack.next_event_at(service.services.node.clock.now()),
        description: input.description,
        client_token: input.client_token,
        source: service.save_file(&stack.name, plan.as_ref().map_or(&source, |plan| &plan.design.source)).await?,
        settings,
        on_failure: input.on_stack_failure.map(|wanted| match wanted {
            OnStackFailure::DoNothing => OnFailure::DoNothing,
            OnStackFailure::Rollback => OnFailure::RollBack,
            OnStackFailure::Delete => OnFailure::Delete,
        }),
        parameters: plan.as_ref().map(|plan| plan.design.listings[0].parameters.clone()).unwrap_or_default(),
        changes: plan.into_iter().flat_map(|plan| plan.changes).filter(|it| !it.logical_id.contains('/')).collect(),
        failure,
        after_operation: stack.operation.as_ref().map_or(0, |last| last.number),
    };
    if !stack.exists() {
        stack.set_status(Status::ReviewInProgress, Some("User Initiated".into()));
        let event = stack_event(&service.services, &stack);
        stack.last_event_at = event.at;
        service.save_events(&stack, 0, &[event]).await?;
        service.save(&stack).await?;
    }
    service.change_sets.replace(&change_set.key(), Some(change_set.clone())).await?;
    Ok(output(&change_set))
}

pub async fn execute_change_set(service: &Service, call: &Call<'_>, input: ExecuteChangeSetInput) -> Result<()> {
    let change_set = find(service, call, "ExecuteChangeSet", &input.change_set_name, input.stack_name.as_deref())?;
    if repeated(service, call, "ExecuteChangeSet", &change_set.stack_arn, &input.client_request_token).is_some() {
        return Ok(());
    }
    let (account, arn) = (&service.services.node.account, change_set.arn(&service.services.node.account));
    let check = |stack: &definitions::StackInfo| match change_set.execution_status(stack, account) {
        ExecutionStatus::Available => Ok(()),
        other => Err(errors::INVALID_CHANGE_SET_STATUS_EXCEPTION.error(format!(
            "ChangeSet [{arn}] cannot be executed in its current execution status of [{}]",
            name_of(other)
        ))),
    };
    service.find(call.region, &change_set.stack_arn).iter().try_for_each(|view| check(&view.stack))?;
    let (lock, stack) = lock_in(service, call, "ExecuteChangeSet", &change_set.stack_arn, |_| true).await?;
    check(&stack)?;
    let source: Source = service.load_file(&stack.name, &change_set.source).await?;
    let options = options(input.client_request_token, input.disable_rollback, change_set.on_failure)?;
    let reviewed_values =
        change_set.parameters.iter().filter_map(|it| Some((it.shown().into(), it.resolved.clone()?))).collect();
    let options = &Options { change_set_arn: Some(arn.clone()), reviewed_values, ..options };
    let request = Request { caller: &call.caller, source: Some(&source), settings: &change_set.settings, options };
    let plan = service.plan(&stack, request).await.ok();
    service.start_deploy((lock, stack), request, plan).await.map(drop)
}

/// As on AWS, a change set that doesn't exist counts as deleted.
pub async fn delete_change_set(service: &Service, call: &Call<'_>, input: DeleteChangeSetInput) -> Result<()> {
    let change_set = match find(service, call, "DeleteChangeSet", &input.change_set_name, input.stack_name.as_deref()) {
        Err(Error::Coded { .. }) => return Ok(()),
        found => found?,
    };
    if summary(service, &change_set).execution_status == Some(name_of(ExecutionStatus::ExecuteInProgress)) {
        return Err(errors::INVALID_CHANGE_SET_STATUS_EXCEPTION
            .error("Cannot delete ChangeSet in execution status EXECUTE_IN_PROGRESS"));
    }
    service.change_sets.remove(&change_set.key()).await?;
    Ok(())
}

fn summary(service: &Service, it: &ChangeSet) -> ChangeSetSummary {
    let (account, stack) = (&service.services.node.account, service.stacks.get(&it.stack.key()));
    ChangeSetSummary {
        stack_id: Some(it.stack_arn.clone()),
        stack_name: Some(it.stack.name.clone()),
        change_set_id: Some(it.arn(account)),
        change_set_name: Some(it.name.clone()),
        execution_status: Some(name_of(
            stack.map_or(ExecutionStatus::Obsolete, |stack| it.execution_status(&stack, account)),
        )),
        status: Some(if it.failure.is_some() { "FAILED" } else { "CREATE_COMPLETE" }.into()),
        status_reason: it.failure.clone(),
        creation_time: Some(it.created_at),
        description: it.description.clone(),
    }
}

pub async fn list_change_sets(
    service: &Service,
    call: &Call<'_>,
    input: ListChangeSetsInput,
) -> Result<ListChangeSetsOutput> {
    let view = service.view(&call.caller, "ListChangeSets", call.region, &input.stack_name)?;
    let all = service.change_sets.list(&ChangeSet::key_of(&Name::new(call.region, &view.listing.name), ""));
    let page =
        base::page(all.iter().map(|it| (it.name.clone(), it)), input.next_token.as_deref(), super::describe::PAGE)?;
    let summaries = Some(page.items.into_iter().map(|it| summary(service, it)).collect());
    Ok(ListChangeSetsOutput { summaries, next_token: page.next_token })
}

pub async fn describe_change_set(
    service: &Service,
    call: &Call<'_>,
    input: DescribeChangeSetInput,
) -> Result<DescribeChangeSetOutput> {
    let it = find(service, call, "DescribeChangeSet", &input.change_set_name, input.stack_name.as_deref())?;
    let summary = summary(service, &it);
    let change = |change| model::Change { r#type: Some("Resource".into()), resource_change: Some(wire_change(change)) };
    Ok(DescribeChangeSetOutput {
        change_set_name: summary.change_set_name,
        change_set_id: summary.change_set_id,
        stack_id: summary.stack_id,
        stack_name: summary.stack_name,
        description: summary.description,
        creation_time: summary.creation_time,
        execution_status: summary.execution_status,
        status: summary.status,
        status_reason: summary.status_reason,
        parameters: Some(wire_parameters(&it.parameters)),
        notification_arns: Some(it.settings.notification_arns.clone()),
        capabilities: Some(it.settings.capabilities.clone()),
        tags: Some(wire_tags(&it.settings.tags)),
        changes: Some(it.changes.iter().map(change).collect()),
        on_stack_failure: it.on_failure.map(|wanted| match wanted {
            OnFailure::DoNothing => OnStackFailure::DoNothing,
            OnFailure::RollBack => OnStackFailure::Rollback,
            OnFailure::Delete => OnStackFailure::Delete,
        }),
    })
}

fn wire_change(change: &definitions::ResourceChange) -> ResourceChange {
    let definitions::ResourceChange { action, is_replaced, is_retained, is_deferred, properties, attributes, .. } =
        change;
    // A resource is replaced for a new name, or else for what it connects.
    let has_new_name = properties.iter().any(|name| name.ends_with("Name"));
    let recreation = |name: &str| match is_replaced {
        true if !has_new_name || name.ends_with("Name") => "Always",
        _ => "Never",
    };
    let detail = |attribute: &str, name: Option<&String>| ResourceChangeDetail {
        target: Some(ResourceTargetDefinition {
            attribute: Some(attribute.into()),
            requires_recreation: Some(name.map_or("Never", |name| recreation(name)).into()),
            name: name.cloned(),
        }),
        evaluation: Some(if *is_deferred { "Dynamic" } else { "Static" }.into()),
        change_source: Some(if *is_deferred { "ResourceAttribute" } else { "DirectModification" }.into()),
    };
    let mut details = Vec::from_iter(properties.iter().map(|name| detail("Properties", Some(name))));
    details.extend(attributes.iter().map(|attribute| detail(attribute, None)));
    if details.is_empty() && *action == Action::Modify {
        details.push(detail("Properties", None));
    }
    let mut scope = Vec::from_iter(details.iter().filter_map(|detail| detail.target.as_ref()?.attribute.clone()));
    scope.dedup();
    let fate = if *is_retained { "Retain" } else { "Delete" };
    let replacement = match (is_deferred, is_replaced) {
        (true, _) => "Conditional",
        (_, true) => "True",
        (_, false) => "False",
    };
    ResourceChange {
        policy_action: match action {
            Action::Remove => Some(fate.into()),
            _ => is_replaced.then(|| format!("ReplaceAnd{fate}")),
        },
        action: Some(name_of(action)),
        logical_resource_id: Some(shown_id(&change.logical_id)),
        physical_resource_id: change.physical_id.clone(),
        resource_type: Some(change.kind.clone()),
        replacement: (*action == Action::Modify).then(|| replacement.into()),
        scope: Some(scope),
        details: Some(details),
    }
}
