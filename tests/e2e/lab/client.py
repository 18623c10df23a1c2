"""A client of `keyhole serve` that sends exactly what a test tells it to."""

import socket
import ssl

from lab import DEADLINE, HOST, http1, namespace


def trusting(pem):
    """A context that verifies strictly, and tells a cut connection from a closed one."""
    context = ssl.create_default_context(cadata=pem)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    return context


class Client(http1.Stream):
    def __init__(self, address, host=HOST):
        namespace.require_sealed()
        super().__init__(socket.create_connection(address, DEADLINE))
        self.host = host

    def tunnel(self, authority):
        """Sends CONNECT and returns the reply."""
        self.send(http1.encode(f"CONNECT {authority} HTTP/1.1", {"Host": authority}))
        head = self.read_head()
        return head if head.status == 200 else self.read_body(head)

    def start_tls(self, context, server_name):
        self.socket = context.wrap_socket(
            self.socket, server_hostname=server_name, suppress_ragged_eofs=False
        )

    def encode(self, method="GET", target="/", fields=(), body=None):
        pairs = fields.items() if isinstance(fields, dict) else fields
        return http1.encode(f"{method} {target} HTTP/1.1", [("Host", self.host), *pairs], body)

    def begin(self, method="GET", target="/", fields=(), body=None):
        self.send(self.encode(method, target, fields, body))

    def request(self, method="GET", target="/", fields=(), body=None):
        self.begin(method, target, fields, body)
        return self.read_reply(method)

    def get(self, target="/", fields=()):
        return self.request("GET", target, fields)
