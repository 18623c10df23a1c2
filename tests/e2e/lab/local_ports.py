"""Servers inside a sandbox, and their clients on the host."""

import contextlib
import socket
import subprocess

from lab import DEADLINE, namespace

# Each port reads to the end of the input, and only then answers: its own number, and the input.
# "bye" ends the command as soon as a long answer has been handed to the kernel.
SERVERS = """
import os, socket, sys, threading

def answer(connection, port):
    with connection, connection.makefile("rb") as stream:
        data = stream.read()
        connection.sendall(b"%d " % port + (bytes(1 << 24) if data == b"bye" else data))
    if data == b"bye":
        os._exit(0)

def serve(server, port):
    while True:
        threading.Thread(target=answer, args=(server.accept()[0], port), daemon=True).start()

for host, port in [("127.0.0.1", 3000), ("::1", 3001), ("0.0.0.0", 3002)]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = socket.create_server((host, port), family=family, backlog=1024)
    threading.Thread(target=serve, args=(server, port), daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def running_servers(keyhole, *flags):
    arguments = keyhole.run_arguments("/usr/bin/python3", "-c", SERVERS, flags=flags)
    child = keyhole.start(
        *arguments, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    )
    assert child.stdout.readline() == b"\n", child.stderr.read()
    yield child
    errors = child.communicate(timeout=DEADLINE)[1].decode()
    keyhole.check_output(errors)
    assert child.returncode == 0, errors


def dial(port, host="127.0.0.1"):
    namespace.require_sealed()
    return socket.create_connection((host, port), DEADLINE)


def exchange(connection, data=b"hello"):
    with connection, connection.makefile("rb") as stream:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return stream.read()


def is_closed(port, host="127.0.0.1"):
    try:
        dial(port, host).close()
    except ConnectionRefusedError:
        return True
    return False


def publications(keyhole):
    lines = [line for line in keyhole.audit_lines() if line.get("event") == "publish"]
    return [(line["outcome"], line["detail"]) for line in lines]
