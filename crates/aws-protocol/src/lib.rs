//! AWS's wire protocols, driven by the tables that are generated from each API's model. `docs/models.md` says how a
//! service uses them.
//!
//! - `schema`, `generated`: what the tables are made of, and the macros that make the Rust types.
//! - `document`: the dynamic form of every input and output.
//! - `api`: finds a request's operation, and picks the decoder and the encoder for its protocol.
//! - `json`, `cbor`, `query`, `rest`, `rest_xml`: one decoder and one encoder for each protocol.
//! - `validate`, `pattern`: the model's constraints.
//! - `error_table`, `error`: an error's code in one API, and its form in each protocol.

mod api;
mod cbor;
mod document;
mod error;
pub mod error_table;
mod form;
pub mod generated;
mod json;
mod offload;
mod pattern;
mod query;
mod rest;
mod rest_xml;
pub mod schema;
mod text;
mod untyped;
mod validate;
mod xml;

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde::Deserialize;

pub use api::{Api, Decoded, Operation, Running, Wire};
pub use document::{Data, Document, Shaped};
pub use error::{ApiError, HINT, add_hint, with_hint_in};
pub use error_table::{ErrorShape, ErrorTable};
pub use form::Form;
pub use json::to_json;
pub use offload::{offload_if, offload_if_large};
pub use pattern::{matches_users_pattern, users_pattern, users_whole_pattern};
pub use untyped::{conformed, from_properties, from_stored_properties};
pub use validate::{validate, validated};

pub type Reply = Response<Full<Bytes>>;

#[derive(Clone, Copy)]
pub enum Protocol {
    /// AWS JSON has its version in its content type.
    Json(&'static str),
    RestJson,
    RestXml,
    /// Query as all services but SQS speak it. With `Accept: application/json`, its replies are JSON in the layout of the XML.
    Query {
        namespace: &'static str,
        as_json: bool,
    },
    /// SQS's Query protocol has limits and errors of its own.
    SqsQuery {
        namespace: &'static str,
        as_json: bool,
    },
    Cbor,
}

impl Protocol {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json(content_type) => content_type,
            Self::Query { as_json: false, .. } | Self::SqsQuery { as_json: false, .. } => "text/xml",
            Self::RestXml => "application/xml",
            Self::Cbor => "application/cbor",
            Self::RestJson | Self::Query { .. } | Self::SqsQuery { .. } => "application/json",
        }
    }
}

/// Reads a JSON object straight into a serde type. An empty body counts as an object with no members.
pub fn from_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    match body.trim_ascii_start() {
        [] => Ok(serde_json::from_slice(b"{}")?),
        // serde would also take a list, as the members in order.
        object @ [b'{', ..] => Ok(offload_if_large(object, || serde_json::from_slice(object))?),
        _ => Err(ApiError::malformed("The request body must be a JSON object.")),
    }
}

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub fn plain(status: StatusCode, text: &'static str) -> Reply {
    respond(status, "text/plain; charset=utf-8", text)
}
