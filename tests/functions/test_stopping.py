"""A stop lets handlers finish, and what it cuts off has spent no attempt."""

import signal

import pytest

from harness import eventually
from harness.functions import ROLE, Cloud

pytestmark = pytest.mark.one_machine("tests/cluster has the same for a cluster")


@pytest.mark.parametrize("how", ["timeout", "second signal", "kill"])
@pytest.mark.parametrize("consumer", ["mapping", "pipe"])
def test_a_batch_that_is_cut_off_runs_again_although_its_queue_allows_one_attempt(
    start_server, tmp_path, unique, how, consumer
):
    server = start_server("--stop-timeout", "0s" if how == "timeout" else "1h")
    cloud = Cloud(server, tmp_path, unique)
    queue = cloud.queue(visibility=8, attempts=1)
    if consumer == "mapping":
        function = cloud.consume(queue, "hold()")
    else:
        function = cloud.function("hold()")
        server.client("pipes").create_pipe(Name="p", RoleArn=ROLE, Source=queue.arn, Target=function.arn)
    queue.send("order")
    function.calls(1)
    if how == "second signal":
        server.process.terminate()
        eventually(lambda: "waiting for running handlers" in server.output)
    assert server.stop(signal.SIGKILL if how == "kill" else signal.SIGTERM) == (-9 if how == "kill" else 0)
    function.release()
    server.start()
    function.calls(2)
    queue.sqs = queue.dead.sqs = server.client("sqs")
    assert queue.dead_letters() == []
