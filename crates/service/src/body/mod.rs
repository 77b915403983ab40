//! Reads request bodies at a bounded pace and size. `budget` bounds their memory, and `spool` holds them as they arrive.

mod budget;
mod pace;
mod spool;
mod unread;

use std::{
    io,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::{
    StatusCode,
    body::{Body, Incoming},
};

use aws_protocol::ApiError;
pub use budget::{BodyKind, Budget, Share, USUAL_BYTES};
pub use pace::{Direction, Pace};
use spool::Spooled;

const BODY_TIME: Duration = Duration::from_secs(120);
/// A sender may be silent for this long, as on S3.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);
const HEAD_START: Duration = Duration::from_secs(3);
/// An unauthenticated sender of so much must keep pace from the start, and not only be done in time.
const PACED_BYTES: usize = 32 << 10;
const DISCARD_BYTES: usize = 128 << 20;
const DISCARD_FOR: Duration = Duration::from_secs(2);

pub struct Limit {
    pub bytes: usize,
    /// The error's text names this.
    pub operation: &'static str,
}

impl Limit {
    pub const fn of(bytes: usize) -> Self {
        Self { bytes, operation: "this" }
    }

    fn check(&self, size: usize) -> Result<usize, ApiError> {
        let Self { bytes, operation } = self;
        let too_large =
            || ApiError::too_large(format!("Request must be smaller than {bytes} bytes for {operation} operation"));
        if size <= *bytes { Ok(size) } else { Err(too_large()) }
    }
}

pub enum RequestBody {
    /// The body is small, and is in memory already.
    Whole(Bytes),
    Arriving(Incoming),
}

impl RequestBody {
    pub async fn discard(self) {
        if let Self::Arriving(body) = self {
            Box::pin(discard(body)).await;
        }
    }
}

/// A body that has arrived whole.
pub enum Arrived<'a> {
    InOneFrame(Bytes),
    Spooled(Box<Spooled<'a>>),
}

impl Arrived<'_> {
    /// Waits for room to work on the body, and brings it into memory.
    pub async fn load(self, budget: &Budget, kind: BodyKind) -> Result<(Bytes, Share), ApiError> {
        match self {
            Self::InOneFrame(bytes) => budget.admit(kind, bytes.len()).await.map(|share| (bytes, share)),
            Self::Spooled(body) => {
                let share = budget.admit(kind, body.len()).await?;
                Ok((Box::pin(body.into_bytes()).await.map_err(no_room)?, share))
            }
        }
    }
}

/// Reads a body to its end, and shows each part to `inspect` as it arrives.
pub async fn read<'a>(
    budget: &'a Budget,
    body: &mut RequestBody,
    limit: Limit,
    is_authenticated: bool,
    mut inspect: impl FnMut(&[u8]),
) -> Result<Arrived<'a>, ApiError> {
    match body {
        RequestBody::Whole(bytes) => {
            limit.check(bytes.len())?;
            inspect(bytes);
            Ok(Arrived::InOneFrame(std::mem::take(bytes)))
        }
        RequestBody::Arriving(body) => Box::pin(read_frames(budget, body, limit, is_authenticated, inspect)).await,
    }
}

async fn read_frames<'a>(
    budget: &'a Budget,
    body: &mut Incoming,
    limit: Limit,
    is_authenticated: bool,
    mut inspect: impl FnMut(&[u8]),
) -> Result<Arrived<'a>, ApiError> {
    let expected = limit.check(body.size_hint().upper().map_or(limit.bytes, |bytes| bytes as usize))?;
    let must_keep_pace = !is_authenticated && expected >= PACED_BYTES;
    let mut whole = if is_authenticated { &budget.spool } else { &budget.unauthenticated_spool }.start(expected);
    let started = Instant::now();
    let too_slow = || {
        let text = "The body must arrive at a pace that takes at most two minutes, with no pause of 20 seconds.";
        ApiError::common(StatusCode::REQUEST_TIMEOUT, "RequestTimeout", text)
    };
    let allowed_silence = |received: usize| match must_keep_pace {
        true => (HEAD_START + BODY_TIME.mul_f64(received as f64 / expected as f64))
            .saturating_sub(started.elapsed())
            .min(SILENCE_TIMEOUT),
        false => SILENCE_TIMEOUT,
    };
    loop {
        let must_move_in = whole.must_move_at().map(|at| at.duration_since(tokio::time::Instant::now()));
        let frame = match tokio::time::timeout(must_move_in.unwrap_or(allowed_silence(whole.len())), body.frame()).await
        {
            Ok(Some(frame)) => frame,
            Ok(None) => return Ok(Arrived::Spooled(whole.into())),
            Err(_) if must_move_in.is_none() => return Err(too_slow()),
            Err(_) => {
                Box::pin(whole.move_to_disk(Bytes::new())).await.map_err(no_room)?;
                continue;
            }
        };
        let bytes = frame.map_err(|error| broken(&error))?.into_data().unwrap_or_default();
        inspect(&bytes);
        if whole.len() == 0 && body.is_end_stream() {
            return Ok(Arrived::InOneFrame(bytes));
        } else if started.elapsed() > BODY_TIME {
            return Err(too_slow());
        }
        limit.check(whole.len() + bytes.len())?;
        if whole.len() == 0 {
            whole.expect_quickly();
        }
        Box::pin(whole.push(bytes)).await.map_err(no_room)?;
    }
}

pub fn no_room(why: io::Error) -> ApiError {
    ApiError::unavailable(format!("The server has no room for a body of this size just now: {why}. Try again."))
}

pub fn broken(error: &hyper::Error) -> ApiError {
    ApiError::common(StatusCode::BAD_REQUEST, "IncompleteBody", format!("The body broke off: {error}"))
}

/// Most clients read no reply before they have sent everything, and would see a reset instead of our error.
pub async fn discard(body: Incoming) {
    let mut body = Limited::new(body, DISCARD_BYTES);
    let _ = tokio::time::timeout(DISCARD_FOR, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}

/// Reads the body of one of the console's forms. The error is a sentence.
pub async fn read_form(budget: &Budget, mut body: Incoming, bytes: usize) -> Result<(Bytes, Share), String> {
    let arrived = read_frames(budget, &mut body, Limit::of(bytes), true, |_| ()).await;
    discard(body).await;
    async { arrived?.load(budget, BodyKind::Other).await }.await.map_err(|error| error.message)
}
