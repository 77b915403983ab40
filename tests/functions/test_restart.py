"""Functions and mappings carry on after `kill -9`."""

import pytest

from harness.functions import BRIEF, PARTIAL, fields_of, filters, not_found, numbered, pause, receive_count


@pytest.fixture
def cloud(start_cloud):
    return start_cloud()


def test_a_function_keeps_its_code_and_everything_that_hangs_on_it(cloud):
    function = cloud.function("return 'one'", Publish=True, Tags={"team": "a"}, reserved=2)
    function.replace_code("return 'two'")
    function.api("create_alias", Name="live", FunctionVersion="1")
    function.api("add_permission", StatementId="all", Action="lambda:InvokeFunction", Principal="sns.amazonaws.com")
    function.api("put_function_event_invoke_config", MaximumRetryAttempts=0)

    def described():
        reads = ["list_versions_by_function", "list_aliases", "get_policy", "get_function_concurrency"]
        tags = function.api("get_function")["Tags"]
        return [tags, *(fields_of(function.api(read)) for read in [*reads, "get_function_event_invoke_config"])]

    before = described()
    cloud.server.crash_and_restart()
    assert described() == before
    assert (function.result(Qualifier="live"), function.result()) == ("one", "two")


def test_a_mapping_keeps_its_settings_and_carries_on_by_itself(cloud):
    queue = cloud.queue()
    function = cloud.consume(queue, BatchSize=3, **PARTIAL, **filters({"body": ["wanted"]}))
    cloud.server.crash_and_restart()
    queue.send("dropped", "wanted")
    queue.drains()
    assert function.bodies() == ["wanted"]
    read = cloud.lambdas.get_event_source_mapping(UUID=function.mapping["UUID"])
    assert fields_of(read) == {**fields_of(function.mapping), "State": "Enabled"}


def test_what_was_disabled_or_deleted_stays_so(cloud):
    queue = cloud.queue()
    disabled, deleted = cloud.consume(queue), cloud.consume(queue)
    cloud.lambdas.update_event_source_mapping(UUID=disabled.mapping["UUID"], Enabled=False)
    cloud.lambdas.delete_event_source_mapping(UUID=deleted.mapping["UUID"])
    deleted.api("delete_function")
    cloud.server.crash_and_restart()
    queue.send("a")
    pause()
    assert queue.counts() == (1, 0)
    assert [each["State"] for each in cloud.lambdas.list_event_source_mappings()["EventSourceMappings"]] == ["Disabled"]
    with not_found():
        deleted.api("get_function")


@pytest.mark.parametrize("fifo", [False, True], ids=["standard", "fifo"])
def test_an_interrupted_batch_runs_again_and_a_finished_one_does_not(cloud, fifo):
    queue = cloud.queue("finished", fifo=fifo, visibility=8)
    function = cloud.consume(queue, "'finished' in ids or hold()")
    queue.drains()
    queue.send("interrupted")
    function.calls(2)
    cloud.server.crash_and_restart()
    function.release()
    queue.drains()
    delivered = [(record["body"], receive_count(record)) for record in function.records()]
    assert delivered == [("finished", 1), ("interrupted", 1), ("interrupted", 2)]


def test_a_crash_in_the_middle_of_a_backlog_loses_nothing(cloud):
    queue = cloud.queue(*numbered(100), visibility=BRIEF)
    function = cloud.consume(queue, "time.sleep(0.05)", reserved=2, BatchSize=2)
    function.calls(5)
    cloud.server.crash_and_restart()
    queue.drains()
    assert sorted(set(function.bodies())) == numbered(100)
