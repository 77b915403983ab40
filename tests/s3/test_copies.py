"""CopyObject and UploadPartCopy."""

import datetime

import pytest
from access.helpers import allow, denied
from boto3.s3.transfer import TransferConfig
from s3.helpers import MEBIBYTE, Bucket, Upload, crc32, digest, error_of, etag, noise, refused

PAST = datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC)
FUTURE = datetime.datetime(2201, 1, 1, tzinfo=datetime.UTC)


def copy(bucket, source, key, **members):
    return bucket.call("copy_object", Key=key, CopySource={"Bucket": bucket.name, "Key": source}, **members)


def test_a_copy_has_the_data_metadata_tags_and_checksum_of_its_source_and_outlasts_it(bucket, server, unique):
    other, key = Bucket(server, unique()), "a b+c/é?%.txt"
    bucket.put(key, b"tea", ContentType="text/plain", Metadata={"a": "b"}, Tagging="team=tea")
    reply = other.call("copy_object", Key="k", CopySource={"Bucket": bucket.name, "Key": key}, Metadata={"x": "y"})
    result = reply["CopyObjectResult"]
    assert (result["ETag"], result["ChecksumCRC32"]) == (etag(b"tea"), crc32(b"tea"))
    bucket.call("delete_object", Key=key)
    got = other.get("k")
    assert (got["Body"].read(), got["ContentType"], got["Metadata"]) == (b"tea", "text/plain", {"a": "b"})
    assert other.tags_of("k") == {"team": "tea"}


def test_directives_replace_the_metadata_and_the_tags(bucket):
    bucket.put("a", Metadata={"a": "b"}, Tagging="team=tea")
    copy(bucket, "a", "b", MetadataDirective="REPLACE", Metadata={"x": "y"})
    copy(bucket, "a", "c", TaggingDirective="REPLACE", Tagging="team=coffee")
    assert (bucket.head("b")["Metadata"], bucket.tags_of("b")) == ({"x": "y"}, {"team": "tea"})
    assert (bucket.head("c")["Metadata"], bucket.tags_of("c")) == ({"a": "b"}, {"team": "coffee"})


def test_a_copy_can_get_another_checksum(bucket):
    expected = bucket.put("sha", ChecksumAlgorithm="SHA256")["ChecksumSHA256"]
    bucket.put("crc")
    assert copy(bucket, "crc", "k", ChecksumAlgorithm="SHA256")["CopyObjectResult"]["ChecksumSHA256"] == expected
    assert bucket.head("k", ChecksumMode="ENABLED")["ChecksumSHA256"] == expected


def test_a_copy_onto_itself_must_change_something(bucket):
    bucket.put("k")
    with refused(400, "InvalidRequest"):
        copy(bucket, "k", "k")
    copy(bucket, "k", "k", MetadataDirective="REPLACE", ContentType="text/plain")
    assert (bucket.read("k"), bucket.head("k")["ContentType"]) == (b"hello", "text/plain")


def test_a_copy_is_held_to_its_conditions(bucket):
    bucket.fill("a", "taken")
    failing = {"CopySourceIfMatch": etag(b"x"), "CopySourceIfNoneMatch": etag(b"a"), "IfNoneMatch": "*"}
    failing |= {"CopySourceIfModifiedSince": FUTURE, "CopySourceIfUnmodifiedSince": PAST}
    for name, value in failing.items():
        with refused(412, "PreconditionFailed"):
            copy(bucket, "a", "taken", **{name: value})
    assert bucket.read("taken") == b"taken"
    copy(bucket, "a", "taken", CopySourceIfMatch=etag(b"a"), CopySourceIfUnmodifiedSince=PAST, IfMatch=etag(b"taken"))
    assert bucket.read("taken") == b"a"


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("", (400, "InvalidArgument")),
        ("BUCKET", (400, "InvalidArgument")),
        ("BUCKET/%ff", (400, "InvalidArgument")),
        ("BUCKET/missing", (404, "NoSuchKey")),
        ("BUCKET-missing/k", (404, "NoSuchBucket")),
        ("BUCKET/k?versionId=3", (501, "NotImplemented")),
    ],
)
def test_a_wrong_source_leaves_the_target_as_it_was(bucket, source, error):
    bucket.put("k")
    reply = bucket.request("PUT", "k", headers={"x-amz-copy-source": source.replace("BUCKET", bucket.name)})
    assert (error_of(reply), bucket.read("k")) == (error, b"hello")


def test_a_copy_needs_permissions_on_both_objects_and_on_their_tags(bucket, account):
    bucket.put("a", Tagging="team=tea")
    needed = {"s3:GetObject": "a", "s3:GetObjectTagging": "a", "s3:PutObject": "b", "s3:PutObjectTagging": "b"}
    user = account.user()

    def copy_without(lacking):
        user.hold_to(*(allow(action, f"{bucket.arn}/{key}") for action, key in needed.items() if action != lacking))
        user.client("s3").copy_object(Bucket=bucket.name, Key="b", CopySource=f"{bucket.name}/a")

    for action in needed:
        with denied(action):
            copy_without(action)
    assert bucket.keys() == ["a"]
    copy_without(None)
    assert bucket.keys() == ["a", "b"]


def test_a_large_object_is_copied_in_parts_and_then_whole(bucket, s3):
    data, config = noise(6 * MEBIBYTE), TransferConfig(multipart_threshold=1, multipart_chunksize=5 * MEBIBYTE)
    bucket.put("a", data)
    s3.copy({"Bucket": bucket.name, "Key": "a"}, bucket.name, "b", Config=config)
    assert bucket.head("b")["ETag"].endswith('-2"')
    assert copy(bucket, "b", "c")["CopyObjectResult"]["ETag"] == etag(data)
    assert digest(bucket.read("c")) == digest(data)


def test_a_part_is_copied_only_from_a_range_inside_its_source(bucket):
    bucket.put("a", b"0123456789")
    upload, source = Upload(bucket), {"PartNumber": 1, "CopySource": f"{bucket.name}/a"}
    for wrong in ["bytes=0-10", "bytes=2-", "bytes=-2", "2-4"]:
        with refused(400, "InvalidArgument"):
            upload.call("upload_part_copy", CopySourceRange=wrong, **source)
    result = upload.call("upload_part_copy", CopySourceRange="bytes=2-4", **source)["CopyPartResult"]
    upload.complete({"PartNumber": 1, "ETag": result["ETag"]})
    assert bucket.read("k") == b"234"
