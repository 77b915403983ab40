//! The REST protocols, in which a request's method and URI name the operation, and members are spread over the path,
//! the query string, the headers and the body.

use std::borrow::Cow;

use base::{Error, Result, checks::unsupported};
use bytes::Bytes;
use hyper::{
    HeaderMap, StatusCode,
    header::{HeaderName, HeaderValue},
    http::request::Parts,
};
use percent_encoding::percent_decode_str;

use crate::{
    Document, Operation, Reply, json, respond,
    schema::{Kind, Location, Member, Shape, TimeFormat},
    text::{self, malformed},
};

#[derive(Clone, Copy)]
pub struct Route {
    pub method: &'static str,
    /// The template is as in the model, such as `/{Bucket}/{Key+}?uploads`.
    pub uri: &'static str,
    /// These query parameters and headers are required. They tell apart the operations that share a URI.
    pub required: &'static [&'static str],
}

type Parameters<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

fn parameters(request: &Parts) -> Parameters<'_> {
    form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).collect()
}

impl Route {
    pub const NONE: Self = Self::new("POST", "/", &[]);

    pub const fn new(method: &'static str, uri: &'static str, required: &'static [&'static str]) -> Self {
        Self { method, uri, required }
    }

    fn path_and_query(&self) -> (&'static str, &'static str) {
        self.uri.split_once('?').unwrap_or((self.uri, ""))
    }

    /// Returns each label's name and its text, still percent-encoded, if `path` fits the template.
    fn labels<'a>(&self, path: &'a str) -> Option<Vec<(&'static str, &'a str)>> {
        let mut labels = Vec::new();
        let mut rest = path.strip_prefix('/')?;
        for part in self.path_and_query().0.split('/').filter(|part| !part.is_empty()) {
            let is_greedy = part.ends_with("+}");
            let segment;
            (segment, rest) = rest.split_once('/').filter(|_| !is_greedy).unwrap_or((rest, ""));
            if part.starts_with('{') && !segment.is_empty() {
                labels.push((part.trim_matches(['{', '+', '}']), segment));
            } else if part != segment {
                return None;
            }
        }
        rest.is_empty().then_some(labels)
    }

    /// Returns how well a request fits, if it does. Of several routes, the one with the greatest result is meant.
    fn fit(&self, request: &Parts, parameters: &Parameters) -> Option<[isize; 4]> {
        let labels = (self.method == request.method).then(|| self.labels(request.uri.path()))??;
        let is_given = |literal: &str| match literal.split_once('=') {
            Some(pair) => parameters.iter().any(|(name, value)| (&**name, &**value) == pair),
            None => parameters.iter().any(|(name, _)| name == literal),
        };
        let literals = self.path_and_query().1.split('&').filter(|literal| !literal.is_empty());
        let given = self.required.iter().filter(|name| is_given(name) || request.headers.contains_key(**name)).count();
        let missing = self.required.len() - given;
        let fit = [-(labels.len() as isize), literals.clone().count() as isize, given as isize, -(missing as isize)];
        literals.into_iter().all(is_given).then_some(fit)
    }
}

/// Returns the operation that a request is for, unless it fits one of the `unserved` routes better.
pub(crate) fn route(
    operations: &'static [Operation],
    unserved: &[Route],
    request: &Parts,
) -> Option<&'static Operation> {
    let parameters = parameters(request);
    let unserved = unserved.iter().map(|route| (route, None));
    let routes = unserved.chain(operations.iter().map(|operation| (&operation.route, Some(operation))));
    let fits = routes.filter_map(|(route, operation)| Some((route.fit(request, &parameters)?, operation)));
    fits.max_by_key(|(fit, _)| *fit)?.1
}

/// Reads a structure from a body. In XML, the root element has the given name.
pub(crate) type BodyDecoder = fn(&[u8], &Shape, &str) -> Result<Document>;

pub(crate) fn decode(
    operation: &Operation,
    request: &Parts,
    body: &Bytes,
    decode_body: BodyDecoder,
) -> Result<Document> {
    let Kind::Structure(structure) = operation.input.kind else { return Ok(Document::Null) };
    let labels = operation.route.labels(request.uri.path()).unwrap_or_default();
    let parameters = parameters(request);
    let texts = |member: &Member| -> Vec<String> {
        if member.location == Location::Query {
            parameters.iter().filter(|(name, _)| name == member.wire_name).map(|(_, text)| text.to_string()).collect()
        } else {
            request.headers.get_all(member.wire_name).iter().map(header_text).collect()
        }
    };
    for member in structure.unsupported.iter().filter(|member| member.location != Location::Body) {
        let is_blank = match member.location {
            Location::Payload => body.is_empty(),
            Location::HeaderPrefix => prefixed_headers(&request.headers, member.wire_name).is_blank(),
            _ => texts(member).iter().all(|text| text::is_blank(text)),
        };
        if !is_blank {
            return Err(unsupported(member.name));
        }
    }
    let has_body = structure.members.iter().chain(structure.unsupported).any(|it| it.location == Location::Body);
    let mut values = match has_body
        .then(|| decode_body(body, operation.input, &format!("{}Request", operation.name)))
        .transpose()?
    {
        Some(Document::Structure(values)) => values,
        _ => vec![Document::Null; structure.members.len()],
    };
    for (member, value) in structure.members.iter().zip(&mut values) {
        *value = match member.location {
            Location::Body | Location::Status => continue,
            Location::Label => {
                let label = labels.iter().find(|(name, _)| *name == member.wire_name);
                let text = label.map(|(_, text)| percent_decode_str(text).decode_utf8()).transpose();
                let text = text.map_err(|_| malformed(format_args!("{} is not UTF-8.", member.name)))?;
                from_texts(Vec::from_iter(text.map(Into::into)), member)?
            }
            Location::Query | Location::Header => from_texts(texts(member), member)?,
            Location::HeaderPrefix => prefixed_headers(&request.headers, member.wire_name),
            Location::Payload if body.is_empty() => Document::Null,
            Location::Payload if matches!(member.shape.kind, Kind::Blob) => Document::Blob(body.clone()),
            Location::Payload => decode_body(body, member.shape, member.wire_name)?,
        };
    }
    Ok(Document::Structure(values))
}

