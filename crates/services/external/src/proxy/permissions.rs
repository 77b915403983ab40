//! Finds the actions and the resources of a call, as AWS authorizes it. What we can't tell counts as any.
//! <https://docs.aws.amazon.com/service-authorization/latest/reference/list_amazondynamodb.html>

use aws_protocol::ApiError;
use delivery::stream::StreamArn;
use hyper::{StatusCode, header::CONTENT_TYPE, http::request::Parts};
use serde_json::Value;
use service::{TARGET, header};

use crate::DYNAMODB;

/// These name a table or a stream, by its name or by its ARN.
const NAMING_MEMBERS: [&str; 5] = ["GlobalTableName", "SourceTableName", "StreamName", "TableName", "TargetTableName"];
/// These are about the whole account.
const WITHOUT_RESOURCE: [&str; 6] =
    ["DescribeEndpoints", "DescribeLimits", "ListBackups", "ListGlobalTables", "ListStreams", "ListTables"];
const STATEMENTS: [&str; 3] = ["BatchExecuteStatement", "ExecuteStatement", "ExecuteTransaction"];
const STATEMENT_ACTIONS: [&str; 4] = ["PartiQLDelete", "PartiQLInsert", "PartiQLSelect", "PartiQLUpdate"];
const TRANSACTION_ACTIONS: [&str; 5] = ["ConditionCheckItem", "DeleteItem", "GetItem", "PutItem", "UpdateItem"];

#[derive(Debug, PartialEq)]
pub struct Permission {
    /// `SERVICE:*` stands for any of the service's actions.
    pub action: String,
    /// `None` stands for any resource.
    pub resource: Option<String>,
}

/// The replies of these operations have an ARN only if their inputs have.
pub fn is_about_items(operation: &str) -> bool {
    let is_batch = operation.starts_with("Transact") || operation.starts_with("PutRecord");
    is_batch || operation.ends_with("Item") || ["Query", "Scan"].contains(&operation) || STATEMENTS.contains(&operation)
}

fn on_any(service: &str, operations: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Permission> {
    operations
        .into_iter()
        .map(|it| Permission { action: format!("{service}:{}", it.as_ref()), resource: None })
        .collect()
}

/// Only a call in JSON or Query names its operation, and those go to the root.
pub fn of_unknown_call(service: &str, request: &Parts, body: &[u8]) -> Vec<Permission> {
    let in_target = header(request, TARGET).and_then(|target| target.rsplit('.').next()).map(String::from);
    let is_json = in_target.is_some() && header(request, CONTENT_TYPE).is_some_and(|kind| kind.contains("json"));
    let body = if is_json { &[] } else { body };
    let pairs = [request.uri.query().unwrap_or_default().as_bytes(), body].into_iter().flat_map(form_urlencoded::parse);
    let in_forms = pairs.filter(|(name, _)| name.eq_ignore_ascii_case("Action")).map(|(_, value)| value.into());
    let named = Vec::<String>::from_iter(in_target.into_iter().chain(in_forms).take(2));
    match &named[..] {
        [one] if request.uri.path() == "/" && one.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            on_any(service, [one])
        }
        _ => on_any(service, ["*"]),
    }
}

pub fn of_unread_input(service: &str, operation: &str) -> Vec<Permission> {
    match operation {
        _ if STATEMENTS.contains(&operation) => on_any(service, STATEMENT_ACTIONS),
        _ if operation.starts_with("Transact") => on_any(service, TRANSACTION_ACTIONS),
        _ => on_any(service, [operation]),
    }
}

/// Some servers read names in any case.
fn members<'a>(value: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    entries(value).filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, member)| member)
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Tells whether a member can have the ARN of a table, a stream or a part of one.
pub fn can_have_arn(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("arn") || NAMING_MEMBERS.iter().any(|it| it.eq_ignore_ascii_case(name))
}

