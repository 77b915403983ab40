"""Reading what functions printed, through the CloudWatch Logs API and `yukue logs`."""

import json
import subprocess
import time

import pytest
from commands.helpers import Yukue

from harness import BINARY, eventually
from harness.functions import Cloud, all_end, json_lines, numbered, part_of, refused

PRINTS = "for line in event: print(line)"


@pytest.fixture
def function(cloud):
    """A function that prints each string of its event."""
    return cloud.function(PRINTS)


def printed(lines):
    return [line for line in lines if not line.startswith(("START ", "END ", "REPORT "))]


def a_moment_between():
    """A time, in milliseconds, after everything logged so far and before anything logged next."""
    time.sleep(0.05)
    moment = int(time.time() * 1000)
    time.sleep(0.05)
    return moment


def yukue_logs(cloud, *arguments):
    environment = cloud.server.client_environment()
    return subprocess.run([BINARY, "logs", *arguments], env=environment, capture_output=True, text=True, timeout=60)


def test_a_call_is_logged_line_by_line_between_its_start_and_its_report(function):
    before = a_moment_between()
    request_id = function.logged(["one", "行方"])
    *lines, report = function.log_lines()
    assert lines == [f"START RequestId: {request_id} Version: $LATEST", "one", "行方", f"END RequestId: {request_id}"]
    assert report.startswith(f"REPORT RequestId: {request_id}\tDuration: ")
    times = [event["timestamp"] for event in function.log_events()]
    assert times == sorted(times)
    assert before <= times[0] <= times[-1] <= a_moment_between()


def test_output_from_start_up_and_from_a_child_is_kept(cloud):
    function = cloud.function("subprocess.run(['/bin/sh', '-c', 'echo from a child'])", init="print('starting')")
    function.logged()
    assert printed(function.log_lines()) == ["starting", "from a child"]


def test_bytes_that_are_not_text_and_an_unfinished_line_are_kept(cloud):
    function = cloud.function(r"os.write(1, b'bad \xff byte\nunfinished')")
    function.logged()
    assert printed(function.log_lines()) == ["bad \ufffd byte", "unfinished"]


def test_output_before_a_timeout_is_kept(cloud):
    function = cloud.function("print('stuck here'); hold()", Timeout=2)
    function.logged()
    assert "stuck here" in function.log_lines()


def test_batches_and_events_are_logged_like_direct_calls(cloud):
    queue = cloud.queue("a")
    function = cloud.consume(queue, "print('from a batch' if records else 'from an event')")
    function.invoke_later()
    queue.drains()
    function.logged()
    assert eventually(lambda: sorted(printed(function.log_lines())) == ["from a batch", *["from an event"] * 2])


def test_functions_keep_separate_logs_even_when_one_name_begins_the_other(cloud, function):
    other = cloud.function(PRINTS, FunctionName=f"{function.name}-2")
    function.logged(["mine"])
    other.logged(["theirs"])
    assert (printed(function.log_lines()), printed(other.log_lines())) == (["mine"], ["theirs"])


def test_events_come_in_pages_with_nothing_lost_or_repeated(cloud, function):
    function.logged(numbered(12))
    function.logged(numbered(12))
    first = cloud.logs.filter_log_events(logGroupName=function.log_group, limit=5)
    assert (len(first["events"]), "nextToken" in first) == (5, True)
    paged = function.log_events(PaginationConfig={"PageSize": 5})
    assert paged == function.log_events()
    assert len({event["eventId"] for event in paged}) == 30


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("apple", ["red apple", "green apple", "apple red"]),
        ("red apple", ["red apple", "apple red"]),
        ('"red apple"', ["red apple"]),
        ("apple -green", ["red apple", "apple red"]),
        ("?green ?plum", ["green apple", "red plum"]),
        ("Apple", []),
    ],
)
def test_a_pattern_picks_events_by_their_terms(function, pattern, expected):
    function.logged(["red apple", "green apple", "red plum", "apple red"])
    assert function.log_lines(filterPattern=pattern) == expected


def test_events_are_picked_by_time(function):
    function.logged(["early"])
    moment = a_moment_between()
    function.logged(["late"])
    assert printed(function.log_lines(endTime=moment)) == ["early"]
    assert printed(function.log_lines(startTime=moment)) == ["late"]


