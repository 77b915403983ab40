//! The kinds of item. An item's path tells its kind.

use aws_protocol::{conformed, schema::Shape};
use base::{Error, Result, Tags, tagged};
use serde_json::{Value, json};

use super::json::{entries, merged, take, text, texts};
use crate::api::{http, rest};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    RestApi,
    Resource,
    Method,
    MethodResponse,
    Integration,
    IntegrationResponse,
    Authorizer,
    Model,
    Validator,
    GatewayResponse,
    Deployment,
    Stage,
    ApiKey,
    UsagePlan,
    UsagePlanKey,
    Account,
    HttpApi,
    Route,
    HttpIntegration,
    HttpAuthorizer,
    HttpDeployment,
    HttpStage,
    Balancer,
    Listener,
    ListenerRule,
    TargetGroup,
}

/// Each kind has the pattern of its paths, its noun, and the member that has the last part of its path.
/// Only templates make the items of load balancers, which have no shapes here.
static KINDS: [(Kind, &str, &str, &str, Option<&Shape>); 26] = {
    use Kind::*;
    [
        (RestApi, "/restapis/*", "API", "id", Some(&rest::REST_API)),
        (Resource, "/restapis/*/resources/*", "Resource", "id", Some(&rest::RESOURCE)),
        (Method, "/restapis/*/resources/*/methods/*", "Method", "httpMethod", Some(&rest::METHOD)),
        (
            MethodResponse,
            "/restapis/*/resources/*/methods/*/responses/*",
            "Response",
            "statusCode",
            Some(&rest::METHOD_RESPONSE),
        ),
        (Integration, "/restapis/*/resources/*/methods/*/integration", "Integration", "", Some(&rest::INTEGRATION)),
        (
            IntegrationResponse,
            "/restapis/*/resources/*/methods/*/integration/responses/*",
            "Response",
            "statusCode",
            Some(&rest::INTEGRATION_RESPONSE),
        ),
        (Authorizer, "/restapis/*/authorizers/*", "Authorizer", "id", Some(&rest::AUTHORIZER)),
        (Model, "/restapis/*/models/*", "Model", "name", Some(&rest::MODEL)),
        (Validator, "/restapis/*/requestvalidators/*", "Request Validator", "id", Some(&rest::REQUEST_VALIDATOR)),
        (
            GatewayResponse,
            "/restapis/*/gatewayresponses/*",
            "Gateway Response",
            "responseType",
            Some(&rest::GATEWAY_RESPONSE),
        ),
        (Deployment, "/restapis/*/deployments/*", "Deployment", "id", Some(&rest::DEPLOYMENT)),
        (Stage, "/restapis/*/stages/*", "Stage", "stageName", Some(&rest::STAGE)),
        (ApiKey, "/apikeys/*", "API Key", "id", Some(&rest::API_KEY)),
        (UsagePlan, "/usageplans/*", "Usage Plan", "id", Some(&rest::USAGE_PLAN)),
        (UsagePlanKey, "/usageplans/*/keys/*", "Usage Plan Key", "id", Some(&rest::USAGE_PLAN_KEY)),
        (Account, "/account/*", "Account", "", Some(&rest::ACCOUNT)),
        (HttpApi, "/apis/*", "API", "apiId", Some(&http::API_SHAPE)),
        (Route, "/apis/*/routes/*", "Route", "routeId", Some(&http::ROUTE)),
        (HttpIntegration, "/apis/*/integrations/*", "Integration", "integrationId", Some(&http::INTEGRATION)),
        (HttpAuthorizer, "/apis/*/authorizers/*", "Authorizer", "authorizerId", Some(&http::AUTHORIZER)),
        (HttpDeployment, "/apis/*/deployments/*", "Deployment", "deploymentId", Some(&http::DEPLOYMENT)),
        (HttpStage, "/apis/*/stages/*", "Stage", "stageName", Some(&http::STAGE)),
        (Balancer, "/loadbalancers/*", "LoadBalancer", "", None),
        (Listener, "/loadbalancers/*/listeners/*", "Listener", "", None),
        (ListenerRule, "/loadbalancers/*/listeners/*/rules/*", "Rule", "", None),
        (TargetGroup, "/targetgroups/*", "TargetGroup", "", None),
    ]
};

const MAX_ITEM_BYTES: usize = 1 << 20;

/// A map's null counts as no entry, except that a mapping template which is null is an empty one.
fn without_nulls(value: &Value, is_of_templates: bool) -> Value {
    let entry = |(name, member): (&str, &Value)| match member {
        Value::Null => is_of_templates.then(|| (name.to_owned(), "".into())),
        _ => Some((name.to_owned(), without_nulls(member, name.ends_with("Templates")))),
    };
    if value.is_object() { entries(value).filter_map(entry).collect() } else { value.clone() }
}

