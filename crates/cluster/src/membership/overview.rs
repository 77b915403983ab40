//! The overview is the cluster as the console and the doctor show it.

use serde::{Deserialize, Serialize};
use storage::{Replication, ShardId};

use super::{Cluster, Stage};
use crate::LEADER;

#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    pub databases: Vec<Replication>,
    /// The nodes are sorted by zone and address.
    pub nodes: Vec<NodeStatus>,
    pub shards: ShardId,
    /// This many acknowledged commits were found missing in the last seven days.
    pub lost_commits: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub address: String,
    pub zone: Option<String>,
    pub version: String,
    pub is_serving: bool,
    /// It is cut off from another node or from a database.
    #[serde(default)]
    pub stands_aside: bool,
    #[serde(rename = "is_lead")]
    pub is_leader: bool,
    pub shards: Vec<ShardId>,
}

impl Overview {
    /// Returns how many copies an acknowledged commit has, in the database that keeps the fewest.
    pub fn copies(&self) -> u32 {
        self.databases.iter().map(|database| database.copies).min().unwrap_or_default()
    }

    pub fn describe_copies(&self) -> String {
        match self.copies() {
            2 => "2 copies: the primary and a synchronous standby".into(),
            copies @ 3.. => format!("{copies} copies: the primary and {} synchronous standbys", copies - 1),
            _ => "1 copy: the primary alone".into(),
        }
    }
}

impl Cluster {
    pub fn overview(&self) -> Overview {
        let state = self.state.lock();
        let mut nodes = Vec::from_iter(state.members.iter().map(|(session, member)| NodeStatus {
            address: member.address.clone(),
            zone: member.zone.clone(),
            version: member.version.clone(),
            is_serving: member.stage == Stage::Serving,
            stands_aside: member.stage == Stage::Aside,
            is_leader: state.owners.get(&LEADER) == Some(session),
            shards:
                state.owners.range(..LEADER).filter(|(_, owner)| *owner == session).map(|(shard, _)| *shard).collect(),
        }));
        nodes.sort_by_key(|node| (node.zone.clone(), node.address.clone()));
        Overview {
            databases: self.membership().replication(),
            nodes,
            shards: self.store.shard_count(),
            lost_commits: state.lost_commits,
        }
    }
}
