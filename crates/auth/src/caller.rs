//! A caller is whoever is behind a call. This module also has the names that a caller goes by.

use std::{fmt, net::IpAddr, sync::Arc};

use compact_str::CompactString;
use parking_lot::Mutex;
use policy::Policy;
use serde::{Deserialize, Serialize};

use crate::{
    Access, ServicePrincipal,
    identities::{Identity, Kind},
};

/// A caller holds no permissions of its own. They are looked up at each decision, so taking one away works at once.
pub struct Caller {
    pub(crate) access: Arc<Access>,
    pub(crate) principal: Principal,
    pub(crate) origin: Origin,
    region: Option<CompactString>,
    /// This is the last change that was logged for the caller.
    pub(crate) change: Mutex<Option<Box<str>>>,
    pub(crate) mask: Option<Mask>,
}

/// This takes secrets out of the resources that the log names.
pub type Mask = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// A caller as it is stored with work that goes on after a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredCaller {
    principal: Principal,
    origin: Origin,
    region: Option<String>,
}

/// This says where a request came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub address: Option<IpAddr>,
    pub is_secure: bool,
}

impl Origin {
    pub(crate) const INSIDE: Self = Self { address: None, is_secure: true };
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address {
            Some(address) => write!(formatter, "{address}"),
            None => formatter.write_str("inside"),
        }
    }
}

/// Session tokens and console tokens carry a principal as JSON, so its serialized names must stay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Principal {
    Root,
    Server,
    #[serde(rename = "Nobody")]
    Anonymous,
    /// This is any client without a known key, under `--dev`.
    #[serde(rename = "Guest")]
    DevClient,
    User {
        key_id: String,
    },
    Session(Box<Session>),
    Service(ServicePrincipal),
    /// This is whoever has a link that the server signed for this one thing.
    Link {
        action: Box<str>,
        resource: Box<str>,
        expires: i64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub role: String,
    pub name: String,
    #[serde(rename = "holder")]
    pub assumed_by: AssumedBy,
    /// The session ends at this time, in seconds since 1970.
    pub expires: Option<i64>,
    /// The credentials were issued at this time, in milliseconds since 1970. A token that doesn't say counts as the
    /// oldest.
    #[serde(default)]
    pub issued_ms: i64,
    /// This is the id of the role for which a service's credentials were issued.
    #[serde(default)]
    pub service_role_id: Option<String>,
    /// The root key has assumed the role, or passed it to a deploy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_root: bool,
}

impl Session {
    /// Returns whether the session's credentials are for a deleted role that had the same name as `role`.
    pub(crate) fn is_for_deleted_role(&self, role: &Identity) -> bool {
        let id = if let AssumedBy::Client { role_id } = &self.assumed_by { role_id } else { &self.service_role_id };
        id.as_ref().is_some_and(|id| *id != role.id)
    }

