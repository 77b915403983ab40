"""What the black-box tests share: a real server process, and ways to wait for it."""

from harness.server import BINARY, KEY_ID, REGION, REPOSITORY, SECRET, Server, clean_environment, files_in
from harness.waiting import eventually

__all__ = [
    "BINARY",
    "KEY_ID",
    "REGION",
    "REPOSITORY",
    "SECRET",
    "Server",
    "clean_environment",
    "eventually",
    "files_in",
]
