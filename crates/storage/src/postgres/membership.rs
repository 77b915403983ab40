//! A heartbeat is one call of the SQL function `yukue.heartbeat`. `schema.sql` says what its stored names mean.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::{Postgres, database::Pool, losses, text};
use crate::{Assignment, Heartbeat, Membership, MembershipSnapshot, Replication, Result, SessionId, Store};

#[async_trait]
impl Membership for Postgres {
    async fn heartbeat(
        &self,
        Heartbeat { node, number, node_info, lease, assignments, session, version }: Heartbeat,
    ) -> Result<MembershipSnapshot> {
        let assignments = Vec::from_iter(assignments.into_iter().map(i32::from));
        let parameters = parameters![
            node,
            number as i64,
            node_info,
            lease.as_secs_f64(),
            assignments,
            session as i64,
            version as i64
        ];
        let sql = "select *, (select coalesce(sum(commits), 0)::int8 from yukue.lost_commits \
                   where noticed_at > now() - interval '7 days') as lost_commits \
                   from yukue.beat($1, $2, $3, yukue.excuse_silence($4), $5, $6, $7)";
        let row = self.main_database().write(Pool::Membership, sql, parameters).await?.remove(0);
        self.databases.iter().for_each(|database| losses::check_if_due(database, self.main_database()));

        let number = |column| row.get::<_, i64>(column) as u64;
        let numbers = |column| row.get::<_, Vec<i64>>(column).into_iter().map(|number| number as u64);
        let held = row.get::<_, Vec<i32>>("held").into_iter().map(|assignment| assignment as Assignment);
        let contents = numbers("versions").zip(row.get::<_, Vec<Option<Vec<u8>>>>("contents"));
        let changes = row.get::<_, Vec<Vec<u8>>>("names").into_iter().zip(contents);
        let changes = changes.map(|(name, (version, value))| Ok((text(name)?, value.map(|it| (version, it.into())))));
        Ok(MembershipSnapshot {
            session: number("own_tenure"),
            node_infos: numbers("tenures").zip(row.get::<_, Vec<String>>("cards")).collect(),
            owners: held.zip(numbers("holders")).collect(),
            version: number("last_version"),
            changes: changes.collect::<Result<_>>()?,
            lost_commits: number("lost_commits"),
        })
    }

    async fn unreachable_databases(&self) -> Vec<usize> {
        let probes = self.databases[1..].iter().map(|it| it.read(Pool::Membership, "select 1", parameters![]));
        (1..).zip(join_all(probes).await).filter(|(_, answer)| answer.is_err()).map(|(number, _)| number).collect()
    }

    fn fenced_by(&self, assignment: Assignment, session: SessionId) -> Arc<dyn Store> {
        let (databases, assignment, session) = (self.databases.clone(), Some(assignment.into()), Some(session as i64));
        Arc::new(Self { databases, shard_count: self.shard_count, assignment, session, swept: Default::default() })
    }

    fn replication(&self) -> Vec<Replication> {
        self.databases.iter().map(|database| database.replication()).collect()
    }
}
