"""Follows examples/poison/README.md."""

import shutil

from commands.helpers import Yukue

from harness import REPOSITORY, eventually


def test_a_queue_dead_letters_the_message_and_a_stream_waits_and_then_keeps_the_record(start_server, moto, tmp_path):
    project = shutil.copytree(REPOSITORY / "examples/poison", tmp_path / "poison")
    server = start_server("--dev", "--service", f"kinesis={moto}", "--template", project)
    yukue = Yukue(server, tmp_path)
    for item in ("tea", "soup", "cake"):
        yukue("send", "poison-Queue", item)
        server.client("kinesis").put_record(StreamName="poison-Stream", PartitionKey="shop", Data=item)

    def output_with(text, *command):
        return eventually(lambda: text in (output := yukue.run(*command).stdout) and output, 40)

    of_stream = output_with("for cake", "logs", "poison-FromStream")
    assert of_stream.rindex("failed: KeyError") < of_stream.index("for cake") and of_stream.count("for tea") == 1
    assert "soup" not in output_with("startSequenceNumber", "peek", "poison-Failures", "--json")
    for queue in ("poison-DeadLetters", "yukue.undelivered"):
        output_with('"id"', "peek", queue, "--json")
        assert "KeyError: 'soup'" in yukue("trace", yukue.json("peek", queue)["id"])
    of_queue = yukue("logs", "poison-FromQueue")
    assert of_queue.index("for cake") < of_queue.rindex("failed: KeyError")

    handler = project / "code/orders.py"
    handler.write_text(handler.read_text().replace('{"tea"', '{"soup": 5, "tea"'))
    eventually(lambda: all(f"Updated function poison-From{it}" in server.output for it in ("Queue", "Stream")))
    for queue, function in [("poison-DeadLetters", "poison-FromQueue"), ("yukue.undelivered", "poison-FromStream")]:
        yukue("redrive", queue)
        output_with("Charged 5 for soup", "logs", function)
