"""Helpers for the S3 tests."""

import base64
import contextlib
import hashlib
import http.client
import random
import re
import socket
import zlib

import pytest
from botocore.exceptions import ClientError

from harness.functions import policy

MEBIBYTE = 1024 * 1024
UNSIGNED = {"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}


class Bucket:
    """A new bucket. Capitalised keyword arguments go to the API as they are."""

    def __init__(self, server, name, s3=None):
        self.server, self.name, self.arn = server, name, f"arn:aws:s3:::{name}"
        self.s3 = s3 or server.client("s3", signature_version="s3v4")
        self.call("create_bucket")

    def call(self, operation, **members):
        return getattr(self.s3, operation)(Bucket=self.name, **members)

    def put(self, key, body=b"hello", **members):
        return self.call("put_object", Key=key, Body=body, **members)

    def fill(self, *keys):
        for key in keys:
            self.put(key, key.encode())

    def get(self, key, **members):
        return self.call("get_object", Key=key, **members)

    def read(self, key, **members):
        return self.get(key, **members)["Body"].read()

    def head(self, key, **members):
        return self.call("head_object", Key=key, **members)

    def keys(self, **members):
        return keys_of(self.call("list_objects_v2", **members))

    def set_rules(self, *rules):
        self.call("put_bucket_lifecycle_configuration", LifecycleConfiguration={"Rules": rules})

    def set_policy(self, *statements):
        self.call("put_bucket_policy", Policy=policy(*statements))

    def tags_of(self, key):
        return {tag["Key"]: tag["Value"] for tag in self.call("get_object_tagging", Key=key)["TagSet"]}

    def presign(self, operation, key, seconds=600, **members):
        """Returns the path and query of a presigned URL."""
        url = self.s3.generate_presigned_url(operation, {"Bucket": self.name, "Key": key, **members}, seconds)
        assert url.startswith(self.server.url)
        return url.removeprefix(self.server.url)

    def request(self, method, key, body=b"", headers=None):
        """Sends one raw, signed request. The key may have a query after it."""
        return self.server.request(method, f"/{self.name}/{key}", body, {**UNSIGNED, **(headers or {})}, "s3")

    def begin_put(self, key, length, **headers):
        """Returns a connection on which a PUT's headers have been sent, and none of its body."""
        path = f"/{self.name}/{key}"
        signed = self.server.signed_headers("PUT", path, headers={**UNSIGNED, **headers}, service="s3")
        lines = {**signed, "Host": f"127.0.0.1:{self.server.port}", "Content-Length": length}
        head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
        connection = socket.create_connection(("127.0.0.1", self.server.port), timeout=60)
        connection.sendall(f"PUT {path} HTTP/1.1\r\n{head}\r\n".encode())
        return connection


class Upload:
    """A new multipart upload."""

    def __init__(self, bucket, key="k", **members):
        self.bucket, self.key = bucket, key
        self.id = bucket.call("create_multipart_upload", Key=key, **members)["UploadId"]

    def call(self, operation, **members):
        return self.bucket.call(operation, Key=self.key, UploadId=self.id, **members)

    def part(self, number, body, **members):
        """Returns what `complete` takes."""
        return {"PartNumber": number, "ETag": self.call("upload_part", PartNumber=number, Body=body, **members)["ETag"]}

    def complete(self, *parts, **members):
        return self.call("complete_multipart_upload", MultipartUpload={"Parts": parts}, **members)


@contextlib.contextmanager
def refused(status, code):
    with pytest.raises(ClientError) as caught:
        yield
    reply = caught.value.response
    assert (reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"]["Code"]) == (status, code), reply["Error"]


def error_of(reply):
    """Returns the status and the error code of a raw reply."""
    status, _, body = reply
    code = re.search(rb"<Code>(\w+)</Code>", body)
    return status, code and code[1].decode()


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.headers, response.read()


def keys_of(page):
    return [entry["Key"] for entry in page.get("Contents", [])]


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def digest(data):
    """Returns a summary for comparing megabytes, whose difference pytest would take minutes to show."""
    return len(data), hashlib.sha256(data).hexdigest()


def etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def in_base64(data):
    return base64.b64encode(data).decode()


def crc32(data):
    return in_base64(zlib.crc32(data).to_bytes(4, "big"))


def tag_set(**tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]
