//! An error in its wire form, and how each protocol writes it.

use base::Denied;
use hyper::{HeaderMap, StatusCode, header::HeaderName};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use serde_json::json;
use uuid::Uuid;

use crate::{
    Document, Protocol, Reply,
    error_table::{DENIED, INVALID, MALFORMED, MISSING, OVERLOADED, TOO_LARGE, UNAVAILABLE, UNKNOWN_OPERATION},
    respond,
    schema::NOTHING,
    xml::Writer,
};

/// This header has our own explanation of an error whose message is AWS's. Its value is percent-encoded.
pub const HINT: HeaderName = HeaderName::from_static("x-yukue-hint");
/// Messages quote what was sent, which can be megabytes. Lambda's must have room for over 4 KiB of variables.
const MAX_MESSAGE_BYTES: usize = 8192;
/// Encoding can triple a hint, and proxies allow as little as 4 KiB for all of a reply's headers.
const MAX_HINT_BYTES: usize = 1000;
const ESCAPED_IN_HINTS: &AsciiSet = &CONTROLS.add(b'%');
const COMMON: &str = "com.amazon.coral.service";

#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    /// The Query protocol calls the error by this name. SQS's JSON clients show this one too.
    pub code: &'static str,
    /// The JSON protocols call it by this name.
    pub shape: &'static str,
    pub namespace: &'static str,
    pub message: String,
    /// The JSON protocols give the message under this name.
    pub message_member: &'static str,
    pub hint: Option<Box<str>>,
}

impl ApiError {
    pub fn common(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            shape: code,
            namespace: COMMON,
            message: message.into(),
            message_member: "message",
            hint: None,
        }
    }

    pub fn shaped(self, shape: &'static str) -> Self {
        Self { shape, ..self }
    }

    pub fn invalid_parameter(message: impl Into<String>) -> Self {
        INVALID.api_error(message)
    }

    pub fn missing(message: impl Into<String>) -> Self {
        MISSING.api_error(message)
    }

    pub fn malformed(message: impl Into<String>) -> Self {
        MALFORMED.api_error(message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        UNKNOWN_OPERATION.api_error(message)
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        TOO_LARGE.api_error(message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        UNAVAILABLE.api_error(message)
    }

    /// Returns as much of the message as a reply carries.
    pub fn brief_message(&self) -> &str {
        &self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)]
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        // serde names a missing member only in its text.
        let text = error.to_string();
        match text.strip_prefix("missing field `").and_then(|rest| rest.split_once('`')) {
            Some((member, _)) => Self::missing(format!("The request must contain the parameter {member}.")),
            None => Self::malformed(format!("The request is malformed: {text}")),
        }
    }
}

impl From<Denied> for ApiError {
    fn from(denied: Denied) -> Self {
        DENIED.api_error(denied.to_string())
    }
}

impl Protocol {
    pub fn error(self, error: &ApiError, id: Uuid) -> Reply {
        let ApiError { status, code, shape, namespace, message_member, .. } = *error;
        let message = error.brief_message();
        let party = if status.is_server_error() { "Receiver" } else { "Sender" };
        // A few of AWS's errors have no message.
        let in_json = || {
            let mut body = json!({ "__type": format!("{namespace}#{shape}") });
            if !message.is_empty() {
                body[message_member] = message.into();
            }
            body
        };
        let in_xml = |namespace, has_detail| {
            let mut xml = Writer::start(Writer::QUERY_DECLARATION, "ErrorResponse", namespace);
            xml.open("Error");
            xml.text_element("Type", party);
            xml.text_element("Code", code);
            if !message.is_empty() {
                xml.text_element("Message", message);
            }
            if has_detail {
                xml.element("Detail", &Document::Null, &NOTHING);
            }
            xml.close("Error");
            xml.text_element("RequestId", &id.to_string());
            xml.finish("ErrorResponse")
        };
        let with_body = |body: Vec<u8>| respond(status, self.content_type(), body);
        let mut reply = match self {
            Self::Json(_) => with_body(in_json().to_string().into()),
            Self::Cbor => crate::cbor::encode_error(status, &in_json()),
            Self::RestJson => with_body(rest_body(error).to_string().into()),
            Self::RestXml => with_body(crate::rest_xml::error_body(code, message, id)),
            Self::Query { as_json: true, .. } | Self::SqsQuery { as_json: true, .. } => {
                let error = json!({ "Type": party, "Code": code, "Message": message, "Detail": null });
                with_body(json!({ "Error": error, "RequestId": id }).to_string().into())
            }
            Self::SqsQuery { namespace, .. } => with_body(in_xml(namespace, true)),
            Self::Query { namespace, .. } => with_body(in_xml(namespace, false)),
        };
        let mut add_header = |name: HeaderName, value: &str| {
            reply.headers_mut().insert(name, value.parse().expect("the text is printable ASCII"));
        };
        if let Self::RestJson = self {
            add_header(HeaderName::from_static("x-amzn-errortype"), shape);
        } else if self.is_query_compatible() {
            add_header(HeaderName::from_static("x-amzn-query-error"), &format!("{code};{party}"));
        }
        if let Some(hint) = &error.hint {
            add_hint(reply.headers_mut(), hint);
        }
        reply
    }

    /// The services that moved away from Query all moved to CBOR or to version 1.0 of AWS JSON.
    fn is_query_compatible(self) -> bool {
        matches!(self, Self::Cbor) || self.content_type().ends_with("1.0")
    }
}

pub fn add_hint(headers: &mut HeaderMap, hint: &str) {
    let encoded = utf8_percent_encode(&hint[..hint.floor_char_boundary(MAX_HINT_BYTES)], ESCAPED_IN_HINTS).to_string();
    headers.insert(HINT, encoded.parse().expect("the text is printable ASCII"));
}

fn rest_body(error: &ApiError) -> serde_json::Value {
    let party = if error.status.is_server_error() { "Service" } else { "User" };
    let mut body = json!({ "Type": party, error.message_member: error.brief_message() });
    if error.code == OVERLOADED.code {
        body["Reason"] = OVERLOADED.code.into();
    } else if error.code == OVERLOADED.shape {
        body["Reason"] = "ReservedFunctionConcurrentInvocationLimitExceeded".into();
    }
    body
}

/// Returns an error's message followed by the hint in its reply's headers, if there is one.
pub fn with_hint_in(headers: &HeaderMap, message: &str) -> String {
    let Some(hint) = headers.get(HINT) else { return message.into() };
    base::Error::invalid(message).with_hint(percent_decode(hint.as_bytes()).decode_utf8_lossy()).to_string()
}
