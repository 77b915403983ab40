"""Adjusts some modules at the moment when the handler imports them."""

from __future__ import annotations

import os
import sys

from .errors import current, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

# AWS's runtime has imported these before it loads a handler, so a file of such a name in the zip hides none of them.
ALREADY_IMPORTED = {
    *("collections", "contextlib", "decimal", "enum", "functools", "json", "keyword", "linecache", "logging", "math"),
    *("numbers", "operator", "re", "string", "textwrap", "threading", "token", "tokenize", "traceback", "types"),
    *("warnings", "weakref"),
}


def set_up_logging(_: Any) -> None:
    from .log_setup import set_up

    set_up()


def load_abstract_collections(_: Any) -> None:
    """On AWS, `import collections` is enough to use `collections.abc`, since the runtime has loaded that."""
    __import__("collections.abc")


def identifier_of(record: Any) -> Any:
    """Returns a message's id, or a stream record's sequence number. Powertools has each as a mapping or as a model."""

    def member(of: Any, name: str) -> Any:
        return of.get(name) if hasattr(of, "get") else getattr(of, name, None)

    of_kinesis, of_table = member(record, "kinesis"), member(record, "dynamodb")
    return member(record, "messageId") or member(of_kinesis, "sequenceNumber") or member(of_table, "SequenceNumber")


def watch_batch_processors(module: Any) -> None:
    """Powertools catches each record's exception and logs none, so only this can tell why a message failed."""
    import contextlib

    original = module.BasePartialProcessor.failure_handler

    def failure_handler(self: Any, record: Any, exception: Any) -> Any:
        # Whatever a record or its exception is like, the handler must go on as it would on AWS.
        with contextlib.suppress(Exception):
            current.item_errors.append({"itemIdentifier": str(identifier_of(record)), **describe(exception[1])})
        return original(self, record, exception)

    module.BasePartialProcessor.failure_handler = failure_handler


def keep_clients_here(module: Any) -> None:
    """Gives this server to a client that has a key from here and would call AWS, as any from before botocore 1.31."""
    import functools
    import inspect
    import re

    original = module.Session.create_client
    signature, own_token = inspect.signature(original), os.environ.get("AWS_SESSION_TOKEN", "")

    @functools.wraps(original)
    def create_client(*arguments: Any, **named: Any) -> Any:
        client = original(*arguments, **named)
        endpoint = os.environ.get("AWS_ENDPOINT_URL")
        if not endpoint or not re.search(r"\.(amazonaws\.com(\.cn)?|api\.aws)(:\d+)?(/|$)", client.meta.endpoint_url):
            return client
        call = signature.bind(*arguments, **named)
        given = call.arguments
        if given.get("aws_access_key_id"):
            token = given.get("aws_session_token")
        else:
            token = getattr(given["self"].get_credentials(), "token", None)
        # All tokens of this server start alike, and none of AWS's starts so.
        if (token or "")[:3] != own_token[:3]:
            return client
        given["endpoint_url"] = endpoint
        return original(*call.args, **call.kwargs)

    module.Session.create_client = create_client


def keep_answers_here(module: Any) -> None:
    """Some libraries send the answer for a custom resource by HTTPS, whatever its URL says."""
    original = module.HTTPSConnection.putrequest

    def putrequest(self: Any, method: str, url: str, *arguments: Any, **named: Any) -> Any:
        if isinstance(url, str) and url.startswith("/_yukue/responses/") and self.sock is None:
            plain = module.HTTPConnection(os.environ["AWS_ENDPOINT_URL"].partition("://")[2])
            plain.connect()
            self.sock = plain.sock
        return original(self, method, url, *arguments, **named)

    module.HTTPSConnection.putrequest = putrequest


HOOKS = {
    "collections": load_abstract_collections,
    "http.client": keep_answers_here,
    "logging": set_up_logging,
    "aws_lambda_powertools.utilities.batch.base": watch_batch_processors,
    "botocore.session": keep_clients_here,
}


class HookingLoader:
    """Stands in for a module's loader until the module is run."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        try:  # noqa: SIM105
            HOOKS[module.__name__](module)
        except AttributeError:
            # This version of the library lacks what the hook is about.
            pass


class Finder:
    def __init__(self) -> None:
        self.standard_path = sys.path[1:]
        self.is_searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        # Another library's finder may ask all the others too.
        if name not in HOOKS and name not in ALREADY_IMPORTED or name in self.is_searching:
            return None
        self.is_searching.add(name)
        try:
            path = self.standard_path if name in ALREADY_IMPORTED else path
            others = [it for it in sys.meta_path if it is not self and hasattr(it, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        finally:
            self.is_searching.remove(name)
        if spec and name in HOOKS:
            loader: Any = HookingLoader(spec.loader)
            spec.loader = loader
        return spec


def install() -> None:
    sys.meta_path.insert(0, Finder())
    # A site's own start-up code may have imported some.
    for name in HOOKS.keys() & sys.modules.keys():
        HOOKS[name](sys.modules[name])
