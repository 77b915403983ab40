"""Change sets say what a deploy would do, and then do it."""

from cloudformation.helpers import error_of, inline_function, template
from stacks.helpers import queue, resource

BEFORE = {"Kept": queue(), "Slower": queue(), "Renamed": queue(), "Gone": queue(), "Work": inline_function()}


def changes(change_set):
    return {it["ResourceChange"]["LogicalResourceId"]: it["ResourceChange"] for it in change_set["Changes"]}


def test_a_first_change_set_makes_a_stack_under_review_and_nothing_else(stack):
    change_set = stack.change_set(template({"Jobs": queue()}))
    assert (change_set["Status"], change_set["ExecutionStatus"]) == ("CREATE_COMPLETE", "AVAILABLE")
    assert (stack.status(), stack.queues(), changes(change_set)["Jobs"]["Action"]) == (
        "REVIEW_IN_PROGRESS",
        set(),
        "Add",
    )
    stack.api.execute_change_set(ChangeSetName="next", StackName=stack.name)
    assert (stack.wait(), stack.queues()) == ("CREATE_COMPLETE", {"Jobs"})
    assert (
        stack.api.describe_change_set(ChangeSetName=change_set["ChangeSetId"])["ExecutionStatus"] == "EXECUTE_COMPLETE"
    )
    assert stack.statuses(stack.name) == ["REVIEW_IN_PROGRESS", "CREATE_IN_PROGRESS", "CREATE_COMPLETE"]


def test_a_change_set_names_each_property_that_changes_and_what_is_replaced(stack):
    stack.deploy(template(BEFORE))
    after = {
        "Kept": {**queue(), "DeletionPolicy": "Retain"},
        "Slower": queue(DelaySeconds=3),
        "Renamed": queue(QueueName=f"{stack.name}-new", DelaySeconds=3),
        "Work": inline_function("handler = print"),
        "Table": resource("DynamoDB::Table"),
    }

    def briefly(change):
        targets = [it["Target"] for it in change["Details"]]
        return (
            change["Action"],
            change.get("Replacement"),
            {it.get("Name", it["Attribute"]): it["RequiresRecreation"] for it in targets},
        )

    assert {name: briefly(change) for name, change in changes(stack.change_set(template(after))).items()} == {
        "Kept": ("Modify", "False", {"DeletionPolicy": "Never"}),
        "Slower": ("Modify", "False", {"DelaySeconds": "Never"}),
        "Renamed": ("Modify", "True", {"DelaySeconds": "Never", "QueueName": "Always"}),
        "Work": ("Modify", "False", {"Code": "Never"}),
        "Table": ("Add", None, {}),
        "Gone": ("Remove", None, {}),
    }
    assert stack.queues() == {"Kept", "Slower", "Renamed", "Gone"}


def test_a_change_set_without_changes_fails_in_awss_words(stack):
    stack.deploy(template(BEFORE))
    change_set = stack.change_set(template(BEFORE))
    assert (change_set["Status"], change_set["ExecutionStatus"]) == ("FAILED", "UNAVAILABLE")
    assert change_set["StatusReason"].startswith("The submitted information didn't contain changes")
    assert (
        error_of(stack.api.execute_change_set, ChangeSetName=change_set["ChangeSetId"])[0] == "InvalidChangeSetStatus"
    )
    assert stack.change_set(template(BEFORE, {"New": "output"}), "outputs")["Status"] == "CREATE_COMPLETE"


def test_change_sets_survive_a_kill_and_go_when_another_is_executed(new_stack, start_server):
    stack = new_stack(start_server())
    named = {"StackName": stack.name}
    for name in ["first", "second", "third"]:
        stack.change_set(template({name.title(): queue()}), name)
    assert error_of(stack.change_set, template(BEFORE), "first")[0] == "AlreadyExistsException"
    stack.server.crash_and_restart()
    for _ in range(2):
        stack.api.delete_change_set(ChangeSetName="third", **named)
    assert error_of(stack.api.describe_change_set, ChangeSetName="third", **named)[0] == "ChangeSetNotFound"
    assert "Second" in stack.api.get_template(ChangeSetName="second", **named)["TemplateBody"]["Resources"]
    stack.api.execute_change_set(ChangeSetName="second", **named)
    assert (stack.wait(), stack.queues()) == ("CREATE_COMPLETE", {"Second"})
    assert error_of(stack.api.execute_change_set, ChangeSetName="first", **named)[0] in {
        "ChangeSetNotFound",
        "InvalidChangeSetStatus",
    }


def test_messages_that_come_after_the_change_set_are_not_dropped_by_it(stack):
    stack.deploy(template({"Jobs": queue()}))
    change_set = stack.change_set(template({"Other": queue()}))
    stack.queue("Jobs").send("tea")
    stack.api.execute_change_set(ChangeSetName=change_set["ChangeSetId"])
    assert (stack.wait(), stack.queues()) == ("UPDATE_ROLLBACK_COMPLETE", {"Jobs"})
    assert "holds 1 message" in stack.reasons("Jobs")
