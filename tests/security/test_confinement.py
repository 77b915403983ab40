"""What a function can reach. Whatever it is refused here, the test has made: a server, a file or a socket."""

import contextlib
import itertools
import json
import os
import re
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from security.helpers import HAS_USER_NAMESPACES, LANDLOCK, WITHOUT_NAMESPACES, Certificate, are_waiting

from harness import SECRET, Server, files_in
from harness.functions import Cloud, Executable, all_end, is_running

# Each entry says where the server's data is, and how the server is run.
HOSTS = {
    "namespaces": ("/var/tmp", ()),
    "namespaces, data in tmp": ("/tmp", ()),
    "landlock alone": ("/var/tmp", WITHOUT_NAMESPACES),
    "landlock alone, data in tmp": ("/tmp", WITHOUT_NAMESPACES),
}
pytestmark = pytest.mark.skipif(not HAS_USER_NAMESPACES, reason="this host has no user namespaces")

# This handler reports for each statement in the event whether it worked.
PYTHON = """
import os, socket, subprocess, tempfile

def works(statement):
    try:
        exec(statement)
    except OSError:
        return False
    return True

def handler(event, context):
    return [works(statement) for statement in event]
"""
# These two handlers report for each path in the event whether it can be opened.
NODE = """
const opens = (path) => { try { return require("fs").openSync(path) > 0; } catch { return false; } };
exports.handler = async (paths) => paths.map(opens);
"""
CUSTOM = f"""#!{sys.executable}
import http.client, json, os, subprocess

api = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
while True:
    api.request("GET", "/2018-06-01/runtime/invocation/next")
    call = api.getresponse()
    opens = [subprocess.call(["sh", "-c", ': < "$0"', path]) == 0 for path in json.load(call)]
    id = call.getheader("Lambda-Runtime-Aws-Request-Id")
    api.request("POST", f"/2018-06-01/runtime/invocation/{{id}}/response", json.dumps(opens))
    api.getresponse().read()
"""
# This library reports, as it is loaded, whether it could open a file.
PRELOAD = r"""
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void look(void) {
    fprintf(stderr, "preloaded: %s\n", open(getenv("DECOY"), O_RDONLY) < 0 ? "refused" : "opened");
}
"""


@pytest.fixture(scope="module", params=HOSTS)
def host(request, outside):
    """A server whose data and TLS key are inside a folder that functions may write."""
    parent, through = HOSTS[request.param]
    with tempfile.TemporaryDirectory(dir=parent) as home:
        home, private, readable = Path(home), *(Path(tempfile.mkdtemp(dir=outside)) for _ in range(2))
        (writable := home / "shared files").mkdir()
        for folder in (private, readable, writable):
            (folder / "decoy").write_text("decoy")
        authority = Certificate(private)
        tls = Certificate(home, authority)
        flags = ("--function-read", f"{readable}:{sys.prefix}:{sys.base_prefix}", "--function-write", home)
        server = Server(home, *flags, *tls.flags, authority=authority.chain, through=through).start()
        try:
            cloud = Cloud(server, private, lambda prefix: f"{prefix}-{os.urandom(4).hex()}")
            probe = cloud.deploy({"app.py": PYTHON})
            yield SimpleNamespace(
                server=server,
                cloud=cloud,
                pid=server.process.pid,
                has_namespaces=not through,
                private=private,
                readable=readable,
                writable=writable,
                tls=tls,
                allowed=lambda *statements: [it for it, works in zip(statements, probe.result(statements)) if works],
            )
        finally:
            assert server.stop() == 0


def assert_allowed(host, *statements):
    assert host.allowed(*statements) == list(statements)


def secrets_of(host):
    data_dir = host.server.data_dir
    files = [path for path in files_in(data_dir) if not path.is_relative_to(data_dir / "yukue-work")]
    descriptors = [it for it in Path(f"/proc/{host.pid}/fd").iterdir() if Path(os.path.realpath(it)) in files]
    assert files and descriptors
    process = [f"/proc/{host.pid}/{name}" for name in ("environ", "mem", "maps", f"root{files[0]}")]
    return [str(path) for path in (*files, *descriptors, *process, host.tls.key, host.private / "decoy")]


@pytest.mark.parametrize("language", ["python", "node", "custom"])
def test_a_function_opens_what_it_was_given_and_nothing_of_the_servers(host, language):
    opener = "def handler(paths, _):\n    return [works(f'open({path!r})') for path in paths]"
    files, runtime = {
        "python": ({"app.py": PYTHON + opener}, {}),
        "node": ({"app.js": NODE}, {"Runtime": "nodejs22.x"}),
        "custom": ({"bootstrap": Executable(CUSTOM)}, {"Runtime": "provided.al2023"}),
    }[language]
    given = [*files, str(host.readable / "decoy"), str(host.writable / "decoy"), "/proc/self/environ"]
    paths = given + secrets_of(host)
    opens = host.cloud.deploy(files, **runtime).result(paths)
    assert [path for path, opened in zip(paths, opens) if opened] == given


