"""`serve --ca-cert`: the operator's own CA."""

import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from lab import HOST
from lab.issuers import Issuer

ROOT = Issuer("Root")
TEAM = Issuer("Team", ROOT)
LOCKED = TEAM.key_pem(serialization.BestAvailableEncryption(b"passphrase"))
CLIENTS_ONLY = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CLIENT_AUTH])
BY_SUBJECT = x509.NameConstraints([x509.DirectoryName(ROOT.certificate.subject)], None)


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_a_client_with_only_the_root_trusts_an_intermediate(keyhole, policy, origin, kind):
    policy.allow(HOST)
    key = rsa.generate_private_key(65537, 2048) if kind == "rsa" else None
    flags = Issuer("Signer", TEAM, key=key).install(keyhole.folder)
    server = keyhole.serve(*flags)
    server.ca = keyhole.command("ca", *flags[:2]).stdout
    assert server.ca == ROOT.pem
    assert server.get().status == 200
    assert "warning" not in server.output and not (keyhole.state / "ca").exists()


BAD = {
    "does not match": (TEAM, {"key": ROOT.key_pem()}),
    "is not a CA": (Issuer("Leaf", ROOT, is_ca=False), {}),
    "lacks keyCertSign": (Issuer("Idle", signs=False), {}),
    "Old has expired": (Issuer("Young", Issuer("Old", days=(-9, -1))), {}),
    "not valid yet": (Issuer("Early", days=(1, 9)), {}),
    "is encrypted": (TEAM, {"key": LOCKED}),
    "weak": (Issuer("Weak", key=rsa.generate_private_key(65537, 1024)), {}),
    "chain is broken": (TEAM, {"chain": TEAM.pem + Issuer("Root").pem}),
    "damaged after certificate 1": (TEAM, {"chain": TEAM.chain[:-100]}),
    "no readable certificate": (TEAM, {"chain": TEAM.key_pem()}),
    "path length": (Issuer("Deep", Issuer("Flat", depth=0)), {}),
    "purpose": (Issuer("Clients", ROOT, extensions=[CLIENTS_ONLY]), {}),
    "directory names": (Issuer("Named", extensions=[BY_SUBJECT]), {}),
    "others can read": (TEAM, {"mode": 0o644}),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_ca_stops_the_start_and_says_why(keyhole, cause):
    issuer, changes = BAD[cause]
    result = keyhole.command("serve", *issuer.install(keyhole.folder, **changes))
    assert result.returncode == 1 and cause in result.stderr, result.stderr


@pytest.mark.parametrize("flag", ["--ca-cert", "--ca-key"])
def test_half_a_ca_is_bad_usage(keyhole, flag):
    result = keyhole.command("serve", flag, "file")
    assert result.returncode == 2 and "go together" in result.stderr


def test_a_near_expiry_is_announced_and_no_leaf_outlives_it(keyhole):
    root = Issuer("Ending", days=(-90, 0.5))
    server = keyhole.serve(*Issuer("Signer", root).install(keyhole.folder))
    server.ca = root.pem
    assert "warning: the CA /CN=Ending expires on" in server.output
    leaf = x509.load_der_x509_certificate(server.connect().socket.getpeercert(binary_form=True))
    assert leaf.not_valid_after == root.certificate.not_valid_after


def test_name_constraints_hold_and_are_announced(keyhole):
    constraints = x509.NameConstraints([x509.DNSName("example.com")], None)
    server = keyhole.serve(*Issuer("Narrow", ROOT, extensions=[constraints]).install(keyhole.work))
    server.ca = ROOT.pem
    assert "name constraints" in server.output
    assert server.get().status == 403
    with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree"):
        server.connect("example.org")


def test_clients_get_each_root_once_and_never_a_key(keyhole):
    other = Issuer("Other")
    texts = {"team": TEAM.key_pem() + TEAM.pem, "root": ROOT.pem, "other": other.pem}
    for name, text in texts.items():
        (keyhole.work / name).write_text(text)
    alone = keyhole.command("ca", "--ca-cert=team")
    assert alone.stdout == TEAM.pem and "give /CN=Root as another --ca-cert" in alone.stderr
    flags = [f"--ca-cert={name}" for name in (*texts, "root")]
    together = keyhole.command("ca", *flags)
    assert (together.stdout, together.stderr) == (ROOT.pem + other.pem, "")
    assert keyhole.command("env", *flags, "--folder", "out").returncode == 0
    assert (keyhole.work / "out/bundle.pem").read_text().startswith(together.stdout)