    /// The server needs no credentials to act in a role, so it counts as having fresh ones.
    pub(crate) fn issued_at(&self) -> jiff::Timestamp {
        match self.expires {
            Some(_) => jiff::Timestamp::from_millisecond(self.issued_ms).unwrap_or_default(),
            None => jiff::Timestamp::now(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AssumedBy {
    /// A client called `AssumeRole`. A new role of the same name has another id.
    Client { role_id: Option<String> },
    /// A function or a schedule acts in the role, for as long as the role trusts its service.
    Service(ServicePrincipal),
}

impl Principal {
    pub(crate) fn is_from_root(&self) -> bool {
        matches!(self, Self::Root) || matches!(self, Self::Session(session) if session.is_from_root)
    }

    pub fn has_expired(&self) -> bool {
        let expires = match self {
            Self::Session(session) => session.expires,
            Self::Link { expires, .. } => Some(*expires),
            _ => None,
        };
        expires.is_some_and(|expires| jiff::Timestamp::now().as_second() >= expires)
    }
}

impl Access {
    /// Returns the caller for stored work. A `--dev` client has no permissions on a server that has been closed since.
    pub fn restore(self: &Arc<Self>, StoredCaller { principal, origin, region }: &StoredCaller) -> Caller {
        match principal {
            Principal::DevClient if !self.is_dev() => self.anonymous(*origin),
            _ => Caller::new(self, principal.clone(), *origin).in_region(region.as_deref()),
        }
    }
}

impl Caller {
    pub fn stored(&self) -> StoredCaller {
        StoredCaller { principal: self.principal.clone(), origin: self.origin, region: self.region().map(Into::into) }
    }

    pub(crate) fn new(access: &Arc<Access>, principal: Principal, origin: Origin) -> Self {
        Self { access: access.clone(), principal, origin, region: None, change: Mutex::default(), mask: None }
    }

    pub fn masking(self, mask: Mask) -> Self {
        Self { mask: Some(mask), ..self }
    }

    pub fn in_region(self, region: Option<&str>) -> Self {
        Self { region: region.map(Into::into), ..self }
    }

    /// Returns the region that the caller's request is addressed to. An unsigned request names none.
    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    /// Returns the address of the caller's connection. The server's own work has none.
    pub fn address(&self) -> Option<IpAddr> {
        self.origin.address
    }

    pub fn is_service(&self) -> bool {
        matches!(self.principal, Principal::Service(_))
    }

    pub fn is_on_dev_server(&self) -> bool {
        self.access.is_dev()
    }

    /// Returns the generation for a resource's policy that the caller sets now.
    pub fn policy_generation(&self) -> u64 {
        self.access.identities.generation()
    }

    /// Returns a resource's policy as the caller reads it, with the ids of deleted users and roles in the place of
    /// their ARNs.
    pub fn view_of(&self, policy: &Policy) -> Policy {
        self.access.identities.with_deleted_ids(policy, &self.access.account)
    }

    /// Returns the caller's user, if its key is still active, or the caller's role.
    pub fn identity(&self) -> Option<Arc<Identity>> {
        let identities = &self.access.identities;
        match &self.principal {
            Principal::User { key_id } => {
                identities.get(Kind::User, &identities.keys.get(key_id).filter(|key| key.is_active)?.user)
            }
            Principal::Session(session) => identities.get(Kind::Role, &session.role),
            _ => None,
        }
    }

    /// Returns the name by which a message's history shows the caller.
    pub fn name(&self) -> String {
        match &self.principal {
            Principal::Root => "the root key".into(),
            Principal::Server => "the server".into(),
            Principal::Anonymous | Principal::Link { .. } => "a client without a key".into(),
            Principal::DevClient => "a --dev client".into(),
            Principal::User { key_id } => {
                self.identity().map_or_else(|| format!("key {key_id}"), |user| ["user ", &user.name].concat())
            }
            Principal::Session(session) => match &session.assumed_by {
                AssumedBy::Service(service_principal) if service_principal.is_of_function() => {
                    format!("function {}", service_principal.source_arn.rsplit(':').next().unwrap_or_default())
                }
                _ => format!("{} as role {}", session.name, session.role),
            },
            Principal::Service(service_principal) => service_principal.source_arn.clone(),
        }
    }

    /// Returns the id that STS's `UserId` and a message's `SenderId` show.
    pub fn user_id(&self) -> String {
        match (&self.principal, self.identity()) {
            (Principal::Session(session), role) => {
                format!("{}:{}", role.as_ref().map_or(&session.role, |it| &it.id), session.name)
            }
            (_, Some(user)) => user.id.clone(),
            (Principal::Service(service_principal), _) => service_principal.service.to_string(),
            _ => self.access.account.id().into(),
        }
    }

    /// Returns the ARN that STS and a denial show.
    pub fn arn(&self) -> String {
        let account = &self.access.account;
        match (&self.principal, self.identity()) {
            (Principal::Session(session), known) => account.arn(
                "sts",
                "",
                format_args!("assumed-role/{}/{}", known.as_ref().map_or(&session.role, |it| &it.name), session.name),
            ),
            (_, Some(user)) => user.arn(account),
            (Principal::Service(service_principal), _) => service_principal.service.to_string(),
            (Principal::Root | Principal::DevClient, _) => account.arn("iam", "", "root"),
            _ => self.name(),
        }
    }
}

impl Clone for Caller {
    fn clone(&self) -> Self {
        let same = Self::new(&self.access, self.principal.clone(), self.origin).in_region(self.region());
        Self { mask: self.mask.clone(), ..same }
    }
}

/// This is how the log shows a caller.
impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.principal {
            Principal::DevClient => formatter.write_str(&self.name()),
            Principal::User { key_id } => write!(formatter, "{} with key {key_id}", self.arn()),
            Principal::Service(service_principal) => {
                write!(formatter, "{} for {:?}", service_principal.service, service_principal.source_arn)
            }
            _ => formatter.write_str(&self.arn()),
        }?;
        self.origin.address.map_or(Ok(()), |address| write!(formatter, " from {address}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn principals_keep_the_json_that_issued_tokens_have() {
        let session = r#"{"Session":{"role":"r","name":"n","holder":{"Client":{"role_id":"id"}},"expires":1,"issued_ms":2,"service_role_id":null}}"#;
        for json in [r#""Guest""#, r#""Nobody""#, session] {
            assert_eq!(serde_json::to_string(&serde_json::from_str::<Principal>(json).unwrap()).unwrap(), json);
        }
    }
}
