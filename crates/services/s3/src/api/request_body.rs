//! Reads a request's body as a stream, which ends with an error unless the body has the length, the signatures and the
//! checksum that the headers declare.

use auth::sigv4::Chain;
use aws_protocol::ApiError;
use base::{Error, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap,
    body::{Body, Incoming},
};
use service::body::{BodyKind, Budget, SILENCE_TIMEOUT, Share, no_room};
use sha2::{Digest, Sha256};

use super::{
    checksum::{self, Hasher},
    chunked::Decoder,
};
use crate::{
    Object,
    definitions::{Checksum, MAX_OBJECT_BYTES},
};

#[derive(Default)]
pub struct RequestBody {
    /// This is `None` once the body has ended.
    body: Option<Incoming>,
    has_begun: bool,
    unread: Bytes,
    decoder: Option<Decoder>,
    bytes: u64,
    declared_bytes: Option<u64>,
    /// The running hash is paired with the signed value that it must come to.
    sha256: Option<(Sha256, String)>,
    declared_md5: Option<Vec<u8>>,
    hasher: Option<Hasher>,
    /// If the checksum is a trailer, its value is empty until the body has ended.
    declared_checksum: Option<Checksum>,
    /// The body counts against the budget until the request ends.
    share: Share,
}

pub fn slow_down(error: ApiError) -> Error {
    Error::coded("SlowDown", error.message)
}

impl RequestBody {
    pub fn new(body: Incoming) -> Self {
        Self { body: Some(body), ..Self::default() }
    }

    /// Notes what the headers declare about the body. Signed chunks continue the `chain` of signatures.
    pub fn expect(&mut self, headers: &HeaderMap, chain: Option<Chain>) -> Result<()> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        match header("x-amz-content-sha256") {
            None | Some("UNSIGNED-PAYLOAD") => {}
            Some("STREAMING-UNSIGNED-PAYLOAD-TRAILER") => self.decoder = Some(Decoder::new(None)),
            Some(kind) if kind.starts_with("STREAMING-AWS4-HMAC-SHA256-PAYLOAD") => {
                self.decoder = Some(Decoder::new(chain))
            }
            Some(hash) if hash.len() == 64 => self.sha256 = Some((Sha256::new(), hash.to_ascii_lowercase())),
            Some(_) => return Err(Error::coded("InvalidArgument", "The x-amz-content-sha256 is not valid.")),
        }
        let length = if self.decoder.is_some() { "x-amz-decoded-content-length" } else { "content-length" };
        let declared_bytes = header(length).map(str::parse).transpose();
        self.declared_bytes =
            declared_bytes.map_err(|_| Error::coded("InvalidRequest", format!("invalid header: {length}")))?;
        Object::check_size(self.declared_bytes.unwrap_or(0))?;
        let md5 = header("content-md5").map(|text| STANDARD.decode(text)).transpose();
        self.declared_md5 =
            md5.map_err(|_| Error::coded("InvalidDigest", "The Content-MD5 you specified is not valid."))?;

