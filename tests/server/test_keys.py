"""The root key, `yukue env`, and what `--dev` does without them."""

import json
import stat

import botocore
import pytest
from server.helpers import FUNCTIONS, ROOT_KEY, env, error_output, generated_key, logs_headers, printed, run, serve
from sqs.helpers import Queue, bodies, refused

from harness import BINARY, KEY_ID, SECRET, files_in
from harness.functions import Cloud

any_key_or_none = pytest.mark.parametrize(
    "options",
    [{"key": ("anything", "at all")}, {"key": (KEY_ID, "wrong")}, {"signature_version": botocore.UNSIGNED}],
    ids=["unknown key", "wrong secret", "no key"],
)


@pytest.fixture
def keyless(start_server):
    """A closed server that was given no key."""
    return start_server(environment={})


def test_a_generated_key_opens_its_own_server_and_no_other(keyless, start_server):
    key = generated_key(keyless)
    keyless.client("sqs", key=key).list_queues()
    with refused("InvalidClientTokenId", status=403):
        start_server(environment={}).client("sqs", key=key).list_queues()


def test_a_generated_secret_is_in_one_owner_only_file_and_never_in_the_output(keyless):
    key_id, secret = generated_key(keyless)
    keyless.client("sqs", key=(key_id, secret)).create_queue(QueueName="q")
    with refused("SignatureDoesNotMatch", status=403):
        keyless.client("sqs", key=(key_id, "wrong")).list_queues()
    keyless.stop()

    [file] = [path for path in files_in(keyless.data_dir) if secret.encode() in path.read_bytes()]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert key_id not in keyless.output and secret not in keyless.output


def test_a_generated_key_outlasts_a_crash(keyless):
    key = generated_key(keyless)
    keyless.crash_and_restart()
    assert generated_key(keyless) == key
    keyless.client("sqs", key=key).list_queues()


def test_a_damaged_key_file_is_not_replaced(keyless):
    keyless.stop()
    file = keyless.data_dir / "root-key.json"
    file.write_text("{")
    assert "root key" in error_output(serve(keyless.data_dir))
    assert file.read_text() == "{"


def test_a_given_key_replaces_the_generated_one_and_is_not_stored(keyless):
    old = generated_key(keyless)
    keyless.stop()
    keyless.environment.update(ROOT_KEY)
    keyless.start().client("sqs").list_queues()
    with refused("InvalidClientTokenId", status=403):
        keyless.client("sqs", key=old).list_queues()
    assert SECRET not in keyless.output
    assert not any(SECRET.encode() in path.read_bytes() for path in files_in(keyless.data_dir))
    assert "YUKUE_ACCESS_KEY_ID" in error_output(env(keyless))


@pytest.mark.parametrize("variable", ROOT_KEY)
def test_half_a_key_is_refused(tmp_path, variable):
    assert "set both" in error_output(serve(tmp_path, **{variable: "half"}))


def test_the_lines_of_env_give_the_aws_cli_its_key_and_region(keyless):
    # Version 1 of the CLI ignores AWS_ENDPOINT_URL for `aws sqs`, and would go to AWS without the flag.
    create = 'aws --endpoint-url "${AWS_ENDPOINT_URL:?}" sqs create-queue --queue-name hello'
    result = run("sh", "-ec", printed(env(keyless)) + create, AWS_SESSION_TOKEN="left over")
    assert json.loads(printed(result)) == {"QueueUrl": f"{keyless.leader.url}/000000000000/hello"}


def test_env_gives_the_same_variables_as_shell_lines_and_as_json(start_server):
    key = {**ROOT_KEY, "YUKUE_SECRET_ACCESS_KEY": 'it\'s a "$ecret" \\ too'}
    server = start_server("--region", "eu-north-1", environment=key)
    expected = {
        "AWS_ENDPOINT_URL": server.leader.url,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": key["YUKUE_SECRET_ACCESS_KEY"],
        "AWS_REGION": "eu-north-1",
        "AWS_DEFAULT_REGION": "eu-north-1",
    }
    assert json.loads(printed(env(server, "--json", **key))) == expected
    exported = printed(run("sh", "-ec", printed(env(server, **key)) + "env")).splitlines()
    assert {f"{name}={value}" for name, value in expected.items()} <= set(exported)


def test_env_says_what_to_do_where_no_server_has_run(tmp_path):
    assert "Run `yukue serve` first" in error_output(run(BINARY, "env", YUKUE_DATA_DIR=str(tmp_path)))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("GET", FUNCTIONS, {}),
        ("POST", "/", logs_headers("DescribeLogGroups")),
        ("GET", "/?Action=GetCallerIdentity&Version=2011-06-15", {}),
        ("GET", "/health/?Action=ListQueues", {}),
        ("POST", "/health?Action=ListQueues", {}),
    ],
)
def test_a_closed_server_serves_no_service_without_a_key(server, method, path, headers):
    assert server.request(method, path, headers=headers, service=None)[0] == 403


@any_key_or_none
def test_dev_serves_the_same_queues_to_any_key_or_none(dev, unique, options):
    queue = Queue.create(dev.client("sqs", **options), unique())
    queue.send("hello")
    assert bodies(Queue(dev.client("sqs"), queue.url).receive()) == ["hello"]


@any_key_or_none
def test_dev_on_loopback_runs_functions_for_any_key_or_none(dev, tmp_path, unique, options):
    cloud = Cloud(dev, tmp_path, unique)
    cloud.lambdas, cloud.logs = dev.client("lambda", **options), dev.client("logs", **options)
    function = cloud.function()
    assert function.result({"a": 1}) == {"a": 1}
    function.logged()
    cloud.clean_up()
