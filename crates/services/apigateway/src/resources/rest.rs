//! The types of a REST API, with its keys and usage plans.

use serde_json::{Value, json};
use service::resource::{Built, StackBuilder, as_text, ignore_if_on, left_out, return_values};
use template::{Properties, Result, as_list};

use super::{DEFINITION, DEPLOYMENT, Part, USE, add, in_api, own_id, tags_of, with_body};
use crate::definitions::{
    Kind, Tree, derived_id,
    json::{merged, pick, take, text},
};

const OF_A_STAGE: &str = "AccessLogSetting CacheClusterEnabled CacheClusterSize ClientCertificateId Description DocumentationVersion TracingEnabled Variables";

pub fn api(stack: &StackBuilder, it: &Properties) -> Built {
    let id = own_id(stack, it);
    let path = format!("/restapis/{id}");
    let mut own = it.pick(
        "ApiKeySourceType BinaryMediaTypes Description DisableExecuteApiEndpoint EndpointAccessMode EndpointConfiguration \
         MinimumCompressionSize Name Policy SecurityPolicy",
    )?;
    if let Some(policy) = own.get_mut("Policy") {
        *policy = as_text(policy).into();
    }
    super::note_if_private(stack, it, as_list(&own["EndpointConfiguration"]["Types"]).contains(&json!("PRIVATE")));
    it.accept("FailOnWarnings Mode Parameters");
    it.ignore("CloneFrom");
    let (members, parts) = match with_body(stack, it, &path, &merged(own, &tags_of(it)?))? {
        Ok(both) => both,
        Err(why) => return left_out(None, why),
    };
    let values = return_values(&id, [("RestApiId", &id), ("RootResourceId", &Tree::root_resource_id(&path))]);
    add(stack, it, Part::<DEFINITION>::new(stack, path, members).with_parts(parts), values)
}

/// Adds an item whose `Ref` is its id, which it also has as an attribute.
fn add_named(
    stack: &StackBuilder,
    it: &Properties,
    collection: String,
    id: &str,
    members: Value,
    attribute: &'static str,
) -> Built {
    add(
        stack,
        it,
        Part::<DEFINITION>::new(stack, format!("{collection}/{id}"), members),
        return_values(id, [(attribute, id)]),
    )
}

pub fn resource(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let id = derived_id(&[&it.need::<String>("ParentId")?, &it.need::<String>("PathPart")?]);
        add_named(stack, it, format!("{api}/resources"), &id, it.pick("ParentId PathPart")?, "ResourceId")
    })
}

pub fn method(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let (resource, method) =
            (it.need::<String>("ResourceId")?, it.need::<String>("HttpMethod")?.to_ascii_uppercase());
        let path = format!("{api}/resources/{resource}/methods/{method}");
        let members = it.pick(
            "ApiKeyRequired AuthorizationScopes AuthorizationType AuthorizerId OperationName RequestModels RequestParameters \
             RequestValidatorId",
        )?;
        let usual = json!({ "AuthorizationType": if members["AuthorizerId"].is_null() { "NONE" } else { "CUSTOM" } });
        let responses = |under: &str, all: &Value| {
            Vec::from_iter(
                as_list(all).iter().map(|it| (format!("{under}/responses/{}", as_text(&it["StatusCode"])), it.clone())),
            )
        };
        let (mut parts, mut integration) = (responses(&path, &it.value("MethodResponses")?), it.value("Integration")?);
        if !integration.is_null() {
            let (own, all) = (format!("{path}/integration"), take(&mut integration, "IntegrationResponses"));
            parts.extend([(own.clone(), integration)].into_iter().chain(responses(&own, &all)));
        }
        let values = return_values(&format!("{}|{resource}|{method}", api.trim_start_matches("/restapis/")), []);
        add(stack, it, Part::<DEFINITION>::new(stack, path, merged(usual, &members)).with_parts(parts), values)
    })
}

pub fn authorizer(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let mut members = it.pick(
            "AuthType AuthorizerCredentials AuthorizerResultTtlInSeconds AuthorizerUri IdentitySource IdentityValidationExpression \
             JwtConfiguration ProviderARNs Type",
        )?;
        members["Name"] = stack.name(it, "Name", 128)?.into();
        super::without_left_out_issuers(stack, &mut members);
        add_named(stack, it, format!("{api}/authorizers"), &own_id(stack, it), members, "AuthorizerId")
    })
}

pub fn validator(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let members = it.pick("Name ValidateRequestBody ValidateRequestParameters")?;
        add_named(stack, it, format!("{api}/requestvalidators"), &own_id(stack, it), members, "RequestValidatorId")
    })
}

pub fn model(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let name = it.get::<String>("Name")?.unwrap_or_else(|| it.resource.id.clone());
        let members = merged(
            it.pick("ContentType Description")?,
            &json!({ "Name": name, "Schema": as_text(&it.value("Schema")?) }),
        );
        add_named(stack, it, format!("{api}/models"), &name, members, "Name")
    })
}

pub fn gateway_response(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let members = it.pick("ResponseParameters ResponseTemplates ResponseType StatusCode")?;
        add_named(stack, it, format!("{api}/gatewayresponses"), &it.need::<String>("ResponseType")?, members, "Id")
    })
}

