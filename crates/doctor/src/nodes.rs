//! Checks that a cluster would survive the loss of a machine or a zone.

use std::collections::BTreeSet;

use cluster::Overview;

use crate::{Finding, Severity::*};

pub fn check_cluster(cluster: &Overview) -> Vec<Finding> {
    let mut findings = Vec::new();
    if cluster.lost_commits > 0 {
        let commits = base::counted(cluster.lost_commits, "acknowledged commit");
        findings.push(Finding::new(
            Serious,
            "lost_commits",
            None,
            [
                &format!("PostgreSQL has lost {commits} in the last 7 days, in a failover or a restore."),
                "Messages that were sent in them are gone, and messages that were deleted in them are back.",
                "Have producers send again. Keep a synchronous standby, and promote only the one with the longest log. \
                 `DELETE FROM yukue.lost_commits` clears this finding.",
            ],
        ));
    }
    for node in cluster.nodes.iter().filter(|node| node.stands_aside) {
        let problem = format!("The node at {} is cut off from another node or from a database.", node.address);
        let consequence = "It has given its shards to the others, and fails its health check.";
        let fix = "Mend the network, or its --advertise. It then serves again by itself.";
        findings.push(Finding::new(Warning, "node_stands_aside", None, [&problem, consequence, fix]));
    }
    for database in cluster.databases.iter().filter(|database| database.copies < 2) {
        let problem = format!("PostgreSQL at {} confirms a commit before any standby has it.", database.database);
        let consequence = "Unless its storage replicates underneath, losing that server loses acknowledged messages.";
        findings.push(Finding::new(
            Warning,
            "one_copy",
            None,
            [&problem, consequence, "Add a synchronous standby, and drop --copies 1."],
        ));
    }
    if BTreeSet::from_iter(cluster.nodes.iter().map(|node| &node.zone)).len() < 2 {
        findings.push(Finding::new(
            Warning,
            "one_zone",
            None,
            [
                "The nodes are not in two or more zones.",
                "While their zone is down, no message can be sent or received.",
                "Run a node in another zone, and give each its --zone.",
            ],
        ));
    }
    findings
}
