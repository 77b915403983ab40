"""Measures a cluster: its rate beside a plain SKIP LOCKED table's on the same PostgreSQL, and more.

    python3 benchmarks/cluster.py [rates] [takeovers] [snapshot] [--minutes N]

PostgreSQL, the nodes and the load share all cores. Build with `cargo build --release` first.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import re
import signal
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
import postgres
from harness import BINARY, KEY, finish, show

SECONDS, ROUNDS = 5, 5
TABLES_CLIENTS, CONNECTIONS = (4, 8, 24), 512
TABLE = """
create table jobs (id bigserial primary key, visible_at timestamptz default now(), tries int default 0, body text);
create index on jobs (visible_at)
"""
# This script sends, receives and deletes ten messages, in the three commits that a queue needs.
LIFE = r"""
insert into jobs (body) values (:b0), (:b1), (:b2), (:b3), (:b4), (:b5), (:b6), (:b7), (:b8), (:b9);
with taken as (
  update jobs set visible_at = now() + interval '30 seconds', tries = tries + 1
  where id = any(array(
    select id from jobs where visible_at <= now() order by visible_at limit 10 for update skip locked
  ))
  returning id, body
) select coalesce(array_agg(id), '{}') as ids, string_agg(body, '') as bodies from taken \gset
delete from jobs where id = any(:ids::bigint[]);
"""

Node = tuple[subprocess.Popen[str], int]


class Rate(NamedTuple):
    per_second: float
    database_micros: float


@contextlib.contextmanager
def fresh_database(group: postgres.Group) -> Iterator[str]:
    """Makes a database that leaves no vacuum or checkpoint for the next run to pay for."""
    name = group.new_database()
    yield name
    group.primary.sql(f"drop database {name} with (force)")
    group.primary.sql("checkpoint")


@contextlib.contextmanager
def nodes(group: postgres.Group, count: int, *flags: str) -> Iterator[list[Node]]:
    with contextlib.ExitStack() as stack:
        store, started = group.url(stack.enter_context(fresh_database(group))), []
        for _node in range(count):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            process = subprocess.Popen(
                [BINARY, "serve", "--listen", "127.0.0.1:0", "--data-dir", folder, "--store", store, *flags],
                env={"PATH": os.environ["PATH"], "PGPASSWORD": group.password, **KEY},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout
            started.append((process, int(process.stdout.readline().rpartition(":")[2])))
        yield started


def database_cpu_seconds(group: postgres.Group) -> float:
    """Returns the CPU time of the primary's processes, including those that have ended."""
    assert group.primary.process
    ticks = 0
    for each in [group.primary.process.pid, *group.primary.children()]:
        with contextlib.suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{each}/stat").read_text().split()[13:17]))
    return ticks / os.sysconf("SC_CLK_TCK")