def test_the_calls_that_aws_logs_tail_makes_to_follow_see_each_event_once(cloud, function):
    """It asks again from the newest time that it saw, drops ids that it knows, and rests only if given no token."""
    seen = {}

    def poll():
        start = max((event["timestamp"] for event in seen.values()), default=int(time.time() * 1000) - 600_000)
        reply = cloud.logs.filter_log_events(logGroupName=function.log_group, interleaved=True, startTime=start)
        assert "nextToken" not in reply
        assert not seen or reply["events"][0]["eventId"] in seen
        for event in reply["events"]:
            assert event["logStreamName"]
            seen.setdefault(event["eventId"], event)

    for line in ("one", "two", "two"):
        function.logged([line])
        poll()
        poll()
    assert printed(event["message"].rstrip("\n") for event in seen.values()) == ["one", "two", "two"]


def test_log_groups_are_described_by_prefix(cloud, function):
    function.logged([])
    cloud.function(PRINTS).logged([])
    [group] = cloud.logs.describe_log_groups(logGroupNamePrefix=function.log_group)["logGroups"]
    assert group["logGroupName"] == function.log_group
    assert f":log-group:{function.log_group}" in group["arn"]


def test_a_process_writes_to_the_stream_that_its_context_names(cloud):
    function = cloud.function("print(context.log_stream_name); event and os._exit(1)")
    function.logged(True)
    function.logged(False)
    streams = cloud.logs.describe_log_streams(logGroupName=function.log_group)["logStreams"]
    names = [stream["logStreamName"] for stream in streams]
    assert len(names) == 2
    for name, other in (names, reversed(names)):
        lines = function.log_lines(logStreamNames=[name])
        assert name in lines
        assert other not in lines


def test_streams_come_in_pages_in_either_order(cloud):
    function = cloud.function("os._exit(1)")
    for _ in range(3):
        function.logged()

    def names(**order):
        pages = cloud.logs.get_paginator("describe_log_streams").paginate(
            logGroupName=function.log_group, limit=2, **order
        )
        return [stream["logStreamName"] for page in pages for stream in page["logStreams"]]

    by_time = list(dict.fromkeys(event["logStreamName"] for event in function.log_events()))
    assert (len(by_time), names(), names(descending=True)) == (3, sorted(by_time), sorted(by_time, reverse=True))
    assert names(orderBy="LastEventTime", descending=True) == by_time[::-1]


def test_events_are_filtered_from_the_newest_if_asked(cloud, function):
    function.logged(numbered(7))
    paginator = cloud.logs.get_paginator("filter_log_events")
    pages = paginator.paginate(logGroupName=function.log_group, startFromHead=False, limit=3)
    assert [event for page in pages for event in page["events"]] == function.log_events()[::-1]


def test_a_stream_is_read_forward_until_its_token_repeats(cloud, function):
    function.logged(numbered(7))
    stream = {"logGroupName": function.log_group, "logStreamName": function.log_events()[0]["logStreamName"]}
    lines, position = [], {}
    for _ in range(5):
        page = cloud.logs.get_log_events(**stream, **position, startFromHead=True, limit=4)
        lines += [event["message"].rstrip("\n") for event in page["events"]]
        previous, position = position, {"nextToken": page["nextForwardToken"]}
    assert (lines, position) == (function.log_lines(), previous)


def test_a_stream_is_read_from_its_end_by_default(cloud, function):
    function.logged(numbered(7))
    events = function.log_events()
    page = cloud.logs.get_log_events(logGroupName=function.log_group, logStreamName=events[0]["logStreamName"], limit=3)
    assert [event["message"] for event in page["events"]] == [event["message"] for event in events[-3:]]


@pytest.mark.parametrize("operation", ["filter_log_events", "describe_log_streams"])
def test_a_missing_log_group_is_not_found(cloud, unique, operation):
    with refused(400, "ResourceNotFoundException"):
        getattr(cloud.logs, operation)(logGroupName=f"/aws/lambda/{unique()}")


def test_logs_survive_a_restart(start_cloud):
    cloud = start_cloud()
    function = cloud.function(PRINTS)
    function.logged(["read before"])
    before = function.log_events()
    function.success(["just before"])
    assert cloud.server.stop() == 0
    cloud.server.start()
    function.logged(["after"])
    assert function.log_events()[: len(before)] == before
    assert printed(function.log_lines()) == ["read before", "just before", "after"]


@pytest.mark.parametrize("piece", [r"'x' * 999 + '\n'", "'x' * 1000"], ids=["many lines", "one line"])
def test_a_flood_keeps_only_its_start_and_its_end(cloud, piece):
    function = cloud.function(
        f"""
        print("first words")
        for _ in range(200):
            sys.stdout.write(({piece}) * 100)
        print("\\nlast words")
        """
    )
    function.logged()
    lines = function.log_lines()
    assert {"first words", "last words"} <= set(lines)
    assert sum(map(len, lines)) < 300 * 1024


