//! Functions as the targets of other services, and the check on a function's own destinations.

use auth::Caller;
use base::{Error, Result};
use delivery::{Address, Destination, Recipient};
use queue::{Draft, QueueName};
use uuid::Uuid;

use crate::{
    Lambda,
    definitions::{FunctionName, destination},
};

fn function_in(to: &Address) -> &FunctionName {
    match to {
        Address::Local(Destination::Function(name)) => name,
        other => unreachable!("Lambda is given only functions, and not {other:?}"),
    }
}

/// A function gets a draft's body, which must be JSON, as an asynchronous call.
#[async_trait::async_trait]
impl Recipient for Lambda {
    fn has(&self, to: &Address) -> bool {
        self.resolve(function_in(to)).is_ok()
    }

    fn admits(&self, caller: &Caller, to: &Address) -> bool {
        self.may(caller, "lambda:InvokeFunction", function_in(to))
    }

    fn queues(&self, to: &Address) -> Vec<QueueName> {
        self.resolve(function_in(to)).iter().map(|target| target.function.call_queue()).collect()
    }

    async fn accept(
        &self,
        caller: &Caller,
        to: &Address,
        drafts: Vec<Draft>,
    ) -> broker::Result<Vec<broker::Result<Uuid>>> {
        // A function that is gone took its policy along. A denial would send the operator looking for the wrong fault.
        let name = function_in(to);
        let target = self.resolve(name).and_then(|_| self.check_invocation(caller, name))?;
        Ok(self.enqueue(&target, drafts).await)
    }
}

impl Lambda {
    /// Checks that a destination that is being set exists, and that the function's role may deliver to it.
    pub(super) fn check_destination(&self, role: &Caller, destination: Option<&Destination>) -> Result<()> {
        let Some(to) = destination else { return Ok(()) };
        let operation = to.action().rsplit(':').next().unwrap_or_default();
        let arn = to.arn(&self.node.account);
        if !self.engine.may_deliver(role, &Address::Local(to.clone())) {
            let text = format!("The function execution role does not have permissions to call {operation} on {arn}");
            return Err(Error::Invalid(text));
        }
        if self.engine.exists(to) { Ok(()) } else { Err(destination::invalid(&arn)) }
    }
}
