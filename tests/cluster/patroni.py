"""PostgreSQL under real Patroni, with one etcd member in each zone. docs/cluster.md has the same settings."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import postgres
from harness import eventually

SHARED_SETTINGS = {
    "ttl": 20,
    "loop_wait": 2,
    "retry_timeout": 5,
    "synchronous_mode": "quorum",
    "synchronous_mode_strict": True,
    "postgresql": {"use_pg_rewind": True, "parameters": {"shared_buffers": "32MB"}},
}


def local(port):
    return f"127.0.0.1:{port}"


class Member(postgres.Server):
    """A zone's PostgreSQL server, its Patroni and its etcd."""

    def __init__(self, folder, password):
        super().__init__(folder, password)
        self.name, self.daemons = f"zone{folder.name}", []
        self.api_port, self.etcd_port, self.peer_port = (postgres.free_port() for _ in range(3))

    def launch(self, members):
        client, peer = (f"http://{local(port)}" for port in (self.etcd_port, self.peer_port))
        etcd = {
            "name": self.name,
            "data-dir": self.folder.with_suffix(".etcd"),
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": ",".join(f"{it.name}=http://{local(it.peer_port)}" for it in members),
        }
        login = {"username": postgres.USER, "password": self.password}
        settings = {
            "scope": "yukue",
            "name": self.name,
            "restapi": {"listen": local(self.api_port), "connect_address": local(self.api_port)},
            "etcd3": {"hosts": [local(it.etcd_port) for it in members]},
            "watchdog": {"mode": "off"},
            "bootstrap": {"dcs": SHARED_SETTINGS, "initdb": ["data-checksums", {"encoding": "UTF8"}]},
            "postgresql": {
                "listen": local(self.port),
                "connect_address": local(self.port),
                "data_dir": str(self.folder),
                "bin_dir": str(postgres.program("postgres").parent),
                "pgpass": str(self.folder.with_suffix(".pgpass")),
                "authentication": {"superuser": login, "replication": {**login, "username": "replicator"}},
                "parameters": {"unix_socket_directories": ""},
                "pg_hba": [f"host {name} all 127.0.0.1/32 scram-sha-256" for name in ("all", "replication")],
            },
        }
        file = self.folder.with_suffix(".yml")
        file.write_text(json.dumps(settings))
        commands = [["etcd", *(f"--{name}={value}" for name, value in etcd.items())], ["patroni", file]]
        with self.log.open("ab") as log:
            place = {"env": {"PATH": os.environ["PATH"]}, "cwd": self.folder.parent, "user": postgres.OWNER.pw_uid}
            self.daemons = [
                subprocess.Popen([shutil.which(name), *rest], stdout=log, stderr=log, **place)
                for name, *rest in commands
            ]

    def api(self, path, body=None):
        """Returns the answer, or None unless it is a success."""
        request = urllib.request.Request(f"http://{local(self.api_port)}{path}", body and json.dumps(body).encode())
        with contextlib.suppress(OSError), urllib.request.urlopen(request, timeout=60 if body else 3) as reply:
            return reply.read()
        return None

    def crash_postgresql(self):
        with contextlib.suppress(OSError):
            os.kill(int((self.folder / "postmaster.pid").read_text().split()[0]), signal.SIGQUIT)

    def crash(self):
        if self.daemons:
            for daemon in self.daemons:
                daemon.kill()
                daemon.wait()
            self.daemons = []
            self.crash_postgresql()


class Group:
    """It has what `Zones` needs of a `postgres.Group`. The nodes' role owns its database, and is no superuser."""

    def __init__(self, folder):
        self.password = os.urandom(16).hex()
        self.servers = [Member(folder / str(number), self.password) for number in range(3)]

    @property
    def primary(self):
        return eventually(lambda: next((it for it in self.servers if it.api("/primary")), None), 120)

    def wait_until_whole(self):
        def roles():
            members = json.loads(self.primary.api("/cluster") or "{}").get("members", [])
            return sorted(it["role"] for it in members if it["state"] in ("running", "streaming"))

        eventually(lambda: roles() == ["leader", "quorum_standby", "quorum_standby"], 180)

    def new_database(self):
        self.primary.sql(f"create role queues login password '{self.password}'")
        self.primary.sql("create database queues owner queues")
        return "queues"

    def url(self, database, ports):
        return f"postgres://queues@{','.join(map(local, ports))}/{database}"


@contextlib.contextmanager
def running():
    with tempfile.TemporaryDirectory(prefix="yukue-patroni-") as folder:
        os.chown(folder, postgres.OWNER.pw_uid, -1)
        group = Group(Path(folder))
        try:
            for member in group.servers:
                member.launch(group.servers)
            group.wait_until_whole()
            yield group
        finally:
            for member in group.servers:
                member.crash()
                print(*member.log.read_text().splitlines()[-15:], sep="\n")
            eventually(lambda: not list(Path(folder).glob("*/postmaster.pid")))
