"""Changing the CA of a running `serve`."""

import shutil
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509

from lab import DEADLINE, HOST, wait_for
from lab.client import trusting
from lab.issuers import Issuer
from lab.reloading import begin_reload, reload

pytestmark = pytest.mark.any_user


def step(keyhole, *flags):
    result = keyhole.command("ca", *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def curl(server, pem, name):
    """Its exit status, which is 60 for a certificate that it does not trust."""
    bundle = server.keyhole.work / name
    bundle.write_text(pem)
    command = ["curl", "-qsf", "--noproxy", "", "-x", server.listen, "--cacert", bundle]
    return subprocess.run([*command, f"https://{HOST}/"], capture_output=True).returncode


def test_a_client_that_trusts_both_never_fails_across_the_switch(keyhole, policy, origin):
    policy.allow(HOST)
    server = keyhole.serve("--workers", "2")
    old, kept = server.ca, server.connect()
    both = step(keyhole, "--prepare")
    statuses, enough = [], threading.Event()

    def load():
        while not enough.is_set() and len(statuses) < 2000:
            statuses.append(curl(server, both, "both.pem"))

    with ThreadPoolExecutor() as pool:
        running = pool.submit(load)
        try:
            wait_for(lambda: statuses, "a request")
            reload(server)
            assert curl(server, old, "old.pem") == 0
            step(keyhole, "--switch")
            reload(server)
            assert curl(server, old, "old.pem") == 60
            count = len(statuses)
            wait_for(lambda: len(statuses) > count + 1, "requests after the switch")
        finally:
            enough.set()
        running.result(DEADLINE)
    assert set(statuses) == {0}
    assert kept.get().status == 200
    new = step(keyhole, "--retire")
    assert old + new == both and curl(server, new, "new.pem") == 0


@pytest.mark.leakcheck
def test_a_session_survives_a_reload_but_not_a_new_ca(keyhole):
    old = Issuer("Old")
    server = keyhole.serve(*old.install(keyhole.folder))
    context = trusting(old.pem)

    def connect(session):
        client = server.dial()
        client.tunnel(f"{HOST}:443")
        client.socket = context.wrap_socket(client.socket, server_hostname=HOST, session=session)
        seen = client.socket.session_reused
        client.get()
        return seen, client.socket.session

    _, session = connect(None)
    reload(server)
    resumed, session = connect(session)
    assert resumed
    Issuer("New").install(keyhole.folder)
    reload(server)
    with pytest.raises(ssl.SSLCertVerificationError):
        connect(session)


def test_the_ca_and_the_policy_change_together_or_not_at_all(keyhole, policy, origin):
    old, new = Issuer("Old"), Issuer("New", Issuer("Root"))
    server = keyhole.serve(*old.install(keyhole.folder))
    server.ca = old.pem
    secret = policy.secret()
    new.install(keyhole.folder, key=old.key_pem())
    assert "does not match" in begin_reload(server)()
    assert server.get().status == 403

    new.install(keyhole.folder)
    secret.file.unlink()
    assert "not reloaded" in begin_reload(server)()
    assert server.get(host="one.example.com").status == 403
    server.kill_child("ca")
    assert server.get(host="two.example.com").status == 403

    secret.file.write_text(secret.value)
    reload(server)
    server.ca = new.chain
    assert server.get().status == 200
    old.install(keyhole.folder)
    server.kill_child("ca")
    assert server.get(host="three.example.com").status == 403


def test_steps_out_of_turn_are_refused_and_repeats_are_harmless(keyhole):
    for flag, early, advice in [
        ("--retire", "--switch", "--prepare"),
        ("--prepare", "--retire", "--switch"),
        ("--switch", "--prepare", "--retire"),
    ]:
        anchors = step(keyhole, flag)
        result = keyhole.command("ca", early)
        assert result.returncode == 1 and f"keyhole ca {advice}" in result.stderr
        assert step(keyhole, flag) == anchors


def test_a_crash_in_the_switch_leaves_both_trusted_and_the_old_one_never_returns(keyhole):
    old, both = step(keyhole), step(keyhole, "--prepare")
    new = both.removeprefix(old)
    state = keyhole.state
    shutil.copy(state / "ca/certificate.pem", state / "ca.next/previous.pem")
    assert step(keyhole) == both
    assert step(keyhole, "--switch") == new + old
    assert step(keyhole, "--retire") == new
    assert not (state / "ca.next").exists()


def test_a_switch_can_be_undone_until_the_old_ca_is_retired(keyhole):
    old, both = step(keyhole), step(keyhole, "--prepare")
    switched = step(keyhole, "--switch")
    server = keyhole.serve()
    assert step(keyhole, "--revert") == step(keyhole, "--revert") == both
    reload(server)
    server.ca = old
    assert server.get().status == 403
    assert step(keyhole, "--switch") == switched
    new = step(keyhole, "--retire")
    result = keyhole.command("ca", "--revert")
    assert result.returncode == 1 and "no old CA" in result.stderr
    assert step(keyhole) == new == both.removeprefix(old)


def store(keyhole, issuer, key=None):
    folder = keyhole.state / "ca"
    folder.mkdir(parents=True)
    keyhole.state.chmod(0o700)
    files = {"certificate.pem": issuer.pem, "key.pem": key or issuer.key_pem()}
    files = {name: "keyhole-ca 1\n" + text for name, text in files.items()}
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder, files


def test_a_ca_in_the_first_format_opens_unchanged(keyhole):
    issuer = Issuer("keyhole CA 0123456789abcdef", depth=0)
    folder, files = store(keyhole, issuer)
    server = keyhole.serve()
    assert server.ca == issuer.pem and server.get().status == 403
    assert {each.name: each.read_text() for each in folder.iterdir()} == files


CLIENTS_ONLY = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CLIENT_AUTH])
BAD = {
    "does not match": (Issuer("Stored"), Issuer("Other").key_pem()),
    "has expired": (Issuer("Stored", days=(-9, -1)), None),
    "purpose": (Issuer("Stored", extensions=[CLIENTS_ONLY]), None),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_stored_ca_stops_the_start_and_says_what_to_do(keyhole, cause):
    folder, _ = store(keyhole, *BAD[cause])
    result = keyhole.command("serve")
    assert result.returncode == 1 and "listening on" not in result.stderr
    for part in (f"cannot use the CA in {folder}", cause, "move that folder away"):
        assert part in result.stderr


def test_the_near_expiry_of_a_stored_ca_is_announced(keyhole):
    store(keyhole, Issuer("Ending", days=(-90, 0.5)))
    assert "the CA /CN=Ending expires on" in keyhole.serve().output
