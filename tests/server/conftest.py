import pytest

pytest.register_assert_rewrite("server.helpers")

from harness import Server  # noqa: E402
from harness.functions import Cloud  # noqa: E402


@pytest.fixture(scope="session")
def dev(tmp_path_factory):
    """A shared server like `server`, but under `--dev`."""
    shared = Server(tmp_path_factory.mktemp("dev"), "--dev").start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture
def cloud(server, tmp_path, unique):
    made = Cloud(server, tmp_path, unique)
    yield made
    made.clean_up()
