"""What `deploy` prints, what it names a stack, and `doctor` on a file."""

import json
import subprocess

import pytest
from commands.helpers import Yukue
from templates.helpers import QUEUE, SAMPLES, allowing, att, event, function, ref, resource, role, sam

from harness import BINARY, clean_environment

SMALL = """
    Resources:
      Work: {Type: AWS::SQS::Queue}
      Table: {Type: AWS::Glue::Table}
    Outputs:
      Name: {Value: !GetAtt Work.QueueName}
"""


def redriving(target, attempts, **more):
    return resource("SQS::Queue", RedrivePolicy={"deadLetterTargetArn": target, "maxReceiveCount": attempts}, **more)


PROBLEMS = sam(
    Work=redriving(att("Dead"), 1, VisibilityTimeout=10),
    Dead=resource("SQS::Queue", MessageRetentionPeriod=60),
    Lonely=resource("SQS::Queue", VisibilityTimeout=0),
    Worker=function(Timeout=10, Events={"In": event("SQS", Queue=att("Work"))}),
)


def examine(path, *options):
    """Runs the doctor with no server to ask."""
    command = [BINARY, "doctor", path, *options]
    return subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=100, check=False)


def codes(findings):
    """Leaves out what only a server can know, since it depends on its host."""
    findings = [finding for finding in findings if finding["code"] != "handler_may_differ"]
    return sorted((finding["queue"]["name"], finding["code"], finding["severity"]) for finding in findings)


def test_a_deploy_prints_its_plan_what_is_left_out_its_progress_and_the_outputs(stack, yukue):
    printed = yukue(*stack.command(SMALL))
    stack.is_deployed = True
    assert printed.splitlines() == [
        f"Stack {stack.name}: 1 change",
        f"  + Work  queue {stack.named('Work')}",
        "  template.yaml:3: Table: AWS::Glue::Table is left out.",
        "",
        f"  Created queue {stack.named('Work')}",
        f"Deployed {stack.name}.",
        f"  Name = {stack.named('Work')}",
    ]


def test_a_dry_run_makes_nothing_and_tells_in_json_what_the_deploy_then_does(stack, yukue):
    assert "Nothing was changed" in yukue(*stack.command(SMALL, "--dry-run"))
    plan = stack.plan(SMALL)
    assert stack.queue_urls() == []
    assert stack.deploy(SMALL) == plan
    assert plan == {
        "stack": stack.name,
        "changes": [{"verb": "create", "resource": "Work", "what": f"queue {stack.named('Work')}"}],
        "left_out": [{"line": 3, "about": "Table", "text": "AWS::Glue::Table is left out."}],
        "outputs": {"Name": stack.named("Work")},
        "findings": [],
    }


@pytest.mark.parametrize(
    "file, argument",
    [
        ("my_shop/template.yaml", "my_shop"),
        ("my shop/template.yml", "my shop/"),
        ("my-shop/other.json", "my-shop/other.json"),
        ("my.shop/.aws-sam/build/template.yaml", "my.shop/.aws-sam/build"),
    ],
)
def test_a_stack_is_named_after_its_folder(yukue, tmp_path, file, argument):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(json.dumps(sam({"Name": ref("AWS::StackName")}, Queue=QUEUE)))
    assert yukue.json("deploy", argument, "--dry-run")["outputs"] == {"Name": "my-shop"}


def test_a_name_that_no_stack_can_have_asks_for_another(stack, yukue):
    assert "Pass --stack NAME" in yukue.error_output("deploy", stack.write(SMALL), "--stack", "注文")


def test_a_path_with_no_template_says_so(yukue):
    assert "has no template.yaml" in yukue.error_output("deploy", ".")
    assert "cannot read missing.yaml" in yukue.error_output("deploy", "missing.yaml")


@pytest.mark.parametrize("template", [PROBLEMS, SAMPLES / "shop"], ids=["problems", "shop"])
def test_the_doctor_finds_in_a_file_what_it_finds_in_the_deployed_stack(stack, start_server, tmp_path, template):
    yukue, path = Yukue(start_server(), tmp_path), tmp_path / stack.write(template)
    yukue("deploy", path, "--stack", "s")
    in_file, deployed = examine(path, "--stack", "s", "--json"), yukue.run("doctor", "--json")
    assert codes(json.loads(in_file.stdout)) == codes(json.loads(deployed.stdout)) != []
    assert in_file.returncode == deployed.returncode


def test_the_doctor_gives_the_line_of_each_queue_and_fails_on_a_serious_problem(stack, tmp_path):
    done = examine(tmp_path / stack.write(SMALL.replace("Queue}", "Queue, Properties: {VisibilityTimeout: 0}}")))
    assert done.returncode == 1 and "template.yaml:2)" in done.stdout
    assert "Table: AWS::Glue::Table is left out." in done.stderr


def test_the_doctor_finds_what_a_deploy_would_refuse(stack, tmp_path):
    blind = role(Policies=[{"PolicyName": "p", "PolicyDocument": allowing("sqs:SendMessage", Resource="*")}])
    worker = function(Timeout=60, Role=att("Role"), Events={"In": event("SQS", Queue=att("Work"))})
    done = examine(tmp_path / stack.write(sam(Work=QUEUE, Role=blind, Worker=worker)), "--json")
    assert "visibility_under_timeout" in done.stdout and "ReceiveMessage" in done.stdout


def test_the_doctor_passes_over_what_another_stack_would_supply(stack, tmp_path):
    imported = {"Fn::ImportValue": "shared"}
    opening = allowing("sqs:SendMessage", Principal="*")
    template = sam(
        {"Shared": imported},
        Work=redriving(imported, 3),
        Policy=resource("SQS::QueuePolicy", Queues=[ref("Work")], PolicyDocument=opening),
        Own=QUEUE,
        Worker=function(Policies=[imported], Events={"In": event("SQS", Queue=att("Own"))}),
        Other=function(Description=imported, AutoPublishAlias="live", Events={"In": event("SQS", Queue=att("Own"))}),
    )
    done = examine(tmp_path / stack.write(template), "--stack", "s", "--json")
    assert done.returncode == 0, done.stderr
    assert {name for name, *_ in codes(json.loads(done.stdout))} == {"s-Own"}
