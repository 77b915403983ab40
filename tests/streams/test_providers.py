"""What AWS's streams do, and the local servers don't."""

import time

import pytest
from simulation.helpers import advance
from streams.helpers import THROWS, batches, change, consume, described, kept_texts, texts, to
from streams.stand_in import KINESIS, TABLE

from harness import eventually
from harness.functions import pause

either = pytest.mark.parametrize("source", [KINESIS, TABLE], ids=["kinesis", "table"])
HOUR = 60 * 60


@either
def test_short_pages_empty_pages_and_a_paged_list_of_shards_skip_nothing(staged, provider, source):
    provider.page, provider.empty_pages = 2, 2
    provider.put("a", "b", "c")
    provider.add_shard("shardId-1", parent="shardId-0")
    provider.add_shard("shardId-2", parent="shardId-1")
    provider.put("d", shard="shardId-2")
    assert texts(consume(staged.cloud, source, BatchSize=10_000), 4) == list("abcd")


@either
def test_latest_is_found_behind_empty_pages_and_old_records(staged, provider, source):
    provider.page, provider.empty_pages = 2, 3
    provider.put(*"abcde", at=time.time() - HOUR)
    provider.put("f")
    provider.faults.append("LimitExceededException")
    function = consume(staged.cloud, source, StartingPosition="LATEST")
    provider.put("new")
    assert texts(function, 1) == ["new"]


def test_a_start_at_a_time_does_not_read_all_that_came_before(staged, provider):
    provider.page = 1
    provider.put(*["old"] * 500, at=time.time() - HOUR)
    provider.put("new")
    function = consume(
        staged.cloud, KINESIS, StartingPosition="AT_TIMESTAMP", StartingPositionTimestamp=time.time() - 60
    )
    assert texts(function, 1) == ["new"] and len(provider.requests) < 500


@either
def test_expired_iterators_and_throttling_repeat_nothing(staged, provider, source):
    function = consume(staged.cloud, source)
    throttled = "LimitExceededException" if source is TABLE else "ProvisionedThroughputExceededException"
    for count, codes in enumerate([[], ["ExpiredIteratorException"], [throttled] * 3, ["InternalFailure"]], 1):
        provider.faults += codes
        provider.put(str(count))
        assert texts(function, count)[-1] == str(count)
    assert texts(function) == list("1234")


def test_a_provider_that_is_down_is_named_and_costs_nothing(staged, provider):
    function = consume(staged.cloud, KINESIS, MaximumRetryAttempts=0)
    provider.is_down = True
    provider.put("a")
    finding = eventually(lambda: staged.yukue.findings().get("stream_not_read"))
    assert "InternalFailure" in finding["problem"] and "PROBLEM: " in described(function)["LastProcessingResult"]
    change(function, BatchSize=7)
    provider.is_down = False
    assert texts(function, 1) == ["a"]
    eventually(lambda: staged.yukue.findings() == {})


def test_a_checkpoint_that_has_expired_leads_to_the_oldest_record(staged, provider):
    provider.put("a")
    function = consume(staged.cloud, TABLE)
    [record] = function.records(1)
    assert record["userIdentity"] == {"type": "Service", "principalId": "dynamodb.amazonaws.com"}
    change(function, Enabled=False)
    pause()
    provider.trimmed = next(provider.numbers)
    provider.put("b")
    change(function, Enabled=True)
    assert texts(function, 2) == ["a", "b"] and "has expired" in staged.server.output


def test_records_beyond_the_maximum_age_are_kept_without_a_call(staged, provider):
    provider.put("old", at=time.time() - HOUR)
    provider.put("new")
    queue = staged.cloud.queue()
    assert texts(consume(staged.cloud, KINESIS, MaximumRecordAgeInSeconds=600, **to(queue.arn)), 1) == ["new"]
    context = queue.take_json()["requestContext"]
    assert (context["condition"], context["approximateInvokeCount"]) == ("RecordAgeExceeded", 0)
    assert kept_texts(staged.kept(1)) == ["old"]


def test_a_record_that_fails_grows_too_old_as_a_test_moves_the_clock(staged, provider):
    provider.put("bad")
    function = consume(staged.cloud, KINESIS, THROWS, MaximumRecordAgeInSeconds=600)
    function.calls(2)
    advance(staged.server, "11m")
    assert kept_texts(staged.kept(1)) == ["bad"]
    provider.put("new")
    eventually(lambda: texts(function)[-1] == "new")


def test_endless_retries_end_before_the_stream_drops_the_record(staged, provider):
    provider.put("bad", "good", at=time.time() - 23.5 * HOUR)
    assert batches(consume(staged.cloud, KINESIS, THROWS, BatchSize=1), 2) == [["bad"], ["good"]]
    assert kept_texts(staged.kept(1)) == ["bad"]


def test_a_record_that_no_event_can_hold_is_kept_and_blocks_nothing(staged, provider):
    huge = "x" * (10 << 20)
    provider.put(huge, "a")
    assert texts(consume(staged.cloud, KINESIS), 1) == ["a"]
    assert kept_texts(staged.kept(1)) == [huge]


def test_a_record_that_is_about_to_expire_takes_no_fresh_one_along(staged, provider):
    provider.put("bad", at=time.time() - 23.5 * HOUR)
    provider.put("fresh")
    assert batches(consume(staged.cloud, KINESIS, THROWS, MaximumRetryAttempts=5), 2) == [["bad", "fresh"], ["fresh"]]
    assert kept_texts(staged.kept(1)) == ["bad"]


def test_the_doctor_names_a_mapping_whose_function_is_gone(staged):
    consume(staged.cloud, KINESIS).api("delete_function")
    assert "It has been deleted" in staged.yukue.findings()["stream_not_read"]["problem"]


def test_an_open_shard_that_names_an_end_is_read_on(staged, provider):
    provider.put("a")
    provider.shards["shardId-0"]["end"] = str(provider.shards["shardId-0"]["records"][0][0])
    function = consume(staged.cloud, TABLE)
    texts(function, 1)
    provider.put("b")
    assert texts(function, 2) == ["a", "b"]
