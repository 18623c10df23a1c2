"""A third sealed network, such as a container has, with the near one as its default gateway."""

import contextlib
import errno
import os
import socket
import subprocess
from pathlib import Path

from lab import DEADLINE, HOST, OWN_ADDRESS, namespace, wait_for
from lab.client import Client, trusting

INTERFACE = "gate0"
ROUTER, ADDRESS = "10.9.0.1", "10.9.0.2"
ROUTER_LINK_LOCAL = "fe80::1"
ROUTER_IPV6, ADDRESS_IPV6 = "fd09::1", "fd09::2"
STUB_ADDRESS = "198.18.0.1"

PEER = "type veth peer name eth0 index 21 address 02:00:00:00:01:02 netns /proc/self/fd/{guest}"
LINKS = {
    "veth": f"link add name {INTERFACE} index 20 address 02:00:00:00:01:01 {PEER}",
    "bridge": f"""link add name {INTERFACE} index 20 address 02:00:00:00:01:01 type bridge
link add name port0 index 22 master {INTERFACE} {PEER}
link set port0 up""",
}
NEAR_SIDE = f"""
link set {INTERFACE} up
address add {ROUTER}/24 dev {INTERFACE}
address add {ROUTER_LINK_LOCAL}/64 dev {INTERFACE} nodad
"""
# The neighbour is fixed, so that IPv6 has more to stop it than the loss of neighbour discovery.
GUEST_SIDE = f"""
link set lo up
link set eth0 up
address add {ADDRESS}/24 dev eth0
address add fe80::2/64 dev eth0 nodad
neighbour add {ROUTER_LINK_LOCAL} lladdr 02:00:00:00:01:01 dev eth0
route add default via {ROUTER}
"""


def nft(*arguments):
    with namespace.administering():
        return subprocess.check_output(["/usr/sbin/nft", *arguments], text=True)


def set_sysctl(name, value):
    namespace.require_sealed()
    Path("/proc/sys/net", name).write_text(value)


class Guest:
    """Until a gateway guards it, it reaches the near network and, by forwarding, the far one."""

    def __init__(self, link):
        self.link = link
        self.sockets = contextlib.ExitStack()
        with namespace.visiting("near"):
            namespace.call("unshare", namespace.CLONE_NEWNET)
            namespace.networks["guest"] = os.open(namespace.CURRENT_NETWORK, os.O_RDONLY)
        namespace.configure_network(LINKS[link] + NEAR_SIDE)
        set_sysctl("ipv4/ip_forward", "1")
        with namespace.visiting("guest"):
            namespace.configure_network(GUEST_SIDE)
            set_sysctl("ipv4/ping_group_range", f"{os.getgid()} {os.getgid()}")
        with namespace.visiting("far"):
            namespace.configure_network(f"route add 10.9.0.0/24 via {OWN_ADDRESS}")
        wait_for_link()

    def add_ipv6(self):
        """The router is not a fixed neighbour at this address, and nor is the guest."""
        namespace.configure_network(f"address add {ROUTER_IPV6}/64 dev {INTERFACE} nodad")
        with namespace.visiting("guest"):
            namespace.configure_network(
                f"address add {ADDRESS_IPV6}/64 dev eth0 nodad\nroute add ::/0 via {ROUTER_IPV6}"
            )

    def remove(self):
        self.sockets.close()
        with namespace.visiting("far"):
            namespace.configure_network("route delete 10.9.0.0/24")
        set_sysctl("ipv4/ip_forward", "0")
        for name in (INTERFACE, "port0") if self.link == "bridge" else (INTERFACE,):
            namespace.configure_network(f"link delete {name}")
        nft("flush", "ruleset")
        os.close(namespace.networks.pop("guest"))

    def socket(self, kind=socket.SOCK_STREAM, family=socket.AF_INET, protocol=0, network="guest"):
        """A socket that is closed with the guest."""
        with namespace.visiting(network):
            result = self.sockets.enter_context(socket.socket(family, kind, protocol))
        result.settimeout(DEADLINE)
        return result

    def dial(self, address, port, host=HOST):
        with namespace.visiting("guest"):
            client = Client((address, port), host)
        self.sockets.callback(client.close)
        return client

    def get(self, ca, host=HOST, port=443, fields=()):
        client = self.dial(STUB_ADDRESS, port, host if port == 443 else f"{host}:{port}")
        client.start_tls(trusting(ca), host)
        return client.get("/", fields)


def wait_for_link():
    """A new link loses packets until the kernel has noticed its carrier."""

    def is_up():
        with namespace.visiting("guest"), socket.socket() as probe:
            probe.settimeout(0.05)
            return probe.connect_ex((ROUTER, 9)) == errno.ECONNREFUSED

    wait_for(is_up, "the guest's link")