def our_rate(group: postgres.Group, count: int) -> Rate:
    """Each node gets an equal part of the load and a queue of its own, wherever that lies."""
    with nodes(group, count, "--copies", "2" if group.standbys else "1") as started:
        command = [BINARY, "bench", "--json", "--seconds", str(SECONDS), "--connections", str(CONNECTIONS // count)]
        before = database_cpu_seconds(group)
        loads = [
            subprocess.Popen([*command, "--endpoint-url", f"http://127.0.0.1:{port}"], env=KEY, stdout=subprocess.PIPE)
            for _, port in started
        ]
        reports = [finish(load) for load in loads]
        used = database_cpu_seconds(group) - before
    return Rate(sum(it["messages_per_second"] for it in reports), 1e6 * used / sum(it["sent"] for it in reports))


def tables_rate(group: postgres.Group, clients: int) -> Rate:
    script = group.folder / "life.sql"
    script.write_text(LIFE)
    bodies = [f"--define=b{n}={''.join(random.choices(string.ascii_letters, k=1024))}" for n in range(10)]
    flags = ("--no-vacuum", "--protocol", "prepared", "--client", clients, "--time", SECONDS, *bodies)
    with fresh_database(group) as database:
        group.primary.sql(TABLE, database)
        before = database_cpu_seconds(group)
        report = group.primary.run("pgbench", *flags, "--file", script, database)
        rate = 10 * float(re.findall(r"tps = ([\d.]+)", report)[0])
        return Rate(rate, 1e6 * (database_cpu_seconds(group) - before) / (rate * SECONDS))


def rates(where: str, standbys: int) -> None:
    """Measures both in turns. The table's best setting varies with the disk, so its best of three counts each time."""
    with postgres.running(standbys) as group:
        rounds = [
            (max(tables_rate(group, clients) for clients in TABLES_CLIENTS), our_rate(group, 1), our_rate(group, 3))
            for _ in range(ROUNDS)
        ]
    for n, what in enumerate(["the table", "one node", "three nodes"]):
        rate, micros = (statistics.median(figures) for figures in zip(*(it[n] for it in rounds)))
        least, *_, most = ratios = sorted(it[n].per_second / it[0].per_second for it in rounds)
        times = f"{statistics.median(ratios):.1f} times the table's ({least:.1f} to {most:.1f})"
        show(f"{where}: {what}", f"{rate:,.0f} messages/s, {times}, {micros:.0f} µs of the primary's CPU each")


def succeeds(port: int, operation: str, **members: str) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/", json.dumps(members), {"X-Amz-Target": f"AmazonSQS.{operation}"})
        return connection.getresponse().status == 200


def takeover(group: postgres.Group, how: signal.Signals) -> float:
    """Times from the signal to the leader until each of 64 queues has taken a send."""
    with nodes(group, 3, "--dev") as [(victim, _), (_, port), _], ThreadPoolExecutor(64) as pool:
        queues = [f"q{number}" for number in range(64)]
        assert all(succeeds(port, "CreateQueue", QueueName=queue) for queue in queues)

        def send(queue: str) -> None:
            while not succeeds(port, "SendMessage", QueueUrl=queue, MessageBody="x"):
                time.sleep(0.05)

        began = time.monotonic()
        victim.send_signal(how)
        time.sleep(0.01)
        list(pool.map(send, queues))
        return time.monotonic() - began


def takeovers() -> None:
    with postgres.running(standbys=2) as group:
        for how in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM):
            show(
                f"All shards serve again after {how.name}, worst of {ROUNDS}",
                f"{max(takeover(group, how) for _ in range(ROUNDS)):.1f} s",
            )


def held_snapshot(minutes: int) -> None:
    """Sets each minute's rate against that before the snapshot. Bodies are small, since the disk must hold all."""
    # Few connections make many small commits, which suffer most.
    with postgres.running() as group, nodes(group, 1, "--copies", "1") as [(_, port)]:

        def rate(seconds: int) -> float:
            flags = [
                "--seconds",
                str(seconds),
                "--connections",
                "8",
                "--endpoint-url",
                f"http://127.0.0.1:{port}",
            ]
            load = subprocess.Popen(
                [BINARY, "bench", "--json", "--queue", "q", "--body-bytes", "100", *flags],
                env=KEY,
                stdout=subprocess.PIPE,
            )
            return float(finish(load)["messages_per_second"])

        usual, database = rate(30), group.primary.sql("select datname from pg_database where datname like 'yukue%'")
        hold = f"begin isolation level repeatable read; select from yukue.stamp; select pg_sleep({60 * minutes + 10})"
        with group.primary.spawn("psql", "--command", hold, database) as holder:
            for minute in range(1, minutes + 1):
                show(f"Minute {minute} of a held snapshot", f"{rate(60) / usual:.2f} of {usual:,.0f} messages/s")
            holder.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[[], "rates", "takeovers", "snapshot"], help="default: all")
    parser.add_argument("--minutes", type=int, default=5, help="how long the snapshot is held")
    options = parser.parse_args()
    parts = options.parts or ["rates", "takeovers", "snapshot"]
    if "rates" in parts:
        rates("One PostgreSQL", 0)
        rates("With two standbys", 2)
    if "takeovers" in parts:
        takeovers()
    if "snapshot" in parts:
        held_snapshot(options.minutes)
