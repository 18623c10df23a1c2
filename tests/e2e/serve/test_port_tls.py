"""`serve --tls-cert`: an https:// proxy, with intercepted TLS and tunnels inside its own."""

import base64
import os
import shutil
import socket
import ssl
import subprocess
import threading

import pytest

from lab import DEADLINE, HOST, http1, wait_for
from lab.certificates import Authority
from lab.issuers import Issuer
from lab.listeners import dial_from, dial_unix, text_header, verifying, write_identity
from lab.tunnels import BANNER, FAREWELL, RawServer, receive

pytestmark = pytest.mark.any_user

PORT = 5432


class Enveloped:
    """TLS through memory, since an SSLSocket cannot go on reading after its close_notify."""

    def __init__(self, server, authority):
        self.socket = server.dial().socket
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        context = verifying(authority)
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname="127.0.0.1")
        self.call(self.tls.do_handshake)
        self.send(f"CONNECT {HOST}:{PORT} HTTP/1.1\r\nHost: {HOST}:{PORT}\r\n\r\n".encode())
        established = b"HTTP/1.1 200 Connection established\r\n\r\n"
        assert receive(self, len(established)) == established

    def call(self, function, *arguments):
        while True:
            try:
                return function(*arguments)
            except ssl.SSLWantReadError:
                self.flush()
                data = self.socket.recv(65536)
                self.incoming.write(data) if data else self.incoming.write_eof()

    def flush(self):
        if self.outgoing.pending:
            self.socket.sendall(self.outgoing.read())

    def send(self, data):
        self.tls.write(data)
        self.flush()

    def recv(self, count):
        try:
            return self.call(self.tls.read, count)
        except ssl.SSLZeroReturnError:
            return b""

    def finish(self):
        with pytest.raises(ssl.SSLWantReadError):
            self.tls.unwrap()
        self.flush()


@pytest.fixture
def flags(folder, authority):
    return write_identity(folder, authority)


@pytest.fixture
def raw(policy):
    policy.allow(f"tcp://{HOST}:{PORT}")
    server = RawServer()
    server.listen(PORT)
    yield server
    server.close()


def secure(client, authority):
    client.start_tls(verifying(authority), "127.0.0.1")
    return client


def test_curl_nests_every_protocol_in_it(keyhole, path, policy, origin, authority, folder, flags):
    policy.allow("http://plain.example.com", "tls://sealed.example.com")
    server = keyhole.serve(*flags)
    (folder / "roots.pem").write_bytes(authority.pem + server.ca.encode())
    (folder / "body").write_bytes(body := os.urandom(3 << 20))
    origin.routes["/"] = http1.reply(body=body)
    for url, version in [
        (f"https://{HOST}/", "1.1"),
        (f"https://{HOST}/", "2"),
        ("http://plain.example.com/", "1.1"),
        ("https://sealed.example.com/", "1.1"),
    ]:
        command = ["curl", "-qsSf", "--proxy", f"https://{server.listen}", f"--http{version}"]
        command += ["--proxy-cacert", "roots.pem", "--cacert", "roots.pem", "-H", "Expect:"]
        command += ["--data-binary", "@body", "-w", "%{stderr}%{http_version}", url]
        result = subprocess.run(
            command, cwd=folder, env=keyhole.environment, capture_output=True, timeout=DEADLINE
        )
        assert result.stderr.decode() == version
        assert result.stdout == origin.completed.pop().body == body
    server.stop()
    outcomes = [(each["reason"], each["client"]) for each in keyhole.records()]
    assert outcomes == [(None, "127.0.0.1")] * 4


def test_a_client_that_distrusts_the_ports_certificate_is_logged_as_such(keyhole, flags):
    client = keyhole.serve(*flags).dial()
    with pytest.raises(ssl.SSLCertVerificationError):
        client.start_tls(verifying(Authority("Another CA")), "127.0.0.1")
    assert keyhole.records(1)[0]["reason"] == "ca-untrusted"


