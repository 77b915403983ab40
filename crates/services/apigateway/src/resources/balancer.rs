//! The types of an application load balancer whose targets are functions. Its subnets and security groups can't matter here.

use serde_json::{Value, json};
use service::{
    SiteKind, is_api_id,
    resource::{Built, StackBuilder, left_out, return_values},
};
use template::{Properties, as_list};

use super::{DEFINITION, Part, add, own_id};
use crate::definitions::json::text;

fn arn(stack: &StackBuilder, resource: &str) -> String {
    stack.account().arn("elasticloadbalancing", stack.region(), resource)
}

/// Takes the ARN of a balancer or of a listener. Returns what follows its first slash, and its item's path.
fn parent_in(arn: &str) -> Option<(&str, String)> {
    let (_, names) = arn.split_once('/')?;
    match Vec::from_iter(names.split('/'))[..] {
        ["app", _, balancer] if is_api_id(balancer) => Some((names, format!("/loadbalancers/{balancer}"))),
        ["app", _, balancer, listener] if is_api_id(balancer) => {
            Some((names, format!("/loadbalancers/{balancer}/listeners/{listener}")))
        }
        _ => None,
    }
}

/// Tells whether a parent is of this stack or of this server. The ids of AWS's balancers look like ours.
fn runs(stack: &StackBuilder, path: &str) -> bool {
    let is_planned =
        !stack.resources(|any| any.downcast::<Part<DEFINITION>>().filter(|it| it.path == path).map(drop)).is_empty();
    is_planned || stack.services.is_some_and(|services| services.get::<crate::ApiGateway>().items.get(path).is_some())
}

pub fn balancer(stack: &StackBuilder, it: &Properties) -> Built {
    if it.get::<String>("Type")?.is_some_and(|kind| kind != "application") {
        return left_out(None, "only an application load balancer can call a function");
    }
    it.accept(
        "EnablePrefixForIpv6SourceNat IpAddressType Ipv4IpamPoolId LoadBalancerAttributes MinimumLoadBalancerCapacity Scheme \
         SecurityGroups SubnetMappings Subnets Tags",
    );
    super::note_if_private(stack, it, it.get::<String>("Scheme")?.is_some_and(|scheme| scheme == "internal"));
    let (id, name) = (own_id(stack, it), stack.name(it, "Name", 32)?);
    let (full_name, url) = (format!("app/{name}/{id}"), SiteKind::LoadBalancer.url(stack.server_url(), &id));
    let arn = arn(stack, &format!("loadbalancer/{full_name}"));
    let attributes = [
        ("CanonicalHostedZoneID", &*id),
        // A template puts the scheme before this.
        ("DNSName", url.split_once("://").unwrap_or_default().1),
        ("LoadBalancerArn", &arn),
        ("LoadBalancerFullName", &full_name),
        ("LoadBalancerName", &name),
    ];
    let mut values = return_values(&arn, attributes);
    values.attributes.push(("SecurityGroups".into(), json!([])));
    add(stack, it, Part::<DEFINITION>::new(stack, format!("/loadbalancers/{id}"), json!({ "Arn": arn })), values)
}

pub fn listener(stack: &StackBuilder, it: &Properties) -> Built {
    let balancer: String = it.need("LoadBalancerArn")?;
    let Some((names, parent)) = parent_in(&balancer).filter(|(_, path)| runs(stack, path)) else {
        return left_out(None, "its load balancer doesn't run here");
    };
    it.accept("AlpnPolicy Certificates ListenerAttributes SslPolicy");
    let (id, mut members) = (own_id(stack, it), it.pick("Port Protocol")?);
    let arn = arn(stack, &format!("listener/{names}/{id}"));
    (members["Arn"], members["Actions"]) = (arn.as_str().into(), it.value("DefaultActions")?);
    if it.value("MutualAuthentication")?["Mode"] == "verify" {
        return left_out(None, "yukue can't ask for a client's certificate");
    }
    let part = Part::<DEFINITION>::new(stack, format!("{parent}/listeners/{id}"), members);
    add(stack, it, part, return_values(&arn, [("ListenerArn", &arn)]))
}

pub fn rule(stack: &StackBuilder, it: &Properties) -> Built {
    let listener: String = it.need("ListenerArn")?;
    let Some((names, parent)) = parent_in(&listener).filter(|(_, path)| runs(stack, path)) else {
        return left_out(None, "its listener doesn't run here");
    };
    it.ignore("Transforms");
    let (id, mut members) = (own_id(stack, it), it.pick("Actions Conditions Priority")?);
    let arn = arn(stack, &format!("listener-rule/{names}/{id}"));
    members["Arn"] = arn.as_str().into();
    let part = Part::<DEFINITION>::new(stack, format!("{parent}/rules/{id}"), members);
    add(stack, it, part, return_values(&arn, [("RuleArn", &arn), ("IsDefault", "false")]))
}

pub fn target_group(stack: &StackBuilder, it: &Properties) -> Built {
    if it.get::<String>("TargetType")?.is_none_or(|kind| kind != "lambda") {
        return left_out(None, "its targets are not functions");
    }
    it.accept(
        "HealthCheckEnabled HealthCheckIntervalSeconds HealthCheckPath HealthCheckTimeoutSeconds HealthyThresholdCount Matcher Tags \
         UnhealthyThresholdCount",
    );
    let (id, name) = (own_id(stack, it), stack.name(it, "Name", 32)?);
    let full_name = format!("targetgroup/{name}/{id}");
    let (arn, attributes) = (arn(stack, &full_name), it.value("TargetGroupAttributes")?);
    let all_values = as_list(&attributes).iter().find(|it| text(&it["Key"]) == "lambda.multi_value_headers.enabled");
    let function: Value = it.value("Targets")?[0]["Id"].clone();
    let members = json!({ "Arn": arn, "Function": function, "HasAllValues": all_values.map(|it| &it["Value"]) });
    let values = return_values(
        &arn,
        [("TargetGroupArn", &arn), ("TargetGroupFullName", &full_name), ("TargetGroupName", &name)],
    );
    add(stack, it, Part::<DEFINITION>::new(stack, format!("/targetgroups/{id}"), members), values)
}
