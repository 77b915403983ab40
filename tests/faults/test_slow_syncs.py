"""Calls wait only for the syncs that they need."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqs.helpers import Queue, bodies

from harness import eventually

pytestmark = pytest.mark.one_machine("about the data directory")


def test_messages_flow_while_new_queues_wait_for_the_catalogue(faulty):
    sqs = faulty.client("sqs")
    # So many names fall into every shard.
    old = [Queue.create(sqs, f"old-{number}") for number in range(12)]
    (faulty.faults / "stop").touch()
    with ThreadPoolExecutor(8) as pool:
        creations = [pool.submit(Queue.create, sqs, f"new-{number}") for number in range(8)]
        try:
            eventually((faulty.faults / "stopped").exists)
            for queue in old:
                queue.send("through")
                assert bodies(queue.drain()) == ["through"]
            assert not any(creation.done() for creation in creations)
        finally:
            (faulty.faults / "stop").unlink()
    assert len(sqs.list_queues(QueueNamePrefix="new")["QueueUrls"]) == 8


def test_the_keys_of_one_deletion_share_their_syncs(faulty):
    s3, keys, syncs = faulty.client("s3"), [str(number) for number in range(100)], faulty.faults / "syncs"
    s3.create_bucket(Bucket="photos")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: s3.put_object(Bucket="photos", Key=key, Body=key), keys))
    assert [s3.get_object(Bucket="photos", Key=key)["Body"].read().decode() for key in keys] == keys
    before = syncs.stat().st_size
    reply = s3.delete_objects(Bucket="photos", Delete={"Objects": [{"Key": key} for key in keys]})
    # One by one, each key takes four.
    assert 0 < syncs.stat().st_size - before < 2 * len(keys)
    assert [it["Key"] for it in reply["Deleted"]] == keys
    faulty.crash_and_restart()
    assert s3.list_objects_v2(Bucket="photos")["KeyCount"] == 0
