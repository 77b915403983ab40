import pytest
from access.helpers import Account


@pytest.fixture
def account(cloud):
    """Makes users and roles on `server`."""
    return Account(cloud)


@pytest.fixture
def iam(cloud):
    return cloud.iam


@pytest.fixture
def queue(cloud):
    return cloud.queue()
