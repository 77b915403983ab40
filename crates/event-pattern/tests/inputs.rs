use serde_json::{Value, json};
use yukue_event_pattern::{JsonPath, fill_template};

fn event() -> Value {
    json!({"name": "a \"b\"", "size": {"w": 1}, "items": [{"id": 1}, {"id": 2}]})
}

#[test]
fn a_path_finds_keys_items_and_wildcards() {
    let find =
        |path| JsonPath::parse(path).unwrap().find_in(&event().to_string()).map(|it| it.parse::<Value>().unwrap());
    assert_eq!(find("$"), Some(event()));
    assert_eq!(find("$.items[1].id"), Some(json!(2)));
    assert_eq!(find("$.items[*].id"), Some(json!([1, 2])));
    assert_eq!(find("$.size.h"), None);
    for path in ["", "name", "$name", "$..id", "$.items[", "$.items[-1]", "$."] {
        assert_eq!(JsonPath::parse(path), None, "{path}");
    }
}

#[test]
fn a_placeholder_is_filled_as_its_place_needs() {
    let event = event().to_string();
    for (template, filled) in [
        (r#"{"a": <$.name>, "b": <$.size>, "c": <$.no>}"#, r#"{"a": "a \"b\"", "b": {"w":1}, "c": null}"#),
        (r#"{"a": "\"<$.name>\" is <$.size><$.no>"}"#, r#"{"a": "\"a \"b\"\" is {w:1}"}"#),
        ("<$.name> has 1 < 2 > 0", r#"a "b" has 1 < 2 > 0"#),
    ] {
        assert_eq!(fill_template(template, |path| JsonPath::parse(path)?.find_in(&event)), filled);
    }
}

#[test]
fn a_filled_number_keeps_its_digits() {
    let event = r#"{"n": [12345678901234567890123, 10.50], "o": {"caf\u00e9 x": 1e3}}"#;
    let filled = fill_template(r#"[<$.n>, "<$.n[1]> <$.o>"]"#, |path| JsonPath::parse(path)?.find_in(event));
    assert_eq!(filled, r#"[[12345678901234567890123,10.50], "10.50 {café x:1e3}"]"#);
}
