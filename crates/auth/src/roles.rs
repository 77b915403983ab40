//! There are two ways to a role's permissions: assuming the role, and passing it to a service that then acts as it.

use std::{borrow::Cow, sync::Arc, time::Duration};

use jiff::Timestamp;
use policy::{Decision, Key, Request};
use serde::{Deserialize, Serialize};

use crate::{
    Access, AuthRequest, Caller, Credentials, Origin, Principal,
    caller::{AssumedBy, Session},
    decision::OrReason,
    identities::{Identity, Kind},
};
use base::Denied;

const ASSUME: &str = "sts:AssumeRole";
const LAMBDA: &str = "lambda.amazonaws.com";

/// A service principal is a service that acts for one of its resources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServicePrincipal {
    pub(crate) service: Cow<'static, str>,
    pub(crate) source_arn: String,
}

pub struct Assumed {
    pub credentials: Credentials,
    pub expires: Timestamp,
    /// The credentials stand for this caller.
    pub session: Caller,
}

impl ServicePrincipal {
    pub fn new(service: &'static str, source_arn: String) -> Self {
        Self { service: service.into(), source_arn }
    }

    pub fn of_function(arn: String) -> Self {
        Self::new(LAMBDA, arn)
    }

    pub(crate) fn is_of_function(&self) -> bool {
        self.service == LAMBDA
    }
}

pub fn name_in_arn(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or_default()
}

impl Access {
    /// Finds a role by the name in its ARN, which is all that tells roles apart.
    pub fn role(&self, arn: &str) -> Option<Arc<Identity>> {
        self.identities.get(Kind::Role, name_in_arn(arn))
    }

    pub fn trusts(self: &Arc<Self>, role: &Identity, service_principal: &ServicePrincipal) -> bool {
        let trust = role.role.as_ref().map(|role| &role.trust);
        self.service(service_principal.clone()).decisions(None, AuthRequest::new(ASSUME, &role.name).under(trust)).1
            == Decision::Allow
    }

    /// Returns the caller for a service that acts in a role that was passed to it.
    pub fn acting_as(self: &Arc<Self>, role_arn: &str, name: &str, service_principal: ServicePrincipal) -> Caller {
        let session = Session {
            role: name_in_arn(role_arn).into(),
            name: name.into(),
            assumed_by: AssumedBy::Service(service_principal),
            expires: None,
            issued_ms: 0,
            service_role_id: None,
            is_from_root: false,
        };
        Caller::new(self, Principal::Session(session.into()), Origin::INSIDE)
    }

    /// Issues credentials that are good for one action on one resource, to sign a link with.
    pub fn issue_for_link(&self, action: &str, resource: String, lifetime: Duration) -> Credentials {
        let expires = (Timestamp::now() + lifetime).as_second();
        self.sessions.issue(&Principal::Link { action: action.into(), resource: resource.into(), expires })
    }
}

impl Caller {
    /// If this caller is a service in a role, issues credentials with which a function calls back in that role.
    pub fn credentials(&self, lifetime: Duration) -> Option<Assumed> {
        let Principal::Session(session) = &self.principal else { return None };
        let session @ Session { expires: None, .. } = &**session else { return None };
        let now = Timestamp::now();
        let expires = now + lifetime;
        let principal = Principal::Session(Box::new(Session {
            expires: Some(expires.as_second()),
            issued_ms: now.as_millisecond(),
            service_role_id: self.identity().map(|role| role.id.clone()),
            ..session.clone()
        }));
        let credentials = self.access.sessions.issue(&principal);
        Some(Assumed { credentials, expires, session: Caller::new(&self.access, principal, self.origin) })
    }

    /// Returns whether this session has lost permissions that a new one of the same role would have.
    pub fn is_revoked(&self) -> bool {
        let (Principal::Session(session), Some(role)) = (&self.principal, self.identity()) else { return false };
        let (then, now) = (|_| Some(session.issued_at().to_string()), |_| Some(Timestamp::now().to_string()));
        session.is_for_deleted_role(&role)
            || self.access.identities.revokes(&role, &Request::new("", "", &then), &Request::new("", "", &now))
    }

    /// Checks that the caller may pass the role to a service. Returns whether the service can then assume it.
    pub fn pass_role(&self, role_arn: &str, service_principal: &ServicePrincipal) -> Result<bool, Denied> {
        let role = self.access.role(role_arn);
        let true_arn = role.as_ref().map_or_else(|| role_arn.into(), |role| role.arn(&self.access.account));
        self.authorize_request(AuthRequest {
            context: &[(Key::PassedToService, &service_principal.service)],
            ..AuthRequest::new("iam:PassRole", &true_arn)
        })?;
        let is_dev = self.access.is_dev();
        Ok(role.map_or(is_dev, |role| (is_dev || true_arn == role_arn) && self.access.trusts(&role, service_principal)))
    }

    /// Returns the caller for a service that does this caller's request in a role.
    pub fn through_role(&self, role_arn: &str, name: &str, service_principal: ServicePrincipal) -> Caller {
        let mut caller = self.access.acting_as(role_arn, name, service_principal).in_region(self.region());
        if let Principal::Session(session) = &mut caller.principal {
            session.is_from_root = self.principal.is_from_root();
        }
        caller
    }

    pub fn assume_role(
        &self,
        role_arn: &str,
        name: &str,
        external_id: Option<&str>,
        lifetime: Duration,
    ) -> Result<Assumed, Denied> {
        let access = &self.access;
        let role = access.role(role_arn).filter(|role| access.is_dev() || role.arn(&access.account) == role_arn);
        let context = Vec::from_iter(
            external_id.map(|id| (Key::ExternalId, id)).into_iter().chain([(Key::RoleSessionName, name)]),
        );
        let trust = role.as_ref().and_then(|role| role.role.as_ref()).map(|role| &role.trust);
        let request = AuthRequest { context: &context, ..AuthRequest::new(ASSUME, &role_arn).under(trust) };
        self.logged(request, self.decide_on_assuming(request).map_err(|why| self.denied(request, why)))?;

        let now = Timestamp::now();
        let (expires, assumed_by) = (now + lifetime, AssumedBy::Client { role_id: role.map(|role| role.id.clone()) });
        let session = Session {
            role: name_in_arn(role_arn).into(),
            name: name.into(),
            assumed_by,
            expires: Some(expires.as_second()),
            issued_ms: now.as_millisecond(),
            service_role_id: None,
            is_from_root: self.principal.is_from_root(),
        };
        let session = Caller::new(access, Principal::Session(session.into()), self.origin);
        Ok(Assumed { credentials: access.sessions.issue(&session.principal), expires, session })
    }

    /// Unlike any other resource's policy, a role's trust policy must agree.
    fn decide_on_assuming(&self, request: AuthRequest) -> OrReason {
        self.decide(request)?;
        let identity = self.current_identity()?;
        let is_unknown = identity.is_none() && self.principal != Principal::Root;
        match self.decisions(identity.as_deref(), request).1 {
            Decision::Allow | Decision::Delegated => Ok(()),
            _ if self.access.is_dev() && (is_unknown || request.policy.is_none()) => Ok(()),
            _ => Err("because the role does not exist, or its trust policy does not allow that"),
        }
    }
}
