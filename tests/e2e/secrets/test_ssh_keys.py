"""Where an SSH key may come from, and what the signer will do with it."""

import base64
import contextlib
import hashlib
import os
import socket
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from lab import DEADLINE, HOST, installation, processes, wait_for
from lab.job import output_of, refusal_to_start, shell
from lab.sshd import make_key, ssh_agent
from lab.tunnels import vector

# ssh-keygen needs an account, which the second gives.
pytestmark = [pytest.mark.any_user, pytest.mark.usefixtures("server_folder")]

FAILURE, SUCCESS, LIST, SIGN, SIGNATURE, EXTENSION = (bytes([n]) for n in (5, 6, 11, 13, 14, 27))
FORMATS, PLAIN = serialization.PrivateFormat, serialization.NoEncryption()


def strings(*texts):
    return b"".join(vector(4, text) for text in texts)


def private_text(key, form=FORMATS.OpenSSH, encryption=PLAIN):
    return key.private_bytes(serialization.Encoding.PEM, form, encryption)


def public_text(key):
    return key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )


def git_request(payload):
    return EXTENSION + strings(b"git-signature@keyhole.invalid", hashlib.sha512(payload).digest())


def ask_signer(keyhole, text, user, *requests):
    """Plays keyhole-ssh. Returns the replies, and what the signer had to say."""
    ours, theirs = socket.socketpair()
    program = installation.children(keyhole.binary)["signer"]
    with ours, theirs:
        ours.settimeout(DEADLINE)
        ours.sendall(strings(*requests))
        ours.shutdown(socket.SHUT_WR)
        command = ["/bin/sh", "-c", 'exec "$@" 3>&1 >&2', "sh", program, "key", "", user]
        result = subprocess.run(command, input=text, stdout=theirs, stderr=subprocess.PIPE, env={})
        theirs.close()
        replies = []
        with contextlib.suppress(ConnectionResetError), ours.makefile("rb") as stream:
            while length := stream.read(4):
                replies.append(stream.read(int.from_bytes(length)))
    keyhole.check_output(result.stderr.decode())
    assert result.returncode == bool(result.stderr)
    return replies, result.stderr.decode()


def test_a_key_makes_one_signature_of_the_kind_that_it_was_started_for(keyhole):
    key = ed25519.Ed25519PrivateKey.generate()
    text, blob = private_text(key), base64.b64decode(public_text(key).split()[1])

    def login(user=b"git", service=b"ssh-connection", shown=blob):
        start = strings(os.urandom(32)) + b"\x32" + strings(user, service, b"publickey")
        return start + b"\1" + strings(b"ssh-ed25519", shown)

    def sign(data):
        return SIGN + strings(blob, data) + bytes(4)

    data = login()
    (keys, signed), _ = ask_signer(keyhole, text, "git", LIST, sign(data), sign(login()))
    assert keys == b"\x0c\0\0\0\1" + strings(blob, b"keyhole")
    assert signed == SIGNATURE + strings(strings(b"ssh-ed25519", key.sign(data)))
    for user, request in [
        ("git", sign(login(user=b"root"))),
        ("git", sign(login(service=b"other"))),
        ("git", sign(login(shown=blob[:-1]))),
        ("git", sign(login() + b"more")),
        ("git", git_request(b"tree")),
        ("", sign(login())),
        ("", sign(login(user=b""))),
        ("", sign(b"SSHSIG" + strings(b"file", b"", b"sha512", bytes(64)))),
    ]:
        replies, errors = ask_signer(keyhole, text, user, request, LIST)
        assert replies == [FAILURE] and "may not make" in errors, request


def test_the_signer_is_confined_before_it_reads_the_key(keyhole):
    program = installation.children(keyhole.binary)["signer"]
    filters = str(int(processes.status("self")["Seccomp_filters"]) + 2)
    with subprocess.Popen([program, "key", "", "git"], stdin=subprocess.PIPE, env={}) as signer:
        wait_for(lambda: processes.status(signer.pid)["Seccomp_filters"] == filters, "its filters")
        status = processes.status(signer.pid)
    assert status["NoNewPrivs"] == "1" and int(status["CapPrm"], 16) == 0
    assert int(status["VmLck"].split()[0]) >= 64


