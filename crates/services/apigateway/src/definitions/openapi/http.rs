//! The items of an HTTP API.

use base::Result;
use serde_json::{Value, json};

use super::{AUTHORIZER, INTEGRATION, Importer, upper};
use crate::definitions::{
    derived_id,
    json::{pick, text},
};

impl Importer<'_> {
    pub(super) fn http_api(&mut self) -> Result<Value> {
        for operation in self.operations() {
            let is_default = operation.path == "$default";
            let key = if is_default { "$default".into() } else { format!("{} {}", operation.method, operation.path) };
            let mut route = self.security(operation.own, Self::add_http_authorizer)?;
            if let Some(given) = operation.own.get(INTEGRATION) {
                let given = self.resolved(given)?;
                let mut members = pick(
                    given,
                    "connectionId description integrationSubtype payloadFormatVersion requestParameters responseParameters \
                     timeoutInMillis",
                );
                members["integrationType"] = upper(&given["type"]);
                members["connectionType"] = upper(&given["connectionType"]);
                for (member, key) in
                    [("integrationUri", "uri"), ("integrationMethod", "httpMethod"), ("credentialsArn", "credentials")]
                {
                    members[member] = given[key].clone();
                }
                let id = derived_id(&["integration", &key]);
                self.parts.push((format!("{}/integrations/{id}", self.api), members));
                route["target"] = format!("integrations/{id}").into();
            }
            route["operationName"] = operation.own["operationId"].clone();
            self.add("routes", &[("routeKey", &key)], route);
        }
        Ok(json!({ "protocolType": "HTTP", "corsConfiguration": self.document["x-amazon-apigateway-cors"] }))
    }

    fn add_http_authorizer(&mut self, name: &str, scheme: &Value) -> (&'static str, String) {
        let given = &scheme[AUTHORIZER];
        let mut members = pick(
            given,
            "authorizerPayloadFormatVersion authorizerResultTtlInSeconds authorizerUri enableSimpleResponses jwtConfiguration",
        );
        members["authorizerType"] = upper(&given["type"]);
        members["authorizerCredentialsArn"] = given["authorizerCredentials"].clone();
        members["identitySource"] =
            text(&given["identitySource"]).split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        if let Some(url) = text(&scheme["openIdConnectUrl"]).strip_suffix("/.well-known/openid-configuration")
            && let Some(settings) = members["jwtConfiguration"].as_object_mut()
        {
            settings.entry("issuer").or_insert(url.into());
        }
        let kind = if members["authorizerType"] == "JWT" { "JWT" } else { "CUSTOM" };
        (kind, self.add("authorizers", &[("name", name)], members))
    }
}
