//! How a route decides who may call it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base::{Error, FunctionName, Result, Timestamp};
use fancy_regex::Regex;
use parking_lot::Mutex;
use policy::Policy;
use serde_json::Value;

use super::{Context, Credentials, Expression, integration::function_in, unsupported};
use crate::definitions::{
    Item, Kind,
    json::{text, words},
};

const USUAL_TTL_SECS: u64 = 300;

pub enum Authorization {
    None,
    Iam,
    /// A token must have one of the scopes, if there are any.
    By(Arc<Authorizer>, Vec<String>),
}

pub enum Authorizer {
    Function(FunctionAuthorizer),
    Jwt(JwtAuthorizer),
}

pub struct FunctionAuthorizer {
    pub id: String,
    pub function: FunctionName,
    pub credentials: Credentials,
    pub sources: Vec<Expression>,
    /// The function gets only the token, which must fit the pattern if there is one.
    pub is_for_token: bool,
    pub pattern: Option<Regex>,
    pub is_v2: bool,
    pub answers_simply: bool,
    pub ttl: Duration,
    pub verdicts: Mutex<Verdicts>,
}

/// The key is a digest of the sources' values, and each verdict has the time at which it ends.
type Verdicts = HashMap<[u8; 32], (Timestamp, Arc<Verdict>)>;

/// What a function has said of a caller.
pub struct Verdict {
    pub grant: Grant,
    pub principal: Value,
    pub context: Value,
    pub api_key: Option<String>,
}

pub enum Grant {
    Everything,
    Nothing,
    ByPolicy(Policy),
}

pub struct JwtAuthorizer {
    pub source: Expression,
    pub issuer: String,
    pub audience: Vec<String>,
    pub keys: Mutex<IssuerKeys>,
    /// This has the time of the last try to fetch the keys, and why that has failed, if it has.
    pub last_try: tokio::sync::Mutex<Option<(Timestamp, Option<String>)>>,
}

#[derive(Default)]
pub struct IssuerKeys {
    pub all: Vec<Value>,
    pub fetched_at: Timestamp,
}

/// Checks the `authorizationType` of a method or a route.
pub(super) fn check_type(route: &Item) -> Result<()> {
    match &*route.text("authorizationType").to_ascii_uppercase() {
        "NONE" | "AWS_IAM" => Ok(()),
        "CUSTOM" | "COGNITO_USER_POOLS" | "JWT" if !route.text("authorizerId").is_empty() => Ok(()),
        "CUSTOM" | "COGNITO_USER_POOLS" | "JWT" => {
            Err(Error::invalid("Invalid authorizer ID specified. This type of authorization needs one."))
        }
        other => Err(Error::invalid(format!("There is no authorization type {other:.100}."))),
    }
}

impl Authorization {
    pub(super) fn new(
        route: &Item,
        authorizers: &HashMap<&str, Result<Arc<Authorizer>, String>>,
    ) -> Result<Self, String> {
        match &*route.text("authorizationType").to_ascii_uppercase() {
            "NONE" => Ok(Self::None),
            "AWS_IAM" => Ok(Self::Iam),
            _ => {
                let authorizer = authorizers.get(route.text("authorizerId")).ok_or("Its authorizer does not exist.")?;
                Ok(Self::By(authorizer.clone()?, words(&route.members["authorizationScopes"])))
            }
        }
    }
}

impl Authorizer {
    pub(super) fn new(item: &Item, context: Context) -> Result<Self> {
        let is_rest = item.kind() == Kind::Authorizer;
        let [kind, credentials] =
            if is_rest { ["type", "authorizerCredentials"] } else { ["authorizerType", "authorizerCredentialsArn"] }
                .map(|it| item.text(it));
        let listed = words(&item.members["identitySource"]).join(",");
        let sources = listed.split(',').map(str::trim).filter(|it| !it.is_empty());
        let sources = sources.map(|it| Expression::of_mapping(it.trim_start_matches('$')));
        let mut sources = sources.collect::<Result<Vec<_>>>()?;
        if sources.len() != 1 && ["TOKEN", "JWT"].contains(&kind) {
            return Err(Error::invalid(format!("An authorizer of the type {kind} needs one identity source.")));
        }
        match kind {
            "JWT" => return JwtAuthorizer::new(sources.remove(0), &item.members["jwtConfiguration"]).map(Self::Jwt),
            "TOKEN" | "REQUEST" => {}
            _ => return unsupported("Cognito's user pools"),
        }
        let compiled = |written: &str| {
            let invalid = || Error::invalid("The identity validation expression is not a regular expression.");
            aws_protocol::users_whole_pattern(written).ok_or_else(invalid)
        };
        let ttl_secs =
            item.members["authorizerResultTtlInSeconds"].as_u64().unwrap_or(if is_rest { USUAL_TTL_SECS } else { 0 });
        let is_v2 = item.text("authorizerPayloadFormatVersion").starts_with('2');
        Ok(Self::Function(FunctionAuthorizer {
            id: item.id().into(),
            function: function_in(item.text("authorizerUri"), context)?,
            credentials: Credentials::of(credentials),
            is_for_token: kind == "TOKEN",
            pattern: Some(item.text("identityValidationExpression"))
                .filter(|it| !it.is_empty())
                .map(compiled)
                .transpose()?,
            is_v2,
            answers_simply: is_v2 && item.is_on("enableSimpleResponses"),
            // With no sources, all callers would share one verdict.
            ttl: Duration::from_secs(if sources.is_empty() { 0 } else { ttl_secs }),
            sources,
            verdicts: Mutex::default(),
        }))
    }
}

impl JwtAuthorizer {
    fn new(source: Expression, settings: &Value) -> Result<Self> {
        let (issuer, audience) = (text(&settings["issuer"]), words(&settings["audience"]));
        let invalid = |why: &str| Error::invalid(format!("Invalid issuer: {issuer:.300}. {why}."));
        let url = http_client::webhook_url::parse(issuer).map_err(|why| invalid(&why))?;
        if !matches!(url.scheme_str(), Some("http" | "https")) {
            return Err(invalid("It must start with https:// or http://"));
        } else if url.host().is_some_and(|host| host.ends_with(".invalid")) {
            return Err(Error::Unsupported("The issuer of its tokens is left out.".into()));
        } else if audience.is_empty() {
            return Err(Error::invalid("Audience list must have at least 1 item for JWT Authorizer"));
        }
        Ok(Self { source, issuer: issuer.into(), audience, keys: Mutex::default(), last_try: Default::default() })
    }
}
