"""Routing, headers and XML, as clients without an SDK's model see them."""

import socket
from email.utils import parsedate_to_datetime
from xml.etree import ElementTree

import pytest
from s3.helpers import UNSIGNED, Bucket, Upload, error_of, etag

NAMESPACE = "{http://s3.amazonaws.com/doc/2006-03-01/}"
NOT_IMPLEMENTED = (501, "NotImplemented")
INVALID_ARGUMENT = (400, "InvalidArgument")
MALFORMED_XML = (400, "MalformedXML")


def children(element):
    return {child.tag.removeprefix(NAMESPACE): child.text or "" for child in element}


def document(reply):
    status, headers, body = reply
    assert (status, headers["Content-Type"]) == (200, "application/xml")
    return ElementTree.fromstring(body)


def test_each_reply_has_the_root_element_that_aws_gives_it(server, bucket):
    bucket.set_rules({"Status": "Enabled", "Filter": {}, "Expiration": {"Days": 1}})
    upload = Upload(bucket)
    tag = upload.part(1, b"x")["ETag"].strip('"')
    parts = (
        f"<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>{tag}</ETag></Part></CompleteMultipartUpload>"
    )
    for method, target, body, root in [
        ("GET", "", "", "ListBucketResult"),
        ("GET", "?list-type=2", "", "ListBucketResult"),
        ("GET", "?location", "", "LocationConstraint"),
        ("GET", "?lifecycle", "", "LifecycleConfiguration"),
        ("GET", "?uploads", "", "ListMultipartUploadsResult"),
        ("POST", "k?uploads", "", "InitiateMultipartUploadResult"),
        ("GET", f"k?uploadId={upload.id}", "", "ListPartsResult"),
        ("POST", f"k?uploadId={upload.id}", parts, "CompleteMultipartUploadResult"),
        ("POST", "?delete", "<Delete><Object><Key>k</Key></Object></Delete>", "DeleteResult"),
    ]:
        assert document(bucket.request(method, target, body.encode())).tag == NAMESPACE + root
    assert document(server.request("GET", "/", b"", UNSIGNED, "s3")).tag == NAMESPACE + "ListAllMyBucketsResult"


def test_a_listing_has_quoted_tags_iso_times_and_names_that_are_encoded_on_request(bucket):
    key = "a b&<c>"
    bucket.put(key, b"four")
    plain, encoded = (
        children(document(bucket.request("GET", query)).find(f"{NAMESPACE}Contents"))
        for query in ("?list-type=2", "?list-type=2&encoding-type=url")
    )
    modified = plain.pop("LastModified")
    assert plain == {"Key": key, "ETag": etag(b"four"), "Size": "4", "StorageClass": "STANDARD"}
    assert encoded["Key"] == "a%20b%26%3Cc%3E"
    header = parsedate_to_datetime(bucket.head(key)["ResponseMetadata"]["HTTPHeaders"]["last-modified"])
    assert (modified[:-5], modified[-5], modified[-1]) == (header.strftime("%Y-%m-%dT%H:%M:%S"), ".", "Z")


def test_an_error_is_xml_with_the_requests_id(bucket):
    status, headers, body = bucket.request("GET", "missing")
    error = ElementTree.fromstring(body)
    assert (status, headers["Content-Type"], error.tag) == (404, "application/xml", "Error")
    assert children(error) == {
        "Code": "NoSuchKey",
        "Message": "The specified key does not exist.",
        "RequestId": headers["x-amz-request-id"],
    }


@pytest.mark.parametrize(
    ("request_line", "header", "status"),
    [
        ("HEAD /{}/missing", "", 404),
        ("HEAD /{}/k", 'If-Match: "x"\r\n', 412),
        ("GET /{}/k", "If-None-Match: *\r\n", 304),
    ],
)
def test_a_failed_head_and_an_unmodified_object_have_no_body(dev, unique, request_line, header, status):
    bucket = Bucket(dev, unique())
    bucket.put("k")
    head, rest = exchange(dev, request_line.format(bucket.name), header).split(b"\r\n\r\n")
    assert (int(head.split()[1]), rest) == (status, b"")


