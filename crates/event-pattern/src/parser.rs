//! Reads a pattern. A fault is worded as AWS words it.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use ipnet::IpNet;
use serde_json::{Map, Value};

use crate::{
    filter::{Filter, Rule, items},
    limits::is_wildcard_too_complex,
};

type Parsed<T> = Result<T, String>;

/// The variant says what the pattern is for, which decides how strictly it is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parser {
    /// A rule's pattern is read in the same way.
    Mapping,
    FilterPolicy,
    /// The pattern has been accepted before, so it only needs to have a meaning.
    Stored,
}

impl Parser {
    pub fn parse(self, text: &str) -> Parsed<Filter> {
        match serde_json::from_str(text) {
            Ok(Value::Object(members)) => self.object(&members),
            Ok(_) => Err("Filter is not an object".into()),
            Err(error) => Err(format!("failed to parse JSON. {error}")),
        }
    }

    /// Refuses a new pattern for something that AWS refuses though it has a meaning.
    fn refuse_if(self, is_faulty: bool, fault: impl Into<String>) -> Parsed<()> {
        if is_faulty && self != Self::Stored { Err(fault.into()) } else { Ok(()) }
    }

    fn object(self, members: &Map<String, Value>) -> Parsed<Filter> {
        members.iter().map(|(key, value)| self.member(key, value)).collect::<Parsed<_>>().map(Filter::All)
    }

    fn member(self, key: &str, value: &Value) -> Parsed<Filter> {
        let inner = match value {
            Value::Array(branches) if key == "$or" && branches.len() > 1 && branches.iter().all(Value::is_object) => {
                let branches = branches.iter().filter_map(Value::as_object).map(|branch| self.object(branch));
                return branches.collect::<Parsed<_>>().map(Filter::Any);
            }
            Value::Array(rules) if rules.is_empty() => return Err("Empty arrays are not allowed".into()),
            Value::Array(rules) => Filter::Rules(rules.iter().map(|rule| self.rule(rule)).collect::<Parsed<_>>()?),
            Value::Object(members) if members.is_empty() => return Err("Empty objects are not allowed".into()),
            Value::Object(members) => self.object(members)?,
            _ => return Err(format!("\"{key}\" must be an object or an array")),
        };
        Ok(Filter::Under(key.into(), inner.into()))
    }

    fn rule(self, rule: &Value) -> Parsed<Rule> {
        match rule {
            Value::Array(_) => Err("Match value must be String, number, true, false, or null".into()),
            Value::Object(members) => {
                let (operator, operand) = only_member(members, "Match")?;
                self.operator(operator, operand)
            }
            scalar => Ok(Rule::Equals(scalar.clone())),
        }
    }

    fn operator(self, operator: &str, operand: &Value) -> Parsed<Rule> {
        match (operator, operand) {
            ("exists", Value::Bool(wanted)) => Ok(Rule::Exists(*wanted)),
            ("exists", _) => Err("exists match pattern must be either true or false.".into()),
            ("numeric", Value::Array(terms)) => self.numeric(terms),
            ("numeric", _) => Err("Value of numeric must be an array.".into()),
            ("anything-but", _) => self.anything_but(operand),
            ("prefix" | "suffix", Value::Object(members)) => match only_member(members, "Match")? {
                (inner @ "equals-ignore-case", text) => Ok(affix(operator, text_of(inner, text)?.to_lowercase(), true)),
                (inner, _) => Err(format!("Unsupported {operator} pattern: {inner}")),
            },
            ("prefix" | "suffix", _) => Ok(affix(operator, text_of(operator, operand)?.into(), false)),
            ("equals-ignore-case", _) => Ok(Rule::Like(vec![text_of(operator, operand)?.to_lowercase()], true)),
            ("wildcard", _) => self.wildcard(text_of(operator, operand)?),
            ("cidr", _) => self.network(text_of(operator, operand)?),
            _ => Err(format!("Unrecognized match type {operator}")),
        }
    }

    fn anything_but(self, operand: &Value) -> Parsed<Rule> {
        let rules = match operand {
            Value::Object(members) => {
                let (operator, texts) = only_member(members, "Anything-But")?;
                self.excluded_by(operator, texts)?
            }
            Value::Null | Value::Bool(_) => {
                return Err("Value of anything-but must be an array or single string/number value.".into());
            }
            _ => self.excluded_values(operand)?,
        };
        if rules.is_empty() { Err("Empty arrays are not allowed".into()) } else { Ok(Rule::AnythingBut(rules)) }
    }

    fn excluded_values(self, operand: &Value) -> Parsed<Vec<Rule>> {
        const NOT_PLAIN: &str = "Inside anything but list, start|null|boolean is not supported.";
        const MIXED: &str =
            "Inside anything but list, either all values are number or string, mixed type is not supported";
        let values = items(operand);
        if !values.iter().all(|value| value.is_string() || value.is_number()) {
            return Err(NOT_PLAIN.into());
        }
        self.refuse_if(operand.as_array().is_some_and(|list| list.iter().any(Value::is_array)), NOT_PLAIN)?;
        self.refuse_if(values.iter().any(|it| it.is_string()) && values.iter().any(|it| it.is_number()), MIXED)?;
        Ok(values.into_iter().cloned().map(Rule::Equals).collect())
    }

