//! Expands a serverless API into an API, its deployment, its stage and its usage plan. The API gets its functions' events as
//! the property `Events`, and its builder makes routes of them.

use serde_json::{Value, json};

use super::{events::permission, with_globals};
use crate::{Resource, Template, as_list, coerce};

const SERVICE: &str = "apigateway.amazonaws.com";

/// What tells the two kinds of serverless API apart.
struct ApiType {
    /// An event has this type, the API this one under `AWS::Serverless::`, and `Globals` this section.
    name: &'static str,
    /// An event names its API in this property.
    reference: &'static str,
    /// The events that name none make an API with this id.
    implicit: &'static str,
}

const API_TYPES: [ApiType; 2] = [
    ApiType { name: "Api", reference: "RestApiId", implicit: "ServerlessRestApi" },
    ApiType { name: "HttpApi", reference: "ApiId", implicit: "ServerlessHttpApi" },
];

impl ApiType {
    fn api_of<'a>(&self, event: &'a Resource) -> Option<&'a str> {
        let is_event = event.is_generated && event.kind == format!("AWS::Serverless::{}Event", self.name);
        let named = event.properties.get(self.reference).filter(|_| is_event);
        named.map_or(is_event.then_some(self.implicit), |named| named.get("Ref").unwrap_or(named).as_str())
    }
}

/// An event whose API is not in the template stays as it is, and so is left out.
pub fn expand(template: &Template, all: &mut Vec<Resource>) {
    for api_type in &API_TYPES {
        let kind = format!("AWS::Serverless::{}", api_type.name);
        let first = all.iter().find(|event| api_type.api_of(event) == Some(api_type.implicit));
        if let Some(event) = first.filter(|_| all.iter().all(|other| other.id != api_type.implicit)) {
            let (id, pointer) = (api_type.implicit.into(), event.pointer.clone());
            let mut implicit = Resource { id, kind: kind.clone(), pointer, ..Resource::default() };
            implicit.set("StageName", (api_type.name == "Api").then_some("Prod").into());
            all.push(implicit);
        }
        for mut api in Vec::from_iter(all.extract_if(.., |it| it.kind == kind)) {
            (api.properties, api.is_generated) = (with_globals(template, api_type.name, &api), true);
            let events = Vec::from_iter(all.extract_if(.., |event| api_type.api_of(event) == Some(&api.id)));
            let mut made =
                if api_type.name == "Api" { rest_api(&mut api, &events) } else { http_api(&mut api, &events) };
            api.rename("DefinitionBody", "Body");
            api.set("Events", events.iter().map(as_entry).collect());
            made.extend(
                api.properties
                    .remove("Domain")
                    .map(|domain| api.part("DomainName", "AWS::ApiGateway::DomainName", domain)),
            );
            ["AlwaysDeploy", "MergeDefinitions", "OpenApiVersion", "PropagateTags"]
                .iter()
                .for_each(|name| drop(api.take(name)));
            all.push(api);
            made.into_iter().for_each(|resource| add_or_join(all, resource));
        }
    }
}

/// APIs can share one usage plan and its key, which then gets the stages of all.
fn add_or_join(all: &mut Vec<Resource>, mut new: Resource) {
    let Some(old) = all.iter_mut().find(|old| old.id == new.id && old.is_generated && new.id.starts_with("Serverless"))
    else {
        return all.push(new);
    };
    if let Some(Value::Array(stages)) = old.properties.get_mut("ApiStages") {
        stages.extend(as_list(&new.take("ApiStages")).iter().cloned());
    }
}

fn as_entry(event: &Resource) -> Value {
    let mut entry = event.properties.clone();
    entry.retain(|name, _| API_TYPES.iter().all(|api_type| api_type.reference != name));
    match event.attributes.get("Condition") {
        Some(condition) => json!({ "Fn::If": [condition, entry, { "Ref": "AWS::NoValue" }] }),
        None => entry.into(),
    }
}

impl Resource {
    /// Returns a resource of an API, to which a reference can lead as `Api.Name`.
    fn part(&self, name: &str, kind: &str, properties: Value) -> Self {
        Self { sam_name: Some(format!("{}.{name}", self.id)), ..self.child(name, kind, properties) }
    }

    fn take_all(&mut self, names: &str) -> Value {
        names.split_whitespace().map(|name| (name, self.take(name))).collect()
    }

    fn source_arn(&self, rest: &str) -> Value {
        json!({ "Fn::Sub": format!("arn:aws:execute-api:${{AWS::Region}}:${{AWS::AccountId}}:${{{}}}/{rest}", self.id) })
    }
}

/// Returns the name of a stage as it stands in logical ids.
fn in_id(stage: &Value) -> &str {
    stage.as_str().filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric())).unwrap_or_default()
}

/// Lets the API call an event's function, for that route alone where the template spells it out.
fn event_permission(api: &Resource, event: &Resource, suffix: &str) -> Resource {
    let own = |name: &str| event.properties.get(name).and_then(Value::as_str);
    let route = own("Method").zip(own("Path").filter(|path| path.starts_with('/'))).map(|(method, path)| {
        let method = if method.eq_ignore_ascii_case("any") { "*".into() } else { method.to_ascii_uppercase() };
        let parts =
            path.split('/').filter(|part| !part.is_empty()).map(|part| if part.contains('{') { "*" } else { part });
        format!("*/{method}/{}", Vec::from_iter(parts).join("/"))
    });
    let made =
        permission(event, &event.properties["Function"], SERVICE, api.source_arn(route.as_deref().unwrap_or("*")));
    Resource { id: format!("{}{suffix}", event.id), ..made }
}

