"""The CDK CLI, unchanged, with the custom resources that its library adds."""

import sys

import pytest

pytestmark = [pytest.mark.one_machine("It has its own network."), pytest.mark.timeout(600)]


def test_cdk_bootstraps_deploys_compares_hotswaps_rolls_back_and_destroys(project):
    shop = project("cdk")
    # Unpacking the library takes longer than all the rest, so that is kept beside it.
    versions = ("first", "second", "swapped", "failing")
    shop.run(sys.executable, "app.py", *versions, JSII_RUNTIME_PACKAGE_CACHE_ROOT=f"{sys.prefix}/jsii")

    def cdk(command, version, *flags, **expected):
        return shop.run("cdk", command, "--app", version, "--no-notices", *flags, **expected)

    def deploy(version, *flags, **expected):
        return cdk("deploy", version, "--require-approval", "never", *flags, **expected)

    assert "bootstrapped" in cdk("bootstrap", "first")
    deploy("first")
    assert shop.process("shop", "tea") == "first tea"
    outputs = {it["OutputKey"]: it["OutputValue"] for it in shop.stack("shop")["Outputs"]}
    [group] = shop.server.client("logs").describe_log_groups(logGroupNamePrefix=f"/aws/lambda/{outputs['Function']}")[
        "logGroups"
    ]
    assert group["retentionInDays"] == 7
    token = shop.server.client("lambda").get_function(FunctionName=outputs["Function"])["Configuration"]["Environment"]
    assert len(token["Variables"]["TOKEN"]) == 32
    shop.server.client("s3").put_object(Bucket=outputs["Bucket"], Key="invoice", Body=b"1")
    assert any("invoice" in message["Body"] for message in shop.queue("shop", "UploadsUrl").take(2))

    assert "[~] Code" in cdk("diff", "second")
    deploy("second")
    assert shop.process("shop", "tea") == "second tea"
    assert "CREATE_FAILED" in deploy("failing", status=1)
    assert shop.stack("shop")["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
    assert shop.process("shop", "tea") == "second tea"
    assert "hotswapped" in deploy("swapped", "--hotswap")
    assert shop.process("shop", "tea") == "swapped tea"

    cdk("destroy", "second", "--force")
    assert (shop.stack_names(), shop.queue_urls()) == (["CDKToolkit"], [])
