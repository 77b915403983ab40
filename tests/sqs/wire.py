"""Requests built by hand, for what an SDK hides or would never send. Each returns status, headers and body."""

import json
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

JSON_TYPE = "application/x-amz-json-1.0"
FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}
NAMESPACE = "http://queue.amazonaws.com/doc/2012-11-05/"


def json_headers(operation):
    return {"Content-Type": JSON_TYPE, "X-Amz-Target": f"AmazonSQS.{operation}"}


def post_json(server, operation, path="/", headers=None, **members):
    return server.request("POST", path, json.dumps(members).encode(), {**json_headers(operation), **(headers or {})})


def post_form(server, operation, path="/", headers=None, **parameters):
    form = urlencode({"Action": operation, "Version": "2012-11-05", **parameters})
    return server.request("POST", path, form.encode(), {**FORM_HEADERS, **(headers or {})})


def get(server, path, headers=None, **parameters):
    return server.request("GET", f"{path}?{urlencode(parameters, quote_via=quote)}".rstrip("?"), headers=headers)


def xml_texts(body, path):
    """The texts of the elements at `path`, at any depth."""
    return [element.text for element in ElementTree.fromstring(body).iterfind(f".//{path}", {"": NAMESPACE})]


def xml_error(reply):
    """The status and the code of a refusal."""
    status, _, body = reply
    [code] = xml_texts(body, "Error/Code")
    return status, code
