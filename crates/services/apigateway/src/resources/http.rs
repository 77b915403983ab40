//! The types of an HTTP API.

use serde_json::{Value, json};
use service::{
    SiteKind,
    resource::{Built, StackBuilder, as_text, left_out, return_values},
};
use template::{Properties, as_list};

use super::{DEFINITION, DEPLOYMENT, Part, USE, add, in_api, own_id, tags_of, with_body, without_left_out_issuers};
use crate::definitions::{
    derived_id,
    json::{entries, flag, merged},
    quick_parts,
};

pub fn api(stack: &StackBuilder, it: &Properties) -> Built {
    if it.get::<String>("ProtocolType")?.is_some_and(|protocol| protocol == "WEBSOCKET") {
        return left_out(None, "yukue has no WebSocket APIs");
    }
    let id = own_id(stack, it);
    let path = format!("/apis/{id}");
    let mut own = it.pick(
        "ApiKeySelectionExpression Description DisableExecuteApiEndpoint DisableSchemaValidation IpAddressType Name ProtocolType \
         RouteSelectionExpression Version",
    )?;
    // SAM also takes `true` for all origins, or one origin.
    let cors = match it.value("CorsConfiguration")? {
        whole @ (Value::Object(_) | Value::Null) => whole,
        other => flag(&other)
            .map_or(Some(other), |is_on| is_on.then(|| "*".into()))
            .map(|it| json!({ "AllowOrigins": [it] }))
            .into(),
    };
    own = merged(merged(own, &tags_of(it)?), &json!({ "CorsConfiguration": cors }));
    it.accept("FailOnWarnings");
    if it.get::<String>("BasePath")?.is_some_and(|treatment| treatment != "ignore") {
        it.ignore("BasePath");
    }
    let (members, mut parts) = match with_body(stack, it, &path, &own)? {
        Ok(both) => both,
        Err(why) => return left_out(None, why),
    };
    let [target, route_key, role] = [it.value("Target")?, it.value("RouteKey")?, it.value("CredentialsArn")?];
    if !target.is_null() {
        parts.extend(quick_parts(&path, &target, &route_key, &role));
    }
    let values = return_values(&id, [("ApiId", &id), ("ApiEndpoint", &SiteKind::Api.url(stack.server_url(), &id))]);
    add(stack, it, Part::<DEFINITION>::new(stack, path, members).with_parts(parts), values)
}

pub fn route(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let id = derived_id(&[&it.need::<String>("RouteKey")?]);
        let members =
            it.pick("ApiKeyRequired AuthorizationScopes AuthorizationType AuthorizerId OperationName RouteKey Target")?;
        let usual = json!({ "AuthorizationType": members.get("AuthorizerId").map(|_| "CUSTOM") });
        it.accept("ModelSelectionExpression RequestModels RequestParameters RouteResponseSelectionExpression");
        let part = Part::<DEFINITION>::new(stack, format!("{api}/routes/{id}"), merged(usual, &members));
        add(stack, it, part, return_values(&id, [("RouteId", &id)]))
    })
}

pub fn integration(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let mut members = it.pick(
            "ConnectionId ConnectionType ContentHandlingStrategy CredentialsArn Description IntegrationMethod IntegrationSubtype \
             IntegrationType IntegrationUri PassthroughBehavior PayloadFormatVersion RequestParameters TimeoutInMillis TlsConfig",
        )?;
        // A template may list each status's mappings, where the API has a map of them.
        let mappings = |given: &Value| match given.get("ResponseParameters") {
            Some(listed) => {
                as_list(listed).iter().map(|it| (as_text(&it["Destination"]), it["Source"].clone())).collect()
            }
            None => given.clone(),
        };
        members["ResponseParameters"] =
            entries(&it.value("ResponseParameters")?).map(|(status, given)| (status, mappings(given))).collect();
        let id = own_id(stack, it);
        let part = Part::<DEFINITION>::new(stack, format!("{api}/integrations/{id}"), members);
        add(stack, it, part, return_values(&id, [("IntegrationId", &id)]))
    })
}

pub fn authorizer(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let mut members = it.pick(
            "AuthorizerCredentialsArn AuthorizerPayloadFormatVersion AuthorizerResultTtlInSeconds AuthorizerType AuthorizerUri \
             EnableSimpleResponses IdentitySource IdentityValidationExpression JwtConfiguration Name",
        )?;
        without_left_out_issuers(stack, &mut members);
        let id = own_id(stack, it);
        let part = Part::<DEFINITION>::new(stack, format!("{api}/authorizers/{id}"), members);
        add(stack, it, part, return_values(&id, [("AuthorizerId", &id)]))
    })
}

pub fn deployment(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let id = own_id(stack, it);
        let mut part = Part::<DEPLOYMENT>::new(stack, format!("{api}/deployments/{id}"), it.pick("Description")?);
        part.stage = json!({ "stageName": it.get::<String>("StageName")? });
        add(stack, it, part, return_values(&id, [("DeploymentId", &id)]))
    })
}

pub fn stage(stack: &StackBuilder, it: &Properties) -> Built {
    in_api(it, |api| {
        let name: String = it.need("StageName")?;
        it.accept("AccessPolicyId");
        let members = it.pick(
            "AccessLogSettings AutoDeploy ClientCertificateId DefaultRouteSettings DeploymentId Description RouteSettings StageName \
             StageVariables",
        )?;
        let part = Part::<USE>::new(stack, format!("{api}/stages/{name}"), merged(members, &tags_of(it)?));
        add(stack, it, part, return_values(&name, []))
    })
}
