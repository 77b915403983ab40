import pytest

pytest.register_assert_rewrite("commands.helpers")

from commands.helpers import Yukue  # noqa: E402


@pytest.fixture
def yukue(server, tmp_path):
    return Yukue(server, tmp_path)
