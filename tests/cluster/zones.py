"""Three zones, each with a node and a PostgreSQL server, and the faults that can befall them."""

import random
import signal
import time

from cluster.cable import Cable
from cluster.load import Load
from cluster.pipeline import Pipeline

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

    def close(self):
        for cable in self.cables:
            cable.close()

    @property
    def faults_of_nodes(self):
        return [self.kill_a_node, self.freeze_a_node, self.cut_a_node_off, self.restart_a_node]

    def go_through(self, faults, rounds, folder):
        """Causes each fault once a round, under load, and checks that no promise is broken."""
        with self.load.running() as load, Pipeline(load, folder).running() as pipeline:
            for _ in range(rounds):
                for fault in self.random.sample(faults, len(faults)):
                    print(f"{fault.__name__}, after {len(load.history.acknowledged)} acknowledged sends")
                    fault(self.random.randrange(3))
                    self.mended()
        assert load.history.violations() == []
        assert load.refusals == []
        assert any(it.queue == "dead" and not it.body.startswith("dead") for it in load.history.deliveries)
        assert pipeline.published and pipeline.violations() == []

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
