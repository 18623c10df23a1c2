"""`serve` with nowhere to write."""

import base64
import json
import os
import re
import shlex
import socket

import pytest

from lab import DEADLINE, HOST, http1, wait_for
from lab.client import Client
from lab.issuers import Issuer
from lab.keyhole import ports

NOWHERE = "/dev/null/state"


def mount_secret(folder):
    """Lays out a CA and a seed as Kubernetes does, and returns the flags by name."""
    issuer, version = Issuer("Team"), folder / "..2026"
    version.mkdir(parents=True)
    issuer.install(version)
    (version / "seed").write_bytes(base64.encodebytes(os.urandom(32)))
    (folder / "..data").symlink_to(version.name)
    for each in version.iterdir():
        each.chmod(0o440)
        (folder / each.name).symlink_to(f"..data/{each.name}")
    names = {"--ca-cert": "tls.crt", "--seed": "seed", "--ca-key": "tls.key"}
    return [f"{flag}={folder / name}" for flag, name in names.items()]


def test_a_replica_with_no_state_takes_the_placeholder_that_env_gave(keyhole, policy, origin):
    secret = policy.secret()
    policy.document["secrets"][secret.name].pop("placeholder", None)
    flags = mount_secret(keyhole.folder / "secret")
    del keyhole.environment["HOME"]
    keyhole.environment["KEYHOLE_STATE_DIR"] = NOWHERE
    result = keyhole.command("env", "-c", policy.write(), *flags[:2], "--folder=out")
    placeholder = re.search(f"{secret.name}='?([^'\n]+)", result.stdout)[1]
    server = keyhole.serve(*flags)
    server.ca = keyhole.command("ca", flags[0]).stdout
    assert server.get("/", {"X-Api-Key": placeholder}).status == 200
    assert keyhole.records(1)[-1]["secrets"] == [secret.name]


def test_limits_are_counted_in_memory_and_the_operator_is_told(keyhole, policy, origin):
    policy.allow(HOST)
    policy.document["limits"] = [{"rule": HOST, "requests": 1, "per": "1h"}]
    flags = mount_secret(keyhole.folder / "secret")
    keyhole.environment["KEYHOLE_STATE_DIR"] = NOWHERE
    server = keyhole.serve(*flags)
    server.ca = keyhole.command("ca", flags[0]).stdout
    assert "counted in memory; they start from zero at each restart" in server.output
    assert server.get().status == 200
    server.kill_child("proxy")
    assert server.get().status == 429


def test_a_state_folder_of_roots_may_be_open_to_all_only_if_read_only(keyhole):
    assert keyhole.command("env").returncode == 0
    keyhole.state.chmod(0o1777)
    assert "others can write" in keyhole.command("ca").stderr
    state, binary = shlex.quote(str(keyhole.state)), shlex.quote(str(keyhole.binary))
    keyhole.binary = keyhole.folder / "read-only"
    keyhole.binary.write_text(
        "#!/usr/bin/env -S unshare -rm sh\n"
        f'mount --bind -o ro {state} {state} && exec {binary} "$@"\n'
    )
    keyhole.binary.chmod(0o700)
    assert keyhole.serve().get().status == 403


@pytest.mark.parametrize(
    "given, advice", [((), "--seed FILE"), ((1,), "--ca-cert FILE"), ((0, 1, 2), "--audit -")]
)
def test_what_is_missing_is_named(keyhole, given, advice):
    flags = mount_secret(keyhole.folder / "secret")
    result = keyhole.command(
        "serve", *(flags[i] for i in given), env={"KEYHOLE_STATE_DIR": NOWHERE}
    )
    assert result.returncode == 1 and advice in result.stderr


def test_a_short_seed_is_refused(keyhole):
    (keyhole.work / "seed").write_text("c2hvcnQ=\n")
    result = keyhole.command("env", "--seed=seed")
    assert (result.returncode, result.stdout) == (1, "") and "not a seed" in result.stderr


@pytest.mark.parametrize("name, kind", [("-", "pipe"), ("/dev/stdout", "socket")])
def test_the_log_goes_to_standard_output_which_stays_blocking(keyhole, name, kind):
    ends = os.pipe() if kind == "pipe" else [each.detach() for each in socket.socketpair()]
    address = ("127.0.0.1", next(ports))
    with open(ends[0], "rb", buffering=0) as reader, open(ends[1], "wb") as writer:
        flags = ["--audit", name, "--workers=1", "--listen=%s:%d" % address]
        process = keyhole.start("serve", *flags, stdout=writer)
        os.set_blocking(ends[0], False)
        assert json.loads(wait_for(reader.read, "the first line"))["event"] == "start"
        client = Client(address)
        client.send(http1.encode(f"GET http://{HOST}/ HTTP/1.1", {"Host": HOST}))
        assert json.loads(wait_for(reader.read, "the record"))["reason"] == "not-allowed"
        client.close()
        assert os.get_blocking(ends[1])
        process.terminate()
        assert process.wait(DEADLINE) == 0
