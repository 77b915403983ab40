//! The authorized calls, which plan operations and start them.
//!
//! - `commands`: those of `yukue deploy`, `destroy` and `stacks`.
//! - `views`: finds a stack, or a nested one, for the calls that read.

mod commands;
mod views;

use std::sync::Arc;

use auth::{Caller, ServicePrincipal};
use base::{Error, Name, Result};

use crate::{
    CloudFormation,
    definitions::{OperationKind, Settings, Stack, StackInfo, Stage},
    plan::{Plan, Request},
    records::StackLock,
    workers::Ending,
};
pub use commands::{Deployment, StackStatus};
pub use views::{ResourceStatus, View, shown_id};

const MAX_STACKS: usize = 10_000;

fn service_principal(stack_arn: String) -> ServicePrincipal {
    ServicePrincipal::new("cloudformation.amazonaws.com", stack_arn)
}

impl CloudFormation {
    pub(crate) fn authorize(&self, caller: &Caller, operation: &str, stack: &Name) -> Result<()> {
        let account = &self.services.node.account;
        let arn = match self.stacks.get(&stack.key()).filter(|stack| stack.exists()) {
            Some(stack) => stack.arn(account),
            None => account.arn("cloudformation", &stack.region, format_args!("stack/{}/*", stack.name)),
        };
        Ok(caller.authorize(&format!("cloudformation:{operation}"), &arn)?)
    }

    /// Checks that the caller may have a stack's changes made in a role.
    pub(crate) fn pass_role(&self, caller: &Caller, role_arn: &str, stack: &StackInfo) -> Result<()> {
        match caller.pass_role(role_arn, &service_principal(stack.arn(&self.services.node.account)))? {
            true => Ok(()),
            false => Err(Error::invalid(format!("Role {role_arn} is invalid or cannot be assumed"))),
        }
    }

    /// Returns the caller that makes a stack's changes.
    pub(crate) fn acting(&self, caller: &Caller, stack: &StackInfo, settings: &Settings) -> Caller {
        let Some(role_arn) = &settings.role_arn else { return caller.clone() };
        caller.through_role(role_arn, "AWSCloudFormation", service_principal(stack.arn(&self.services.node.account)))
    }

    pub(crate) fn check_room_for(&self, stack: &Stack) -> Result<()> {
        if stack.exists() { Ok(()) } else { base::checks::room(self.stacks.count(), MAX_STACKS, "stacks") }
    }

    /// Starts to create or update a stack. Without a plan, it is planned in its task.
    pub(crate) async fn start_deploy(
        self: &Arc<Self>,
        locked: (StackLock, Stack),
        request: Request<'_>,
        plan: Option<Plan>,
    ) -> Result<(Stack, Ending)> {
        self.check_room_for(&locked.1)?;
        let kind = if locked.1.status().is_empty() { OperationKind::Create } else { OperationKind::Update };
        self.start_operation(locked, (kind, Stage::Build), request, plan).await
    }

    /// Plans a deletion. One that would lose messages is refused before anything has changed.
    pub(crate) async fn plan_deletion(&self, stack: &Stack, request: Request<'_>) -> Result<Plan> {
        if stack.is_protected {
            let name = &stack.name.name;
            return Err(Error::invalid(format!(
                "Stack [{name}] cannot be deleted while TerminationProtection is enabled"
            )));
        }
        Ok(self.plan(stack, request).await?)
    }

    pub(crate) async fn start_deletion(
        self: &Arc<Self>,
        locked: (StackLock, Stack),
        request: Request<'_>,
    ) -> Result<Ending> {
        let plan = self.plan_deletion(&locked.1, request).await?;
        Ok(self.start_operation(locked, (OperationKind::Delete, Stage::CleanUp), request, Some(plan)).await?.1)
    }
}
