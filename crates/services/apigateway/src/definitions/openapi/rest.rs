//! The items of a REST API.

use base::Result;
use serde_json::{Value, json};
use service::resource::as_text;

use super::{AUTH_TYPE, AUTHORIZER, INTEGRATION, Importer, Operation, upper};
use crate::definitions::{
    Tree,
    json::{at, entries, flag, pick, text, words},
};

const VALIDATOR: &str = "x-amazon-apigateway-request-validator";

/// A model's name has only letters and digits.
fn model_name(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect()
}

impl<'a> Importer<'a> {
    pub(super) fn rest_api(&mut self) -> Result<Value> {
        let document = self.document;
        for (name, schema) in entries(&document["definitions"]).chain(entries(&document["components"]["schemas"])) {
            self.add_model(name, schema);
        }
        for (kind, response) in entries(&document["x-amazon-apigateway-gateway-responses"]) {
            let members = pick(response, "responseParameters responseTemplates statusCode");
            self.parts.push((format!("{}/gatewayresponses/{kind}", self.api), members));
        }
        self.operations().iter().try_for_each(|operation| self.add_method(operation))?;
        Ok(json!({
            "apiKeySource": upper(&document["x-amazon-apigateway-api-key-source"]),
            "binaryMediaTypes": document["x-amazon-apigateway-binary-media-types"],
            "minimumCompressionSize": document["x-amazon-apigateway-minimum-compression-size"],
            "policy": document.get("x-amazon-apigateway-policy").map(as_text),
        }))
    }

    fn add_model(&mut self, name: &str, schema: &Value) -> String {
        let name = model_name(name);
        let members = json!({ "name": name, "contentType": "application/json", "schema": schema.to_string() });
        self.parts.push((format!("{}/models/{name}", self.api), members));
        name
    }

    fn add_method(&mut self, operation: &Operation<'a>) -> Result<()> {
        let mut resource = Tree::root_resource_id(self.api);
        for part in operation.path.split('/').filter(|part| !part.is_empty()) {
            resource = self.add("resources", &[("parentId", &resource), ("pathPart", part)], json!({}));
        }
        let path = format!("{}/resources/{resource}/methods/{}", self.api, operation.method);
        let mut members = self.security(operation.own, Self::add_rest_authorizer)?;
        members["operationName"] = operation.own["operationId"].clone();
        self.add_validation(operation, &resource, &mut members)?;
        self.parts.push((path.clone(), members));
        for (status, _) in entries(&operation.own["responses"]).filter(|(status, _)| status.parse::<u16>().is_ok()) {
            self.parts.push((format!("{path}/responses/{status}"), json!({})));
        }
        let Some(given) = operation.own.get(INTEGRATION) else { return Ok(()) };
        let given = self.resolved(given)?;
        let mut integration = pick(
            given,
            "cacheKeyParameters connectionId credentials httpMethod requestParameters requestTemplates timeoutInMillis uri",
        );
        for name in ["connectionType", "contentHandling", "passthroughBehavior", "responseTransferMode", "type"] {
            integration[name] = upper(&given[name]);
        }
        self.parts.push((format!("{path}/integration"), integration));
        for (pattern, response) in entries(&given["responses"]) {
            let mut members = pick(response, "contentHandling responseParameters responseTemplates");
            members["selectionPattern"] = (pattern != "default").then_some(pattern).into();
            self.add_response(format!("{path}/integration/responses/{}", as_text(&response["statusCode"])), members);
        }
        Ok(())
    }

    /// A status has one response, so the patterns of several are joined.
    fn add_response(&mut self, path: String, members: Value) {
        match self.parts.iter_mut().find(|(other, _)| *other == path) {
            Some((_, first)) => {
                let both = first["selectionPattern"].as_str().zip(members["selectionPattern"].as_str());
                first["selectionPattern"] = both.map(|(one, other)| format!("(?:{one})|(?:{other})")).into();
            }
            None => self.parts.push((path, members)),
        }
    }

    fn add_validation(&mut self, operation: &Operation<'a>, resource: &str, method: &mut Value) -> Result<()> {
        let body = self.resolved(&operation.own["requestBody"])?;
        let mut schemas = Vec::from_iter(entries(&body["content"]).map(|(kind, it)| (kind.to_owned(), &it["schema"])));
        for parameter in [operation.shared, operation.own].iter().flat_map(|it| template::as_list(&it["parameters"])) {
            let parameter = self.resolved(parameter)?;
            match text(&parameter["in"]) {
                "body" => {
                    let kinds = operation.own.get("consumes").or(self.document.get("consumes"));
                    let kinds = kinds.map_or_else(|| vec!["application/json".into()], words);
                    schemas.extend(kinds.into_iter().map(|kind| (kind, &parameter["schema"])));
                }
                place @ ("header" | "path" | "query") => {
                    let name = format!(
                        "method.request.{}.{}",
                        place.replace("query", "querystring"),
                        text(&parameter["name"])
                    );
                    *at(method, &["requestParameters", &name]) = (flag(&parameter["required"]) == Some(true)).into();
                }
                _ => {}
            }
        }
        for (index, (kind, schema)) in schemas.into_iter().filter(|(_, schema)| schema.is_object()).enumerate() {
            self.resolved(schema)?;
            *at(method, &["requestModels", &kind]) = match schema["$ref"].as_str().and_then(|it| it.rsplit('/').next())
            {
                Some(name) => model_name(name),
                None => self.add_model(&format!("MODEL{resource}{}{index}", operation.method), schema),
            }
            .into();
        }
        if let Some(name) = operation.own[VALIDATOR].as_str().or(self.document[VALIDATOR].as_str()) {
            let given = &self.document["x-amazon-apigateway-request-validators"][name];
            let members = pick(given, "validateRequestBody validateRequestParameters");
            method["requestValidatorId"] = self.add("requestvalidators", &[("name", name)], members).into();
        }
        Ok(())
    }

    fn add_rest_authorizer(&mut self, name: &str, scheme: &Value) -> (&'static str, String) {
        let given = &scheme[AUTHORIZER];
        let mut members = pick(
            given,
            "authorizerCredentials authorizerResultTtlInSeconds authorizerUri identitySource identityValidationExpression \
             jwtConfiguration providerARNs",
        );
        (members["type"], members["authType"]) = (upper(&given["type"]), scheme[AUTH_TYPE].clone());
        if members["type"] != "REQUEST" && members["identitySource"].is_null() {
            members["identitySource"] = format!("method.request.header.{}", text(&scheme["name"])).into();
        }
        let kind = ["COGNITO_USER_POOLS", "JWT"].into_iter().find(|kind| members["type"] == *kind).unwrap_or("CUSTOM");
        (kind, self.add("authorizers", &[("name", name)], members))
    }
}
