//! Tests of attempts that the server's own consumer does not report.

use yukue_queue::{
    Receive,
    history::{Failure, FailureKind},
};

use crate::scenario::{Delivered, Reply, Scenario, redrive_policy, secs};

fn with_one_attempt() -> Scenario {
    let mut queue = Scenario::standard().with("RedrivePolicy", &redrive_policy("dead", 1));
    queue.send("order");
    queue
}

fn by_mapping(queue: &mut Scenario, timeout_secs: u64) -> Reply {
    queue.try_receive(&Receive { reports_within: Some(secs(timeout_secs)), ..Receive::up_to(1) }, usize::MAX).unwrap()
}

fn fail(queue: &mut Scenario, delivered: &Delivered) {
    queue.run(|queue, cx| queue.report_failure(cx, &delivered.handle, Failure::plain(FailureKind::Timeout)));
}

#[test]
fn only_a_reported_failure_spends_the_attempt_however_many_crashes_come_before_it() {
    let mut queue = with_one_attempt();
    for _ in 0..3 {
        by_mapping(&mut queue, 30).yields(["order"]);
        queue.crash_and_recover().after(secs(30));
    }
    let last = by_mapping(&mut queue, 30).only();
    assert_eq!(last.taken.tries, 1);
    assert_eq!(queue.history(&last), ["Sent to q", "The server cut an attempt off, so that does not count"]);
    fail(&mut queue, &last);
    by_mapping(queue.after(secs(30)), 30).yields_nothing();
}

#[test]
fn a_handler_that_can_outlast_the_visibility_timeout_spends_its_attempt_as_on_aws() {
    let mut queue = with_one_attempt();
    by_mapping(&mut queue, 31).yields(["order"]);
    by_mapping(queue.after(secs(30)), 31).yields_nothing();
}

#[test]
fn a_handler_that_shortens_the_visibility_spends_its_attempt_and_one_that_extends_it_does_not() {
    for (timeout, returns) in [(1, false), (60, true)] {
        let mut queue = with_one_attempt();
        let delivered = by_mapping(&mut queue, 30).only();
        queue.change_visibility(&delivered, secs(timeout)).unwrap();
        assert_eq!(by_mapping(queue.after(secs(timeout)), 30).len(), usize::from(returns));
    }
}

#[test]
fn a_report_that_was_only_late_counts_after_all() {
    let mut queue = with_one_attempt();
    let first = by_mapping(&mut queue, 30).only();
    by_mapping(queue.after(secs(30)), 30).yields(["order"]);
    fail(&mut queue, &first);
    by_mapping(queue.after(secs(30)), 30).yields_nothing();
}

#[test]
fn a_fifo_message_can_be_deleted_late_by_the_server_unless_it_has_been_received_again() {
    let mut queue = Scenario::fifo();
    queue.send_in_groups(["a1", "a2"]);
    let first = by_mapping(&mut queue, 30).only();
    queue.after(secs(40)).delete(&first).unwrap();
    let second = by_mapping(&mut queue, 30).yields(["a2"]).only();
    by_mapping(queue.after(secs(40)), 30).yields(["a2"]);
    assert!(queue.delete(&second).is_err());
}
