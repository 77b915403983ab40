"""The SAM CLI, unchanged."""

import sys

import pytest

from harness import eventually

pytestmark = [pytest.mark.deploy_tool, pytest.mark.one_machine("It has its own network."), pytest.mark.timeout(900)]
# Lambda finds only when the mapping is made that the role may not read this queue.
FAILING = """\
  Unread: {Type: AWS::SQS::Queue}
  Reading:
    Type: AWS::Lambda::EventSourceMapping
    Properties: {FunctionName: !Ref Reader, EventSourceArn: !GetAtt Unread.Arn}
  Reader:
    Type: AWS::Serverless::Function
    Properties: {Runtime: python3.11, Handler: app.handler, CodeUri: worker/}
Outputs:"""


@pytest.fixture
def shop(project):
    shop = project("sam")
    shop.edit("template.yaml", "python3.11", f"python3.{sys.version_info.minor}")
    return shop


def test_sam_deploys_updates_rolls_back_and_deletes(shop):
    assert "is left out" in shop.run("sam", "deploy")
    assert shop.process("shop", "tea") == "first tea"
    assert "No changes to deploy" in shop.run("sam", "deploy", "--no-fail-on-empty-changeset")
    assert "invoked" in shop.run("sam", "remote", "invoke", "Worker")
    assert eventually(lambda: "working on tea" in shop.run("sam", "logs", "--name", "Worker"), 60)

    shop.edit("worker/app.py", "first", "second")
    assert "Modify" in shop.run("sam", "deploy")
    assert shop.process("shop", "tea") == "second tea"

    shop.edit("worker/app.py", "second", "third")
    shop.edit("template.yaml", "\nOutputs:", "\n" + FAILING)
    assert "CREATE_FAILED" in shop.run("sam", "deploy", status=1)
    assert shop.stack("shop")["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
    assert shop.process("shop", "tea") == "second tea"

    (done := shop.queue("shop", "DoneUrl")).send("unread")
    assert "holds 1 message" in shop.run("sam", "delete", "--no-prompts", status=1)
    done.take(1)
    shop.run("sam", "delete", "--no-prompts")
    assert (shop.stack_names(), shop.queue_urls()) == (["aws-sam-cli-managed-default"], [])


def test_sam_syncs_the_stack_and_then_only_code(shop):
    (shop.folder / "worker/requirements.txt").touch()
    shop.run("sam", "sync", "--no-watch")
    assert shop.process("shop", "tea") == "first tea"
    shop.edit("worker/app.py", "first", "second")
    shop.run("sam", "sync", "--code", "--no-watch")
    assert shop.process("shop", "tea") == "second tea"
    shop.edit("template.yaml", "Timeout: 20", "Timeout: 21")
    shop.run("sam", "sync", "--no-watch")
    assert shop.stack("shop")["StackStatus"] == "UPDATE_COMPLETE" and shop.process("shop", "tea") == "second tea"
