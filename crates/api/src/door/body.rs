use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    StatusCode,
    body::{Body, Incoming},
};

use crate::protocol::Fault;

const BODY_TIME: Duration = Duration::from_secs(120);
const DISCARD_BYTES: usize = 128 << 20;
const DISCARD_FOR: Duration = Duration::from_secs(2);

pub struct Limit {
    pub bytes: usize,
    /// For the error's text.
    pub operation: &'static str,
}

pub async fn read(body: &mut Incoming, Limit { bytes, operation }: Limit) -> Result<Bytes, Fault> {
    let too_large =
        || Fault::too_large(format!("Request must be smaller than {bytes} bytes for {operation} operation"));
    if body.size_hint().lower() > bytes as u64 {
        return Err(too_large());
    }
    let too_slow =
        |_| Fault::common(StatusCode::REQUEST_TIMEOUT, "RequestTimeout", "The body did not arrive within two minutes.");
    match tokio::time::timeout(BODY_TIME, Limited::new(body, bytes).collect()).await.map_err(too_slow)? {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => {
            Err(Fault::common(StatusCode::BAD_REQUEST, "IncompleteBody", format!("The body broke off: {error}")))
        }
    }
}

/// Most clients read no reply before they have sent everything, and would see a reset instead of our error.
pub async fn discard(body: Incoming) {
    let mut body = Limited::new(body, DISCARD_BYTES);
    let _ = tokio::time::timeout(DISCARD_FOR, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}

/// For the console's forms. The error is a sentence.
pub async fn read_body(mut body: Incoming, bytes: usize) -> Result<Bytes, String> {
    let outcome = read(&mut body, Limit { bytes, operation: "this" }).await;
    discard(body).await;
    outcome.map_err(|fault| fault.message)
}
