"""The settings that are only stored, and what stands in for versions and ACLs."""

import pytest
from s3.helpers import Bucket, refused

AES = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}, "BucketKeyEnabled": False}
KMS = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "alias/tea"}}
BLOCKS = ["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"]
CORS = {"AllowedMethods": ["GET", "PUT"], "AllowedOrigins": ["*"], "MaxAgeSeconds": 5}
ROUTE = {"Condition": {"KeyPrefixEquals": "a/"}, "Redirect": {"ReplaceKeyWith": "b"}}

# Each has its member, a new bucket's value, a value, and what is read after a deletion. An error is its code.
SETTINGS = {
    "bucket_accelerate_configuration": ("AccelerateConfiguration", {}, {"Status": "Enabled"}, None),
    "bucket_cors": ("CORSConfiguration", "NoSuchCORSConfiguration", {"CORSRules": [CORS]}, "NoSuchCORSConfiguration"),
    "bucket_encryption": ("ServerSideEncryptionConfiguration", {"Rules": [AES]}, {"Rules": [KMS]}, {"Rules": [AES]}),
    "bucket_logging": ("BucketLoggingStatus", {}, {"LoggingEnabled": {"TargetBucket": "l", "TargetPrefix": ""}}, None),
    "bucket_ownership_controls": (
        "OwnershipControls",
        {"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]},
        {"Rules": [{"ObjectOwnership": "ObjectWriter"}]},
        "OwnershipControlsNotFoundError",
    ),
    "public_access_block": (
        "PublicAccessBlockConfiguration",
        dict.fromkeys(BLOCKS, True),
        dict.fromkeys(BLOCKS, False),
        "NoSuchPublicAccessBlockConfiguration",
    ),
    "bucket_request_payment": ("RequestPaymentConfiguration", {"Payer": "BucketOwner"}, {"Payer": "Requester"}, None),
    "bucket_versioning": ("VersioningConfiguration", {}, {"Status": "Suspended", "MFADelete": "Disabled"}, None),
    "bucket_website": (
        "WebsiteConfiguration",
        "NoSuchWebsiteConfiguration",
        {"IndexDocument": {"Suffix": "index.html"}, "RoutingRules": [ROUTE]},
        "NoSuchWebsiteConfiguration",
    ),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_starts_as_on_aws_and_is_read_back(bucket, name):
    member, initial, value, deleted = SETTINGS[name]

    def check(expected):
        if isinstance(expected, str):
            with refused(404, expected):
                bucket.call(f"get_{name}")
        else:
            reply = bucket.call(f"get_{name}")
            del reply["ResponseMetadata"]
            assert reply.get(member, reply) == expected

    check(initial)
    bucket.call(f"put_{name}", **{member: value})
    check(value)
    if deleted:
        bucket.call(f"delete_{name}")
        check(deleted)


def test_a_setting_has_a_limit(bucket):
    with refused(400, "InvalidRequest"):
        bucket.call("put_bucket_cors", CORSConfiguration={"CORSRules": [{**CORS, "AllowedOrigins": ["o" * 70_000]}]})


def test_versioning_can_be_enabled_only_under_dev(bucket, dev, unique):
    enabled = {"VersioningConfiguration": {"Status": "Enabled"}}
    with refused(501, "NotImplemented"):
        bucket.call("put_bucket_versioning", **enabled)
    assert "Status" not in bucket.call("get_bucket_versioning")
    lenient = Bucket(dev, unique())
    lenient.call("put_bucket_versioning", **enabled)
    assert lenient.call("get_bucket_versioning")["Status"] == "Enabled"


def test_a_bucket_is_emptied_by_listing_and_deleting_its_versions(bucket, s3):
    bucket.fill("a", "a", "b c", "d/e")
    assert bucket.call("list_object_versions", Delimiter="/")["CommonPrefixes"] == [{"Prefix": "d/"}]
    pages = s3.get_paginator("list_object_versions").paginate(Bucket=bucket.name, MaxKeys=2)
    versions = [(it["Key"], it["VersionId"], it["IsLatest"]) for page in pages for it in page["Versions"]]
    assert versions == [(key, "null", True) for key in ["a", "b c", "d/e"]]
    bucket.call("delete_objects", Delete={"Objects": [{"Key": key, "VersionId": id} for key, id, _ in versions]})
    assert bucket.keys() == []


def test_replication_and_object_lock_are_never_configured(bucket):
    with refused(404, "ReplicationConfigurationNotFoundError"):
        bucket.call("get_bucket_replication")
    with refused(404, "ObjectLockConfigurationNotFoundError"):
        bucket.call("get_object_lock_configuration")
    with refused(501, "NotImplemented"):
        bucket.call("put_bucket_replication", ReplicationConfiguration={"Role": "r", "Rules": []})
    with refused(501, "NotImplemented"):
        bucket.call("put_object_lock_configuration", ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})


@pytest.mark.parametrize(("subject", "members"), [("bucket", {}), ("object", {"Key": "k"})])
def test_the_only_acl_is_private(bucket, subject, members):
    bucket.put("k")
    acl = bucket.call(f"get_{subject}_acl", **members)
    owner = {"Grantee": {"Type": "CanonicalUser", "ID": acl["Owner"]["ID"]}, "Permission": "FULL_CONTROL"}
    assert acl["Grants"] == [owner]
    bucket.call(f"put_{subject}_acl", ACL="private", **members)
    bucket.call(f"put_{subject}_acl", AccessControlPolicy={"Grants": [owner], "Owner": acl["Owner"]}, **members)
    other = {"Grants": [{"Grantee": {"Type": "Group", "URI": "everyone"}, "Permission": "READ"}]}
    for wrong in [{"ACL": "public-read"}, {"GrantRead": "id=other"}, {"AccessControlPolicy": other}]:
        with refused(501, "NotImplemented"):
            bucket.call(f"put_{subject}_acl", **wrong, **members)
    assert bucket.read("k") == b"hello"
