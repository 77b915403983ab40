"""No SDK call from a handler goes to real AWS unless the function asks for that.

The server runs in a network namespace that has only loopback, so a call that does head for AWS can't leave the machine.
"""

import pytest

from harness import REGION, REPOSITORY
from harness.functions import ACCOUNT
from harness.isolation import isolated_server

pytestmark = pytest.mark.one_machine("its network namespace has no database")

MODULES = (REPOSITORY / "node_modules").resolve()
AWS_HOST = f"sqs.{REGION}.amazonaws.com"
# With this, an SDK of today acts as one from before `AWS_ENDPOINT_URL`.
OLD_SDK = {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}

# A handler can't even look a name up, and its error tells which one it wanted.
NODE_PRELUDE = """
const { SQS } = require("@aws-sdk/client-sqs");
const { FetchHttpHandler } = require("@smithy/fetch-http-handler");
require("node:dns").lookup = (host, options, done) => done(new Error(`looked up ${host}`));
"""
FORWARD = """
exports.handler = async ({ Records: [{ eventSourceARN, body }] }) => {
    const [, , , region, account] = eventSourceARN.split(":");
    const QueueUrl = `https://sqs.${region}.amazonaws.com/${account}/${body}`;
    await new SQS().sendMessage({ QueueUrl, MessageBody: "7" });
};
"""


@pytest.fixture(scope="module")
def server(new_server):
    with isolated_server(new_server, "--function-read", MODULES) as server:
        yield server


@pytest.fixture
def node(cloud):
    def deploy(code, variables=None):
        variables = {"NODE_PATH": str(MODULES), "AWS_MAX_ATTEMPTS": "1", **(variables or {})}
        return cloud.deploy({"app.js": NODE_PRELUDE + code}, variables, Runtime="nodejs22.x")

    return deploy


def sending(options):
    return f"exports.handler = (QueueUrl) => new SQS({options}).sendMessage({{ QueueUrl, MessageBody: '7' }});"


def aws_url(queue):
    return f"https://{AWS_HOST}/{ACCOUNT}/{queue.name}"


def test_these_handlers_have_no_way_out(cloud):
    routes = cloud.function("return open('/proc/self/net/route').readlines()[1:]")
    assert routes.result() == []


def test_a_queue_url_built_from_the_event_leads_here(cloud, node):
    target = cloud.queue()
    cloud.map(cloud.queue(target.name), node(FORWARD))
    assert target.take_json() == 7


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        pytest.param("", OLD_SDK, id="old SDK"),
        pytest.param("{ useFipsEndpoint: true }", OLD_SDK, id="FIPS"),
        pytest.param("{ useDualstackEndpoint: true, useQueueUrlAsEndpoint: false }", OLD_SDK, id="dual stack"),
        pytest.param(f"{{ endpoint: 'https://{AWS_HOST}' }}", {}, id="endpoint in the code"),
        pytest.param("{ requestHandler: { httpsAgent: new (require('https').Agent)() } }", OLD_SDK, id="own agent"),
        pytest.param("{ requestHandler: new FetchHttpHandler() }", {}, id="fetch"),
    ],
)
def test_a_node_client_with_the_role_of_the_function_calls_this_server(cloud, node, options, variables):
    queue = cloud.queue()
    node(sending(options), variables).success(aws_url(queue))
    assert queue.take_json() == 7


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        pytest.param("{ credentials: { accessKeyId: 'own', secretAccessKey: 'own' } }", {}, id="own key"),
        pytest.param("", {"AWS_ENDPOINT_URL": ""}, id="no endpoint"),
    ],
)
def test_a_node_function_can_ask_for_aws(cloud, node, options, variables):
    error = node(sending(options), variables).failure(aws_url(cloud.queue())).body
    assert error["errorMessage"] == f"looked up {AWS_HOST}"


def test_fetch_reaches_other_addresses_as_before(node):
    code = "exports.handler = async () => (await fetch(`${process.env.AWS_ENDPOINT_URL}/health`)).status;"
    assert node(code).result() == 200


@pytest.mark.parametrize(
    "client",
    [
        "boto3.client('sqs')",
        "boto3.resource('sqs').meta.client",
        "botocore.session.get_session().create_client('sqs')",
        f"boto3.client('sqs', endpoint_url='https://{AWS_HOST}')",
        "boto3.client('sqs', config=botocore.config.Config(use_fips_endpoint=True))",
        "boto3.client('sqs', config=botocore.config.Config(use_dualstack_endpoint=True))",
        "boto3.client('sqs', None, None, True, None, None, key.access_key, key.secret_key, key.token)",
    ],
)
def test_an_old_botocore_with_the_role_of_the_function_calls_this_server(cloud, client):
    body = f"""
        client = {client}
        assert client.meta.endpoint_url == os.environ["AWS_ENDPOINT_URL"]
        client.send_message(QueueUrl=event, MessageBody="7")
    """
    queue = cloud.queue()
    init = "import boto3, botocore\nkey = boto3.Session().get_credentials()"
    cloud.function(body, init, variables=OLD_SDK).success(aws_url(queue))
    assert queue.take_json() == 7


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        pytest.param("aws_access_key_id='own', aws_secret_access_key='own'", OLD_SDK, id="own key"),
        pytest.param("", {"AWS_ENDPOINT_URL": ""}, id="no endpoint"),
    ],
)
def test_a_python_function_can_ask_for_aws(cloud, options, variables):
    body = f"return boto3.client('sqs', {options}).meta.endpoint_url"
    assert cloud.function(body, "import boto3", variables=variables).result() == f"https://{AWS_HOST}"
