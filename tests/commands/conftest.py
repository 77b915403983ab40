import pytest
from commands.helpers import Yukue


@pytest.fixture
def yukue(server, tmp_path):
    return Yukue(server, tmp_path)
