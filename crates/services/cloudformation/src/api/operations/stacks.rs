//! The operations that change a stack.

use base::{Error, Result};
use service::Call;

use super::{
    Service,
    submission::{Submission, busy, lock, no_stack, submission, with_role},
};
use crate::{
    api::model::{self, *},
    calls::View,
    definitions::{self, OnFailure, OperationKind, Options, Stage, Status},
    plan::Request,
    records::StackLock,
};

pub(super) fn options(
    client_token: Option<String>,
    disable_rollback: Option<bool>,
    otherwise: Option<OnFailure>,
) -> Result<Options> {
    let on_failure = match (disable_rollback, otherwise) {
        (Some(true), Some(_)) => return Err(Error::invalid("You cannot specify both DisableRollback and OnFailure.")),
        (Some(true), None) => OnFailure::DoNothing,
        (_, otherwise) => otherwise.unwrap_or_default(),
    };
    Ok(Options { is_by_api: true, client_token, on_failure, ..Options::default() })
}

/// Returns the stack if its last operation was started with this token, as it is when an SDK repeats a request.
pub(super) fn repeated(
    service: &Service,
    call: &Call,
    operation: &str,
    name: &str,
    token: &Option<String>,
) -> Option<View> {
    let view = token.as_ref().and_then(|_| service.find(call.region, name))?;
    let is_same = view.stack.operation.as_ref().is_some_and(|last| last.options.client_token == *token);
    (is_same && service.authorize(&call.caller, operation, &view.stack.name).is_ok()).then_some(view)
}

fn ids(service: &Service, stack: &definitions::StackInfo) -> (Option<String>, Option<String>) {
    (
        Some(stack.arn(&service.services.node.account)),
        stack.operation.as_ref().map(|operation| operation.id.to_string()),
    )
}

/// A wrong template is refused at once. What the server's state forbids fails in the stack's events, as on AWS.
async fn deploy(
    service: &Service,
    call: &Call<'_>,
    (lock, stack): (StackLock, definitions::Stack),
    submission: Submission,
    options: &Options,
) -> Result<(Option<String>, Option<String>)> {
    let (source, settings) = submission.read(service, call, &stack).await?;
    let request = Request { caller: &call.caller, source: Some(&source), settings: &settings, options };
    let plan = match service.plan(&stack, request).await {
        Ok(plan) if !plan.changes_anything(&stack, &settings) => {
            return Err(Error::invalid("No updates are to be performed."));
        }
        Err(failure) if failure.is_of_template => return Err(failure.error),
        plan => plan.ok(),
    };
    Ok(ids(service, &service.start_deploy((lock, stack), request, plan).await?.0))
}

pub async fn create_stack(service: &Service, call: &Call<'_>, input: CreateStackInput) -> Result<CreateStackOutput> {
    let name = &input.stack_name;
    let on_failure = input.on_failure.map(|wanted| match wanted {
        model::OnFailure::DoNothing => OnFailure::DoNothing,
        model::OnFailure::Rollback => OnFailure::RollBack,
        model::OnFailure::Delete => OnFailure::Delete,
    });
    let options = options(input.client_request_token, input.disable_rollback, on_failure)?;
    let taken = || errors::ALREADY_EXISTS_EXCEPTION.error(format!("Stack [{name}] already exists"));
    let (stack_id, operation_id) = match repeated(service, call, "CreateStack", name, &options.client_token) {
        Some(view) => ids(service, &view.stack),
        None if service.view(&call.caller, "CreateStack", call.region, name).is_ok() => return Err(taken()),
        None => {
            let (lock, mut stack) = lock(service, call, "CreateStack", name).await?;
            if stack.exists() {
                return Err(taken());
            }
            stack.is_protected = input.enable_termination_protection == Some(true);
            deploy(service, call, (lock, stack), submission!(input, None), &options).await?
        }
    };
    Ok(CreateStackOutput { stack_id, operation_id })
}

pub async fn update_stack(service: &Service, call: &Call<'_>, input: UpdateStackInput) -> Result<UpdateStackOutput> {
    let (name, options) = (&input.stack_name, options(input.client_request_token, input.disable_rollback, None)?);
    let (stack_id, operation_id) = match repeated(service, call, "UpdateStack", name, &options.client_token) {
        Some(view) => ids(service, &view.stack),
        None => {
            let locked = lock_in(service, call, "UpdateStack", name, Status::can_be_updated).await?;
            deploy(service, call, locked, submission!(input, input.use_previous_template), &options).await?
        }
    };
    Ok(UpdateStackOutput { stack_id, operation_id })
}

