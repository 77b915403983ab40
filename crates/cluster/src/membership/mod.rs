//! This node is one member of a cluster. It stays one by a lease, which `heartbeat` renews.

mod heartbeat;
mod overview;
mod reach;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use storage::{Assignment, Membership, SessionId, Store, StoreError, Version};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use crate::{
    definitions::Definitions,
    lease::{Lease, Validity},
    link::{Link, REFRESH_PATH},
};
pub use overview::{NodeStatus, Overview};

/// A node that has been silent for so long loses its assignments.
const LEASE: Duration = Duration::from_secs(3);
/// A call waits this long for some node to be in charge, which is a little longer than a takeover.
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(6);
const RETRY_AFTER: Duration = Duration::from_millis(25);

pub struct NodeConfig {
    /// This is the host and port at which other nodes reach this one.
    pub address: String,
    pub zone: Option<String>,
    /// This lists, in any form, the options that all nodes must have in common.
    pub settings: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Starting,
    Serving,
    /// It is cut off from another node or from a database, and holds no assignment meanwhile.
    Aside,
    Leaving,
    Gone,
}

/// This is a node's info, which the store keeps as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub id: Uuid,
    pub address: String,
    zone: Option<String>,
    version: String,
    /// This is a digest of [`NodeConfig::settings`].
    settings: String,
    stage: Stage,
    #[serde(default)]
    unreachable: reach::Unreachable,
}

pub enum Owner {
    Me,
    Other(Arc<Member>),
    /// No node owns the assignment, as far as this node can tell.
    Nobody,
}

pub struct Cluster {
    store: Arc<dyn Store>,
    definitions: Arc<Definitions>,
    pub link: Link,
    validity: Arc<Validity>,
    state: Mutex<State>,
    /// This has the number and the outcome of the last heartbeat that is over.
    last_heartbeat: watch::Sender<(u64, Result<(), StoreError>)>,
    /// Notifying this starts the next heartbeat without the usual pause.
    heartbeat_now: Notify,
}

struct State {
    me: Member,
    /// This is the number of the last heartbeat that has begun.
    heartbeat_number: u64,
    session: SessionId,
    version: Version,
    members: BTreeMap<SessionId, Arc<Member>>,
    owners: BTreeMap<Assignment, SessionId>,
    planned: BTreeSet<Assignment>,
    /// An assignment is not given up while it has a lease here.
    leases: BTreeMap<Assignment, Arc<Lease>>,
    /// This is true if an assignment was given up since the other nodes were last told.
    has_given_up: bool,
    lost_commits: u64,
}

impl State {
    fn others(&self) -> Vec<Arc<Member>> {
        self.members.values().filter(|member| member.id != self.me.id).cloned().collect()
    }
}

impl Cluster {
    pub(crate) async fn join(
        store: Arc<dyn Store>,
        definitions: Arc<Definitions>,
        config: NodeConfig,
    ) -> Result<Arc<Self>, StoreError> {
        let link = Link::open(&*store, &config.settings).await?;
        let NodeConfig { address, zone, .. } = config;
        let me = Member {
            id: crate::new_id(),
            address,
            zone,
            version: env!("CARGO_PKG_VERSION").into(),
            settings: link.settings.clone(),
            stage: Stage::Starting,
            unreachable: Default::default(),
        };
        let state = State {
            me,
            heartbeat_number: 0,
            session: 0,
            version: 0,
            members: BTreeMap::new(),
            owners: BTreeMap::new(),
            planned: BTreeSet::new(),
            leases: BTreeMap::new(),
            has_given_up: false,
            lost_commits: 0,
        };
        let cluster = Arc::new(Self {
            store,
            definitions,
            link,
            validity: Arc::default(),
            state: state.into(),
            last_heartbeat: watch::Sender::new((0, Ok(()))),
            heartbeat_now: Notify::new(),
        });
        tokio::spawn(cluster.clone().keep_sending_heartbeats());
        tokio::spawn(cluster.clone().keep_probing());
        cluster.catch_up().await?;

        // A node that was killed is listed until its lease has run out.
        if timeout(TAKEOVER_TIMEOUT, cluster.until(|state| Self::conflict(state).is_none())).await.is_err() {
            let conflict = Self::conflict(&cluster.state.lock()).unwrap_or_default();
            cluster.leave().await;
            return Err(StoreError::Failed(conflict));
        }
        Ok(cluster)
    }

    fn conflict(state: &State) -> Option<String> {
        state.members.range(..state.session).find_map(|(_, member)| {
            let Member { address, settings, .. } = &**member;
            if *settings != state.me.settings {
                Some(format!("the node at {address} runs with another --dev, --region, --account-id or root key. All nodes need the same"))
            } else {
                (*address == state.me.address).then(|| format!("another node advertises {address}. Give each its own --advertise"))
            }
        })
    }

    fn membership(&self) -> &dyn Membership {
        self.store.membership().expect("a cluster's store keeps its membership")
    }

