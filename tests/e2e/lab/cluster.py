"""Does a kubelet's part for the Deployment in packaging/kubernetes, and puts HAProxy in front."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import yaml

from lab import DEADLINE, HOST, ORIGIN_IPV4, OWN_ADDRESS, installation, namespace, wait_for
from lab.client import Client
from lab.guest import set_sysctl
from lab.keyhole import ports

MANIFESTS = Path(__file__).parents[3] / "packaging/kubernetes"
HAPROXY_CONFIGURATION = """
global
    nbthread 1
    maxconn 100
listen keyhole
    mode tcp
    bind {address}:{port}
    balance roundrobin
    option redispatch 1
    option httpchk GET /readyz
    timeout connect {deadline}s
    timeout check {deadline}s
    timeout client 1m
    timeout server 1m
    default-server send-proxy-v2 check port {metrics} inter 250ms fall 1 rise 1
"""


def read_manifest(name):
    return yaml.safe_load((MANIFESTS / name).read_text())


POD = read_manifest("deployment.yaml")["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
USER, GROUP = (POD["securityContext"][key] for key in ("runAsUser", "fsGroup"))


def can_change_user():
    ranges = [map(int, line.split()) for line in Path("/proc/self/uid_map").open()]
    return os.geteuid() == 0 and any(first <= USER < first + count for first, _, count in ranges)


def config_maps(site):
    """What kustomize would generate from a copy of the manifests."""
    return {
        each["name"]: {Path(file).name: (site / file).read_bytes() for file in each["files"]}
        for each in read_manifest("kustomization.yaml")["configMapGenerator"]
    }


def write_volume(folder, volume, objects):
    """Makes or updates it, with the links, owners and modes that a kubelet gives."""
    folder.mkdir(exist_ok=True)
    if can_change_user():
        os.chown(folder, 0, GROUP)
    folder.chmod(0o2777 if "configMap" in volume else 0o3777)
    source = volume.get("configMap") or volume.get("secret")
    if not source:
        return
    data = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    data.chmod(0o2755)
    for name, contents in objects[source.get("name") or source["secretName"]].items():
        (data / name).write_bytes(contents)
        (data / name).chmod(source["defaultMode"])
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..data_tmp").symlink_to(data.name)
    (folder / "..data_tmp").rename(folder / "..data")


def image_arguments(folder, binary, roots):
    """This machine's libraries, the binary, and what leads to the stand-in origin."""
    arguments = ["--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev"]
    for name in ("lib", "lib64"):
        arguments += ["--ro-bind-try", f"/{name}", f"/{name}"]
    for path in ("/etc/ssl/certs", "/etc/keyhole", "/libexec", "/run"):
        arguments += ["--perms", "0755", "--dir", path]
    for path, contents in {
        "/etc/hosts": f"{ORIGIN_IPV4} {HOST}\n".encode(),
        "/etc/resolv.conf": b"nameserver 127.0.0.1\n",
        "/etc/ssl/certs/ca-certificates.crt": roots,
    }.items():
        file = folder / Path(path).name
        file.write_bytes(contents)
        file.chmod(0o644)
        arguments += ["--ro-bind", file, path]
    arguments += ["--ro-bind", installation.libexec(binary), "/libexec/keyhole"]
    return [*arguments, "--ro-bind", binary, "/keyhole"]


def volume_arguments(folder):
    for mount in CONTAINER["volumeMounts"]:
        kind = "--ro-bind" if mount.get("readOnly") else "--bind"
        yield from (kind, folder / mount["name"], mount["mountPath"])


def user_arguments():
    if not can_change_user():
        return ["--unshare-user", "--uid", str(USER), "--gid", str(GROUP)]
    identity = [f"--reuid={USER}", f"--regid={GROUP}", "--clear-groups"]
    return ["/usr/bin/setpriv", *identity, "--bounding-set=-all", "--inh-caps=-all"]


