//! A node can keep its lease, and yet not reach another node or a further database. Each tells the others what it can't reach,
//! and one that is in the way stands aside: it gives up its assignments and fails its health check, until it is not any more.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{Cluster, Member, Stage};

const PROBE_EVERY: Duration = Duration::from_secs(1);
/// This is longer than a dead node stays a member, and than nodes differ in when they notice that a database is down.
const SETTLING_TIME: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Unreachable {
    nodes: BTreeSet<Uuid>,
    databases: Vec<usize>,
}

/// Returns the nodes that can serve together. It takes them oldest first, and of two that are alike it keeps the older.
fn able_to_serve(mut nodes: Vec<(Uuid, &Unreachable)>) -> Vec<Uuid> {
    let fewest = nodes.iter().map(|(_, own)| own.databases.len()).min();
    nodes.retain(|(_, own)| Some(own.databases.len()) == fewest);
    loop {
        let broken_links = |(id, own): &(Uuid, &Unreachable)| {
            nodes.iter().filter(|(other, theirs)| own.nodes.contains(other) || theirs.nodes.contains(id)).count()
        };
        match nodes.iter().map(broken_links).enumerate().max_by_key(|(_, count)| *count) {
            Some((worst, 1..)) => drop(nodes.remove(worst)),
            _ => return nodes.into_iter().map(|(id, _)| id).collect(),
        }
    }
}

impl Member {
    fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Serving | Stage::Aside)
    }
}

impl Cluster {
    pub(super) async fn keep_probing(self: Arc<Self>) {
        let mut unchanged_at = Instant::now();
        loop {
            sleep(PROBE_EVERY).await;
            let unreachable = self.probe().await;
            let mut state = self.state.lock();
            state.me.unreachable = unreachable;
            let running = state.members.values().filter(|member| member.is_running());
            let is_able = able_to_serve(running.map(|it| (it.id, &it.unreachable)).collect()).contains(&state.me.id);
            let stage = if is_able { Stage::Serving } else { Stage::Aside };
            if stage == state.me.stage || !state.me.is_running() || !self.validity.is_valid() {
                unchanged_at = Instant::now();
            } else if unchanged_at.elapsed() > SETTLING_TIME || is_able && !state.has_serving_node() {
                match is_able {
                    true => tracing::info!("this node reaches what it needs, and serves again"),
                    false => {
                        tracing::error!("this node stands aside, as it is cut off from another node or a database")
                    }
                }
                (state.me.stage, unchanged_at) = (stage, Instant::now());
                self.heartbeat_now.notify_one();
            }
        }
    }

    async fn probe(&self) -> Unreachable {
        let (others, mut pings) = (self.state.lock().others(), Vec::new());
        for member in others.iter().filter(|member| member.is_running()) {
            pings.push(async { (!self.link.reaches(member).await).then_some(member.id) });
        }
        let (nodes, databases) = tokio::join!(join_all(pings), self.membership().unreachable_databases());
        Unreachable { nodes: nodes.into_iter().flatten().collect(), databases }
    }
}

impl super::State {
    fn has_serving_node(&self) -> bool {
        self.members.values().any(|member| member.stage == Stage::Serving)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes, for each node from 0 on, the nodes and the databases that it can't reach.
    fn able(nodes: &[(&[u128], &[usize])]) -> Vec<u128> {
        let views = Vec::from_iter(nodes.iter().map(|(nodes, databases)| Unreachable {
            nodes: nodes.iter().copied().map(Uuid::from_u128).collect(),
            databases: databases.to_vec(),
        }));
        able_to_serve((0..).map(Uuid::from_u128).zip(&views).collect()).iter().map(Uuid::as_u128).collect()
    }

    #[test]
    fn the_node_with_the_most_broken_links_stands_aside_and_else_the_younger() {
        assert_eq!(able(&[(&[], &[]), (&[0], &[]), (&[0], &[])]), [1, 2]);
        assert_eq!(able(&[(&[1], &[]), (&[], &[]), (&[], &[])]), [0, 2]);
        assert_eq!(able(&[(&[1, 2], &[]), (&[0, 2], &[]), (&[0, 1], &[])]), [0]);
    }

    #[test]
    fn a_database_that_all_have_lost_puts_nobody_aside() {
        assert_eq!(able(&[(&[], &[1]), (&[], &[1])]), [0, 1]);
        assert_eq!(able(&[(&[], &[1]), (&[], &[])]), [1]);
    }
}
