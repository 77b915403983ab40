"""A node that keeps its lease, but is cut off from the others or from a database, stands aside by itself."""

import contextlib

from cluster.cable import Cable
from commands.helpers import Yukue
from sqs.helpers import Queue, bodies

import postgres
from harness import eventually
from harness.nodes import overview, wait_until_spread


def health(node):
    return node.request("GET", "/health", service=None)[0]


def check_that_it_stands_aside_and_returns(cable, cut_off, others, tmp_path):
    queues = [Queue.create(others[0].client("sqs"), f"q{number}") for number in range(32)]

    def shares():
        return {it["zone"]: len(it["shards"]) for it in overview(others[0])["nodes"]}

    cable.is_whole.clear()
    eventually(lambda: health(cut_off) == 503 and shares().get("a") == 0, 60)
    eventually(
        lambda: sum(shares().values()) == overview(others[0])["shards"] and all(health(it) == 200 for it in others)
    )
    for queue in queues:
        queue.send(queue.name)
    assert [bodies(queue.receive()) for queue in queues] == [[queue.name] for queue in queues]
    assert "node_stands_aside" in Yukue(others[0], tmp_path).findings()
    cable.is_whole.set()
    eventually(lambda: health(cut_off) == 200 and shares().get("a"), 60)


def test_a_leader_that_no_other_node_reaches(group, database, new_node, tmp_path):
    port = postgres.free_port()
    with contextlib.closing(Cable([port])) as cable:
        first = new_node(group, group.url(database), "a", "--advertise", f"http://127.0.0.1:{cable.ports[0]}")
        first.port = port
        first.start()
        others = [new_node(group, group.url(database), zone).start() for zone in "bc"]
        check_that_it_stands_aside_and_returns(cable, first, others, tmp_path)


def test_a_leader_that_has_lost_only_a_second_database(group, database, new_node, tmp_path):
    second, ports = group.new_database(), [server.port for server in group.servers]
    with contextlib.closing(Cable(ports)) as cable:
        first = new_node(group, group.url(database), "a", "--store", group.url(second, cable.ports)).start()
        others = [new_node(group, group.url(database), zone, "--store", group.url(second)).start() for zone in "bc"]
        wait_until_spread([first, *others])
        check_that_it_stands_aside_and_returns(cable, first, others, tmp_path)
