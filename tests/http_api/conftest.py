import pytest
from commands.helpers import Yukue
from http_api.apis import ECHO_V1, HttpApi, RestApi

from harness.functions import Cloud


@pytest.fixture
def rest(cloud):
    api = RestApi(cloud)
    yield api
    api.api("delete_rest_api")


@pytest.fixture
def http(cloud):
    api = HttpApi(cloud)
    yield api
    api.api("delete_api")


@pytest.fixture
def echo(cloud):
    """A function that answers with its event, in payload format 1.0 and 2.0 alike."""
    return cloud.function(ECHO_V1)


@pytest.fixture
def own_cloud(start_server, tmp_path, unique):
    """Makes a `cloud` on a server of the test's own. Takes that server's flags."""
    return lambda *flags: Cloud(start_server(*flags), tmp_path, unique)


@pytest.fixture
def story_of(tmp_path):
    """Returns what `yukue trace` says of a response's request."""
    return lambda server, response: Yukue(server, tmp_path)("trace", response.headers["x-amzn-requestid"])
