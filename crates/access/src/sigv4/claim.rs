//! What a request says about its signature, in its `Authorization` header or, presigned, in its query.

use std::borrow::Cow;

use http::{header, request::Parts};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use subtle::ConstantTimeEq;

use super::{ALGORITHM, DATE_FORMAT, SigningKey, canonical};
use crate::Rejection;

const ALLOWED_SKEW: SignedDuration = SignedDuration::from_mins(15);
const MAX_PRESIGNED_SECS: i64 = 7 * 24 * 60 * 60;

pub struct Claim<'a> {
    /// `key id/day/region/service/aws4_request`.
    credential: Cow<'a, str>,
    signed_headers: Cow<'a, str>,
    signature: Cow<'a, str>,
    date: Cow<'a, str>,
    token: Option<Cow<'a, str>>,
    /// Only a presigned request has one.
    lifetime: Option<SignedDuration>,
}

impl<'a> Claim<'a> {
    pub fn of(request: &'a Parts) -> Result<Self, Rejection> {
        let claim = if request.headers.contains_key(header::AUTHORIZATION) {
            Self::in_header(request).ok_or(Rejection::Incomplete(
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
        if claim.part(4) != "aws4_request" || claim.credential.matches('/').count() != 4 {
            return Err(Rejection::Incomplete("Credential must have the form KEY/DATE/REGION/SERVICE/aws4_request."));
        }
        Ok(claim)
    }

    fn in_header(request: &'a Parts) -> Option<Self> {
        let header = |name| request.headers.get(name)?.to_str().ok();
        let fields = header("authorization")?.strip_prefix(ALGORITHM)?;
        let field = |name| fields.split(',').find_map(|field| field.trim_ascii().strip_prefix(name)).map(Cow::from);
        Some(Self {
            credential: field("Credential=")?,
            signed_headers: field("SignedHeaders=")?,
            signature: field("Signature=")?,
            date: header("x-amz-date").map(Cow::from).or_else(|| header("date").map(in_basic_format))?,
            token: header("x-amz-security-token").map(Cow::from),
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
            signed_headers: field("X-Amz-SignedHeaders")?,
            signature: field("X-Amz-Signature")?,
            date: field("X-Amz-Date")?,
            token: field("X-Amz-Security-Token"),
            lifetime: Some((0..=MAX_PRESIGNED_SECS).contains(&secs).then(|| SignedDuration::from_secs(secs))?),
        })
    }

    fn part(&self, n: usize) -> &str {
        self.credential.split('/').nth(n).unwrap_or_default()
    }

    fn scope(&self) -> &str {
        &self.credential[self.key_id().len() + 1..]
    }

    pub fn region(&self) -> &str {
        self.part(2)
    }

    pub fn service(&self) -> &str {
        self.part(3)
    }

    pub(crate) fn key_id(&self) -> &str {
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

    pub(crate) fn check_time(&self, now: Timestamp) -> Result<(), Rejection> {
        let same_day = self.date.get(..8) == Some(self.part(1));
        let signed = DateTime::strptime(DATE_FORMAT, &*self.date).and_then(|time| Offset::UTC.to_timestamp(time));
        let signed = signed.ok().filter(|_| same_day);
        let signed =
            signed.ok_or(Rejection::Incomplete("X-Amz-Date must be YYYYMMDDTHHMMSSZ, on the Credential's day."))?;
        let valid = -ALLOWED_SKEW..=self.lifetime.unwrap_or(ALLOWED_SKEW);
        if valid.contains(&now.duration_since(signed)) { Ok(()) } else { Err(Rejection::Untimely { signed, now }) }
    }

    pub(crate) fn verify(&self, key: &SigningKey, request: &Parts, body: &[u8]) -> Result<(), Rejection> {
        // Were the target not signed, a signed body could be replayed as another operation.
        let signs =
            |name| !request.headers.contains_key(name) || self.signed_headers.split(';').any(|signed| signed == name);
        if !signs("host") || !signs("x-amz-target") {
            return Err(Rejection::Incomplete("Host and X-Amz-Target must be among the SignedHeaders."));
        }
        let hash = canonical::request_hash(request, &self.signed_headers, &canonical::sha256_hex(body));
        let mut given = [0; 32];
        hex::decode_to_slice(&*self.signature, &mut given).map_err(|_| Rejection::Mismatch)?;
        if key.sign(&self.date, self.scope(), &hash).ct_eq(&given).into() { Ok(()) } else { Err(Rejection::Mismatch) }
    }
}

/// A `Date` header may be in HTTP's own format.
fn in_basic_format(date: &str) -> Cow<'_, str> {
    let parsed = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date);
    parsed.map_or(date.into(), |time| time.strftime(DATE_FORMAT).to_string().into())
}