fn header_text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into()
}

/// Reads a member from all the texts that were given for it. For a scalar, the last one counts.
fn from_texts(mut texts: Vec<String>, member: &Member) -> Result<Document> {
    let parse = |text: String, shape| {
        text::parse(text.clone(), shape, member.name).map_err(|_| {
            let (initial, rest) = member.name.split_at(1);
            let mut violation = base::Violation::new(member.name, text, format!("be {}", text::expected(shape)));
            violation.path = initial.to_ascii_lowercase() + rest;
            Error::Constraint { violations: vec![violation] }
        })
    };
    match member.shape.kind {
        Kind::List(item) if !texts.is_empty() => {
            if member.location == Location::Header {
                texts = texts.iter().flat_map(|text| text.split(',')).map(|text| text.trim().into()).collect();
            }
            Ok(Document::List(texts.into_iter().map(|text| parse(text, item.shape)).collect::<Result<_>>()?))
        }
        _ => texts.pop().map_or(Ok(Document::Null), |text| parse(text, member.shape)),
    }
}

/// A header that is given several times has its values joined, as HTTP defines.
fn prefixed_headers(headers: &HeaderMap, prefix: &str) -> Document {
    let entry = |name: &HeaderName| {
        let key = name.as_str().strip_prefix(prefix)?;
        Some((key.into(), Document::String(Vec::from_iter(headers.get_all(name).iter().map(header_text)).join(","))))
    };
    let entries = Vec::from_iter(headers.keys().filter_map(entry));
    if entries.is_empty() { Document::Null } else { Document::Map(entries) }
}

/// The function is given the value for the body, its shape, and the member if it is a payload.
type EncodeBody<'a> = &'a dyn Fn(&Document, &Shape, Option<&Member>) -> Vec<u8>;

/// Writes a reply.
pub(crate) fn encode(
    operation: &Operation,
    output: &Document,
    content_type: &'static str,
    encode_body: EncodeBody,
) -> Reply {
    let shape = operation.output.unwrap_or(&crate::schema::NOTHING);
    let mut status = StatusCode::from_u16(operation.status).unwrap_or_default();
    let mut headers = HeaderMap::new();
    let mut payload = None;
    let mut add_header = |name: &str, value: &Document, shape: &Shape| {
        let text = text::format(value, shape, Some(TimeFormat::HttpDate));
        // A value that no header can hold is left out.
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), HeaderValue::from_bytes(text.as_bytes())) {
            headers.append(name, value);
        }
    };
    for (member, value) in shape.members().iter().zip(output.values()) {
        match (member.location, value, member.shape.kind) {
            (Location::Payload, Document::Null, _) => payload = Some(Bytes::new()),
            (Location::Payload, Document::Blob(bytes), _) => payload = Some(bytes.clone()),
            (Location::Payload, ..) => payload = Some(encode_body(value, member.shape, Some(member)).into()),
            (_, Document::Null, _) => {}
            (Location::Status, Document::Integer(code), _) => {
                status = u16::try_from(*code).ok().and_then(|code| code.try_into().ok()).unwrap_or(status);
            }
            (Location::Header, Document::List(items), Kind::List(item)) => {
                items.iter().for_each(|value| add_header(member.wire_name, value, item.shape));
            }
            (Location::Header, ..) => add_header(member.wire_name, value, member.shape),
            (Location::HeaderPrefix, Document::Map(entries), Kind::Map(_, item)) => {
                for (key, value) in entries {
                    add_header(&format!("{}{key}", member.wire_name), value, item.shape);
                }
            }
            _ => {}
        }
    }
    let body = match payload {
        _ if status == StatusCode::NO_CONTENT => Bytes::new(),
        Some(payload) => payload,
        None => encode_body(output, shape, None).into(),
    };
    let mut reply = respond(status, content_type, body);
    reply.headers_mut().extend(headers);
    reply
}

pub(crate) fn encode_json(operation: &Operation, output: &Document) -> Reply {
    encode(operation, output, "application/json", &|value, shape, _| json::encode(value, shape))
}
