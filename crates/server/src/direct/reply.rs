//! Writes a reply whose length is known.

use std::{
    cell::RefCell,
    io,
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::{Buf, Bytes};
use http_body_util::{BodyExt, Either};
use httpdate::HttpDate;
use hyper::{
    StatusCode,
    body::Body,
    header::{self, HeaderName},
    http::response::Parts,
};
use service::{AnyBody, AnyReply};
use tokio::io::{AsyncWrite, AsyncWriteExt};

const HEAD_BYTES: usize = 384;
/// A body of up to this size is copied behind its head, since the kernel takes one buffer more quickly than two.
const COPIED_BYTES: usize = 4 << 10;

// This is the `Date` header, and the second that it is for.
thread_local!(static DATE: RefCell<(Range<SystemTime>, String)> = const {
    RefCell::new((UNIX_EPOCH..UNIX_EPOCH, String::new()))
});

fn has_no_body(status: StatusCode) -> bool {
    matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

/// Takes from a site's reply what would break the framing, or would stand twice in the head.
pub fn without_framing(mut reply: AnyReply) -> AnyReply {
    for name in [header::CONTENT_LENGTH, header::DATE] {
        reply.headers_mut().remove(name);
    }
    if has_no_body(reply.status()) { reply.map(|_| Either::Left(Default::default())) } else { reply }
}

/// A reply whose head is still open for further headers.
pub struct Unsent {
    bytes: Vec<u8>,
    body: AnyBody,
    is_copied: bool,
    is_last: bool,
}

impl Unsent {
    /// Returns `None` if the body's length is not known.
    #[inline]
    pub fn new(reply: AnyReply, is_last: bool) -> Option<Self> {
        let (Parts { status, headers, .. }, body) = reply.into_parts();
        let length = body.size_hint().exact()? as usize;
        let is_copied = length <= COPIED_BYTES;
        let bytes = Vec::with_capacity(HEAD_BYTES + if is_copied { length } else { 0 });
        let mut unsent = Self { bytes, body, is_copied, is_last };
        let reason = status.canonical_reason().unwrap_or_default();
        unsent.add([b"HTTP/1.1 ", status.as_str().as_bytes(), b" ", reason.as_bytes()]);
        headers.iter().for_each(|(name, value)| unsent.add_header(name, value.as_bytes()));
        if !has_no_body(status) {
            unsent.add([b"\r\ncontent-length: ", itoa::Buffer::new().format(length).as_bytes()]);
        }
        if is_last {
            unsent.add([b"\r\nconnection: close"]);
        }
        Some(unsent)
    }

    pub fn add_header(&mut self, name: &HeaderName, value: &[u8]) {
        self.add([b"\r\n", name.as_ref(), b": ", value]);
    }

    #[inline(always)]
    fn add<const N: usize>(&mut self, parts: [&[u8]; N]) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
    }

    fn end_head(&mut self) {
        DATE.with_borrow_mut(|(second, text)| {
            let now = SystemTime::now().max(UNIX_EPOCH);
            if !second.contains(&now) {
                let date = HttpDate::from(now);
                (*second, *text) = (date.into()..SystemTime::from(date) + Duration::from_secs(1), date.to_string());
            }
            self.add([b"\r\ndate: ", text.as_bytes(), b"\r\n\r\n"]);
        });
    }

    pub async fn write(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        self.end_head();
        while let Some(frame) = self.body.frame().await {
            let part: Bytes = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
            if self.is_copied {
                self.bytes.extend_from_slice(&part);
            } else {
                stream.write_all_buf(&mut self.bytes.as_slice().chain(part)).await?;
                self.bytes.clear();
            }
        }
        stream.write_all(&self.bytes).await?;
        if self.is_last { stream.shutdown().await } else { stream.flush().await }
    }
}
