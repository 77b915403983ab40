"""The fault test, where Patroni and not the test promotes a standby."""

import contextlib
import signal

import pytest
from cluster import patroni
from cluster.zones import Zones

pytestmark = pytest.mark.patroni


class PatroniZones(Zones):
    def mended(self):
        self.group.wait_until_whole()
        super().mended()

    def switch_over(self, _):
        old = self.group.primary
        assert old.api("/switchover", {"leader": old.name})
        assert self.group.primary is not old

    def crash_the_primarys_postgresql(self, _):
        self.group.primary.crash_postgresql()
        self.load.wait_until_served()

    def lose_the_primarys_zone(self, _):
        old = self.group.primary
        zone = self.group.servers.index(old)
        self.nodes[zone].stop(signal.SIGKILL)
        old.crash()
        assert self.group.primary is not old
        self.without(zone)
        self.load.wait_until_served()
        old.launch(self.group.servers)
        self.nodes[zone].start()


@pytest.mark.timeout(0)
def test_no_failover_breaks_a_promise(request, new_node, tmp_path):
    seed, rounds = (request.config.getoption(name) for name in ("--fault-seed", "--fault-rounds"))
    with patroni.running() as group, contextlib.closing(PatroniZones(group, new_node, seed)) as zones:
        faults = [zones.switch_over, zones.crash_the_primarys_postgresql, zones.lose_the_primarys_zone]
        zones.go_through([*faults, *zones.faults_of_nodes], rounds, tmp_path)
        assert not any("lost commits" in node.output for node in zones.nodes)
