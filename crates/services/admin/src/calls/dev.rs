//! What a test can ask of a `--dev` server: to move its clock, and to start over.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use auth::Caller;
use base::{Error, Result, Timestamp};
use broker::Broker;
use cloudwatch::CloudWatch;
use cluster::Node;
use eventbridge::EventBridge;
use lambda::Lambda;
use logs::Logs;
use s3::S3;
use serde::{Deserialize, Serialize};
use service::Services;
use tokio::sync::Mutex;

use super::advance::Advance;
use crate::definitions::DevState;

const MAX_OFFSET_YEARS: u64 = 100;
const MAX_OFFSET: Duration = Duration::from_secs(MAX_OFFSET_YEARS * 365 * 24 * 60 * 60);

pub struct Dev {
    pub(super) node: Arc<Node>,
    pub(super) broker: Arc<Broker>,
    pub(super) lambda: Arc<Lambda>,
    pub(super) pipes: Arc<pipes::Pipes>,
    pub(super) eventbridge: Arc<EventBridge>,
    logs: Arc<Logs>,
    pub(super) cloudwatch: Arc<CloudWatch>,
    s3: Arc<S3>,
    /// This is held while the clock moves.
    moving: Mutex<()>,
    /// This stops the clock where it is, so that a reset need not wait.
    pub(super) is_resetting: AtomicBool,
}

#[derive(Serialize, Deserialize)]
pub struct Advanced {
    pub now: Timestamp,
    /// The clock is this far ahead of real time.
    pub ahead_ms: u64,
    /// This says why not everything has followed the clock, if that is so.
    pub warning: Option<String>,
}

impl Dev {
    pub fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            node: services.node.clone(),
            broker: services.broker.clone(),
            lambda: services.get::<Lambda>().clone(),
            pipes: services.get::<pipes::Pipes>().clone(),
            eventbridge: services.get::<EventBridge>().clone(),
            logs: services.get::<Logs>().clone(),
            cloudwatch: services.get::<CloudWatch>().clone(),
            s3: services.get::<S3>().clone(),
            moving: Mutex::default(),
            is_resetting: AtomicBool::default(),
        })
    }

    /// `by` is such as `90s` or `3d`. The move goes on even if the caller leaves.
    pub async fn advance(self: &Arc<Self>, caller: &Caller, by: &str) -> Result<Advanced> {
        caller.authorize("yukue:AdvanceClock", &"*")?;
        self.offset()?;
        let by = base::span(by).ok_or_else(|| {
            Error::invalid(format!("The clock moves forward by a time such as 90s, 1h30m or 3d, and not by {by:.40}."))
        })?;
        let dev = self.clone();
        tokio::spawn(async move { dev.move_by(by).await }).await.expect("moving the clock does not panic")
    }

    async fn move_by(&self, by: Duration) -> Result<Advanced> {
        let _moving = self.moving.lock().await;
        let ahead = Some(self.offset()? + by).filter(|&ahead| ahead <= MAX_OFFSET).ok_or_else(|| {
            Error::invalid(format!("The clock can be at most {MAX_OFFSET_YEARS} years ahead of real time."))
        })?;
        let ahead_ms = ahead.as_millis() as u64;
        DevState::change(&*self.node.store, |state| state.offset_ms = ahead_ms).await?;
        let warning = Advance::new(self).move_by(Duration::from_millis(by.as_millis() as u64)).await?;
        // Or else a restart would take the time that was skipped for downtime.
        self.node.store_clock().await?;
        self.s3.clean_up().await?;
        self.logs.flush().await;
        Ok(Advanced { now: self.node.clock.now(), ahead_ms, warning })
    }

    /// Marks the store so that it opens empty from now on. The caller must have it opened again.
    pub async fn begin_reset(&self, caller: &Caller) -> Result<()> {
        caller.authorize("yukue:Reset", &"*")?;
        self.offset()?;
        if !self.lambda.is_empty() {
            caller.authorize("lambda:DeleteFunction", &"*")?;
        }
        self.is_resetting.store(true, Relaxed);
        let _moving = self.moving.lock().await;
        let marked = DevState::change(&*self.node.store, |state| state.must_be_emptied = true).await;
        Ok(marked.inspect_err(|_| self.is_resetting.store(false, Relaxed))?)
    }

    fn offset(&self) -> Result<Duration> {
        self.node.clock.offset().ok_or_else(|| {
            Error::invalid(
                "Only a --dev server on one machine can do this, with data that --dev created and that no other server \
                 has used. Start one with `yukue serve --dev --ephemeral`.",
            )
        })
    }
}
