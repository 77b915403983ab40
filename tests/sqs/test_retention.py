import time

import pytest
from sqs.helpers import EMPTY, ONE_VISIBLE, bodies, redrive_policy


@pytest.mark.timeout(180)
@pytest.mark.parametrize("protocol", ["json"])
def test_messages_expire_a_retention_period_after_their_clock_started(create_queue, create_pair):
    """The shortest period is a real minute, so every rule about it shares this one wait."""
    minute = {"MessageRetentionPeriod": 60}
    unused_dead = create_queue()
    in_flight = create_queue(RedrivePolicy=redrive_policy(unused_dead), **minute)
    delayed, fifo = create_queue(DelaySeconds=900, **minute), create_queue(fifo=True, **minute)
    shortened, redriven, last = create_queue(), create_queue(**minute), create_queue(**minute)
    source, dead = create_pair(**minute)
    fifo_source, fifo_dead = create_pair(fifo=True, **minute)
    late_source, late_dead = create_pair(**minute)
    _, parked = create_pair()

    started = time.monotonic()
    for queue in (in_flight, delayed, fifo, shortened, source, fifo_source, late_source, parked, last):
        queue.send("old")
    in_flight.receive_one(VisibilityTimeout=600)
    fifo.receive_one(VisibilityTimeout=600)
    shortened.set(**minute)

    time.sleep(30)
    fifo.send("young")
    source.dead_letter_everything()
    fifo_source.dead_letter_everything()
    parked.start_move(redriven)
    parked.finished_move()
    assert dead.counts() == ONE_VISIBLE

    last.wait_for_counts(EMPTY, seconds=45)
    assert time.monotonic() - started > 59.9
    for expired in (in_flight, delayed, shortened, dead):
        expired.wait_for_counts(EMPTY, seconds=5)
        assert expired.receive() == []
    assert unused_dead.counts() == EMPTY, "an expired message is not a dead letter"
    assert bodies(fifo.receive()) == ["young"], "expiry unlocks a group"
    assert bodies(fifo_dead.receive()) == ["old"], "a FIFO dead letter's clock restarts"
    assert bodies(redriven.receive()) == ["old"], "a move task restarts the clock"

    late_source.dead_letter_everything()
    assert late_dead.receive() == [], "a standard dead letter that is too old expires as it arrives"
