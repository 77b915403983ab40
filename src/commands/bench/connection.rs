//! One connection of the load. A general HTTP client takes as long over a request as the server that it is to measure,
//! so this one writes heads that it has prepared, and reuses its buffers.

use std::{
    cell::RefCell,
    future::poll_fn,
    io::Write,
    ops::{Deref, DerefMut},
    pin::pin,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use auth::sigv4::Head;
use bytes::{Buf, Bytes};
use http_client::Stream;
use httparse::Status;
use hyper::{Method, Response, header::HOST, http::uri::PathAndQuery};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::protocol::{Protocol, is_of_topics};
use crate::client::{Endpoint, Route, accepted};

/// This stands for the operation in a plain request to an API.
pub const POST: &str = "POST";
const HEAD_LIFETIME: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 32 << 10;
/// Ten of the largest messages fit, with every character escaped.
const MAX_REPLY_BYTES: usize = 64 << 20;

thread_local!(static SPARE_BUFFERS: RefCell<Vec<Vec<u8>>> = RefCell::default());

/// A new buffer reuses the one that was dropped last, which the processor still has in its cache.
pub struct Buffer(Vec<u8>);

impl Default for Buffer {
    fn default() -> Self {
        Self(SPARE_BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_else(|| Vec::with_capacity(READ_BYTES)))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.0.clear();
        SPARE_BUFFERS.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.0)));
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

/// The prepared request heads, which all connections share.
pub struct Heads {
    endpoint: Endpoint,
    protocol: Protocol,
    post_path: Option<PathAndQuery>,
    prepared: RefCell<Vec<Prepared>>,
}

struct Prepared {
    target: &'static str,
    at: Instant,
    head: Head,
    text: String,
}

impl Heads {
    pub fn new(endpoint: Endpoint, protocol: Protocol, post_path: Option<PathAndQuery>) -> Rc<Self> {
        Rc::new(Self { endpoint, protocol, post_path, prepared: RefCell::default() })
    }

    fn signed(&self, target: &'static str, body: &[u8], now: Instant) -> Result<Buffer> {
        let mut all = self.prepared.borrow_mut();
        all.retain(|it| now < it.at + HEAD_LIFETIME);
        let Prepared { head, text, .. } = match all.iter().position(|it| it.target == target) {
            Some(found) => &all[found],
            None => all.push_mut(self.prepare(target)?),
        };
        let mut signed = Buffer::default();
        write!(signed, "{text}content-length: {}\r\n", body.len())?;
        if target != POST {
            write!(signed, "authorization: {}\r\n", head.authorization(body))?;
        }
        signed.extend(b"\r\n");
        Ok(signed)
    }

    fn prepare(&self, target: &'static str) -> Result<Prepared> {
        let service = if is_of_topics(target) { "sns" } else { "sqs" };
        let is_json = self.protocol == Protocol::Json && service == "sqs";
        let route = Route { service, method: &Method::POST, path: "/", target: is_json.then_some(target) };
        let head = self.endpoint.head(route)?;
        if let Some(path) = self.post_path.as_ref().filter(|_| target == POST) {
            let host = head.parts.headers[HOST].to_str()?;
            let text = format!("POST {path} HTTP/1.1\r\nhost: {host}\r\ncontent-type: application/json\r\n");
            return Ok(Prepared { target, at: Instant::now(), head, text });
        }
        let mut text = String::from("POST / HTTP/1.1\r\n");
        for (name, value) in &head.parts.headers {
            text += &format!("{name}: {}\r\n", value.to_str()?);
        }
        if !is_json {
            text += "content-type: application/x-www-form-urlencoded\r\n";
        }
        Ok(Prepared { target, at: Instant::now(), head, text })
    }
}

pub struct Connection {
    heads: Rc<Heads>,
    stream: Option<Box<dyn Stream>>,
}

pub struct Reply {
    bytes: Buffer,
    body_starts_at: usize,
}

impl Reply {
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.body_starts_at..]
    }
}

/// The status and the length that a reply's head states.
struct Framing {
    head_bytes: usize,
    status: u16,
    length: Option<usize>,
    is_chunked: bool,
    is_last: bool,
}

impl Connection {
    pub fn new(heads: &Rc<Heads>) -> Self {
        Self { heads: heads.clone(), stream: None }
    }

    /// Any status but 200 is an error.
    pub async fn call(&mut self, target: &'static str, body: Buffer, now: Instant) -> Result<Reply> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => Box::pin(self.heads.endpoint.connect()).await?,
        };
        let head = self.heads.signed(target, &body, now)?;
        let exchange = async {
            stream.write_all_buf(&mut Buf::chain(&head[..], &body[..])).await?;
            stream.flush().await?;
            drop((head, body));
            read_reply(&mut stream).await
        };
        let (framing, bytes) = exchange.await.with_context(|| self.heads.endpoint.connection_lost())?;
        self.stream = Some(stream).filter(|_| !framing.is_last);
        let reply = Reply { bytes, body_starts_at: framing.head_bytes };
        if framing.status != 200 {
            let (status, body) = (framing.status, String::from_utf8_lossy(reply.body()));
            ensure!(
                self.heads.protocol == Protocol::Json && target != POST,
                "the server answered {status}: {body:.300}"
            );
            accepted(Response::builder().status(framing.status).body(Bytes::copy_from_slice(reply.body()))?)?;
        }
        Ok(reply)
    }
}

