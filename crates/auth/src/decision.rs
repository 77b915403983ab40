//! This module decides whether a caller may do something. As within one AWS account, a denial anywhere wins, and
//! otherwise either the caller's policies or the resource's must allow it.

use std::{fmt::Display, sync::Arc};

use base::{Arn, Denied};
use jiff::Timestamp;
use policy::{Decision, Key, Policy, Request};

use crate::{
    Caller, Mode, Principal,
    caller::{AssumedBy, Session},
    identities::Identity,
};

/// These actions create or change a function, and so decide what code runs on this machine. A backup has the secrets
/// with which to do that.
const RUNS_CODE: [&str; 10] = [
    "yukue:GetBackup",
    "lambda:CreateFunction",
    "lambda:UpdateFunctionCode",
    "lambda:UpdateFunctionConfiguration",
    "lambda:DeleteFunction",
    "lambda:PublishVersion",
    "lambda:CreateAlias",
    "lambda:UpdateAlias",
    "lambda:PutFunctionConcurrency",
    "lambda:PutProvisionedConcurrencyConfig",
];

/// No policy keeps these actions from the root key, so that a wrong policy can be mended.
const REPAIRS: [&str; 20] = [
    "events:DescribeEventBus",
    "events:PutPermission",
    "events:RemovePermission",
    "events:DeleteEventBus",
    "s3:GetBucketPolicy",
    "s3:PutBucketPolicy",
    "s3:DeleteBucketPolicy",
    "sqs:GetQueueUrl",
    "sqs:GetQueueAttributes",
    "sqs:SetQueueAttributes",
    "sqs:RemovePermission",
    "sqs:DeleteQueue",
    "sns:GetTopicAttributes",
    "sns:SetTopicAttributes",
    "sns:DeleteTopic",
    "secretsmanager:DescribeSecret",
    "secretsmanager:GetResourcePolicy",
    "secretsmanager:PutResourcePolicy",
    "secretsmanager:DeleteResourcePolicy",
    "secretsmanager:DeleteSecret",
];

#[derive(Clone, Copy)]
pub struct AuthRequest<'a> {
    pub action: &'a str,
    /// This is an ARN, or `*`.
    pub resource: &'a dyn Display,
    /// This is the resource's own policy.
    pub policy: Option<&'a Policy>,
    /// These are the condition keys that only this action has.
    pub context: &'a [(Key, &'a str)],
    /// The resource's own policy takes the request for one over TLS, however it came.
    pub counts_as_secure: bool,
    /// The resource's own policy may admit a caller who has no key.
    pub is_public: bool,
    /// The action or the resource is not known, and ends in a `*` that stands for any.
    pub stands_for_any: bool,
}

impl<'a> AuthRequest<'a> {
    pub fn new(action: &'a str, resource: &'a dyn Display) -> Self {
        Self {
            action,
            resource,
            policy: None,
            context: &[],
            counts_as_secure: false,
            is_public: false,
            stands_for_any: false,
        }
    }

    pub fn under(self, policy: Option<&'a Policy>) -> Self {
        Self { policy, ..self }
    }
}

/// The error is the end of a denial's sentence.
pub(crate) type OrReason<T = ()> = Result<T, &'static str>;

impl Caller {
    /// Authorizes an action on a resource that has no policy of its own.
    pub fn authorize(&self, action: &str, resource: &dyn Display) -> Result<(), Denied> {
        self.authorize_request(AuthRequest::new(action, resource))
    }

    /// The tags that come with a new resource need the permission to tag it. The creation is the logged change.
    pub fn authorize_tags(&self, has_tags: bool, action: &str, resource: &dyn Display) -> Result<(), Denied> {
        if !has_tags || self.may(action, resource) { Ok(()) } else { self.authorize(action, resource) }
    }

    pub fn authorize_request(&self, request: AuthRequest) -> Result<(), Denied> {
        self.logged(request, self.check(request))
    }

    /// Decides as [`Self::authorize_request`] does, but logs nothing.
    pub fn check(&self, request: AuthRequest) -> Result<(), Denied> {
        self.decide(request).map_err(|why| self.denied(request, why))
    }

