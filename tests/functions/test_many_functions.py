"""All functions together stay within `--max-processes`, and each gets its turn."""

import os
import time
from pathlib import Path

from harness import eventually
from harness.functions import Cloud, is_running, numbered, receive_count


def test_functions_beyond_the_cap_wait_their_turn_at_no_cost_to_their_messages(start_server, tmp_path, unique):
    cloud = Cloud(start_server("--max-processes", "3"), tmp_path, unique)
    pairs = [
        (cloud.queue("a", visibility=2, attempts=1), cloud.function(init="time.sleep(1)", Timeout=2)) for _ in range(12)
    ]
    for queue, function in pairs:
        cloud.map(queue, function)

    def have_all_run():
        pids = [call["pid"] for _, function in pairs for call in function.calls()]
        assert sum(map(is_running, pids)) <= 3
        return len(pids) >= len(pairs)

    eventually(have_all_run, 60)
    assert [(queue.dead_letters(), receive_count(*function.records())) for queue, function in pairs] == [([], 1)] * 12


def test_a_function_with_a_backlog_leaves_room_for_others(start_server, tmp_path, unique):
    cloud = Cloud(start_server("--max-processes", "4"), tmp_path, unique)
    backlog, busy = cloud.queue(*numbered(200)), cloud.function("time.sleep(0.5)")
    cloud.map(backlog, busy, BatchSize=1)
    eventually(lambda: len({call["pid"] for call in busy.calls()}) == 3)
    others = [cloud.function("hold()") for _ in range(3)]
    for other in others:
        other.invoke_later()
    assert [len(other.calls(1)) for other in others] == [1, 1, 1]
    assert backlog.counts()[0] > 0


def test_a_quick_handler_that_begins_to_hang_costs_the_waiting_messages_no_attempt(start_server, tmp_path, unique):
    cloud = Cloud(start_server("--max-processes", "2"), tmp_path, unique)
    queue, bodies = cloud.queue(visibility=4, attempts=1), [*numbered(150), "slow", *numbered(150)]
    for start in range(0, len(bodies), 10):
        entries = [{"Id": str(at), "MessageBody": body} for at, body in enumerate(bodies[start : start + 10])]
        cloud.sqs.send_message_batch(QueueUrl=queue.url, Entries=entries)
    function = cloud.function("if 'slow' in ids: time.sleep(3)", Timeout=4)
    cloud.map(queue, function, BatchSize=1)
    assert queue.dead_letters() == []
    assert sorted(function.bodies()) == sorted(bodies)


def test_handlers_that_hold_every_process_can_still_call_other_functions(start_server, tmp_path, unique):
    cloud = Cloud(start_server("--max-processes", "1"), tmp_path, unique)
    function = cloud.function("return 'innermost'")
    for _ in range(2):
        call = f"return json.load(boto3.client('lambda').invoke(FunctionName={function.name!r})['Payload'])"
        function = cloud.function(call, init="import boto3")
    assert function.result() == "innermost"


def test_the_server_is_idle_while_a_message_waits_for_a_process(start_server, tmp_path, unique):
    cloud = Cloud(start_server(), tmp_path, unique)

    def cpu_seconds():
        fields = Path(f"/proc/{cloud.server.leader.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    function = cloud.function(init="time.sleep(4)")
    cloud.map(cloud.queue("a"), function)
    time.sleep(1)
    before = cpu_seconds()
    time.sleep(2)
    assert cpu_seconds() - before < 0.2
    assert function.calls(1)
