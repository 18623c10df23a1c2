"""Two replicas of the Kubernetes Deployment, behind HAProxy. No client here retries."""

import base64
import contextlib
import ipaddress
import os
import queue
import re
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import yaml

from lab import DEADLINE, HOST, cluster, http1, processes, wait_for
from lab.client import Client, trusting
from lab.policy import random_value

pytestmark = pytest.mark.release

CLIENTS, REQUEST_LIMIT, PAUSE = 4, 4000, 0.02
DRAIN_GRACE = 25
MAKE_CA = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365
    -subj /CN=keyhole -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.crt"""


class Site:
    """What an operator makes by following docs/deploying.md."""

    def __init__(self, keyhole):
        self.keyhole = keyhole
        work = keyhole.work
        shutil.copytree(cluster.MANIFESTS, work, dirs_exist_ok=True)
        subprocess.run(MAKE_CA.split(), cwd=work, check=True, capture_output=True)
        (work / "seed").write_bytes(base64.b64encode(os.urandom(32)) + b"\n")
        (work / "ticket.pub").write_text(self.run("ticket", "key"))
        ticket = self.run("ticket", "issue", "--policy=example", "--name=ci", "--ttl=1h")
        flags = ("--policies=policies", "--ca-cert=ca.crt", "--seed=seed", "--folder=client")
        lines = self.run("env", *flags, "--ticket=-", "--format=docker", input=ticket).splitlines()
        environment = dict(line.split("=", 1) for line in lines)

        proxy = urlsplit(environment["HTTPS_PROXY"])
        self.credentials = basic(f"{proxy.username}:{proxy.password}")
        self.placeholder = environment["EXAMPLE_KEY"]
        self.trust = trusting((work / "client/bundle.pem").read_text())
        self.key = random_value()
        self.objects = {
            **cluster.config_maps(work),
            "keyhole-ca": {
                f"tls.{end}": (work / f"ca.{end}").read_bytes() for end in ("crt", "key")
            },
            "keyhole-seed": {"seed": (work / "seed").read_bytes()},
            "keyhole-keys": {"example": self.key.encode()},
        }

    def run(self, *arguments, **options):
        result = self.keyhole.command(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


class Team:
    """Clients of the balancer. The origin's reply is the address of the replica that called it."""

    def __init__(self, site, replicas, balancer, origin):
        self.site, self.replicas, self.balancer = site, replicas, balancer
        self.clients = []
        self.held = queue.Queue()
        self.released = threading.Event()
        origin.routes.update({"/v1/now": self.answer, "/v1/held": self.answer})

    def answer(self, stream, request):
        stream.read_body(request)
        caller = stream.socket.getpeername()[0]
        if request.target == "/v1/held":
            self.held.put(caller)
            self.released.wait(3 * DEADLINE)
        stream.send(http1.reply(caller.encode()))

    def connect(self):
        client = Client(self.balancer.address)
        self.clients.append(client)
        fields = {"Host": f"{HOST}:443", "Proxy-Authorization": self.site.credentials}
        client.send(http1.encode(f"CONNECT {HOST}:443 HTTP/1.1", fields))
        assert client.read_head().status == 200
        client.start_tls(self.site.trust, HOST)
        return client

    def begin(self, client, target):
        client.begin("POST", target, {"Authorization": f"Bearer {self.site.placeholder}"}, b"once")

    def post(self, client):
        self.begin(client, "/v1/now")
        reply = client.read_reply()
        assert reply.outcome == (200, None)
        return reply

    def hold_one_on_each(self):
        """Requests that stay open until `released`, by their replica's address."""
        held = {}
        for _ in range(20):
            client = self.connect()
            self.begin(client, "/v1/held")
            held.setdefault(self.held.get(timeout=DEADLINE), client)
            if len(held) == len(self.replicas):
                return held
        pytest.fail("the balancer uses one replica only")

    def keep_posting(self, client, answers, stop):
        """Keeps a connection for as long as keyhole lets it."""
        for _ in range(REQUEST_LIMIT):
            reply = self.post(client)
            answers.append(reply.body.decode())
            if reply.values("Connection") == ["close"]:
                client.close()
                client = self.connect()
            if stop.wait(PAUSE):
                return
        pytest.fail("the load ended too early")

    @contextlib.contextmanager
    def load(self):
        """Gives, for each client, its future and who answered each of its requests."""
        stop = threading.Event()
        with ThreadPoolExecutor(CLIENTS) as pool:
            try:
                lists = [[] for _ in range(CLIENTS)]
                load = {
                    pool.submit(self.keep_posting, self.connect(), answers, stop): answers
                    for answers in lists
                }
                wait_for_more(load)
                yield load
                wait_for_more(load)
            finally:
                stop.set()


def wait_for_more(load):
    goals = {future: len(answers) + 5 for future, answers in load.items()}
    wait_for(lambda: all(each.done() or len(load[each]) >= goals[each] for each in load), "replies")


@pytest.fixture
def team(keyhole, authority, origin):
    site = Site(keyhole)
    with contextlib.ExitStack() as stack:
        replicas = []
        for number in (1, 2):
            replicas.append(replica := cluster.Replica(number, keyhole))
            stack.callback(replica.remove)
            replica.write_volumes(site.objects)
            replica.start(authority.pem, f"--proxy-protocol={replica.router}/32")
        wait_for(lambda: all(each.passes("readinessProbe") for each in replicas), "the replicas")
        team = Team(site, replicas, cluster.Balancer(keyhole, replicas), origin)
        yield team
        team.released.set()
        for client in team.clients:
            client.close()
    for replica in replicas:
        assert site.key not in "".join(replica.lines)