    /// Tells whether only a resource's own policy can deny the caller an action on it.
    pub fn is_unlimited(&self) -> bool {
        matches!(self.principal, Principal::Root | Principal::Server | Principal::DevClient)
    }

    pub fn may(&self, action: &str, resource: &dyn Display) -> bool {
        self.decide(AuthRequest::new(action, resource)).is_ok()
    }

    /// Returns what the resource's own policy says of the caller, for a service that weighs that against another proof.
    pub fn resource_decision(&self, request: AuthRequest) -> Decision {
        self.decisions(self.identity().as_deref(), request).1
    }

    pub(crate) fn denied(&self, request: AuthRequest, why: &'static str) -> Denied {
        let principal = if self.principal == Principal::DevClient { self.name() } else { self.arn() };
        Denied { principal, action: request.action.into(), resource: request.resource.to_string(), why }
    }

    pub(crate) fn decide(&self, request: AuthRequest) -> OrReason {
        let (is_root, is_dev) = (self.principal == Principal::Root, self.access.is_dev());
        let is_open = self.access.mode == (Mode::Dev { on_loopback: false });
        if is_open && !self.principal.is_from_root() && RUNS_CODE.contains(&request.action) {
            return Err("because this server is open to the network, so only the root key may change what code it \
                        runs, or back it up. `yukue env` prints that key.");
        }
        let identity = match &self.principal {
            Principal::Server | Principal::DevClient => return Ok(()),
            Principal::Root if request.policy.is_none() || REPAIRS.contains(&request.action) => return Ok(()),
            Principal::Service(_) if request.policy.is_none() && is_dev => return Ok(()),
            Principal::Link { action, resource, .. }
                if **action == *request.action && **resource == request.resource.to_string() =>
            {
                return Ok(());
            }
            Principal::Anonymous if request.is_public && request.policy.is_none() && is_dev => return Ok(()),
            Principal::Anonymous if request.is_public => None,
            Principal::Anonymous | Principal::Link { .. } => return Err("because it has no key"),
            Principal::Root | Principal::Service(_) => None,
            Principal::User { .. } | Principal::Session(_) => match self.current_identity()? {
                None => return Ok(()),
                known => known,
            },
        };
        match self.decisions(identity.as_deref(), request) {
            (Decision::Deny, _) => Err("with an explicit deny in an identity-based policy"),
            (_, Decision::Deny) => Err("with an explicit deny in a resource-based policy"),
            (Decision::Allow, _) | (_, Decision::Allow) => Ok(()),
            _ if is_root => Ok(()),
            _ if identity.is_none() => Err("because no resource-based policy allows the action"),
            _ => Err("because no identity-based policy allows the action"),
        }
    }

    /// Returns the user or role whose policies hold for this caller now, or why its key or session is no longer valid.
    /// `None` is for a caller that is neither, and for a role that `--dev` doesn't know.
    pub(crate) fn current_identity(&self) -> OrReason<Option<Arc<Identity>>> {
        match (&self.principal, self.identity()) {
            (principal, _) if principal.has_expired() => Err("because its session has expired"),
            (Principal::User { .. }, None) => Err("because its key is no longer active"),
            (Principal::Session(_), None) if !self.access.is_dev() => Err("because its role does not exist"),
            (Principal::Session(session), Some(role)) => match &session.assumed_by {
                _ if session.is_for_deleted_role(&role) => Err("because its role has been deleted"),
                AssumedBy::Service(service_principal) if !self.access.trusts(&role, service_principal) => {
                    Err("because its role's trust policy does not allow the service to assume it")
                }
                _ => Ok(Some(role)),
            },
            (_, identity) => Ok(identity),
        }
    }

