"""The Debian package in a virtual machine with systemd, used as docs/deploying.md says."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import HOST, OTHER_HOST, http1, recipes
from lab.dns import Resolver
from lab.machine import PACKAGES, booted
from lab.policy import random_value

pytestmark = [pytest.mark.heavy, pytest.mark.release]

CHECKOUT = Path(__file__).parents[3]
RESOLVER = "11.0.0.53"
PLACEHOLDER = "placeholder-of-the-billing-key"
DEFAULT_FLAGS = "-c /etc/keyhole/policy.yaml"

INSTALL = """set -e
mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates /var/log
echo 1 >/var/lib/dpkg/info/format
cp /opt/status /var/lib/dpkg
cp -r /opt/apparmor/etc/apparmor.d /etc
cp /opt/apparmor/programs/* /usr/sbin
rm -f /usr/sbin/policy-rc.d
systemctl start systemd-journald
dpkg --install /opt/keyhole_*.deb
"""
START = f"""set -e
trap '[ $? = 0 ] || journalctl --no-pager -o cat -n 25 -u keyhole' EXIT
as_keyhole() {{ setpriv --reuid keyhole --regid keyhole --clear-groups --reset-env "$@"; }}
fails() {{ if "$@"; then echo "did not fail: $*"; exit 1; fi; }}
get() {{
    [ -s /ca.pem ] || as_keyhole keyhole ca >/ca.pem
    $launcher curl -sS --cacert /ca.pem -o /dev/null -w 'status %{{http_code}}\\n' \\
        ${{route:--x 127.0.0.1:3128}} "$@"
}}
get_with_key() {{ get -H 'Authorization: Bearer {PLACEHOLDER}' https://{HOST}/; }}
"""


@pytest.fixture(scope="module")
def machine():
    build = Path(os.environ["KEYHOLE_RELEASE"]).parents[1]
    Resolver(RESOLVER)
    with recipes.routed_tap(), booted(tap=recipes.TAP, arguments=recipes.BOOT_ARGUMENT) as instance:
        subprocess.run([CHECKOUT / "scripts/package", instance.shared, build], check=True)
        shutil.copy("/var/lib/dpkg/status", instance.shared)
        apparmor = instance.shared / "apparmor"
        shutil.copytree(PACKAGES / "etc/apparmor.d", apparmor / "etc/apparmor.d")
        (apparmor / "programs").mkdir()
        for name in ("apparmor_parser", "aa-enabled"):
            shutil.copy(next(PACKAGES.glob(f"**/*bin/{name}")), apparmor / "programs")
        recipes.apply_boot_argument(instance)
        instance.run(INSTALL)
        yield instance


class Service:
    """Starts out stopped, with no state and no overrides."""

    def __init__(self, machine, authority):
        self.machine = machine
        self.run(
            f"""systemctl disable --now keyhole.socket keyhole.service
find /var/lib/keyhole -mindepth 1 -delete
rm -rf /ca.pem /etc/systemd/system/keyhole.service.d
echo '{authority.pem.decode()}' >/etc/keyhole/origin.pem
echo 'KEYHOLE_FLAGS="{DEFAULT_FLAGS}"' >/etc/default/keyhole
systemctl daemon-reload
"""
        )

    def run(self, script):
        return self.machine.run(START + script)

    def set_policy(self, billing_key, allow=(), **others):
        secret = {"to": [HOST], "placeholder": PLACEHOLDER, **billing_key}
        policy = {
            "version": 1,
            "upstream": {"dns": [RESOLVER], "ca_file": "origin.pem"},
            "allow": list(allow),
            "secrets": {"BILLING_KEY": secret, **others},
        }
        self.run(f"cat >/etc/keyhole/policy.yaml <<'END'\n{json.dumps(policy)}\nEND")

    def start_with(self, overrides, flags="", failure=""):
        """Shows that it starts with the overrides, and that without them it logs `failure`."""
        for line in overrides:
            assert f"`{line.partition('=')[0]}=" in recipes.PAGE
        lines = "\n".join(overrides)
        output = self.run(
            f"""echo 'KEYHOLE_FLAGS="{DEFAULT_FLAGS} {flags}"' >/etc/default/keyhole
journalctl -q -n 1 --cursor-file /run/cursor >/dev/null
fails systemctl start keyhole.service
systemctl stop keyhole.service
journalctl --sync
journalctl -o cat --cursor-file /run/cursor
mkdir /etc/systemd/system/keyhole.service.d
echo '[Service]\n{lines}' >/etc/systemd/system/keyhole.service.d/override.conf
systemctl daemon-reload
systemctl reset-failed
systemctl start keyhole.service
"""
        )
        assert failure in output

    def store(self, value):
        self.run(f"echo {value} | as_keyhole keyhole secret set BILLING_KEY")


