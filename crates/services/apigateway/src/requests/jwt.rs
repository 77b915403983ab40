//! Checks a JSON Web Token against the keys that its issuer publishes. As on AWS, only RSA signatures count.
//! <https://docs.aws.amazon.com/apigateway/latest/developerguide/http-api-jwt-authorizer.html>

use std::time::Duration;

use base::Timestamp;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http_client::{webhook, webhook_url};
use hyper::{Request, StatusCode};
use ring::signature::{self, RsaPublicKeyComponents};
use serde_json::{Value, json};
use service::resource::as_text;

use super::{Exchange, Refusal};
use crate::{
    definitions::json::{entries, text, words},
    routes::{IssuerKeys, JwtAuthorizer},
};

const KEYS_KEPT_FOR: Duration = Duration::from_secs(2 * 60 * 60);
/// Anyone can send a token with an unknown key, which makes us ask the issuer at most this often.
const FETCH_PAUSE: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

struct Token<'a> {
    header: Value,
    claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

impl<'a> Token<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let [header, claims] = [header, claims].map(|part| serde_json::from_slice(&decoded(part)?).ok());
        Some(Self { header: header?, claims: claims?, signed, signature: decoded(signature)? })
    }

    fn is_signed_with(&self, key: &Value) -> Option<()> {
        let algorithm = match text(&self.header["alg"]) {
            "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
            "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
            "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
            "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
            "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
            "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
            _ => return None,
        };
        // Some issuers write a number with a leading zero, which `ring` refuses.
        let [n, e] = ["n", "e"]
            .map(|name| Some(Vec::from_iter(decoded(text(&key[name]))?.into_iter().skip_while(|&it| it == 0))));
        RsaPublicKeyComponents { n: n?, e: e? }.verify(algorithm, self.signed.as_bytes(), &self.signature).ok()
    }

    /// The error is the end of a sentence about the token.
    fn check_claims(&self, authorizer: &JwtAuthorizer, now: Timestamp) -> Result<(), &'static str> {
        let (claims, now_secs) = (&self.claims, now.0 as f64 / 1e3);
        let audience = words(claims.get("aud").unwrap_or(&claims["client_id"]));
        let is_ahead = |name| claims.get(name).is_some_and(|time| time.as_f64().is_none_or(|secs| secs > now_secs));
        Err(match claims["exp"].as_f64() {
            _ if claims["iss"] != authorizer.issuer => "is of another issuer",
            _ if !audience.iter().any(|it| authorizer.audience.contains(it)) => "is for another audience",
            None => "has no time of expiry",
            Some(end_secs) if end_secs <= now_secs => "has expired",
            _ if is_ahead("nbf") || is_ahead("iat") => "is not valid yet",
            _ => return Ok(()),
        })
    }

    fn scopes(&self) -> Vec<String> {
        let listed = [words(&self.claims["scope"]), words(&self.claims["scp"])].concat();
        listed.iter().flat_map(|it| it.split_whitespace()).map(Into::into).collect()
    }
}

async fn fetch(url: &str) -> Result<Value, String> {
    let fetched = webhook::send(
        &webhook_url::parse(url)?,
        Request::builder(),
        Default::default(),
        FETCH_TIMEOUT,
        Some(MAX_DOCUMENT_BYTES),
    )
    .await;
    let response = fetched.map_err(|(webhook::Failure::Transient(why) | webhook::Failure::Permanent(why))| why)?;
    let document = serde_json::from_slice(response.body()).ok().filter(|_| response.status() == StatusCode::OK);
    document.ok_or_else(|| format!("{url:.300} answers {}, with no JSON", response.status()))
}

async fn fetch_keys(issuer: &str) -> Result<Vec<Value>, String> {
    let discovery = fetch(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))).await?;
    Ok(template::as_list(&fetch(text(&discovery["jwks_uri"])).await?["keys"]).to_vec())
}

/// Returns the issuer's key with this id. A request whose key is known never waits for another's fetch.
async fn key_named(authorizer: &JwtAuthorizer, id: &Value, now: Timestamp) -> Result<Value, String> {
    let find = |keys: &[Value]| keys.iter().find(|key| key["kid"] == *id).cloned();
    let fresh = || {
        let keys = authorizer.keys.lock();
        find(&keys.all).filter(|_| now.since(keys.fetched_at) < KEYS_KEPT_FOR)
    };
    if let Some(key) = fresh() {
        return Ok(key);
    }
    let mut last_try = authorizer.last_try.lock().await;
    if last_try.as_ref().is_none_or(|(at, _)| now.since(*at) >= FETCH_PAUSE) {
        let fetched = fetch_keys(&authorizer.issuer).await;
        let stored = fetched.map(|all| *authorizer.keys.lock() = IssuerKeys { all, fetched_at: now });
        *last_try = Some((now, stored.err()));
    }
    fresh().ok_or_else(|| match last_try.as_ref().and_then(|(_, failure)| failure.as_ref()) {
        Some(why) => format!("The issuer's keys can't be fetched: {why}."),
        None => "The issuer has no key with the token's kid.".into(),
    })
}

/// AWS gives each claim as a string, and a list as `[a b]`.
fn shown(claim: &Value) -> String {
    claim
        .as_array()
        .map_or_else(|| as_text(claim), |items| format!("[{}]", Vec::from_iter(items.iter().map(as_text)).join(" ")))
}

impl Exchange<'_> {
    pub(super) async fn check_token(&mut self, authorizer: &JwtAuthorizer, scopes: &[String]) -> Result<(), Refusal> {
        let given = self.evaluate(&authorizer.source).unwrap_or_default();
        let bare =
            given.split_once(' ').filter(|(word, _)| word.eq_ignore_ascii_case("bearer")).map_or(&*given, |it| it.1);
        let token =
            Token::parse(bare.trim()).ok_or_else(|| Refusal::unauthorized("The request has no JSON Web Token."))?;
        let checked = token.check_claims(authorizer, self.request.received_at);
        checked.map_err(|why| Refusal::unauthorized(format!("The token {why}.")))?;
        let key = key_named(authorizer, &token.header["kid"], self.gateway.node.clock.steady())
            .await
            .map_err(Refusal::unauthorized)?;
        token
            .is_signed_with(&key)
            .ok_or_else(|| Refusal::unauthorized("The token's signature is not that of its issuer's RSA key."))?;
        let granted = token.scopes();
        if !scopes.is_empty() && !scopes.iter().any(|scope| granted.contains(scope)) {
            return Err(Refusal::denied("Forbidden").because("The token has none of the route's scopes."));
        }
        let claims = Value::from_iter(entries(&token.claims).map(|(name, claim)| (name, shown(claim))));
        let proven = json!({ "claims": claims, "scopes": (!scopes.is_empty()).then_some(granted) });
        self.proof.authorizer = [proven.clone(), json!({ "jwt": proven })];
        self.context.take();
        Ok(())
    }
}
