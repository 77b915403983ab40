"""Creating, updating and deleting stacks by the API."""

import json

import pytest
from access.helpers import Account, allow
from cloudformation.helpers import FAILING, error_of, given, template
from stacks.helpers import arn, document, queue, ref, resource, role

from harness import eventually
from harness.functions import ACCOUNT, trusting

JOBS = {"Jobs": queue()}
DROPPING = [{"Key": "yukue:drop-messages", "Value": "true"}]
MANY = {f"Q{number}": queue() for number in range(450)}


def test_a_stack_tells_its_outputs_resources_template_and_events(stack):
    body = template(
        JOBS, {"Url": {"Value": ref("Jobs"), "Description": "Where"}, "Id": ref("AWS::StackId")}, Description="Shop"
    )
    assert stack.deploy(body, Tags=[{"Key": "team", "Value": "tea"}], ClientRequestToken="once") == "CREATE_COMPLETE"
    url, described = stack.queue("Jobs").url, stack.described()
    assert stack.outputs() == {"Url": url, "Id": stack.id}
    assert (described["Description"], described["Outputs"][0]["Description"]) == ("Shop", "Where")
    assert stack.server.client("sqs").list_queue_tags(QueueUrl=url)["Tags"] == {"team": "tea"}
    assert stack.api.get_template(StackName=stack.name)["TemplateBody"]["Description"] == "Shop"
    [found] = stack.api.describe_stack_resources(PhysicalResourceId=url)["StackResources"]
    assert (found["LogicalResourceId"], found["ResourceType"], found["StackId"]) == (
        "Jobs",
        "AWS::SQS::Queue",
        stack.id,
    )

    events = stack.events()
    assert [(it["LogicalResourceId"], it["ResourceStatus"]) for it in events] == [
        (stack.name, "CREATE_IN_PROGRESS"),
        ("Jobs", "CREATE_IN_PROGRESS"),
        ("Jobs", "CREATE_COMPLETE"),
        (stack.name, "CREATE_COMPLETE"),
    ]
    assert len({it["Timestamp"] for it in events}) == 4 and {it["ClientRequestToken"] for it in events} == {"once"}
    assert (
        stack.api.create_stack(StackName=stack.name, TemplateBody=body, ClientRequestToken="once")["StackId"]
        == stack.id
    )
    assert error_of(stack.api.create_stack, StackName=stack.name, TemplateBody=body)[0] == "AlreadyExistsException"


def test_a_deleted_stack_is_found_only_by_its_arn_and_its_name_is_free(stack):
    stack.deploy(template(JOBS))
    assert stack.delete() == "DELETE_COMPLETE" and not stack.queues()
    assert stack.statuses("Jobs")[-2:] == ["DELETE_IN_PROGRESS", "DELETE_COMPLETE"]
    missing = error_of(stack.api.describe_stacks, StackName=stack.name)
    assert missing == ("ValidationError", f"Stack with id {stack.name} does not exist")
    stack.api.delete_stack(StackName=stack.name)
    old, stack.id = stack.id, None
    assert stack.deploy(template(JOBS)) == "CREATE_COMPLETE" and stack.id != old
    listed = stack.api.get_paginator("list_stacks").paginate().search(f"StackSummaries[?StackName=='{stack.name}']")
    assert {it["StackId"]: it["StackStatus"] for it in listed} == {old: "DELETE_COMPLETE", stack.id: "CREATE_COMPLETE"}


def test_parameters_are_checked_kept_on_request_and_hidden_if_secret(stack):
    declared = {"Delay": {"Type": "Number"}, "Token": {"Type": "String", "NoEcho": True, "Default": "hush"}}
    body = template({"Jobs": queue(DelaySeconds=ref("Delay"))}, Parameters=declared)
    assert error_of(stack.start, body) == ("ValidationError", "Parameters: [Delay] must have values")
    assert "[Other] do not exist" in error_of(stack.start, body, Parameters=given(Delay="1", Other="2"))[1]
    stack.deploy(body, Parameters=given(Delay="7"))
    assert stack.described()["Parameters"] == given(Delay="7", Token="****")
    kept = [{"ParameterKey": "Delay", "UsePreviousValue": True}]
    assert error_of(stack.start, body, Parameters=kept)[1] == "No updates are to be performed."
    stack.api.update_stack(StackName=stack.name, UsePreviousTemplate=True, Parameters=given(Delay="8"))
    assert stack.wait() == "UPDATE_COMPLETE" and stack.attribute("Jobs", "DelaySeconds") == "8"
    summary = stack.api.get_template_summary(StackName=stack.name)
    assert [(it["ParameterKey"], it["NoEcho"]) for it in summary["Parameters"]] == [("Delay", False), ("Token", True)]


