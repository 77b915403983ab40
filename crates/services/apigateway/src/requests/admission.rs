//! Decides whether a request may go on to its integration. Only a signature needs the body, so a request that brings any
//! other proof is read only once that has been accepted.
//! <https://docs.aws.amazon.com/apigateway/latest/developerguide/apigateway-authorization-flow.html>

use std::io::Read;

use auth::AuthRequest;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use hyper::{StatusCode, header::CONTENT_ENCODING};
use policy::{Decision, Policy};
use service::body::{BodyKind, Limit, RequestBody, Share};

use super::{Exchange, Refusal};
use crate::routes::{Authorization, Authorizer, Grant, Route, Source, Validator};

const LIMIT: Limit = Limit::of(10 << 20);
const INVOKE: &str = "execute-api:Invoke";

impl Exchange<'_> {
    /// Reads the body, and returns its share of the server's memory.
    pub(super) async fn admit(&mut self, route: &Route, body: &mut RequestBody) -> Result<Share, Refusal> {
        let cannot_run =
            |why| Refusal::failed("AUTHORIZER_CONFIGURATION_ERROR", StatusCode::INTERNAL_SERVER_ERROR, why);
        let policy = self.stage.policy.as_ref().map_err(cannot_run)?.as_ref();
        let authorization = route.authorization.as_ref().map_err(cannot_run)?;
        let (mut share, mut key) = (None, None);
        match authorization {
            Authorization::None => self.check_policy(policy, false)?,
            Authorization::Iam => share = Some(Box::pin(self.admit_signer(policy, body)).await?),
            Authorization::By(authorizer, scopes) => key = Box::pin(self.admit_by(authorizer, scopes, policy)).await?,
        }
        self.check_usage(route, key)?;
        let share = match share {
            Some(share) => share,
            None => {
                let (bytes, share) =
                    self.call.read_unsigned(body, LIMIT).await.map_err(|it| Refusal::of_server(&it))?;
                self.request.body = bytes;
                share
            }
        };
        let share = match self.request.header(CONTENT_ENCODING).filter(|_| self.stage.is_rest) {
            Some(coding) => Box::pin(self.decompress(&coding.to_ascii_lowercase(), share)).await?,
            None => share,
        };
        self.context.take();
        self.validate(route.validator.as_ref().map_err(Refusal::misconfigured)?).map(|()| share)
    }

    /// A REST API decompresses a body before anything reads it, unless its type is binary.
    async fn decompress(&mut self, coding: &str, share: Share) -> Result<Share, Refusal> {
        let packed = self.request.body.clone();
        let reader: Box<dyn Read + Send> = match coding {
            _ if packed.is_empty() || self.stage.is_binary(&self.content_type()) => return Ok(share),
            "gzip" => Box::new(MultiGzDecoder::new(&packed[..])),
            "deflate" => Box::new(ZlibDecoder::new(&packed[..])),
            _ => return Ok(share),
        };
        drop(share);
        let share = self.call.services.budget.admit(BodyKind::Messages, LIMIT.bytes).await;
        let (share, mut plain) = (share.map_err(|it| Refusal::of_server(&it))?, Vec::new());
        match reader.take(LIMIT.bytes as u64 + 1).read_to_end(&mut plain) {
            Ok(bytes) if bytes > LIMIT.bytes => Err(Refusal::typed("REQUEST_TOO_LARGE", StatusCode::PAYLOAD_TOO_LARGE)),
            Ok(_) => {
                self.request.body = plain.into();
                Ok(share)
            }
            Err(why) => Err(Refusal::typed("UNSUPPORTED_MEDIA_TYPE", StatusCode::UNSUPPORTED_MEDIA_TYPE)
                .because(format!("The body is not in {coding}: {why}."))),
        }
    }

    fn decision_of(&self, policy: &Policy) -> Decision {
        let anyone = self.gateway.access.anonymous(self.call.peer.origin);
        anyone.resource_decision(AuthRequest::new(INVOKE, &self.method_arn()).under(Some(policy)))
    }

    /// The API's policy must not deny the request. It must also allow it, unless something else has.
    fn check_policy(&self, policy: Option<&Policy>, is_allowed: bool) -> Result<(), Refusal> {
        let how = match policy.map(|policy| self.decision_of(policy)) {
            Some(Decision::Deny) => " with an explicit deny",
            Some(Decision::ImplicitDeny | Decision::Delegated) if !is_allowed => "",
            _ => return Ok(()),
        };
        let arn = self.method_arn().replace(&self.gateway.account().id()[..8], "********");
        Err(Refusal::denied(format!("User: anonymous is not authorized to perform: {INVOKE} on resource: {arn}{how}")))
    }

    async fn admit_signer(&mut self, policy: Option<&Policy>, body: &mut RequestBody) -> Result<Share, Refusal> {
        let read = self.call.read_signed(("execute-api", &self.stage.region), body, LIMIT).await;
        let (signer, bytes, share) = read.map_err(|error| Refusal::of_server(&error))?;
        let allowed = signer.authorize_request(AuthRequest::new(INVOKE, &self.method_arn()).under(policy));
        (self.proof.signer, self.request.body) = (Some(signer), bytes);
        allowed.map(|()| share).map_err(|denied| Refusal::denied(denied.to_string()))
    }

    /// Returns the API key that the authorizer names, if any.
    async fn admit_by(
        &mut self,
        authorizer: &Authorizer,
        scopes: &[String],
        policy: Option<&Policy>,
    ) -> Result<Option<String>, Refusal> {
        let function = match authorizer {
            Authorizer::Function(function) => function,
            Authorizer::Jwt(jwt) => {
                self.check_policy(policy, false)?;
                return self.check_token(jwt, scopes).await.map(|()| None);
            }
        };
        self.check_policy(policy, true)?;
        let verdict = self.verdict_of(function).await?;
        let decision = match &verdict.grant {
            Grant::Everything => Decision::Allow,
            Grant::Nothing => Decision::Deny,
            Grant::ByPolicy(own) => self.decision_of(own),
        };
        let refusal = match decision {
            Decision::Allow => return Ok(verdict.api_key.clone()),
            Decision::Deny => Refusal::denied("User is not authorized to access this resource with an explicit deny"),
            _ if policy.is_some_and(|policy| self.decision_of(policy) == Decision::Allow) => {
                return Ok(verdict.api_key.clone());
            }
            _ => Refusal::denied("User is not authorized to access this resource"),
        };
        Err(refusal.because(format!("The authorizer does not allow {}.", self.method_arn())))
    }

    fn check_usage(&mut self, route: &Route, key_from_authorizer: Option<String>) -> Result<(), Refusal> {
        let (stage, usage, now) = (self.stage, &self.gateway.usage, self.request.received_at);
        let throttled = || Refusal::typed("THROTTLED", StatusCode::TOO_MANY_REQUESTS);
        if route.needs_api_key {
            let in_header = || self.value(&Source::Header("x-api-key".into()), None).map(String::from);
            let key =
                if stage.takes_key_from_authorizer { key_from_authorizer } else { in_header() }.unwrap_or_default();
            let keys = self.gateway.keys();
            let Some(plan) = keys.plan(stage, &key) else {
                let refusal = Refusal::typed("INVALID_API_KEY", StatusCode::FORBIDDEN);
                return Err(refusal
                    .because("The request has no API key that is enabled and is in a usage plan with this stage."));
            };
            self.proof.api_key = Some((plan.key_id.clone(), key));
            let method = format!("{}/{}", self.resource(), route.method);
            let (counter, rate) = plan.method_rates.get(&method).map_or(("", plan.rate), |rate| (&method, Some(*rate)));
            if rate.is_some_and(|rate| !usage.take_token(format!("{} {counter}", plan.counter), rate, now)) {
                return Err(throttled().because("The key is over its usage plan's rate."));
            } else if plan.quota.is_some_and(|quota| !usage.take_from_quota(&plan.counter, quota, now)) {
                return Err(Refusal::new("QUOTA_EXCEEDED", StatusCode::TOO_MANY_REQUESTS, "Limit Exceeded"));
            }
        }
        match route.rate {
            Some(rate) if !usage.take_token(format!("{} {} {}", stage.api_id, stage.name, route.key), rate, now) => {
                Err(throttled().because("The route is over the rate that its stage allows."))
            }
            _ => Ok(()),
        }
    }

    fn validate(&self, validator: &Validator) -> Result<(), Refusal> {
        let is_missing = |source| self.value(source, None).is_none_or(|value| value.trim().is_empty());
        let missing = Vec::from_iter(
            validator.parameters.iter().filter(|(_, source)| is_missing(source)).map(|(name, _)| &**name),
        );
        if !missing.is_empty() {
            let message = format!("Missing required request parameters: [{}]", missing.join(", "));
            return Err(Refusal::new("BAD_REQUEST_PARAMETERS", StatusCode::BAD_REQUEST, message));
        }
        let body = &self.request.body;
        let checked = aws_protocol::offload_if_large(body, || validator.check_body(|| self.content_type(), body));
        checked.map_err(|why| {
            Refusal::new("BAD_REQUEST_BODY", StatusCode::BAD_REQUEST, "Invalid request body").because(why)
        })
    }
}
