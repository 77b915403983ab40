//! Keeps the case of header names for those who compare them by case: clients that look for the request id, and the
//! handlers behind a REST API.
//!
//! hyper writes names in lower case, unless a reply has the private extension in which hyper records the spelling of
//! a request's headers for proxies. So we have hyper read one request in memory, and copy its extension to replies.

use std::{convert::Infallible, future::pending, sync::LazyLock};

use futures_util::FutureExt;
use hyper::{
    HeaderMap, Request, Response, body::Incoming, header::HeaderValue, http::Extensions, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use service::{SPELLINGS, SiteKind};

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nx-amzn-RequestId: 0\r\n\r\n";

static SPELLING: LazyLock<Extensions> = LazyLock::new(|| {
    let (sender, receiver) = std::sync::mpsc::channel();
    let service = service_fn(move |request: Request<Incoming>| {
        let _ = sender.send(request.into_parts().0.extensions);
        pending::<Result<Response<String>, Infallible>>()
    });
    let stream = TokioIo::new(tokio::io::join(REQUEST, Vec::new()));
    let mut builder = http1::Builder::new();
    builder.preserve_header_case(true).header_read_timeout(None).half_close(true);
    let _ = builder.serve_connection(stream, service).now_or_never();
    receiver.try_recv().unwrap_or_default()
});

pub fn capitalize_request_id(reply: &mut Extensions) {
    reply.extend(SPELLING.clone());
}

/// A request to an API names it within so many bytes of its start.
const SEARCHED_BYTES: usize = 2048;
const MAX_HEADERS: usize = 100;

/// hyper shows nobody how a request has spelled its header names, so they are noted as its bytes go by.
#[derive(Default)]
pub struct Spellings(Mutex<Option<HeaderValue>>);

impl Spellings {
    /// Looks at one read from a connection. Names that come in a later read than the request's start stay in lower case.
    pub fn note(&self, bytes: &[u8]) {
        let start = &bytes[..bytes.len().min(SEARCHED_BYTES)];
        if memchr::memmem::find(start, SiteKind::Api.label().as_bytes()).is_some() {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            if httparse::Request::new(&mut headers).parse(bytes).is_ok() {
                let names = headers.iter().map(|header| header.name).take_while(|name| !name.is_empty());
                *self.0.lock() = Vec::from_iter(names).join(",").try_into().ok();
            }
        }
    }

    pub fn add_to(&self, request: &mut HeaderMap) {
        if let Some(names) = self.0.lock().take() {
            request.insert(SPELLINGS, names);
        }
    }
}
