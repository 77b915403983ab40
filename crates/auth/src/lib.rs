//! This crate has keys, signatures, and the decisions on who may do what.
//!
//! The server asks [`Access::authenticate`] who sent a request. The resulting [`Caller`] travels with every call, and
//! the service that is called asks it to [`Caller::authorize`] the action, so no route can skip the check.
//!
//! - `sigv4`, `session` and `console_token` are the proofs that a request can bring. `authenticate` checks them.
//! - `identities` has users, roles, keys and policies as they are stored.
//! - `decision` turns a caller's policies and the resource's into a yes or a no, and `audit` logs that.
//! - `roles` lets a caller assume a role, or pass one to a service.

mod audit;
mod authenticate;
mod caller;
mod console_token;
mod credentials;
mod decision;
pub mod identities;
mod roles;
mod session;
pub mod sigv4;

use std::sync::Arc;

use base::Account;
use cluster::Node;
use foldhash::HashMap;
use parking_lot::RwLock;
use storage::StoreError;

pub use authenticate::{PendingAuthentication, Rejection};
use caller::Principal;
pub use caller::{Caller, Origin, StoredCaller};
pub use console_token::ConsoleToken;
use console_token::ConsoleTokens;
pub use credentials::Credentials;
pub use decision::AuthRequest;
use identities::Identities;
pub use roles::{Assumed, ServicePrincipal, name_in_arn};
use session::Sessions;
use sigv4::SigningKey;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Every request needs a valid signature.
    Closed,
    /// An unknown key, or none, may do anything.
    Dev { on_loopback: bool },
}

pub struct Access {
    mode: Mode,
    account: Account,
    root: Credentials,
    pub identities: Identities,
    sessions: Sessions,
    console_tokens: ConsoleTokens,
    /// Signing keys are cached by the `Credential` of a request that was signed with them. Deriving one takes four
    /// HMACs.
    signing_keys: RwLock<HashMap<String, SigningKey>>,
    denials: audit::Denials,
}

impl Access {
    pub fn open(node: &Node, mode: Mode, root: Credentials) -> Result<Arc<Self>, StoreError> {
        // A backup has the store's secret and not the root key, so it is not enough to make a session.
        let sessions = Sessions::new(sigv4::hmac(&node.session_secret, root.secret.as_bytes()));
        let identities = Identities::open(node)?;
        Ok(Arc::new(Self {
            mode,
            account: node.account.clone(),
            root,
            identities,
            sessions,
            console_tokens: ConsoleTokens::default(),
            signing_keys: RwLock::default(),
            denials: audit::Denials::default(),
        }))
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn is_dev(&self) -> bool {
        self.mode != Mode::Closed
    }

    /// Returns the caller that a request without a known key counts as. Only `--dev` lets such a request in.
    pub fn dev_client(self: &Arc<Self>, origin: Origin) -> Option<Caller> {
        self.is_dev().then(|| Caller::new(self, Principal::DevClient, origin))
    }

    /// Returns a caller that may do nothing.
    pub fn anonymous(self: &Arc<Self>, origin: Origin) -> Caller {
        Caller::new(self, Principal::Anonymous, origin)
    }

    /// Returns the caller for the server's own housekeeping, which no policy can stop.
    pub fn server(self: &Arc<Self>) -> Caller {
        Caller::new(self, Principal::Server, Origin::INSIDE)
    }

    /// Returns the caller for what the server's own command line asks for.
    pub fn root(self: &Arc<Self>) -> Caller {
        Caller::new(self, Principal::Root, Origin::INSIDE)
    }

    /// Returns the caller for a service that delivers for one of its resources, as SNS does for a topic.
    pub fn service(self: &Arc<Self>, service_principal: ServicePrincipal) -> Caller {
        Caller::new(self, Principal::Service(service_principal), Origin::INSIDE)
    }
}
