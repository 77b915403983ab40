import json
import subprocess
from pathlib import Path

from sqs.helpers import EMPTY, ONE_VISIBLE, Queue

from harness import KEY_ID, SECRET, eventually

CELERY = ["celery", "--workdir", Path(__file__).parent, "--app", "celery_app"]


def test_a_worker_runs_and_acknowledges_a_published_task(server, run, unique, tmp_path):
    name, result = unique(), tmp_path / "result"
    variables = {"CELERY_BROKER_URL": f"sqs://{KEY_ID}:{SECRET}@127.0.0.1:{server.port}", "TASK_QUEUE": name}
    run(*CELERY, "call", "write", "--args", json.dumps([str(result), "done"]), **variables)

    sqs = server.client("sqs")
    queue = Queue(sqs, sqs.get_queue_url(QueueName=name)["QueueUrl"])
    assert queue.counts() == ONE_VISIBLE

    command = [*CELERY, "worker", "--pool", "solo", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    with subprocess.Popen(command, env={**server.client_environment(), **variables}) as worker:
        try:
            eventually(result.exists, seconds=60)
            queue.wait_for_counts(EMPTY)
        finally:
            worker.kill()
    assert result.read_text() == "done"
