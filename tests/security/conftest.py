import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def outside():
    """A folder that is not in /tmp, and that no function has been given."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)
