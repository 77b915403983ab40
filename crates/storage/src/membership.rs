//! This is the contract of a store that several nodes share. It tells which nodes are alive, and which owns which
//! assignment.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Result, Store, Version};

/// An assignment is work that one node does at a time. A shard's assignment has the shard's number.
pub type Assignment = u16;
/// A session lasts from a node's joining until its lease runs out or it leaves. A later session has a higher number.
pub type SessionId = u64;

#[async_trait]
pub trait Membership: Send + Sync {
    /// Renews the node's lease, and removes the nodes whose leases have run out, which frees their assignments. Time in
    /// which no node had a heartbeat does not count. All heartbeats and all writes to the catalogue happen in one order.
    async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<MembershipSnapshot>;
    /// Returns the positions of the further databases that don't answer now. The main one has the position 0.
    async fn unreachable_databases(&self) -> Vec<usize>;
    /// Returns the same store, but its writes to the catalogue and to blobs are [fenced](crate::StoreError::Fenced)
    /// once the session no longer owns the assignment.
    fn fenced_by(&self, assignment: Assignment, session: SessionId) -> Arc<dyn Store>;
    /// Returns each database's replication, as its last write found it.
    fn replication(&self) -> Vec<Replication>;
}

pub struct Heartbeat {
    pub node: Uuid,
    /// This number rises. A heartbeat that a later one has overtaken changes nothing.
    pub number: u64,
    /// This is what the other nodes should know of this one.
    pub node_info: String,
    /// The lease lasts this long by the store's clock. With zero, the node leaves.
    pub lease: Duration,
    /// The node takes those of these assignments that are free, and gives up all others.
    pub assignments: Vec<Assignment>,
    /// The session and the version are those of the last snapshot that the node has applied.
    pub session: SessionId,
    pub version: Version,
}

pub struct MembershipSnapshot {
    pub session: SessionId,
    pub node_infos: BTreeMap<SessionId, String>,
    pub owners: BTreeMap<Assignment, SessionId>,
    pub version: Version,
    /// These definitions changed since the heartbeat's version. A new session gets all definitions.
    pub changes: Vec<Change>,
    /// Nodes have found this many acknowledged commits missing in the last seven days.
    pub lost_commits: u64,
}

/// A change is a definition's name, with its version and value unless it was deleted.
pub type Change = (String, Option<(Version, Bytes)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replication {
    /// This names the primary's host and the database.
    pub database: String,
    /// A commit is on this many servers' disks before it returns.
    pub copies: u32,
}
