"""A tumbling window carries a state from batch to batch, and ends with one more call."""

import time
from datetime import datetime

from delivery.helpers import about
from streams.helpers import batches, consume
from streams.stand_in import KINESIS, TABLE

SUMS = 'return {"state": {"seen": event["state"].get("seen", "") + "".join(map(text, records))}}'


def endings(function, calls):
    return [call["event"] for call in function.calls(calls) if call["event"]["isFinalInvokeForWindow"]]


def test_each_window_has_its_own_state_and_ends_even_if_nothing_follows(staged, provider):
    start = time.time() // 60 * 60 - 600
    provider.put("a", "b", "c", at=start + 1)
    provider.put("d", at=start + 60)
    function = consume(staged.cloud, KINESIS, SUMS, BatchSize=2, TumblingWindowInSeconds=60)
    assert batches(function, 5) == [["a", "b"], ["c"], [], ["d"], []]
    first, second = endings(function, 5)
    assert [datetime.fromisoformat(first["window"][side]).timestamp() for side in ("start", "end")] == [
        start,
        start + 60,
    ]
    assert (first["state"], second["state"]) == ({"seen": "abc"}, {"seen": "d"})
    assert (first["shardId"], first["eventSourceARN"], first["isWindowTerminatedEarly"]) == (
        "shardId-0",
        KINESIS.arn,
        False,
    )


def test_the_state_outlasts_a_kill_and_a_window_ends_with_its_shard(staged, provider):
    later = time.time() + 3600
    provider.put("a", "b", at=later)
    function = consume(
        staged.cloud,
        KINESIS,
        f'if records and text(records[0]) == "b": hold()\n{SUMS}',
        BatchSize=1,
        TumblingWindowInSeconds=900,
    )
    function.calls(2)
    staged.server.crash_and_restart()
    function.release()
    provider.add_shard("shardId-1", parent="shardId-0")
    assert [it["state"] for it in endings(function, 4)] == [{"seen": "ab"}]


def test_a_state_of_over_a_mebibyte_ends_its_window_early(staged, provider):
    provider.put("a", "b", at=time.time() + 3600)
    function = consume(
        staged.cloud, KINESIS, 'return {"state": {"x": "x" * 2**20}}', BatchSize=1, TumblingWindowInSeconds=900
    )
    assert [it["isWindowTerminatedEarly"] for it in endings(function, 4)] == [True, True]
    assert function.calls()[2]["event"]["state"] == {}


def test_a_result_without_a_state_fails_and_a_redrive_gets_a_window_of_its_own(staged, provider):
    provider.put("a", at=time.time() - 600)
    function = consume(
        staged.cloud, KINESIS, f"if is_fixed(): {SUMS}", TumblingWindowInSeconds=60, MaximumRetryAttempts=0
    )
    assert "has no state" in about(staged.kept(1)[0])["error"]
    function.release()
    staged.redrive()
    assert [it["state"] for it in endings(function, 3)] == [{"seen": "a"}]


def test_the_end_of_a_window_that_fails_is_kept_with_its_state(staged, provider):
    provider.put("a", at=time.time() - 600)
    body = f"assert records or is_fixed()\n{SUMS}"
    function = consume(staged.cloud, KINESIS, body, TumblingWindowInSeconds=60, MaximumRetryAttempts=0)
    staged.kept(1)
    function.release()
    staged.redrive()
    assert [it["state"] for it in endings(function, 3)] == [{"seen": "a"}] * 2


def test_a_tables_empty_pages_end_no_window(staged, provider):
    provider.page, provider.empty_pages = 1, 3
    provider.put("a", "b", at=time.time() - 600)
    function = consume(staged.cloud, TABLE, SUMS, TumblingWindowInSeconds=60)
    assert [it["state"] for it in endings(function, 3)] == [{"seen": "ab"}]
