//! What all requests to one API destination share, whether they wait in its inbox or their sender waits for them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use auth::Caller;
use base::Name;
use delivery::HttpParameters;
use http_client::webhook;
use parking_lot::Mutex;
use queue::{
    Draft,
    history::{Failure, FailureKind},
};
use tokio::{
    sync::{RwLock, Semaphore},
    time::Instant,
};
use uuid::Uuid;

use super::request::{self, Failed, TokenCache};
use crate::{EventBridge, definitions::ApiDestination};

/// This many can come from the inbox, and as many from senders who wait.
pub const REQUESTS_AT_ONCE: usize = 64;
/// A timer can be late by this much without slowing the rate down.
const TIMER_SLACK: Duration = Duration::from_millis(10);

pub struct Link {
    tokens: TokenCache,
    next_at: tokio::sync::Mutex<Instant>,
    awaited: Semaphore,
    /// Whoever adds to the inbox shares this, and the destination's deletion holds it alone.
    pub open: RwLock<()>,
}

/// Each is under the id of its destination's inbox.
#[derive(Default)]
pub struct Links(pub(super) Mutex<HashMap<Uuid, Arc<Link>>>);

impl Links {
    pub fn to(&self, api: &ApiDestination) -> Arc<Link> {
        let new = || Link {
            tokens: TokenCache::default(),
            next_at: Instant::now().into(),
            awaited: Semaphore::new(REQUESTS_AT_ONCE),
            open: RwLock::default(),
        };
        self.0.lock().entry(api.inbox_id).or_insert_with(|| new().into()).clone()
    }
}

impl Link {
    /// Waits until the next request may begin.
    pub async fn keep_pace(&self, requests_per_second: u32) {
        let mut next_at = self.next_at.lock().await;
        if *next_at > Instant::now() {
            tokio::time::sleep_until(*next_at).await;
        }
        let began = if next_at.elapsed() > TIMER_SLACK { Instant::now() } else { *next_at };
        *next_at = began + Duration::from_secs(1) / requests_per_second.max(1);
    }
}

impl EventBridge {
    /// Makes one request, and returns once the endpoint has answered. `name` is as in the destination's ARN.
    pub async fn call_api(&self, caller: &Caller, name: &Name, draft: Draft) -> Result<(), Box<Failure>> {
        let api = self.invocable_api(caller, &ApiDestination::name_in(name));
        let api = api.map_err(|error| Failure::saying(FailureKind::Refused, &error.to_string()))?;
        let link = self.links.to(&api);
        let _slot = link.awaited.acquire().await;
        link.keep_pace(api.requests_per_second).await;
        let parameters = HttpParameters::among(draft.attributes.checked().flatten());
        let attempt = self.request_once(&api, parameters, String::from_utf8_lossy(&draft.body).into());
        attempt.await.map_err(|(failure, _)| failure.into())
    }

    /// The error has the wait that the reply asks for.
    pub(super) async fn request_once(
        &self,
        api: &ApiDestination,
        parameters: HttpParameters,
        body: String,
    ) -> Result<(), (Failure, Option<Duration>)> {
        let Some(connection) = self.connection_of(api) else {
            return Err((Failure::saying(FailureKind::Refused, "its connection is deleted or deauthorized"), None));
        };
        let link = self.links.to(api);
        let sent = request::invoke(api, &connection, &link.tokens, parameters, body, self.node.clock.steady());
        sent.await.map_err(|Failed(failure, asked)| match failure {
            webhook::Failure::Transient(why) => (Failure::saying(FailureKind::Unavailable, &why), asked),
            webhook::Failure::Permanent(why) => (Failure::saying(FailureKind::Refused, &why), None),
        })
    }
}
