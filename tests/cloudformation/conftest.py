import pytest
from cloudformation.helpers import Stack


@pytest.fixture
def new_stack(server, unique):
    """Makes stacks that are deployed by the API. Those on `server` are deleted afterwards."""
    made = []

    def new(on=server, **options):
        made.append(Stack(on, unique("s"), **options))
        return made[-1]

    yield new
    for stack in reversed(made):
        if stack.server is server:
            stack.yukue.run("destroy", stack.name, "--drop-messages")


@pytest.fixture
def stack(new_stack):
    return new_stack()
