"""Buckets, their policies and their notifications in templates."""

import json

from access.helpers import allow, denied, deny
from s3.helpers import refused, tag_set
from stacks.helpers import Stack, arn, document, function, ref, resource

from harness import REGION

OBJECTS = {"Fn::Sub": "${Files.Arn}/*"}
ONLY_IMAGES = {"S3Key": {"Rules": [{"Name": "suffix", "Value": ".jpg"}]}}
VERSIONED = {"VersioningConfiguration": {"Status": "Enabled"}}


def call(stack, operation, **members):
    reply = getattr(stack.client("s3"), operation)(Bucket=stack.global_name("Files").lower(), **members)
    return {name: value for name, value in reply.items() if name != "ResponseMetadata"}


def notes(stack, resources):
    """Deploys, and returns what the command says."""
    done = stack.yukue.run("deploy", stack.write(resources))
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def policy_of(*statements):
    return resource("S3::BucketPolicy", Bucket=ref("Files"), PolicyDocument=document(*statements))


def test_a_bucket_stores_its_tags_and_settings_without_a_note_and_loses_them_with_the_template(stack):
    default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "alias/tea"}
    cors = {"AllowedMethods": ["GET"], "AllowedOrigins": ["*"]}
    files = resource(
        "S3::Bucket",
        Tags=tag_set(team="tea"),
        AccessControl="Private",
        AccelerateConfiguration={"AccelerationStatus": "Enabled"},
        BucketEncryption={"ServerSideEncryptionConfiguration": [{"ServerSideEncryptionByDefault": default}]},
        CorsConfiguration={"CorsRules": [{**cors, "Id": "a", "MaxAge": "5", "ExposedHeaders": ["ETag"]}]},
        LoggingConfiguration={"DestinationBucketName": "logs"},
        OwnershipControls={"Rules": [{"ObjectOwnership": "ObjectWriter"}]},
        PublicAccessBlockConfiguration={"BlockPublicAcls": "true"},
        WebsiteConfiguration={"IndexDocument": "index.html"},
    )
    assert "left out" not in notes(stack, {"Files": files})
    expected = {
        "get_bucket_tagging": tag_set(team="tea"),
        "get_bucket_accelerate_configuration": "Enabled",
        "get_bucket_encryption": {"Rules": [{"ApplyServerSideEncryptionByDefault": default}]},
        "get_bucket_cors": [{**cors, "ID": "a", "MaxAgeSeconds": 5, "ExposeHeaders": ["ETag"]}],
        "get_bucket_logging": {"TargetBucket": "logs", "TargetPrefix": ""},
        "get_bucket_ownership_controls": {"Rules": [{"ObjectOwnership": "ObjectWriter"}]},
        "get_public_access_block": {"BlockPublicAcls": True},
        "get_bucket_website": {"Suffix": "index.html"},
    }
    assert {name: next(iter(call(stack, name).values())) for name in expected} == expected
    assert stack.deploy({"Files": files}) == {}

    stack.deploy({"Files": resource("S3::Bucket")})
    assert call(stack, "get_bucket_logging") == {}
    with refused(404, "NoSuchCORSConfiguration"):
        call(stack, "get_bucket_cors")
    with refused(404, "NoSuchTagSet"):
        call(stack, "get_bucket_tagging")


def test_versioning_is_a_note_on_a_closed_server_and_is_stored_under_dev(stack, dev, tmp_path, unique):
    resources, lenient = {"Files": resource("S3::Bucket", **VERSIONED)}, Stack(dev, tmp_path / unique())
    assert "VersioningConfiguration is left out, as yukue keeps no versions" in notes(stack, resources)
    assert "left out" not in notes(lenient, resources)
    assert [call(it, "get_bucket_versioning") for it in [stack, lenient]] == [{}, {"Status": "Enabled"}]


def test_a_bucket_has_domain_names_that_stay_on_this_machine(stack):
    names = {"Fn::Sub": "${Files.DomainName} ${Files.RegionalDomainName}"}
    stack.deploy({"Files": resource("S3::Bucket"), "Q": resource("SQS::Queue", Tags=tag_set(names=names))})
    name = stack.global_name("Files").lower()
    tags = stack.client("sqs").list_queue_tags(QueueUrl=stack.queue("Q").url)["Tags"]
    assert tags == {"names": f"{name}.s3.localhost {name}.s3.{REGION}.localhost"}


def test_a_policy_comes_and_goes_with_its_resource(stack):
    without_tls = deny("s3:*", OBJECTS, Principal="*", Condition={"Bool": {"aws:SecureTransport": False}})
    files, policy = resource("S3::Bucket"), policy_of(without_tls, deny("s3:GetObject", OBJECTS, Principal="*"))
    assert "TLS" not in notes(stack, {"Files": files, "Policy": policy})
    assert len(json.loads(call(stack, "get_bucket_policy")["Policy"])["Statement"]) == 2
    call(stack, "put_object", Key="k")
    with denied("s3:GetObject"):
        call(stack, "get_object", Key="k")
    stack.deploy({"Files": files})
    assert call(stack, "get_object", Key="k")["ContentLength"] == 0