def test_keys_of_each_type_and_format_sign_what_ssh_keygen_accepts(keyhole):
    edwards, long = ed25519.Ed25519PrivateKey.generate(), rsa.generate_private_key(65537, 2048)
    curves = [ec.generate_private_key(c()) for c in (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)]
    plain = private_text(edwards)
    cases = [
        *((key, private_text(key)) for key in (edwards, long, *curves)),
        *((key, private_text(key, FORMATS.PKCS8)) for key in (edwards, long, curves[0])),
        *((key, private_text(key, FORMATS.TraditionalOpenSSL)) for key in (long, curves[2])),
        (edwards, b"\xef\xbb\xbf\r\n" + plain.replace(b"\n", b"\r\n")),
        (edwards, plain.replace(b"\n", b" \n    ").strip()),
        (edwards, plain.replace(b"\n", rb"\n")),
    ]
    signers, signature = keyhole.folder / "signers", keyhole.folder / "signature"
    for key, text in cases:
        (reply,), _ = ask_signer(keyhole, text, "", git_request(b"payload"))
        assert reply[:1] == SUCCESS
        signature.write_bytes(reply[5:])
        signers.write_bytes(b"me " + public_text(key))
        verify = ["ssh-keygen", "-Y", "verify", "-n", "git", "-I", "me", "-f", signers]
        subprocess.run([*verify, "-s", signature], input=b"payload", check=True)


def test_a_key_that_cannot_be_used_says_what_to_do(keyhole):
    key, locked = ec.generate_private_key(ec.SECP256R1()), keyhole.folder / "locked"
    make_key(locked, passphrase="a passphrase")
    encryption = serialization.BestAvailableEncryption(b"a passphrase")
    for text, advice in [
        (locked.read_bytes(), "has a passphrase; load it with ssh-add"),
        (private_text(key, FORMATS.PKCS8, encryption), "has a passphrase"),
        (private_text(key, FORMATS.TraditionalOpenSSL, encryption), "has a passphrase"),
        (public_text(key), "is a public key"),
        (b"PuTTY-User-Key-File-3: ssh-ed25519\n", "puttygen"),
        (private_text(key)[:200], "not a whole"),
        (private_text(ec.generate_private_key(ec.SECP256K1()), FORMATS.PKCS8), "not a whole"),
        (b"", "not a whole"),
        (private_text(rsa.generate_private_key(65537, 1024)), "under 2048 bits"),
    ]:
        replies, errors = ask_signer(keyhole, text, "git", LIST)
        assert not replies and advice in errors and errors.count("\n") == 1, text


def test_a_damaged_key_signs_nothing(keyhole):
    def damaged(key, secret):
        first, *lines, last = private_text(key).splitlines()
        blob = bytearray(base64.b64decode(b"".join(lines)))
        blob[blob.index(secret) + len(secret) - 1] ^= 4
        return b"\n".join([first, base64.encodebytes(blob).strip(), last])

    edwards, curve = ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP256R1())
    seed = edwards.private_bytes(serialization.Encoding.DER, FORMATS.PKCS8, PLAIN)[-32:]
    number = curve.private_numbers().private_value.to_bytes(32)[-16:]
    for text, expected, advice in [
        (damaged(edwards, seed), [], "not a whole"),
        (damaged(curve, number), [FAILURE], "may be damaged"),
    ]:
        replies, errors = ask_signer(keyhole, text, "", git_request(b"payload"))
        assert replies == expected and advice in errors


def test_a_run_that_could_see_the_key_or_its_agent_does_not_start(keyhole, policy):
    def refusal(**source):
        policy.document["secrets"] = {"KEY": {"sign_commits": True, **source}}
        return refusal_to_start(keyhole)

    make_key(key := keyhole.work / "key")
    assert "would see the file of the secret KEY" in refusal(file=str(key))
    with ssh_agent(keyhole, key):
        policy.document["secrets"] = {"KEY": {"sign_commits": True, "ssh_agent": True}}
        signed = shell(keyhole, "echo tree 0 | ssh git@git-signing.keyhole.invalid sign")
        assert "BEGIN SSH SIGNATURE" in output_of(signed)
        (link := keyhole.work / "link").symlink_to(keyhole.environment["SSH_AUTH_SOCK"])
        for path, words in [
            (link, "able to replace the ssh-agent of the secret KEY"),
            (keyhole.work / "socket", "would see the ssh-agent of the secret KEY"),
            ("link", "is a relative path"),
        ]:
            keyhole.environment["SSH_AUTH_SOCK"] = str(path)
            assert words in refusal(ssh_agent=True)


def test_a_source_that_has_no_usable_key_stops_the_start(keyhole, policy):
    def complaint(**source):
        policy.document["secrets"] = {"KEY": {"to": [f"ssh://git@{HOST}"], **source}}
        result = keyhole.command("serve", "-c", policy.write(), "--listen", "127.0.0.1:19999")
        assert result.returncode == 1
        return result.stderr

    files = [keyhole.folder / name for name in ("one", "two")]
    for file in files:
        make_key(file)
    assert "secret KEY: this is a public key" in complaint(command=["/bin/cat", f"{files[0]}.pub"])
    assert "SSH_AUTH_SOCK names no ssh-agent" in complaint(ssh_agent=True)
    with ssh_agent(keyhole, *files):
        assert "2 keys of the ssh-agent fit" in complaint(ssh_agent=True)
        assert "has no key work; load it" in complaint(ssh_agent="work")
    assert "no ssh-agent answers at" in complaint(ssh_agent=True)
