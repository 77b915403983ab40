import json
import re
import runpy
import socket
import subprocess
from collections import Counter

from harness import REPOSITORY, clean_environment, eventually
from harness.functions import BRIEF, PARTIAL, Cloud, handler_files, json_lines

EXAMPLE = REPOSITORY / "examples/orders"
POISON = [7, 13]
HEALTHY = [number for number in range(1, 21) if number not in POISON]
FINDINGS = [
    f"18 orders ran once: {' '.join(map(str, HEALTHY))}",
    "2 orders ran 3 times: 7 13",
    "example-orders holds 0 messages, example-orders-dlq holds 2",
    "2 orders ran once: 7 13",
    "example-orders holds 0 messages, example-orders-dlq holds 0",
]

# Runs the example's handler, notes what it charged, and holds the batch with order 11 so that a crash finds it running.
WATCHED_HANDLER = """
reply = example.handler(event, context)
failed = [failure["itemIdentifier"] for failure in reply["batchItemFailures"]]
numbers = {id: json.loads(body)["number"] for body, id in ids.items()}
if 11 in numbers.values():
    hold()
with open(os.environ["LEDGER"], "a") as ledger:
    ledger.writelines(f"{number}\\n" for id, number in numbers.items() if id not in failed)
return reply
"""


def run_example(environment):
    return subprocess.run([EXAMPLE / "run"], env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def findings(result):
    """The indented lines of a run that must have succeeded."""
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Done: 20 charges for 20 orders." in result.stdout
    return [line.strip() for line in result.stdout.splitlines() if line.startswith(" ")]


def test_the_example_needs_no_key_under_dev_and_tells_the_same_story_twice(start_server):
    environment = clean_environment(AWS_ENDPOINT_URL=start_server("--dev").url)
    assert findings(run_example(environment)) == FINDINGS
    assert findings(run_example(environment)) == FINDINGS


def test_the_example_runs_on_a_closed_server_and_logs_each_failure_with_its_message_id(start_server):
    server = start_server()
    result = run_example(server.client_environment())
    assert findings(result) == FINDINGS
    assert result.stdout.replace(server.url, "http://127.0.0.1:9324") in (EXAMPLE / "README.md").read_text()

    events = server.client("logs").filter_log_events(logGroupName="/aws/lambda/example-orders")["events"]
    log = "\n".join(event["message"] for event in events)
    failures = Counter(re.findall(r"Message ([0-9a-f-]{36}) failed", log))
    assert list(failures.values()) == [3, 3]
    assert log.count("KeyError: 'JPY'") == 6


def test_the_example_says_what_to_do_without_a_key(server):
    result = run_example(clean_environment(AWS_ENDPOINT_URL=server.url))
    assert result.returncode == 1
    assert "yukue env" in result.stderr


def test_the_example_says_what_to_do_without_a_server():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run_example(clean_environment(AWS_ENDPOINT_URL=f"http://127.0.0.1:{deaf.getsockname()[1]}"))
    assert result.returncode == 1
    assert "yukue serve --dev" in result.stderr


def test_a_crash_in_the_middle_of_the_job_loses_no_order(start_server, tmp_path, unique):
    script, ledger = runpy.run_path(EXAMPLE / "run.py"), tmp_path / "ledger"
    cloud = Cloud(start_server(), tmp_path, unique)
    queue = cloud.queue(*map(json.dumps, script["ORDERS"]), visibility=BRIEF, attempts=3)
    function = cloud.deploy(
        {**handler_files(WATCHED_HANDLER, "import example"), "example.py": EXAMPLE / "handler.py"},
        variables={"RATES": json.dumps(script["RATES"]), "LEDGER": str(ledger)},
        reserved=1,
        Timeout=BRIEF,
    )
    cloud.map(queue, function, BatchSize=5, **PARTIAL)

    def runs():
        return Counter(json.loads(body)["number"] for body in function.bodies())

    eventually(lambda: runs()[11])
    cloud.server.crash_and_restart()
    assert 1 in json_lines(ledger) and 11 not in json_lines(ledger)
    function.release()

    queue.drains()
    eventually(lambda: queue.dead.counts() == (2, 0))
    assert sorted(set(json_lines(ledger))) == HEALTHY
    # An attempt is spent on receipt, so the crash may take one before the handler sees it, but never adds one.
    assert all(runs()[number] in (2, 3) for number in POISON), runs()

    variables = {**function.created["Environment"]["Variables"], "RATES": json.dumps(script["FIXED_RATES"])}
    function.api("update_function_configuration", Environment={"Variables": variables})
    cloud.sqs.start_message_move_task(SourceArn=queue.dead.arn)
    eventually(lambda: sorted(set(json_lines(ledger))) == sorted(HEALTHY + POISON))
    queue.drains()
    queue.dead.drains()
