//! The service's resources in templates. Each is one item, with the parts that come with it.
//!
//! - `part`: how an item is checked, put and removed.
//! - `rest`, `http`, `balancer`: the types of each kind of site.
//! - `sam`: what SAM's own properties add to an API's OpenAPI document.

mod balancer;
mod http;
mod part;
mod rest;
mod sam;

use base::Error;
use serde_json::{Value, json};
use service::{
    API_ID_CHARS, is_api_id,
    resource::{Built, Kind, Phase, Resources, StackBuilder, left_out},
};
use sha2::{Digest, Sha256};
use template::{Properties, Result, ReturnValues};

use crate::definitions::{
    Parts,
    json::{entries, merged},
    openapi,
};
use part::{DEFINITION, DEPLOYMENT, Part, USE};

pub const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::ApiGateway::Account", rest::account),
        ("AWS::ApiGateway::ApiKey", rest::api_key),
        ("AWS::ApiGateway::Authorizer", rest::authorizer),
        ("AWS::ApiGateway::ClientCertificate", rest::client_certificate),
        ("AWS::ApiGateway::Deployment", rest::deployment),
        ("AWS::ApiGateway::GatewayResponse", rest::gateway_response),
        ("AWS::ApiGateway::Method", rest::method),
        ("AWS::ApiGateway::Model", rest::model),
        ("AWS::ApiGateway::RequestValidator", rest::validator),
        ("AWS::ApiGateway::Resource", rest::resource),
        ("AWS::ApiGateway::RestApi", rest::api),
        ("AWS::ApiGateway::Stage", rest::stage),
        ("AWS::ApiGateway::UsagePlan", rest::usage_plan),
        ("AWS::ApiGateway::UsagePlanKey", rest::usage_plan_key),
        ("AWS::ApiGatewayV2::Api", http::api),
        ("AWS::ApiGatewayV2::Authorizer", http::authorizer),
        ("AWS::ApiGatewayV2::Deployment", http::deployment),
        ("AWS::ApiGatewayV2::Integration", http::integration),
        ("AWS::ApiGatewayV2::Route", http::route),
        ("AWS::ApiGatewayV2::Stage", http::stage),
        ("AWS::ElasticLoadBalancingV2::Listener", balancer::listener),
        ("AWS::ElasticLoadBalancingV2::ListenerRule", balancer::rule),
        ("AWS::ElasticLoadBalancingV2::LoadBalancer", balancer::balancer),
        ("AWS::ElasticLoadBalancingV2::TargetGroup", balancer::target_group),
    ],
    kinds: &[
        Kind::of::<Part<DEFINITION>>("ApiPart", Phase::Subscriptions),
        Kind::of::<Part<DEPLOYMENT>>("ApiDeployment", Phase::Subscriptions),
        Kind::of::<Part<USE>>("ApiUse", Phase::Subscriptions),
    ],
};

/// Returns an id for an entry that is the same at every deploy. It can't be guessed, since people keep an open API's
/// address to themselves.
fn own_id(stack: &StackBuilder, it: &Properties) -> String {
    let secret = stack.services.map(|services| services.node.session_secret).unwrap_or_default();
    let name = [stack.region(), &it.resource.kind, &stack.generated_name(&it.resource.id, usize::MAX)].join("\n");
    hex::encode(&Sha256::new().chain_update(secret).chain_update(name).finalize()[..API_ID_CHARS / 2])
}

/// Builds an entry that belongs to an API, whose path `build` gets. One whose API is not of this server is left out.
fn in_api(it: &Properties, build: impl FnOnce(&str) -> Built) -> Built {
    let is_rest = it.resource.kind.starts_with("AWS::ApiGateway::");
    let (property, collection) = if is_rest { ("RestApiId", "restapis") } else { ("ApiId", "apis") };
    let id: String = it.need(property)?;
    it.check_resolved(&id)?;
    if is_api_id(&id) { build(&format!("/{collection}/{id}")) } else { left_out(None, "its API doesn't run here") }
}

/// Adds an entry's item. What yukue lacks is noted, and the routes that need it will refuse their requests.
fn add<const STEP: u8>(stack: &StackBuilder, it: &Properties, part: Part<STEP>, values: ReturnValues) -> Built {
    for (path, checked) in part.checks(stack.account()) {
        if let Err(Error::Unsupported(why)) = checked {
            it.note(it.diagnostic(format!("{why} {}", part.effect_of_lacking(path))));
        }
    }
    stack.add(it, part).map(|()| Ok(values))
}

/// On AWS, such a site can be reached only from within its network.
fn note_if_private(stack: &StackBuilder, it: &Properties, is_private: bool) {
    if is_private && stack.services.is_some_and(|services| !services.access.is_dev()) {
        it.note(it.diagnostic("It is private on AWS. Here it is served to all who reach the server's port."));
    }
}

fn tags_of(it: &Properties) -> Result<Value> {
    let tags = service::resource::tags(it)?;
    Ok(json!({ "Tags": (!tags.is_empty()).then_some(tags) }))
}

/// Returns an API's members and parts from its `Body`, or why the API is left out. The entry's own properties count more.
fn with_body(stack: &StackBuilder, it: &Properties, path: &str, own: &Value) -> Result<Result<(Value, Parts), String>> {
    let mut body = match it.value("Body") {
        Err(wrong) if template::is_unreadable(it.written("Body")) && !stack.has_previous(it) => {
            return Ok(Err(format!("its OpenAPI document can't be read. {}", wrong.text.trim_end_matches('.'))));
        }
        body => body?,
    };
    if let Value::String(text) = &body {
        body = template::read_document(text).map_err(|wrong| it.diagnostic_on("Body", wrong.in_file("")))?;
    }
    if it.resource.is_generated {
        sam::complete(&mut body, stack, it)?;
    }
    without_left_out_issuers(stack, &mut body);
    let refuse = |error: Error| it.diagnostic_on("Body", error);
    let (members, parts) =
        if body.is_null() { Default::default() } else { openapi::import(&body, path, None).map_err(refuse)? };
    // The document's members have the API's names, with which those of the properties begin.
    let given =
        |name: &str| entries(own).any(|(key, _)| key.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name)));
    let of_body = entries(&members).filter(|(name, member)| !member.is_null() && !given(name));
    let of_body = Value::from_iter(of_body.map(|(name, member)| (name, member.clone())));
    let name = (of_body["name"].is_null() && !given("name")).then(|| stack.generated_name(&it.resource.id, 128));
    Ok(Ok((merged(merged(of_body, own), &json!({ "name": name })), parts)))
}

/// An issuer that is built from what is left out would be a host of AWS's, which must not be asked for keys.
fn without_left_out_issuers(stack: &StackBuilder, members: &mut Value) {
    for (name, member) in members.as_object_mut().into_iter().flatten() {
        match name.eq_ignore_ascii_case("issuer") && member.as_str().is_some_and(|text| stack.has_placeholder(text)) {
            true => *member = "https://left-out.invalid".into(),
            false => without_left_out_issuers(stack, member),
        }
    }
}