def test_a_function_cannot_change_the_servers_files_or_reach_them_by_a_link(host):
    data, key = host.server.data_dir, host.tls.key
    statements = [
        f"open('{data}/endpoint.json', 'r+')",
        f"os.remove('{data}/endpoint.json')",
        f"os.rename('{data}', '{host.writable}/moved')",
        f"os.link('{key}', '{host.writable}/hard')",
        f"os.symlink('{key}', '{host.writable}/soft'); open('{host.writable}/soft')",
        f"open('{key}', 'a')",
        "open('app.py', 'a')",
        "open(os.environ['LAMBDA_RUNTIME_DIR'] + '/start_handler.py', 'a')",
    ]
    assert host.allowed(*statements) == []
    host.allowed(f"open('{data}/planted', 'w')")
    assert not (data / "planted").exists()


def test_a_function_cannot_read_the_code_of_another(host):
    host.cloud.deploy({"app.py": "handler = lambda *_: 1", "other.txt": "other"}).success()
    [other] = host.server.data_dir.glob("yukue-work/*/other.txt")
    assert host.allowed(f"open('{other}')", "open('/var/task/other.txt')") == []


def test_only_the_folder_for_writing_can_be_written(host):
    assert_allowed(host, f"open('{host.writable}/new', 'w').write('new'); os.chmod('{host.writable}/new', 0o600)")
    assert (host.writable / "new").read_text() == "new"
    assert host.allowed(*(f"open('{folder}/new', 'w')" for folder in (host.readable, host.private))) == []
    if LANDLOCK >= 3 or host.has_namespaces:
        assert host.allowed(f"os.truncate('{host.readable}/decoy', 0)") == []


def test_a_function_changes_no_files_mode(host):
    paths = [host.server.data_dir, host.server.data_dir.parent, host.tls.key, host.readable, host.private / "decoy"]
    host.allowed(*(f"os.chmod('{path}', 0o777)" for path in paths))
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) == 0o777] == []


def test_a_function_has_no_capabilities_and_can_gain_none(host):
    status = "open('/proc/self/status').read()"
    assert_allowed(host, f"assert 'CapPrm:\\t{0:016}' in {status} and 'NoNewPrivs:\\t1' in {status}")


def test_a_function_sets_its_own_limits_but_not_the_servers(host):
    lower = "import resource; resource.prlimit({}, resource.RLIMIT_CORE, (0, 0))"
    assert host.allowed(lower.format(0), lower.format(host.pid)) == [lower.format(0)]


@pytest.mark.skipif(LANDLOCK < 6, reason="this takes Linux 6.12")
def test_a_function_signals_its_own_children_but_not_the_server(host):
    assert_allowed(host, "subprocess.Popen(['sleep', '100']).kill()")
    assert host.allowed(f"os.kill({host.pid}, 15)") == []


def test_a_function_dials_only_the_unix_sockets_that_the_manual_gives_for_this_kernel(host):
    """It can always dial its own. It can dial others' paths before Linux 7.1, and abstract ones before 6.12."""
    are_open = [True, LANDLOCK < 9, LANDLOCK < 6]
    addresses = [f"{host.writable}/socket", f"{host.private}/socket", f"\0{host.private}"]
    statements = [f"socket.socket(socket.AF_UNIX).connect({address!r})" for address in addresses]
    with contextlib.ExitStack() as stack:
        for address in addresses:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen()
        assert host.allowed(*statements) == list(itertools.compress(statements, are_open))


def test_a_function_has_the_standard_library_programs_and_the_network(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert_allowed(
            host,
            "import ssl; ssl.create_default_context()",
            "import sqlite3; sqlite3.connect(tempfile.mkdtemp() + '/db').execute('create table t (a)')",
            "assert subprocess.check_output('echo hi 2> /dev/null | tr a-z A-Z', shell=True) == b'HI\\n'",
            "subprocess.run(['python3', '-c', 'import json'], check=True)",
            "import getpass, uuid; getpass.getuser(), uuid.uuid4(), open('/dev/urandom')",
            f"socket.create_connection(('localhost', {listener.getsockname()[1]}))",
            "socket.create_server(('127.0.0.1', 0))",
        )


def test_a_function_has_a_temporary_folder_and_with_namespaces_its_own_tmp(host):
    assert_allowed(host, "assert os.path.dirname(tempfile.mkdtemp()) == os.environ['TMPDIR']")
    with tempfile.NamedTemporaryFile(dir="/tmp") as ours:
        reads, writes = f"open('{ours.name}')", f"open('{ours.name}-new', 'x'); os.remove('{ours.name}-new')"
        assert host.allowed(reads, writes) == ([writes] if host.has_namespaces else [])
    assert ("functions have no /tmp" in host.server.output) != host.has_namespaces


def test_calls_that_run_at_once_never_see_each_others_tmp(host):
    body = """
        open("/tmp/invoice", "w").write(str(event))
        time.sleep(0.5)
        return int(open("/tmp/invoice").read())
    """
    function = host.cloud.deploy({"app.py": "import time\ndef handler(event, _):" + body})
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda number: function.invoke(number, LogType="Tail"), range(4)))
    if host.has_namespaces:
        assert [reply.body for reply in replies] == list(range(4))
    else:
        assert all(it.error and "no user namespaces" in it.log and "TMPDIR" in it.log for it in replies)


