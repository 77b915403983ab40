import pytest
from access.helpers import Account
from s3.helpers import Bucket
from stacks.helpers import Stack


@pytest.fixture(scope="session")
def s3(server):
    return server.client("s3", signature_version="s3v4")


@pytest.fixture
def bucket(server, s3, unique):
    return Bucket(server, unique(), s3)


@pytest.fixture
def account(cloud):
    return Account(cloud)


@pytest.fixture
def stack(server, tmp_path, unique):
    made = Stack(server, tmp_path / unique("s"))
    yield made
    made.yukue.run("destroy", made.name, "--drop-messages")