@pytest.fixture
def service(machine, authority):
    return Service(machine, authority)


def statuses(output):
    return [int(each) for each in re.findall(r"^status (\d+)", output, re.M)]


def test_the_socket_starts_a_confined_service_that_swaps_and_reloads(service, origin):
    value = random_value()
    service.store(value)
    service.set_policy({})
    output = service.run(
        f"""systemctl enable --now keyhole.socket
fails systemctl is-active keyhole.service
get_with_key
get https://{OTHER_HOST}/
cat /proc/$(systemctl show --value -p MainPID keyhole.service)/status
"""
    )
    assert statuses(output) == [200, 403]
    assert origin.only_request["Authorization"] == f"Bearer {value}"
    assert not re.search(r"^Uid:\t0", output, re.M)
    for line in ("CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in output

    service.set_policy({}, allow=[OTHER_HOST])
    output = service.run(
        f"""systemctl reload keyhole
get https://{OTHER_HOST}/reloaded
(launcher=as_user; fails get https://{OTHER_HOST}/user)
echo 'bad: [' >/etc/keyhole/policy.yaml
fails systemctl reload keyhole
get https://{OTHER_HOST}/kept
systemctl stop keyhole.service
systemctl show -p Result -p NRestarts keyhole.service
journalctl -o cat -u keyhole
"""
    )
    assert origin.targets == ["/", "/reloaded", "/kept"]
    assert "Result=success" in output and "NRestarts=0" in output
    assert "restarting" not in output and value not in output


def test_credentials_hold_a_key_file_and_the_key_of_the_store(service, origin):
    stored, filed = random_value(), random_value()
    service.run(
        f"""{recipes.block("store init")}
echo {stored} | store set BILLING_KEY
(umask 077 && echo {filed} >/etc/keyhole/other)
[ -z "$(find /var/lib/keyhole -name store.key)" ]
"""
    )
    other = {"to": [OTHER_HOST], "file": "/run/credentials/keyhole.service/other"}
    service.set_policy({}, OTHER_KEY={**other, "placeholder": "placeholder-of-the-other-key"})
    overrides = [f"LoadCredential={name}:/etc/keyhole/{name}" for name in ("store-key", "other")]
    service.start_with(overrides, failure="credential")
    output = service.run(
        f"""systemctl reload keyhole
get_with_key
curl -sS --cacert /ca.pem -x 127.0.0.1:3128 -H 'X-Api-Key: placeholder-of-the-other-key' \\
    https://{OTHER_HOST}/
journalctl -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID keyhole)
"""
    )
    assert origin.requests[0]["Authorization"] == f"Bearer {stored}"
    assert origin.requests[1]["X-Api-Key"] == filed
    assert "listening on" in output and "warning" not in output


def test_a_log_folder_takes_the_audit_log(service, origin):
    service.store(random_value())
    service.set_policy({})
    log = "/var/log/keyhole/audit.jsonl"
    service.start_with(["LogsDirectory=keyhole"], f"--audit {log}", failure=log)
    assert HOST in service.run(f"get_with_key; systemctl stop keyhole.service; cat {log}")


def test_a_helper_may_be_allowed_to_write_code(service, origin):
    program = "import mmap; mmap.mmap(-1, 4096, prot=7); print('from-the-' + 'helper-' * 4)"
    service.set_policy({"command": ["/usr/bin/python3", "-Sc", program]})
    service.start_with(["MemoryDenyWriteExecute=no"], failure="BILLING_KEY")
    service.run("get_with_key")
    assert origin.only_request["Authorization"] == "Bearer from-the-" + "helper-" * 4


def test_the_service_can_be_a_gateway(service, origin):
    value = random_value()
    service.store(value)
    service.set_policy({})
    service.run(
        """ip netns add guest
ip link add gate0 up type veth peer name eth0 netns guest
ip address add 10.8.0.1/30 dev gate0
ip -n guest address add 10.8.0.2/30 dev eth0
ip -n guest link set eth0 up
ip -n guest route add default via 10.8.0.1
mkdir -p /etc/netns/guest
touch /etc/resolv.conf
echo nameserver 10.8.0.1 >/etc/netns/guest/resolv.conf
"""
    )
    overrides = ["CapabilityBoundingSet=CAP_NET_ADMIN", "AmbientCapabilities=CAP_NET_ADMIN"]
    service.start_with(overrides, "--gateway gate0", failure="CAP_NET_ADMIN")
    script = f"launcher='ip netns exec guest' route=-4; get_with_key; get https://{OTHER_HOST}"
    assert statuses(service.run(script)) == [200, 403]
    assert origin.only_request["Authorization"] == f"Bearer {value}"


def test_the_token_ssh_and_postgres_processes_run_under_the_unit(service, origin):
    token = random_value()
    reply = {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
    origin.routes["/token"] = http1.reply(body=json.dumps(reply).encode())
    service.store(random_value())
    service.run(
        f"""cd /var/lib/keyhole
as_keyhole ssh-keygen -q -t ed25519 -N '' -f deploy
as_keyhole sh -c 'umask 077; echo {random_value()} >password'
"""
    )
    service.set_policy(
        {"oauth": {"token_url": "https://login.example.com/token", "client_id": "agent"}},
        DEPLOY_KEY={"to": ["ssh://git@git.example.com"], "file": "/var/lib/keyhole/deploy"},
        DATABASE_URL={
            "to": ["postgres://agent@db.example.com:5432/shop"],
            "file": "/var/lib/keyhole/password",
        },
    )
    output = service.run(
        f"""systemctl start keyhole.service
get_with_key
eval "$(as_keyhole keyhole env {DEFAULT_FLAGS})"
fails /usr/lib/postgresql/*/bin/psql "$DATABASE_URL" -c 'select 1' 2>&1 | sed 's/^/psql: /'
fails ssh -F "$KEYHOLE_SSH_CONFIG" git@git.example.com "git-upload-pack '/app'" 2>&1 |
    sed 's/^/ssh: /'
"""
    )
    assert origin.requests[-1]["Authorization"] == f"Bearer {token}"
    # Neither server exists. Only a process that speaks the client's protocol can tell it so.
    for client in ("psql", "ssh"):
        assert re.search(rf"^{client}: .*connect-failed", output, re.M), output


def test_a_sandbox_runs_under_the_apparmor_profile(machine):
    """The package loads it with AppArmor 4. An older one can take all but the rule `userns`."""
    output = machine.run(
        """set -e
if [ ! -e /etc/apparmor.d/abi/4.0 ]; then
    [ ! -e /etc/apparmor.d/keyhole ]
    grep -v '^abi \\|^  userns,' /usr/share/keyhole/apparmor/keyhole | apparmor_parser --replace
fi
cd "$(as_user mktemp -d /home/user/work-XXXXXX)"
as_user keyhole run -- cat /proc/self/attr/current
"""
    )
    assert "keyhole (unconfined)" in output


def test_an_upgrade_restarts_the_service_and_a_purge_stops_it_and_keeps_the_store(service, origin):
    service.store(random_value())
    service.set_policy({})
    output = service.run(
        """systemctl enable --now keyhole.socket keyhole.service
before=$(systemctl show -p MainPID keyhole.service)
dpkg --install /opt/keyhole_*.deb
systemctl is-active keyhole.service
[ "$(systemctl show -p MainPID keyhole.service)" != "$before" ]
get_with_key
dpkg --purge keyhole
fails systemctl is-active keyhole.socket keyhole.service
[ -z "$(find /etc/systemd /etc/apparmor.d /etc/default -name 'keyhole*')" ]
dpkg --install /opt/keyhole_*.deb
as_keyhole keyhole secret list
"""
    )
    assert statuses(output) == [200] and "BILLING_KEY" in output