class Replica:
    """The first process of its own PID namespace, with its own network and a read-only root."""

    def __init__(self, number, keyhole):
        self.keyhole = keyhole
        self.name = f"replica{number}"
        self.router, self.address = f"10.10.{number}.1", f"10.10.{number}.2"
        self.folder = keyhole.folder / self.name
        self.folder.mkdir()
        self.lines = []
        self.process = None
        self.expected_status = 0
        self.join_network()

    def join_network(self):
        with namespace.visiting("near"):
            namespace.call("unshare", namespace.CLONE_NEWNET)
            network = os.open(namespace.CURRENT_NETWORK, os.O_RDONLY)
        namespace.networks[self.name] = network
        namespace.configure_network(
            f"link add {self.name} type veth peer name eth0 netns /proc/self/fd/{network}\n"
            f"link set {self.name} up\naddress add {self.router}/24 dev {self.name}"
        )
        with namespace.visiting(self.name):
            namespace.configure_network(
                f"link set lo up\nlink set eth0 up\naddress add {self.address}/24 dev eth0\n"
                f"route add default via {self.router}"
            )
        with namespace.visiting("far"):
            namespace.configure_network(f"route add {self.address} via {OWN_ADDRESS}")
        set_sysctl("ipv4/ip_forward", "1")

    def leave_network(self):
        set_sysctl("ipv4/ip_forward", "0")
        with namespace.visiting("far"):
            namespace.configure_network(f"route delete {self.address}")
        namespace.configure_network(f"link delete {self.name}")
        os.close(namespace.networks.pop(self.name))

    def write_volumes(self, objects):
        """`objects` has the entries of each Secret and ConfigMap, by its name."""
        for volume in POD["volumes"]:
            write_volume(self.folder / volume["name"], volume, objects)

    def start(self, roots, *more_flags):
        output, writer = os.pipe()
        if can_change_user():
            os.fchown(writer, USER, GROUP)  # as a container runtime does, for /dev/stdout
        command = [
            *(shutil.which("bwrap"), "--unshare-pid", "--as-pid-1", "--die-with-parent"),
            *image_arguments(self.folder, self.keyhole.binary, roots),
            *volume_arguments(self.folder),
            *("--remount-ro", "/", *user_arguments(), "/keyhole", *CONTAINER["args"], *more_flags),
        ]
        environment = {each["name"]: each["value"] for each in CONTAINER["env"]}
        with namespace.visiting(self.name):
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer
            )
        os.close(writer)
        self.reader = threading.Thread(target=self.read_output, args=[output], daemon=True)
        self.reader.start()

    def read_output(self, descriptor):
        with open(descriptor) as output:
            for line in output:
                self.lines.append(line)

    def records(self):
        lines = [json.loads(line) for line in self.lines if line.startswith("{")]
        return [line for line in lines if "decision" in line]

    @property
    def pid(self):
        parent = self.process.pid
        return int(Path(f"/proc/{parent}/task/{parent}/children").read_text())

    def accepts(self, port):
        with socket.socket() as probe:
            probe.settimeout(DEADLINE)
            return probe.connect_ex((self.address, PORTS[port])) == 0

    def passes(self, probe):
        assert self.process.poll() is None, self.lines
        request = CONTAINER[probe]["httpGet"]
        if not self.accepts(request["port"]):
            return False
        client = Client((self.address, PORTS[request["port"]]))
        with client.socket:
            return client.get(request["path"]).status == 200

    def kill(self):
        self.expected_status = 128 + signal.SIGKILL
        os.kill(self.pid, signal.SIGKILL)
        self.wait()

    def wait(self):
        status = self.process.wait(POD["terminationGracePeriodSeconds"])
        self.reader.join(DEADLINE)
        assert status == self.expected_status, self.lines[-9:]
        assert not [line for line in self.lines if "restarting" in line]

    def remove(self):
        try:
            if self.process and self.process.poll() is None:
                self.kill()
        finally:
            self.leave_network()


class Balancer:
    def __init__(self, keyhole, replicas):
        self.address = address, port = "127.0.0.1", next(ports)
        text = HAPROXY_CONFIGURATION.format(
            address=address, port=port, metrics=PORTS["metrics"], deadline=DEADLINE
        )
        for replica in replicas:
            text += f"    server {replica.name} {replica.address}:{PORTS['proxy']}\n"
        configuration = keyhole.folder / "haproxy.cfg"
        configuration.write_text(text)
        namespace.require_sealed()
        self.process = subprocess.Popen(["/usr/sbin/haproxy", "-db", "-f", configuration])
        keyhole.children.append(self.process)
        wait_for(self.is_listening, "HAProxy")

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(self.address) == 0
