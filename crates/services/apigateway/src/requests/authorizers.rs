//! Asks a function whether a request may go on, and keeps its verdict for a while.

use std::{sync::Arc, time::Duration};

use hyper::StatusCode;
use lambda::{Invocation, Outcome};
use policy::Policy;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Exchange, Refusal};
use crate::{
    definitions::json::{entries, merged, take},
    routes::{FunctionAuthorizer, Grant, Verdict},
};

const TIMEOUT: Duration = Duration::from_secs(29);
const MAX_KEPT_VERDICTS: usize = 10_000;
const MAX_KEPT_BYTES: usize = 16 << 10;

fn failed(cause: impl ToString) -> Refusal {
    Refusal::failed("AUTHORIZER_FAILURE", StatusCode::INTERNAL_SERVER_ERROR, cause)
}

fn verdict_in(result: &Value, authorizer: &FunctionAuthorizer, is_rest: bool) -> Result<Verdict, String> {
    let grant = match (authorizer.answers_simply, &result["isAuthorized"], result["policyDocument"].as_object()) {
        (true, Value::Bool(true), _) => Grant::Everything,
        (true, Value::Bool(false), _) => Grant::Nothing,
        (true, ..) => return Err("isAuthorized must be true or false".into()),
        (false, _, Some(document)) => Grant::ByPolicy(Policy::new(document.clone(), policy::Kind::Identity)?),
        (false, _, None) => return Err("there must be a policyDocument".into()),
    };
    if is_rest && entries(&result["context"]).any(|(_, value)| value.is_object() || value.is_array()) {
        return Err("the context can have only strings, numbers and booleans".into());
    }
    let api_key = result["usageIdentifierKey"].as_str().map(Into::into);
    Ok(Verdict { grant, principal: result["principalId"].clone(), context: result["context"].clone(), api_key })
}

impl Exchange<'_> {
    pub(super) async fn verdict_of(&mut self, authorizer: &FunctionAuthorizer) -> Result<Arc<Verdict>, Refusal> {
        let identity = self.identity_for(authorizer)?;
        let (key, now) = (Sha256::digest(json!(identity).to_string()).into(), self.gateway.node.clock.steady());
        let kept =
            authorizer.verdicts.lock().get::<[u8; 32]>(&key).filter(|(end, _)| now < *end).map(|(_, it)| it.clone());
        let verdict = match kept {
            Some(verdict) => verdict,
            None => {
                let (verdict, bytes) = self.ask(authorizer, identity).await?;
                let (verdict, mut verdicts) = (Arc::new(verdict), authorizer.verdicts.lock());
                if verdicts.len() == MAX_KEPT_VERDICTS {
                    verdicts.clear();
                }
                if !authorizer.ttl.is_zero() && bytes <= MAX_KEPT_BYTES {
                    verdicts.insert(key, (now + authorizer.ttl, verdict.clone()));
                }
                verdict
            }
        };
        // A REST API gives every value as a string.
        let shown = |value: &Value| {
            template::scalar(value).filter(|_| self.stage.is_rest).map_or_else(|| value.clone(), Value::from)
        };
        let context = Value::from_iter(entries(&verdict.context).map(|(name, value)| (name, shown(value))));
        let flat = merged(context, &json!({ "principalId": verdict.principal }));
        self.proof.authorizer = [flat, json!({ "lambda": verdict.context })];
        self.context.take();
        Ok(verdict)
    }

    /// Returns the values of the identity sources. A REST API's authorizer that keeps no verdicts can do without them.
    fn identity_for(&self, authorizer: &FunctionAuthorizer) -> Result<Vec<String>, Refusal> {
        let is_needed = !self.stage.is_rest || authorizer.is_for_token || !authorizer.ttl.is_zero();
        let mut values = Vec::new();
        for source in &authorizer.sources {
            let value = self.evaluate(source).unwrap_or_default();
            let pattern = authorizer.pattern.as_ref().filter(|_| authorizer.is_for_token);
            if is_needed && value.is_empty() {
                return Err(Refusal::unauthorized(format!("The request lacks {}.", source.written)));
            } else if pattern.is_some_and(|pattern| !pattern.is_match(&value).unwrap_or(false)) {
                return Err(Refusal::unauthorized("The token does not fit the authorizer's validation expression."));
            }
            values.push(value);
        }
        Ok(values)
    }

    fn authorizer_event(&self, authorizer: &FunctionAuthorizer, identity: Vec<String>) -> Value {
        let arn = self.method_arn();
        if authorizer.is_for_token {
            return json!({ "type": "TOKEN", "authorizationToken": identity.concat(), "methodArn": arn });
        }
        let mut event = if authorizer.is_v2 { self.event_v2(&self.request) } else { self.event_v1(&self.request) };
        ["body", "isBase64Encoded"].iter().for_each(|name| drop(take(&mut event, name)));
        if authorizer.is_v2 {
            return merged(event, &json!({ "type": "REQUEST", "routeArn": arn, "identitySource": identity }));
        }
        for name in ["queryStringParameters", "multiValueQueryStringParameters", "pathParameters", "stageVariables"] {
            event[name] = merged(json!({}), &event[name]);
        }
        let joined = (!self.stage.is_rest).then(|| identity.join(","));
        merged(
            event,
            &json!({ "type": "REQUEST", "methodArn": arn, "identitySource": joined, "authorizationToken": joined }),
        )
    }

    /// Returns the verdict, and the size of the result that it came in.
    async fn ask(
        &mut self,
        authorizer: &FunctionAuthorizer,
        identity: Vec<String>,
    ) -> Result<(Verdict, usize), Refusal> {
        let caller =
            self.caller(&authorizer.credentials, format!("{}/authorizers/{}", self.stage.api_arn, authorizer.id))?;
        let payload = self.authorizer_event(authorizer, identity).to_string().into();
        let invocation =
            Invocation { id: cluster::new_id(), payload, parent: Some(self.request.id), ..Invocation::default() };
        let invoked =
            tokio::time::timeout(TIMEOUT, self.gateway.lambda.invoke(&caller, &authorizer.function, invocation));
        let finished = invoked.await.map_err(|_| failed("The authorizer did not answer in time."))?.map_err(failed)?;
        let result = finished.outcome.json();
        if result["errorMessage"] == "Unauthorized" {
            return Err(Refusal::unauthorized("The authorizer has said so."));
        } else if let Outcome::Failed(_) = finished.outcome {
            self.outcome.add_invocation(self.gateway, &authorizer.function, &finished);
            return Err(failed("The authorizer has failed."));
        }
        let malformed = |why| Refusal {
            kind: "AUTHORIZER_CONFIGURATION_ERROR",
            ..failed(format!("In the authorizer's result, {why}."))
        };
        Ok((verdict_in(&result, authorizer, self.stage.is_rest).map_err(malformed)?, finished.outcome.payload().len()))
    }
}
