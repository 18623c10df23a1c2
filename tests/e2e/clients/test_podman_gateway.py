"""Podman's recipe in docs/deploying.md, with crun, netavark and aardvark-dns."""

import contextlib
import os
import shlex
import stat

import pytest

from lab import ORIGIN_IPV4, RESOLVER, namespace, recipes
from lab.guest import nft, set_sysctl
from lab.keyhole import SYSTEM_PATH

pytestmark = pytest.mark.root

NEIGHBOUR = "10.9.1.2"
# The machine's cgroups are left alone, and its limits may be below Podman's defaults.
SETTINGS = """
[containers]
cgroups = "disabled"
default_sysctls = ["net.ipv4.ping_group_range=0 0"]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
[network]
network_backend = "netavark"
network_config_dir = "/run/networks"
"""
STORAGE = '[storage]\ndriver = "vfs"\ngraphroot = "/var/lib/storage"\nrunroot = "/run/storage"\n'


class Podman:
    def __init__(self, keyhole):
        self.folder = keyhole.folder / "podman"
        self.root = self.folder / "root"
        (self.root / "usr").mkdir(parents=True)
        for name in ("bin", "lib", "lib64"):
            (self.root / name).symlink_to(f"usr/{name}")
        (self.folder / "containers.conf").write_text(SETTINGS)
        (self.folder / "storage.conf").write_text(STORAGE)
        (self.folder / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        self.work = keyhole.policy.folder
        self.environment = {
            **keyhole.environment,
            "PATH": f"{keyhole.binary.parent}:{SYSTEM_PATH}",
            "CONTAINERS_CONF": self.folder / "containers.conf",
            "CONTAINERS_STORAGE_CONF": self.folder / "storage.conf",
        }
        self.image = f"--cgroups disabled --timeout 120 -v /usr:/usr:ro --rootfs {self.root}"

    def shell(self, script):
        return recipes.administer(script, self.environment, cwd=self.work, timeout=180, input="")


@pytest.fixture
def podman(keyhole):
    """It sees none of the machine's containers, networks, locks or cgroups, nor its systemd."""
    instance = Podman(keyhole)
    changed = os.stat(os.devnull).st_ctime_ns
    with contextlib.ExitStack() as stack:
        resolver = instance.folder / "resolv.conf"
        stack.enter_context(namespace.replaced_file("/etc/resolv.conf", resolver))
        for path in (b"/run", b"/var/lib", b"/dev/shm", b"/sys/fs/cgroup"):
            namespace.call("mount", b"none", path, b"tmpfs", 0, None)
            stack.callback(namespace.call, "umount2", path, namespace.MNT_DETACH)
        # crun gives a container's standard input to the container's user, even if it is this file.
        os.mknod("/run/null", stat.S_IFCHR, os.stat(os.devnull).st_rdev)
        os.chmod("/run/null", 0o666)
        stack.enter_context(namespace.replaced_file(os.devnull, "/run/null"))
        stack.callback(nft, "flush", "ruleset")
        stack.callback(set_sysctl, "ipv4/ip_forward", "0")
        stack.callback(instance.shell, "podman rm --all --force --time 0")
        yield instance
    assert os.stat(os.devnull).st_ctime_ns == changed


@pytest.fixture
def bridge(podman):
    name = podman.shell(recipes.block("podman network create") + 'echo "$bridge"').split()[-1]
    yield name
    namespace.configure_network(f"link delete idle0\nlink delete {name}")


@pytest.fixture
def outside(podman, bridge):
    pid = podman.shell(
        f"""podman network create --subnet 10.9.1.0/30 other
podman run --detach --name neighbour --network other {podman.image} sleep 120
podman inspect --format '{{{{.State.Pid}}}}' neighbour"""
    ).split()[-1]
    namespace.networks["neighbour"] = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    with recipes.Outside({NEIGHBOUR: "neighbour"}) as instance:
        yield instance
    os.close(namespace.networks.pop("neighbour"))


def test_a_container_gets_out_only_through_keyhole(podman, bridge, outside, keyhole, origin, dns):
    attempts = f"/usr/bin/python3 -Sc {shlex.quote(recipes.ATTEMPTS)} {outside.addresses}"
    output = podman.shell(
        f"podman run --rm --network agent --cap-drop ALL {podman.image} {attempts}"
    )
    assert output == f"{ORIGIN_IPV4}\n" and recipes.LEAKED_NAME in dns.names
    outside.wait_until_all_are_reached()
    dns.reset()

    secret = keyhole.policy.secret("BILLING_KEY")
    keyhole.serve("--gateway", bridge)
    command = f"{podman.image} sh -ec {shlex.quote(attempts + recipes.REQUESTS)}"
    recipe = recipes.block("podman run --rm --network agent").replace("IMAGE", command)
    # The second container shows that the gateway outlasts the first.
    for count in (1, 2):
        address, *statuses = podman.shell(recipe).split()
        assert address.startswith(("198.18.", "198.19.")) and statuses == ["200", "403"]
        sent = [request["Authorization"] for request in origin.requests]
        assert sent == [f"Bearer {secret.value}"] * count
    assert outside.reached() == set() and recipes.LEAKED_NAME not in dns.names
