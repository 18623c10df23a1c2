"""Servers inside a sandbox, and their clients on the host."""

import contextlib
import socket
import subprocess

from lab import DEADLINE, namespace

# Each port reads to the end of the input, and only then answers: its own number, and the input.
# After "bye" it sends until every buffer is full, prints how much that was, and ends the command.
SERVERS = """
import contextlib, os, socket, sys, threading

def flood_and_exit(connection, sent=0):
    connection.settimeout(0.1)
    with contextlib.suppress(TimeoutError):
        while True:
            sent += connection.send(bytes(1 << 16))
    print(sent, flush=True)
    os._exit(0)

def answer(connection, port):
    with connection, connection.makefile("rb") as stream:
        data = stream.read()
        if data == b"bye":
            flood_and_exit(connection)
        connection.sendall(b"%d " % port + data)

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
