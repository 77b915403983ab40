"""The examples of testing against yukue, and the Python package that they use."""

import subprocess
import sys
import textwrap

from harness import BINARY, REPOSITORY, clean_environment


def python(*arguments, cwd=REPOSITORY, **variables):
    environment = clean_environment(PYTHONPATH=str(REPOSITORY / "python"), YUKUE_BINARY=str(BINARY), **variables)
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def pytest(*arguments, **options):
    return python("-m", "pytest", "-p", "yukue.pytest_plugin", "-p", "no:cacheprovider", *arguments, **options)


def test_the_naive_consumers_fail_and_the_careful_ones_do_not_as_the_readme_shows():
    status, output = python("examples/idempotency/demo.py")
    assert status == 0, output
    assert f"```\n{output}```" in (REPOSITORY / "examples/idempotency/README.md").read_text()
    _, naive, idempotent, _, hasty, careful = output.splitlines()
    assert "twice: order-" in naive and "100 charges, twice: none" in idempotent
    assert " 0 orders never seen" not in hasty and " 0 orders never seen, 0 messages left" in careful


def test_the_retention_example_passes():
    status, output = pytest("examples/retention")
    assert (status, "1 passed" in output) == (0, True), output


def test_the_fixture_is_empty_for_each_test_takes_flags_and_ignores_the_developers_settings(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nyukue_flags = --simulate cooldowns --seed 5\n")
    tests = """
        import os, boto3, pytest
        from yukue import ServerError

        @pytest.fixture(scope="session")
        def lasting(yukue_server):
            return yukue_server.client("sqs").create_queue(QueueName="lasting")["QueueUrl"]

        @pytest.mark.parametrize("turn", range(3))
        def test_it(yukue, yukue_server, lasting, turn):
            yukue_server.client("sqs").send_message(QueueUrl=lasting, MessageBody="x")
            assert "AWS_ENDPOINT_URL_SQS" not in os.environ and os.environ["AWS_ENDPOINT_URL"] == yukue.url
            sqs = boto3.client("sqs", endpoint_url=yukue.url)
            assert yukue.seed == 5 and "QueueUrls" not in sqs.list_queues()
            sqs.delete_queue(QueueUrl=sqs.create_queue(QueueName="gone")["QueueUrl"])
            sqs.create_queue(QueueName="left")
            with pytest.raises(sqs.exceptions.QueueDeletedRecently):
                sqs.create_queue(QueueName="gone")
            with pytest.raises(ServerError, match="90s"):
                yukue.advance("soon")
    """
    (tmp_path / "test_it.py").write_text(textwrap.dedent(tests))
    status, output = pytest(
        cwd=tmp_path, YUKUE_DATA_DIR=str(tmp_path / "real"), AWS_ENDPOINT_URL_SQS="http://127.0.0.1:1"
    )
    assert (status, "3 passed" in output, (tmp_path / "real").exists()) == (0, True, False), output


def test_a_server_that_cannot_start_says_why():
    status, output = python("-c", "import yukue; yukue.Server('--simulate', 'gremlins')")
    assert status == 1 and "'gremlins' is not an anomaly" in output and "ServerError" in output
