"""A load of full handshakes. wrk and h2load both resume sessions, and cannot be told not to.

usage: handshakes.py URL AUTHORIZATION CONNECTIONS SECONDS LOG

Like h2load, it logs each request's start, status and microseconds. A failure's status is -1.
"""

import os
import socket
import ssl
import sys
import threading
import time
from urllib.parse import SplitResult, urlsplit


def fetch(context: ssl.SSLContext, url: SplitResult, authorization: str) -> int:
    head = f"Host: {url.hostname}\r\nAuthorization: {authorization}\r\nConnection: close\r\n"
    with socket.create_connection((url.hostname, url.port or 443)) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(plain, server_hostname=url.hostname) as connection:
            connection.sendall(f"GET {url.path} HTTP/1.1\r\n{head}\r\n".encode())
            with connection.makefile("rb") as reply:
                return int(reply.read().split(maxsplit=2)[1])


def repeat(context: ssl.SSLContext, url: SplitResult, authorization: str, log: int) -> None:
    while True:
        started = time.time_ns() // 1000
        try:
            status = fetch(context, url, authorization)
        except (OSError, IndexError, ValueError):
            status = -1
        os.write(log, f"{started}\t{status}\t{time.time_ns() // 1000 - started}\n".encode())


def main() -> None:
    url, authorization, connections, seconds, log = sys.argv[1:]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as wrk and h2load
    work = (context, urlsplit(url), authorization, os.open(log, os.O_WRONLY | os.O_APPEND))
    for _ in range(int(connections)):
        threading.Thread(target=repeat, args=work, daemon=True).start()
    time.sleep(int(seconds))


if __name__ == "__main__":
    main()