@pytest.mark.parametrize("files", [1, 7])
def test_a_function_cannot_exceed_its_ephemeral_storage(host, files):
    code = f"""
import os, time
def handler(megabytes, _):
    for number in range({files}):
        with open(f"{{os.environ['TMPDIR']}}/{{number}}", "wb") as file:
            os.posix_fallocate(file.fileno(), 0, (megabytes << 20) // {files})
    time.sleep(0.5)
"""
    function = host.cloud.deploy({"app.py": code})
    function.success(490)
    assert re.search("EphemeralStorage|File too large", function.failure(700).log)
    function.success(1)


@pytest.mark.parametrize("through", [(), WITHOUT_NAMESPACES], ids=["namespaces", "landlock alone"])
def test_a_function_is_kept_from_a_denied_address(start_server, tmp_path, unique, through):
    """Link-local addresses are denied by the same means. No test dials one."""
    server = start_server("--function-deny", "127.0.0.64/26", "--function-allow", "127.0.0.70", through=through)
    probe = Cloud(server, tmp_path, unique).deploy({"app.py": PYTHON})
    with contextlib.ExitStack() as stack:
        denied, allowed, other = (stack.enter_context(socket.create_server((f"127.0.0.{it}", 0))) for it in (65, 70, 2))
        port = denied.getsockname()[1]
        statements = [f"socket.create_connection({it.getsockname()})" for it in (allowed, other, denied)] + [
            f"socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.65', {port}))",
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {denied.getsockname()})",
        ]
        assert probe.result(statements) == [True, True, False, False, False]
        assert are_waiting([denied], 100)


def test_a_preloaded_library_runs_inside_the_sandbox(host):
    library = host.readable / "preload.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=PRELOAD, text=True, check=True)
    variables = {"LD_PRELOAD": str(library), "DECOY": str(host.private / "decoy")}
    function = host.cloud.deploy({"app.py": PYTHON}, variables)
    function.logged([])
    assert [line for line in function.log_lines() if "preloaded" in line] == ["preloaded: refused"]


def test_no_command_line_shows_a_secret(cloud):
    function = cloud.function("return [os.getpid(), dict(os.environ)]", variables={"PASSWORD": "hunter2"})
    pid, variables = function.result()
    lines = "".join(Path(f"/proc/{it}/cmdline").read_text() for it in (cloud.server.process.pid, os.getpgid(pid), pid))
    secrets = [SECRET, "hunter2", variables["AWS_SECRET_ACCESS_KEY"], variables["AWS_SESSION_TOKEN"]]
    assert "serve" in lines and [secret for secret in secrets if secret in lines] == []


def test_the_folder_of_the_hosts_sockets_is_empty(start_server, tmp_path, unique):
    # This /run is one of the server's own.
    own_run = ("unshare", "-Urm", "sh", "-c", 'mount -t tmpfs tmpfs /run && : > /run/decoy && exec "$@"', "sh")
    cloud = Cloud(start_server(through=own_run), tmp_path, unique)
    assert cloud.function("return os.path.exists('/run/decoy')").result() is False


def test_the_hosts_tmp_being_readable_leaves_a_function_its_own(outside, tmp_path, unique):
    server = Server(tempfile.mkdtemp(dir=outside), "--function-read", "/tmp").start()
    try:
        probe = Cloud(server, tmp_path, unique).deploy({"app.py": PYTHON})
        assert probe.result(["tempfile.mkdtemp(dir=os.environ['TMPDIR'])"]) == [True]
    finally:
        server.stop()


def test_unconfined_functions_can_read_the_data_directory(start_server, tmp_path, unique):
    cloud = Cloud(start_server("--unconfined-functions"), tmp_path, unique)
    file = cloud.server.data_dir / "endpoint.json"
    assert cloud.function(f"return json.load(open('{file}'))").result() == json.loads(file.read_text())


def test_a_disk_of_its_own_is_read_only_too(start_server, outside, tmp_path, unique):
    (disk := outside / "another disk").mkdir()
    own_disk = ("unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o nosuid,noexec tmpfs "$0" && exec "$@"', disk)
    probe = Cloud(start_server("--function-read", disk, through=own_disk), tmp_path, unique).deploy({"app.py": PYTHON})
    assert probe.result([f"os.stat('{disk}')", f"os.chmod('{disk}', 0o700)"]) == [True, False]


@pytest.mark.parametrize("cause", ["timeout", "stop"])
def test_a_daemon_is_ended_with_its_handler(start_server, tmp_path, unique, cause):
    cloud = Cloud(start_server(), tmp_path, unique)
    body = """
        if event == "hang":
            hold()
        return int(subprocess.check_output("sleep 100 > /dev/null & echo $!", shell=True, start_new_session=True))
    """
    function = cloud.function(body, Timeout=2)
    daemon = function.result()
    assert is_running(daemon)
    function.failure("hang") if cause == "timeout" else cloud.server.stop()
    assert all_end(daemon)