def test_a_wrong_template_is_refused_at_once_and_makes_no_stack(stack):
    assert "Jobs: yukue knows no property Dealy" in error_of(stack.start, template({"Jobs": queue(Dealy=1)}))[1]
    assert "Template format error: Line 1" in error_of(stack.api.validate_template, TemplateBody="{a: b: c")[1]
    assert "does not exist" in error_of(stack.described)[1]


def test_roles_need_their_capability(stack):
    unnamed, named = template({"Role": role()}), template({"Role": role(RoleName=stack.name)})
    refusal = ("InsufficientCapabilitiesException", "Requires capabilities : [CAPABILITY_NAMED_IAM]")
    assert error_of(stack.start, named, Capabilities=["CAPABILITY_IAM"]) == refusal
    assert stack.api.validate_template(TemplateBody=unnamed)["Capabilities"] == ["CAPABILITY_IAM"]
    assert stack.deploy(unnamed, Capabilities=["CAPABILITY_IAM"]) == "CREATE_COMPLETE"


def test_a_failed_creation_is_rolled_back_and_can_only_be_deleted(stack):
    assert stack.deploy(template(FAILING)) == "ROLLBACK_COMPLETE" and not stack.queues()
    assert "CREATE_FAILED" in stack.statuses("Reading") and "ReceiveMessage" in stack.reasons("Reading")
    assert "is in ROLLBACK_COMPLETE state and can not be updated" in error_of(stack.start, template(JOBS))[1]
    assert stack.delete() == "DELETE_COMPLETE"


def test_a_failed_update_returns_to_the_old_template_and_outputs(stack):
    stack.deploy(before := template(JOBS, {"Version": "1"}))
    failing = template({"Jobs": queue(DelaySeconds=5), **FAILING}, {"Version": "2"})
    assert stack.deploy(failing, Tags=[{"Key": "a", "Value": "b"}]) == "UPDATE_ROLLBACK_COMPLETE"
    assert (stack.outputs(), stack.described()["Tags"], set(stack.resources())) == ({"Version": "1"}, [], {"Jobs"})
    assert (stack.queues(), stack.attribute("Jobs", "DelaySeconds")) == ({"Jobs"}, "0")
    assert error_of(stack.start, before)[1] == "No updates are to be performed."


@pytest.mark.parametrize("way_on", ["roll back", "mend"])
def test_without_a_rollback_what_worked_stays_until_the_user_decides(stack, way_on):
    stack.deploy(template(JOBS))
    assert stack.deploy(template({**JOBS, **FAILING}), DisableRollback=True) == "UPDATE_FAILED"
    assert stack.queues() == {"Jobs", "Fresh"} and stack.resources()["Reading"]["ResourceStatus"] == "CREATE_FAILED"
    if way_on == "roll back":
        stack.api.rollback_stack(StackName=stack.name)
        assert (stack.wait(), stack.queues()) == ("UPDATE_ROLLBACK_COMPLETE", {"Jobs"})
    else:
        assert stack.deploy(template({**JOBS, "Fresh": queue()})) == "UPDATE_COMPLETE"
        assert set(stack.resources()) == stack.queues() == {"Jobs", "Fresh"}


def test_on_failure_delete_leaves_no_stack(stack):
    assert stack.deploy(template(FAILING), OnFailure="DELETE") == "DELETE_COMPLETE"


def test_no_request_drops_messages_unless_the_stack_is_tagged_for_it(stack):
    stack.deploy(template(JOBS))
    stack.queue("Jobs").send("tea")
    without = template({"Other": queue()})
    assert (
        "holds 1 message. To remove it all the same, deploy with the stack tag"
        in stack.change_set(without)["StatusReason"]
    )
    assert stack.deploy(without) == "UPDATE_ROLLBACK_COMPLETE" and "yukue:drop-messages=true" in stack.reasons("Jobs")
    assert f"run `yukue destroy {stack.name} --drop-messages`" in error_of(stack.delete)[1]
    assert stack.queues() == {"Jobs"} and stack.queue("Jobs").counts() == (1, 0)
    assert stack.deploy(without, Tags=DROPPING) == "UPDATE_COMPLETE" and stack.queues() == {"Other"}
    assert "Tags" not in stack.server.client("sqs").list_queue_tags(QueueUrl=stack.queue("Other").url)


def test_a_deletion_can_retain_resources_and_can_be_forbidden(stack):
    stack.deploy(template({**JOBS, "Other": queue()}), EnableTerminationProtection=True)
    assert "TerminationProtection is enabled" in error_of(stack.delete)[1]
    assert "TerminationProtection is enabled" in stack.yukue.error_output("destroy", stack.name)
    stack.api.update_termination_protection(StackName=stack.name, EnableTerminationProtection=False)
    stack.queue("Jobs").send("tea")
    assert (stack.delete(RetainResources=["Jobs"]), stack.queues()) == ("DELETE_COMPLETE", {"Jobs"})


