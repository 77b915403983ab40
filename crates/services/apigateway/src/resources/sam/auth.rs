//! The `Auth` of a SAM API, and of its events.

use serde_json::{Value, json};
use template::{Properties, as_list};

use super::{Document, place_of};
use crate::definitions::{
    json::{at, entries, flag, members, merged, text, words},
    openapi::{ANY_METHOD, AUTH_TYPE, AUTHORIZER, INTEGRATION, METHODS, authorizes, guard_among, scheme_named},
};

const IAM: &str = "AWS_IAM";
const API_KEY: &str = "api_key";

/// Each list in a `ResourcePolicy` denies a request under one of these conditions.
const DENIALS: [(&str, &str, &str); 8] = [
    ("IntrinsicVpcBlacklist", "StringEquals", "aws:SourceVpc"),
    ("IntrinsicVpcWhitelist", "StringNotEquals", "aws:SourceVpc"),
    ("IntrinsicVpceBlacklist", "StringEquals", "aws:SourceVpce"),
    ("IntrinsicVpceWhitelist", "StringNotEquals", "aws:SourceVpce"),
    ("IpRangeBlacklist", "IpAddress", "aws:SourceIp"),
    ("IpRangeWhitelist", "NotIpAddress", "aws:SourceIp"),
    ("SourceVpcBlacklist", "StringEquals", "aws:SourceVpc"),
    ("SourceVpcWhitelist", "StringNotEquals", "aws:SourceVpc"),
];

const OF_API: &str = "AddApiKeyRequiredToCorsPreflight AddDefaultAuthorizerToCorsPreflight ApiKeyRequired Authorizers \
                      DefaultAuthorizer EnableIamAuthorizer InvokeRole ResourcePolicy UsagePlan";
const OF_EVENT: &str = "ApiKeyRequired AuthorizationScopes Authorizer InvokeRole OverrideApiAuth ResourcePolicy";
const IN_EVENT: &str = "Auth Function Method Path PayloadFormatVersion RequestModel RequestParameters ResponseTransferMode \
                        RouteSettings TimeoutInMillis";
const OF_POLICY: &str = "AwsAccountBlacklist AwsAccountWhitelist CustomStatements";

fn unknown_key<'a>(value: &'a Value, known: &str) -> Option<&'a str> {
    entries(value).map(|(key, _)| key).find(|key| !known.split_whitespace().any(|it| it == *key))
}

/// A guard that is misspelled or misplaced would leave its route open. What SAM passes over gets a note, and the rest is refused.
pub(super) fn check_keys(it: &Properties, auth: &Value, events: &[Value]) -> template::Result<()> {
    let all = || [auth].into_iter().chain(events.iter().map(|event| &event["Auth"]));
    if all().any(|auth| !auth.is_null() && !auth.is_object()) {
        return Err(it.diagnostic("The Auth of an API and of an event must be a map."));
    } else if let Some(key) = unknown_key(auth, OF_API) {
        return Err(it.diagnostic_on("Auth", format!("Auth has no property {key}.")));
    } else if let Some(key) = events.iter().find_map(|event| unknown_key(event, IN_EVENT)) {
        return Err(it.diagnostic(format!("An API's event has no property {key}.")));
    }
    let of_policy = DENIALS.iter().fold(OF_POLICY.to_owned(), |all, (list, ..)| format!("{all} {list}"));
    let of_events = all().skip(1).filter_map(|auth| unknown_key(auth, OF_EVENT));
    for key in of_events.chain(all().filter_map(|auth| unknown_key(&auth["ResourcePolicy"], &of_policy))) {
        it.note(it.diagnostic(format!("In an Auth, {key} has no effect and guards nothing. Is it misspelled?")));
    }
    Ok(())
}

/// Returns the statements that a `ResourcePolicy` stands for, about the requests that `resource` fits.
fn statements_of(given: &Value, resource: &str) -> Vec<Value> {
    let statement = |effect, principal| json!({ "Effect": effect, "Principal": principal, "Action": "execute-api:Invoke", "Resource": resource });
    let mut statements = as_list(&given["CustomStatements"]).to_vec();
    for (list, effect) in [("AwsAccountWhitelist", "Allow"), ("AwsAccountBlacklist", "Deny")] {
        statements.extend(given.get(list).map(|accounts| statement(effect, json!({ "AWS": words(accounts) }))));
    }
    for (list, operator, key) in DENIALS.into_iter().filter(|(list, ..)| !given[list].is_null()) {
        let condition = json!({ "Condition": { operator: { key: given[list] } } });
        statements.extend([statement("Allow", json!("*")), merged(statement("Deny", json!("*")), &condition)]);
    }
    statements
}