def test_a_policy_with_a_denial_that_cannot_be_evaluated_is_left_out_whole(stack):
    outside = deny("s3:*", OBJECTS, Principal="*", Condition={"StringNotEquals": {"aws:SourceVpce": "vpce-1"}})
    policy = policy_of(allow("s3:GetObject", OBJECTS, Principal="*"), outside)
    said = notes(stack, {"Files": resource("S3::Bucket"), "Policy": policy})
    assert "BucketPolicy is left out" in said and "aws:SourceVpce" in said
    with refused(404, "NoSuchBucketPolicy"):
        call(stack, "get_bucket_policy")


def test_a_policy_needs_its_bucket(stack):
    statement = allow("s3:GetObject", "arn:aws:s3:::missing/*", Principal="*")
    policy = resource("S3::BucketPolicy", Bucket="missing", PolicyDocument=document(statement))
    assert "neither in the template nor on the server" in stack.refusal({"Policy": policy})


def test_a_bucket_that_cdk_empties_passes_the_plan_but_is_not_removed_with_objects(stack):
    queue = {"Q": resource("SQS::Queue")}
    stack.deploy({"Files": resource("S3::Bucket", Tags=tag_set(**{"aws-cdk:auto-delete-objects": "true"})), **queue})
    call(stack, "put_object", Key="k")
    assert "not empty" in stack.refusal(queue)
    assert call(stack, "list_objects_v2")["KeyCount"] == 1


def test_a_bucket_notifies_a_queue_whose_policy_names_the_bucket(stack):
    of_bucket = {"ArnEquals": {"aws:SourceArn": arn("Files")}}
    statement = allow("sqs:SendMessage", Principal={"Service": "s3.amazonaws.com"}, Condition=of_bucket)
    queue = {"Q": resource("SQS::Queue")}
    allowed = {**queue, "P": resource("SQS::QueuePolicy", Queues=[ref("Q")], PolicyDocument=document(statement))}
    entry = {"Queue": arn("Q"), "Event": "s3:ObjectCreated:*", "Filter": ONLY_IMAGES}
    configuration = {"QueueConfigurations": [entry], "EventBridgeConfiguration": {"EventBridgeEnabled": True}}
    files = {"Files": resource("S3::Bucket", NotificationConfiguration=configuration)}
    assert "must allow s3.amazonaws.com" in stack.refusal({**files, **queue})

    assert "EventBridgeConfiguration" not in notes(stack, {**files, **allowed})
    assert stack.queue("Q").take_json()["Event"] == "s3:TestEvent"
    assert stack.deploy({**files, **allowed}) == {}
    for key in ["a.txt", "b.jpg"]:
        call(stack, "put_object", Key=key)
    assert stack.queue("Q").take_json()["Records"][0]["s3"]["object"]["key"] == "b.jpg"

    stack.deploy({"Files": resource("S3::Bucket"), **allowed})
    assert call(stack, "get_bucket_notification_configuration") == {}


def test_an_update_leaves_the_notifications_that_a_bucket_got_from_elsewhere(stack):
    stack.deploy({"Files": resource("S3::Bucket")})
    call(stack, "put_bucket_notification_configuration", NotificationConfiguration={"EventBridgeConfiguration": {}})
    stack.deploy({"Files": resource("S3::Bucket", Tags=tag_set(a="b"))})
    assert call(stack, "get_bucket_notification_configuration") == {"EventBridgeConfiguration": {}}


def test_the_s3_events_of_sam_functions_go_to_their_bucket(stack):
    def on(events, **more):
        return {"Upload": {"Type": "S3", "Properties": {"Bucket": ref("Files"), "Events": events, **more}}}

    done = {"DestinationConfig": {"OnSuccess": {"Type": "SQS", "Destination": arn("Done")}}}
    reading = [{"S3ReadPolicy": {"BucketName": stack.global_name("Files").lower()}}]
    events = on(["s3:ObjectCreated:Put", "s3:ObjectCreated:Copy"], Filter=ONLY_IMAGES)
    resources = {
        "Files": resource("S3::Bucket"),
        "Done": resource("SQS::Queue"),
        "Work": function(Events=events, EventInvokeConfig=done, Policies=reading),
        "Unused": {**function(Events=on("s3:ObjectCreated:*")), "Condition": "Never"},
    }
    stack.deploy(resources, Conditions={"Never": {"Fn::Equals": [1, 2]}})
    assert len(call(stack, "get_bucket_notification_configuration")["LambdaFunctionConfigurations"]) == 2
    call(stack, "put_object", Key="a.jpg")
    assert stack.queue("Done").take_json()["requestPayload"]["Records"][0]["s3"]["object"]["key"] == "a.jpg"
    assert "Ref of a bucket in this template" in stack.refusal({"Work": function(Events=events)})