/// `ours` is the start of the service's ARNs in our account and the call's region. `stream` is that of the call's iterator.
pub fn of_call(
    service: &str,
    operation: &str,
    input: &Value,
    ours: &str,
    stream: Option<String>,
) -> Result<Vec<Permission>, ApiError> {
    if !operation.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(ApiError::unsupported(format!("There is no operation {operation:.100}.")));
    } else if WITHOUT_RESOURCE.contains(&operation) {
        return Ok(vec![Permission { action: format!("{service}:{operation}"), resource: Some("*".into()) }]);
    } else if STATEMENTS.contains(&operation) {
        return Ok(on_any(service, statement_actions(input)));
    }
    let mut named = Vec::new();
    if operation.starts_with("Transact") {
        for (verb, part) in members(input, "TransactItems").flat_map(items).flat_map(entries) {
            named.extend(members(part, "TableName").map(|table| (format!("{verb}Item"), table.as_str())));
        }
    } else {
        let is_naming = |(name, it): &(&String, &Value)| can_have_arn(name) && !is_of_other_service(it, service);
        let own = entries(input).filter(is_naming).map(|(_, it)| it.as_str());
        let of_batch = members(input, "RequestItems").flat_map(entries).map(|(table, _)| Some(&**table));
        named.extend(own.chain(of_batch).map(|name| (operation.into(), name)));
    }
    let index = members(input, "IndexName").find_map(Value::as_str);
    let index = index.filter(|name| !name.is_empty() && ["Query", "Scan"].contains(&operation));
    let mut needed = Vec::new();
    for (action, name) in named {
        let arn = name.map(|name| arn_of(name, service, ours)).transpose()?;
        let resource = arn.map(|arn| index.iter().fold(arn, |arn, index| format!("{arn}/index/{index}")));
        needed.push(Permission { action: format!("{service}:{action}"), resource });
    }
    if operation.starts_with("Create")
        && members(input, "Tags").any(|tags| items(tags).count() + entries(tags).count() > 0)
    {
        let action = format!("{service}:{}", if service == DYNAMODB { "TagResource" } else { "AddTagsToStream" });
        needed.extend(Vec::from_iter(
            needed.iter().map(|it| Permission { action: action.clone(), resource: it.resource.clone() }),
        ));
    }
    // The provider goes by an iterator, whatever else the call names. An import names its table in a way of its own.
    let has_iterator = super::iterators::is_in(input, operation);
    if needed.is_empty() || has_iterator || operation == "ImportTable" {
        let own = Permission { action: format!("{service}:{operation}"), resource: stream.filter(|_| has_iterator) };
        needed.extend((!needed.contains(&own)).then_some(own));
    }
    Ok(needed)
}

fn is_of_other_service(value: &Value, service: &str) -> bool {
    value.is_null() || value.as_str().and_then(base::Arn::parse).is_some_and(|arn| arn.service != service)
}

fn arn_of(name: &str, service: &str, ours: &str) -> Result<String, ApiError> {
    match name {
        // A policy names all streams that a table has had as one.
        _ if name.starts_with(ours) => Ok(match name.split_once("/stream/").filter(|_| service == DYNAMODB) {
            Some((table, _)) => [table, StreamArn::LATEST].concat(),
            None => name.into(),
        }),
        _ if name.starts_with("arn:") => {
            let why = format!("The ARN {name:.300} is of another account or region. It must start with {ours}");
            Err(ApiError::common(StatusCode::BAD_REQUEST, "ValidationException", why))
        }
        _ => Ok(format!("{ours}{}/{name}", if service == DYNAMODB { "table" } else { "stream" })),
    }
}

/// We read only a statement's first word, and not its table.
fn statement_actions(input: &Value) -> Vec<&'static str> {
    let lists = ["Statements", "TransactStatements"].into_iter().flat_map(|name| members(input, name)).flat_map(items);
    let texts = Vec::from_iter([input].into_iter().chain(lists).flat_map(|it| members(it, "Statement")));
    let action_of = |text: &Value| {
        let word = text.as_str()?.split_whitespace().next()?;
        STATEMENT_ACTIONS.into_iter().find(|action| action["PartiQL".len()..].eq_ignore_ascii_case(word))
    };
    let known = texts.into_iter().map(action_of).collect::<Option<Vec<_>>>();
    known.filter(|actions| !actions.is_empty()).unwrap_or(STATEMENT_ACTIONS.into())
}