async fn read_reply(stream: &mut Box<dyn Stream>) -> Result<(Framing, Buffer)> {
    // A connection holds no buffer while it waits.
    let first_bytes = poll_fn(|cx| {
        let mut bytes = Buffer::default();
        let read = pin!(stream.read_buf(&mut *bytes)).poll(cx);
        read.map_ok(|_| bytes)
    });
    let mut bytes = first_bytes.await?;
    let framing = loop {
        match Framing::parse(&bytes)? {
            Some(framing) => break framing,
            None => read_more(stream, &mut bytes, 1).await?,
        }
    };
    let mut end = framing.head_bytes;
    let mut next = framing.head_bytes;
    match framing.length {
        _ if framing.is_chunked => loop {
            let chunk = httparse::parse_chunk_size(&bytes[next..]).map_err(|error| anyhow!("{error}"))?;
            let Status::Complete((skip, size)) = chunk else {
                read_more(stream, &mut bytes, 1).await?;
                continue;
            };
            let start = next + skip;
            let size = MAX_REPLY_BYTES.min(size as usize);
            next = start + size + "\r\n".len();
            let lacking = next.saturating_sub(bytes.len());
            read_more(stream, &mut bytes, lacking).await?;
            bytes.copy_within(start..start + size, end);
            end += size;
            if size == 0 {
                break bytes.truncate(end);
            }
        },
        Some(length) => {
            let lacking = end.saturating_add(length).saturating_sub(bytes.len());
            read_more(stream, &mut bytes, lacking).await?;
        }
        None => drop(stream.take(MAX_REPLY_BYTES as u64).read_to_end(&mut bytes).await?),
    }
    Ok((framing, bytes))
}

async fn read_more(stream: &mut Box<dyn Stream>, bytes: &mut Vec<u8>, at_least: usize) -> Result<()> {
    let wanted = bytes.len().saturating_add(at_least);
    ensure!(wanted <= MAX_REPLY_BYTES, "a reply is larger than {MAX_REPLY_BYTES} bytes");
    bytes.reserve(at_least);
    while bytes.len() < wanted {
        ensure!(stream.read_buf(bytes).await? > 0, "the server hung up");
    }
    Ok(())
}

impl Framing {
    /// Returns `None` if the head is not all there.
    fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; 48];
        let mut head = httparse::Response::new(&mut headers);
        let Status::Complete(head_bytes) = head.parse(bytes)? else { return Ok(None) };
        let header = |name: &str| head.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value);
        let says = |name, word: &[u8]| header(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let length = header("content-length").map(|digits| anyhow::Ok(str::from_utf8(digits)?.parse()?)).transpose()?;
        let is_chunked = says("transfer-encoding", b"chunked");
        let is_last = head.version == Some(0) || says("connection", b"close") || length.is_none() && !is_chunked;
        Ok(Some(Self { head_bytes, status: head.code.unwrap_or_default(), length, is_chunked, is_last }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a reply through a pipe that passes so many bytes at a time.
    async fn read(reply: &'static str, pace: usize) -> Result<(String, bool)> {
        let (ours, mut theirs) = tokio::io::duplex(pace);
        tokio::spawn(async move { theirs.write_all(reply.as_bytes()).await });
        let (framing, bytes) = read_reply(&mut (Box::new(ours) as _)).await?;
        Ok((str::from_utf8(&bytes[framing.head_bytes..])?.into(), framing.is_last))
    }

    #[tokio::test]
    async fn a_reply_is_read_however_it_is_framed_and_cut() {
        let replies = [
            ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", false),
            ("HTTP/1.1 200 OK\r\ncontent-length: 5\r\nConnection: Close\r\n\r\nhello", true),
            ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", false),
            ("HTTP/1.0 200 OK\r\n\r\nhello", true),
        ];
        for (reply, is_last) in replies {
            for pace in [1, 7, 1000] {
                assert_eq!(read(reply, pace).await.unwrap(), ("hello".into(), is_last), "{reply}");
            }
        }
    }

    #[tokio::test]
    async fn a_reply_that_is_cut_short_or_too_large_is_an_error() {
        let replies = [
            "",
            "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello",
            "HTTP/1.1 200 OK\r\nContent-Length: 18446744073709551615\r\n\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n",
        ];
        for reply in replies {
            assert!(read(reply, 1000).await.is_err(), "{reply}");
        }
    }
}
