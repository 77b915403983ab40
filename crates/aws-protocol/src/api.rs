//! One API: which operation a request is for, how its input is read, and how its output is written.

use std::pin::Pin;

use bytes::Bytes;
use hyper::{
    StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
    http::request::Parts,
};
use uuid::Uuid;

use crate::{
    ApiError, Document, ErrorShape, ErrorTable, Form, Protocol, Reply, cbor, json, offload_if_large, query, respond,
    rest::{self, Route},
    rest_xml,
    schema::{NOTHING, Shape},
    validate,
};

/// A form can have a thousand metric data, each with several dimensions.
const MAX_PARAMETERS: usize = 50_000;
const TARGET: &str = "x-amz-target";

/// An operation that has been started, and will give its output.
pub type Running<'a, E = base::Error> = Pin<Box<dyn Future<Output = Result<Document, E>> + Send + 'a>>;

/// A protocol that an API speaks.
#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    Json,
    Query,
    /// SQS's Query protocol has limits and errors of its own.
    SqsQuery,
    Cbor,
    RestJson,
    RestXml,
}

pub struct Api {
    /// Messages call the service by this name.
    pub title: &'static str,
    pub signing_name: &'static str,
    pub version: &'static str,
    /// In AWS JSON and CBOR, an operation's name follows this.
    pub target_prefix: &'static str,
    pub xml_namespace: &'static str,
    /// This is the content type of the API's version of AWS JSON.
    pub json_content_type: &'static str,
    /// In AWS JSON, an error's type starts with this.
    pub error_namespace: &'static str,
    pub protocols: &'static [Wire],
    pub operations: &'static [Operation],
    /// These routes are of operations that we don't serve, and that could be taken for one that we do.
    pub unserved: &'static [Route],
    pub errors: &'static [&'static ErrorShape],
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    pub input: &'static Shape,
    pub output: Option<&'static Shape>,
    pub route: Route,
    /// A REST protocol answers a success with this status.
    pub status: u16,
    /// REST-XML gives this name to the root element of an output that has no payload member.
    pub xml_root: &'static str,
}

impl Operation {
    pub const fn new(name: &'static str, input: &'static Shape, output: Option<&'static Shape>) -> Self {
        Self { name, input, output, route: Route::NONE, status: 200, xml_root: "" }
    }

    pub const fn at(self, route: Route, status: u16) -> Self {
        Self { route, status, ..self }
    }

    pub const fn xml_root(self, xml_root: &'static str) -> Self {
        Self { xml_root, ..self }
    }
}

/// These two are for SQS, which finds a request's operation by rules of its own. Both validate the input.
impl Operation {
    pub fn decode_json(&self, body: &[u8]) -> base::Result<Document> {
        self.validated(json::decode(body, self.input)?)
    }

    pub fn decode_form(&self, form: Form, protocol: Protocol) -> base::Result<Document> {
        self.validated(query::decode(form, self.input, protocol)?)
    }

    fn validated(&self, input: Document) -> base::Result<Document> {
        validate(&input, self.input).map(|()| input)
    }
}

/// A request that has been read. Its input is valid.
pub struct Decoded {
    pub protocol: Protocol,
    pub operation: &'static Operation,
    pub input: Document,
}

impl Api {
    pub const fn speaks(&self, wire: Wire) -> bool {
        let mut index = 0;
        while index < self.protocols.len() && self.protocols[index] as u8 != wire as u8 {
            index += 1;
        }
        index < self.protocols.len()
    }

    /// Returns the protocol that a request is in, which is also that of its reply or error.
    pub fn protocol(&self, request: &Parts) -> Protocol {
        let speaks = |wire| self.speaks(wire);
        let starts =
            |name, start: &str| request.headers.get(name).is_some_and(|it| it.as_bytes().starts_with(start.as_bytes()));
        let is_json = || request.headers.contains_key(TARGET) || starts(CONTENT_TYPE, "application/x-amz-json");
        if speaks(Wire::RestJson) {
            Protocol::RestJson
        } else if speaks(Wire::RestXml) {
            Protocol::RestXml
        } else if speaks(Wire::Cbor) && request.uri.path().starts_with("/service/") {
            Protocol::Cbor
        } else if speaks(Wire::Json) && is_json() {
            Protocol::Json(self.json_content_type)
        } else if speaks(Wire::SqsQuery) {
            Protocol::SqsQuery { namespace: self.xml_namespace, as_json: starts(ACCEPT, "application/json") }
        } else if speaks(Wire::Query) {
            Protocol::Query { namespace: self.xml_namespace, as_json: starts(ACCEPT, "application/json") }
        } else {
            Protocol::Json(self.json_content_type)
        }
    }