    fn excluded_by(self, operator: &str, texts: &Value) -> Parsed<Vec<Rule>> {
        let is_supported = match operator {
            "suffix" => self != Self::FilterPolicy,
            _ => ["prefix", "wildcard", "equals-ignore-case"].contains(&operator),
        };
        self.refuse_if(!is_supported, format!("Unsupported anything-but pattern: {operator}"))?;
        let excluded = |text: &Value| {
            let is_empty = text_of(operator, text)?.is_empty();
            self.refuse_if(is_empty && matches!(operator, "prefix" | "suffix"), "Null prefix/suffix not allowed")?;
            self.operator(operator, text)
        };
        items(texts).into_iter().map(excluded).collect()
    }

    fn wildcard(self, text: &str) -> Parsed<Rule> {
        let mut parts = Vec::new();
        let mut part = String::new();
        // AWS counts positions from the opening quote.
        let mut characters = text.chars().zip(1..);
        while let Some((character, position)) = characters.next() {
            match character {
                '*' => {
                    let fault = format!("Consecutive wildcard characters at pos {}", position - 1);
                    self.refuse_if(part.is_empty() && !parts.is_empty(), fault)?;
                    parts.push(std::mem::take(&mut part));
                }
                '\\' => match characters.next() {
                    Some((escaped @ ('*' | '\\'), _)) => part.push(escaped),
                    _ => return Err(format!("Invalid escape character at pos {position}")),
                },
                plain => part.push(plain),
            }
        }
        parts.push(part);
        self.refuse_if(
            is_wildcard_too_complex(&parts),
            "Rule is too complex - try using fewer wildcard characters or fewer repeating character sequences after a \
             wildcard character",
        )?;
        Ok(Rule::Like(parts, false))
    }

    /// AWS refuses a block of one address, which a pattern has to give as plain text.
    fn network(self, block: &str) -> Parsed<Rule> {
        let [address, bits] = Vec::from_iter(block.split('/'))[..] else {
            return Err("Malformed CIDR, one '/' required".into());
        };
        let bits: i32 = bits.parse().map_err(|_| "Malformed CIDR, mask bits must be an integer")?;
        if bits < 0 {
            return Err("Malformed CIDR, mask bits must not be negative".into());
        }
        let address = address.parse().map_err(|_| format!("Nonstandard IP address: {address}"))?;
        let network = u8::try_from(bits).ok().and_then(|bits| IpNet::new(address, bits).ok());
        let limit = if address.is_ipv4() { "IPv4 mask bits must be < 32" } else { "IPv6 mask bits must be < 128" };
        network.filter(|it| it.prefix_len() < it.max_prefix_len()).map(Rule::Network).ok_or_else(|| limit.into())
    }

    /// A range has its lower bound first.
    fn numeric(self, terms: &[Value]) -> Parsed<Rule> {
        let (first, rest) = terms.split_at(terms.len().min(2));
        let bottom = bound(first)?;
        let Some(second_operator) = rest.first() else { return Ok(Rule::Numeric(vec![bottom])) };
        self.refuse_if(!bottom.1.contains(&Greater), "Too many elements in numeric expression")?;
        let operator = second_operator.as_str().ok_or(format!("Bad value in numeric range: {second_operator}"))?;
        self.refuse_if(!["<", "<="].contains(&operator), format!("Bad numeric range operator: {operator}"))?;
        let top = bound(rest)?;
        if rest.len() > 2 {
            return Err("Too many terms in numeric range expression".into());
        }
        self.refuse_if(bottom.0 >= top.0, "Bottom must be less than top")?;
        Ok(Rule::Numeric(vec![bottom, top]))
    }
}

/// Reads the operator and the number with which `terms` starts.
fn bound(terms: &[Value]) -> Parsed<(f64, &'static [Ordering])> {
    let operator = match terms.first() {
        Some(Value::String(operator)) => operator.as_str(),
        Some(other) => return Err(format!("Invalid member in numeric match: {other}")),
        None => return Err("Invalid member in numeric match: ]".into()),
    };
    let passing: &[Ordering] = match operator {
        "=" => &[Equal],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        _ => return Err(format!("Unrecognized numeric range operator: {operator}")),
    };
    let name = if operator == "=" { "equals" } else { operator };
    let number = terms.get(1).and_then(Value::as_f64).ok_or_else(|| format!("Value of {name} must be numeric"))?;
    Ok((number, passing))
}

fn affix(operator: &str, text: String, ignores_case: bool) -> Rule {
    let parts = if operator == "prefix" { vec![text, String::new()] } else { vec![String::new(), text] };
    Rule::Like(parts, ignores_case)
}

fn text_of<'a>(operator: &str, operand: &'a Value) -> Parsed<&'a str> {
    operand.as_str().ok_or_else(|| format!("{operator} match pattern must be a string"))
}

fn only_member<'a>(members: &'a Map<String, Value>, expression: &str) -> Parsed<(&'a str, &'a Value)> {
    match members.iter().next() {
        Some((key, value)) if members.len() == 1 => Ok((key.as_str(), value)),
        Some(_) => Err("Only one key allowed in match expression".into()),
        None => Err(format!("{expression} expression name not found")),
    }
}