impl Kind {
    pub fn of(path: &str) -> Option<Self> {
        let fits = |pattern: &str| {
            let mut pairs = pattern.split('/').zip(path.split('/'));
            pattern.matches('/').count() == path.matches('/').count()
                && pairs.all(|(wanted, part)| wanted == part || wanted == "*" && !part.is_empty())
        };
        KINDS.iter().find(|(_, pattern, ..)| fits(pattern)).map(|row| row.0)
    }

    pub fn noun(self) -> &'static str {
        KINDS[self as usize].2
    }

    pub fn id_member(self) -> &'static str {
        KINDS[self as usize].3
    }

    pub fn is_of_balancer(self) -> bool {
        KINDS[self as usize].4.is_none()
    }

    pub fn is_of_http_api(self) -> bool {
        KINDS[self as usize].1.starts_with("/apis/")
    }

    pub fn is_api(self) -> bool {
        matches!(self, Self::RestApi | Self::HttpApi)
    }

    pub fn is_deployment(self) -> bool {
        matches!(self, Self::Deployment | Self::HttpDeployment)
    }

    pub fn is_stage(self) -> bool {
        matches!(self, Self::Stage | Self::HttpStage)
    }

    /// Tells whether an item is created by a `PUT` to its own path, and not by a `POST` to its collection.
    pub fn is_named_by_path(self) -> bool {
        use Kind::*;
        matches!(self, Method | MethodResponse | Integration | IntegrationResponse | GatewayResponse | Account)
    }

    pub fn has_tags(self) -> bool {
        self.is_api() || self.is_stage() || matches!(self, Self::ApiKey | Self::UsagePlan)
    }

    pub fn not_found(self) -> Error {
        Error::NotFound(format!("Invalid {} identifier specified", self.noun()))
    }

    fn defaults(self) -> Value {
        match self {
            Self::RestApi => json!({
                "apiKeySource": "HEADER",
                "apiStatus": "AVAILABLE",
                "disableExecuteApiEndpoint": false,
                "endpointConfiguration": { "types": ["EDGE"], "ipAddressType": "ipv4" },
            }),
            Self::Method => json!({ "apiKeyRequired": false }),
            Self::Integration => json!({
                "cacheKeyParameters": [],
                "passthroughBehavior": "WHEN_NO_MATCH",
                "responseTransferMode": "BUFFERED",
                "timeoutInMillis": 29_000,
            }),
            Self::Validator => json!({ "validateRequestBody": false, "validateRequestParameters": false }),
            Self::GatewayResponse => json!({ "defaultResponse": false }),
            Self::Stage => json!({
                "cacheClusterEnabled": false,
                "cacheClusterStatus": "NOT_AVAILABLE",
                "methodSettings": {},
                "tracingEnabled": false,
            }),
            Self::ApiKey => json!({ "enabled": false }),
            Self::UsagePlan => json!({ "apiStages": [] }),
            Self::HttpApi => json!({
                "apiKeySelectionExpression": "$request.header.x-api-key",
                "disableExecuteApiEndpoint": false,
                "ipAddressType": "ipv4",
                "routeSelectionExpression": "$request.method $request.path",
            }),
            Self::Route => json!({ "apiKeyRequired": false, "authorizationType": "NONE" }),
            Self::HttpIntegration => json!({ "connectionType": "INTERNET", "timeoutInMillis": 30_000 }),
            Self::HttpDeployment => json!({ "autoDeployed": false, "deploymentStatus": "DEPLOYED" }),
            Self::HttpStage => {
                json!({ "autoDeploy": false, "defaultRouteSettings": { "detailedMetricsEnabled": false } })
            }
            _ => json!({}),
        }
    }

    /// Checks members that are named as in the API or as in a template, and returns them as they are stored.
    pub fn completed(self, path: &str, members: &Value) -> Result<Value> {
        if members.to_string().len() > MAX_ITEM_BYTES {
            return Err(Error::invalid(format!("One {} can have {MAX_ITEM_BYTES} bytes.", self.noun())));
        }
        let Some(shape) = KINDS[self as usize].4 else { return Ok(members.clone()) };
        let mut given = without_nulls(members, false);
        // Terraform asks for a generated key in this way.
        if self == Self::ApiKey && given["value"] == "" {
            take(&mut given, "value");
        }
        let mut members = merged(self.defaults(), &conformed(&given, shape)?);
        if !self.id_member().is_empty() {
            members[self.id_member()] = path.rsplit('/').next().into();
        }
        if text(&members["protocolType"]) == "WEBSOCKET" {
            return Err(Error::invalid("yukue does not support WebSocket APIs."));
        }
        tagged(Tags::new(), texts(&members["tags"]).map(|(key, value)| (key.into(), value.into())))?;
        Ok(members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_its_own_row() {
        for (place, (kind, pattern, ..)) in KINDS.iter().enumerate() {
            assert_eq!((*kind as usize, Kind::of(pattern)), (place, Some(*kind)));
        }
    }
}
