"""The tags of buckets and objects."""

import pytest
from access.helpers import allow, denied
from s3.helpers import Upload, refused, tag_set

from harness.functions import ACCOUNT


def test_a_buckets_tags_are_replaced_and_deleted(bucket):
    for tags in [tag_set(a="1", b=""), tag_set(c="é 2")]:
        bucket.call("put_bucket_tagging", Tagging={"TagSet": tags})
        assert bucket.call("get_bucket_tagging")["TagSet"] == tags
    bucket.call("delete_bucket_tagging")
    with refused(404, "NoSuchTagSet"):
        bucket.call("get_bucket_tagging")


def test_s3_control_changes_the_tags_that_a_bucket_was_created_with(server, s3, unique, account):
    name = unique()
    s3.create_bucket(Bucket=name, CreateBucketConfiguration={"Tags": tag_set(a="1", b="2")})
    path, headers = f"/v20180820/tags/arn%3Aaws%3As3%3A%3A%3A{name}", {"x-amz-account-id": ACCOUNT}

    def control(client):
        """Returns the client, which no longer puts the account before the host."""

        def drop_account(request, **_):
            request.url = request.url.replace(f"//{ACCOUNT}.", "//")
            assert request.url.startswith(server.url + "/")

        client.meta.events.register_first("before-sign", drop_account)
        return client

    root, resource = control(server.client("s3control")), {"AccountId": ACCOUNT, "ResourceArn": f"arn:aws:s3:::{name}"}
    user = control(account.user().client("s3control"))
    calls = {"TagResource": ("tag_resource", {"Tags": tag_set(b="3", c="4")})}
    calls |= {"UntagResource": ("untag_resource", {"TagKeys": ["a"]})}
    calls |= {"ListTagsForResource": ("list_tags_for_resource", {})}
    for action, (operation, members) in calls.items():
        with denied(f"s3:{action}"):
            getattr(user, operation)(**resource, **members)
        reply = getattr(root, operation)(**resource, **members)
    assert reply["Tags"] == s3.get_bucket_tagging(Bucket=name)["TagSet"] == tag_set(b="3", c="4")
    assert server.request("GET", path, headers=headers, service=None)[0] == 403


def test_an_objects_tags_change_without_the_object(bucket):
    bucket.put("k", Tagging="a=1&b=x%20y")
    before = bucket.get("k")
    assert (bucket.tags_of("k"), before["TagCount"]) == ({"a": "1", "b": "x y"}, 2)
    bucket.call("put_object_tagging", Key="k", Tagging={"TagSet": tag_set(c="3")})
    assert bucket.tags_of("k") == {"c": "3"}
    bucket.call("delete_object_tagging", Key="k")
    after = bucket.get("k")
    assert (bucket.tags_of("k"), after["Body"].read(), after["LastModified"]) == ({}, b"hello", before["LastModified"])
    with refused(404, "NoSuchKey"):
        bucket.call("put_object_tagging", Key="missing", Tagging={"TagSet": []})


def test_a_multipart_upload_gives_its_object_its_tags_and_a_new_object_has_none(bucket):
    upload = Upload(bucket, Tagging="a=1")
    upload.complete(upload.part(1, b"tea"))
    assert bucket.tags_of("k") == {"a": "1"}
    bucket.put("k")
    assert bucket.tags_of("k") == {}


@pytest.mark.parametrize(
    "tags",
    [tag_set(a="1") * 2, tag_set(**{"k" * 129: ""}), tag_set(a="v" * 257), tag_set(a="<"), tag_set(**{"aws:a": ""})],
)
def test_a_wrong_tag_is_refused(bucket, tags):
    bucket.put("k")
    with refused(400, "InvalidTag"):
        bucket.call("put_bucket_tagging", Tagging={"TagSet": tags})
    with refused(400, "InvalidTag"):
        bucket.call("put_object_tagging", Key="k", Tagging={"TagSet": tags})


def test_a_bucket_has_fifty_tags_and_an_object_ten(bucket):
    tags = tag_set(**{f"k{number}": "" for number in range(51)})
    bucket.call("put_bucket_tagging", Tagging={"TagSet": tags[:50]})
    with refused(400, "BadRequest"):
        bucket.call("put_bucket_tagging", Tagging={"TagSet": tags})
    bucket.put("ten", Tagging="&".join(tag["Key"] for tag in tags[:10]))
    with refused(400, "BadRequest"):
        bucket.put("eleven", Tagging="&".join(tag["Key"] for tag in tags[:11]))
    assert bucket.keys() == ["ten"]


def test_tags_need_permissions_of_their_own(bucket, account):
    bucket.put("k", Tagging="a=1")
    user = account.user(allow(["s3:PutObject", "s3:GetObject"])).client("s3")
    assert "TagCount" not in user.get_object(Bucket=bucket.name, Key="k")
    with denied("s3:PutObjectTagging"):
        user.put_object(Bucket=bucket.name, Key="k", Tagging="a=2")
