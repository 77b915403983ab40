import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

import postgres
from harness import REPOSITORY, Server, clean_environment, providers
from harness.functions import Cloud
from harness.nodes import ThreeNodes

for variable in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[variable]
os.environ.update(clean_environment())
pytest.register_assert_rewrite(*(f"{path.parent.name}.helpers" for path in Path(__file__).parent.glob("*/helpers.py")))


pytest_plugins = ["harness.timeouts"]


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="make every server three nodes on PostgreSQL")
    parser.addoption("--fault-seed", type=int, default=1, help="of the cluster's fault test")
    parser.addoption("--fault-rounds", type=int, default=1, help="how often it goes through every fault")
    parser.addoption("--kill-rounds", type=int, default=5, help="how often the server is killed under load")
    parser.addoption("--flips", type=int, default=25, help="how many flipped bits are tried in each kind of file")
    parser.addoption("--deploy-tools", action="store_true", help="also run SAM and the Serverless Framework, from PATH")
    parser.addoption("--patroni", action="store_true", help="also run the fault test on Patroni and etcd, from PATH")
    parser.addoption("--loop-devices", action="store_true", help="also run the tests that mount one, as root")


def pytest_collection_modifyitems(config, items):
    """The cluster's long tests go first, so that they end with the rest."""
    items.sort(key=lambda item: item.path.name != "test_faults.py")
    left_out = {"one_machine": config.getoption("--cluster"), "loop_device": not config.getoption("--loop-devices")}
    left_out["deploy_tool"] = not config.getoption("--deploy-tools")
    left_out["patroni"] = not config.getoption("--patroni")
    unwanted = {item for item in items if any(left_out.get(marker.name) for marker in item.iter_markers())}
    config.hook.pytest_deselected(items=list(unwanted))
    items[:] = [item for item in items if item not in unwanted]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """What an older host may skip, CI must run."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def group():
    """A PostgreSQL primary and a synchronous standby that tests share, so each must use a database of its own."""
    with postgres.running(standbys=1, max_connections="400", shared_buffers="32MB") as shared:
        yield shared


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    """The URL of a server for DynamoDB and Kinesis, whose account is not ours."""
    with providers.running(providers.MOTO, tmp_path_factory.mktemp("moto")) as url:
        yield url


@pytest.fixture(scope="session")
def kinesalite(tmp_path_factory):
    """The URL of a server for Kinesis, which splits and merges shards as AWS does."""
    with providers.running(providers.KINESALITE, tmp_path_factory.mktemp("kinesalite")) as url:
        yield url


@pytest.fixture
def provider():
    """A stand-in for a server with streams."""
    # The helpers that it uses must not be imported before their assertions are registered above.
    from streams.stand_in import Provider

    with Provider() as running:
        yield running


@pytest.fixture(scope="session")
def new_server(request, tmp_path_factory):
    """Makes servers whose handlers can use every test's `tmp_path`. Takes what `Server` takes after the directory."""
    with tempfile.TemporaryDirectory() as folder:
        # Custom runtimes are written in the tests' own Python.
        python = ("--function-read", f"{sys.prefix}:{sys.base_prefix}")
        shared = (*python, "--function-write", tmp_path_factory.getbasetemp())
        kind, store = (
            (ThreeNodes, [request.getfixturevalue("group")]) if request.config.getoption("--cluster") else (Server, [])
        )
        yield lambda *flags, **options: kind(tempfile.mkdtemp(dir=folder), *store, *shared, *flags, **options)


@pytest.fixture(scope="session")
def server(new_server):
    """A closed server that tests share, so each must use names of its own and never restart it."""
    shared = new_server().start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture(scope="session")
def dev(new_server):
    """A shared server like `server`, but under `--dev`."""
    shared = new_server("--dev").start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture
def start_server(new_server):
    """Starts servers for this test alone. Takes what `Server` takes after the directory."""
    started = []

    def start(*flags, **options):
        started.append(new_server(*flags, **options))
        return started[-1].start()

    yield start
    for own in started:
        own.stop()


@pytest.fixture
def unique():
    """Makes names that no other test uses."""
    return lambda prefix="t": f"{prefix}-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def cloud(server, tmp_path, unique):
    """Makes functions, queues and mappings on `server`, which a module may replace, and removes them afterwards."""
    made = Cloud(server, tmp_path, unique)
    yield made
    made.clean_up()


@pytest.fixture(scope="session")
def disk_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "disk.so"
    source = REPOSITORY / "tests/harness/disk.c"
    subprocess.run(["cc", "-Wall", "-Werror", "-shared", "-fPIC", "-o", library, source], check=True)
    return library
