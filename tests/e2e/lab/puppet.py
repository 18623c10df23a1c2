"""Gives orders to tests/puppet.c, which plays a proxy or a broker that has been taken over."""

import struct

from lab.tunnels import receive
from lab.wire import string

SCHEMES = ["https", "http", "tls", "tcp"]  # as in lib/url/destination.h
REFUSALS = {7: "not-allowed", 9: "address-blocked"}  # as in lib/base/refusal.h


class Puppet:
    """`dial` connects to the proxy. The broker is reached through a proxy that is a puppet too."""

    def __init__(self, dial, name="proxy"):
        self.dial, self.name = dial, name
        self.wire = None

    def order(self, line):
        """Its report, or None if the process ended instead."""
        client = self.wire or self.dial()
        if self.name == "broker" and not self.wire:
            self.wire = client
            client.send(b"wire\n")
        client.send(f"{line}\n".encode())
        length = receive(client.socket, 4)
        if len(length) < 4:
            return None
        return receive(client.socket, struct.unpack("!I", length)[0])

    def connect(self, url, method="", target="", policy="policy"):
        """Asks the connector, as ipc/connect.c would: "connected", a refusal's code, or None."""
        scheme, authority = url.split("://")
        request = struct.pack("!BI", 0, 1) + string(policy) + bytes([SCHEMES.index(scheme)])
        request += string(authority) + string(method) + string(target)
        report = self.order(f"connector {request.hex()}")
        return report and ("connected" if report[0] else REFUSALS[report[5]])

    def talk(self, text):
        """Sends this on its last connection, and gives all that comes back."""
        return self.order(f"talk {text.encode().hex()}")
