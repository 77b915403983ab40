//! Finds work that could not be delivered, and targets that keep failing.

use std::time::Duration;

use base::{Account, Timestamp, brief, counted, described, grouped};
use broker::Summary;
use delivery::{Backlog, Kind};
use queue::limits::Retention;

use crate::{Finding, Severity::*};

/// A target that has failed for this long has more than a passing fault.
const FAILING_FOR: Duration = Duration::from_secs(15 * 60);

pub fn check_undelivered(queue: &Summary, now: Timestamp) -> Vec<Finding> {
    let (name, stats) = (queue.name.name(), &queue.stats);
    let mut findings = Vec::new();
    if let count @ 1.. = stats.counts.total() {
        let left = brief(stats.oldest_expires_at.unwrap_or(now).since(now));
        findings.push(Finding::new(
            Serious,
            "undelivered_messages",
            &queue.name,
            [
                &format!("{name} has {} that could not be delivered.", counted(count, "message")),
                &format!("AWS would have dropped them. The oldest is kept for another {left}."),
                &format!("See why (yukue peek {name} --causes), fix that, and send them on (yukue redrive {name})."),
            ],
        ));
    }
    if !stats.evictions.is_none() && now.since(stats.evictions.last_at) < Retention::MAX.duration() {
        let ago = brief(now.since(stats.evictions.last_at));
        findings.push(Finding::new(
            Serious,
            "undelivered_dropped",
            &queue.name,
            [
                &format!(
                    "{name} has dropped {} for lack of room, the last {ago} ago.",
                    counted(stats.evictions.count, "message")
                ),
                "They are lost.",
                "Redrive or purge it sooner, and keep room on the disk.",
            ],
        ));
    }
    findings
}

/// A call's two retries are usual, so only a long wait is a finding for a function.
pub fn check_backlog(Backlog { owner, inbox }: &Backlog, now: Timestamp, account: &Account) -> Option<Finding> {
    let waited = now.since(inbox.oldest_at?);
    if inbox.failed == 0 || owner.kind == Kind::Call && waited < FAILING_FOR {
        return None;
    }
    let to = described(&owner.to.shown(account));
    let what = match described(&owner.source) {
        _ if owner.kind == Kind::Call => "Calls".into(),
        // An API destination's inbox has the work of many rules.
        source if source == to => "Deliveries".into(),
        source => format!("Deliveries from {source}"),
    };
    Some(Finding::new(
        if waited < FAILING_FOR { Warning } else { Serious },
        "deliveries_failing",
        None,
        [
            &format!(
                "{what} to {to} are failing. Waiting: {}, the oldest for {}.",
                grouped(inbox.messages as u64),
                brief(waited)
            ),
            "When their retries are used up, they go to a dead-letter queue or to yukue.undelivered.",
            "Mend the target. `yukue trace` with the id of one of them says how it fails.",
        ],
    ))
}
