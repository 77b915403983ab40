//! Rewrites a document so that each operation stands in one place, with its guard. Whatever reads or completes it afterwards
//! then can't miss a guard for the way in which it was written.

use base::{Error, Result};
use serde_json::{Value, json};

use super::{AUTH, AUTH_TYPE, METHODS, authorizes};
use crate::definitions::json::{at, entries, members, text};

const MAX_REFERENCES: usize = 16;

/// Follows `$ref` within the document.
pub fn resolved<'a>(document: &'a Value, mut value: &'a Value) -> Result<&'a Value> {
    for _ in 0..MAX_REFERENCES {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        let found = reference.strip_prefix('#').and_then(|pointer| document.pointer(pointer));
        value =
            found.ok_or_else(|| Error::invalid(format!("The OpenAPI document has nothing at {reference:.200}.")))?;
    }
    Err(Error::invalid(format!("The OpenAPI document has a chain of over {MAX_REFERENCES} references.")))
}

/// Returns the key under which a document in normal form has a path.
pub fn path_key(path: &str) -> String {
    match path.trim_matches('/') {
        "$default" => "$default".into(),
        inner => format!("/{inner}"),
    }
}

pub fn normal_form(document: &Value) -> Result<Value> {
    if !document.is_object() || document["openapi"].is_null() && document["swagger"].is_null() {
        return Err(Error::invalid("Invalid OpenAPI input: it must be a map with the key openapi or swagger."));
    }
    let mut normal = document.clone();
    for place in [&["components", "securitySchemes"][..], &["securityDefinitions"]] {
        for (name, scheme) in entries(place.iter().fold(document, |value, key| &value[key])) {
            at(&mut normal, place)[name] = checked_scheme(name, resolved(document, scheme)?)?.clone();
        }
    }
    normal["paths"] = json!({});
    for (path, shared) in entries(&document["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
        let (shared, all) = (resolved(document, shared)?, members(at(&mut normal, &["paths", &path_key(path)])));
        for (key, own) in entries(shared) {
            let method = key.to_ascii_lowercase();
            if !METHODS.contains(&&*method) {
                all.insert(key.into(), own.clone());
                continue;
            }
            let wrong = |why| Error::invalid(format!("In the OpenAPI document, {key:.40} {path:.200} {why}."));
            let operation = with_guard([resolved(document, own)?, shared, document]);
            let operation = operation.ok_or_else(|| wrong("must have a list of maps as its security"))?;
            if all.insert(method, operation).is_some() {
                return Err(wrong("is there twice"));
            }
        }
    }
    Ok(normal)
}

fn checked_scheme<'a>(name: &str, scheme: &'a Value) -> Result<&'a Value> {
    match text(&scheme[AUTH_TYPE]) {
        kind if kind.is_empty() || authorizes(scheme) => Ok(scheme),
        kind => Err(Error::invalid(format!(
            "The security scheme {name:.200} is of the type {kind:.40}, and has no authorizer."
        ))),
    }
}

/// Takes an operation, its path and its document, and returns the guard of the first that has one.
pub fn guard_among<'a>(places: [&'a Value; 3], key: &str) -> Option<&'a Value> {
    places.into_iter().map(|place| &place[key]).find(|it| !it.is_null())
}

fn with_guard(places @ [own, ..]: [&Value; 3]) -> Option<Value> {
    let mut operation = own.clone();
    for key in ["security", AUTH] {
        members(&mut operation).extend(guard_among(places, key).map(|guard| (key.into(), guard.clone())));
    }
    let security = &operation["security"];
    (security.is_null() || security.as_array()?.iter().all(Value::is_object)).then_some(operation)
}