    pub fn operation(&self, name: &str) -> Option<&'static Operation> {
        self.operations.iter().find(|operation| operation.name == name)
    }

    /// Returns the operation of a REST API that a request is for.
    pub fn route(&self, request: &Parts) -> Option<&'static Operation> {
        rest::route(self.operations, self.unserved, request)
    }

    /// Finds a request's operation, and reads and validates its input.
    pub fn decode(&self, errors: &ErrorTable, request: &Parts, body: &Bytes) -> Result<Decoded, ApiError> {
        offload_if_large(body, || {
            let protocol = self.protocol(request);
            let (operation, input) = self.read(protocol, request, body)?;
            let input = input.and_then(|input| operation.validated(input));
            Ok(Decoded { protocol, operation, input: input.map_err(|error| self.error(errors, operation, error))? })
        })
    }

    fn read(
        &self,
        protocol: Protocol,
        request: &Parts,
        body: &Bytes,
    ) -> Result<(&'static Operation, base::Result<Document>), ApiError> {
        let unknown = |name: &str| {
            ApiError::unsupported(format!("yukue does not implement the {} operation {name}.", self.title))
        };
        let named = |text: &str| {
            let name = text.rsplit(['.', '/']).next().unwrap_or_default();
            self.operation(name).ok_or_else(|| unknown(name))
        };
        Ok(match protocol {
            Protocol::Json(_) => {
                let operation = named(request.headers.get(TARGET).and_then(|it| it.to_str().ok()).unwrap_or_default())?;
                (operation, json::decode(body, operation.input))
            }
            Protocol::Cbor => {
                let operation = named(request.uri.path())?;
                (operation, cbor::decode_input(body, operation.input))
            }
            Protocol::RestJson | Protocol::RestXml => {
                let operation = self.route(request);
                let operation =
                    operation.ok_or_else(|| unknown(&format!("{} {}", request.method, request.uri.path())))?;
                let decode_body: rest::BodyDecoder = match protocol {
                    Protocol::RestXml => rest_xml::decode,
                    _ => |body, shape, _| json::decode(body, shape),
                };
                (operation, rest::decode(operation, request, body, decode_body))
            }
            _ => {
                let form = Form::parse(request.uri.query(), body, MAX_PARAMETERS)?;
                let name = form.get("Action").unwrap_or_default();
                let operation = self.operation(name).ok_or_else(|| unknown(name))?;
                (operation, query::decode(form, operation.input, protocol))
            }
        })
    }

    /// Writes the reply to a request that has succeeded.
    pub fn encode(&self, protocol: Protocol, operation: &Operation, output: &Document, id: Uuid) -> Reply {
        let shape = operation.output.unwrap_or(&NOTHING);
        let body = match protocol {
            Protocol::RestJson => return rest::encode_json(operation, output),
            Protocol::RestXml => return rest_xml::encode(operation, output, self.xml_namespace),
            Protocol::Cbor => return cbor::encode_output(output, operation.output),
            Protocol::Json(_) => json::encode(output, shape),
            Protocol::Query { as_json: true, .. } | Protocol::SqsQuery { as_json: true, .. } => {
                query::encode_as_json(operation, output, id)
            }
            _ => query::encode(operation, output, self.xml_namespace, id),
        };
        respond(StatusCode::OK, protocol.content_type(), body)
    }

    /// Returns the wire form of an operation's error.
    pub fn error(&self, table: &ErrorTable, operation: &Operation, error: base::Error) -> ApiError {
        ApiError { namespace: self.error_namespace, ..table.translate(self.errors, operation.name, error) }
    }
}
