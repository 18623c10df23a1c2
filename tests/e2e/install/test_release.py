"""The build that users install: its hardening, its memory in a long transfer, and its library."""

import ctypes
import os
import re
import subprocess
import zlib
from pathlib import Path

import pytest

from lab import CHILDREN, http1, installation, processes, wait_for

pytestmark = pytest.mark.release

BLOCK = bytes(range(256)) * 4096
GIBIBYTE = 1 << 30
GROWTH_LIMIT_KIB = 8 * 1024
BURST = 200

EXAMPLE = Path(__file__).parents[3] / "libkeyhole/example/decide.c"
LIBRARY_POLICY = """
allow: [GET example.com/docs/**, api.example.com, 10.0.0.1, "tcp://db.example.com:5432"]
deny: [api.example.com/keys/**]
graphql_read_only: [api.example.com/graphql]
git: {git.example.com/team/app: {push: [main]}}
mcp: {mcp.example.com/mcp: {allow: [search]}}
server_tools: {api.openai.com: {deny: [web_search]}}
secrets:
  KEY: {to: [billing.example.com, api.openai.com, api.anthropic.com], file: ~/absent}
  SSH_KEY: {to: ["ssh://me@ssh.example.com"], file: ~/absent}
upstream: {private: {api.example.com: [10.2.0.0/16]}}
"""
LIBRARY_ANSWERS = {
    "GET https://EXAMPLE.com/docs/a?b#c": "allow https example.com 443 /docs/a?b",
    "GET https://billing.example.com": "allow https billing.example.com 443 /",
    "GET tcp://db.example.com:5432": "allow tcp db.example.com 5432 /",
    "POST https://example.com/docs/a": "deny not-allowed",
    "WEBSOCKET https://example.com/docs/a": "deny not-allowed",
    "G(T tcp://db.example.com:5432": "deny malformed",
    "GET https://example.com/docs/%2e%2e/a": "deny ambiguous-path",
    "GET https://example.com:x@evil.example/docs/a": "deny userinfo",
    "GET https://api.example.com/keys/1": "deny denied",
    "POST https://api.example.com/graphql": "deny not-allowed",
    "POST https://git.example.com/team/app.git/git-receive-pack": "deny not-allowed",
    "POST https://git.example.com/team/app.git/git-upload-pack": (
        "allow https git.example.com 443 /team/app.git/git-upload-pack"
    ),
    "POST https://mcp.example.com/mcp": "deny not-allowed",
    "POST https://git.example.com/team/app.git/info/lfs/objects/batch": "deny not-allowed",
    "WEBSOCKET https://api.openai.com/v1/realtime": "deny not-allowed",
    "GET https://mcp.example.com/mcp?method=tools/call": "deny not-allowed",
    "GET https://mcp.example.com/mcp": "allow https mcp.example.com 443 /mcp",
    "POST https://api.openai.com/v1/responses": "deny not-allowed",
    "POST https://api.anthropic.com/v1/messages": "allow https api.anthropic.com 443 /v1/messages",
    "GET ssh://me@ssh.example.com": "deny not-allowed",
    "GET tcp://ssh.example.com:22": "deny not-allowed",
    "GET https://10.0.0.1/": "deny address-blocked",
    "GET https://api.example.com/ 10.2.0.1": "allow https api.example.com 443 /",
    "GET https://api.example.com/ 10.3.0.1": "deny address-blocked",
    "GET https://api.example.com/ nonsense": "deny address-blocked",
}


