"""The recipe for a virtual machine in docs/deploying.md, with qemu on a tap."""

import shlex

import pytest

from lab import namespace, recipes
from lab.guest import ROUTER
from lab.machine import booted

pytestmark = pytest.mark.heavy


@pytest.fixture
def tap():
    with recipes.routed_tap():
        yield recipes.TAP


def test_a_machine_gets_out_only_through_keyhole(tap, keyhole, policy, origin, dns):
    secret = policy.secret("BILLING_KEY")
    policy.timeouts(head="5m")  # Emulation is slow.
    with namespace.administering():
        server = keyhole.serve("--gateway", tap)
    with recipes.Outside() as outside, booted(tap=tap, arguments=recipes.BOOT_ARGUMENT) as machine:
        recipes.apply_boot_argument(machine)
        attempts = f"python3 -Sc {shlex.quote(recipes.ATTEMPTS)} {outside.addresses}"
        address, *statuses = machine.run(
            f"""set -e
echo nameserver {ROUTER} >/etc/resolv.conf
echo 0 0 >/proc/sys/net/ipv4/ping_group_range
echo '{server.ca}' >/ca.pem
export SSL_CERT_FILE=/ca.pem BILLING_KEY={secret.placeholder}
{attempts}
{recipes.REQUESTS}
"""
        ).split()
        assert address.startswith(("198.18.", "198.19.")) and statuses == ["200", "403"]
        assert origin.only_request["Authorization"] == f"Bearer {secret.value}"
        assert outside.reached() == set() and recipes.LEAKED_NAME not in dns.names

        server.stop()
        with namespace.administering():
            assert keyhole.command("gateway", "remove", tap).returncode == 0
        assert "gaierror" in machine.run(f"! {attempts}")
        outside.wait_until_all_are_reached()
