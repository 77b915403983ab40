use serde_json::{Value, json};
use yukue_policy::{Decision, Decision::*, Key, Kind, Policy, Request};

const QUEUE: &str = "arn:aws:sqs:us-east-1:000000000000:orders";
const ALICE: [(Key, &str); 6] = [
    (Key::PrincipalArn, "arn:aws:iam::000000000000:user/alice"),
    (Key::PrincipalAccount, "000000000000"),
    (Key::UserName, "alice"),
    (Key::SourceIp, "10.1.2.3"),
    (Key::SecureTransport, "false"),
    (Key::CurrentTime, "2030-06-01T12:00:00Z"),
];
const TOPIC: [(Key, &str); 2] =
    [(Key::PrincipalService, "sns.amazonaws.com"), (Key::SourceArn, "arn:aws:sns:us-east-1:000000000000:news")];

/// Returns a statement that allows everything, with `changes`. A null takes an element away.
fn statement(changes: Value) -> Value {
    let mut members = json!({ "Effect": "Allow", "Action": "*", "Resource": "*" }).as_object().unwrap().clone();
    members.extend(changes.as_object().unwrap().clone());
    members.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn parse(statements: Value, kind: Kind) -> Result<Policy, String> {
    Policy::parse(&json!({ "Version": "2012-10-17", "Statement": statements }).to_string(), kind)
}

fn evaluate(policy: &Policy, resource: &str, context: &[(Key, &str)]) -> Decision {
    let context_value = |key| context.iter().find(|(known, _)| *known == key).map(|(_, value)| value.to_string());
    policy.evaluate(&Request::new("sqs:SendMessage", resource, &context_value))
}

fn decision(changes: Value, context: &[(Key, &str)]) -> Decision {
    let kind = if changes.get("Principal").is_some() { Kind::Resource } else { Kind::Identity };
    evaluate(&parse(statement(changes), kind).unwrap(), QUEUE, context)
}

#[test]
fn actions_match_in_any_case_and_resources_exactly() {
    for (changes, expected) in [
        (json!({ "Action": "SQS:sendmessage" }), Allow),
        (json!({ "Action": ["s3:*", "sqs:Send*"] }), Allow),
        (json!({ "Action": "sqs:SendMessag?" }), Allow),
        (json!({ "Action": "sqs:Send" }), ImplicitDeny),
        (json!({ "Action": null, "NotAction": "iam:*" }), Allow),
        (json!({ "Action": null, "NotAction": "sqs:*" }), ImplicitDeny),
        (json!({ "Resource": "arn:aws:sqs:*:*:ord*" }), Allow),
        (json!({ "Resource": "arn:aws:sqs:*:*:Orders" }), ImplicitDeny),
        (json!({ "Resource": "arn:aws:sqs:*:*:order" }), ImplicitDeny),
        (json!({ "Resource": null, "NotResource": QUEUE }), ImplicitDeny),
        (json!({ "Resource": null, "NotResource": "arn:aws:sqs:*:*:other" }), Allow),
    ] {
        assert_eq!(decision(changes.clone(), &ALICE), expected, "{changes}");
    }
}

#[test]
fn a_denial_wins_in_either_order() {
    let (allow, deny) = (statement(json!({})), statement(json!({ "Effect": "Deny", "Resource": QUEUE })));
    for statements in [json!([allow, deny]), json!([deny, allow])] {
        let policy = parse(statements, Kind::Identity).unwrap();
        assert_eq!((evaluate(&policy, QUEUE, &ALICE), evaluate(&policy, "arn:other", &ALICE)), (Deny, Allow));
    }
}

#[test]
fn naming_the_account_only_delegates_but_denies_all_of_it() {
    for (principal, for_alice, for_topic) in [
        (json!("*"), Allow, Allow),
        (json!({ "AWS": "*" }), Allow, Allow),
        (json!({ "AWS": "000000000000" }), Delegated, ImplicitDeny),
        (json!({ "AWS": "arn:aws:iam::000000000000:root" }), Delegated, ImplicitDeny),
        (json!({ "AWS": "111122223333" }), ImplicitDeny, ImplicitDeny),
        (json!({ "AWS": ["000000000000", ALICE[0].1] }), Allow, ImplicitDeny),
        (json!({ "Service": "sns.amazonaws.com" }), ImplicitDeny, Allow),
        (json!({ "Federated": "accounts.example" }), ImplicitDeny, ImplicitDeny),
    ] {
        for (context, expected) in [(&ALICE[..], for_alice), (&TOPIC, for_topic)] {
            assert_eq!(decision(json!({ "Principal": principal }), context), expected, "{principal}");
            let denied = decision(json!({ "Principal": principal, "Effect": "Deny" }), context);
            assert_eq!(denied, if expected == ImplicitDeny { ImplicitDeny } else { Deny }, "{principal}");
        }
    }
}

#[test]
fn conditions_hold_as_on_aws_with_their_key_and_without() {
    for (operator, key, value, for_alice, for_topic) in [
        ("StringEquals", "AWS:USERNAME", json!(["bob", "alice"]), true, false),
        ("StringEquals", "aws:username", json!("a*"), false, false),
        ("StringNotEquals", "aws:username", json!(["bob", "alice"]), false, true),
        ("StringEqualsIgnoreCase", "aws:username", json!("ALICE"), true, false),
        ("StringLike", "aws:username", json!("a*"), true, false),
        ("StringLikeIfExists", "aws:username", json!("b*"), false, true),
        ("ForAllValues:StringEquals", "aws:username", json!("bob"), false, true),
        ("ForAnyValue:StringNotEquals", "aws:username", json!("bob"), true, false),
        ("ArnEquals", "aws:SourceArn", json!("arn:aws:sns:*:*:news"), false, true),
        ("ArnLike", "aws:SourceArn", json!("arn:aws:sns:*:111122223333:*"), false, false),
        ("ArnLike", "aws:SourceArn", json!("*"), false, true),
        ("ArnNotLike", "aws:SourceArn", json!("arn:aws:sns:*:*:n*"), true, false),
        ("Bool", "aws:SecureTransport", json!(false), true, false),
        ("BoolIfExists", "aws:SecureTransport", json!("true"), false, true),
        ("IpAddress", "aws:SourceIp", json!(["::1", "10.0.0.0/8"]), true, false),
        ("IpAddress", "aws:SourceIp", json!("10.1.2.4"), false, false),
        ("NotIpAddress", "aws:SourceIp", json!("10.1.2.3"), false, true),
        ("Null", "aws:SourceArn", json!("true"), true, false),
        ("Null", "aws:SourceArn", json!(false), false, true),
        ("DateLessThan", "aws:CurrentTime", json!("2030-06-02"), true, false),
        ("DateGreaterThan", "aws:CurrentTime", json!("2030-06-01T14:00:00+02:00"), false, false),
        ("NumericNotEquals", "aws:PrincipalAccount", json!(0), false, true),
    ] {
        let holds = |context| decision(json!({ "Condition": { operator: { key: value } } }), context) == Allow;
        assert_eq!((holds(&ALICE), holds(&TOPIC)), (for_alice, for_topic), "{operator} {key} {value}");
    }
}

#[test]
fn a_variable_is_filled_in_and_without_a_value_matches_nothing() {
    let policy = parse(statement(json!({ "Resource": "arn:aws:sqs:*:*:${aws:username}-*" })), Kind::Identity).unwrap();
    assert_eq!(evaluate(&policy, "arn:aws:sqs:r:a:alice-1", &ALICE), Allow);
    assert_eq!(evaluate(&policy, "arn:aws:sqs:r:a:bob-1", &ALICE), ImplicitDeny);
    assert_eq!(evaluate(&policy, "arn:aws:sqs:r:a:-1", &TOPIC), ImplicitDeny);
}

#[test]
fn what_cannot_be_evaluated_is_refused_by_name() {
    for (changes, named) in [
        (json!({ "Condition": { "StringEquals": { "aws:SourceVpce": "x" } } }), "aws:SourceVpce"),
        (json!({ "Condition": { "StringSounds": { "aws:username": "x" } } }), "StringSounds"),
        (json!({ "Condition": { "NotBool": { "aws:SecureTransport": true } } }), "NotBool"),
        (json!({ "Condition": { "Bool": { "aws:SecureTransport": "yes" } } }), "yes"),
        (json!({ "Condition": { "IpAddress": { "aws:SourceIp": "10.0.0.0/33" } } }), "10.0.0.0/33"),
        (json!({ "Condition": { "StringEquals": { "aws:username": [] } } }), "aws:username"),
        (json!({ "Condition": { "StringEquals": {} } }), "StringEquals"),
        (json!({ "Conditions": {} }), "Conditions"),
        (json!({ "NotPrincipal": "*" }), "NotPrincipal"),
        (json!({ "Principal": "*" }), "principal"),
        (json!({ "Effect": "allow" }), "Effect"),
        (json!({ "Action": "SendMessage" }), "SendMessage"),
        (json!({ "Action": null, "NotAction": [] }), "Action"),
        (json!({ "NotAction": "s3:*" }), "NotAction"),
        (json!({ "Resource": null }), "resources"),
        (json!({ "Resource": "orders" }), "ARN"),
        (json!({ "Resource": "arn:aws:sqs:*:*:${aws:PrincipalTag/team}" }), "aws:PrincipalTag/team"),
    ] {
        let refusal = parse(statement(changes), Kind::Identity).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
    let twice = r#"{"Statement": {"Effect": "Deny", "Action": "*", "Resource": "*", "Effect": "Allow"}}"#;
    assert!(Policy::parse(twice, Kind::Identity).unwrap_err().contains("Effect is given twice"));
}

#[test]
fn a_statement_about_other_services_may_have_any_condition_and_grants_nothing() {
    let condition = json!({ "ForAllValues:StringEquals": { "dynamodb:LeadingKeys": "${www.amazon.com:user_id}" } });
    assert_eq!(decision(json!({ "Action": "dynamodb:*", "Condition": condition }), &ALICE), ImplicitDeny);
    assert!(
        parse(statement(json!({ "Action": ["dynamodb:*", "sqs:*"], "Condition": condition })), Kind::Identity).is_err()
    );
}

#[test]
fn a_statement_about_other_services_holds_if_it_can_be_read_and_else_opens_nothing() {
    let unreadable = json!({ "StringEquals": { "dynamodb:Select": "COUNT" } });
    let decide = |changes| {
        parse(statement(changes), Kind::Identity).unwrap().evaluate(&Request::new("dynamodb:Scan", "arn:a", &|_| None))
    };
    assert_eq!(decide(json!({ "Action": "dynamodb:*" })), Allow);
    assert_eq!(decide(json!({ "Action": "dynamodb:*", "Condition": unreadable })), ImplicitDeny);
    assert_eq!(decide(json!({ "Effect": "Deny", "Action": "dynamodb:*", "Condition": unreadable })), Deny);
    assert_eq!(decide(json!({ "Effect": "Deny", "Action": "dynamodb:Put*", "Condition": unreadable })), ImplicitDeny);
}

#[test]
fn a_request_that_stands_for_any_needs_an_allow_of_all_and_meets_each_deny() {
    for (changes, expected) in [
        (json!({ "Action": "states:*" }), Allow),
        (json!({ "Action": "states:Start*" }), ImplicitDeny),
        (json!({ "Resource": "arn:aws:states:*" }), ImplicitDeny),
        (json!({ "Resource": null, "NotResource": "arn:aws:states:::one" }), ImplicitDeny),
        (json!({ "Action": null, "NotAction": "iam:*" }), Allow),
        (json!({ "Action": null, "NotAction": "states:Delete*" }), ImplicitDeny),
        (json!({ "Effect": "Deny", "Action": "states:Delete*", "Resource": "arn:aws:states:::one" }), Deny),
        (json!({ "Effect": "Deny", "Action": "sqs:*" }), ImplicitDeny),
        (json!({ "Effect": "Deny", "Action": null, "NotAction": "states:List*" }), Deny),
        (json!({ "Effect": "Deny", "Action": null, "NotAction": "states:*" }), ImplicitDeny),
    ] {
        let request = Request::new("states:*", "*", &|_| None).standing_for_any(true);
        assert_eq!(
            parse(statement(changes.clone()), Kind::Identity).unwrap().evaluate(&request),
            expected,
            "{changes}"
        );
    }
}

#[test]
fn a_statement_that_was_stored_before_its_service_was_here_still_loads_and_opens_nothing() {
    let condition = json!({ "StringEquals": { "aws:ResourceTag/team": "shop" } });
    for (effect, expected) in [("Allow", ImplicitDeny), ("Deny", Deny)] {
        let written = statement(json!({ "Effect": effect, "Action": "ssm:*", "Condition": condition }));
        assert!(parse(written.clone(), Kind::Identity).is_err());
        let stored: Policy = serde_json::from_value(json!({ "Statement": written })).unwrap();
        assert_eq!(stored.evaluate(&Request::new("ssm:GetParameter", "*", &|_| None)), expected);
        assert_eq!(evaluate(&stored, QUEUE, &ALICE), ImplicitDeny);
    }
}
