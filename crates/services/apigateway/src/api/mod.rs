//! The management calls of both kinds of API. They share one form: a request's path names an item or a collection, and its
//! method says what to do with that. So there is no function for each operation, and the models give only the items' shapes.
//!
//! - `changes`: `POST`, `PUT` and `DELETE`.
//! - `patches`: `PATCH`.
//! - `imports`: the calls that take an OpenAPI document.
//! - `views`: `GET`, and the replies of the others.

mod changes;
#[path = "http/model.rs"]
pub mod http;
mod imports;
mod patches;
#[path = "rest/model.rs"]
pub mod rest;
mod views;

use aws_protocol::{ApiError, ErrorShape, ErrorTable, Reply, from_json, respond};
use base::{Error, Result};
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use service::{Api, Call, Handler, body::Limit};

use crate::{
    ApiGateway,
    calls::{self, Edit, OnUnsupported},
    definitions::{
        Kind, Tree,
        json::{at, members, merged},
    },
};

pub const API: Api = Api {
    body_limit: |_| Limit::of(template::MAX_BYTES),
    ..Api::new("apigateway", Handler::Buffered(|call| Box::pin(answer(call))))
};

const BAD_REQUEST: ErrorShape = ErrorShape::new("BadRequestException", "BadRequestException", 400, "message");
const ERRORS: ErrorTable = ErrorTable {
    invalid: &BAD_REQUEST,
    constraint: &BAD_REQUEST,
    not_found: &ErrorShape::new("NotFoundException", "NotFoundException", 404, "message"),
    conflict: &ErrorShape::new("ConflictException", "ConflictException", 409, "message"),
    unavailable: &aws_protocol::error_table::UNAVAILABLE,
    ..ErrorTable::DEFAULT
};

/// A request's path, read.
enum Target<'a> {
    Collection(Kind),
    Item(Kind),
    /// The path goes on after that of an item, whose kind and path these are, and names a part of it.
    Within(Kind, &'a str, &'a str),
}

impl<'a> Target<'a> {
    fn of(path: &'a str) -> Option<Self> {
        let within = |(at, _): (usize, &str)| Some(Self::Within(Kind::of(&path[..at])?, &path[..at], &path[at + 1..]));
        let target = Kind::of(path).map(Self::Item).or_else(|| Kind::of(&format!("{path}/*")).map(Self::Collection));
        target.or_else(|| path.rmatch_indices('/').find_map(within))
    }

    fn kind(&self) -> Kind {
        let (Self::Collection(kind) | Self::Item(kind) | Self::Within(kind, ..)) = self;
        *kind
    }
}

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let (method, raw_path) = (&call.request.method, call.request.uri.path());
    let unknown =
        || ApiError::unsupported(format!("yukue does not implement the API Gateway operation {method} {raw_path}."));
    let (is_v2, path) = raw_path.strip_prefix("/v2").map_or((false, raw_path), |path| (true, path));
    let refused = |error| ERRORS.translate(&[], "", error);
    calls::authorize(&call.caller, method.as_str(), call.region, &authorized_form(path)).map_err(refused)?;

    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let of_tags =
        decoded.strip_prefix("/tags/").map(|arn| arn.strip_prefix(&calls::arn_of(call.region, "")).unwrap_or(arn));
    let path = match of_tags {
        Some(tagged) => format!("{tagged}/tags"),
        None if decoded == "/account" => format!("/account/{}", call.region),
        None => decoded.to_string(),
    };
    let target = Target::of(&path).filter(|it| !it.kind().is_of_balancer() && it.kind().is_of_http_api() == is_v2);
    let target = target.ok_or_else(|| if of_tags.is_some() { refused(Error::no_resource()) } else { unknown() })?;
    // Tags are authorized by a path of their own, so no other may lead to them.
    if of_tags.is_some() != matches!(target, Target::Within(.., "tags")) {
        return Err(unknown());
    }

    let gateway = call.services.get::<ApiGateway>();
    let output = if method == Method::GET {
        views::get(&gateway.tree(call.region, &path), call, &target, &path).ok_or_else(unknown)?
    } else {
        let edit = edit_for(call, &target, &path, gateway)?.ok_or_else(unknown)?;
        gateway.change(&call.caller, (call.region, &path), OnUnsupported::Refuse, edit).await
    };
    Ok(match output.map_err(refused)? {
        Value::Null => respond(StatusCode::NO_CONTENT, "application/json", ""),
        output if method == Method::POST => respond(StatusCode::CREATED, "application/json", output.to_string()),
        output => respond(StatusCode::OK, "application/json", output.to_string()),
    })
}