def exchange(server, request_line, headers=""):
    """Sends an unsigned request without a body, and returns every byte of the reply."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        text = f"{request_line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}\r\n"
        connection.sendall(text.encode("latin-1"))
        return connection.makefile("rb").read()


@pytest.mark.parametrize("method", ["GET", "PUT", "POST", "DELETE"])
@pytest.mark.parametrize("query", ["torrent", "legal-hold", "legal-hold=1", "unheard-of", "retention=", "abac=on"])
def test_a_subresource_that_is_not_served_is_never_taken_for_the_plain_operation(server, bucket, unique, method, query):
    empty = Bucket(server, unique(), bucket.s3)
    bucket.put("k")
    assert error_of(bucket.request(method, f"k?{query}", b"<Other/>")) == NOT_IMPLEMENTED
    assert error_of(empty.request(method, f"?{query}")) == NOT_IMPLEMENTED
    assert (bucket.read("k"), empty.keys()) == (b"hello", [])


def test_a_served_subresource_in_the_wrong_place_changes_nothing(server, bucket, unique):
    empty = Bucket(server, unique(), bucket.s3)
    bucket.put("k")
    for method, target in [
        ("DELETE", "k?lifecycle"),
        ("DELETE", "k?acl"),
        ("DELETE", "k?policy"),
        ("PUT", "k?versioning"),
        ("PUT", "k?uploads"),
        ("PUT", "k?delete"),
        ("PUT", "k?partNumber=1"),
        ("PUT", "k?uploadId=u"),
        ("POST", "k"),
        ("PATCH", "k"),
    ]:
        assert error_of(bucket.request(method, target, b"other")) == NOT_IMPLEMENTED, target
    assert error_of(empty.request("DELETE", "?uploads")) == NOT_IMPLEMENTED
    assert (bucket.read("k"), empty.keys()) == (b"hello", [])


@pytest.mark.parametrize("name", ["-abc", "abc-", "a..b", "xn--abc"])
def test_a_bad_bucket_name_is_refused_in_every_operation(server, name):
    for method, path in [("PUT", f"/{name}"), ("GET", f"/{name}/k")]:
        assert error_of(server.request(method, path, b"", UNSIGNED, "s3")) == (400, "InvalidBucketName")


def test_a_path_is_decoded_before_it_is_split_and_must_be_utf_8(dev, unique):
    bucket = Bucket(dev, unique())
    assert dev.request("PUT", f"/{bucket.name}%2Fa/b+c%2Fd", b"kept", service=None)[0] == 200
    assert bucket.read("a/b+c/d") == b"kept"
    assert error_of(dev.request("PUT", f"/{bucket.name}/%FF", service=None)) == (400, "InvalidURI")
    assert error_of(bucket.request("GET", "k" * 1025)) == (400, "KeyTooLongError")


@pytest.mark.parametrize(
    ("header", "value"),
    [
        *(("Range", value) for value in ["bytes=3-1", "bytes=0-1,3-4", "lines=0-1", "bytes=a-", "bytes=+1-2", "0-1"]),
        ("If-Match", "not a tag"),
        ("If-None-Match", '"open'),
        ("If-Modified-Since", "yesterday"),
    ],
)
def test_a_malformed_header_is_refused(bucket, header, value):
    bucket.put("k")
    assert error_of(bucket.request("GET", "k", headers={header: value})) == INVALID_ARGUMENT


def test_an_empty_header_counts_as_none_and_a_weak_tag_as_the_strong_one(bucket):
    tag = bucket.put("k")["ETag"]
    for headers in [
        {"Range": "", "If-Match": "", "If-Modified-Since": ""},
        {"If-Match": f"W/{tag}"},
        {"If-Match": "*"},
    ]:
        assert bucket.request("GET", "k", headers=headers)[::2] == (200, b"hello")


def test_an_empty_object_has_only_a_suffix_range(bucket):
    bucket.put("empty", b"")
    assert bucket.request("GET", "empty", headers={"Range": "bytes=-5"})[::2] == (200, b"")
    for value in ("bytes=0-", "bytes=-0"):
        assert error_of(bucket.request("GET", "empty", headers={"Range": value})) == (416, "InvalidRange")


def test_an_argument_that_is_given_twice_or_is_no_number_is_refused(dev, unique):
    bucket = Bucket(dev, unique())
    for query in ("?max-keys=many", "?max-keys=99999999999"):
        assert error_of(bucket.request("GET", query)) == INVALID_ARGUMENT
    assert error_of(bucket.request("GET", "?prefix=a&prefix=b")) == (400, "InvalidRequest")
    for headers, code in [
        ("x-amz-meta-a: 1\r\nx-amz-meta-a: 2\r\n", b"InvalidRequest"),
        ("If-None-Match: *\r\nIf-None-Match: *\r\n", b"InvalidRequest"),
        ("x-amz-meta-a: \xff\r\n", b"InvalidArgument"),
    ]:
        assert b"<Code>%b</Code>" % code in exchange(dev, f"PUT /{bucket.name}/k", headers)
    assert bucket.keys() == []


def lifecycle(filter_content="<Prefix>a</Prefix>", days="1"):
    rule = f"<Status>Enabled</Status><Filter>{filter_content}</Filter><Expiration><Days>{days}</Days></Expiration>"
    return f"<LifecycleConfiguration><Rule>{rule}</Rule></LifecycleConfiguration>"


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("POST", "?delete", "not XML"),
        ("POST", "?delete", "<Delete><Object><Key>k</Key></Object>"),
        ("POST", "?delete", "<Other><Object><Key>k</Key></Object></Other>"),
        ("POST", "?delete", "<Delete/>"),
        ("POST", "?delete", "<Delete><Object/></Delete>"),
        ("POST", "?delete", "<Delete><Object><Key>k</Key><Etag>other</Etag></Object></Delete>"),
        ("POST", "?delete", "<Delete><Object><Key>k</Key></Object><Quiet>maybe</Quiet></Delete>"),
        ("POST", "k?uploadId=u", ""),
        ("PUT", "?lifecycle", "<LifecycleConfiguration/>"),
        ("PUT", "?lifecycle", lifecycle("<Prefx>a</Prefx>")),
        ("PUT", "?lifecycle", lifecycle(days="soon")),
        ("PUT", "?lifecycle", lifecycle(days=str(2**31))),
    ],
)
def test_malformed_xml_is_refused(bucket, method, target, body):
    bucket.put("k")
    assert error_of(bucket.request(method, target, body.encode())) == MALFORMED_XML
    assert bucket.keys() == ["k"]


def test_a_deletion_of_many_needs_a_body_and_heeds_each_objects_tag(bucket):
    bucket.fill("a", "b")
    assert error_of(bucket.request("POST", "?delete")) == (400, "MissingRequestBodyError")
    reply = bucket.call("delete_objects", Delete={"Objects": [{"Key": key, "ETag": etag(b"a")} for key in "ab"]})
    assert [(error["Key"], error["Code"]) for error in reply["Errors"]] == [("b", "PreconditionFailed")]
    assert bucket.keys() == ["b"]


def test_a_rules_actions_on_noncurrent_versions_are_accepted(bucket):
    bucket.set_rules(
        {
            "Status": "Enabled",
            "Prefix": "old/",
            "Expiration": {"Days": 1, "ExpiredObjectDeleteMarker": True},
            "NoncurrentVersionExpiration": {"NoncurrentDays": 1},
            "NoncurrentVersionTransitions": [{"NoncurrentDays": 1, "StorageClass": "GLACIER"}],
        }
    )
    [rule] = bucket.call("get_bucket_lifecycle_configuration")["Rules"]
    assert (rule["Filter"], rule["Expiration"]) == ({"Prefix": "old/"}, {"Days": 1})