        if let Some(name) = header("x-amz-trailer").or(checksum::header_in(headers)).map(str::to_ascii_lowercase) {
            self.hasher = Some(Hasher::for_header(&name)?);
            let value = header(&name).unwrap_or_default().into();
            self.declared_checksum = Some((name, value));
        }
        Ok(())
    }

    /// Yields an object's bytes as they arrive. While too many other uploads do that, it spools them instead, so that
    /// it never waits for another client.
    pub fn stream<'a>(&'a mut self, budget: &'a Budget) -> impl Stream<Item = Result<Bytes>> + Send {
        let start = async move {
            let mut spooled = budget.object_spool.start(self.declared_bytes.unwrap_or(MAX_OBJECT_BYTES) as usize);
            self.share = loop {
                if let share @ Some(_) = budget.try_admit_streamed_upload() {
                    break share;
                }
                match self.next().await? {
                    Some(bytes) => spooled.push(bytes).await.map_err(no_room).map_err(slow_down)?,
                    None => break budget.admit(BodyKind::Object, spooled.len()).await.map_err(slow_down)?,
                }
            };
            let rest = stream::try_unfold(self, async |body| Ok(body.next().await?.map(|bytes| (bytes, body))));
            Ok::<_, Error>(spooled.into_stream().map_err(no_room).map_err(slow_down).chain(rest).boxed())
        };
        stream::once(start).try_flatten()
    }

    /// Reads a body that is not an object's data, such as XML.
    pub async fn read_all(&mut self, budget: &Budget, max_bytes: usize) -> Result<Bytes> {
        // In CompleteMultipartUpload, a checksum is that of the object, and not of this body.
        self.declared_checksum = None;
        let mut whole = budget.spool.start(max_bytes);
        while let Some(bytes) = self.next().await? {
            if whole.len() + bytes.len() > max_bytes {
                return Err(Error::coded(
                    "MaxMessageLengthExceeded",
                    format!("The body of this request can have {max_bytes} bytes."),
                ));
            }
            whole.push(bytes).await.map_err(no_room).map_err(slow_down)?;
        }
        self.share = budget.admit(BodyKind::Other, whole.len()).await.map_err(slow_down)?;
        whole.into_bytes().await.map_err(no_room).map_err(slow_down)
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        self.has_begun = true;
        loop {
            let bytes = match &mut self.decoder {
                Some(decoder) => decoder.next(&mut self.unread)?,
                None => Some(std::mem::take(&mut self.unread)).filter(|bytes| !bytes.is_empty()),
            };
            if let Some(bytes) = bytes {
                self.bytes += bytes.len() as u64;
                self.hasher.iter_mut().for_each(|hasher| hasher.update(&bytes));
                self.sha256.iter_mut().for_each(|(hash, _)| hash.update(&bytes));
                return Ok(Some(bytes));
            }
            let Some(body) = &mut self.body else { return Ok(None) };
            let silent = |_| {
                Error::coded("RequestTimeout", format!("Nothing was sent for {} seconds.", SILENCE_TIMEOUT.as_secs()))
            };
            match tokio::time::timeout(SILENCE_TIMEOUT, body.frame()).await.map_err(silent)? {
                Some(Ok(frame)) => self.unread = frame.into_data().unwrap_or_default(),
                Some(Err(error)) => return Err(Error::coded("IncompleteBody", format!("The body broke off: {error}"))),
                None => return self.finish().map(|()| None),
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.body = None;
        let trailers = self.decoder.take().map(Decoder::finish).transpose()?.unwrap_or_default();
        if self.declared_bytes.is_some_and(|declared| declared != self.bytes) {
            return Err(Error::coded("IncompleteBody", "The body does not have the length that was declared."));
        } else if self.sha256.take().is_some_and(|(hash, declared)| hex::encode(hash.finalize()) != declared) {
            return Err(Error::coded("XAmzContentSHA256Mismatch", "The x-amz-content-sha256 does not match the body."));
        }
        let Some((name, declared)) = &mut self.declared_checksum else { return Ok(()) };
        trailers.into_iter().filter(|(trailer, _)| trailer == name).for_each(|(_, value)| *declared = value);
        if self.hasher.take().is_some_and(|hasher| hasher.finish() == *declared) {
            return Ok(());
        }
        Err(Error::coded("BadDigest", format!("The {name} you specified did not match the calculated checksum.")))
    }

    /// Checks the `Content-MD5` of a body that has been read, and returns the checksum to store with the object.
    pub fn check_md5(&mut self, md5: &[u8]) -> Result<Option<Checksum>> {
        if self.declared_md5.as_ref().is_some_and(|declared| declared != md5) {
            return Err(Error::coded("BadDigest", "The Content-MD5 you specified did not match what was received."));
        }
        Ok(self.declared_checksum.take())
    }

    /// Drains the body, and returns whether any of it was left. A client that waits for `100 Continue` has sent nothing
    /// yet, and is not asked to.
    pub async fn discard(&mut self, waits_for_continue: bool) -> bool {
        let Some(body) = self.body.take().filter(|body| !body.is_end_stream()) else { return false };
        if self.has_begun || !waits_for_continue {
            service::body::discard(body).await;
        }
        true
    }
}
