use serde_json::{Value, json};
use yukue_event_pattern::{Filter, Index};

fn filters(patterns: impl IntoIterator<Item = Value>) -> Vec<Filter> {
    patterns.into_iter().map(|pattern| Filter::stored(&[pattern.to_string()]).unwrap()).collect()
}

#[test]
fn every_filter_that_matches_is_a_candidate() {
    let rules = json!([
        "ΟΔΟΣ", "a", 0, 5, null, true, {"exists": true}, {"exists": false}, {"prefix": "ΟΔΟΣ"}, {"prefix": ""},
        {"suffix": "Σ"}, {"suffix": {"equals-ignore-case": "B"}}, {"equals-ignore-case": "οδος"}, {"wildcard": "a*b"},
        {"wildcard": "*Δ*"}, {"numeric": ["=", 5]}, {"numeric": [">", 1]}, {"anything-but": "a"}, {"cidr": "10.0.0.0/8"},
    ]);
    let shapes = |it: &Value| {
        let either = json!({"$or": [{"k": [it]}, {"x": {"k": [it, "z"]}}]});
        [json!({"k": [it]}), json!({"x": {"k": [it]}}), json!({"x.k": [it], "n": [1]}), either]
    };
    let filters = filters(rules.as_array().unwrap().iter().flat_map(shapes));
    let index = Index::new(&filters);
    let values =
        json!(["ΟΔΟΣ", "ΟΔΟΣΑ", "Σ", "a", "ab", "", -0.0, 5.0, 5, null, true, "10.1.1.1", [], ["z", ["a"]], {}]);
    let mut matched = vec![false; filters.len()];
    for it in values.as_array().unwrap() {
        for event in [json!({"k": it}), json!({"k.": it}), json!({"x": [{"k": it}], "n": 1}), json!({"x.k": it})] {
            let candidates = index.candidates(&event);
            for (position, filter) in filters.iter().enumerate().filter(|(_, filter)| filter.matches(&event)) {
                assert!(candidates.contains(&position), "{filter:?} on {event}");
                matched[position] = true;
            }
        }
    }
    assert!(!matched.contains(&false));
}

#[test]
fn few_of_a_thousand_filters_are_candidates_whatever_they_share() {
    let kinds: [fn(usize) -> Value; 4] = [
        |n| json!(format!("{n}/a/{n}")),
        |n| json!({ "prefix": format!("{n}/") }),
        |n| json!({ "suffix": format!("/{n}") }),
        |n| json!({ "equals-ignore-case": format!("{n}/A/{n}") }),
    ];
    for rule in kinds {
        let pattern = |n| json!({"source": ["shop"], "detail": {"total": [{"numeric": [">", 0]}], "key": [rule(n)]}});
        let index = Index::new(&filters((0..1000).map(pattern)));
        let candidates = index.candidates(&json!({"source": "shop", "detail": {"total": 1, "key": "500/a/500"}}));
        assert!(candidates.contains(&500) && candidates.len() <= 2, "{candidates:?}");
    }
}