/// Locks a stack that exists, and is in a status that allows the operation.
pub(super) async fn lock_in(
    service: &Service,
    call: &Call<'_>,
    operation: &str,
    name: &str,
    is_allowed: fn(Status) -> bool,
) -> Result<(StackLock, definitions::Stack)> {
    let (lock, stack) = lock(service, call, operation, name).await?;
    match stack.status() {
        Status::DeleteComplete => Err(no_stack(name)),
        status if is_allowed(status) => Ok((lock, stack)),
        status => Err(busy(&stack.arn(&service.services.node.account), status)),
    }
}

pub async fn delete_stack(service: &Service, call: &Call<'_>, input: DeleteStackInput) -> Result<()> {
    let view = match service.view(&call.caller, "DeleteStack", call.region, &input.stack_name) {
        Err(Error::NotFound(_)) => return Ok(()),
        view => view?,
    };
    match view.status() {
        Status::DeleteComplete | Status::DeleteInProgress => return Ok(()),
        // As on AWS, a creation need not be waited for.
        Status::CreateInProgress if !view.is_nested() && !view.stack.is_protected => {
            cancel(service, &view);
            drop(service.lock(&view.stack.name).await?);
        }
        _ => {}
    }
    let (lock, stack) = lock(service, call, "DeleteStack", &view.listing.name).await?;
    if !stack.exists() {
        return Ok(());
    }
    let settings = &with_role(service, call, &stack, input.role_arn)?;
    let options = &Options {
        skipped: input.retain_resources.unwrap_or_default(),
        is_forced: input.deletion_mode == Some(DeletionMode::ForceDeleteStack),
        ..options(input.client_request_token, None, None)?
    };
    service
        .start_deletion((lock, stack), Request { caller: &call.caller, source: None, settings, options })
        .await
        .map(drop)
}

fn cancel(service: &Service, view: &View) {
    service.running.lock().get(&view.stack.name).inspect(|progress| progress.cancellation.cancel());
}

pub async fn cancel_update_stack(service: &Service, call: &Call<'_>, input: CancelUpdateStackInput) -> Result<()> {
    let view = service.view(&call.caller, "CancelUpdateStack", call.region, &input.stack_name)?;
    if view.status() != Status::UpdateInProgress {
        return Err(Error::invalid("CancelUpdateStack cannot be called from current stack status"));
    }
    cancel(service, &view);
    Ok(())
}

async fn roll_back(
    service: &Service,
    call: &Call<'_>,
    (lock, stack): (StackLock, definitions::Stack),
    role_arn: Option<String>,
    options: &Options,
) -> Result<definitions::Stack> {
    let settings = &with_role(service, call, &stack, role_arn)?;
    let has_previous = stack.operation.as_ref().is_some_and(|stopped| stopped.previous.is_some());
    let kind = if has_previous && stack.status() != Status::CreateFailed {
        OperationKind::Update
    } else {
        OperationKind::Create
    };
    let request = Request { caller: &call.caller, source: None, settings, options };
    Ok(service.start_operation((lock, stack), (kind, Stage::RollBack), request, None).await?.0)
}

pub async fn rollback_stack(
    service: &Service,
    call: &Call<'_>,
    input: RollbackStackInput,
) -> Result<RollbackStackOutput> {
    let has_failed = |status| matches!(status, Status::CreateFailed | Status::UpdateFailed);
    let locked = lock_in(service, call, "RollbackStack", &input.stack_name, has_failed).await?;
    let stack =
        roll_back(service, call, locked, input.role_arn, &options(input.client_request_token, None, None)?).await?;
    let (stack_id, operation_id) = ids(service, &stack);
    Ok(RollbackStackOutput { stack_id, operation_id })
}

pub async fn continue_update_rollback(
    service: &Service,
    call: &Call<'_>,
    input: ContinueUpdateRollbackInput,
) -> Result<()> {
    let has_failed = |status| status == Status::UpdateRollbackFailed;
    let locked = lock_in(service, call, "ContinueUpdateRollback", &input.stack_name, has_failed).await?;
    // AWS names a nested stack's resource as `NestedStackName.LogicalId`.
    let path_of = |id: String| {
        let nested = id
            .split_once('.')
            .and_then(|(name, own)| Some(locked.1.listings.iter().find(|it| it.name == name)?.path_of(own)));
        nested.unwrap_or(id)
    };
    let skipped = input.resources_to_skip.into_iter().flatten().map(path_of).collect();
    let options = Options { skipped, ..options(input.client_request_token, None, None)? };
    roll_back(service, call, locked, input.role_arn, &options).await.map(drop)
}

pub async fn update_termination_protection(
    service: &Service,
    call: &Call<'_>,
    input: UpdateTerminationProtectionInput,
) -> Result<UpdateTerminationProtectionOutput> {
    let (_lock, mut stack) = lock_in(service, call, "UpdateTerminationProtection", &input.stack_name, |_| true).await?;
    stack.is_protected = input.enable_termination_protection;
    service.save(&stack).await?;
    Ok(UpdateTerminationProtectionOutput { stack_id: ids(service, &stack).0 })
}
