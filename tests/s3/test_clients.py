"""AWS's own programs work unchanged."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from s3.helpers import MEBIBYTE, Bucket, digest, noise
from sqs.helpers import EMPTY, Queue


@pytest.fixture
def run(server):
    def printed(*command):
        done = subprocess.run(command, env=server.client_environment(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return printed


@pytest.fixture
def aws_s3(server, run):
    return lambda *arguments: run("aws", "--endpoint-url", server.url, "s3", *arguments)


def test_the_extended_client_sends_receives_and_deletes_20_mebibytes(server, bucket, run, tmp_path):
    queue, file = Queue.create(server.client("sqs"), bucket.name), tmp_path / "body"
    file.write_text(noise(10 * MEBIBYTE).hex())
    seen = run(sys.executable, Path(__file__).with_name("extended_client.py"), queue.url, bucket.name, file)
    assert json.loads(seen) == {"stored": [20 * MEBIBYTE], "is_same": True}
    assert (queue.counts(), bucket.keys()) == (EMPTY, [])


def test_the_cli_copies_a_large_file_up_and_down_in_parts(bucket, aws_s3, tmp_path):
    body, url = noise(17 * MEBIBYTE), f"s3://{bucket.name}/large.bin"
    (tmp_path / "up").write_bytes(body)
    aws_s3("cp", tmp_path / "up", url)
    assert bucket.head("large.bin")["ETag"].endswith('-3"')
    aws_s3("cp", url, tmp_path / "down")
    assert digest((tmp_path / "down").read_bytes()) == digest(body)


def test_the_cli_syncs_and_moves_between_buckets(bucket, aws_s3, server, unique):
    other, body = Bucket(server, unique()), noise(9 * MEBIBYTE)
    bucket.put("a b+c")
    bucket.put("large", body)
    aws_s3("sync", f"s3://{bucket.name}", f"s3://{other.name}")
    aws_s3("mv", f"s3://{other.name}/a b+c", f"s3://{bucket.name}/moved")
    assert (bucket.read("moved"), other.keys(), digest(other.read("large"))) == (b"hello", ["large"], digest(body))


def test_the_cli_syncs_lists_and_removes_a_tree(bucket, aws_s3, tmp_path):
    names, url, up, down = ["a b+c.txt", "sub/行方"], f"s3://{bucket.name}", tmp_path / "up", tmp_path / "down"
    (up / "sub").mkdir(parents=True)
    for name in names:
        (up / name).write_bytes(name.encode())
    bucket.put("stale")
    aws_s3("sync", "--delete", up, url)
    assert (bucket.keys(), aws_s3("sync", up, url)) == (names, "")
    folder, file = aws_s3("ls", url).splitlines()
    assert (folder.split(), file.split(maxsplit=3)[2:]) == (["PRE", "sub/"], ["9", "a b+c.txt"])
    aws_s3("sync", url, down)
    assert [(down / name).read_bytes().decode() for name in names] == names
    aws_s3("rm", "--recursive", url)
    assert bucket.keys() == []
