"""Three zones, each with a node and a PostgreSQL server, under load while things break."""

import time
from dataclasses import replace

import pytest
from cluster.history import Delivery, History
from cluster.zones import Zones

import postgres
from harness.nodes import wait_until_spread


@pytest.fixture
def zones(request, new_node):
    with postgres.running(standbys=2, shared_buffers="32MB") as group:
        made = Zones(group, new_node, request.config.getoption("--fault-seed"))
        yield made
        made.close()


@pytest.mark.timeout(0)
def test_no_fault_breaks_a_promise(request, zones, tmp_path):
    of_postgresql = [zones.stop_the_standbys, zones.lose_the_primarys_zone, zones.silence_the_primarys_zone]
    zones.go_through([*zones.faults_of_nodes, *of_postgresql], request.config.getoption("--fault-rounds"), tmp_path)


@pytest.mark.timeout(600)
def test_without_fencing_the_checker_finds_a_broken_promise(zones):
    fenced = zones.group.primary.sql("select pg_get_functiondef('yukue.commit'::regproc)", zones.database)
    unfenced = fenced.replace(" and epoch = _epoch and sequence = _sequence", "")
    assert unfenced != fenced
    zones.group.primary.sql(unfenced, zones.database)

    load, history = zones.load, zones.load.history

    def violations_after_a_cut(zone):
        """The late commit may bring deleted messages back, or spoil a shard, and so lose those that wait in it."""
        zones.cables[zone].is_whole.clear()
        zones.without(zone)
        load.is_resting = True
        time.sleep(1)
        # A spoiled shard loses only what waits in it.
        load.wait_until_served()
        zones.cables[zone].is_whole.set()
        wait_until_spread(zones.nodes)
        # The harm shows only once its shard is loaded again, which must be while those messages still wait.
        for node in zones.nodes:
            node.stop()
            node.start()
        wait_until_spread(zones.nodes)
        load.nodes, load.is_resting, owed = list(zones.nodes), False, dict(history.acknowledged)
        deadline = time.monotonic() + 30
        while set(owed) - {it.body for it in list(history.deliveries)} and time.monotonic() < deadline:
            time.sleep(0.5)
        return replace(history, acknowledged=owed, deliveries=list(history.deliveries)).violations()

    # Only some cuts hold back a commit that does harm.
    with load.running(drain=False):
        found = next(filter(None, (violations_after_a_cut(turn % 3) for turn in range(36))), [])
    print(*found[:5], sep="\n")
    assert found


def delivery(body="g 0", queue="q", count=1, at=0, **more):
    return Delivery(body, more.pop("id", body), queue, count, at, at + 0.1, **more)


DELETED = {"delete_began": 0.2, "delete_ended": 0.3}


@pytest.mark.parametrize(
    ("verdict", "deliveries"),
    [
        (None, [delivery(), delivery(count=2, at=5)]),
        (None, [delivery(queue="q.fifo", **DELETED), delivery("g 1", "q.fifo", at=1)]),
        ("lost", []),
        ("never sent", [delivery(), delivery("other")]),
        ("duplicated", [delivery(), delivery(id="other", count=2, at=5)]),
        ("held by two consumers", [delivery(), delivery(count=2, at=1)]),
        ("held by two consumers", [delivery(), delivery(at=5)]),
        ("delete undone", [delivery(**DELETED), delivery(count=2, at=5)]),
        ("out of order", [delivery(queue="q.fifo"), delivery("g 1", "q.fifo", at=1)]),
    ],
)
def test_the_checker_names_each_kind_of_violation(verdict, deliveries):
    found = History({"g 0": (0, 0)}, {"g 0", "g 1"}, deliveries).violations()
    assert [it.partition(":")[0] for it in found] == ([verdict] if verdict else [])
