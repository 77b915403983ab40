//! A request as a service gets it.

use std::sync::OnceLock;

use auth::{Caller, Rejection, sigv4::RequestSignature};
use aws_protocol::ApiError;
use bytes::Bytes;
use hyper::{
    header::{AsHeaderName, HOST, HeaderName},
    http::{request::Parts, uri::Authority},
};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::{Peer, Services, body::Share, scheme};

pub const TARGET: HeaderName = HeaderName::from_static("x-amz-target");
/// A reply gives the server's time in this header, in milliseconds since 1970.
pub const TIME: &str = "x-yukue-time";
pub const TRACE: HeaderName = HeaderName::from_static("x-amzn-trace-id");

/// A request whose body has not been read, and whose signature has not been checked.
#[derive(Clone, Copy)]
pub struct RawCall<'a> {
    pub services: &'a Services,
    pub peer: &'a Peer,
    pub request: &'a Parts,
    pub signature: &'a Result<RequestSignature<'a>, Rejection>,
    pub id: Uuid,
}

impl<'a> RawCall<'a> {
    /// Returns the signature's region, or else the server's own.
    #[inline]
    pub fn region(&self) -> Result<&'a str, ApiError> {
        let region = self.signature.as_ref().map_or(&*self.services.region, RequestSignature::region);
        if base::is_region(region) {
            Ok(region)
        } else {
            Err(ApiError::invalid_parameter(format!("'{region}' is not a valid region name.")))
        }
    }
}

/// A request whose sender is known.
pub struct Call<'a> {
    pub services: &'a Services,
    pub peer: &'a Peer,
    pub request: &'a Parts,
    pub body: CallBody,
    pub id: Uuid,
    /// An operation sets this if the work that it accepts gets an id, which the reply then gives as the request's.
    pub accepted_id: OnceLock<Uuid>,
    /// An API makes the call for the HTTP request with this id, from which the trace must find what the call sends.
    pub parent: Option<Uuid>,
    pub caller: Caller,
    /// This is the signature's region, or else the server's own.
    pub region: &'a str,
}

/// A call's body, which counts against the budget until the call ends.
pub struct CallBody {
    bytes: Mutex<Bytes>,
    pub length: usize,
    share: Mutex<Share>,
}

impl CallBody {
    #[inline]
    pub fn new(bytes: Bytes, share: Share) -> Self {
        Self { length: bytes.len(), bytes: bytes.into(), share: share.into() }
    }

    /// Returns the bytes the first time that it is called. They can then be freed as soon as they have been decoded.
    #[inline]
    pub fn take(&self) -> Bytes {
        std::mem::take(&mut self.bytes.lock())
    }
}

impl Call<'_> {
    /// A call must do this before it waits for messages or for a handler, and must then bound its memory itself.
    #[inline]
    pub fn release_share(&self) {
        self.body.share.lock().take();
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        header(self.request, name)
    }

    pub fn parameters(&self, name: &str) -> Vec<String> {
        let all = form_urlencoded::parse(self.request.uri.query().unwrap_or_default().as_bytes());
        all.filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        self.parameters(name).pop()
    }

    /// Tells whether a resource in `region` is out of this request's reach. An unsigned request names no region.
    pub fn is_other_region(&self, region: &str) -> bool {
        self.caller.region().is_some_and(|own| own != region)
    }

    /// Returns the region of an ARN, if it is out of this request's reach.
    pub fn other_region_in<'t>(&self, arn: &'t str) -> Option<&'t str> {
        base::Arn::region_in(arn).filter(|region| self.is_other_region(region))
    }

    /// Returns how the client reaches this server.
    pub fn base_url(&self) -> String {
        let address = &self.services.address;
        let host = self.request.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        host.filter(|_| address.public_url.is_none())
            .map_or_else(|| address.base_url(), |host| format!("{}://{host}", scheme(self.peer.has_tls)))
    }
}

pub fn header(request: &Parts, name: impl AsHeaderName) -> Option<&str> {
    request.headers.get(name)?.to_str().ok()
}
