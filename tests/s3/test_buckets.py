import pytest
from botocore.exceptions import ClientError
from s3.helpers import Bucket, Upload, error_of, refused


def test_a_bucket_is_listed_until_it_is_deleted(s3, bucket):
    assert [it["Name"] for it in s3.list_buckets(Prefix=bucket.name)["Buckets"]] == [bucket.name]
    assert bucket.call("head_bucket")["BucketRegion"] == "us-east-1"
    bucket.call("delete_bucket")
    assert s3.list_buckets(Prefix=bucket.name)["Buckets"] == []
    with refused(404, "404"):
        bucket.call("head_bucket")


def test_only_us_east_1_takes_a_second_creation_and_it_keeps_the_objects(bucket, s3, unique):
    bucket.put("k")
    bucket.call("create_bucket")
    assert (bucket.keys(), bucket.call("get_bucket_location")["LocationConstraint"]) == (["k"], None)

    irish = {"Bucket": unique(), "CreateBucketConfiguration": {"LocationConstraint": "eu-west-1"}}
    s3.create_bucket(**irish)
    assert s3.get_bucket_location(Bucket=irish["Bucket"])["LocationConstraint"] == "eu-west-1"
    with refused(409, "BucketAlreadyOwnedByYou"):
        s3.create_bucket(**irish)


@pytest.mark.parametrize("name", ["ab", "Upper", "under_score", "_console", "a" * 64, "127.0.0.1"])
def test_a_bad_name_is_refused(s3, name):
    with refused(400, "InvalidBucketName"):
        s3.create_bucket(Bucket=name)


def test_a_bucket_with_an_object_cannot_be_deleted(bucket):
    bucket.put("k")
    with refused(409, "BucketNotEmpty"):
        bucket.call("delete_bucket")
    assert bucket.read("k") == b"hello"


def test_a_new_bucket_inherits_nothing_from_a_deleted_one_of_its_name(bucket):
    Upload(bucket).part(1, b"old")
    bucket.set_rules({"Status": "Enabled", "Filter": {}, "Expiration": {"Days": 1}})
    bucket.call("delete_bucket")
    bucket.call("create_bucket")
    assert "Uploads" not in bucket.call("list_multipart_uploads")
    with refused(404, "NoSuchLifecycleConfiguration"):
        bucket.call("get_bucket_lifecycle_configuration")


def test_a_missing_bucket_is_named_as_the_fault(bucket):
    bucket.call("delete_bucket")
    for call in (lambda: bucket.put("k"), lambda: bucket.get("k"), bucket.keys, lambda: Upload(bucket)):
        with refused(404, "NoSuchBucket"):
            call()


def test_a_bucket_can_be_named_in_the_host(server, bucket):
    headers = {"Host": f"{bucket.name}.localhost:{server.port}", "X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}
    assert server.request("PUT", "/a/b", b"by host", headers, "s3")[0] == 200
    assert b"<Key>a/b</Key>" in server.request("GET", "/?list-type=2", b"", headers, "s3")[2]
    assert bucket.read("a/b") == b"by host"


SUPPORTED = """
    AbortMultipartUpload CompleteMultipartUpload CreateBucket CreateMultipartUpload DeleteBucket DeleteBucketLifecycle
    DeleteObject DeleteObjects GetBucketLifecycle GetBucketLifecycleConfiguration GetBucketLocation GetObject HeadBucket
    HeadObject ListBuckets ListMultipartUploads ListObjects ListObjectsV2 ListParts PutBucketLifecycle
    PutBucketLifecycleConfiguration PutObject UploadPart CopyObject UploadPartCopy ListObjectVersions
    GetBucketPolicyStatus GetBucketReplication GetObjectLockConfiguration
"""
SUBJECTS = """
    BucketAccelerateConfiguration BucketAcl BucketCors BucketEncryption BucketLogging BucketOwnershipControls
    BucketPolicy BucketRequestPayment BucketTagging BucketVersioning BucketWebsite ObjectAcl ObjectTagging
    PublicAccessBlock BucketNotification BucketNotificationConfiguration
"""


def test_every_other_operation_of_s3_is_refused_and_changes_nothing(server, bucket, s3, unique):
    empty, model, answers = Bucket(server, unique(), s3), s3.meta.service_model, {}
    bucket.put("k")
    of_subjects = {verb + subject for verb in ["Get", "Put", "Delete"] for subject in SUBJECTS.split()}
    for name in set(model.operation_names) - set(SUPPORTED.split()) - of_subjects:
        http = model.operation_model(name).http
        route, _, query = http["requestUri"].partition("?")
        if route.startswith("/{Bucket}"):
            path = f"/{bucket.name}/k" if "Key" in route else f"/{empty.name}"
            headers = {"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}
            reply = server.request(http["method"], f"{path}?{query}", b"", headers, "s3")
            answers[name] = error_of(reply)
    assert len(answers) > 35
    assert {name: answer for name, answer in answers.items() if answer != (501, "NotImplemented")} == {}
    assert (bucket.read("k"), empty.keys()) == (b"hello", [])


@pytest.mark.parametrize(
    "promise",
    [
        {"ACL": "public-read"},
        {"ObjectLockLegalHoldStatus": "ON"},
        {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32},
    ],
    ids=lambda promise: next(iter(promise)),
)
def test_a_write_that_asks_for_what_would_not_happen_is_refused(bucket, promise):
    with refused(501, "NotImplemented"):
        bucket.put("k", **promise)
    with refused(501, "NotImplemented"):
        Upload(bucket, **promise)
    with refused(501, "NotImplemented"):
        bucket.call("copy_object", Key="k", CopySource=f"{bucket.name}/source", **promise)
    assert bucket.keys() == []


def test_a_refusal_names_what_is_missing(bucket):
    bucket.put("k")
    for word, operation, members in [
        ("retention", "get_object_retention", {"Key": "k"}),
        ("versioning", "put_bucket_versioning", {"VersioningConfiguration": {"Status": "Enabled"}}),
        ("versions", "get_object", {"Key": "k", "VersionId": "3"}),
    ]:
        with pytest.raises(ClientError, match=rf"\(NotImplemented\).* operation.*: .*{word}"):
            bucket.call(operation, **members)


def test_an_upload_from_a_form_is_refused(dev, unique):
    bucket, form = Bucket(dev, unique()), {"Content-Type": "multipart/form-data; boundary=b"}
    assert error_of(dev.request("POST", f"/{bucket.name}", b"--b--\r\n", form, None)) == (501, "NotImplemented")


def test_buckets_are_listed_in_pages(server, unique):
    prefix = unique()
    s3 = [Bucket(server, f"{prefix}-{letter}") for letter in "cab"][0].s3
    pages = s3.get_paginator("list_buckets").paginate(Prefix=prefix, MaxBuckets=2)
    assert [[it["Name"][-1] for it in page["Buckets"]] for page in pages] == [["a", "b"], ["c"]]
    with refused(400, "InvalidArgument"):
        s3.list_buckets(ContinuationToken="not a token")