def test_cleartext_is_refused_but_on_unix(keyhole, policy, origin, authority, folder, flags):
    policy.allow(f"http://{HOST}")
    path = folder / "socket"
    server = keyhole.serve(*flags, "--listen", f"unix:{path}", "--proxy-protocol", "127.0.3.1")
    assert dial_from(server, "127.0.0.1").fetch().status == 400
    relayed = dial_from(server, "127.0.3.1")
    relayed.send(text_header("192.0.2.7"))
    assert relayed.fetch().status == 400
    assert origin.requests == []

    assert dial_unix(server, path).fetch().status == 200
    relayed = dial_from(server, "127.0.3.1")
    relayed.send(text_header("192.0.2.7"))
    assert secure(relayed, authority).fetch().status == 200
    server.stop()
    assert [(each["reason"], each.get("client")) for each in keyhole.records()] == [
        ("malformed", "127.0.0.1"),
        ("malformed", "192.0.2.7"),
        (None, None),
        (None, "192.0.2.7"),
    ]


def test_a_tunnel_passes_on_an_end_and_a_cut_as_such(keyhole, raw, authority, flags):
    server = keyhole.serve(*flags)
    client = Enveloped(server, authority)
    client.send(b"hello")
    assert receive(client, len(BANNER) + 5) == BANNER + b"hello"
    client.finish()
    assert receive(client) == FAREWELL

    endings = []

    def note_ending(connection):
        try:
            endings.append(receive(connection))
        except ConnectionResetError:
            endings.append("reset")

    raw.handler = note_ending
    Enveloped(server, authority).socket.shutdown(socket.SHUT_WR)
    assert wait_for(lambda: endings, "the origin's end") == ["reset"]

    # Closing with unread input resets.
    raw.handler = lambda connection: connection.recv(1)
    client = Enveloped(server, authority)
    client.send(b"two")
    with pytest.raises((ConnectionResetError, ssl.SSLError), match="EOF|reset|pipe"):
        receive(client)


def test_a_client_that_does_not_read_holds_the_origin_back(keyhole, raw, authority, flags):
    stalled, sent = threading.Event(), []
    block = os.urandom(1 << 20)

    def flood(connection):
        connection.settimeout(0.3)
        try:
            while len(sent) < 256:
                sent.append(block[: connection.send(block)])
        except TimeoutError:
            stalled.set()

    raw.handler = flood
    client = Enveloped(keyhole.serve(*flags), authority)
    assert stalled.wait(DEADLINE)
    assert receive(client) == b"".join(sent)


def test_only_a_whole_reply_ends_with_close_notify(keyhole, policy, raw, authority, flags):
    policy.allow(f"http://{HOST}:8080")
    raw.listen(8080)
    server = keyhole.serve(*flags)

    def fetch(ending):
        def answer(connection):
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + ending)

        raw.handler = answer
        client = secure(server.dial(), authority)
        client.send(f"GET http://{HOST}:8080/ HTTP/1.0\r\nHost: {HOST}:8080\r\n\r\n".encode())
        return receive(client.socket)

    assert fetch(b"2\r\nhi\r\n0\r\n\r\n").endswith(b"\r\n\r\nhi")
    with pytest.raises((ConnectionResetError, ssl.SSLError), match="EOF|reset|pipe"):
        fetch(b"2\r\nhi\r\n")


def test_a_reload_takes_a_good_pair_only(keyhole, policy, origin, authority, folder, flags):
    policy.allow(f"http://{HOST}")
    server = keyhole.serve(*flags)

    def dial(issuer):
        return secure(dial_from(server, "127.0.0.1"), issuer)

    early, old_key = dial(authority), (folder / "port.key").read_bytes()
    write_identity(folder, successor := Authority("Successor"))
    assert keyhole.command("reload").returncode == 0
    assert dial(successor).fetch().status == early.fetch().status == 200

    (folder / "port.key").write_bytes(old_key)
    result = keyhole.command("reload")
    assert result.returncode != 0 and "the key is not that of" in result.stdout
    server.kill_child("proxy")
    assert dial(successor).fetch().status == 200


def test_bad_files_stop_the_start(keyhole, folder, flags):
    certificate, key = flags[1], flags[3]
    locked, torn = folder / "locked.key", folder / "torn.pem"
    command = ["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", locked]
    subprocess.run(command, check=True)
    torn.write_bytes(certificate.read_bytes() + certificate.read_bytes()[:200])
    for arguments, cause in [
        (["--tls-cert", certificate], "go together"),
        (["--tls-cert", key, "--tls-key", key], "no certificate"),
        (["--tls-cert", torn, "--tls-key", key], "a certificate cannot be used"),
        (["--tls-cert", certificate, "--tls-key", locked], "without a passphrase"),
        (["--tls-cert", certificate, "--tls-key", folder / "missing"], "missing"),
    ]:
        result = keyhole.command("serve", "-c", keyhole.policy.write(), *arguments)
        assert result.returncode != 0 and cause in result.stderr, result.stderr


