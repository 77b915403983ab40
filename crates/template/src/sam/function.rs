//! Expands a serverless function into a function, its role, its alias and its settings for asynchronous invocations.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::events;
use crate::{Resource, Result, Template};

pub fn expand(template: &Template, mut function: Resource) -> Result<Vec<Resource>> {
    function.kind = "AWS::Lambda::Function".into();
    function.is_generated = true;
    let mut made = Vec::new();
    let dead_letters = function.take("DeadLetterQueue");
    let code = match (function.take("InlineCode"), function.take("CodeUri")) {
        (Value::Null, Value::Null) => json!("."),
        (Value::Null, uri) if uri.get("Bucket").is_some() => json!({ "S3Bucket": uri["Bucket"], "S3Key": uri["Key"] }),
        (Value::Null, uri) => uri,
        (text, _) => json!({ "ZipFile": text }),
    };
    function.set("Code", code);
    function.set("DeadLetterQueue", dead_letters.clone());
    function.rename("Tracing", "TracingMode");

    let alias = function.take("AutoPublishAlias");
    let mut target = function.arn();
    if !alias.is_null() {
        // SAM ends a version's id with a hash, so no template names it. The dot keeps ours from clashing with another id.
        let version =
            json!({ "FunctionName": function.reference(), "Description": function.take("VersionDescription") });
        let version = function.child(".Version", "AWS::Lambda::Version", version);
        let number = json!({ "Fn::GetAtt": [version.id, "Version"] });
        let suffix = format!("Alias{}", alias.as_str().unwrap_or_default().replace('-', "D").replace('_', "U"));
        let alias = json!({ "Name": alias, "FunctionName": function.reference(), "FunctionVersion": number });
        let mut alias = function.child(&suffix, "AWS::Lambda::Alias", alias);
        alias.set("ProvisionedConcurrencyConfig", function.take("ProvisionedConcurrencyConfig"));
        target = alias.reference();
        made.extend([version, alias]);
    }
    if let Value::Object(settings) = function.take("FunctionUrlConfig") {
        made.extend(url(&function, &target, settings));
    }

    let mut destinations = vec![dead_letters];
    if let Value::Object(settings) = function.take("EventInvokeConfig") {
        let mut config = function.child("EventInvokeConfig", "AWS::Lambda::EventInvokeConfig", settings.into());
        config.pointer += "/Properties/EventInvokeConfig";
        made.extend(
            ["OnSuccess", "OnFailure"].into_iter().filter_map(|outcome| supply_destination(&mut config, outcome)),
        );
        destinations.extend(["OnSuccess", "OnFailure"].map(|outcome| {
            config.properties.get("DestinationConfig").map(|it| it[outcome].clone()).unwrap_or_default()
        }));
        config.set("FunctionName", function.reference());
        config.set("Qualifier", if alias.is_null() { json!("$LATEST") } else { alias });
        made.push(config);
    }

    let mut managed = BTreeSet::from(["Basic".to_owned()]);
    for (name, event) in function.take("Events").as_object().into_iter().flatten() {
        let mut of_event = events::expand(template, &function, &target, name, event)?;
        for mapping in of_event.iter_mut().filter(|it| it.kind == "AWS::Lambda::EventSourceMapping") {
            let source = event["Type"].as_str().filter(|kind| ["DynamoDB", "Kinesis"].contains(kind));
            managed.insert(source.unwrap_or("SQSQueue").to_owned());
            // SAM lets the role deliver to a destination that has a `Type`.
            let on_failure = mapping.properties.get_mut("DestinationConfig").and_then(|it| it.get_mut("OnFailure"));
            let typed = on_failure.and_then(|it| it.as_object_mut()?.shift_remove("Type").map(|_| it.clone()));
            if typed.as_ref().is_some_and(|it| it["Destination"].is_null()) {
                return Err(template.about(mapping, "Its OnFailure needs a Destination."));
            }
            destinations.extend(typed);
        }
        made.extend(of_event);
    }
    let mut role = role(&mut function, "lambda.amazonaws.com", destinations);
    if supply_role(function.properties.entry("Role").or_insert(Value::Null), &role.arn()) {
        let arns = managed.iter().map(|it| format!("arn:aws:iam::aws:policy/service-role/AWSLambda{it}ExecutionRole"));
        role.set("ManagedPolicyArns", Value::from_iter(arns));
        made.insert(0, role);
    }
    made.insert(0, function);
    Ok(made)
}

/// Returns a function's URL, with the two permissions that open it if it asks for no key.
fn url(function: &Resource, target: &Value, settings: Map<String, Value>) -> Vec<Resource> {
    let mut url = function.child("Url", "AWS::Lambda::Url", settings.into());
    url.pointer += "/Properties/FunctionUrlConfig";
    url.set("TargetFunctionArn", target.clone());
    let is_public = url.properties.get("AuthType").is_some_and(|it| it == "NONE");
    let permissions = [
        ("UrlPublicPermissions", "lambda:InvokeFunctionUrl", "FunctionUrlAuthType", json!("NONE")),
        ("URLInvokeAllowPublicAccess", "lambda:InvokeFunction", "InvokedViaFunctionUrl", json!(true)),
    ];
    let permissions = permissions.into_iter().filter(|_| is_public).map(|(suffix, action, condition, value)| {
        let permission = json!({ "Action": action, "FunctionName": target, "Principal": "*", condition: value });
        function.child(suffix, "AWS::Lambda::Permission", permission)
    });
    [url].into_iter().chain(permissions).collect()
}

/// Puts `arn` wherever there is no role, which can be one branch of an `Fn::If`. Returns whether there was such a place.
fn supply_role(role: &mut Value, arn: &Value) -> bool {
    if role.is_null() || role["Ref"] == "AWS::NoValue" {
        *role = arn.clone();
        return true;
    }
    let branches = role.get_mut("Fn::If").and_then(Value::as_array_mut).into_iter().flatten().skip(1);
    branches.map(|branch| supply_role(branch, arn)).filter(|&is_supplied| is_supplied).count() > 0
}

/// Makes the role of a function or a schedule from the owner's properties. The role may deliver to the `destinations`.
pub fn role(owner: &mut Resource, service: &str, destinations: Vec<Value>) -> Resource {
    let trust = json!({ "Effect": "Allow", "Principal": { "Service": service }, "Action": "sts:AssumeRole" });
    let trust = Some(owner.take("AssumeRolePolicyDocument"))
        .filter(|it| !it.is_null())
        .unwrap_or(json!({ "Statement": [trust] }));
    let properties = json!({
        "AssumeRolePolicyDocument": trust,
        "Path": owner.take("RolePath"),
        "PermissionsBoundary": owner.take("PermissionsBoundary"),
        "PolicyShorthand": owner.take("Policies"),
        "Outlets": destinations,
    });
    owner.child("Role", "AWS::IAM::Role", properties)
}

/// A destination that has only a type gets a queue or a topic of its own.
fn supply_destination(config: &mut Resource, outcome: &str) -> Option<Resource> {
    let destination =
        config.properties.get("DestinationConfig")?.get(outcome).filter(|it| it.get("Destination").is_none())?;
    let (suffix, kind) = match destination["Type"].as_str()? {
        "SQS" => ("Queue", "AWS::SQS::Queue"),
        "SNS" => ("Topic", "AWS::SNS::Topic"),
        _ => return None,
    };
    let made = config.child(&format!("{outcome}{suffix}"), kind, Value::Null);
    config.properties["DestinationConfig"][outcome]["Destination"] =
        if suffix == "Queue" { made.arn() } else { made.reference() };
    Some(made)
}