def test_an_endless_flood_times_out_and_disturbs_nobody(cloud, background, unique):
    word = unique("flood")
    flood = cloud.function(f"while True: print({word!r} * 55)", Timeout=3)
    pending = background(flood.failure)
    [call] = flood.calls(1)
    assert cloud.function().result("calm") == "calm"
    assert pending.result().body["errorType"] == "Sandbox.Timedout"
    assert all_end(call["pid"])
    assert word not in cloud.server.output


def test_yukue_logs_prints_what_the_function_printed(cloud, function):
    function.logged(["first words", "last words"])
    run = yukue_logs(cloud, function.name)
    assert run.returncode == 0, run.stderr
    assert run.stdout.index("first words") < run.stdout.index("last words")


def test_yukue_logs_json_ties_each_line_to_its_request(cloud, function):
    requests = {line: function.logged([line]) for line in ("one", "two")}
    entries = [json.loads(line) for line in yukue_logs(cloud, function.name, "--json").stdout.splitlines()]
    assert all({"timestamp", "requestId", "message"} <= set(entry) for entry in entries)
    assert part_of({entry["message"].rstrip("\n"): entry["requestId"] for entry in entries}, requests) == requests


def test_yukue_logs_since_leaves_out_older_lines(cloud, function):
    function.logged(["old words"])
    time.sleep(1.5)
    recent = yukue_logs(cloud, function.name, "--since", "1s")
    assert (recent.returncode, "old words" in recent.stdout) == (0, False)
    assert "old words" in yukue_logs(cloud, function.name, "--since", "10m").stdout


def test_yukue_logs_follow_prints_new_lines_once(cloud, function, tmp_path):
    output = tmp_path / "followed"

    def followed():
        return printed(entry["message"].rstrip("\n") for entry in json_lines(output))

    function.logged(["one"])
    with output.open("w") as file:
        command = [BINARY, "logs", function.name, "--follow", "--json"]
        follower = subprocess.Popen(command, env=cloud.server.client_environment(), stdout=file)
    try:
        for last, line in (("one", "two"), ("two", "three")):
            eventually(lambda last=last: last in followed())
            function.success([line])
        eventually(lambda: "three" in followed())
        assert (followed(), follower.poll()) == (["one", "two", "three"], None)
    finally:
        follower.kill()
        follower.wait()


def test_yukue_logs_names_a_function_that_it_cannot_find(cloud, unique):
    name = unique()
    run = yukue_logs(cloud, name)
    assert run.returncode != 0
    assert name in run.stderr


def test_a_traceback_that_is_logged_is_one_event(cloud):
    function = cloud.function("try: 1 / 0\nexcept Exception: logging.exception('no')", init="import logging")
    function.logged()
    [event] = [line for line in function.log_lines() if "Traceback" in line]
    assert "[ERROR]" in event and "ZeroDivisionError" in event


def test_lines_are_kept_for_their_retention_and_a_query_up_to_now_follows_a_moved_clock(start_server, tmp_path, unique):
    cloud = Cloud(start_server("--dev"), tmp_path, unique)
    function, yukue = cloud.function("print('line', event)"), Yukue(cloud.server, tmp_path)
    function.logged("old")
    cloud.logs.put_retention_policy(logGroupName=function.log_group, retentionInDays=365)

    def lines_after(days):
        yukue("clock", "advance", f"{days}d")
        function.logged(days)
        return function.log_lines(filterPattern="line", endTime=int(time.time() * 1000))

    assert lines_after(300) == ["line old", "line 300"]
    assert lines_after(100) == ["line 300", "line 100"]


def test_the_largest_log_gives_way_when_the_space_for_logs_is_used(start_server, tmp_path, unique):
    cloud = Cloud(start_server("--log-space", "1MiB"), tmp_path, unique)
    quiet, loud = cloud.function("print('quiet')"), cloud.function("for _ in range(100): print(event, 'x' * 1000)")
    quiet.logged()
    for number in range(30):
        loud.success(number)
    eventually(lambda: sum(it["storedBytes"] for it in cloud.logs.describe_log_groups()["logGroups"]) <= 1 << 20)
    cloud.server.stop()
    cloud.server.start()
    numbers = {line.split()[0] for line in loud.log_lines() if line.endswith("xxx")}
    assert "quiet" in quiet.log_lines() and "29" in numbers and "0" not in numbers