/// A template lists the settings of methods, and the API has them by their paths.
fn with_method_settings(members: Value, listed: &Value) -> Value {
    let keyed = as_list(listed).iter().cloned().map(|mut settings| {
        let [path, method] = ["ResourcePath", "HttpMethod"].map(|name| as_text(&take(&mut settings, name)));
        (format!("{}/{method}", path.strip_prefix('/').unwrap_or(&path)), settings)
    });
    merged(members, &json!({ "MethodSettings": (!listed.is_null()).then(|| Value::from_iter(keyed)) }))
}

/// Returns what a deployment says of its stage, under the API's names, so that it replaces what the stage has.
fn stage_of(it: &Properties, name: &str) -> Result<Value> {
    let described = it.value("StageDescription")?;
    let mut for_all =
        pick(&described, "DataTraceEnabled LoggingLevel MetricsEnabled ThrottlingBurstLimit ThrottlingRateLimit");
    (for_all["ResourcePath"], for_all["HttpMethod"]) = ("/*".into(), "*".into());
    let listed = [for_all].into_iter().chain(as_list(&described["MethodSettings"]).iter().cloned()).collect();
    let members = merged(pick(&described, OF_A_STAGE), &json!({ "StageName": name, "DeploymentId": "" }));
    let completed =
        Kind::Stage.completed(name, &with_method_settings(members, &listed)).map_err(|error| it.refusal(error))?;
    Ok(if described.is_null() { pick(&completed, "stageName") } else { completed })
}

pub fn deployment(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        // SAM makes a new deployment whenever the API's definition changes.
        let of_api = |any: &service::resource::AnyResource| {
            any.downcast::<Part<DEFINITION>>().filter(|it| it.path == api).map(|_| any.stored_text())
        };
        let definition = if it.resource.is_generated { stack.resources(of_api).concat() } else { String::new() };
        let id = derived_id(&[&own_id(stack, it), &definition]);
        ignore_if_on(it, "DeploymentCanarySettings");
        it.accept("StageDescription");
        let mut part = Part::<DEPLOYMENT>::new(stack, format!("{api}/deployments/{id}"), it.pick("Description")?);
        part.stage = it.get::<String>("StageName")?.map(|name| stage_of(it, &name)).transpose()?.into();
        add(stack, it, part, return_values(&id, [("DeploymentId", &id)]))
    })
}

pub fn stage(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let name = stack.name(it, "StageName", 128)?;
        ignore_if_on(it, "CanarySetting");
        let members = merged(
            it.pick(OF_A_STAGE)?,
            &json!({ "StageName": name, "DeploymentId": it.need::<String>("DeploymentId")? }),
        );
        let members = with_method_settings(merged(members, &tags_of(it)?), &it.value("MethodSettings")?);
        add(stack, it, Part::<USE>::new(stack, format!("{api}/stages/{name}"), members), return_values(&name, []))
    })
}

pub fn api_key(stack: &StackBuilder, it: &Properties) -> Built {
    it.accept("GenerateDistinctId StageKeys");
    let mut members = merged(it.pick("CustomerId Description Enabled Value")?, &tags_of(it)?);
    members["Name"] = stack.name(it, "Name", 128)?.into();
    add_named(stack, it, "/apikeys".into(), &own_id(stack, it), members, "APIKeyId")
}

pub fn usage_plan(stack: &StackBuilder, it: &Properties) -> Built {
    let (id, mut members) =
        (own_id(stack, it), merged(it.pick("ApiStages Description Quota Throttle")?, &tags_of(it)?));
    members["UsagePlanName"] = stack.name(it, "UsagePlanName", 128)?.into();
    add(stack, it, Part::<USE>::new(stack, format!("/usageplans/{id}"), members), return_values(&id, [("Id", &id)]))
}

pub fn usage_plan_key(stack: &StackBuilder, it: &Properties) -> Built {
    let given = it.pick("KeyId KeyType UsagePlanId")?;
    let [key, plan] = ["KeyId", "UsagePlanId"].map(|name| text(&given[name]));
    if stack.is_left_out(key) || stack.is_left_out(plan) {
        return left_out(None, "its key or its plan is");
    }
    let (id, members) = (format!("{key}:{plan}"), json!({ "id": key, "type": given["KeyType"] }));
    add(
        stack,
        it,
        Part::<USE>::new(stack, format!("/usageplans/{plan}/keys/{key}"), members),
        return_values(&id, [("Id", &id)]),
    )
}

/// Its role is for the logs that AWS writes about each step of a request. The trace has those steps here.
pub fn account(stack: &StackBuilder, it: &Properties) -> Built {
    it.accept("CloudWatchRoleArn");
    let id = own_id(stack, it);
    Ok(Ok(return_values(&id, [("Id", &id)])))
}

/// Only an integration with a web server would use it.
pub fn client_certificate(stack: &StackBuilder, it: &Properties) -> Built {
    it.accept("Description Tags");
    let id = own_id(stack, it);
    Ok(Ok(return_values(&id, [("ClientCertificateId", &id)])))
}
