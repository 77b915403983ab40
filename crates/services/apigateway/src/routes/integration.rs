//! Where a route's requests go.

use std::{collections::BTreeMap, time::Duration};

use base::{Arn, Error, FunctionName, Result};
use delivery::Destination;
use serde_json::Value;

use super::{Context, Expression, Mapped, unsupported};
use crate::definitions::{
    Item, Kind,
    json::{entries, texts},
};

/// These are the subtypes of an HTTP API's integration, each with its service and its required parameters.
const ACTIONS: [(&str, &str, &[&str]); 5] = [
    ("EventBridge-PutEvents", "events", &["Detail", "DetailType", "Source"]),
    ("SQS-DeleteMessage", "sqs", &["QueueUrl", "ReceiptHandle"]),
    ("SQS-PurgeQueue", "sqs", &["QueueUrl"]),
    ("SQS-ReceiveMessage", "sqs", &["QueueUrl"]),
    ("SQS-SendMessage", "sqs", &["QueueUrl", "MessageBody"]),
];

pub struct Integration {
    pub backend: Backend,
    pub credentials: Credentials,
    pub timeout: Duration,
    /// An HTTP API changes the response that has one of these statuses.
    pub response_changes: BTreeMap<String, Vec<Change>>,
    /// This is the text of its item, in which the trace and the doctor look for the names of its targets.
    pub written: String,
}

pub enum Backend {
    Proxy(Proxy),
    Mapped(Mapped),
    Action(Action),
}

/// A function gets the whole request as its event.
pub struct Proxy {
    pub function: FunctionName,
    pub is_v2: bool,
    pub changes: Vec<Change>,
}

/// An HTTP API calls an operation with these parameters.
pub struct Action {
    pub service: &'static str,
    pub name: &'static str,
    pub parameters: Vec<(String, Expression)>,
}

/// This says in whose name a function or a service is called.
#[derive(Clone, PartialEq)]
pub enum Credentials {
    Service,
    Role(String),
    /// The call is made as whoever has signed the request.
    Signer,
}

pub struct Change {
    pub verb: Verb,
    pub place: Place,
    pub name: String,
    pub value: Expression,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Append,
    Overwrite,
    Remove,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Header,
    Query,
    Path,
    Status,
}

impl Credentials {
    pub fn of(arn: &str) -> Self {
        match arn {
            "" => Self::Service,
            "arn:aws:iam::*:user/*" => Self::Signer,
            role => Self::Role(role.into()),
        }
    }
}

impl Place {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.trim_start_matches("multivalue") {
            "header" => Some(Self::Header),
            "querystring" => Some(Self::Query),
            "path" => Some(Self::Path),
            "statuscode" => Some(Self::Status),
            _ => None,
        }
    }
}

impl Change {
    /// Reads an HTTP API's mappings, whose keys are like `overwrite:header.name`.
    fn all_in(mappings: &Value) -> Result<Vec<Self>> {
        let change = |key: &str, value| {
            let (verb, target) = key.split_once(':')?;
            let (place, name) = target.split_once('.').unwrap_or((target, ""));
            let verb = [("append", Verb::Append), ("overwrite", Verb::Overwrite), ("remove", Verb::Remove)]
                .into_iter()
                .find(|it| it.0 == verb)?
                .1;
            Some(Self { verb, place: Place::named(place)?, name: name.into(), value: Expression::of_text(value) })
        };
        let invalid = |key| Error::invalid(format!("Invalid mapping expression specified: {key:.200}"));
        texts(mappings).map(|(key, value)| change(key, value).ok_or_else(|| invalid(key))).collect()
    }
}

/// Takes a function's ARN, or the URI that API Gateway has for it.
pub(super) fn function_in(uri: &str, context: Context) -> Result<FunctionName> {
    let uri = context.filled(uri);
    let arn = uri.split_once("/functions/").and_then(|(_, rest)| rest.strip_suffix("/invocations")).unwrap_or(&uri);
    match (Destination::from_arn(arn, context.account), Arn::parse(arn)) {
        (Some(Destination::Function(function)), _) => Ok(function),
        (_, Some(arn)) if arn.service == "lambda" && arn.account != context.account.id() => {
            unsupported("a function of another account")
        }
        _ if uri.contains("response-streaming") => unsupported("streamed responses"),
        _ => Err(Error::invalid(format!("The URI {uri:.300} must be that of a function."))),
    }
}

impl Integration {
    pub(super) fn new(item: &Item, context: Context) -> Result<Self> {
        let is_rest = item.kind() == Kind::Integration;
        let [kind, uri, credentials] = if is_rest {
            ["type", "uri", "credentials"]
        } else {
            ["integrationType", "integrationUri", "credentialsArn"]
        }
        .map(|it| item.text(it));
        let (parameters, subtype) = (&item.members["requestParameters"], item.text("integrationSubtype"));
        let backend = match kind {
            _ if item.text("responseTransferMode") == "STREAM" => return unsupported("streamed responses"),
            "AWS_PROXY" if !subtype.is_empty() => Backend::Action(Action::new(subtype, parameters)?),
            "AWS_PROXY" => Backend::Proxy(Proxy {
                function: function_in(uri, context)?,
                is_v2: item.text("payloadFormatVersion").starts_with('2'),
                changes: if is_rest { Vec::new() } else { Change::all_in(parameters)? },
            }),
            "AWS" | "MOCK" if is_rest => Backend::Mapped(Mapped::new(item, context)?),
            _ => return unsupported(format_args!("integrations of the type {kind}")),
        };
        let responses =
            entries(&item.members["responseParameters"]).map(|(status, all)| Ok((status.into(), Change::all_in(all)?)));
        Ok(Self {
            backend,
            credentials: Credentials::of(&context.filled(credentials)),
            timeout: Duration::from_millis(item.members["timeoutInMillis"].as_u64().unwrap_or_default()),
            response_changes: responses.collect::<Result<_>>()?,
            written: context.filled(&item.members.to_string()),
        })
    }
}

impl Action {
    fn new(subtype: &str, given: &Value) -> Result<Self> {
        let Some(&(subtype, service, required)) = ACTIONS.iter().find(|(known, ..)| *known == subtype) else {
            return unsupported(format_args!("the integration subtype {subtype:.100}"));
        };
        if let Some(missing) = required.iter().find(|name| given[name].is_null()) {
            return Err(Error::invalid(format!("Operation: {subtype} requires the parameter {missing}.")));
        }
        let parameters = texts(given).map(|(name, value)| (name.into(), Expression::of_text(value))).collect();
        Ok(Self { service, name: subtype.split('-').next_back().unwrap_or_default(), parameters })
    }
}
