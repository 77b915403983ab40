//! Tests of what a receipt handle can do at each point of its life.

use yukue_queue::{Refusal, history::Failure};

use crate::scenario::{Delivered, MILLISECOND, Scenario, secs};

fn expired(delivered: &Delivered) -> Result<(), Refusal> {
    Err(Refusal::ExpiredHandle(delivered.handle.clone()))
}

fn not_available(delivered: &Delivered) -> Result<(), Refusal> {
    let reason = "Message does not exist or is not available for visibility timeout change.";
    Err(Refusal::value("ReceiptHandle", &delivered.handle, reason))
}

fn send_and_receive(queue: &mut Scenario) -> Delivered {
    queue.send_in_groups(["a"]);
    queue.receive().only()
}

#[test]
fn a_handle_that_is_malformed_or_of_another_queue_is_refused() {
    let mut queue = Scenario::standard();
    let junk = Delivered { handle: "junk".into(), ..send_and_receive(&mut queue) };
    for bad in [junk, send_and_receive(&mut Scenario::named("other"))] {
        assert_eq!(queue.delete(&bad), Err(Refusal::BadHandle(bad.handle.clone())));
        assert_eq!(queue.change_visibility(&bad, secs(0)), Err(Refusal::BadHandle(bad.handle.clone())));
    }
}

#[test]
fn a_handle_works_after_a_restart() {
    for mut queue in [Scenario::standard(), Scenario::fifo()] {
        let delivered = send_and_receive(&mut queue);
        queue.crash_and_recover().delete(&delivered).unwrap();
        assert_eq!(queue.counts(), (0, 0, 0));
    }
}

#[test]
fn a_standard_handle_still_hides_and_deletes_after_its_timeout() {
    let mut queue = Scenario::standard();
    let delivered = send_and_receive(&mut queue);
    queue.after(secs(30)).change_visibility(&delivered, secs(10)).unwrap();
    assert_eq!(queue.counts(), (0, 1, 0));
    queue.after(secs(10)).delete(&delivered).unwrap();
    assert_eq!(queue.counts(), (0, 0, 0));
}

#[test]
fn an_older_standard_handle_acts_on_the_latest_delivery() {
    let mut queue = Scenario::standard();
    let older = send_and_receive(&mut queue);
    let newer = queue.after(secs(30)).receive().only();
    // The server's own consumer moves the deadline only of the delivery that it has.
    queue.run(|queue, cx| queue.return_after(cx, &newer.handle, secs(60)));
    queue.run(|queue, cx| queue.return_after(cx, &older.handle, secs(1)));
    queue.after(secs(59)).receive().yields_nothing();

    queue.change_visibility(&older, secs(0)).unwrap();
    queue.receive().yields(["a"]).with_receive_count(3);
    let history = [
        "Sent to q",
        "Attempt 1: its visibility timeout ran out before it was deleted",
        "Attempt 2: its consumer released it",
    ];
    assert_eq!(queue.history(&newer), history);
    queue.delete(&older).unwrap();
    assert_eq!(queue.counts(), (0, 0, 0));
}

#[test]
fn a_standard_delete_can_be_repeated_for_twelve_hours_but_leaves_nothing_to_hide() {
    let mut queue = Scenario::standard();
    let delivered = send_and_receive(&mut queue);
    queue.delete(&delivered).unwrap();
    assert_eq!(queue.change_visibility(&delivered, secs(5)), not_available(&delivered));
    assert_eq!(queue.after(secs(43_200)).delete(&delivered), Ok(()));
    assert_eq!(queue.after(MILLISECOND).delete(&delivered), expired(&delivered));
}

#[test]
fn a_message_cannot_be_hidden_beyond_twelve_hours_from_its_receive() {
    let mut queue = Scenario::standard();
    let delivered = send_and_receive(&mut queue);
    let reason = "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]";
    queue.after(secs(10));
    assert_eq!(
        queue.change_visibility(&delivered, secs(43_191)),
        Err(Refusal::value("VisibilityTimeout", 43_191, reason))
    );
    assert_eq!(queue.change_visibility(&delivered, secs(43_190)), Ok(()));
}

#[test]
fn a_fifo_handle_expires_with_its_timeout_and_stays_so_after_the_next_receive() {
    let mut queue = Scenario::fifo();
    let delivered = send_and_receive(&mut queue);
    assert_eq!(queue.after(secs(30)).delete(&delivered), expired(&delivered));
    queue.receive().yields(["a"]);
    assert_eq!(queue.delete(&delivered), expired(&delivered));
    assert_eq!(queue.change_visibility(&delivered, secs(0)), expired(&delivered));
}

#[test]
fn a_fifo_delete_can_be_repeated_until_its_extended_timeout_would_have_ended() {
    let mut queue = Scenario::fifo();
    let delivered = send_and_receive(&mut queue);
    queue.change_visibility(&delivered, secs(100)).unwrap();
    queue.after(secs(50)).delete(&delivered).unwrap();
    assert_eq!(queue.after(secs(49)).delete(&delivered), Ok(()));
    assert_eq!(queue.after(secs(1)).delete(&delivered), expired(&delivered));
}

#[test]
fn a_receive_that_is_undone_costs_no_attempt_and_its_handle_hides_nothing() {
    let mut queue = Scenario::standard();
    let unseen = send_and_receive(&mut queue);
    queue.run(|queue, cx| queue.release(cx, unseen.taken.receipt));
    assert_eq!(queue.change_visibility(&unseen, secs(5)), not_available(&unseen));
    let delivered = queue.crash_and_recover().receive().with_receive_count(1).only();
    assert_eq!(queue.history(&delivered), [""; 0]);
}

#[test]
fn messages_are_grouped_by_the_last_failure_that_says_why() {
    let mut queue = Scenario::standard();
    queue.send_in_groups(["a", "b", "c"]);
    let reasons = ["order 17 has no price", "order 18 has no price", "out of stock"];
    for (delivered, reason) in queue.receive().iter().zip(reasons) {
        queue.run(|queue, cx| {
            queue.report_failure(
                cx,
                &delivered.handle,
                Failure::saying(yukue_queue::history::FailureKind::ConsumerReason, reason),
            )
        });
    }
    queue.after(secs(30)).fail_up_to(3).with_receive_count(2);
    queue.receive().with_receive_count(3);
    let mut sizes = Vec::from_iter(queue.crash_and_recover().queue.causes().iter().map(|cause| cause.messages));
    sizes.sort_unstable();
    assert_eq!(sizes, [1, 2]);
}