/// A policy names a path decoded, but for the ARN in that of a resource's tags.
fn authorized_form(path: &str) -> String {
    if path.starts_with("/tags/") { path.into() } else { percent_decode_str(path).decode_utf8_lossy().into() }
}

/// Returns `None` for an operation that yukue lacks.
fn edit_for<'a>(
    call: &'a Call,
    target: &'a Target,
    path: &'a str,
    gateway: &'a ApiGateway,
) -> Result<Option<Edit<'a>>, ApiError> {
    let (body, method) = (call.body.take(), call.request.method.as_str());
    let shown = move |tree: &Tree, path: &str| Ok(views::item(tree, call, tree.get(path)?, true));
    let is_import = target.kind().is_api()
        && matches!((method, target), ("PUT", Target::Collection(Kind::HttpApi) | Target::Item(_)))
        || method == "POST" && path == "/restapis" && call.parameter("mode").is_some();
    if is_import {
        return Ok(Some(Box::new(move |tree| {
            imports::import(tree, call, path, &body).and_then(|path| shown(tree, &path))
        })));
    }
    let input = Value::Object(from_json(&body)?);
    Ok(Some(match (method, target) {
        ("POST", &Target::Collection(kind)) if !kind.is_named_by_path() => {
            Box::new(move |tree| changes::create(tree, kind, path, input).and_then(|path| shown(tree, &path)))
        }
        ("POST", Target::Item(Kind::Resource)) => Box::new(move |tree| {
            let (collection, parent) = path.rsplit_once('/').unwrap_or_default();
            let created =
                changes::create(tree, Kind::Resource, collection, merged(input, &json!({ "parentId": parent })))?;
            shown(tree, &created)
        }),
        ("PUT", &Target::Item(kind)) if kind.is_named_by_path() => {
            Box::new(move |tree| changes::put(tree, kind, path, &input).and_then(|()| shown(tree, path)))
        }
        ("PATCH", &Target::Item(kind)) => {
            Box::new(move |tree| patches::update(tree, kind, path, &input).and_then(|()| shown(tree, path)))
        }
        ("DELETE", Target::Item(_)) => Box::new(move |tree| changes::delete(tree, path).map(|()| Value::Null)),
        ("PUT" | "POST", &Target::Within(kind, path, "tags")) if kind.has_tags() => {
            edit_members(path, move |own| *at(own, &["tags"]) = merged(own["tags"].clone(), &input["tags"]))
        }
        ("DELETE", &Target::Within(kind, path, part)) => match (kind, part.split_once('/').unwrap_or((part, ""))) {
            (_, ("tags", "")) if kind.has_tags() => {
                let keys = call.parameters("tagKeys");
                edit_members(path, move |own| members(at(own, &["tags"])).retain(|key, _| !keys.contains(key)))
            }
            (Kind::HttpApi, ("cors", "")) => edit_members(path, |own| own["corsConfiguration"] = Value::Null),
            (Kind::HttpStage, ("accesslogsettings", "")) => {
                edit_members(path, |own| own["accessLogSettings"] = Value::Null)
            }
            (Kind::HttpStage, ("routesettings", key)) => {
                edit_members(path, move |own| drop(members(at(own, &["routeSettings"])).remove(key)))
            }
            (Kind::Stage | Kind::HttpStage, ("cache", "authorizers" | "data")) => {
                gateway.cache.forget(path);
                Box::new(move |tree| tree.get(path).map(|_| Value::Null))
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    }))
}

fn edit_members<'a>(path: &'a str, edit: impl FnOnce(&mut Value) + Send + 'a) -> Edit<'a> {
    Box::new(move |tree: &mut Tree| -> Result<Value> {
        let mut members = tree.get(path)?.members.clone();
        edit(&mut members);
        tree.put(path, &members).map(|_| Value::Null)
    })
}
