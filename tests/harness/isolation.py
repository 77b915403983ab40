"""A server in a network namespace that has only loopback, for programs that must not be able to reach AWS."""

import contextlib
import socket
import subprocess
import sys

RAISE_LOOPBACK_AND_RUN = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execv(sys.argv[1], sys.argv[1:])
"""
# This runs inside the namespace, and passes on what comes to a listener that it has inherited from outside.
RELAY = """
import contextlib, socket, sys, threading

def copy(source, target):
    with contextlib.suppress(OSError):
        while part := source.recv(65536):
            target.sendall(part)
        target.shutdown(socket.SHUT_WR)

listener = socket.socket(fileno=int(sys.argv[1]))
while True:
    ends = listener.accept()[0], socket.create_connection(listener.getsockname())
    for pair in (ends, ends[::-1]):
        threading.Thread(target=copy, args=pair).start()
"""


def beside(server):
    """Returns the start of a command that runs in the server's namespace."""
    return ("nsenter", f"--target={server.process.pid}", "--user", "--net", "--preserve-credentials")


@contextlib.contextmanager
def isolated_server(new_server, *flags):
    """The tests reach the server through a relay, on the same port outside."""
    isolated = ("unshare", "--user", "--map-root-user", "--net", sys.executable, "-c", RAISE_LOOPBACK_AND_RUN)
    server = new_server(*flags, through=isolated)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.port = listener.getsockname()[1]
        server.start()
        command = [*beside(server), sys.executable, "-S", "-c", RELAY, str(listener.fileno())]
        relay = subprocess.Popen(command, pass_fds=[listener.fileno()])
    try:
        yield server
    finally:
        relay.kill()
        relay.wait()
        assert server.stop() == 0