    /// Takes this node's share of the assignments, and returns once all have owners, or after a while.
    pub fn start_serving(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.advance(Stage::Serving);
            let has_share = |state: &mut State| {
                let mine = state.held().into_iter().filter(|&assignment| assignment != crate::LEADER);
                let shards = usize::from(self.store.shard_count());
                state.owners.len() > shards && mine.count() >= shards / state.members.len().max(1)
            };
            let _ = timeout(TAKEOVER_TIMEOUT, self.until(has_share)).await;
        })
    }

    /// Ends this node's leases, and waits until the others can have their assignments.
    pub fn hand_over(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.advance(Stage::Leaving);
            let is_done = |state: &mut State| state.planned.is_empty() && state.leases.is_empty();
            let _ = timeout(LEASE, self.until(is_done).then(|()| self.catch_up())).await;
            self.link.close();
        })
    }

    pub fn leave(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.advance(Stage::Gone);
            if self.catch_up().await.is_ok() {
                let others = self.state.lock().others();
                let _ =
                    timeout(4 * RETRY_AFTER, join_all(others.iter().map(|member| self.link.request_refresh(member))))
                        .await;
            }
        })
    }

    fn advance(&self, stage: Stage) {
        self.state.lock().me.stage = stage;
        self.heartbeat_now.notify_one();
    }

    pub fn is_serving(&self) -> bool {
        self.validity.is_valid() && self.state.lock().me.stage == Stage::Serving
    }

    pub(crate) fn is_current(&self) -> bool {
        self.validity.is_valid()
    }

    pub(crate) fn until_current(&self) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            let mut retry = RetryTimeout::default();
            while !self.validity.is_valid() {
                retry.wait(self).await?;
            }
            Ok(())
        })
    }

    pub fn has_other_nodes(&self) -> bool {
        self.state.lock().others().iter().any(|member| member.stage == Stage::Serving)
    }

    pub fn owner(&self, assignment: Assignment) -> Owner {
        let state = self.state.lock();
        match state
            .owners
            .get(&assignment)
            .and_then(|session| state.members.get(session))
            .filter(|_| self.validity.is_valid())
        {
            Some(member) if member.id == state.me.id => Owner::Me,
            Some(member) => Owner::Other(member.clone()),
            None => Owner::Nobody,
        }
    }

    /// Runs a call to another node, and gives it up once that node is no longer a member.
    pub async fn while_member<T>(
        &self,
        member: &Member,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        tokio::select! {
            biased;
            outcome = call => outcome,
            error = self.until_gone(member) => Err(error),
        }
    }

    fn until_gone<'a>(&'a self, member: &'a Member) -> BoxFuture<'a, StoreError> {
        Box::pin(async move {
            self.until(|state| state.members.values().all(|it| it.id != member.id)).await;
            StoreError::Failed(format!("the node at {} is gone", member.address))
        })
    }

    pub(crate) async fn next_lease(&self, assignment: Assignment) -> Arc<Lease> {
        let mut lease = None;
        let begin = |state: &mut State| {
            if state.planned.contains(&assignment) && state.owners.get(&assignment) == Some(&state.session) {
                let (store, validity) =
                    (self.membership().fenced_by(assignment, state.session), Some(self.validity.clone()));
                lease = Some(Arc::new(Lease { ended: Default::default(), store, validity }));
                state.leases.extend(lease.clone().map(|lease| (assignment, lease)));
            }
            lease.is_some()
        };
        self.until(begin).await;
        lease.expect("it has begun")
    }

    pub(crate) fn release(&self, lease: &Arc<Lease>) {
        lease.ended.cancel();
        self.state.lock().leases.retain(|_, other| !Arc::ptr_eq(lease, other));
        self.heartbeat_now.notify_one();
    }

    /// Waits for a heartbeat that begins after now.
    async fn catch_up(&self) -> Result<(), StoreError> {
        let (begun, mut last_heartbeat) = (self.state.lock().heartbeat_number, self.last_heartbeat.subscribe());
        self.heartbeat_now.notify_one();
        last_heartbeat.wait_for(|(number, _)| *number > begun).await.expect("the sender is ours").1.clone()
    }

    /// Answers a request to refresh. Returns whether the path names this node, and not an earlier one at its address,
    /// and whether this node has caught up with the store.
    pub fn answer_refresh<'a>(&'a self, path: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            let id = self.state.lock().me.id;
            path.strip_prefix(REFRESH_PATH) == Some(&id.to_string()) && self.catch_up().await.is_ok()
        })
    }

    /// Returns once every node has all that is stored now, or can no longer answer without catching up first.
    pub(crate) async fn refresh_all_nodes(&self) -> Result<(), StoreError> {
        self.catch_up().await?;
        let others = self.state.lock().others();
        let refresh = async |member: &Member| {
            while self.link.request_refresh(member).await.is_err() {
                sleep(4 * RETRY_AFTER).await;
            }
            Ok(())
        };
        let mut refreshes = Vec::new();
        others.iter().for_each(|member| refreshes.push(self.while_member(member, refresh(member))));
        let _ = timeout(LEASE, join_all(refreshes)).await;
        Ok(())
    }

    async fn until(&self, mut is_met: impl FnMut(&mut State) -> bool) {
        let mut last_heartbeat = self.last_heartbeat.subscribe();
        while !is_met(&mut self.state.lock()) {
            let _ = last_heartbeat.changed().await;
        }
    }
}

/// This bounds the retries of a call that finds no node in charge.
#[derive(Default)]
pub struct RetryTimeout {
    since: Option<Instant>,
    last: Option<Instant>,
}

impl RetryTimeout {
    /// Pauses before the next try, or gives the reason why there will be none.
    pub fn wait<'a>(&'a mut self, cluster: &'a Cluster) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            // A try that took so long was served for a while, as a long poll is.
            if self.last.replace(Instant::now()).is_some_and(|last| last.elapsed() > LEASE) {
                self.since = None;
            }
            if self.since.get_or_insert_with(Instant::now).elapsed() > TAKEOVER_TIMEOUT {
                return cluster.last_heartbeat.borrow().1.clone().and(Err(StoreError::Elsewhere));
            }
            sleep(RETRY_AFTER).await;
            Ok(())
        })
    }
}
