import pytest
from sqs.helpers import bodies, numbered, refused_value


def tenants(messages):
    return [message["Attributes"].get("MessageGroupId") for message in messages]


def test_a_standard_queue_keeps_a_group_id_and_adds_nothing_of_fifo(queue):
    assert "SequenceNumber" not in queue.send(group="tenant")
    attributes = queue.receive_one()["Attributes"]
    assert attributes["MessageGroupId"] == "tenant"
    assert not {"SequenceNumber", "MessageDeduplicationId"} & set(attributes)


def test_a_tenant_is_neither_locked_nor_deduplicated(queue):
    queue.fill(["same"] * 3, group="tenant")
    assert [queue.receive_one()["Body"] for _ in range(3)] == ["same"] * 3


@pytest.mark.parametrize("group", ["", "x" * 129, "a b"], ids=["empty", "long", "space"])
def test_a_bad_group_id_is_refused(queue, group):
    reason = "MessageGroupId can only include alphanumeric and punctuation characters. 1 to 128 in length."
    with refused_value("MessageGroupId", group, reason):
        queue.send(group=group)


def test_a_quiet_tenant_is_not_stuck_behind_a_backlog(queue):
    queue.fill(numbered(50), group="noisy")
    queue.send(group="quiet")
    assert "quiet" in tenants(queue.receive(2))


def test_a_message_without_a_group_is_not_stuck_behind_a_busy_tenant(queue):
    queue.fill(numbered(50), group="noisy")
    queue.receive()
    queue.send("on its own")
    assert bodies(queue.receive(1)) == ["on its own"]


def test_tenants_take_turns_one_message_at_a_time(queue):
    for tenant in "abc":
        queue.fill(numbered(4), tenant)
    order = tenants(queue.receive(9))
    assert [sorted(order[start : start + 3]) for start in (0, 3, 6)] == [["a", "b", "c"]] * 3


def test_tenants_take_turns_when_each_message_is_deleted_before_the_next(queue):
    for tenant in "ab":
        queue.fill(numbered(4), tenant)
    served = []
    for _ in range(4):
        served.append(queue.receive_one())
        queue.delete(served[-1])
    assert "".join(tenants(served)) in ("abab", "baba")


def test_the_tenant_with_the_fewest_messages_in_flight_goes_first(queue):
    queue.fill(numbered(10), group="busy")
    queue.receive(3)
    queue.fill(numbered(10), group="idle")
    assert tenants(queue.receive(3)) == ["idle"] * 3


def test_a_tenant_regains_its_place_when_its_messages_are_deleted(queue):
    queue.fill(numbered(10), group="a")
    held = queue.receive(5)
    queue.fill(numbered(10), group="b")
    queue.receive(3)
    for message in held:
        queue.delete(message)
    assert tenants(queue.receive(3)) == ["a"] * 3


def test_a_noisy_tenant_is_served_in_full_when_nobody_else_waits(queue):
    queue.fill(numbered(50), group="noisy")
    assert [body for _ in range(5) for body in bodies(queue.receive())] == numbered(50)


@pytest.mark.parametrize("tenant", ["quiet", None])
def test_a_tenant_with_a_slow_message_in_flight_is_not_starved_by_a_backlog(queue, tenant):
    queue.send("slow", tenant)
    queue.receive_one()
    queue.fill(numbered(50), "noisy")
    queue.send("next", tenant)
    served = []
    for _ in range(4):
        served.append(queue.receive_one())
        queue.delete(served[-1])
    assert "next" in bodies(served)
