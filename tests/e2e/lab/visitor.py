"""A program that fetches URLs, directly or through a proxy, and prints those that failed."""

import json
import socket
import ssl
import struct
import sys
from urllib.parse import urlsplit


def look_up(name, resolver):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.settimeout(20)
        query = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"
        asker.sendto(query, (resolver, 53))
        return socket.inet_ntoa(asker.recv(512)[-4:])


def expect_success(connection, request):
    connection.sendall(request.encode())
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    if not head.startswith(b"HTTP/1.1 200"):
        raise OSError(head.decode())


def fetch(url, context, proxy=None, resolver=None):
    host = url.hostname
    address = look_up(host, resolver) if resolver and host.endswith(".com") else host
    connection = socket.create_connection(tuple(proxy or (address, url.port)), 20)
    if proxy:
        expect_success(connection, f"CONNECT {url.netloc} HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n")
    if url.scheme in ("https", "tls"):
        connection = context.wrap_socket(connection, server_hostname=host)
    with connection:
        expect_success(connection, f"GET / HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n")


def main(urls, roots, **way):
    context = ssl.create_default_context(cadata=roots)
    context.load_default_certs()  # A sandbox has a CA of its own.
    failures = {}
    for url in urls:
        try:
            fetch(urlsplit(url), context, **way)
        except OSError as error:
            failures[url] = str(error)
    print(json.dumps(failures))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
