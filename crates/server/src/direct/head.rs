//! Reads a request's head, if its framing leaves no doubt: a POST of HTTP/1.1, with one `Content-Length`.

use std::mem::MaybeUninit;

use auth::{Rejection, sigv4::RequestSignature};
use httparse::{Header, Status};
use hyper::{
    Request,
    header::{HeaderName, HeaderValue},
    http::request::Parts,
};

use service::Spelled;

use super::MAX_REQUEST_BYTES;

const MAX_HEADERS: usize = 32;

#[derive(Debug, PartialEq)]
pub enum Framing {
    Plain {
        head_bytes: usize,
        body_bytes: usize,
    },
    Partial,
    /// Only hyper can tell what to do with this request.
    Other,
}

/// The head of a connection's latest request. A client's requests have the same headers, and mostly the same values. So
/// the next request replaces only what differs.
pub struct Head {
    pub request: Parts,
    /// This header is long and never repeats, so it is kept apart from the others. It is empty if there is none.
    authorization: String,
    /// These are the other headers' names as the client spelled them, each with a comma after it.
    names: String,
}

impl Head {
    pub fn new() -> Self {
        let request = Request::post("/").body(()).expect("this is a valid request").into_parts().0;
        Self { request, authorization: String::new(), names: String::new() }
    }

    pub fn signature(&self) -> Result<RequestSignature<'_>, Rejection> {
        let authorization = Some(self.authorization.as_bytes()).filter(|it| !it.is_empty());
        RequestSignature::with_authorization(&self.request, authorization)
    }

    pub fn has_all_headers(&self) -> bool {
        self.authorization.is_empty()
    }

    /// Reads the head that `bytes` start with.
    pub fn read(&mut self, bytes: &[u8]) -> Framing {
        let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut []);
        match head.parse_with_uninit_headers(bytes, &mut headers) {
            Ok(Status::Complete(head_bytes)) => plain_body_bytes(&head)
                .filter(|&body_bytes| head_bytes.saturating_add(body_bytes) <= MAX_REQUEST_BYTES)
                .filter(|_| self.update(&head).is_some())
                .map_or(Framing::Other, |body_bytes| Framing::Plain { head_bytes, body_bytes }),
            Ok(Status::Partial) => Framing::Partial,
            Err(_) => Framing::Other,
        }
    }

    fn update(&mut self, head: &httparse::Request) -> Option<()> {
        let (uri, target) = (&mut self.request.uri, head.path?);
        if uri.authority().is_some() || uri.path_and_query().is_none_or(|old| old.as_str() != target) {
            *uri = target.parse().ok()?;
        }
        let at = head.headers.iter().position(is_authorization);
        self.authorization.clear();
        if let Some(at) = at {
            self.authorization += str::from_utf8(head.headers[at].value).ok().filter(|value| !value.is_empty())?;
        }
        let others = head.headers.iter().enumerate().filter(|&(place, _)| Some(place) != at).map(|(_, it)| it);
        if self.update_values(others.clone()).is_none() {
            self.request.headers.clear();
            self.names.clear();
            for Header { name, value } in others {
                self.request.headers.append(HeaderName::try_from(*name).ok()?, HeaderValue::from_bytes(value).ok()?);
                self.names.extend([name, ","]);
            }
            self.request.extensions.insert(Spelled(self.names.clone()));
        }
        Some(())
    }

    /// Returns `None` unless the new headers have the old ones' names, in the same order, and none twice.
    fn update_values<'a>(&mut self, mut new: impl Iterator<Item = &'a Header<'a>>) -> Option<()> {
        let (old, mut names) = (&mut self.request.headers, self.names.as_str());
        (old.len() == old.keys_len()).then_some(())?;
        for value in old.values_mut() {
            let new = new.next()?;
            names = names.strip_prefix(new.name)?.strip_prefix(',')?;
            if value.as_bytes() != new.value {
                *value = HeaderValue::from_bytes(new.value).ok()?;
            }
        }
        new.next().is_none().then_some(())
    }
}

fn is_authorization(header: &Header) -> bool {
    header.name.eq_ignore_ascii_case("authorization")
}

fn plain_body_bytes(head: &httparse::Request) -> Option<usize> {
    let mut length = None;
    for Header { name, value } in head.headers.iter() {
        let is = |wanted: &str| name.eq_ignore_ascii_case(wanted);
        let is_unusual = is("transfer-encoding")
            || is("expect")
            || is("upgrade")
            || is("connection") && !value.eq_ignore_ascii_case(b"keep-alive")
            || is("content-length") && length.replace(*value).is_some();
        if is_unusual {
            return None;
        }
    }
    let digits = length.filter(|digits| digits.iter().all(u8::is_ascii_digit))?;
    str::from_utf8(digits).ok()?.parse().ok().filter(|_| head.method == Some("POST") && head.version == Some(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_framing_but_one_content_length_is_left_to_hyper() {
        let read = |head: &str| Head::new().read(format!("{head}\r\n\r\n").as_bytes());
        assert_eq!(read("POST / HTTP/1.1\r\nContent-Length: 7"), Framing::Plain { head_bytes: 38, body_bytes: 7 });
        for first_line in ["GET / HTTP/1.1", "post / HTTP/1.1", "POST / HTTP/1.0", "PRI * HTTP/2.0"] {
            assert_eq!(read(&format!("{first_line}\r\nContent-Length: 7")), Framing::Other, "{first_line}");
        }
        for length in ["+7", "-1", "7, 7", "0x7", "", "65536", "18446744073709551615", "99999999999999999999"] {
            assert_eq!(read(&format!("POST / HTTP/1.1\r\nContent-Length: {length}")), Framing::Other, "{length}");
        }
        for header in [
            "content-length: 7",
            "Transfer-Encoding: chunked",
            "Transfer-Encoding : chunked",
            " folded",
            "Expect: 100-continue",
            "Connection: close",
            "Upgrade: h2c",
        ] {
            assert_eq!(read(&format!("POST / HTTP/1.1\r\nContent-Length: 7\r\n{header}")), Framing::Other, "{header}");
        }
        assert_eq!(read("POST / HTTP/1.1\r\nHost: a"), Framing::Other);
    }

    #[test]
    fn fuzz_nothing_of_the_previous_request_shows_in_the_next() {
        let seeds = [
            "POST /1/q?a=b HTTP/1.1\r\nHost: a\r\nX-A: 1\r\nX-B: 2\r\nX-A: 3\r\nContent-Length: 0\r\n\r\n",
            "POST /1/q HTTP/1.1\r\nHost: b\r\nX-A: 4\r\nX-A: 5\r\nX-B: 6\r\nContent-Length: 10\r\n\r\n",
            "POST /1/q HTTP/1.1\r\nHost: b\r\nAuthorization: a\r\nX-A: 4\r\nContent-Length: 1\r\n\r\n",
            "POST http://other/1/q HTTP/1.1\r\nHost: b\r\nContent-Length: 1\r\n\r\n",
        ];
        let mut reused = Head::new();
        fuzz::bytes(&seeds.map(str::as_bytes), |bytes| {
            let mut fresh = Head::new();
            let head = fresh.read(bytes);
            assert_eq!(reused.read(bytes), head);
            let is_plain = matches!(head, Framing::Plain { .. });
            let [reused, fresh] = [&reused, &fresh].map(|it| (&it.request.uri, &it.request.headers, &it.authorization));
            assert!(!is_plain || reused == fresh);
            is_plain
        });
    }
}