def test_what_is_left_out_shows_in_the_events(stack):
    resources = {"Table": resource("Glue::Table"), "Archive": resource("Events::Archive")}
    assert stack.deploy(template({**JOBS, **resources})) == "CREATE_COMPLETE"
    assert stack.reasons("Table").strip() == "AWS::Glue::Table is left out."
    assert "left out" in stack.resources()["Table"]["ResourceStatusReason"]
    [listed] = [it for it in stack.yukue.json("stacks") if it["name"] == stack.name]
    assert (listed["status"], listed["resources"]) == ("CREATE_COMPLETE", 3) and listed["left_out"] >= 1


def test_an_export_can_neither_change_nor_go_while_it_is_imported(stack, new_stack):
    def exporting(value):
        return template(JOBS, {"Mode": {"Value": value, "Export": {"Name": stack.name}}})

    stack.deploy(exporting("fast"))
    (user := new_stack()).deploy(template(JOBS, {"Mode": {"Fn::ImportValue": stack.name}}))
    exports = stack.api.get_paginator("list_exports").paginate().search(f"Exports[?Name=='{stack.name}'].Value")
    assert list(exports) == ["fast"] and stack.api.list_imports(ExportName=stack.name)["Imports"] == [user.name]
    assert stack.change_set(exporting("slow"))["StatusReason"].endswith(
        f"cannot be updated as it is in use by {user.name}"
    )
    assert "cannot be deleted" in error_of(stack.delete)[1]
    user.delete()
    assert stack.delete() == "DELETE_COMPLETE"


def test_changes_are_made_in_the_service_role_by_a_key_that_may_only_pass_it(new_stack, cloud):
    def service_role(name, *actions):
        made = cloud.iam.create_role(
            RoleName=name, AssumeRolePolicyDocument=trusting(Service="cloudformation.amazonaws.com")
        )
        cloud.iam.put_role_policy(
            RoleName=name, PolicyName="own", PolicyDocument=json.dumps(document(allow(list(actions))))
        )
        return made["Role"]["Arn"]

    user = Account(cloud).user().hold_to(allow("cloudformation:*"))
    stack = new_stack(key=(user.id, user.secret))
    role_arn = service_role(stack.name, "sqs:CreateQueue", "sqs:DeleteQueue")
    assert "iam:PassRole" in error_of(stack.start, template(JOBS), RoleARN=role_arn)[1]
    user.hold_to(allow(["cloudformation:*", "iam:PassRole"]))
    assert "cannot be assumed" in error_of(stack.start, template(JOBS), RoleARN=f"arn:aws:iam::{ACCOUNT}:role/x")[1]
    assert stack.deploy(template(JOBS), RoleARN=role_arn) == "CREATE_COMPLETE"
    assert stack.deploy(template({**JOBS, "News": resource("SNS::Topic")})) == "UPDATE_ROLLBACK_COMPLETE"
    assert (
        f"assumed-role/{stack.name}/AWSCloudFormation is not authorized to perform: sns:CreateTopic"
        in stack.reasons("News")
    )
    assert stack.delete() == "DELETE_COMPLETE"


def test_the_command_line_and_the_api_take_turns_on_one_stack(stack, tmp_path):
    (file := tmp_path / "template.json").write_text(template({**JOBS, "Other": queue()}, {"Arn": arn("Jobs")}))
    stack.deploy(template(JOBS))
    assert [it["resource"] for it in stack.yukue.json("deploy", file, "--stack", stack.name)["changes"]] == ["Other"]
    assert stack.status() == "UPDATE_COMPLETE" and stack.statuses("Other")[-1] == "CREATE_COMPLETE"
    assert stack.deploy(template(JOBS)) == "UPDATE_COMPLETE" and stack.queues() == {"Jobs"}
    assert f"{stack.name}  " in stack.yukue("stacks")


def crash_during(stack, status):
    """Kills the server once the stack has this status, and has begun to change queues."""
    eventually(lambda: stack.status() == status)
    before = len(stack.queues())
    eventually(lambda: len(stack.queues()) != before)
    stack.server.crash_and_restart()


def test_a_creation_a_rollback_and_a_deletion_each_go_on_by_themselves_after_a_kill(new_stack, start_server):
    stack = new_stack(start_server())
    stack.start(template(MANY))
    crash_during(stack, "CREATE_IN_PROGRESS")
    assert (stack.wait(), stack.queues()) == ("CREATE_COMPLETE", set(MANY))

    stack.start(template({**MANY, **{f"New{name}": queue() for name in MANY}, **FAILING}))
    crash_during(stack, "UPDATE_ROLLBACK_IN_PROGRESS")
    assert (stack.wait(), stack.queues()) == ("UPDATE_ROLLBACK_COMPLETE", set(MANY))
    assert "ReceiveMessage" in stack.reasons("Reading")

    stack.api.delete_stack(StackName=stack.name)
    crash_during(stack, "DELETE_IN_PROGRESS")
    assert (stack.wait(), stack.queues()) == ("DELETE_COMPLETE", set())
