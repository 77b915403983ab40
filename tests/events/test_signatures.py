"""What a webhook gets is signed with the server's own key. `openssl` is the verifier."""

import base64
import signal
import subprocess

import pytest

from harness.webhook import open_link

SIGNED = ["Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"]


def verifies(envelope, directory):
    status, certificate = open_link(envelope["SigningCertURL"])
    assert status == 200 and "PRIVATE" not in certificate
    key, signature = directory / "key.pem", directory / "signature"
    key.write_bytes(subprocess.check_output(["openssl", "x509", "-pubkey", "-noout"], input=certificate.encode()))
    signature.write_bytes(base64.b64decode(envelope["Signature"]))
    signed = "".join(f"{name}\n{envelope[name]}\n" for name in SIGNED if name in envelope).encode()
    digest = {"1": "-sha1", "2": "-sha256"}[envelope["SignatureVersion"]]
    command = ["openssl", "dgst", digest, "-verify", key, "-signature", signature]
    return subprocess.run(command, input=signed, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize(("attributes", "version"), [({}, "1"), ({"SignatureVersion": "2"}, "2")])
def test_a_confirmation_and_a_notification_verify_unless_they_were_altered(
    events, webhook, tmp_path, attributes, version
):
    topic = events.topic(Attributes=attributes)
    topic.subscribe_confirmed(webhook)
    topic.publish('two\nlines, "quoted" 注文', Subject="News")
    topic.publish("no subject")
    for request in webhook.confirmation_requests(1) + webhook.notifications(2):
        assert request.json["SignatureVersion"] == version
        assert verifies(request.json, tmp_path)
        assert not verifies({**request.json, "Message": "altered"}, tmp_path)


def test_the_key_outlasts_a_kill_and_no_other_certificate_is_served(own_events, webhook, tmp_path):
    topic, server = own_events.topic(), own_events.cloud.server
    topic.subscribe_confirmed(webhook)
    before = webhook.confirmation_requests(1)[0].json
    server.stop(signal.SIGKILL)
    server.start()
    topic.publish("afterwards")
    after = webhook.notifications(1)[0].json
    assert after["SigningCertURL"] == before["SigningCertURL"]
    assert verifies(before, tmp_path) and verifies(after, tmp_path)
    assert open_link(f"{server.url}/SimpleNotificationService-{'0' * 32}.pem")[0] == 404
