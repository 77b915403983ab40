"""Runs the real binary on a loopback port and makes clients for it."""

import http.client
import os
import re
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from harness.waiting import eventually

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("YUKUE_BINARY", REPOSITORY / "target/debug/yukue"))
KEY_ID, SECRET = "test-key", "test-secret"
REGION = "us-east-1"


def clean_environment(**more):
    """Returns an environment with none of the user's AWS settings, and the tests' own Python first on the PATH."""
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        **more,
    }


class Server:
    """One `yukue serve` with its data under `directory`. It keeps its port across restarts.

    `authority` is the CA file that clients trust, for a server with TLS. `through` is a command that runs the server.
    """

    def __init__(self, directory, *flags, environment=None, authority=None, through=()):
        self.data_dir = Path(directory) / "data"
        self.output_file = Path(directory) / "server.log"
        self.flags = flags
        self.authority = authority and str(authority)
        self.through = through
        root_key = {"YUKUE_ACCESS_KEY_ID": KEY_ID, "YUKUE_SECRET_ACCESS_KEY": SECRET}
        self.environment = clean_environment(**(root_key if environment is None else environment))
        # Many tests end while a handler is still held.
        self.environment.setdefault("YUKUE_STOP_TIMEOUT", "5s")
        self.host, self.port = "127.0.0.1", 0
        self.process = None

    @property
    def url(self):
        return f"{'https' if self.authority else 'http'}://127.0.0.1:{self.port}"

    @property
    def leader(self):
        """The process that runs the functions and owns `data_dir`."""
        return self

    @property
    def output(self):
        """Returns what the running process has printed so far."""
        return self.output_file.read_text()

    def start(self):
        return self.launch().wait_until_ready()

    def launch(self):
        command = [BINARY, "serve", "--listen", f"{self.host}:{self.port}", "--data-dir", self.data_dir, *self.flags]
        with self.output_file.open("w") as output:
            self.process = subprocess.Popen(
                [*self.through, *command], env=self.environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        return self

    def wait_until_ready(self):
        def listening():
            assert self.process.poll() is None, self.output
            return re.search(rf"listening on https?://{re.escape(self.host)}:(\d+)\s", self.output)

        self.port = int(eventually(listening, seconds=40)[1])
        return self

    def stop(self, how=signal.SIGTERM):
        """Ends the process and returns its exit status."""
        self.process.send_signal(how)
        try:
            status = self.process.wait(timeout=30)
        finally:
            self.process.kill()
        assert "panicked" not in self.output, self.output
        return status

    def crash_and_restart(self):
        self.stop(signal.SIGKILL)
        self.start()

    def client(self, service, region=REGION, key=(KEY_ID, SECRET), session=None, **config):
        """Returns a boto3 client that never retries, so that a test sees every answer."""
        defaults = {"retries": {"total_max_attempts": 1}, "proxies": {}, "max_pool_connections": 64}
        return (session or boto3).client(
            service,
            endpoint_url=self.url,
            verify=self.authority,
            region_name=region,
            aws_access_key_id=key[0],
            aws_secret_access_key=key[1],
            config=Config(**{**defaults, **config}),
        )

    def client_environment(self):
        """Returns the environment in which a separate program finds this server."""
        return clean_environment(
            AWS_ENDPOINT_URL=self.url,
            AWS_ACCESS_KEY_ID=KEY_ID,
            AWS_SECRET_ACCESS_KEY=SECRET,
            AWS_REGION=REGION,
            AWS_DEFAULT_REGION=REGION,
            **({"AWS_CA_BUNDLE": self.authority} if self.authority else {}),
        )

    def signed_headers(self, method, path, body=b"", headers=None, service="sqs"):
        request = AWSRequest(method, self.url + path, data=body, headers=headers)
        SigV4Auth(Credentials(KEY_ID, SECRET), service, REGION).add_auth(request)
        return dict(request.headers)

    def request(self, method, path, body=b"", headers=None, service="sqs"):
        """Sends one raw request, signed for `service` unless that is None. Returns status, headers and body."""
        if service:
            headers = self.signed_headers(method, path, body, headers, service)
        if self.authority:
            trust = ssl.create_default_context(cafile=self.authority)
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=30, context=trust)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.headers, response.read()
        finally:
            connection.close()


def under_faketime(file):
    """Returns a command to run a server through, so that its wall clock is what `file` says, such as `+3d`."""
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    settings = ("FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", f"FAKETIME_TIMESTAMP_FILE={file}")
    return ("env", f"LD_PRELOAD={library}", *settings)


def files_in(folder):
    """Lists the files at any depth. Unlike `rglob`, it passes over a folder that a running server removes meanwhile."""
    return [
        Path(parent, name) for parent, _, names in os.walk(folder) for name in names if Path(parent, name).is_file()
    ]
