import pytest
from commands.helpers import Yukue
from templates.helpers import Stack


@pytest.fixture
def yukue(server, tmp_path):
    return Yukue(server, tmp_path)


@pytest.fixture
def stack(yukue, unique):
    """A stack on the closed server that is not deployed yet, and is destroyed afterwards."""
    made = Stack(yukue, unique("s"))
    yield made
    if made.is_deployed:
        yukue("destroy", made.name, "--drop-messages")
