import pytest
from stacks.helpers import Stack


@pytest.fixture(scope="session")
def ssm(server):
    return server.client("ssm", parameter_validation=False)


@pytest.fixture(scope="session")
def secrets(server):
    return server.client("secretsmanager", parameter_validation=False)


@pytest.fixture
def name(unique):
    """It serves as the name of a parameter or a secret, and as a path."""
    return "/" + unique()


@pytest.fixture
def stack(server, tmp_path, unique):
    made = Stack(server, tmp_path / unique("s"))
    yield made
    made.yukue.run("destroy", made.name)