    /// Returns the decision of the caller's own policies, and that of the resource's policy.
    pub(crate) fn decisions(&self, identity: Option<&Identity>, request: AuthRequest) -> (Decision, Decision) {
        let resource = request.resource.to_string();
        let context = |key| self.context_value(identity, request, key);
        let resource_context = |key| match key {
            Key::SecureTransport if request.counts_as_secure => Some(true.to_string()),
            _ => context(key),
        };
        let generation = identity.map_or(0, |it| it.generation);
        let with = |context| {
            Request::new(request.action, &resource, context)
                .with_values(request.context)
                .of_generation(generation)
                .standing_for_any(request.stands_for_any)
        };
        let own = identity.map(|identity| self.access.identities.evaluate(identity, &with(&context)));
        let of_resource = request.policy.map(|policy| policy.evaluate(&with(&resource_context)));
        (own.unwrap_or_default(), of_resource.unwrap_or_default())
    }

    fn context_value(&self, identity: Option<&Identity>, request: AuthRequest, key: Key) -> Option<String> {
        let account = &self.access.account;
        let service_principal =
            if let Principal::Service(service_principal) = &self.principal { Some(service_principal) } else { None };
        let session = if let Principal::Session(session) = &self.principal { Some(&**session) } else { None };
        match key {
            Key::PrincipalAccount | Key::PrincipalArn | Key::UserId if self.principal == Principal::Anonymous => None,
            Key::CurrentTime => Some(format!("{:.0}", Timestamp::now())),
            Key::EpochTime => Some(Timestamp::now().as_second().to_string()),
            Key::MultiFactorAuthPresent => session.map(|_| false.to_string()),
            Key::PrincipalAccount => service_principal.is_none().then(|| account.to_string()),
            Key::PrincipalArn => {
                service_principal.is_none().then(|| identity.map_or_else(|| self.arn(), |it| it.arn(account)))
            }
            Key::PrincipalIsService => Some(service_principal.is_some().to_string()),
            Key::PrincipalService => service_principal.map(|service_principal| service_principal.service.to_string()),
            Key::PrincipalType => match self.principal {
                Principal::Root => Some("Account".into()),
                Principal::User { .. } => Some("User".into()),
                Principal::Session(_) => Some("AssumedRole".into()),
                _ => None,
            },
            Key::RequestedRegion => self.requested_region(request),
            Key::ResourceAccount => Some(account.to_string()),
            Key::SecureTransport => Some(self.origin.is_secure.to_string()),
            Key::SessionArn => session.map(|_| self.arn()),
            Key::SourceAccount => service_principal.map(|_| account.to_string()),
            Key::SourceArn => service_principal.map(|service_principal| service_principal.source_arn.clone()),
            Key::SourceFunctionArn => match session {
                Some(Session { assumed_by: AssumedBy::Service(it), .. }) if it.is_of_function() => {
                    Some(it.source_arn.clone())
                }
                _ => None,
            },
            Key::SourceIp => self.origin.address.map(|address| address.to_string()),
            // A connection's version is not kept, so each counts as having the oldest that the server takes.
            Key::TlsVersion => self.origin.is_secure.then(|| "1.2".into()),
            Key::TokenIssueTime => session.map(|session| session.issued_at().to_string()),
            Key::UserId => Some(self.user_id()),
            Key::UserName => identity.filter(|it| it.role.is_none()).map(|user| user.name.clone()),
            Key::ViaService => Some(false.to_string()),
            Key::Absent | Key::ExternalId | Key::FunctionArn | Key::PassedToService | Key::RoleSessionName => None,
            Key::FunctionUrlAuthType | Key::InvokedViaFunctionUrl => None,
            Key::CannedAcl | Key::Delimiter | Key::Encryption | Key::EncryptionKeyId | Key::Prefix => None,
            Key::EventDetailType | Key::EventSource => None,
        }
    }

    /// The resource's region comes first, since a queue's URL and the console reach across regions.
    fn requested_region(&self, request: AuthRequest) -> Option<String> {
        /// AWS has its one endpoint for IAM there.
        const OF_IAM: &str = "us-east-1";
        let resource = request.resource.to_string();
        let of_resource = Arn::region_in(&resource);
        if request.action.starts_with("iam:") { Some(OF_IAM) } else { of_resource.or(self.region()) }.map(Into::into)
    }
}
