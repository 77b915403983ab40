//! This module parses and verifies the signature that a request carries in its `Authorization` header or, if it is
//! presigned, in its query.

use std::borrow::Cow;

use http::{HeaderName, HeaderValue, header, request::Parts};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use memchr::memchr_iter;
use subtle::ConstantTimeEq;

use super::{ALGORITHM, Chain, DATE_FORMAT, SigningKey, canonical};
use crate::Rejection;

const DATE: HeaderName = HeaderName::from_static("x-amz-date");
const TARGET: HeaderName = HeaderName::from_static("x-amz-target");
const TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");
const ALLOWED_SKEW: SignedDuration = SignedDuration::from_mins(15);
const MAX_PRESIGNED_SECS: i64 = 7 * 24 * 60 * 60;

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Whole(&'a sha2::Sha256),
    Declared,
}

pub struct RequestSignature<'a> {
    /// This is `key id/day/region/service/aws4_request`.
    credential: Cow<'a, str>,
    /// The credential's second to fifth parts start at these offsets.
    starts: [usize; 4],
    signed_headers: Cow<'a, str>,
    signature: Cow<'a, str>,
    date: Cow<'a, str>,
    token: Option<Cow<'a, str>>,
    /// Only a presigned request has one.
    lifetime: Option<SignedDuration>,
}

