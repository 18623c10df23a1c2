"""A folder of named policies, and tenants that each have a gateway interface of their own."""

import contextlib
import errno
import os
import socket
import struct

from lab import HOST, namespace, wait_for
from lab.client import Client, trusting
from lab.guest import STUB_ADDRESS, nft
from lab.policy import Policy
from lab.tunnels import receive, vector


class Tenant:
    """A sealed network behind the interface `teamN`, and the policy NAME.yaml."""

    def __init__(self, team, name, number):
        self.team, self.name = team, name
        self.interface = f"team{number}"
        self.router, self.address = f"10.8.{number}.1", f"10.8.{number}.2"
        self.policy = team.policy(name)
        self.clients = contextlib.ExitStack()
        with namespace.visiting("near"):
            namespace.call("unshare", namespace.CLONE_NEWNET)
            namespace.networks[name] = os.open(namespace.CURRENT_NETWORK, os.O_RDONLY)
        namespace.configure_network(
            f"link add name {self.interface} index {30 + number} type veth"
            f" peer name eth0 index {40 + number} netns /proc/self/fd/{{{name}}}\n"
            f"link set {self.interface} up\n"
            f"address add {self.router}/24 dev {self.interface}"
        )
        with namespace.visiting(name):
            namespace.configure_network(
                f"link set eth0 up\naddress add {self.address}/24 dev eth0\n"
                f"route add default via {self.router}"
            )
        wait_for(self.has_link, "the tenant's link")

    def has_link(self):
        with namespace.visiting(self.name), socket.socket() as probe:
            probe.settimeout(0.05)
            return probe.connect_ex((self.router, 9)) == errno.ECONNREFUSED

    def remove(self):
        self.clients.close()
        namespace.configure_network(f"link delete {self.interface}")
        os.close(namespace.networks.pop(self.name))

    def dial(self, port=80, host=HOST, address=STUB_ADDRESS):
        with namespace.visiting(self.name):
            client = Client((address, port), host)
        self.clients.callback(client.close)
        return client

    def look_up(self, name):
        labels = b"".join(vector(1, label.encode()) for label in name.split("."))
        client = self.dial(53)
        client.send(vector(2, struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"))
        length = int.from_bytes(receive(client.socket, 2))
        return socket.inet_ntoa(receive(client.socket, length)[-4:])

    def connect(self, host=HOST):
        client = self.dial(443, host)
        client.start_tls(trusting(self.team.server.ca), host)
        return client


class Team:
    def __init__(self, keyhole, authority):
        self.keyhole, self.authority = keyhole, authority
        self.folder = keyhole.folder / "policies"
        self.folder.mkdir()
        self.policies = {}
        self.tenants = []
        self.server = None

    def policy(self, name):
        """Its files are in a subfolder, and NAME.yaml is a link, as in a Kubernetes volume."""
        (self.folder / name).mkdir()
        policy = self.policies[name] = Policy(self.folder / name, self.authority, None)
        policy.upstream["ca_file"] = f"{name}/origin-ca.pem"
        (self.folder / f"{name}.yaml").symlink_to(f"{name}/policy.yaml")
        return policy

    def tenant(self, name):
        self.tenants.append(Tenant(self, name, len(self.tenants)))
        return self.tenants[-1]

    def write(self):
        for policy in self.policies.values():
            for secret in policy.secrets:
                policy.document["secrets"][secret.name]["file"] = str(secret.file)
            policy.write()

    def serve(self, *flags):
        self.write()
        gateways = [f"--gateway={each.interface}={each.name}" for each in self.tenants]
        with namespace.administering():
            self.server = self.keyhole.serve("--policies", self.folder, *gateways, *flags)
        return self.server

    def remove(self):
        for tenant in self.tenants:
            tenant.remove()
        nft("flush", "ruleset")
