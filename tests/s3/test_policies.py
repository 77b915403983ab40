"""Bucket policies."""

import json

from access.helpers import ROOT, allow, denied, deny, is_allowed, set_policy
from s3.helpers import Upload, error_of, refused

from harness.functions import policy

WITHOUT_TLS = {"Principal": "*", "Condition": {"Bool": {"aws:SecureTransport": "false"}}}


def test_a_policy_is_read_back_until_it_is_deleted(bucket):
    statement = allow("s3:GetObject", f"{bucket.arn}/*", Principal={"AWS": ROOT})
    bucket.set_policy(statement)
    assert json.loads(bucket.call("get_bucket_policy")["Policy"]) == json.loads(policy(statement))
    bucket.call("delete_bucket_policy")
    for operation in ["get_bucket_policy", "get_bucket_policy_status"]:
        with refused(404, "NoSuchBucketPolicy"):
            bucket.call(operation)


def test_a_policy_grants_a_user_what_it_names_and_not_to_a_later_user_of_that_name(bucket, account):
    bucket.fill("open/a", "shut/a")
    user = account.user()
    bucket.set_policy(
        allow("s3:GetObject", f"{bucket.arn}/open/*", Principal={"AWS": user.arn}),
        allow("s3:ListBucket", bucket.arn, Principal={"AWS": user.arn}, Condition={"StringLike": {"s3:prefix": "op*"}}),
    )
    s3 = user.client("s3")
    assert [is_allowed(s3.get_object, Bucket=bucket.name, Key=key) for key in ["open/a", "shut/a"]] == [True, False]
    assert [is_allowed(s3.list_objects_v2, Bucket=bucket.name, Prefix=it) for it in ["open/", ""]] == [True, False]

    user.iam.delete_access_key(UserName=user.name, AccessKeyId=user.id)
    user.iam.delete_user(UserName=user.name)
    user.iam.create_user(UserName=user.name)
    key = user.iam.create_access_key(UserName=user.name)["AccessKey"]
    later = bucket.server.client("s3", key=(key["AccessKeyId"], key["SecretAccessKey"]))
    assert not is_allowed(later.get_object, Bucket=bucket.name, Key="open/a")
    assert user.arn not in bucket.call("get_bucket_policy")["Policy"]


def test_a_denial_holds_for_the_root_key_which_can_still_mend_the_policy(bucket):
    bucket.put("k")
    bucket.set_policy(deny("s3:*", [bucket.arn, f"{bucket.arn}/*"], Principal="*"))
    for operation in ["get_object", "put_object", "delete_object", "create_multipart_upload", "get_object_tagging"]:
        assert not is_allowed(bucket.call, operation=operation, Key="k")
    for operation in ["list_objects_v2", "list_object_versions", "get_bucket_encryption", "delete_bucket"]:
        assert not is_allowed(bucket.call, operation=operation)
    bucket.call("put_bucket_policy", Policy=bucket.call("get_bucket_policy")["Policy"])
    bucket.call("delete_bucket_policy")
    assert bucket.read("k") == b"hello"


def test_a_public_policy_lets_in_every_key_and_nobody_without_one(bucket, account):
    bucket.put("k")
    public = allow("s3:GetObject", f"{bucket.arn}/*", Principal="*")
    bucket.set_policy({**public, "Condition": {"StringEquals": {"aws:PrincipalArn": ROOT}}})
    assert not bucket.call("get_bucket_policy_status")["PolicyStatus"]["IsPublic"]
    bucket.set_policy(public)
    assert bucket.call("get_bucket_policy_status")["PolicyStatus"]["IsPublic"]
    assert is_allowed(account.user().client("s3").get_object, Bucket=bucket.name, Key="k")
    assert error_of(bucket.server.request("GET", f"/{bucket.name}/k", service=None)) == (403, "AccessDenied")


def test_a_policy_can_demand_a_header_with_which_an_upload_is_started(bucket):
    lacks_header = {"Null": {"s3:x-amz-server-side-encryption": "true"}}
    bucket.set_policy(deny("s3:PutObject", f"{bucket.arn}/*", Principal="*", Condition=lacks_header))
    with denied("s3:PutObject"):
        bucket.put("a")
    bucket.put("a", ServerSideEncryption="AES256")
    upload = Upload(bucket, "b", ServerSideEncryption="AES256")
    part = upload.part(1, b"tea")
    assert upload.complete(part)["ETag"] == upload.complete(part)["ETag"]
    assert bucket.keys() == ["a", "b"]


def test_a_client_on_loopback_is_secure_for_a_buckets_policy_alone(bucket, cloud, account):
    old_tls = {"NumericLessThan": {"s3:TlsVersion": 1.2}}
    objects = f"{bucket.arn}/*"
    bucket.set_policy(deny("s3:*", objects, **WITHOUT_TLS), deny("s3:*", objects, Principal="*", Condition=old_tls))
    bucket.put("k")
    user = account.user(allow("s3:*"), deny("s3:*", Condition=WITHOUT_TLS["Condition"]))
    assert not is_allowed(user.client("s3").get_object, Bucket=bucket.name, Key="k")
    queue = cloud.queue()
    set_policy(queue, deny("sqs:SendMessage", **WITHOUT_TLS))
    assert not is_allowed(lambda: queue.send("tea"))


def test_a_wrong_policy_is_refused(bucket):
    right = allow("s3:GetObject", f"{bucket.arn}/*", Principal="*")
    changes = [{"Resource": "*"}, {"Resource": "arn:aws:s3:::other/*"}, {"Action": "sqs:*"}, {"Sid": "s" * 21_000}]
    changes += [{"Condition": {"StringEquals": {"s3:ExistingObjectTag/a": "b"}}}]
    lacking = [{name: it for name, it in right.items() if name != left} for left in ["Principal", "Resource"]]
    for text in ["{", *map(policy, lacking), *(policy({**right, **change}) for change in changes)]:
        with refused(400, "MalformedPolicy"):
            bucket.call("put_bucket_policy", Policy=text)
