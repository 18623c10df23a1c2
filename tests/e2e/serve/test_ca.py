"""The CA of `keyhole serve`, and the leaves that it signs."""

import ssl
import stat
import subprocess

import pytest

from lab import HOST, ORIGIN_IPV4, ORIGIN_IPV6

LONG_HOST = ".".join(["a" * 60] * 3) + ".example.com"


def leaf(client):
    return ssl.DER_cert_to_PEM_cert(client.socket.getpeercert(binary_form=True))


def test_the_ca_is_made_on_first_use_and_kept(keyhole):
    first = keyhole.command("ca").stdout
    assert first.startswith("-----BEGIN CERTIFICATE-----\n") and first.count("BEGIN") == 1
    for _ in range(2):
        server = keyhole.serve()
        assert server.ca == first
        assert server.get().status == 403
        server.stop()


def test_commands_that_race_agree_on_one_ca(keyhole):
    children = [keyhole.start("ca", stdout=subprocess.PIPE) for _ in range(4)]
    assert len({child.communicate()[0] for child in children}) == 1
    assert [child.returncode for child in children] == [0] * 4


def test_each_installation_has_its_own_ca(keyhole):
    other = keyhole.command("ca", env={"KEYHOLE_STATE_DIR": str(keyhole.folder / "other")})
    assert other.returncode == 0
    assert other.stdout != keyhole.command("ca").stdout


def test_only_the_owner_can_read_the_key(keyhole):
    keyhole.command("ca", umask=0)
    files = [each for each in keyhole.state.rglob("*") if each.is_file()]
    keys = [each for each in files if b"PRIVATE KEY" in each.read_bytes()]
    assert stat.S_IMODE(keyhole.state.stat().st_mode) == 0o700
    assert [stat.S_IMODE(each.stat().st_mode) & 0o077 for each in keys] == [0]


@pytest.mark.leakcheck
@pytest.mark.parametrize("host", [HOST, LONG_HOST, ORIGIN_IPV4, f"[{ORIGIN_IPV6}]"])
def test_a_leaf_passes_strict_verification(keyhole, policy, host):
    policy.allow(host)
    server = keyhole.serve()
    (keyhole.work / "ca.pem").write_text(server.ca)
    name = ["-verify_hostname", host] if host.endswith(".com") else ["-verify_ip", host.strip("[]")]
    result = subprocess.run(
        ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", "ca.pem", *name],
        input=leaf(server.connect(host)),
        cwd=keyhole.work,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def test_a_leaf_names_one_host_and_is_reused(keyhole, policy):
    policy.allow("*.example.com")
    server = keyhole.serve()
    first, second = server.connect(), server.connect()
    assert first.socket.getpeercert()["subjectAltName"] == (("DNS", HOST),)
    assert leaf(first) == leaf(second)
