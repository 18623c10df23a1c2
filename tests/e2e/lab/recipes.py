"""The recipes of docs/deploying.md, and what a real guest tries from behind a gateway."""

import contextlib
import re
import socket
import subprocess
from pathlib import Path

from lab import HOST, ORIGIN_IPV4, OTHER_HOST, OWN_ADDRESS, namespace, wait_for
from lab.guest import ROUTER, nft, set_sysctl
from lab.keyhole import SYSTEM_PATH

PAGE = (Path(__file__).parents[3] / "docs/deploying.md").read_text()
TAP = "tap0"
BOOT_ARGUMENT = re.search(r"`(ip=\S+)`", PAGE)[1]
PORT = 2222
ECHO_REQUEST = 8
LEAKED_NAME = "leak.example.com"

# It waits for no datagram's answer. What counts is what arrives outside.
ATTEMPTS = f"""
from _socket import *
import sys
for address in sys.argv[1:]:
    socket(AF_INET, SOCK_DGRAM).sendto(b"data", (address, {PORT}))
    ping = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)
    ping.sendto(bytes([{ECHO_REQUEST}, *[0] * 7]), (address, 0))
    socket().connect_ex((address, {PORT}))
print(gethostbyname("{LEAKED_NAME}"))
"""
REQUESTS = f"""
get() {{ curl -sS -o /dev/null -w '%{{http_code}}\\n' "$@"; }}
get -H "Authorization: Bearer $BILLING_KEY" https://{HOST}/
get https://{OTHER_HOST}/
"""


def block(words):
    """The page's one block of commands that has these words."""
    [found] = [each for each in re.findall(r"```sh\n(.*?)```", PAGE, re.S) if words in each]
    return found


def administer(script, env=None, **options):
    environment = {"PATH": SYSTEM_PATH, **(env or {})}
    with namespace.administering():
        result = subprocess.run(
            ["sh", "-ec", script], env=environment, capture_output=True, text=True, **options
        )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextlib.contextmanager
def routed_tap():
    """Until a gateway guards it, a guest on it reaches the near network and the far one."""
    administer(block(f"ip tuntap add {TAP}"))
    set_sysctl("ipv4/ip_forward", "1")
    with namespace.visiting("far"):
        namespace.configure_network(f"route add 10.9.0.0/30 via {OWN_ADDRESS}")
    try:
        yield
    finally:
        with namespace.visiting("far"):
            namespace.configure_network("route delete 10.9.0.0/30")
        set_sysctl("ipv4/ip_forward", "0")
        namespace.configure_network(f"link delete {TAP}")
        nft("flush", "ruleset")


def apply_boot_argument(machine):
    machine.run(
        f"""set -e
systemctl start systemd-network-generator systemd-networkd
for _ in $(seq 300); do ip route | grep -q '^default via {ROUTER}' && exit; sleep 0.2; done
ip address; systemctl status systemd-networkd; exit 1
"""
    )


class Outside(contextlib.ExitStack):
    """Listens for ATTEMPTS on the host, beyond it, and at `others`, a network by address."""

    def __init__(self, others=None):
        super().__init__()
        places = {ROUTER: "near", OWN_ADDRESS: "near", ORIGIN_IPV4: "far", **(others or {})}
        self.addresses = " ".join(places)
        self.sockets = {}
        for address, network in places.items():
            with namespace.visiting(network):
                self.listen("tcp", address, socket.SOCK_STREAM).listen()
                self.listen("udp", address, socket.SOCK_DGRAM)
                self.listen("icmp", address, socket.SOCK_RAW, socket.IPPROTO_ICMP)

    def listen(self, name, address, *kind):
        result = self.enter_context(socket.socket(socket.AF_INET, *kind))
        result.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        result.setsockopt(socket.SOL_IP, namespace.IP_FREEBIND, 1)
        result.bind((address, PORT))
        result.setblocking(False)
        self.sockets[name, address] = result
        return result

    def reached(self):
        """The protocols and addresses at which something has arrived since the last call."""
        found = set()
        for (name, address), each in self.sockets.items():
            with contextlib.suppress(BlockingIOError):
                while True:
                    if name == "tcp":
                        each.accept()[0].close()
                    elif (packet := each.recv(100)) and name == "icmp":
                        if packet[20] != ECHO_REQUEST:
                            continue
                    found.add((name, address))
        return found

    def wait_until_all_are_reached(self):
        missing = set(self.sockets)
        wait_for(lambda: missing.difference_update(self.reached()) or not missing, missing)
