import pytest

pytest.register_assert_rewrite("commands.helpers")

from commands.helpers import Yukue  # noqa: E402

from harness.functions import Cloud  # noqa: E402


@pytest.fixture
def cloud(server, tmp_path, unique):
    """Makes functions, queues and mappings on `server`, which a module may replace with one of each test's own."""
    made = Cloud(server, tmp_path, unique)
    yield made
    made.clean_up()


@pytest.fixture
def yukue(server, tmp_path):
    return Yukue(server, tmp_path)