fn authorizer_permissions(api: &Resource, is_wanted: impl Fn(&Value) -> bool) -> Vec<Resource> {
    let authorizers = api.properties.get("Auth").and_then(|auth| auth["Authorizers"].as_object());
    let wanted = authorizers.into_iter().flatten().filter(|(_, it)| !it["FunctionArn"].is_null() && is_wanted(it));
    let made = |(name, it): (&String, &Value)| {
        let source = api.child(&format!("{name}Authorizer"), "", Value::Null);
        permission(&source, &it["FunctionArn"], SERVICE, api.source_arn("authorizers/*"))
    };
    wanted.map(made).collect()
}

fn rest_api(api: &mut Resource, events: &[Resource]) -> Vec<Resource> {
    api.kind = "AWS::ApiGateway::RestApi".into();
    let endpoint = api.take("EndpointConfiguration");
    if !endpoint.is_null() {
        let (kind, ids) = (endpoint.get("Type").unwrap_or(&endpoint), &endpoint["VPCEndpointIds"]);
        api.set("EndpointConfiguration", json!({ "Types": [kind], "VpcEndpointIds": ids }));
    }
    // SAM ends a deployment's id with a hash, so no template names it. The dot keeps ours from clashing with another id.
    let deployment = api.child(".Deployment", "AWS::ApiGateway::Deployment", json!({ "RestApiId": api.reference() }));
    let mut stage = api.take_all(
        "AccessLogSetting CacheClusterEnabled CacheClusterSize CanarySetting MethodSettings StageName Tags TracingEnabled Variables",
    );
    (stage["RestApiId"], stage["DeploymentId"]) = (api.reference(), deployment.reference());
    let name = in_id(&stage["StageName"]).to_owned();
    let stage = Resource { id: format!("{}{name}Stage", api.id), ..api.part("Stage", "AWS::ApiGateway::Stage", stage) };

    let mut made = authorizer_permissions(api, |it| !coerce(&it["DisableFunctionDefaultPermissions"]).unwrap_or(false));
    made.extend(events.iter().map(|event| event_permission(api, event, if name.is_empty() { "Stage" } else { &name })));
    made.extend(usage_plan(api, &stage));
    made.extend([deployment, stage]);
    made
}

fn usage_plan(api: &mut Resource, stage: &Resource) -> Vec<Resource> {
    let settings =
        api.properties.get_mut("Auth").and_then(Value::as_object_mut).and_then(|auth| auth.remove("UsagePlan"));
    let Some(Value::Object(mut settings)) = settings else { return Vec::new() };
    let owner = match settings.remove("CreateUsagePlan").as_ref().and_then(Value::as_str) {
        Some("PER_API") => &api.id,
        Some("SHARED") => "Serverless",
        _ => return Vec::new(),
    };
    let made = |name, properties| Resource {
        id: format!("{owner}{name}"),
        ..api.part(name, &format!("AWS::ApiGateway::{name}"), properties)
    };
    settings.insert("ApiStages".into(), json!([{ "ApiId": api.reference(), "Stage": stage.reference() }]));
    let (plan, key) = (made("UsagePlan", settings.into()), made("ApiKey", json!({ "Enabled": true })));
    let member = made(
        "UsagePlanKey",
        json!({ "KeyId": key.reference(), "KeyType": "API_KEY", "UsagePlanId": plan.reference() }),
    );
    vec![plan, key, member]
}

fn http_api(api: &mut Resource, events: &[Resource]) -> Vec<Resource> {
    api.kind = "AWS::ApiGatewayV2::Api".into();
    let mut stage = api.take_all("AccessLogSettings DefaultRouteSettings RouteSettings StageName StageVariables");
    (stage["ApiId"], stage["AutoDeploy"], stage["Tags"]) =
        (api.reference(), true.into(), api.properties.get("Tags").cloned().into());
    if stage["StageName"].is_null() {
        stage["StageName"] = "$default".into();
    }
    for event in events.iter().filter(|event| event.properties.contains_key("RouteSettings")) {
        let own = |name: &str| event.properties.get(name).and_then(Value::as_str);
        let key = own("Method")
            .zip(own("Path"))
            .map_or("$default".into(), |(method, path)| format!("{} {path}", method.to_ascii_uppercase()));
        if stage["RouteSettings"].is_null() || stage["RouteSettings"].is_object() {
            stage["RouteSettings"][key] = event.properties["RouteSettings"].clone();
        }
    }
    let name = if stage["StageName"] == "$default" { "ApiGatewayDefault" } else { in_id(&stage["StageName"]) };
    let id = format!("{}{name}Stage", api.id);

    let mut made = authorizer_permissions(api, |it| coerce(&it["EnableFunctionDefaultPermissions"]).unwrap_or(false));
    made.extend(events.iter().map(|event| event_permission(api, event, "")));
    made.push(Resource { id, ..api.part("Stage", "AWS::ApiGatewayV2::Stage", stage) });
    made
}
