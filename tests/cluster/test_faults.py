"""Three zones, each with a node and a PostgreSQL server, under load while things break."""

import random
import signal
import time
from dataclasses import replace

import pytest
from cluster.cable import Cable
from cluster.history import Delivery, History
from cluster.load import Load

import postgres
from harness import eventually
from harness.nodes import overview, wait_until_spread


class Zones:
    """Each fault waits until the rest of the cluster serves every queue, if it can, and then mends what it broke."""

    def __init__(self, group, new_node, seed):
        self.group, self.database, self.random = group, group.new_database(), random.Random(seed)
        self.cables = [Cable([server.port for server in group.servers]) for _ in "abc"]
        urls = [group.url(self.database, cable.ports) for cable in self.cables]
        self.nodes = [new_node(group, url, zone, "--dev") for url, zone in zip(urls, "abc")]
        for node in self.nodes:
            node.port = postgres.free_port()
            node.launch()
        wait_until_spread([node.wait_until_ready() for node in self.nodes])
        self.load = Load(list(self.nodes), seed)

    def without(self, zone):
        """Like a load balancer, the clients leave a node out once the others have taken over."""
        rest = [node for node in self.nodes if node is not self.nodes[zone]]
        eventually(lambda: len(overview(rest[0])["nodes"]) == 2, seconds=60)
        self.load.nodes = rest
        wait_until_spread(rest)

    def mended(self):
        self.load.nodes = list(self.nodes)
        wait_until_spread(self.nodes)
        self.load.wait_until_served()

    def kill_a_node(self, zone):
        self.nodes[zone].stop(signal.SIGKILL)
        self.without(zone)
        self.load.wait_until_served()
        self.nodes[zone].start()

    def freeze_a_node(self, zone):
        self.nodes[zone].process.send_signal(signal.SIGSTOP)
        self.without(zone)
        time.sleep(1)
        self.nodes[zone].process.send_signal(signal.SIGCONT)

    def cut_a_node_off(self, zone):
        self.cables[zone].is_whole.clear()
        self.without(zone)
        time.sleep(1)
        self.cables[zone].is_whole.set()

    def restart_a_node(self, zone):
        assert self.nodes[zone].stop() == 0
        self.load.wait_until_served()
        self.nodes[zone].start()

    def stop_the_standbys(self, _):
        first, second = self.random.sample(self.group.standbys, 2)
        first.crash()
        self.load.wait_until_served()
        second.crash()
        since = time.monotonic()
        # A wait that is cancelled reports success, though no standby has the commit.
        for _ in range(4):
            time.sleep(1)
            self.group.primary.sql("select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'")
        assert [body for body, (began, _) in list(self.load.history.acknowledged.items()) if began > since] == []
        first.start()
        second.start()

    def lose_the_primarys_zone(self, _, how=signal.SIGKILL):
        old = self.group.primary
        zone = self.group.servers.index(old)
        self.nodes[zone].process.send_signal(how)
        old.crash() if how == signal.SIGKILL else old.signal_all(how)
        self.group.promote()
        self.without(zone)
        self.nodes[zone].stop(signal.SIGKILL)
        self.load.wait_until_served()
        old.crash()
        self.group.make_standby(old)
        self.nodes[zone].start()

    def silence_the_primarys_zone(self, zone):
        """No connection is reset, as when a zone's network fails."""
        self.lose_the_primarys_zone(zone, signal.SIGSTOP)


@pytest.fixture
def zones(request, new_node):
    with postgres.running(standbys=2, shared_buffers="32MB") as group:
        made = Zones(group, new_node, request.config.getoption("--fault-seed"))
        yield made
        for cable in made.cables:
            cable.close()


@pytest.mark.timeout(0)
def test_no_fault_breaks_a_promise(request, zones):
    of_nodes = [zones.kill_a_node, zones.freeze_a_node, zones.cut_a_node_off, zones.restart_a_node]
    faults = [*of_nodes, zones.stop_the_standbys, zones.lose_the_primarys_zone, zones.silence_the_primarys_zone]
    with zones.load.running() as load:
        for _ in range(request.config.getoption("--fault-rounds")):
            for fault in zones.random.sample(faults, len(faults)):
                print(f"{fault.__name__}, after {len(load.history.acknowledged)} acknowledged sends")
                fault(zones.random.randrange(3))
                zones.mended()

    assert load.history.violations() == []
    assert load.refusals == []
    assert any(it.queue == "dead" and not it.body.startswith("dead") for it in load.history.deliveries)


@pytest.mark.timeout(300)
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
        zones.cables[zone].is_whole.set()
        wait_until_spread(zones.nodes)
        load.nodes, load.is_resting, owed = list(zones.nodes), False, dict(history.acknowledged)
        deadline = time.monotonic() + 30
        while set(owed) - {it.body for it in list(history.deliveries)} and time.monotonic() < deadline:
            time.sleep(0.5)
        return replace(history, acknowledged=owed, deliveries=list(history.deliveries)).violations()

    with load.running(drain=False):
        found = next(filter(None, (violations_after_a_cut(turn % 3) for turn in range(12))), [])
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
