//! Which service a request is for. All share one port.

use access::sigv4::Claim;
use hyper::http::request::Parts;

use super::{body::Limit, header};
use crate::{protocol::Protocol, sqs, sts};

#[derive(Clone, Copy)]
pub enum Service<'a> {
    Sqs,
    Sts,
    /// An unsigned Query request: only its form can tell.
    Unnamed,
    Other(&'a str),
}

impl<'a> Service<'a> {
    pub fn of(request: &'a Parts, claim: Option<&'a Claim>) -> Self {
        let target = header(request, "x-amz-target").map(|target| target.split('.').next().unwrap_or_default());
        match claim.map(Claim::service).or(target) {
            Some("sqs" | "AmazonSQS") => Self::Sqs,
            Some("sts") => Self::Sts,
            Some(other) => Self::Other(other),
            None => Self::Unnamed,
        }
    }

    pub fn protocol(self, request: &Parts) -> Protocol {
        match self {
            Self::Sts => sts::PROTOCOL,
            Self::Sqs | Self::Unnamed | Self::Other(_) => sqs::protocol(request),
        }
    }

    pub fn body_limit(self, _request: &Parts) -> Limit {
        // JSON escapes can make a 1 MiB message six times as long.
        Limit { bytes: 8 << 20, operation: "this" }
    }
}