def send_gibibyte(stream):
    """Returns the length and the checksum. No two blocks are alike, so disorder would show."""
    checksum = 0
    for number in range(GIBIBYTE // len(BLOCK)):
        block = number.to_bytes(4) + BLOCK[4:]
        checksum = zlib.crc32(block, checksum)
        stream.send(block)
    return GIBIBYTE, checksum


def receive(stream, head):
    length = checksum = 0
    for piece in stream.body_pieces(head):
        length, checksum = length + len(piece), zlib.crc32(piece, checksum)
    return length, checksum


def test_a_gibibyte_crosses_each_way_in_constant_memory(proxy, origin):
    received = []

    def swallow_and_return(stream, request):
        received.append(receive(stream, request))
        stream.send(http1.encode("HTTP/1.1 200 OK", {"Content-Length": GIBIBYTE}))
        send_gibibyte(stream)

    origin.routes["/large"] = swallow_and_return
    client = proxy.connect()
    assert client.get().status == 200
    pids = [proxy.pid(process) for process in ("supervisor", *CHILDREN)]
    before = sum(processes.kibibytes(pid, "VmRSS") for pid in pids)

    client.begin("PUT", "/large", {"Content-Length": GIBIBYTE})
    sent = send_gibibyte(client)
    received.append(receive(client, client.read_head()))

    assert received == [sent, sent]
    assert sum(processes.kibibytes(pid, "VmHWM") for pid in pids) - before < GROWTH_LIMIT_KIB


def test_the_memory_of_a_burst_is_given_back(proxy):
    assert proxy.get().status == 200
    pid = proxy.pid("proxy")
    before = processes.kibibytes(pid, "RssAnon")
    *burst, last = [proxy.connect() for _ in range(BURST)]
    assert all(client.get().status == 200 for client in burst)
    assert last.get().status == 200  # It stays, and holds the top of the heap.
    growth = processes.kibibytes(pid, "RssAnon") - before
    for client in burst:
        client.close()
    wait_for(lambda: processes.kibibytes(pid, "RssAnon") - before < growth / 2, "it to shrink")


@pytest.mark.parametrize(
    "pattern",
    [
        r"\(FLAGS_1\).* PIE",
        r"GNU_RELRO",
        r"\(FLAGS\).* BIND_NOW",
        r"GNU_STACK.* RW ",
        r"__stack_chk_fail",
        r"printf_chk",
    ],
)
def test_each_executable_is_hardened(keyhole_binary, pattern):
    options = ["--wide", "--segments", "--dynamic", "--dyn-syms"]
    for path in (keyhole_binary, *installation.children(keyhole_binary).values()):
        listing = subprocess.check_output(["readelf", *options, path], env={"PATH": "/usr/bin"})
        assert re.search(pattern, listing.decode()), path


@pytest.fixture
def installed(keyhole):
    """The root of a fresh installation."""
    build = next(each for each in keyhole.binary.parents if (each / "build.ninja").exists())
    root = keyhole.folder / "root"
    subprocess.run(["meson", "install", "-C", build, "--no-rebuild", "--destdir", root], check=True)
    return root


def test_the_installed_program_works_on_its_own(installed, keyhole, policy, origin):
    [keyhole.binary] = installed.glob("**/bin/keyhole")
    secret = policy.secret()
    assert keyhole.serve().get("/", {"X-Api-Key": secret.placeholder}).status == 200
    assert origin.only_request["X-Api-Key"] == secret.value


def test_the_example_builds_and_decides_with_the_installed_library(installed):
    [description] = installed.glob("**/keyhole.pc")
    [library] = installed.glob("**/libkeyhole.so.0")
    environment = {
        "PATH": os.environ["PATH"],
        "PKG_CONFIG_LIBDIR": description.parent,
        "PKG_CONFIG_SYSROOT_DIR": installed,
        "LD_LIBRARY_PATH": library.parent,
    }

    def run(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    program = installed / "decide"
    flags = run("pkg-config", "--cflags", "--libs", "keyhole").stdout.split()
    built = run("gcc", "-std=c99", "-pedantic", "-Wall", "-Werror", EXAMPLE, *flags, "-o", program)
    assert built.returncode == 0, built.stderr
    assert "[libkeyhole.so.0]" in run("readelf", "--dynamic", program).stdout

    answers = {
        question: run(program, LIBRARY_POLICY, *question.split()).stdout.strip()
        for question in LIBRARY_ANSWERS
    }
    assert answers == LIBRARY_ANSWERS
    assert run(program, "alow: []", "GET", "https://example.com/").stderr.startswith("policy:1:1: ")


def test_the_library_exports_what_its_header_declares_and_no_more(installed):
    [header] = installed.glob("**/include/keyhole.h")
    [library] = installed.glob("**/libkeyhole.so.0")
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    exported = set(re.findall(r" [^A] (\w+)", listing))
    assert exported == set(re.findall(r"(keyhole_\w+)\(", header.read_text()))


def test_the_library_heeds_flags_and_lengths(installed):
    [path] = installed.glob("**/libkeyhole.so.0")
    library = ctypes.CDLL(path)
    pointer, text, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t

    def declare(name, result, *arguments):
        return ctypes.CFUNCTYPE(result, *arguments)((f"keyhole_{name}", library))

    parse = declare("policy_parse", pointer, text, text, size, text, size)
    decide = declare("decide", pointer, pointer, text, text, size, ctypes.c_uint)
    readers = [declare(f"decision_{part}", text, pointer) for part in ("reason", "rule", "host")]
    policy = parse(b"policy", LIBRARY_POLICY.encode(), len(LIBRARY_POLICY), None, 0)

    url = b"https://example.com/docs/a"
    for given, flags, expected in [
        (url, 0, [None, b"GET example.com/docs/**", b"example.com"]),
        (url, 1, [b"not-allowed", None, None]),
        (b"https://api.openai.com/v1/models", 1, [b"not-allowed", None, None]),
        (url, 2, [b"ambiguous-path", None, None]),
        (url, 4, [b"malformed", None, None]),
        (url + b"\0.evil.example", 0, [b"malformed", None, None]),
        (url + b"?" + b"a" * 65536, 0, [b"too-large", None, None]),
    ]:
        decision = decide(policy, b"GET", given, len(given), flags)
        assert [read(decision) for read in readers] == expected
        declare("decision_free", None, pointer)(decision)
    declare("policy_free", None, pointer)(policy)

    error = ctypes.create_string_buffer(b"x" * 20)
    blank = b"\n" * ((16 << 20) + 1)
    assert parse(b"policy", blank, len(blank), error, 10) is None
    assert error.raw == b"policy: i\0" + b"x" * 10 + b"\0"