def test_a_key_that_others_can_read_or_change_is_refused(keyhole, flags):
    key = flags[3]
    key.chmod(0o440)
    keyhole.serve(*flags)
    start = ["serve", "-c", keyhole.policy.write(), *flags]
    for mode, command in [(0o604, start), (0o620, ["reload"]), (0o602, ["reload"])]:
        key.chmod(mode)
        result = keyhole.command(*command)
        assert result.returncode == 1
        assert f"others can read or change {key}" in result.stdout + result.stderr


def test_the_proxy_is_never_given_the_cas_key(keyhole, folder, flags):
    signing = Issuer("Ours").install(folder)
    keyhole.serve(*signing, *flags)
    for ours, ports in zip(signing[1::2], flags[1::2], strict=True):
        shutil.copy(ours, ports)
    for command in (["reload"], ["serve", "-c", keyhole.policy.write(), *signing, *flags]):
        result = keyhole.command(*command)
        assert result.returncode == 1 and "is the CA's key" in result.stdout + result.stderr


def test_the_supervisor_leaves_the_key_to_a_child(keyhole, folder, flags):
    key, trace = flags[3], folder / "trace"
    key.write_text("no key")
    command = ["strace", "-o", trace, "-e", "trace=%file", keyhole.binary, "serve"]
    command += ["-c", keyhole.policy.write(), *flags]
    environment = {**keyhole.environment, "ASAN_OPTIONS": "detect_leaks=0"}  # It needs ptrace.
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=DEADLINE
    )
    assert "no private key" in result.stderr
    opened = [line for line in trace.read_text().splitlines() if line.startswith("open")]
    assert "key.pem" in str(opened) and key.name not in str(opened)


def test_env_names_an_https_proxy(keyhole):
    def env(url):
        return keyhole.command("env", "-c", keyhole.policy.write(), "--listen", url)

    for url in ("https://keyhole.example.com:3128", "https://[::1]:1", "http://keyhole:3128"):
        assert f"HTTPS_PROXY={url}\n" in env(url).stdout.replace("'", "")
    for url in ("https://", "https://name:word@keyhole:1", "https://keyhole:1/path"):
        result = env(url)
        assert (result.returncode, result.stdout) == (2, "") and "word" not in result.stderr


def test_env_never_points_java_at_a_tls_port_as_if_it_were_cleartext(keyhole):
    path = keyhole.policy.write()
    holder = ("--policy", os.path.basename(path).split(".")[0], "--name", "agent")
    ticket = keyhole.command("ticket", "issue", *holder, "--ttl", "1h").stdout.strip()
    for scheme, is_given in [("http", True), ("https", False)]:
        flags = ("-c", path, "--ticket", "-", "--listen", f"{scheme}://keyhole:3128")
        lines = keyhole.command("env", *flags, input=ticket).stdout.splitlines()
        [java] = [line for line in lines if "JAVA_TOOL_OPTIONS" in line]
        assert "trustStore" in java and ticket not in java
        assert ("proxyHost" in java) == is_given


def test_a_client_needs_both_its_ticket_and_its_address(keyhole, policy, origin, authority, flags):
    policy.allow(f"http://{HOST}")
    holder = ("--policy", os.path.basename(policy.write()).split(".")[0], "--name", "agent")
    ticket = keyhole.command("ticket", "issue", *holder, "--ttl", "1h").stdout.strip()
    login = {"Proxy-Authorization": "Basic " + base64.b64encode(f"x:{ticket}".encode()).decode()}
    server = keyhole.serve(*flags, "--tickets", "--clients", "127.0.1.1")
    client = secure(dial_from(server, "127.0.1.1"), authority)
    assert client.fetch().status == 407
    assert client.get(f"http://{HOST}/", login).status == 200
    with pytest.raises((ConnectionError, ssl.SSLError), match="EOF|reset|pipe"):
        secure(dial_from(server, "127.0.2.1"), authority)
    server.stop()
    last = keyhole.records()[-1]
    assert (last["reason"], last["client"]) == ("client-not-allowed", "127.0.2.1")
