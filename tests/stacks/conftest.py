import pytest
from stacks.helpers import Stack


def pytest_collection_modifyitems(items):
    """The test that waits for a minute goes first, so that a run doesn't end with waiting for it."""
    items.sort(key=lambda item: item.name != "test_shortening_retention_below_the_age_of_a_message")


@pytest.fixture
def new_stack(server, tmp_path, unique):
    """Makes projects, each in a folder of its own. What they deploy to `server` is destroyed afterwards."""
    made = []

    def new(on=server, folder=None):
        made.append(Stack(on, tmp_path / (folder or unique("s"))))
        return made[-1]

    yield new
    for stack in reversed(made):
        if stack.server is server:
            stack.yukue.run("destroy", stack.name, "--drop-messages")


@pytest.fixture
def stack(new_stack):
    return new_stack()
