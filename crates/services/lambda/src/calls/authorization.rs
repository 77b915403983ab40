//! Who may do what with a function, and what its role must be able to do.

use auth::{AuthRequest, Caller, ServicePrincipal};
use base::{Denied, Error, Result};
use broker::Broker;
use delivery::Sender;
use policy::Key;
use queue::QueueName;

use super::permissions::policy_key;
use crate::{
    Lambda,
    definitions::{Config, FunctionName, Mapping, Source, Target},
    workers::Host,
};

/// These actions are about one version or alias. All others are about the whole function, however it is named.
const ON_A_VERSION: [&str; 18] = [
    "lambda:InvokeFunction",
    "lambda:InvokeFunctionUrl",
    "lambda:CreateFunctionUrlConfig",
    "lambda:GetFunctionUrlConfig",
    "lambda:UpdateFunctionUrlConfig",
    "lambda:DeleteFunctionUrlConfig",
    "lambda:GetFunction",
    "lambda:GetFunctionConfiguration",
    "lambda:AddPermission",
    "lambda:RemovePermission",
    "lambda:GetPolicy",
    "lambda:GetFunctionEventInvokeConfig",
    "lambda:PutFunctionEventInvokeConfig",
    "lambda:UpdateFunctionEventInvokeConfig",
    "lambda:DeleteFunctionEventInvokeConfig",
    "lambda:GetProvisionedConcurrencyConfig",
    "lambda:PutProvisionedConcurrencyConfig",
    "lambda:DeleteProvisionedConcurrencyConfig",
];

/// Returns AWS's sentence for an execution role that lacks an action of SQS.
pub fn lacks_permission(action: &str) -> String {
    format!(
        "The function execution role does not have permissions to call {} on SQS",
        action.trim_start_matches("sqs:")
    )
}

impl Host {
    fn service_principal(&self, name: &FunctionName) -> ServicePrincipal {
        ServicePrincipal::of_function(name.with(None).arn(&self.node.account))
    }

    /// Returns the session of the function's role. The function calls back in it, and its mappings receive in it.
    pub(crate) fn role_of(&self, name: &FunctionName, config: &Config) -> Caller {
        // A session's name has at least two characters.
        let suffix = if name.name.len() == 1 { "@lambda_function" } else { "" };
        self.access.acting_as(&config.role, &format!("{}{suffix}", name.name), self.service_principal(name))
    }
}

impl Lambda {
    pub(super) fn with_auth_request<T>(
        &self,
        action: &str,
        name: &FunctionName,
        decide: impl FnOnce(AuthRequest) -> T,
    ) -> T {
        let name = name.with(name.qualifier.as_deref().filter(|_| ON_A_VERSION.contains(&action)));
        let function = self.functions.get(&name.key());
        let policy = function.as_ref().and_then(|function| function.policies.get(&policy_key(&name)));
        decide(AuthRequest::new(action, &name.arn(&self.node.account)).under(policy.map(|policy| &policy.document)))
    }

    pub(super) fn authorize(&self, caller: &Caller, action: &str, name: &FunctionName) -> Result<(), Denied> {
        self.with_auth_request(action, name, |request| caller.authorize_request(request))
    }

    /// Tells whether the caller may do the action. A denial is not logged.
    pub fn may(&self, caller: &Caller, action: &str, name: &FunctionName) -> bool {
        self.with_auth_request(action, name, |request| caller.check(request)).is_ok()
    }

    /// Authorizes an action on a mapping. One that is yet to be created has no ARN, and is `None`.
    pub(super) fn authorize_mapping(
        &self,
        caller: &Caller,
        action: &str,
        mapping: Option<&Mapping>,
        function: Option<&FunctionName>,
    ) -> Result<(), Denied> {
        let account = &self.node.account;
        let arn = mapping.map_or("*".into(), |it| it.arn(account));
        let function = function.map(|it| it.arn(account));
        let context = function.as_deref().map(|arn| (Key::FunctionArn, arn));
        caller.authorize_request(AuthRequest { context: context.as_slice(), ..AuthRequest::new(action, &arn) })
    }

    pub(super) fn pass_role(&self, caller: &Caller, name: &FunctionName, config: &Config) -> Result<()> {
        match caller.pass_role(&config.role, &self.host.service_principal(name))? {
            true => Ok(()),
            false => Err(Error::invalid("The role defined for the function cannot be assumed by Lambda.")),
        }
    }

    pub(crate) fn role_of(&self, target: &Target) -> Caller {
        self.host.role_of(&target.name, &target.version.config)
    }

    /// Returns a session in which to deliver one record to a destination. As on AWS, each has a name of its own.
    pub(crate) fn delivery_role_of(&self, target: &Target) -> Sender {
        let time = self.node.clock.now().calendar().strftime("%Y%m%d%H%M%S%3f");
        let session = format!("awslambda_{}_{time}", fastrand::u32(..));
        Sender::Role {
            arn: target.version.config.role.clone(),
            session,
            service: self.host.service_principal(&target.name),
        }
    }

    pub(crate) fn check_consumer(&self, role: &Caller, queue: &QueueName) -> Result<(), String> {
        Broker::CONSUMING
            .iter()
            .try_for_each(|action| self.broker.check(role, action, queue))
            .map_err(|denied| lacks_permission(&denied.action))
    }

    pub(crate) fn check_reader(&self, role: &Caller, source: &Source) -> Result<(), String> {
        match source {
            Source::Queue(queue) => self.check_consumer(role, queue),
            Source::Stream(stream) => stream.arn.check_reader(role),
        }
    }

    /// Says which permission the function's role lacks to read a source, if any.
    pub fn missing_permission(&self, function: &FunctionName, source: &Source) -> Option<String> {
        self.check_reader(&self.role_of(&self.resolve(function).ok()?), source).err()
    }
}
