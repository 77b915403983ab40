//! Entity tags, and the `If-*` headers of reads and writes.

use base::{Result, Timestamp};

use super::{
    errors::{invalid_header, not_implemented},
    model::errors,
};
use crate::{Object, Precondition};

pub fn quoted(etag: &str) -> Option<String> {
    Some(format!("\"{etag}\""))
}

/// Returns an entity tag without its quotes, which a client may leave out. A weak tag counts as the strong one.
pub fn unquoted(etag: &str) -> &str {
    let inner = etag.strip_prefix("W/").unwrap_or(etag).strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.unwrap_or(etag)
}

/// The value of `If-Match` or `If-None-Match`.
enum EtagPattern {
    Any,
    Only(String),
}

impl EtagPattern {
    fn parse(header: &str, value: Option<&str>) -> Result<Option<Self>> {
        let Some(value) = value else { return Ok(None) };
        let is_bare_tag = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        match unquoted(value) {
            _ if value == "*" => Ok(Some(Self::Any)),
            etag if etag != value || is_bare_tag => Ok(Some(Self::Only(etag.into()))),
            _ => Err(invalid_header(header, value)),
        }
    }

    fn matches(&self, object: &Object) -> bool {
        match self {
            Self::Any => true,
            Self::Only(etag) => *etag == object.etag,
        }
    }
}

/// Returns the precondition of a write or a deletion.
pub fn precondition(if_match: Option<&str>, if_none_match: Option<&str>) -> Result<Precondition> {
    match (EtagPattern::parse("if-match", if_match)?, EtagPattern::parse("if-none-match", if_none_match)?) {
        (None, None) => Ok(Precondition::None),
        (None, Some(EtagPattern::Any)) => Ok(Precondition::Absent),
        (Some(EtagPattern::Any), None) => Ok(Precondition::Present(None)),
        (Some(EtagPattern::Only(etag)), None) => Ok(Precondition::Present(Some(etag))),
        _ => Err(not_implemented("A write takes either If-Match, or If-None-Match: *.")),
    }
}

pub struct ReadConditions {
    if_match: Option<EtagPattern>,
    if_none_match: Option<EtagPattern>,
    if_unmodified_since: Option<Timestamp>,
    if_modified_since: Option<Timestamp>,
}

impl ReadConditions {
    pub fn new(
        if_match: Option<&str>,
        if_none_match: Option<&str>,
        if_unmodified_since: Option<Timestamp>,
        if_modified_since: Option<Timestamp>,
    ) -> Result<Self> {
        Ok(Self {
            if_match: EtagPattern::parse("if-match", if_match)?,
            if_none_match: EtagPattern::parse("if-none-match", if_none_match)?,
            if_unmodified_since,
            if_modified_since,
        })
    }

    /// A condition on the entity tag takes the place of the matching one on the date, as in RFC 9110.
    pub fn check(&self, object: &Object) -> Result<()> {
        let is_unchanged = |etag: &Option<EtagPattern>, since: Option<Timestamp>| {
            let by_date = since.map(|since| object.modified_at.secs() <= since.secs());
            etag.as_ref().map(|etag| etag.matches(object)).or(by_date)
        };
        if is_unchanged(&self.if_match, self.if_unmodified_since) == Some(false) {
            Err(Precondition::failed())
        } else if is_unchanged(&self.if_none_match, self.if_modified_since) == Some(true) {
            Err(errors::NOT_MODIFIED.error("Not Modified"))
        } else {
            Ok(())
        }
    }
}