impl Document<'_> {
    pub(super) fn add_auth(&mut self, auth: &Value, events: &[Value]) -> Result<(), String> {
        for (name, given) in entries(&auth["Authorizers"]).filter(|(name, _)| *name != IAM) {
            *at(self.root, &["components", "securitySchemes", name]) = self.scheme_of(given);
        }
        let schemes = members(at(self.root, &["components", "securitySchemes"]));
        schemes.entry(IAM).or_insert(json!({ "type": "apiKey", "name": "Authorization", AUTH_TYPE: "awsSigv4" }));
        schemes.entry(API_KEY).or_insert(json!({ "type": "apiKey", "name": "x-api-key" }));

        let places = entries(&self.root["paths"]).flat_map(|(path, own)| {
            entries(own)
                .filter(|(method, _)| METHODS.contains(method))
                .map(move |(method, _)| (path.into(), method.into()))
        });
        let mut statements = statements_of(&auth["ResourcePolicy"], "execute-api:/*");
        for place in Vec::<(String, String)>::from_iter(places) {
            let event = events.iter().find(|event| place_of(event) == place);
            self.secure(&place, auth, event)?;
            let method = if place.1 == ANY_METHOD { "*".into() } else { place.1.to_ascii_uppercase() };
            let path =
                Vec::from_iter(place.0.split('/').map(|part| if part.starts_with('{') { "*" } else { part })).join("/");
            statements.extend(statements_of(
                &event.unwrap_or_default()["Auth"]["ResourcePolicy"],
                &format!("execute-api:/*/{method}{path}"),
            ));
        }
        if !statements.is_empty() {
            let policy = at(self.root, &["x-amazon-apigateway-policy"]);
            statements.extend(as_list(&policy["Statement"]).iter().cloned());
            *policy = json!({ "Version": "2012-10-17", "Statement": statements });
        }
        Ok(())
    }

    /// An event's own settings count most, then those in the document, and then the API's defaults.
    fn secure(&mut self, place: &(String, String), auth: &Value, event: Option<&Value>) -> Result<(), String> {
        let own = &event.unwrap_or_default()["Auth"];
        let is_spared = |setting: &str| place.1 == "options" && flag(&auth[setting]) == Some(false);
        let path = &self.root["paths"][&place.0];
        let mut security =
            as_list(guard_among([&path[&place.1], path, self.root], "security").unwrap_or_default()).to_vec();
        let is_authorizer = |name: &str| name == "NONE" || scheme_named(self.root, name).is_some_and(authorizes);
        let has_authorizer = security.iter().flat_map(entries).any(|(name, _)| is_authorizer(name));
        let usual = auth["DefaultAuthorizer"]
            .as_str()
            .filter(|_| !has_authorizer && !is_spared("AddDefaultAuthorizerToCorsPreflight"));
        let name = own["Authorizer"].as_str().or(usual);
        if let Some(name) = name {
            if !is_authorizer(name) {
                return Err(format!(
                    "{} {} has the authorizer {name}, which the API does not define.",
                    place.1, place.0
                ));
            }
            security.retain(|requirement| !entries(requirement).any(|(name, _)| is_authorizer(name)));
            security.push(json!({ name: own.get("AuthorizationScopes").unwrap_or(&auth["Authorizers"][name]["AuthorizationScopes"]) }));
        }
        let usual = flag(&auth["ApiKeyRequired"]).filter(|_| !is_spared("AddApiKeyRequiredToCorsPreflight"));
        security.extend((flag(&own["ApiKeyRequired"]).or(usual) == Some(true)).then(|| json!({ API_KEY: [] })));

        let is_of_rest_event = self.is_rest && event.is_some();
        let operation = self.operation(place);
        *at(operation, &["security"]) = security.into();
        if name == Some(IAM) && is_of_rest_event {
            let role = match own["InvokeRole"].as_str().or(auth["InvokeRole"].as_str()) {
                None | Some("CALLER_CREDENTIALS") => "arn:aws:iam::*:user/*",
                Some("NONE") => return Ok(()),
                Some(role) => role,
            };
            members(at(operation, &[INTEGRATION])).entry("credentials").or_insert(role.into());
        }
        Ok(())
    }

    fn scheme_of(&self, given: &Value) -> Value {
        let identity = &given["Identity"];
        let header = identity["Header"].as_str().unwrap_or("Authorization");
        let (start, of_request) = if self.is_rest { ("", "method.request.") } else { ("$", "request.") };
        let lists = [
            ("Headers", format!("{of_request}header")),
            ("QueryStrings", format!("{of_request}querystring")),
            ("StageVariables", "stageVariables".into()),
            ("Context", "context".into()),
        ];
        let sources = lists.iter().flat_map(|(list, place)| {
            words(&identity[list]).into_iter().map(move |name| format!("{start}{place}.{name}"))
        });
        let authorizer = if let Some(settings) = given.get("JwtConfiguration") {
            json!({ "type": "jwt", "jwtConfiguration": settings, "identitySource": given["IdentitySource"] })
        } else if let Some(pools) = given.get("UserPoolArn") {
            json!({ "type": "cognito_user_pools", "providerARNs": as_list(pools) })
        } else {
            let is_for_token = self.is_rest && text(&given["FunctionPayloadType"]) != "REQUEST";
            json!({
                "type": if is_for_token { "token" } else { "request" },
                "authorizerUri": self.uri_of(&given["FunctionArn"]),
                "authorizerCredentials": given["FunctionInvokeRole"],
                "authorizerResultTtlInSeconds": identity["ReauthorizeEvery"],
                "authorizerPayloadFormatVersion": given["AuthorizerPayloadFormatVersion"],
                "enableSimpleResponses": given["EnableSimpleResponses"],
                "identitySource": (!is_for_token).then(|| Vec::from_iter(sources).join(",")),
                "identityValidationExpression": identity["ValidationExpression"],
            })
        };
        json!({ "type": "apiKey", "name": header, "in": "header", AUTHORIZER: authorizer })
    }
}
