"""Weighted aliases, provisioned concurrency, VPC settings and SnapStart in templates."""

from templates.helpers import att, function, notes, ref, resource, sam

VPC = {"SubnetIds": ["subnet-0a1"], "SecurityGroupIds": ["sg-0c3"]}


def with_alias(**properties):
    version = resource("Lambda::Version", FunctionName=ref("Work"))
    alias = resource(
        "Lambda::Alias", FunctionName=ref("Work"), Name="live", FunctionVersion=att("Old", "Version"), **properties
    )
    return sam(Work=function(), Old=version, New=version, Live=alias)


def provisioned(stack):
    configs = stack.client("lambda").list_provisioned_concurrency_configs(FunctionName=stack.named("Work"))
    return [config["RequestedProvisionedConcurrentExecutions"] for config in configs["ProvisionedConcurrencyConfigs"]]


def test_an_alias_gets_and_loses_its_weights_and_provisioned_concurrency(stack):
    routing = {"AdditionalVersionWeights": [{"FunctionVersion": att("New", "Version"), "FunctionWeight": "0.25"}]}
    concurrency = {"ProvisionedConcurrentExecutions": "3"}
    assert notes(stack.deploy(with_alias(RoutingConfig=routing, ProvisionedConcurrencyConfig=concurrency))) == []
    alias = stack.client("lambda").get_alias(FunctionName=stack.named("Work"), Name="live")
    [other] = {"1", "2"} - {alias["FunctionVersion"]}
    assert (alias["RoutingConfig"], provisioned(stack)) == ({"AdditionalVersionWeights": {other: 0.25}}, [3])
    stack.deploy(with_alias())
    alias = stack.client("lambda").get_alias(FunctionName=stack.named("Work"), Name="live")
    assert (alias.get("RoutingConfig"), provisioned(stack)) == (None, [])


def test_a_weight_over_one_is_refused(stack):
    routing = {"AdditionalVersionWeights": [{"FunctionVersion": att("New", "Version"), "FunctionWeight": 25}]}
    assert "less than or equal to 1.0" in stack.refusal(with_alias(RoutingConfig=routing))


def test_the_provisioned_concurrency_of_sam_follows_its_alias_to_each_version(stack):
    settings = {"AutoPublishAlias": "live", "ProvisionedConcurrencyConfig": {"ProvisionedConcurrentExecutions": 2}}
    for description in ("one", "two"):
        assert notes(stack.deploy(sam(Work=function(Description=description, **settings)))) == []
        assert provisioned(stack) == [2]


def test_vpc_settings_and_snap_start_are_stored_until_the_template_drops_them(stack):
    assert notes(stack.deploy(sam(Work=function(VpcConfig=VPC, SnapStart={"ApplyOn": "PublishedVersions"})))) == []
    read = stack.configuration("Work")
    assert (read["VpcConfig"]["SubnetIds"], read["SnapStart"]["ApplyOn"]) == (VPC["SubnetIds"], "PublishedVersions")
    stack.deploy(sam(Work=function()))
    read = stack.configuration("Work")
    assert (read.get("VpcConfig"), read["SnapStart"]["ApplyOn"]) == (None, "None")


def test_vpc_settings_that_refer_to_what_yukue_lacks_are_dropped_without_a_note(stack):
    vpc = {**VPC, "SecurityGroupIds": [ref("Group")]}
    summary = stack.deploy(sam(Group=resource("EC2::SecurityGroup"), Work=function(VpcConfig=vpc)))
    assert notes(summary) == ["Group: AWS::EC2::SecurityGroup is left out."]
    assert "VpcConfig" not in stack.configuration("Work")


def test_a_function_is_held_to_the_model(stack):
    assert "at 'environment.variables'" in stack.refusal(sam(Work=function(Environment={"Variables": {"A": "1"}})))
