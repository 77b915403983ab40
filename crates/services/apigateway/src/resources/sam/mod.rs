//! Adds to an API's OpenAPI document what SAM would: its functions' events, and its `Auth`, `Cors`, `Models` and
//! `GatewayResponses`. That is done here and not in the transform, since it needs the properties' values.
//! <https://docs.aws.amazon.com/serverless-application-model/latest/developerguide/sam-resource-api.html>

mod auth;

use serde_json::{Value, json};
use service::resource::{StackBuilder, as_text};
use template::{Properties, Result, as_list};

use crate::definitions::{
    json::{at, entries, flag, members, text},
    openapi::{ANY_METHOD, INTEGRATION, METHODS, normal_form, path_key},
};

/// An API's document, while it is being completed.
struct Document<'a> {
    root: &'a mut Value,
    is_rest: bool,
    region: &'a str,
}

/// Returns the keys under which a document has an event's path and its method.
fn place_of(event: &Value) -> (String, String) {
    let (path, method) = (event["Path"].as_str().unwrap_or("$default"), text(&event["Method"]).to_ascii_lowercase());
    (path_key(path), if ["", "any"].contains(&&*method) { ANY_METHOD.into() } else { method })
}

pub fn complete(body: &mut Value, stack: &StackBuilder, it: &Properties) -> Result<()> {
    if body.is_null() {
        *body = json!({ "openapi": "3.0.1", "info": { "title": it.stack_context().stack } });
    }
    *body = normal_form(body).map_err(|why| it.diagnostic_on("Body", why))?;
    let mut document = Document { root: body, is_rest: it.resource.kind.ends_with("RestApi"), region: stack.region() };
    let (events, auth) = (it.value("Events")?, it.value("Auth")?);
    auth::check_keys(it, &auth, as_list(&events))?;
    as_list(&events).iter().try_for_each(|event| document.add_event(event)).map_err(|why| it.diagnostic(why))?;
    document.add_cors(&it.value("Cors")?);
    document.add_auth(&auth, as_list(&events)).map_err(|why| it.diagnostic_on("Auth", why))?;
    for (name, schema) in entries(&it.value("Models")?) {
        *at(document.root, &["components", "schemas", name]) = schema.clone();
    }
    entries(&it.value("GatewayResponses")?).for_each(|(kind, response)| document.add_gateway_response(kind, response));
    Ok(())
}

impl Document<'_> {
    fn operation(&mut self, (path, method): &(String, String)) -> &mut Value {
        at(self.root, &["paths", path, method])
    }

    fn uri_of(&self, function: &Value) -> String {
        format!("arn:aws:apigateway:{}:lambda:path/2015-03-31/functions/{}/invocations", self.region, text(function))
    }

    /// An integration that the document has already stays.
    fn add_event(&mut self, event: &Value) -> Result<(), String> {
        let place = place_of(event);
        if !METHODS.contains(&&*place.1) {
            return Err(format!("An event has the Method {}, which no API has.", event["Method"]));
        }
        let version = (!self.is_rest).then(|| event.get("PayloadFormatVersion").map_or("2.0".into(), as_text));
        let integration = json!({
            "type": "aws_proxy",
            "httpMethod": "POST",
            "uri": self.uri_of(&event["Function"]),
            "payloadFormatVersion": version,
            "timeoutInMillis": event["TimeoutInMillis"],
            "responseTransferMode": event["ResponseTransferMode"],
        });
        let operation = self.operation(&place);
        members(operation).entry(INTEGRATION).or_insert(integration);
        let mut parameters = as_list(&operation["parameters"]).to_vec();
        for given in as_list(&event["RequestParameters"]) {
            let (name, settings) = entries(given).next().unwrap_or((text(given), &Value::Null));
            let (within, name) = name.trim_start_matches("method.request.").split_once('.').unwrap_or_default();
            parameters.push(
                json!({ "in": within.replace("querystring", "query"), "name": name, "required": settings["Required"] }),
            );
        }
        operation["parameters"] = parameters.into();
        self.add_model(&place, &event["RequestModel"]);
        Ok(())
    }

    fn add_model(&mut self, place: &(String, String), given: &Value) {
        let Some(name) = given["Model"].as_str() else { return };
        let schema = json!({ "$ref": format!("#/components/schemas/{name}") });
        *at(self.operation(place), &["requestBody", "content", "application/json", "schema"]) = schema;
        let [body, parameters] = ["ValidateBody", "ValidateParameters"].map(|name| flag(&given[name]) == Some(true));
        let validator = format!("body-{body}-parameters-{parameters}");
        *at(self.root, &["x-amazon-apigateway-request-validators", &validator]) =
            json!({ "validateRequestBody": body, "validateRequestParameters": parameters });
        self.operation(place)["x-amazon-apigateway-request-validator"] = validator.into();
    }

    /// Gives each path that lacks one an `OPTIONS` method, which answers a browser's preflight request.
    fn add_cors(&mut self, cors: &Value) {
        let origin = cors.get("AllowOrigin").unwrap_or(cors).as_str().unwrap_or("'*'");
        for (_, path) in
            members(at(self.root, &["paths"])).iter_mut().filter(|(_, path)| !cors.is_null() && path.is_object())
        {
            let has = |method: &str| method == "options" || !path[method].is_null() || !path[ANY_METHOD].is_null();
            let methods = Vec::from_iter(METHODS.into_iter().filter(|it| *it != ANY_METHOD && has(it))).join(",");
            let headers = [
                ("Allow-Origin", json!(origin)),
                (
                    "Allow-Methods",
                    cors.get("AllowMethods").cloned().unwrap_or(format!("'{}'", methods.to_ascii_uppercase()).into()),
                ),
                ("Allow-Headers", cors["AllowHeaders"].clone()),
                ("Max-Age", cors["MaxAge"].clone()),
                ("Allow-Credentials", (flag(&cors["AllowCredentials"]) == Some(true)).then_some("'true'").into()),
            ];
            let headers = Value::from_iter(
                headers.map(|(name, value)| (format!("method.response.header.Access-Control-{name}"), value)),
            );
            let response = json!({ "statusCode": "200", "responseParameters": headers, "responseTemplates": { "application/json": "{}\n" } });
            let mock = json!({ "type": "mock", "responses": { "default": response } });
            members(path).entry("options").or_insert(json!({ INTEGRATION: mock }));
        }
    }

    fn add_gateway_response(&mut self, kind: &str, given: &Value) {
        let headers = entries(&given["ResponseParameters"]["Headers"]);
        let headers =
            Value::from_iter(headers.map(|(name, value)| (format!("gatewayresponse.header.{name}"), value.clone())));
        *at(self.root, &["x-amazon-apigateway-gateway-responses", kind]) = json!({ "statusCode": given["StatusCode"], "responseParameters": headers, "responseTemplates": given["ResponseTemplates"] });
    }
}
