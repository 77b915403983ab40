"""The open Serverless Framework, unchanged."""

import pytest

pytestmark = [pytest.mark.deploy_tool, pytest.mark.one_machine("It has its own network."), pytest.mark.timeout(900)]
# Lambda finds only when the mapping is made that the role may not read this queue.
FAILING = """\
    Reading:
      Type: AWS::Lambda::EventSourceMapping
      Properties: {FunctionName: !Ref WorkerLambdaFunction, EventSourceArn: !GetAtt Done.Arn}
  Outputs:"""


def test_serverless_deploys_updates_rolls_back_and_removes(project):
    shop = project("serverless")
    shop.server.client("ssm").put_parameter(Name="/shop/greeting", Type="String", Value="hello")
    shop.run("osls", "deploy")
    assert shop.process("shop-dev", "tea") == "first tea"
    assert "No changes to deploy" in shop.run("osls", "deploy")
    assert "invoked" in shop.run("osls", "invoke", "--function", "worker", "--data", "{}")

    shop.edit("worker/app.py", "first", "second")
    shop.run("osls", "deploy")
    assert shop.process("shop-dev", "tea") == "second tea"

    shop.edit("worker/app.py", "second", "third")
    shop.edit("serverless.yml", "  Outputs:", FAILING)
    assert "CREATE_FAILED: Reading" in shop.run("osls", "deploy", status=1)
    assert shop.stack("shop-dev")["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
    assert shop.process("shop-dev", "tea") == "second tea"

    shop.run("osls", "remove")
    assert (shop.stack_names(), shop.queue_urls()) == ([], [])
    assert shop.server.client("s3").list_buckets()["Buckets"] == []
