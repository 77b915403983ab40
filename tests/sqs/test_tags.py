import pytest
from sqs.helpers import INVALID_VALUE, Queue, numbered, refused

BAD_TAGS = {
    "empty key": {"": "value"},
    "long key": {"k" * 129: "value"},
    "long value": {"key": "v" * 257},
    "reserved prefix": {"aws:key": "value"},
    "symbol in the key": {"key!": "value"},
    "symbol in the value": {"key": "<value>"},
}


def tags_of(queue):
    return queue.call("list_queue_tags")["Tags"]


def test_tags_can_be_given_at_creation(sqs, unique):
    queue = Queue(sqs, sqs.create_queue(QueueName=unique(), tags={"team": "billing"})["QueueUrl"])
    assert tags_of(queue) == {"team": "billing"}


def test_creating_again_needs_the_same_tags_or_none(sqs, queue):
    queue.call("tag_queue", Tags={"team": "billing"})
    assert sqs.create_queue(QueueName=queue.name)["QueueUrl"] == queue.url
    assert sqs.create_queue(QueueName=queue.name, tags={"team": "billing"})["QueueUrl"] == queue.url
    with refused("QueueAlreadyExists"):
        sqs.create_queue(QueueName=queue.name, tags={"team": "search"})
    assert tags_of(queue) == {"team": "billing"}


def test_tagging_merges_and_overwrites_equal_keys(queue):
    queue.call("tag_queue", Tags={"kept": "1", "changed": "1"})
    queue.call("tag_queue", Tags={"changed": "2", "Changed": "3"})
    assert tags_of(queue) == {"kept": "1", "changed": "2", "Changed": "3"}


def test_untagging_ignores_unknown_keys(queue):
    queue.call("tag_queue", Tags={"kept": "1", "removed": "2"})
    queue.call("untag_queue", TagKeys=["removed", "unknown"])
    assert tags_of(queue) == {"kept": "1"}


def test_a_queue_without_tags_answers_without_a_map(queue):
    assert queue.call("list_queue_tags") == {}
    queue.call("tag_queue", Tags={"key": "value"})
    queue.call("untag_queue", TagKeys=["key"])
    assert queue.call("list_queue_tags") == {}


def test_fifty_tags_of_every_allowed_kind_are_stored(queue):
    tags = {"empty": "", "é" * 128: "é" * 256, "行方 _.:/=+-@": "行方 _.:/=+-@", **dict.fromkeys(numbered(47), "value")}
    queue.call("tag_queue", Tags=tags)
    assert tags_of(queue) == tags


@pytest.mark.parametrize("tags", BAD_TAGS.values(), ids=BAD_TAGS)
def test_a_bad_tag_is_refused_along_with_its_companions(queue, tags):
    with refused(INVALID_VALUE):
        queue.call("tag_queue", Tags={"good": "value", **tags})
    assert queue.call("list_queue_tags") == {}
