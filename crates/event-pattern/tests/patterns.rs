use serde_json::json;
use yukue_event_pattern::{Filter, check_filter_policy, check_mapping_patterns};

const PATTERNS: [&str; 4] = [
    r#"{"body": {"kind": [{"cidr": "10.0.0.0/24"}, {"cidr": "2001:db8::/32"}]}}"#,
    r#"{"body": {"price": [{"numeric": [">", 0, "<=", 5.5]}], "kind": ["a", null, 1, true, {"exists": false}]}}"#,
    r#"{"body": {"$or": [{"kind": [{"prefix": "é"}, {"suffix": "b"}]}, {"kind": [{"equals-ignore-case": "A"}]}]}}"#,
    r#"{"body": {"kind": [{"anything-but": ["a", "b"]}, {"anything-but": {"prefix": "x"}}]}}"#,
];

#[test]
fn fuzzed_patterns_are_refused_or_can_be_matched() {
    let events =
        [json!({"body": {"price": 1e308, "kind": ["é", {"kind": []}, null]}}), json!({"body": "text"}), json!(1)];
    fuzz::text(&PATTERNS, |text| {
        let filter = Filter::stored(&[text]);
        let is_accepted_as_new = check_mapping_patterns(&[text]).is_ok() || check_filter_policy(text).is_ok();
        assert!(filter.is_some() || !is_accepted_as_new);
        filter.iter().for_each(|filter| events.iter().for_each(|event| _ = filter.matches(event)));
        filter.is_some()
    });
}

#[test]
fn a_stored_pattern_that_would_now_be_refused_still_filters() {
    for (rule, passing, failing) in [
        (json!({ "numeric": ["<", 100, ">", 10] }), json!(50), json!(5)),
        (json!({ "numeric": [">", 0, ">", 0] }), json!(1), json!(0)),
        (json!({ "anything-but": ["a", 1] }), json!("b"), json!(1)),
        (json!({ "anything-but": [["a"]] }), json!("b"), json!("a")),
        (json!({ "anything-but": { "anything-but": "a" } }), json!("a"), json!("b")),
        (json!({ "anything-but": { "prefix": "" } }), json!(1), json!("a")),
        (json!({ "wildcard": "a**b" }), json!("axb"), json!("ax")),
        (json!({ "wildcard": "*:*:*:*:*:event-bus/*" }), json!("a:b:c:d:e:event-bus/f"), json!("a")),
    ] {
        let patterns = [json!({ "key": [rule] }).to_string()];
        assert!(check_mapping_patterns(&patterns).is_err(), "{rule}");
        let filter = Filter::stored(&patterns).unwrap();
        assert!(filter.matches(&json!({ "key": passing })) && !filter.matches(&json!({ "key": failing })), "{rule}");
    }
}