impl<'a> RequestSignature<'a> {
    pub fn of(request: &'a Parts) -> Result<Self, Rejection> {
        Self::with_authorization(request, request.headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes))
    }

    /// Reads the signature of a request whose `Authorization` header is kept apart from the others.
    pub fn with_authorization(request: &'a Parts, authorization: Option<&'a [u8]>) -> Result<Self, Rejection> {
        let mut signature = if let Some(authorization) = authorization {
            Self::in_header(request, authorization).ok_or(Rejection::Incomplete(
                "The Authorization header must be AWS4-HMAC-SHA256 with Credential, SignedHeaders and Signature, \
                 and come with an X-Amz-Date header.",
            ))?
        } else {
            let query =
                request.uri.query().filter(|query| query.contains("X-Amz-Signature=")).ok_or(Rejection::Unsigned)?;
            Self::in_query(query).ok_or(Rejection::Incomplete(
                "A presigned URL needs X-Amz-Algorithm, X-Amz-Credential, X-Amz-Date, X-Amz-SignedHeaders, \
                 X-Amz-Signature, and an X-Amz-Expires of at most a week.",
            ))?
        };
        let mut starts = memchr_iter(b'/', signature.credential.as_bytes()).map(|slash| slash + 1);
        signature.starts = match std::array::from_fn(|_| starts.next()) {
            [Some(a), Some(b), Some(c), Some(d)] if &signature.credential[d..] == "aws4_request" => [a, b, c, d],
            _ => {
                return Err(Rejection::Incomplete(
                    "Credential must have the form KEY/DATE/REGION/SERVICE/aws4_request.",
                ));
            }
        };
        Ok(signature)
    }

    fn in_header(request: &'a Parts, authorization: &'a [u8]) -> Option<Self> {
        let ascii = |bytes: &'a [u8]| bytes.is_ascii().then(|| simdutf8::basic::from_utf8(bytes).ok()).flatten();
        let header = |name| ascii(request.headers.get(name)?.as_bytes());
        let mut fields = base::split(ascii(authorization)?.strip_prefix(ALGORITHM)?, b',');
        let fields: [_; 3] = std::array::from_fn(|_| fields.next().unwrap_or_default().trim_ascii());
        let field = |name| fields.iter().find_map(|field| field.strip_prefix(name)).map(Cow::from);
        Some(Self {
            credential: field("Credential=")?,
            starts: [0; 4],
            signed_headers: field("SignedHeaders=")?,
            signature: field("Signature=")?,
            date: header(DATE).map(Cow::from).or_else(|| header(header::DATE).map(in_basic_format))?,
            token: header(TOKEN).map(Cow::from),
            lifetime: None,
        })
    }

    fn in_query(query: &'a str) -> Option<Self> {
        let field =
            |name| form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value);
        field("X-Amz-Algorithm").filter(|algorithm| algorithm == ALGORITHM)?;
        let secs = field("X-Amz-Expires").map_or(Some(ALLOWED_SKEW.as_secs()), |secs| secs.parse().ok())?;
        Some(Self {
            credential: field("X-Amz-Credential")?,
            starts: [0; 4],
            signed_headers: field("X-Amz-SignedHeaders")?,
            signature: field("X-Amz-Signature")?,
            date: field("X-Amz-Date")?,
            token: field("X-Amz-Security-Token"),
            lifetime: Some((0..=MAX_PRESIGNED_SECS).contains(&secs).then(|| SignedDuration::from_secs(secs))?),
        })
    }

    fn part(&self, n: usize) -> &str {
        &self.credential[n.checked_sub(1).map_or(0, |previous| self.starts[previous])..self.starts[n] - 1]
    }

    fn scope(&self) -> &str {
        &self.credential[self.starts[0]..]
    }

    pub fn region(&self) -> &str {
        self.part(2)
    }

    pub fn service(&self) -> &str {
        self.part(3)
    }

    pub fn key_id(&self) -> &str {
        self.part(0)
    }

    pub(crate) fn credential(&self) -> &str {
        &self.credential
    }

    pub(crate) fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub(crate) fn signing_key(&self, secret: &str) -> SigningKey {
        SigningKey::derive(secret, self.scope())
    }

    pub(crate) fn chain(&self, key: SigningKey) -> Chain {
        Chain { key, date: self.date.to_string(), scope: self.scope().into(), previous: self.signature.to_string() }
    }

    pub(crate) fn check_time(&self, now: Timestamp) -> Result<(), Rejection> {
        let signed = from_basic_format(&self.date).filter(|_| self.date.get(..8) == Some(self.part(1)));
        let signed =
            signed.ok_or(Rejection::Incomplete("X-Amz-Date must be YYYYMMDDTHHMMSSZ, on the Credential's day."))?;
        let valid = -ALLOWED_SKEW..=self.lifetime.unwrap_or(ALLOWED_SKEW);
        if valid.contains(&now.duration_since(signed)) {
            Ok(())
        } else {
            Err(Rejection::OutsideTimeWindow { signed, now })
        }
    }

    pub(crate) fn verify(&self, key: &SigningKey, request: &Parts, payload: Payload) -> Result<(), Rejection> {
        // Were the target not signed, a signed body could be replayed as another operation.
        let signs = |name: HeaderName| {
            canonical::names(&self.signed_headers).any(|signed| signed == name.as_str())
                || !request.headers.contains_key(name)
        };
        if !signs(header::HOST) || !signs(TARGET) {
            return Err(Rejection::Incomplete("Host and X-Amz-Target must be among the SignedHeaders."));
        }
        let hash = |is_s3, body_hash: &[u8]| canonical::request_hash(request, is_s3, &self.signed_headers, body_hash);
        let hash = match payload {
            Payload::Whole(body) => hash(false, &canonical::finish_hex(body.clone())),
            Payload::Declared
                if !request.headers.keys().filter(|it| it.as_str().starts_with("x-amz-")).cloned().all(signs) =>
            {
                return Err(Rejection::Incomplete("Every x-amz-* header must be among the SignedHeaders."));
            }
            Payload::Declared if self.lifetime.is_some() => hash(true, b"UNSIGNED-PAYLOAD"),
            Payload::Declared => {
                let declared = request.headers.get("x-amz-content-sha256");
                hash(
                    true,
                    declared.ok_or(Rejection::Incomplete("S3 needs an x-amz-content-sha256 header."))?.as_bytes(),
                )
            }
        };
        let mut given = [0; 32];
        hex::decode_to_slice(&*self.signature, &mut given).map_err(|_| Rejection::Mismatch)?;
        let words =
            |bytes: [u8; 32]| -> [u64; 4] { std::array::from_fn(|n| u64::from_le_bytes(bytes.as_chunks().0[n])) };
        let is_right = words(key.sign(&self.date, self.scope(), &hash)).ct_eq(&words(given));
        if is_right.into() { Ok(()) } else { Err(Rejection::Mismatch) }
    }
}

/// Reads `YYYYMMDDTHHMMSSZ`, and none of the other forms that jiff's parser would take.
fn from_basic_format(date: &str) -> Option<Timestamp> {
    let date: &[u8; 16] = date.as_bytes().as_array().filter(|date| date[8] == b'T' && date[15] == b'Z')?;
    let pair = |at: usize| match date[at..] {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] => Some(((tens - b'0') * 10 + (ones - b'0')).cast_signed()),
        _ => None,
    };
    let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
    Offset::UTC.to_timestamp(DateTime::new(year, pair(4)?, pair(6)?, pair(9)?, pair(11)?, pair(13)?, 0).ok()?).ok()
}

/// A `Date` header may be in HTTP's own format.
fn in_basic_format(date: &str) -> Cow<'_, str> {
    let parsed = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date);
    parsed.map_or(date.into(), |time| time.strftime(DATE_FORMAT).to_string().into())
}