def test_one_ticket_ca_and_placeholder_work_on_both(team, origin):
    answers = {team.post(team.connect()).body.decode() for _ in range(4)}
    assert answers == {replica.address for replica in team.replicas}
    assert {request["Authorization"] for request in origin.requests} == {f"Bearer {team.site.key}"}
    for replica in team.replicas:
        assert wait_for(replica.records, "a record")[0]["secrets"] == ["EXAMPLE_KEY"]
        assert replica.passes("startupProbe") and replica.passes("livenessProbe")
        status = processes.status(replica.pid)
        assert int(status["CapEff"], 16) == 0 and status["NSpid"].split()[-1] == "1"
        notices = [line for line in replica.lines if not line.startswith("{")]
        assert notices == ["keyhole: listening on 0.0.0.0:3128\n"]
    assert Client(team.balancer.address).tunnel(f"{HOST}:443").outcome == (407, "ticket-required")


def test_an_updated_secret_is_used_with_no_restart(team, origin):
    key = random_value()
    for replica in team.replicas:
        replica.write_volumes({**team.site.objects, "keyhole-keys": {"example": key.encode()}})

    def sends_new_key(client):
        time.sleep(PAUSE)
        team.post(client)
        return origin.requests[-1]["Authorization"] == f"Bearer {key}"

    for client in (team.connect(), team.connect()):
        wait_for(lambda: sends_new_key(client), "the new key")


def test_a_drain_under_load_fails_no_request(team, origin):
    leaving, staying = team.replicas
    held = team.hold_one_on_each()
    with team.load() as load:
        assert {answers[0] for answers in load.values()} == {leaving.address, staying.address}
        os.kill(leaving.pid, signal.SIGTERM)
        wait_for(lambda: not leaving.passes("readinessProbe"), "/readyz to fail")
        wait_for(lambda: time.sleep(0.1) or not leaving.accepts("proxy"), "the delay to end")
        assert leaving.passes("livenessProbe")
        team.released.set()
        assert [client.read_reply().status for client in held.values()] == [200, 200]
        for client in held.values():
            client.close()
        leaving.wait()

    assert [future.exception() for future in load] == [None] * CLIENTS
    assert {answers[-1] for answers in load.values()} == {staying.address}
    answers = [answer for answers in load.values() for answer in answers]
    assert origin.targets.count("/v1/now") == len(answers)
    logged = [record for record in leaving.records() if record["path"] == "/v1/now"]
    assert len(logged) == answers.count(leaving.address)


def test_a_kill_loses_only_what_was_open_on_that_replica(team):
    killed, staying = team.replicas
    held = team.hold_one_on_each()
    with team.load() as load:
        killed.kill()
        # HAProxy may not have noticed yet, and must then try the other replica.
        assert {team.post(team.connect()).body.decode() for _ in range(4)} == {staying.address}

    outcomes = {(answers[0], future.exception() is None) for future, answers in load.items()}
    assert outcomes == {(killed.address, False), (staying.address, True)}
    team.released.set()
    assert held[staying.address].read_reply().status == 200
    with contextlib.suppress(OSError, http1.Truncated):
        assert held[killed.address].read_reply().outcome == (503, "broker-down")


def test_the_grace_period_outlasts_the_drain():
    flags = dict(flag.split("=") for flag in cluster.CONTAINER["args"] if "=" in flag)
    delay = int(flags["--drain-delay"].removesuffix("s"))
    probe = cluster.CONTAINER["readinessProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] < delay
    assert delay + DRAIN_GRACE < cluster.POD["terminationGracePeriodSeconds"]


def test_the_network_policy_lets_dns_reach_the_clusters_resolvers_and_no_public_one():
    policy = yaml.safe_load((cluster.MANIFESTS / "network-policy.yaml").read_text())
    [rule] = [each for each in policy["spec"]["egress"] if each["ports"][0]["port"] == 53]
    pods, *blocks = rule["to"]
    assert pods["podSelector"]["matchLabels"] == {"k8s-app": "kube-dns"}
    ranges = [ipaddress.ip_network(each["ipBlock"]["cidr"]) for each in blocks]
    local = ["169.254.20.10", "10.96.0.10", "172.20.0.10", "34.118.224.10", "fd00::a"]
    for address in [*local, "8.8.8.8", "2001:4860:4860::8888"]:
        assert any(ipaddress.ip_address(address) in each for each in ranges) == (address in local)


def test_the_network_policy_shuts_out_every_address_that_keyhole_never_opens():
    source = (cluster.MANIFESTS.parent.parent / "lib/url/address.c").read_text()
    ranges = re.findall(r"IPV4\((\d+), ([\d, ]+)\), ADDRESS_FORBIDDEN", source)
    policies = yaml.safe_load_all((cluster.MANIFESTS / "network-policy.yaml").read_text())
    rules = [rule for each in policies for rule in each["spec"].get("egress", [])]
    blocks = [peer["ipBlock"] for rule in rules for peer in rule.get("to", []) if "ipBlock" in peer]
    [excepted] = [block["except"] for block in blocks if block["cidr"] == "0.0.0.0/0"]
    assert len(ranges) >= 4
    for bits, octets in ranges:
        address = ".".join([*octets.split(", "), "0", "0", "0"][:4])
        forbidden = ipaddress.ip_network(f"{address}/{bits}")
        assert any(forbidden.subnet_of(ipaddress.ip_network(each)) for each in excepted), forbidden
