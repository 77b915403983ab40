//! This module evaluates a statement's conditions:
//! <https://docs.aws.amazon.com/IAM/latest/UserGuide/reference_policies_elements_condition_operators.html>

use std::{cmp::Ordering, net::IpAddr};

use ipnet::IpNet;
use jiff::Timestamp;
use serde_json::Value;

use crate::{ANY_VALUE, Key, Parsed, Request, json, pattern::Pattern};

/// An entry is an operator, a key, and values of which one must fit.
type Entry<'a> = (&'a str, &'a str, Vec<String>);

pub struct Condition {
    pub key: Key,
    tests: Vec<Test>,
    is_negated: bool,
    /// This is the outcome for a request without the key.
    if_absent: bool,
    quantifier: Option<Quantifier>,
}

#[derive(Clone, Copy)]
enum Quantifier {
    AllValues,
    AnyValue,
}

enum Test {
    Equals(Pattern),
    EqualsInAnyCase(Pattern),
    Like(Pattern),
    Arn(Pattern),
    /// Any value passes if this is true, and none otherwise.
    Present(bool),
    Network(IpNet),
    /// This has how a value is read, the bound, and the orderings against it that pass.
    Compare(fn(&str) -> Option<f64>, f64, &'static [Ordering]),
}

impl Condition {
    pub fn entries(block: &Value) -> Parsed<Vec<Entry<'_>>> {
        let scalar = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            _ => (value.is_boolean() || value.is_number()).then(|| value.to_string()),
        };
        let mut entries = Vec::new();
        for (operator, keys) in json::object("A Condition", block)? {
            let keys = Some(json::object(operator, keys)?).filter(|keys| !keys.is_empty());
            for (key, values) in keys.ok_or_else(|| format!("The condition {operator} has no key"))? {
                let values =
                    json::items(values).iter().map(scalar).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
                entries.push((&**operator, &**key, values.ok_or_else(|| format!("{key} needs one or more values"))?));
            }
        }
        Ok(entries)
    }

    pub fn parse((operator, name, values): Entry, has_variables: bool) -> Parsed<Self> {
        let key = Key::named(name).ok_or_else(|| format!("{} the condition key {name}", crate::CANNOT_EVALUATE))?;
        let unknown = || format!("yukue cannot evaluate the condition operator {operator}");
        let (quantifier, rest) = operator.split_once(':').map_or((None, operator), |(it, rest)| (Some(it), rest));
        let (base, if_exists) = rest.strip_suffix("IfExists").map_or((rest, false), |base| (base, true));
        let (positive, is_negated) = match base.split_once("Not") {
            Some((kind @ ("String" | "Arn"), test) | (kind @ "", test @ "IpAddress"))
            | Some((kind @ ("Numeric" | "Date"), test @ "Equals")) => ([kind, test].concat(), true),
            _ => (base.into(), false),
        };
        let tests = values.iter().map(|value| Test::parse(&positive, value, has_variables)?.ok_or_else(unknown));
        let tests = tests.collect::<Parsed<Vec<_>>>()?;
        let (if_absent, quantifier) = match quantifier {
            None if operator == "Null" => {
                (tests.iter().any(|test| matches!(test, Test::Present(false))), Some(Quantifier::AnyValue))
            }
            _ if base == "Null" => return Err(unknown()),
            None => (if_exists || is_negated, None),
            Some("ForAnyValue") => (if_exists, Some(Quantifier::AnyValue)),
            Some("ForAllValues") => (true, Some(Quantifier::AllValues)),
            Some(_) => return Err(unknown()),
        };
        Ok(Self { key, tests, is_negated, if_absent, quantifier })
    }

    /// What is in doubt holds only if the statement `denies`.
    pub fn holds(&self, request: &Request, denies: bool) -> bool {
        let passes = |value: &String| match self.tests[0] {
            Test::Present(_) => self.tests.iter().any(|test| test.passes(value, request)),
            _ if value == ANY_VALUE => denies,
            _ => self.tests.iter().any(|test| test.passes(value, request)) != self.is_negated,
        };
        match (&request.context_values(self.key)[..], self.quantifier) {
            ([], _) => self.if_absent,
            ([only], _) => passes(only),
            (several, Some(Quantifier::AllValues)) => several.iter().all(passes),
            (several, Some(Quantifier::AnyValue)) => several.iter().any(passes),
            (several, None) => denies && several.iter().any(passes),
        }
    }
}

impl Test {
    /// Returns `None` for an operator that we don't know.
    fn parse(operator: &str, value: &str, has_variables: bool) -> Parsed<Option<Self>> {
        use Ordering::{Equal, Greater, Less};
        let (pattern, not) = (|| Pattern::parse(value, has_variables), |what| format!("{value} is not {what}"));
        let truth = || value.to_ascii_lowercase().parse::<bool>().map_err(|_| not("true or false"));
        Ok(Some(match operator {
            "StringEquals" => Self::Equals(pattern()?),
            "StringEqualsIgnoreCase" => Self::EqualsInAnyCase(pattern()?),
            "StringLike" => Self::Like(pattern()?),
            "ArnEquals" | "ArnLike" => Self::Arn(pattern()?),
            "Bool" => Self::EqualsInAnyCase(truth().and(pattern())?),
            "Null" => Self::Present(!truth()?),
            "IpAddress" => {
                let network = value.parse().or_else(|_| value.parse::<IpAddr>().map(IpNet::from));
                Self::Network(network.map_err(|_| not("an IP address or a CIDR block"))?)
            }
            _ => {
                let (read, what, comparison): (fn(&str) -> _, _, _) =
                    match (operator.strip_prefix("Numeric"), operator.strip_prefix("Date")) {
                        (Some(comparison), _) => (number, "a number", comparison),
                        (_, Some(comparison)) => (seconds, "a date", comparison),
                        _ => return Ok(None),
                    };
                let passing: &[Ordering] = match comparison {
                    "Equals" => &[Equal],
                    "LessThan" => &[Less],
                    "LessThanEquals" => &[Less, Equal],
                    "GreaterThan" => &[Greater],
                    "GreaterThanEquals" => &[Greater, Equal],
                    _ => return Ok(None),
                };
                Self::Compare(read, read(value).ok_or_else(|| not(what))?, passing)
            }
        }))
    }

    fn passes(&self, value: &str, request: &Request) -> bool {
        match self {
            Self::Equals(pattern) => pattern.text(request).is_some_and(|text| text == value),
            Self::EqualsInAnyCase(pattern) => {
                pattern.text(request).is_some_and(|text| text.eq_ignore_ascii_case(value))
            }
            Self::Like(pattern) => pattern.matches(value, request),
            Self::Arn(pattern) => pattern.matches_arn(value, request),
            Self::Present(passes) => *passes,
            Self::Network(network) => value.parse::<IpAddr>().is_ok_and(|address| network.contains(&address)),
            Self::Compare(read, bound, passing) => read(value).is_some_and(|it| passing.contains(&it.total_cmp(bound))),
        }
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Parses a date in ISO 8601, or in seconds since 1970.
fn seconds(text: &str) -> Option<f64> {
    let midnight = || format!("{text}T00:00:00Z").parse::<Timestamp>().ok();
    number(text).or_else(|| Some(text.parse::<Timestamp>().ok().or_else(midnight)?.as_millisecond() as f64 / 1000.0))
}
