//! What a stage does with a request. It is worked out from the stage's items at its first request, with no I/O.
//!
//! A part that can't be worked out keeps the reason. A route with such a part refuses every request, and never goes on
//! without it.
//!
//! - `stage`, `path`: a stage's routes, and which one a request is for.
//! - `authorizer`, `keys`: who may call a route, and how often.
//! - `validator`, `schema`: what a request must have.
//! - `integration`, `mapped`: where a request goes, and in what form.
//! - `expression`: a text with places for a request's values.
//! - `balancer`: a load balancer's rules.
//! - `cache`: keeps all this until an item changes.

mod authorizer;
pub mod balancer;
mod cache;
mod expression;
mod integration;
mod keys;
mod mapped;
mod path;
mod schema;
mod stage;
mod validator;

use base::{Account, Error, Result};
use serde_json::Value;

pub use authorizer::{Authorization, Authorizer, FunctionAuthorizer, Grant, IssuerKeys, JwtAuthorizer, Verdict};
pub use cache::Cache;
pub use expression::{Expression, Source};
pub use integration::{Action, Backend, Change, Credentials, Integration, Place, Proxy, Verb};
pub use keys::{Keys, Period, Rate};
pub use mapped::{Mapped, MappedResponse, ServiceUri, status_of};
pub use stage::{Api, Route, Stage};
pub use validator::Validator;

use crate::definitions::{Item, Kind, Tree};

/// All that is needed to work out one stage.
#[derive(Clone, Copy)]
struct Context<'a> {
    account: &'a Account,
    tree: &'a Tree,
    /// An item is checked without a stage, and any name then stands for each variable.
    variables: Option<&'a Value>,
}

impl Context<'_> {
    /// Puts in the stage's variables.
    fn filled(self, text: &str) -> String {
        let mut parts = text.split("${stageVariables.");
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |done, part| {
            let (name, rest) = part.split_once('}').unwrap_or((part, ""));
            done + self.variables.map_or("any", |all| all[name].as_str().unwrap_or_default()) + rest
        })
    }
}

fn unsupported<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Error::Unsupported(format!("yukue does not support {what}.")))
}

/// Checks all of an item that does not depend on others.
pub fn check(item: &Item, account: &Account) -> Result<()> {
    let context = Context { account, tree: &Tree::new(&item.region, Default::default(), []), variables: None };
    match item.kind() {
        Kind::RestApi => stage::policy_of(item, account).map(drop),
        Kind::Resource if item.members.get("parentId").is_some() => path::check_part(item.text("pathPart")),
        Kind::Method => path::check_method(item.id()).and(authorizer::check_type(item)),
        Kind::Route => path::split_key(item.text("routeKey")).and(authorizer::check_type(item)),
        Kind::Integration | Kind::HttpIntegration => Integration::new(item, context).map(drop),
        Kind::MethodResponse => mapped::status_of(item.id()).map(drop),
        Kind::IntegrationResponse => MappedResponse::new(item).map(drop),
        Kind::GatewayResponse => stage::GatewayResponse::new(item).map(drop),
        Kind::Authorizer | Kind::HttpAuthorizer => Authorizer::new(item, context).map(drop),
        Kind::Model => schema::Schemas::new([item]).map(drop),
        Kind::Stage | Kind::HttpStage => stage::access_log_of(item, account).map(drop),
        Kind::Listener | Kind::ListenerRule => balancer::Rule::check(item).map(drop),
        _ => Ok(()),
    }
}
