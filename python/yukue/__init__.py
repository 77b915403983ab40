"""Runs a yukue server for tests. It needs only the standard library, and boto3 for `Server.client`."""

from yukue.server import Server, ServerError

__all__ = ["Server", "ServerError"]
